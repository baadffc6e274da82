"""The formulas of `operator` declarations: a program's own, and the prelude's."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import cache, reduce
from hashlib import sha256
from pathlib import Path

from flowcert_engine.network.functions.formula import (
    Formula,
    Step,
    call,
    constant,
    from_steps,
    maximum,
    minimum,
    select,
)
from flowcert_language import operators
from flowcert_language import program as p
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE, read_bytes, write_atomically
from flowcert_language.soundness.cache import cache_folder

# The function of each of a certifier's own operators, and how many inputs it has, by name.
Declared = Mapping[str, tuple[Formula, int]]
_Scope = Mapping[str, "_Value"]
_Value = Formula | tuple["_Value", ...]


def declared_in(program: p.Program) -> Declared:
    return {
        each.name: (formula_of(each.function), len(each.operands))
        for each in program.operators
        if each.function
    }


def formula_of(function: p.Function) -> Formula:
    """Its parameters are the formula's inputs, in order."""
    scope = {each.name: Formula("input", data=k) for k, each in enumerate(function.parameters)}
    return _number(function.body, scope)


def _number(expr: p.Expr, scope: _Scope) -> Formula:
    value = _lowered(expr, scope)
    assert isinstance(value, Formula)
    return value


def _lowered(expr: p.Expr, scope: _Scope) -> _Value:
    match expr:
        case p.Variable():
            return scope[expr.name]
        case p.Number() | p.Boolean():
            return constant(Fraction(expr.value))
        case p.Unary():
            return (
                1 - _number(expr.operand, scope)
                if expr.symbol == "!"
                else -_number(expr.operand, scope)
            )
        case p.Binary():
            return _binary(expr.symbol, _number(expr.left, scope), _number(expr.right, scope))
        case p.Conditional():
            branches = _lowered(expr.then, scope), _lowered(expr.otherwise, scope)
            return _either(_number(expr.condition, scope), *branches)
        case p.Call():
            pairs = zip(expr.function.parameters, expr.arguments, strict=True)
            given = {to.name: _lowered(each, scope) for to, each in pairs}
            return _strict(_lowered(expr.function.body, given), given.values())
        case p.Primitive(name="min" | "max", arguments=(p.ListOf(items=items),)):
            pick = maximum if expr.name == "max" else minimum
            return reduce(pick, (_number(each, scope) for each in items))
        case p.Primitive():
            return call(expr.name, *(_number(each, scope) for each in expr.arguments))
        case p.Several():
            return tuple(_flat(_lowered(each, scope) for each in expr.items))
        case p.Item():
            several = _lowered(expr.target, scope)
            assert isinstance(several, tuple)
            return _strict(several[expr.position], several)
    raise TypeError(f"no formula for {type(expr).__name__}")


def _strict(result: _Value, operands: Collection[_Value]) -> _Value:
    """The result, with no value where an operand has none, even one that it does not read.

    The language evaluates every operand, so a proof takes them all to have values.
    """
    if isinstance(result, tuple):
        return tuple(_strict(each, operands) for each in result)
    return reduce(Formula.within, _flat(operands), result)


def _flat(values: Iterable[_Value]) -> Iterator[Formula]:
    for each in values:
        yield from _flat(each) if isinstance(each, tuple) else [each]


def _either(truth: Formula, a: _Value, b: _Value) -> _Value:
    if isinstance(a, Formula) and isinstance(b, Formula):
        return select(truth, a, b)
    assert isinstance(a, tuple) and isinstance(b, tuple)
    return tuple(_either(truth, *pair) for pair in zip(a, b, strict=True))


def _binary(symbol: str, a: Formula, b: Formula) -> Formula:
    match symbol:
        case "+":
            return a + b
        case "-":
            return a - b
        case "*":
            return a * b
        case "/":
            return a / b
        case "and":
            return minimum(a, b)
        case "or":
            return maximum(a, b)
        case ">" | ">=":
            return call(symbol.replace(">", "<"), b, a)
        case "!=":
            return 1 - call("==", a, b)
    return call(symbol, a, b)


@cache
def prelude() -> Mapping[str, Formula]:
    """Kept on disk, since the parser takes longer to load than a short run takes."""
    path = _stored_path()
    with suppress(InputError):
        check, _, content = read_bytes(path, MEGABYTE).partition(b"\n")
        if check == _check(path, content):
            return {name: _decoded(steps) for name, steps in json.loads(content).items()}
    from flowcert_language.checker.operators import built_in

    found = {
        name: formula_of(each.function)
        for name, each in built_in().items()
        if each.function and not each.reverses
    }
    content = json.dumps({name: _encoded(each) for name, each in found.items()}).encode()
    with suppress(InputError):
        write_atomically(path, _check(path, content) + b"\n" + content)
    return found


def _stored_path() -> Path:
    """The name changes with the prelude, and with the code that reads it."""
    language, here = operators.PRELUDE.parent, Path(__file__)
    sources = [operators.PRELUDE, here, here.with_name("formula.py")]
    sources += sorted((*language.glob("syntax/*.*"), *language.glob("checker/*.py")))
    digest = sha256(b"".join(each.read_bytes() for each in sources))
    return cache_folder().with_name("compiled") / digest.hexdigest()


def _check(path: Path, content: bytes) -> bytes:
    return sha256(path.name.encode() + content).hexdigest().encode()


def _encoded(formula: Formula) -> list[Step]:
    return [
        step._replace(data=str(step.data.exact().item())) if step.op == "constant" else step
        for step in formula.steps
    ]


def _decoded(steps: list[tuple[str, list[int], str]]) -> Formula:
    return from_steps(
        [
            Step(op, tuple(operands), constant(Fraction(data)).data if op == "constant" else data)
            for op, operands, data in steps
        ]
    )
