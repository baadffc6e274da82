"""A state as JSON data, with neurons and symbols as their places in a list."""

from fractions import Fraction
from typing import Any

from flowcert_language.builtins import FLAGS
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.reals import ZERO
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.values import Neuron, Noise, Value, Variable


def state_to_json(state: State, *, forward: bool) -> dict[str, Any]:
    """Raises `ValueError` for an irrational number. A forward `curr`'s value is left out."""
    places = {variable: place for place, variable in enumerate(state.variables())}

    def pack(value: object) -> Any:
        match value:
            case bool():
                return value
            case Fraction():
                return str(value)
            case Neuron() | Noise():
                return places[value]
            case tuple():
                return ["list", *map(pack, value)]
            case v.Linear():
                return ["sum", pack(value.constant), pack(tuple(value.terms.items()))]
            case v.Comparison():
                return [value.symbol, pack(value.left), pack(value.right)]
            case v.Compound():
                return [value.connective, *map(pack, value.parts)]
            case dict():
                return {key: pack(each) for key, each in value.items()}
        raise ValueError(f"{value} has no exact form")

    def describe(each: Variable) -> dict[str, Any]:
        entry = {"value": pack(ZERO if forward and each is state.curr else each.value)}
        if isinstance(each, Neuron):
            entry |= {"fields": pack(each.fields), "metadata": pack(each.metadata)}
            entry |= {"layer": each.layer} | {flag: bool(getattr(each, flag)) for flag in FLAGS}
        return entry

    return {
        "variables": list(map(describe, places)),
        "scope": pack(state.scope),
        "slopes": pack(state.slopes),
        "shares": pack(state.shares),
        "rounds": state.rounds,
    }


def state_from_json(data: dict[str, Any]) -> State:
    entries = data["variables"]
    found = [(Neuron if "fields" in e else Noise)("stored", Fraction(e["value"])) for e in entries]

    def unpack(packed: Any) -> Any:
        match packed:
            case bool():
                return packed
            case str():
                return Fraction(packed)
            case int():
                return found[packed]
            case dict():
                return {key: unpack(each) for key, each in packed.items()}
        return _build(packed[0], tuple(map(unpack, packed[1:])))

    for each, entry in zip(found, entries, strict=True):
        if isinstance(each, Neuron):
            each.fields, each.metadata = unpack(entry["fields"]), unpack(entry["metadata"])
            each.layer, each.last_layer = entry["layer"], entry["last_layer"]
            each.curved = entry["curved"]
    scope = unpack(data["scope"])
    choices = unpack(data["slopes"]), unpack(data["shares"]), data["rounds"]
    return State(scope.pop("curr"), scope, *choices)


def _build(kind: Any, parts: tuple[Any, ...]) -> Value:
    if kind == "list":
        return parts
    if kind == "sum":
        return v.Linear(parts[0], {each: factor for each, factor in parts[1] if factor})
    return v.Compound(kind, parts) if kind in ("and", "or", "!") else v.Comparison(kind, *parts)
