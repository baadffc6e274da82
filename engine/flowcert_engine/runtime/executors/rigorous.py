"""Bounds from a plan, for whatever values were proposed, with all rounding accounted for.

It is the back-substitution of a plain pass, with tables for affine layers, exact neurons and the
input box. Only the relaxed neurons differ, as each sub-problem has its own lines for them.
"""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network import maps
from flowcert_engine.network.graph import Affine
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.numerics.rounding import gamma
from flowcert_engine.plan.lines import Lines, position
from flowcert_engine.plan.plan import Plan, Range, Relaxation
from flowcert_engine.plan.schedule import Schedule
from flowcert_engine.plan.subproblems import Batch, Objectives
from flowcert_engine.runtime.blocks.kinds import Block, Dense, Diagonal, Explicit
from flowcert_engine.runtime.executors.backsubstitution import (
    BackSubstitution,
    Method,
    Picked,
    Replacement,
)
from flowcert_engine.runtime.executors.substitution import Substitutions
from flowcert_engine.runtime.values import forms
from flowcert_engine.runtime.values.affine import AffineForms
from flowcert_engine.runtime.values.forms import Accumulator, Form
from flowcert_engine.runtime.values.numbers import ZERO, Number
from flowcert_engine.runtime.values.space import Grids, Rows, Space
from flowcert_engine.runtime.values.tables import Table, tabulated

# Weighing two knots rounds three times, on numbers up to twice their size. Then come a product and
# a sum with the multipliers.
LINE_ROUNDINGS = 10


class Rigorous:
    """`affine` gives the forms of an affine layer, which hold its weights."""

    def __init__(self, plan: Plan, affine: Callable[[int], AffineForms]) -> None:
        self._plan = plan
        self._space = space = Space(plan.network, Grids(1), dyadic=False, floored=False)
        for layer, (lower, upper) in plan.ranges.items():
            space.set_magnitude(layer, np.maximum(-lower, upper))
        latest_first = Schedule(operator.neg, partial(_table, plan, affine, space), composed=False)
        self._method = Method(latest_first, Substitutions(space), direction=-1)

    def bounds(self, objectives: Objectives, batch: Batch) -> Floats:
        """A lower bound for each sub-problem, which is minus infinity where a number overflows."""
        at = Rows(self._space, np.zeros(len(batch), np.intp))
        with np.errstate(all="ignore"):
            total = Accumulator(_objective(objectives, batch, at), at)
            _Subproblems(self._method, total, self._plan, batch, objectives.ball).run()
            bounds = total.bound(-1)
        return np.where(np.isfinite(bounds), bounds, -np.inf)


def _table(
    plan: Plan, affine: Callable[[int], AffineForms], space: Space, layer: int
) -> Table | None:
    """What replaces a layer's neurons in every sub-problem alike."""
    grid = space.grid(layer)
    if not layer:
        below, above = (Form(Number(end), {}) for end in plan.ranges[0])
        return tabulated(space, layer, below, above)
    if relaxation := plan.relaxations.get(layer):
        below, above = (_as_form(relaxation, e, Rows(space, grid.box)) for e in relaxation.exact)
        return tabulated(space, layer, below, above, live=np.isin(grid.cells, relaxation.relaxed))
    if not isinstance(plan.network.layers[layer], Affine):
        return None
    form = Form(affine(layer).bias(space), affine(layer).blocks(grid.cells))
    return tabulated(space, layer, form, form)


class _Subproblems(BackSubstitution):
    """Each row is a sub-problem, with lines of its own for the relaxed neurons."""

    def __init__(
        self, method: Method, total: Accumulator, plan: Plan, batch: Batch, ball: FloatBall | None
    ) -> None:
        super().__init__(method, total)
        self._plan, self._space = plan, total.at.space
        self._batch, self._ball = batch, ball
        # A split has its multiplier even in a layer that the objective does not reach.
        for layer in np.unique(batch.splits["layer"]).tolist():
            empty = Dense(np.zeros((len(batch), 0)), np.zeros(0, np.intp), self._space.sizes[layer])
            total.blocks.setdefault(layer, empty)

    def pick(self, due: list[Replacement] | None) -> Picked:
        if self._ball and due and due[0].source == 0:
            _add_ball(self.total, self._ball, self._plan.ranges[0])
        return super().pick(due)

    def replace(self, replacement: Replacement, block: Block, radius: Floats | None) -> None:
        if relaxation := self._plan.relaxations.get(replacement.source):
            self._replace_relaxed(relaxation, block)
        super().replace(replacement, block, radius)

    def replace_without_table(self, source: int, block: Block, radius: Floats | None) -> None:
        """The plan stops short of this layer or has an overflow in it, so only zeros may go."""
        terms = block.explicit()
        self.total.errors.append(np.where(terms.row_any(terms.values != 0), np.inf, 0.0))

    def _replace_relaxed(self, relaxation: Relaxation, block: Block) -> None:
        """A term c y becomes c times the lower line where c > 0, and the upper one elsewhere."""
        relaxed, space, total, batch = relaxation.relaxed, self._space, self.total, self._batch
        if not len(relaxed):
            return
        shape = len(relaxed), len(batch)
        c = block.explicit().to_dense(relaxed).values.T
        places = relaxation.places[:, relaxed]
        pairs = zip(relaxation.sources, places, strict=True)
        magnitudes = np.array([space.magnitude(source).flat[own] for source, own in pairs])
        coefficients, rounding = np.zeros((len(places), *shape)), gamma(shape[0] + LINE_ROUNDINGS)
        for side, clip in enumerate((np.maximum, np.minimum)):
            part = clip(c, 0, order="C")
            slopes, intercepts, sizes = self._lines(relaxation, side, batch, magnitudes)
            coefficients += part * slopes
            total.constants.append(np.einsum("nb,nb->b", part, intercepts))
            error = sizes * rounding + space.underflow
            total.errors.append(np.einsum("nb,nb->b", np.abs(part), error) + space.underflow)
        _add_multipliers(total, coefficients, relaxation.layer, batch, magnitudes)
        for source, own, values in zip(relaxation.sources, places, coefficients, strict=True):
            _add_terms(total, source, own, values.T)

    def _lines(
        self, relaxation: Relaxation, side: int, batch: Batch, magnitudes: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Each sub-problem's slopes [operands, neurons, batch], intercepts, and their size."""
        lines, neurons = relaxation.envelopes.sides[side], np.arange(len(relaxation.relaxed))
        shares = np.zeros((len(neurons), len(batch)))
        if lines.knots > 1:
            proposed = batch.shares[self._plan.shares[relaxation.layer, side]]
            np.fmin(np.fmax(proposed, 0), 1, out=shares)
        slopes, intercepts = _weighed(lines, shares)
        sizes = lines.sizes(magnitudes)[:, None].repeat(len(batch), axis=1)
        if narrowed := batch.narrowed.get(relaxation.layer):
            cells = narrowed.neurons, narrowed.columns
            own = narrowed.table.sides[side].take(narrowed.entries)
            narrow = _weighed(own, shares[cells][:, None])
            slopes[:, *cells], intercepts[cells] = narrow[0][..., 0], narrow[1][..., 0]
            sizes[cells] = own.sizes(magnitudes[:, narrowed.neurons])
        return slopes, intercepts, sizes


def _weighed(lines: Lines, shares: Floats) -> tuple[Floats, Floats]:
    """The weighted mean of the two knots around each of the shares [neurons, batch]."""
    table = np.concatenate([lines.slopes, lines.intercepts[:, None]], axis=1)
    if lines.knots > 2:
        knots, shares = position(lines.last[:, None], shares)
        flat = table.transpose(1, 2, 0).reshape(table.shape[1], -1)
        knots += np.arange(len(knots))[:, None] * lines.knots
        before, after = flat.take(knots, axis=1), flat.take(knots + 1, axis=1)
    else:
        before, after = table[0, ..., None], table[-1, ..., None]
    mean = before + shares * (after - before)
    return mean[:-1], mean[-1]


def _objective(objectives: Objectives, batch: Batch, at: Rows) -> Form:
    weights = objectives.normalised(batch.trees, batch.weights.astype(float))
    # An infinite limit says nothing, and with weight zero it adds nothing.
    limits = np.where(weights == 0, 0, objectives.limits[:, batch.trees] * weights)
    coefficients = objectives.coefficients(batch.trees, weights)
    blocks, magnitudes = {}, np.empty(len(coefficients))
    for layer in np.unique(objectives.layers).tolist():
        own = objectives.layers == layer
        neurons = objectives.neurons[own]
        magnitudes[own] = at.space.magnitude(layer).flat[neurons]
        blocks[layer] = _sparsest(Dense(coefficients[own].T.copy(), neurons, at.space.sizes[layer]))
    sizes = np.abs(limits) + weights * magnitudes[objectives.cells[:, batch.trees]]
    radius = gamma(2 * len(weights) + 1) * sizes.sum(axis=0) + at.space.underflow
    return Form(Number(-limits.sum(axis=0), radius), blocks)


def _sparsest(block: Dense) -> Explicit:
    """A bound on one neuron of a convolution stays within a window of each layer before it."""
    assert block.columns is not None
    if np.count_nonzero(block.values, axis=1).max() > 1:
        return block
    places = (block.values != 0).argmax(axis=1)
    return Diagonal(block.values[np.arange(block.count), places], block.columns[places], block.size)


def _as_form(relaxation: Relaxation, lines: Lines, at: Rows) -> Form:
    form = Form(Number(lines.intercepts[0]), {})
    for source, places, slopes in zip(
        relaxation.sources, relaxation.places, lines.slopes[0], strict=True
    ):
        term = Diagonal(slopes, places, at.space.sizes[source])
        form = forms.add(form, Form(ZERO, {source: term}), at)
    return form


def _add_multipliers(
    total: Accumulator, coefficients: Floats, layer: int, batch: Batch, magnitudes: Floats
) -> None:
    """Subtracts b * side * (operand - point), which is not negative within the split."""
    own = batch.splits["layer"] == layer
    if not own.any():
        return
    splits, owners = batch.splits[own], batch.owners[own]
    sides = np.where(splits["side"] > 0, 1.0, -1.0)
    signed = np.fmax(splits["multiplier"], 0) * sides
    cells = splits["operand"], splits["neuron"]
    reach = np.abs(coefficients[*cells, owners]) + np.abs(signed)
    sizes = reach * magnitudes[cells] + np.abs(signed * splits["point"])
    np.subtract.at(coefficients, (*cells, owners), signed)
    total.constants.append(np.bincount(owners, signed * splits["point"], len(batch)).astype(float))
    rounding = gamma(np.bincount(owners).max() + 2)
    total.errors.append(rounding * np.bincount(owners, sizes, len(batch)).astype(float))


def _add_ball(total: Accumulator, ball: FloatBall, box: Range) -> None:
    """Adds g.x - support(g), which is not positive in the ball, for the g that gains most."""
    inputs = np.arange(len(ball.centre))
    costs = total.blocks[0].explicit().to_dense(inputs).values
    normals = np.nan_to_num(ball.tangent(costs, *box)[0], posinf=0, neginf=0)
    total.constants.append(-ball.support(normals))
    total.add_block(0, Dense(normals, None, len(inputs)))


def _add_terms(total: Accumulator, source: int, places: Indices, values: Floats) -> None:
    """Adds sum_n values[:, n] * (neuron places[n]). Windows that overlap name a neuron twice."""
    size, space = total.at.space.sizes[source], total.at.space
    if (np.diff(np.sort(places)) > 0).all():
        total.add_block(source, Dense(np.ascontiguousarray(values), places, size))
        return
    picking = maps.Sparse(np.ones(len(places)), np.arange(len(places)), places, len(places), size)
    sizes = np.abs(values) @ space.magnitude(source).flat[places]
    total.errors.append(gamma(2 * len(places)) * sizes + space.underflow)
    total.add_block(source, Dense(picking.apply_transposed(values), None, size))
