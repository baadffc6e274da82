"""Where the neurons and the noise symbols in a value can come from, through any calls.

Four rules of the language rest on this: who may read `curr`'s fields, which neuron has an
operator's metadata, that a stored symbol never enters a `PolyExp`, and where `free` may stand. A
function is summarised once, in terms of its parameters, and each call puts its arguments' origins
in their place.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flowcert_language import program as p
from flowcert_language.builtins import EXTREMES, METADATA
from flowcert_language.source import Span
from flowcert_language.types import Scalar, element_of, spliced
from flowcert_language.walk import callbacks, children

# An origin is the name of a variable, or one of these two, which no program can write.
TERM = "<term>"
STORED = "<stored>"
# A use is the name of an operator's metadata, or one of these two.
FIELD = "<field>"
MIXING = "<mixing>"
# The uses of `free`: once for a neuron, or as often as a built-in asks for it.
CHOICE = "<choice>", "<once>"
REPEATED_CHOICE = "<choice>", "<repeated>"
# The same for `lowest` and `highest`.
EXTREME = "<extreme>", "<once>"
REPEATED_EXTREME = "<extreme>", "<repeated>"

Origins = frozenset[str]
_NONE: Origins = frozenset()
_SYMBOLIC = (Scalar.NOISE, Scalar.SYM)
_READS = (p.FieldOf, p.MetadataOf)
_TRACKED = (Scalar.NEURON, *_SYMBOLIC)


class Place(NamedTuple):
    """A use's expression in the text that was analysed, and its own, maybe in a function."""

    outer: Span
    inner: Span


@dataclass
class Summary:
    """The origins of a result, and the first place of each use of each origin."""

    result: Origins = _NONE
    uses: dict[tuple[str, str], Place] = field(default_factory=dict)

    def note(self, use: str, origins: Origins, place: Place) -> None:
        for origin in sorted(origins):
            self.uses.setdefault((use, origin), place)


class Tracer:
    def __init__(self) -> None:
        self._functions: dict[p.Function, Summary] = {}

    def summarise(self, exprs: Iterable[p.Expr]) -> Summary:
        summary = Summary()
        for expr in exprs:
            summary.result |= self._trace(expr, summary)
        return summary

    def of_function(self, function: p.Function) -> Summary:
        if function not in self._functions:
            self._functions[function] = self.summarise([function.body])
        return self._functions[function]

    def _trace(self, expr: p.Expr, summary: Summary) -> Origins:
        if isinstance(expr, p.Variable):
            return frozenset((expr.name,)) if _is_tracked(expr) else _NONE
        if isinstance(expr, _READS):
            return _read(expr, self._trace(expr.target, summary), summary)
        parts = {child: self._trace(child, summary) for child in children(expr)}
        if isinstance(expr, p.Free):
            summary.uses.setdefault(CHOICE, Place(expr.span, expr.span))
        if isinstance(expr, p.Primitive) and expr.name in EXTREMES:
            summary.uses.setdefault(EXTREME, Place(expr.span, expr.span))
        if isinstance(expr, p.Call):
            return self._apply(
                expr.function, [parts[each] for each in expr.arguments], expr, summary
            )
        if callbacks(expr):
            return self._higher_order(expr, parts, summary)
        if element_of(expr.type) is Scalar.POLY:
            for child, origins in parts.items():
                if origins and element_of(child.type) in _SYMBOLIC:
                    summary.note(MIXING, origins, Place(expr.span, expr.span))
        return _NONE.union(*parts.values()) if _is_tracked(expr) else _NONE

    def _higher_order(
        self, expr: p.Expr, parts: Mapping[p.Expr, Origins], summary: Summary
    ) -> Origins:
        assert isinstance(expr, p.Map | p.MapList | p.ArgBest | p.Ranked | p.Iterate | p.Traverse)
        source = parts[expr.target]
        self._note_repeated_choices(expr, summary)
        if isinstance(expr, p.Iterate):
            given = [_NONE] * expr.function.arity
        elif isinstance(expr, p.MapList | p.ArgBest | p.Ranked):
            given = [source, source]
        else:
            # Whether `curr` is among a PolyExp's terms depends on values, so the prover decides.
            given = [source if expr.target.type in _SYMBOLIC else frozenset((TERM,)), _NONE]
        result = _NONE
        for callback in callbacks(expr):
            values = [*(parts[each] for each in callback.fixed), *given[: callback.arity]]
            result = self._apply(callback.function, values, expr, summary)
        if isinstance(expr, p.ArgBest | p.Ranked):
            return source
        return result if _is_tracked(expr) else _NONE

    def _note_repeated_choices(self, expr: p.Expr, summary: Summary) -> None:
        repeated = [(each.span, self.of_function(each.function)) for each in callbacks(expr)]
        if isinstance(expr, p.Traverse):
            repeated.append((expr.invariant.span, self.summarise([expr.invariant])))
        for span, inner in repeated:
            for once, often in ((CHOICE, REPEATED_CHOICE), (EXTREME, REPEATED_EXTREME)):
                if place := inner.uses.get(once):
                    summary.uses.setdefault(often, Place(span, place.inner))

    def _apply(
        self, function: p.Function, values: Sequence[Origins], call: p.Expr, summary: Summary
    ) -> Origins:
        inner = self.of_function(function)
        if not (inner.uses or inner.result):
            return _NONE
        bound = {each.name: value for each, value in zip(function.parameters, values, strict=True)}
        for (use, origin), place in inner.uses.items():
            origins = bound.get(origin, frozenset((origin,)))
            summary.note(use, origins, Place(call.span, place.inner))
        return _NONE.union(*(bound.get(origin, (origin,)) for origin in inner.result))


def _is_tracked(expr: p.Expr) -> bool:
    """The values of a tuple share their origins."""
    if isinstance(expr.type, Scalar):
        return expr.type in _TRACKED
    return any(element_of(each) in _TRACKED for each in spliced(expr.type))


def _read(expr: p.FieldOf | p.MetadataOf, neurons: Origins, summary: Summary) -> Origins:
    if isinstance(expr, p.FieldOf):
        summary.note(FIELD, neurons, Place(expr.span, expr.span))
    elif METADATA[expr.name].operator:
        summary.note(expr.name, neurons, Place(expr.span, expr.span))
    return frozenset((STORED,)) if element_of(expr.type) in _SYMBOLIC else _NONE
