"""That a network never falls along one input, shown by bounding its derivative.

The difference of two runs is zero where their inputs meet, so no bound with any error shows that it
is never negative. The derivative has no such tie. A segment of the region is cut into finitely many
pieces inside which each ReLU's operand z is positive, negative or zero throughout. With d and g the
derivatives of z and of the ReLU there,

    z > 0 gives g = d,    z < 0 gives g = 0,    z = 0 gives g = d = 0.

So either side of a split covers a kink, and the network, which is continuous, does not fall on the
segment if its derivative is not negative inside any piece.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.builder import Builder
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.exact import Irrational
from flowcert_engine.network.graph import Affine, Elementwise, Input, Layer, Network, Term
from flowcert_engine.network.path import curved_layer, trace_exact_path
from flowcert_engine.network.reals import reals
from flowcert_engine.network.views import View
from flowcert_engine.network.weights import make_affine, weights_of
from flowcert_engine.numerics import intervals, smt
from flowcert_engine.numerics.intervals import Interval
from flowcert_engine.numerics.rationals import round_up
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Box, Row
from flowcert_engine.relations.bounder import Bounder
from flowcert_engine.relations.program import Kinks, Program
from flowcert_engine.relations.runs import copy_layer, copy_run, is_relu, network_of
from flowcert_engine.relations.slopes import NoBound, finite, linear_part, slopes_of
from flowcert_engine.relations.tree import ACTIVE, INACTIVE, Switches, Tree

# A line is tried at so many even places, and at steps that halve so often from its own point.
PLACES, HALVINGS = 17, 12
SWEPT_VALUES = 2**22
SUSPECTS = 4

# By layer, the slopes in each operand.
Slopes = Mapping[int, list[Interval]]


@dataclass(frozen=True, eq=False)
class Rise:
    """The claim that the network's one output never falls as an input moves by `sign`.

    The network has plain kinks. The move stays in the `box`, and within the `rows`.
    """

    network: Network
    input: int
    sign: int
    box: Box
    rows: tuple[Row, ...]

    @cached_property
    def ends(self) -> Interval:
        return Interval(*outer_bounds(self.box))

    @cached_property
    def direction(self) -> Floats:
        return np.asarray(self.sign * np.eye(1, self.network.input_size, self.input)[0])


def _without_bias(layer: Layer) -> Layer:
    assert isinstance(layer, Affine)
    return make_affine(layer.name, layer.terms, reals(np.zeros(layer.size)))


def _derivative_graph(
    rise: Rise, builder: Builder, times_slope: Callable[[int, list[int], int, View], View]
) -> View:
    """`times_slope(layer, its operands, which of them, its derivative)` is the chain rule."""
    inputs = np.arange(rise.network.input_size)
    values = copy_run(builder, rise.network, View(0, inputs))
    derivatives = [builder.in_order(View(0, inputs, reals(0), reals(rise.direction)))]
    for number, layer in enumerate(rise.network.layers[1:], 1):
        if not isinstance(layer, Elementwise):
            derivatives.append(copy_layer(builder, _without_bias(layer), derivatives))
            continue
        operands = [values[source] for source in layer.sources]
        own = (builder.whole(derivatives[source]) for source in layer.sources)
        parts = [times_slope(number, operands, k, each) for k, each in enumerate(own)]
        derivatives.append(builder.in_order(builder.add(parts) if len(parts) > 1 else parts[0]))
    return builder.whole(derivatives[-1])


def exact_derivative(rise: Rise) -> Network | None:
    """As a network of the same inputs, unless the rise's may jump or be undefined."""
    builder, layers = Builder(Input("X", rise.network.input_size)), rise.network.layers
    curves = [each for each in layers if isinstance(each, Elementwise) and len(each.sources) == 1]
    if any(x.function.is_partial or "jump" in x.function.derivative().ops for x in curves):
        return None

    def times_slope(number: int, operands: list[int], k: int, derivative: View) -> View:
        layer = layers[number]
        assert isinstance(layer, Elementwise)
        if layer.operator == "Neuron_mult":
            slope = builder.whole(operands[1 - k])
        elif len(operands) == 1:
            slope = builder.apply(layer.function.derivative(), builder.whole(operands[0]))
        else:
            raise NoBound
        return builder.elementwise("Neuron_mult", slope, derivative)

    return network_of(builder, _derivative_graph(rise, builder, times_slope))


def bound_derivative(rise: Rise, bounder: Bounder) -> Interval:
    """In a graph where s d is k d + e, and e is one more input. It takes a pass for each layer."""
    layers, box = rise.network.layers, rise.ends
    extra = sum(x.size * len(x.sources) for x in layers if isinstance(x, Elementwise))
    builder, used = Builder(Input("X", len(box.lower) + extra)), len(box.lower)
    box = Interval(*(np.append(end, np.zeros(extra)) for end in box))
    slopes: dict[int, list[Interval]] = {}

    def times_slope(number: int, operands: list[int], k: int, derivative: View) -> View:
        nonlocal used
        layer = layers[number]
        assert isinstance(layer, Elementwise)
        read = network_of(builder, builder.join([derivative, *map(builder.whole, operands)]))
        ends = (end.reshape(-1, layer.size) for end in bounder.outputs(read, box))
        step, *ranges = map(Interval, *ends)
        slopes.setdefault(number, []).append(own := finite(slopes_of(layer, ranges, k)))
        factor, rest = linear_part(own, finite(step))
        places = np.arange(used, used := used + layer.size)
        box.lower[places], box.upper[places] = rest
        return builder.add([derivative * reals(factor), View(0, places)])

    found = bounder.outputs(network_of(builder, _derivative_graph(rise, builder, times_slope)), box)
    return found if _may_fall(rise, slopes, {}) else Interval(found.lower.clip(0), found.upper)


def _may_fall(rise: Rise, slopes: Slopes, known: Mapping[int, Interval]) -> bool:
    """By signs alone, which rounding cannot blur. `known` has ranges of the layers' derivatives."""
    signs = [np.array([rise.direction > 0, rise.direction < 0])]  # May rise, and may fall.
    for number, layer in enumerate(rise.network.layers[1:], 1):
        possible = np.zeros((2, layer.size), bool)
        for k, source in enumerate(layer.sources):
            own = signs[source]
            if isinstance(layer, Affine):
                term = layer.terms[k]
                possible |= _reached(term, 1, own) | _reached(term, -1, own[::-1])
            else:
                low, high = slopes[number][k]
                possible |= (own & (high > 0)) | (own[::-1] & (low < 0))
        low, high = known.get(number, intervals.ANYTHING)
        signs.append(possible & np.array([high > 0, low < 0]).reshape(2, -1))
    return bool(signs[-1][1].any())


def _reached(term: Term, sign: int, neurons: Mask) -> Mask:
    """Those that read one of these by a weight which may have that sign."""
    weights = weights_of(term)
    signed = term.weights.with_values((sign * weights.value > -weights.slack).astype(float))
    return signed.apply(neurons.astype(float)) > 0


class DerivativeTree:
    """Splits ReLUs. `tried` gets inputs at which the network seems to fall."""

    def __init__(self, rise: Rise, bounder: Bounder, tried: Callable[[Floats], None]) -> None:
        self._rise, self._tried, self._deadline = rise, tried, bounder.deadline
        self._program = program = Program(bounder)
        values = [program.free(rise.ends)]
        program.require_rows(rise.rows, np.array([round_up(row.bound) for row in rise.rows]))
        self._derivatives = [program.free(intervals.point(rise.direction))]
        self._slopes: dict[int, list[Interval]] = {}
        self._gates: dict[int, tuple[Kinks, Kinks]] = {}
        for number, layer in enumerate(rise.network.layers[1:], 1):
            values.append(program.layer(layer, values))
            self._derivatives.append(self._derivative(number, layer, values))

    def _derivative(self, number: int, layer: Layer, values: list[Indices]) -> Indices:
        program = self._program
        if not isinstance(layer, Elementwise):
            return program.layer(_without_bias(layer), self._derivatives)
        if len(layer.sources) > 1:
            raise NoBound
        operand, step = values[layer.sources[0]], self._derivatives[layer.sources[0]]
        self._slopes[number] = [slopes := slopes_of(layer, [program.range_of(operand)])]
        result = program.free(intervals.multiply(finite(slopes), program.range_of(step)))
        program.mean_value(step, slopes, result)
        if is_relu(layer):
            gate = Kinks(operand, result, program.difference(result, step))
            self._gates[number] = program.kinks(operand, values[number]), gate
        return result

    def close(self, solved: Callable[[float], None]) -> bool:
        program, switches = self._program, Switches.of(list(self._gates.values()))
        output = int(self._derivatives[-1][0])
        return Tree(program, switches, output, 0.0, program.upper, self._deadline).close(
            self, solved
        )

    def suspect(self, point: Floats) -> None:
        self._tried(point[: self._rise.network.input_size])

    def _by_layer(self, sides: Indices) -> dict[int, Indices]:
        starts = np.cumsum([len(kinks.operand) for kinks, _ in self._gates.values()], dtype=int)
        return dict(zip(self._gates, np.split(sides, starts), strict=False))

    def is_tie(self, sides: Indices) -> bool:
        gates = {
            number: [Interval(1.0 * (own == ACTIVE), 1.0 * (own != INACTIVE))]
            for number, own in self._by_layer(sides).items()
        }
        known = dict(enumerate(map(self._program.range_of, self._derivatives)))
        return not _may_fall(self._rise, self._slopes | gates, known)

    def settle(self, sides: Indices) -> bool:
        if curved_layer(self._rise.network):
            return False
        try:
            point = _falling_point(self._rise, self._by_layer(sides), self._deadline)
        except (smt.Undecided, Irrational, OverflowError):
            return False
        if point is not None:
            self._tried(point)
        return point is None


def _falling_point(rise: Rise, pieces: dict[int, Indices], deadline: float | None) -> Floats | None:
    """Inside a piece of a segment that takes this path and falls, the longer the better."""
    size, i = rise.network.input_size, rise.input
    path = trace_exact_path(rise.network, np.zeros(size), pieces)
    if rise.sign * path.output.matrix[0][i] >= 0:
        return None
    guards = [
        ({k: c for k, c in enumerate(form[:-1]) if c}, -form[-1]) for form in path.guards.matrix
    ]
    rows = [(terms, bound, i in terms) for terms, bound in guards]
    rows += [(dict(row.inputs), row.bound, False) for row in rise.rows]
    solver, low, high = smt.LinearSolver(size, deadline), rise.box.lower, rise.box.upper
    solver.require(*map(smt.between, range(size), low, high))

    def allowing(step: Fraction) -> str:
        moved = (
            smt.below(smt.products(terms.items()), bound - step * terms.get(i, 0), strict)
            for terms, bound, strict in rows
        )
        return smt.joined("and", [*moved, smt.between(i, low[i] - step, high[i] - step)])

    solver.require(allowing(Fraction(0)))
    if (point := solver.point()) is None:
        return None
    longer = (solver.point(allowing((high[i] - low[i]) / 8**k)) for k in range(1, 5))
    return np.asarray(next((each for each in longer if each is not None), point), float)


def falling_pairs(rise: Rise, points: Floats, saturates: bool) -> Iterator[tuple[Floats, Floats]]:
    """Of the lines through some points, those with the deepest falls, each as its two ends."""
    low, high = (end[rise.input] for end in rise.ends)
    steps = (high - low) * 0.5 ** np.arange(2, 2 + HALVINGS)
    near = points[:, rise.input, None] + np.concatenate([-steps, [0], steps])
    even = np.broadcast_to(np.linspace(low, high, PLACES), (len(points), PLACES))
    places = np.sort(np.hstack([near, even]).clip(low, high))[:, :: rise.sign]
    lines = np.repeat(points[:, None], places.shape[1], axis=1)
    lines[..., rise.input] = places
    with np.errstate(all="ignore"):
        values = evaluate(rise.network, lines.reshape(-1, points.shape[1])).reshape(places.shape)
    for row in rise.rows:
        left = lines[..., list(row.inputs)] @ np.array(list(row.inputs.values()), float)
        values[left > float(row.bound)] = np.nan
    # Far from zero, a score's fall hardly shows in a probability.
    for heights in [np.tanh(values / 2)] * saturates + [values]:
        falls = np.nan_to_num(np.fmax.accumulate(heights, axis=1) - heights)
        for line in np.argsort(-falls.max(axis=1))[:SUSPECTS]:
            if falls[line, end := falls[line].argmax()] > 0:
                yield lines[line, np.nanargmax(heights[line, :end])], lines[line, end]


def sample(rise: Rise) -> Floats:
    """As many points as are quick to sweep. Half crowd the faces, where extremes tend to lie."""
    neurons = sum(layer.size for layer in rise.network.layers)
    count = int(np.clip(SWEPT_VALUES // (neurons * (PLACES + 2 * HALVINGS)), 2, 2048))
    rng = np.random.default_rng(0)
    shares = rng.uniform(-0.5, 0.5, (count, rise.network.input_size)) * rng.choice(
        [1, 2], (count, 1)
    )
    place = np.clip(0.5 + shares, 0, 1)
    return np.asarray(rise.ends.lower * (1 - place) + rise.ends.upper * place)
