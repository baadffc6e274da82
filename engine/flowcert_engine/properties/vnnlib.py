"""Reading VNN-LIB 1.0 and 2.0."""

import re
from dataclasses import replace
from pathlib import Path

from flowcert_engine.properties.balls import enclosing_rows, read_ball
from flowcert_engine.properties.formulas import Cases, Formulas, operator_of
from flowcert_engine.properties.property import Ball, Property, Region
from flowcert_engine.properties.regions import regions_of
from flowcert_engine.properties.syntax import Form, Malformed, offset_of, quoted, read_forms
from flowcert_engine.properties.variables import Variables
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE, read_text
from flowcert_language.source import Source

PROPERTY_BYTES = 128 * MEGABYTE
# Commands of SMT-LIB that say nothing about the unsafe set.
IGNORED = ("set-logic", "set-info", "set-option", "get-model", "get-value")


def load_property(path: Path) -> Property:
    """For a job on one network."""
    property = load_query(path)
    if len(property.networks) > 1:
        raise InputError(
            f"{path} declares {len(property.networks)} networks, and this is about one. "
            "Give it to `flowcert certify` with a model alone."
        )
    return property


def load_query(path: Path) -> Property:
    text = read_text(path, PROPERTY_BYTES)
    if text[257:262] == "ustar" and "\0" in text[:257]:
        raise InputError(f"{path} is a tar archive. Unpack it, and name the property inside.")
    return parse_property(text, str(path))


def parse_property(text: str, name: str = "property") -> Property:
    """`name` stands for the text in messages."""
    try:
        return _property(read_forms(text))
    except Malformed as error:
        if error.form is None:
            raise InputError(f"{name}: {error}") from None
        line, column = Source(text).position(offset_of(error.form, text))
        raise InputError(f"{name}:{line}:{column}: {error}") from None


def _property(commands: list[Form]) -> Property:
    variables = Variables()
    formulas = Formulas(variables)
    asserts: list[Cases] = []
    balls: list[Ball] = []
    asked = False
    for command in commands:
        match operator_of(command):
            case "check-sat" | "exit":
                asked = True
            case "assert" if asked:
                raise Malformed(command, "This follows `check-sat` or `exit`. Move it above them.")
            case "assert" if len(command) == 2:
                for part in _conjuncts(command[1]):
                    if ball := read_ball(part, formulas):
                        balls.append(ball)
                        asserts.append([tuple(enclosing_rows(ball))])
                    else:
                        asserts.append(formulas.cases(part, command))
            case "assert":
                raise Malformed(command, "`assert` takes one formula. Check its brackets.")
            case "declare-const" | "declare-fun":
                variables.declare_scalar(command)
            case "declare-network":
                variables.declare_network(command)
            case "vnnlib-version":
                if not re.fullmatch(r"<?[12](\.\d+)*>?", "".join(map(str, command[1:]))):
                    raise Malformed(command, "This version is not supported. Use 1.0 or 2.0.")
            case other if other not in IGNORED:
                raise Malformed(
                    command,
                    f"The command {quoted(other)} is not supported. Use declarations and `assert`.",
                )
    inputs, outputs = variables.sizes
    if not inputs or not outputs:
        raise Malformed(
            None,
            f"It declares no {'outputs' if inputs else 'inputs'}. "
            "Check that it is a whole VNN-LIB file.",
        )
    regions = _within(balls, regions_of(asserts, variables, formulas))
    return Property(inputs, outputs, regions, variables.tensors, tuple(variables.networks))


def _conjuncts(formula: Form | str) -> list[Form | str]:
    is_conjunction = isinstance(formula, Form) and len(formula) > 1 and formula[0] == "and"
    return (
        [part for each in formula[1:] for part in _conjuncts(each)] if is_conjunction else [formula]
    )


def _within(balls: list[Ball], regions: tuple[Region, ...]) -> tuple[Region, ...]:
    if not balls:
        return regions
    if len(balls) > 1:
        raise Malformed(None, "It asserts several balls, and one is supported. Keep the smallest.")
    cut = (replace(region, box=replace(region.box, ball=balls[0])) for region in regions)
    if not (left := tuple(region for region in cut if not region.box.misses_ball())):
        raise Malformed(None, "No input of the bounds is in the ball, so any model would pass.")
    return left
