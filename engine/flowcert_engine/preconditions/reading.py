"""From the user's words and files to a problem."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.data.categories import encoded_categories
from flowcert_engine.data.domain import Domain, read_domain
from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import Source, Table, read_table
from flowcert_engine.data.terms import Terms
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.network.heads import on_scores
from flowcert_engine.network.load import load_network
from flowcert_engine.network.path import require_piecewise_linear
from flowcert_engine.network.source import Model
from flowcert_engine.numerics.rationals import Fractions, to_fractions
from flowcert_engine.preconditions.inputs import names_for, read_inputs
from flowcert_engine.preconditions.postconditions import safe_side, winning_class
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.properties.boxes import hull, outer_bounds
from flowcert_engine.properties.classes import vocabulary_of
from flowcert_engine.properties.condition import Clauses, Condition, conjunction
from flowcert_engine.properties.fit import check_fits
from flowcert_engine.properties.property import Box, Property, Region, Row
from flowcert_engine.properties.scores import condition_on_scores
from flowcert_engine.properties.typed import parse_condition
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.properties.vocabulary import Vocabulary
from flowcert_engine.typography import printable
from flowcert_language.errors import InputError

# Far past any real input, and small enough that the solver still takes a range as finite.
LARGEST_INPUT = 1e12


def load_problem(
    model: Model | Network,
    test_input: Source = None,
    post: Sequence[str] = (),
    within: Path | None = None,
    *,
    epsilon: float | None = None,
    **typed: Any,
) -> Problem:
    """A text `test_input` is a list of numbers or a file's name. `typed` are fields of `Terms`.

    With no `post`, it is the safe side of `within` if that speaks of outputs, or else the winner.
    """
    network = model if isinstance(model, Network) else load_network(model)
    require_piecewise_linear(scores := on_scores(network))
    if within is not None and typed.get("domain") is not None:
        raise InputError("--within and --domain each give the region. Leave out one of them.")
    terms = Terms(within, post=post, **typed)
    domain = read_domain(terms, network) if terms.domain is not None or terms.where else None
    schema = Schema.of(network, domain.vocabulary.inputs if domain else terms.names)
    label = terms.label_column if terms.domain is None else None
    table = None if test_input is None else _only_input(test_input, schema, label)
    x = None if table is None else table.inputs[0]
    written = np.array(table.exact_row(0)) if table and table.decimal else None
    names = names_for(table.names if table and table.names else schema.names, network.input_size)
    safe, box = None, None
    if within is not None:
        check_fits(stated := load_property(within), network)
        region = _region_at(stated, x, within)
        safe, box = safe_side(stated, region, printable(within.name)), region.box
    if domain:
        box = _meet(hull([region.box for region in domain.regions]), box)
    if box is not None and x is not None:
        _require_inside(box, x, names, "the region" if domain else f"the box of {within}")
    if epsilon is not None:
        box = _meet(_around(x if written is None else written, epsilon), box)
    ends = None if box is None else outer_bounds(box)
    if ends is not None and np.abs(ends).max() > LARGEST_INPUT:
        raise InputError(f"The box reaches past the limit of {LARGEST_INPUT:g}. Narrow it.")
    words = domain.vocabulary if domain else vocabulary_of(network, names, terms.head)
    texts = post or ["safe" if safe and any(row.outputs for row in safe.rows) else "winner"]
    parts = [_postcondition(text, network, terms.head, words, x, safe) for text in texts]
    categories = _categories(domain, network, box)
    for i, values in categories.items():
        if x is not None and x[i] not in values:
            raise InputError(f"The test input has {names[i]} = {x[i]:g}. Use one of {values}.")
    return Problem(
        scores,
        x,
        condition_on_scores(conjunction(parts), network),
        ends,
        names,
        written,
        box,
        table.columns if table else None,
        next((head.final.value for head in network.heads if head not in scores.heads), None),
        _cutting(domain.condition.clauses, box, categories) if domain and box else (),
        categories,
    )


def load_problem_on_rows(
    model: Model, data: Source, holdout: Source, **given: Any
) -> tuple[Problem, Table, Table | None]:
    """The data name the inputs, and their ranges are the region, unless something else does so."""
    network, label = load_network(model), given["label_column"]
    own = Schema.of(network, given["names"])
    is_named_elsewhere = given["domain"] is not None
    if all(given[key] is None for key in ("within", "domain", "epsilon")):
        given["domain"] = data
    elif given["domain"] is None:
        named = read_table(data, own, label, labelled=False).names
        given |= {"names": named, "label_column": None}
    problem = load_problem(network, **given)
    schema = Schema.of(network, problem.names)
    rows = read_table(data, schema if is_named_elsewhere else own, label, labelled=False)
    # Names find the inputs whether or not there is a label. Positions need to know its place.
    place = label if problem.names == names_for(None, network.input_size) else None
    other = None if holdout is None else read_table(holdout, schema, place, labelled=False)
    return replace(problem, columns=rows.columns), rows, other


def _only_input(given: Source, schema: Schema, label_column: str | None) -> Table:
    table = read_inputs(given, schema, label_column)
    if len(table.inputs) != 1:
        source = given if isinstance(given, str | Path) else "The array"
        raise InputError(f"{source} holds {len(table.inputs)} inputs. Give one test input.")
    x = table.inputs[0]
    for i in np.flatnonzero(~(np.abs(x) <= LARGEST_INPUT)):
        raise InputError(f"X_{i} of the input is {x[i]}. Give a number within ±{LARGEST_INPUT:g}.")
    return table


def _region_at(stated: Property, x: Floats | None, path: Path) -> Region:
    """The first that holds the test input, or else the last."""
    if not stated.regions or (x is None and len(stated.regions) > 1):
        raise InputError(
            f"{path} has {len(stated.regions)} input boxes. Choose one with an --input inside it."
        )
    holding = (each for each in stated.regions if x is None or not _outside(each.box, x))
    return next(holding, stated.regions[-1])


def _outside(box: Box, x: Floats) -> list[int]:
    lower, upper = outer_bounds(box)
    return np.flatnonzero((x < lower) | (x > upper)).tolist()


def _require_inside(box: Box, x: Floats, names: Sequence[str], title: str) -> None:
    for i in _outside(box, x):
        raise InputError(
            f"The test input is outside {title}: {names[i]} is {x[i]}, and the range is "
            f"{float(box.lower[i])} to {float(box.upper[i])}. Choose an input inside it."
        )


def _around(x: Floats | Fractions | None, epsilon: float) -> Box:
    if x is None or not 0 < epsilon < math.inf:
        raise InputError("--epsilon is a distance from --input. Give both, with a number above 0.")
    centre, distance = to_fractions(x), Fraction(str(epsilon))
    return Box(tuple(centre - distance), tuple(centre + distance))


def _meet(box: Box, other: Box | None) -> Box:
    if other is None:
        return box
    lower, upper = np.clip([box.lower, box.upper], np.array(other.lower), np.array(other.upper))
    return Box(tuple(lower), tuple(upper), ball=other.ball)


def _categories(
    domain: Domain | None, network: Network, box: Box | None
) -> dict[int, tuple[int, ...]]:
    """The values that are in the box, and that meet the clauses on their input alone."""
    clauses, found = domain.condition.clauses if domain else (), {}
    for i, values in (domain.values if domain else encoded_categories(network)).items():
        own = Condition(tuple(each for each in clauses if _inputs_of(each) == {i}), "")
        inside = (v for v in values if box is None or box.lower[i] <= v <= box.upper[i])
        found[i] = tuple(v for v in inside if own.is_met([v] * network.input_size, []))
    return dict(sorted(found.items()))


def _cutting(clauses: Clauses, box: Box, categories: dict[int, tuple[int, ...]]) -> Clauses:
    """The clauses that neither the box nor the categories make true."""

    def is_true(row: Row) -> bool:
        corner = [ends[row.inputs.get(i, 0) > 0] for i, ends in enumerate(ranges)]
        return row.is_met(corner, [])

    ranges, settled = list(zip(box.lower, box.upper, strict=True)), [{i} for i in categories]
    return tuple(c for c in clauses if _inputs_of(c) not in settled and not any(map(is_true, c)))


def _inputs_of(clause: Sequence[Row]) -> set[int]:
    return {i for row in clause for i in row.inputs}


def _postcondition(
    text: str,
    network: Network,
    head: str | None,
    words: Vocabulary,
    x: Floats | None,
    safe: Condition | None,
) -> Condition:
    word = text.strip().lower()
    if word == "safe":
        if safe is None:
            raise InputError("The postcondition 'safe' needs a property. Add --within PROPERTY.")
        return safe
    if word == "winner":
        if x is None:
            raise InputError('Nothing says what must hold. Add --post "Y_0 < 300", or an --input.')
        with np.errstate(over="ignore", invalid="ignore"):
            return winning_class(network, evaluate(network, x[None]), head)
    return parse_condition(text, words, "postcondition")
