"""One neuron's range, fields and lines."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.graph import Affine, Input, Network
from flowcert_engine.network.local import local, operands_of
from flowcert_engine.plan.lines import position
from flowcert_engine.precision.margin import Nearest
from flowcert_engine.precision.reach import reached, up_to
from flowcert_engine.precision.results import NeuronLine, NeuronState, NeuronView
from flowcert_engine.precision.snapshot import Expressions, Snapshot
from flowcert_engine.runtime.planner import has_plans
from flowcert_engine.runtime.plans import Executors
from flowcert_engine.runtime.values.numbers import Number, Truth
from flowcert_engine.search.neurons.objectives import NO_CONDITIONS, of_neurons
from flowcert_engine.search.neurons.solver import ROOT, Solver
from flowcert_language.errors import InputError
from flowcert_language.spelling import quote
from flowcert_language.types import Scalar

CURVE_POINTS = 129
MOST_TERMS = 4
SPECK = 1e-12
# A layer and an index in it.
Place = tuple[int, int]


def place_of(text: str, network: Network) -> Place:
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*:\s*(\d{1,9})\s*", text)):
        raise InputError(f"--neuron has {quote(text)}. Write LAYER:INDEX, as in 2:0.")
    layer, index = int(found[1]), int(found[2])
    if layer >= len(network.layers):
        raise InputError(
            f"There is no layer {layer}: they run from 0 to {len(network.layers) - 1}, as "
            "--layers shows."
        )
    if index >= (size := network.layers[layer].size):
        raise InputError(f"Layer {layer} has no neuron {index}: they run from 0 to {size - 1}.")
    return layer, index


class Viewer:
    """A plot moves the operand with the widest range, and holds the others at their middle."""

    def __init__(self, plain: Snapshot, place: Place) -> None:
        self._plain, self._place, self._layer = plain, place, plain.network.layers[place[0]]
        groups = [] if isinstance(self._layer, Affine | Input) else operands_of(self._layer)
        self._operands = [(k, int(i)) for k, places in groups for i in places[:, place[1]]]
        ends = np.array([_range(plain, each) for each in self._operands]).reshape(-1, 2)
        self._middles, self._moved = ends.mean(axis=1), None
        if len(ends) and np.isfinite(ends).all():
            self._moved = self._operands[np.argmax(ends[:, 1] - ends[:, 0])]
        self._moving = np.array([each == self._moved for each in self._operands], bool)

    def view(self, optimised: Snapshot | None, nearest: Nearest | None, steps: int) -> NeuronView:
        (number, index), plain, after = self._place, self._plain, None
        if optimised:
            after = self._state(optimised)
            if nearest and (lines := self._optimised_lines(optimised, nearest, steps)):
                after = replace(after, lines=lines)
        before = up_to(plain.network, number)
        least, most = reached(before, plain.ranges[0], np.array([index]), plain.ball)
        return NeuronView(
            number,
            index,
            self._layer.name,
            "Input" if isinstance(self._layer, Input) else self._layer.operator,
            (float(least[0]), float(most[0])),
            self._moved and "{}:{}".format(*self._moved),
            self._curve(),
            self._state(plain),
            after,
        )

    def _curve(self) -> tuple[tuple[float, float], ...]:
        if self._moved is None:
            return ()
        lower, upper = _range(self._plain, self._moved)
        x = np.union1d(np.linspace(lower, upper, CURVE_POINTS), np.clip(0, lower, upper))
        small = local(self._plain.network, self._place[0], np.array([self._place[1]]))
        y = small.value(np.where(self._moving, x[:, None], self._middles))[:, 0]
        return tuple(zip(x.tolist(), y.tolist(), strict=True))

    def _state(self, state: Snapshot) -> NeuronState:
        roles = enumerate(state.compiled.roles.fields)
        return NeuronState(
            _range(state, self._place),
            tuple((role.name, self._field(state, k, role.type)) for k, role in roles),
            self._moved and _range(state, self._moved),
            (*self._lines(state), *self._band(state)) if self._moved else (),
        )

    def _field(self, state: Snapshot, position: int, kind: object) -> str:
        number, index = self._place
        value = state.fields[number][position].take(np.array([index]))
        if isinstance(value, Truth):
            return "true" if value.surely.all() else "unknown" if value.maybe.any() else "false"
        if isinstance(value, Number):
            return _number(value.value.item())
        if kind in (Scalar.POLY, Scalar.SYM):
            return _sum(*_terms(_row(state, self._place, position)))
        return "a constraint" if kind is Scalar.CT else "a neuron"

    def _lines(self, state: Snapshot) -> Iterator[NeuronLine]:
        """Those that read nothing but the neuron's operands."""
        for k in dict.fromkeys(k for side in state.compiled.line_fields for k in side):
            constant, terms = _terms(_row(state, self._place, k))
            slopes = np.array([terms.pop(each, 0.0) for each in self._operands])
            if not terms:
                yield self._line(state.compiled.roles.fields[k].name, slopes, constant)

    def _line(self, name: str, slopes: Floats, constant: float) -> NeuronLine:
        held = slopes @ np.where(self._moving, 0, self._middles)
        return NeuronLine(
            name,
            float(slopes[self._moving].sum()),
            _without_rounding(float(constant + held), slopes),
        )

    def _band(self, state: Snapshot) -> Iterator[NeuronLine]:
        """A zonotope is a multiple of its operand's, give or take what is left of its symbols."""
        if state.enclosure is None or len(self._operands) > 1:
            return
        (centre, own), (middle, other) = (
            _terms(_row(state, each, state.enclosure)) for each in (self._place, *self._operands)
        )
        a, b = (np.array([terms.get(k, 0.0) for k in own | other]) for terms in (own, other))
        slope = float(a @ b / (b @ b)) if b.any() else 0.0
        radius = float(np.abs(a - slope * b).sum())
        name = state.compiled.roles.fields[state.enclosure].name
        for side, sign in (("below", -1), ("above", 1)):
            yield NeuronLine(
                f"{name}, {side}",
                slope,
                _without_rounding(centre - slope * middle + sign * radius, [radius]),
            )

    def _optimised_lines(
        self, state: Snapshot, nearest: Nearest, steps: int
    ) -> tuple[NeuronLine, ...]:
        """Every bound has parameters of its own. These are the ones for the smallest margin."""
        (number, index), analyzer = self._place, nearest.analyzer
        if self._moved is None or not has_plans(analyzer):
            return ()
        last, executors = len(analyzer.network.layers) - 1, Executors(analyzer)
        ranges = dict(enumerate([*state.ranges[:last], Snapshot(analyzer, nearest.box).ranges[-1]]))
        if not all(np.isfinite(each).all() for each in ranges.values()):
            return ()
        plan = executors.planner.plan(ranges)
        objectives = of_neurons(last, np.array([nearest.output]), NO_CONDITIONS, ranges)
        solver = Solver(executors, plan, objectives, np.full(2, np.inf), None)
        root = next(x for x in solver.roots(replace(ROOT, steps=steps), False) if x.tree == 0)
        relaxation, found = plan.relaxations[number], []
        if not len(own := np.flatnonzero(relaxation.relaxed == index)):
            return ()
        for side, lines in enumerate(relaxation.envelopes.take(own).sides):
            kept = plan.shares.get((number, side))
            (knot,), (weight,) = position(
                lines.last, root.shares[kept][own] if kept else np.zeros(1)
            )
            mix = np.bincount(
                [knot, min(knot + 1, lines.knots - 1)], [1 - weight, weight], lines.knots
            )
            name = state.compiled.roles.fields[state.compiled.line_fields[side][0]].name
            found.append(
                self._line(name, mix @ lines.slopes[..., 0], float(mix @ lines.intercepts[:, 0]))
            )
        return tuple(found)


def _range(state: Snapshot, place: Place) -> tuple[float, float]:
    lower, upper = state.ranges[place[0]]
    return float(lower[place[1]]), float(upper[place[1]])


def _row(state: Snapshot, place: Place, position: int) -> Expressions:
    return state.linear(place[0], position).take(np.array([place[1]]))


def _terms(row: Expressions) -> tuple[float, dict[Place, float]]:
    terms: dict[Place, float] = {}
    for source in row.form.blocks:
        matrix = row.matrix(source)
        pairs = zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True)
        terms |= {(source, index): factor for index, factor in pairs if factor}
    return float(row.constant[0]), terms


def _sum(constant: float, terms: dict[Place, float]) -> str:
    """Its largest terms, as `n(LAYER:INDEX)` or `eps(GROUP:INDEX)`."""
    shown = sorted(sorted(terms, key=lambda each: -abs(terms[each]))[:MOST_TERMS])
    parts = [f"{_number(terms[k, i])} {'eps' if k < 0 else 'n'}({abs(k)}:{i})" for k, i in shown]
    parts += [f"({len(terms) - MOST_TERMS:,} more)"] * (len(terms) > MOST_TERMS)
    constant = _without_rounding(constant, terms.values())
    parts += [_number(constant)] * (constant != 0 or not parts)
    return " + ".join(parts).replace("+ -", "- ")


def _without_rounding(constant: float, factors: Iterable[float] = ()) -> float:
    """Rounding outward leaves a speck where a rule wrote zero."""
    return constant if abs(constant) > SPECK * max(map(abs, factors), default=0) + 1e-100 else 0.0


def _number(value: float) -> str:
    return f"{_without_rounding(value):.6g}"
