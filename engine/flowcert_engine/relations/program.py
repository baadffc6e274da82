"""A linear program with a variable for each neuron, whose relaxations are the certifier's lines.

Back-substitution picks one line for each neuron. A program keeps them all at once, beside the rows
that tie two runs together, which is what makes a difference tight.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.builder import Builder
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Affine, Elementwise, Input, Layer, Network
from flowcert_engine.network.views import View
from flowcert_engine.numerics import intervals
from flowcert_engine.numerics.intervals import Interval
from flowcert_engine.numerics.lp import LinearProgram
from flowcert_engine.numerics.rounding import add_down, add_up, inflate, linear_range
from flowcert_engine.plan.lines import Lines
from flowcert_engine.properties.property import Row
from flowcert_engine.relations.bounder import Bounder
from flowcert_engine.relations.runs import is_relu, network_of
from flowcert_engine.relations.slopes import NoBound, finite
from flowcert_engine.runtime.planner import Planner, has_plans
from flowcert_engine.runtime.rules.frames import Unbounded

# Past either of these, one program takes longer than a search by back-substitution.
MOST_NEURONS, MOST_WEIGHTS = 1500, 2**17
# The share of the time left that narrowing one layer may take.
NARROWING_SHARE = 0.1

# Row i of a part is sum_j weights[i, j] * variables[j], or weights[i] * variables[i].
Part = tuple[Floats | float, Indices]


class Kinks(NamedTuple):
    """ReLUs as variables. An inactive one has its `value` at zero, an active one its `excess`."""

    operand: Indices
    value: Indices
    excess: Indices


def fits_a_program(networks: Sequence[Network]) -> bool:
    layers = [layer for network in networks for layer in network.layers]
    terms = [term for layer in layers if isinstance(layer, Affine) for term in layer.terms]
    neurons = sum(layer.size for layer in layers if isinstance(layer, Elementwise))
    return (
        neurons <= MOST_NEURONS and sum(math.prod(t.weights.shape) for t in terms) <= MOST_WEIGHTS
    )


class Program:
    """Every variable has a finite range, or NoBound is raised."""

    def __init__(self, bounder: Bounder) -> None:
        self._bounder = bounder
        self.lower, self.upper = np.empty(0), np.empty(0)
        self._entries: list[tuple[Indices, Indices, Floats]] = []
        self._row_lower, self._row_upper = np.empty(0), np.empty(0)

    def range_of(self, variables: Indices) -> Interval:
        return Interval(self.lower[variables], self.upper[variables])

    def free(self, ends: Interval) -> Indices:
        start, (lower, upper) = len(self.lower), finite(ends)
        self.lower, self.upper = np.append(self.lower, lower), np.append(self.upper, upper)
        return np.arange(start, len(self.lower))

    def require(self, parts: Sequence[Part], low: Floats | float, high: Floats | float) -> None:
        """low <= the sum of the parts <= high. No row may name a variable twice."""
        count = 0
        for weights, variables in parts:
            if isinstance(weights, np.ndarray) and weights.ndim == 2:
                rows, columns = np.nonzero(weights)
                count, values = len(weights), weights[rows, columns]
            else:
                rows = columns = np.arange(count := len(variables))
                values = np.broadcast_to(weights, count)
            self._entries.append((rows + len(self._row_lower), variables[columns], values))
        self._row_lower = np.append(self._row_lower, np.broadcast_to(low, count))
        self._row_upper = np.append(self._row_upper, np.broadcast_to(high, count))

    def require_rows(self, rows: Sequence[Row], limits: Floats) -> None:
        """Each row's left side, on the variables so far, is at most its limit."""
        if rows:
            inputs = np.arange(len(self.lower))
            builder = Builder(Input("X", len(inputs)))
            _, sides = with_outputs(network_of(builder, builder.whole(0)), rows).layers
            self.require([(1.0, self.layer(sides, [inputs]))], -np.inf, limits)

    def difference(self, later: Indices, earlier: Indices) -> Indices:
        ends = self.range_of(later), intervals.negate(self.range_of(earlier))
        result = self.free(intervals.add(*ends))
        self.require([(1.0, result), (-1.0, later), (1.0, earlier)], 0.0, 0.0)
        return result

    def layer(self, layer: Layer, variables: Sequence[Indices]) -> Indices:
        """Its neurons, given those of each earlier layer."""
        if isinstance(layer, Affine):
            return self._affine(layer, variables)
        if not isinstance(layer, Elementwise):
            raise NoBound
        operands = [variables[source] for source in layer.sources]
        if len(set(layer.sources)) < len(operands):  # A square, whose lines would name it twice.
            operands[1] = self.difference(
                operands[1], self.free(intervals.point(np.zeros(layer.size)))
            )
        for each in operands:
            self.narrow(each, only_unstable=is_relu(layer))
        return self._curve(layer, operands)

    @np.errstate(all="ignore")
    def _affine(self, layer: Affine, variables: Sequence[Indices]) -> Indices:
        read = [variables[term.source] for term in layer.terms]
        weights = np.hstack([term.weights.to_dense() for term in layer.terms])
        ends = self.range_of(sources := np.concatenate(read))
        error = np.zeros(layer.size) if layer.bias_error is None else layer.bias_error
        for term, own in zip(layer.terms, read, strict=True):
            if term.error is not None:
                reach = term.error.apply(self.range_of(own).magnitude[None])[0]
                error = add_up(error, inflate(reach, len(own)))
        low, high = add_down(layer.bias, -error), add_up(layer.bias, error)
        least, most = linear_range(weights, *ends)
        result = self.free(Interval(add_down(least, low), add_up(most, high)))
        self.require([(1.0, result), (-weights, sources)], low, high)
        return result

    def _curve(self, layer: Elementwise, operands: Sequence[Indices]) -> Indices:
        box, alone = self.range_of(np.concatenate(operands)), _alone(layer)
        result = self.free(self._bounder.outputs(alone, box))
        for side, lines in _lines(self._bounder, alone, box):
            for slopes, intercepts in zip(lines.slopes, lines.intercepts, strict=True):
                parts: list[Part] = [(1.0, result), *zip(-slopes, operands, strict=True)]
                self.require(parts, *((-np.inf, intercepts) if side else (intercepts, np.inf)))
        return result

    def kinks(self, operand: Indices, value: Indices) -> Kinks:
        """Those that are stable are made exact."""
        kinks = Kinks(operand, value, self.difference(value, operand))
        self.pin(kinks.value[self.upper[operand] <= 0])
        self.pin(kinks.excess[self.lower[operand] >= 0])
        return kinks

    def pin(self, variables: Indices) -> None:
        self.lower[variables] = self.upper[variables] = 0

    def mean_value(self, step: Indices, slopes: Interval, result: Indices) -> Kinks:
        """`result` is s * `step` for some s of the `slopes`, from m to M. With r = relu(step):

        M step - (M - m) r <= result <= m step + (M - m) r
        """
        self.narrow(step)
        low, high = intervals.multiply(finite(slopes), self.range_of(step))
        self.lower[result] = np.fmax(self.lower[result], low)
        self.upper[result] = np.fmin(self.upper[result], high)
        ramp = self._curve(Elementwise("step", "Relu", (0,), len(step)), [step])
        spread = add_up(slopes.upper, -slopes.lower)
        self.require([(1.0, result), (-slopes.lower, step), (-spread, ramp)], -np.inf, 0.0)
        self.require([(1.0, result), (-slopes.upper, step), (spread, ramp)], 0.0, np.inf)
        return self.kinks(step, ramp)

    def narrow(self, variables: Indices, only_unstable: bool = False) -> None:
        """To the least and the most that the program allows each, as far as time permits."""
        self._bounder.check_deadline()
        solver, deadline = self.solver(), self._bounder.deadline
        if deadline is not None:
            deadline -= (1 - NARROWING_SHARE) * (deadline - time.monotonic())
        for variable in variables.tolist():
            for sign, ends in ((1, self.lower), (-1, self.upper)):
                low, high = self.lower[variable], self.upper[variable]
                if low < 0 < high if only_unstable else low < high:
                    bound = solver.minimize(self.objective(variable, sign), deadline).bound
                    ends[variable] = np.clip(sign * bound, low, high)

    def objective(self, variable: int, sign: int = 1) -> Floats:
        return np.asarray(sign * np.eye(1, len(self.lower), variable)[0])

    def solver(self) -> LinearProgram:
        from scipy.sparse import coo_array

        none = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
        rows, columns, values = map(np.concatenate, zip(none, *self._entries, strict=True))
        matrix = coo_array((values, (rows, columns)), (len(self._row_lower), len(self.lower)))
        return LinearProgram(matrix, self._row_lower, self._row_upper, self.lower, self.upper)


def _alone(layer: Elementwise) -> Network:
    """The layer between affine ones, on inputs that are its operands, one after another."""
    count = len(layer.sources)
    builder = Builder(Input(layer.name, count * layer.size))
    places = np.arange(count * layer.size).reshape(count, -1)
    picks = [builder.add([View(0, each)]).source for each in places]
    builder.append(replace(layer, sources=tuple(picks)))
    builder.add([builder.whole(count + 1)])
    return Network(tuple(builder.layers), (count * layer.size,))


def _lines(bounder: Bounder, alone: Network, box: Interval) -> Iterator[tuple[int, Lines]]:
    """Under the layer (side 0) and over it. A certifier with no such lines gives ranges alone."""
    analyzer = bounder.analyzer(alone)
    if analyzer.network is not alone or not has_plans(analyzer):
        return
    count = len(alone.layers) - 3
    ends = zip(*(np.split(end, count) for end in box), strict=True)
    try:
        (found,) = Planner(analyzer).plan(dict(enumerate(ends, 1))).relaxations.values()
    except Unbounded:
        return
    for side, (exact, lines) in enumerate(zip(found.exact, found.envelopes.sides, strict=True)):
        slopes, intercepts = (x.repeat(lines.knots, 0) for x in (exact.slopes, exact.intercepts))
        slopes[..., found.relaxed], intercepts[:, found.relaxed] = lines.slopes, lines.intercepts
        yield side, Lines.of(slopes, intercepts)
