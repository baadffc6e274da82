"""Building a network's layers out of views."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.network.graph import (
    Affine,
    Elementwise,
    InnerProduct,
    Input,
    Layer,
    Pool,
    Term,
)
from flowcert_engine.network.limits import Budget, Unsupported
from flowcert_engine.network.maps import Convolution
from flowcert_engine.network.reals import Reals, concatenate, reals
from flowcert_engine.network.simplify import simplify
from flowcert_engine.network.views import View
from flowcert_engine.network.weights import (
    apply_term,
    bias_of,
    dense_term,
    make_affine,
    make_term,
    sparse_term,
    weights_of,
)
from flowcert_language.operators import ANY_FUNCTION

# A matrix of at least this size is held sparse if at most this share of it is not zero.
SPARSE_SIZE, SPARSE_SHARE = 2**18, 0.02


class Builder:
    """Appends layers, each called `name`, and hands back views of them."""

    def __init__(self, first: Input) -> None:
        self.layers: list[Layer] = [first]
        self.name = first.name
        self.budget = Budget()
        self._settled: dict[View, View] = {}

    @classmethod
    def extending(cls, layers: Sequence[Layer]) -> Self:
        """New layers are named after the last of these."""
        first, *rest = layers
        assert isinstance(first, Input)
        builder = cls(first)
        builder.layers += rest
        builder.name = layers[-1].name
        return builder

    def whole(self, source: int) -> View:
        return View(source, np.arange(self.layers[source].size))

    def append(self, layer: Layer) -> View:
        if layer.size == 0:
            raise Unsupported("It computes an empty tensor. Check its shapes.")
        if isinstance(layer, Affine) and not is_finite(layer):
            raise Unsupported("Its weights overflow float64. Rescale them.")
        self.layers.append(layer)
        return self.whole(len(self.layers) - 1)

    def finish(self, output: View) -> tuple[Layer, ...]:
        return simplify(self.layers, self.in_order(output))

    def is_permutation(self, view: View) -> bool:
        whole = view.size == self.layers[view.source].size and bool(np.all(view.index >= 0))
        return whole and not view.repeats()

    def settle(self, view: View) -> View:
        """The same tensor as a plain view that shows each neuron of a layer once."""
        if view.is_plain and self.is_permutation(view):
            return view
        if view not in self._settled:
            self._settled[view] = self.add([view])
        return self._settled[view]

    def in_order(self, view: View) -> int:
        """A layer whose neurons are the view's entries, in their order."""
        if view.is_plain and np.array_equal(view.index.ravel(), self.whole(view.source).index):
            return view.source
        return self._sum([view]).source

    def add(self, views: Sequence[View]) -> View:
        """The sum of views of one shape. Neurons keep the order of the layers where they can."""
        if not self.is_permutation(views[0]):
            return self._sum(views).reshape(*views[0].shape)
        ordered = self._sum([_reordered(view, views[0]) for view in views])
        return View(ordered.source, views[0].index)

    def _sum(self, views: Sequence[View]) -> View:
        size, bias, terms = views[0].size, reals(0), []
        by_source: dict[int, list[View]] = {}
        for view in views:
            by_source.setdefault(view.source, []).append(view)
            bias = bias + view.flat_shift()
        for source, group in by_source.items():
            shape = (size, self.layers[source].size)
            terms.append(sparse_term(source, shape, *_summed_entries(group)))
        return self.append(make_affine(self.name, terms, bias))

    def elementwise(
        self,
        operator: str,
        *views: View,
        slope: Floats | None = None,
        formula: Formula | None = None,
    ) -> View:
        """A slope, and the constants of a formula, go by the entries of the views."""
        first = self.settle(views[0])
        others = (_reordered(self._settled.get(view, view), first) for view in views[1:])
        sources = (first.source, *map(self.in_order, others))
        order = np.argsort(first.index, axis=None)
        if slope is not None:
            slope = np.broadcast_to(slope, first.shape).ravel()[order]
        formula = formula and formula.take(order)
        layer = self.append(Elementwise(self.name, operator, sources, first.size, slope, formula))
        return View(layer.source, first.index)

    def apply(self, formula: Formula, view: View) -> View:
        """Any function of one input. A constant in it is one number, or one for each entry."""
        return self.elementwise(ANY_FUNCTION, view, formula=formula)

    def pool(self, operator: str, view: View, windows: Indices) -> View:
        """`windows[i]` are the positions in the flattened view that neuron i reads."""
        plain = self._plain(view).take(windows)
        return self.append(Pool(self.name, operator, plain.source, plain.index))

    def inner_products(self, a: View, from_a: Indices, b: View, from_b: Indices) -> View:
        """Neuron i multiplies the entries `from_a[i]` of a by `from_b[i]` of b, and sums them."""
        a, b = self._plain(a).take(from_a), self._plain(b).take(from_b)
        return self.append(InnerProduct(self.name, (a.source, b.source), (a.index, b.index)))

    def _plain(self, view: View) -> View:
        return view if view.is_plain else self.settle(view)

    def sparse(
        self, view: View, rows: Indices, columns: Indices, weights: Reals, size: int
    ) -> View:
        """A matrix of `size` rows, given by its entries in order of rows, times the flat view."""
        view = self.settle(view) if view.repeats() else view
        whole = sparse_term(0, (size, view.size), rows, columns, weights)
        neurons = view.index.ravel()[columns]
        live = np.flatnonzero(neurons >= 0)
        scale = view.scale.take(columns[live]) if view.scale.shape else view.scale
        shape = (size, self.layers[view.source].size)
        term = sparse_term(
            view.source, shape, rows[live], neurons[live], weights.take(live) * scale
        )
        return self.append(make_affine(self.name, [term], apply_term(whole, view.flat_shift())))

    def dense(self, view: View, matrix: Reals) -> View:
        """A matrix [out, in] times the flat view."""
        size, nonzero = matrix.shape[0], matrix.nonzero()
        if nonzero.size >= SPARSE_SIZE and np.count_nonzero(nonzero) <= SPARSE_SHARE * nonzero.size:
            places = np.flatnonzero(nonzero)
            rows, columns = np.divmod(places, view.size)
            return self.sparse(view, rows, columns, matrix.take(places), size)
        if view.repeats() or self.layers[view.source].size > 4 * view.size:
            view = self.settle(view)
        self.budget.spend(nonzero.size)
        shift = view.flat_shift()
        bias = (
            reals(np.zeros(size)) if shift.equals(0) else apply_term(dense_term(0, matrix), shift)
        )
        matrix = matrix * (view.flat_scale() if view.scale.shape else view.scale)
        neurons, whole = view.index.ravel(), self.whole(view.source).index
        if not np.array_equal(neurons, whole):
            column = np.full(len(whole), -1)
            column[neurons[neurons >= 0]] = np.flatnonzero(neurons >= 0)
            matrix = matrix.take(column, axis=1)
        return self.append(make_affine(self.name, [dense_term(view.source, matrix)], bias))

    def convolve(self, view: View, structure: Convolution, kernel: Reals) -> View:
        """A convolution of the view. A constant border joins its padding, and scales its kernel."""
        bias = apply_term(make_term(0, structure, kernel), view.flat_shift())
        image = replace(view.reshape(*structure.input_shape), shift=reals(0))
        rows, columns = (_live_range(image.index, axis) for axis in (1, 2))
        image = image.rearranged(lambda index: index[:, rows, columns])
        channels, height, width = image.shape
        scales = image.flat_scale().reshape(channels, -1).per_row()
        if scales is not None:
            image = replace(image, scale=reals(1))
            by_group = scales.reshape(structure.groups, 1, -1, 1, 1)
            grouped = kernel.reshape(structure.groups, -1, *kernel.shape[1:])
            kernel = kernel if scales.equals(1) else (grouped * by_group).reshape(*kernel.shape)
        padding = (structure.padding[0] + rows.start, structure.padding[1] + columns.start)
        structure = replace(structure, input_shape=(channels, height, width), padding=padding)
        term = make_term(self.in_order(image), structure, kernel)
        return self.append(make_affine(self.name, [term], bias))

    def join(self, parts: Sequence[View | Reals]) -> View:
        """The entries of all the parts, of which one at least is a view, in one vector."""
        views = [part for part in parts if isinstance(part, View)]
        flat = [constant_view(part) if isinstance(part, Reals) else part for part in parts]
        scale = concatenate([part.flat_scale() for part in flat])
        shift = concatenate([part.flat_shift() for part in flat])
        index = np.concatenate([part.index.ravel() for part in flat])
        owner = np.repeat([part.source for part in flat], [part.size for part in flat])
        sources = list(dict.fromkeys(view.source for view in views))
        if len(sources) == 1:
            return View(sources[0], index, scale, shift)
        terms: list[Term] = []
        for source in sources:
            self.budget.spend(len(index))
            rows = np.flatnonzero((owner == source) & (index >= 0))
            shape = (len(index), self.layers[source].size)
            terms.append(sparse_term(source, shape, rows, index[rows], scale.take(rows)))
        return self.append(make_affine(self.name, terms, shift))


def constant_view(constant: Reals) -> View:
    return View(0, np.full(constant.shape, -1), shift=constant)


def is_finite(layer: Affine) -> bool:
    return bias_of(layer).is_finite() and all(weights_of(t).is_finite() for t in layer.terms)


def _reordered(view: View, permutation: View) -> View:
    """The view's entries in the order of the neurons that `permutation` shows."""
    return view.rearranged(lambda index: index.ravel()[np.argsort(permutation.index, axis=None)])


def _summed_entries(views: Sequence[View]) -> tuple[Indices, Indices, Reals]:
    """The rows, columns and weights of the sum of views of one layer."""
    columns = np.stack([view.index.ravel() for view in views], axis=1)
    weights = [view.flat_scale() for view in views]
    everywhere = np.arange(len(columns))
    for later in range(1, len(views)):
        for earlier in range(later):
            same = columns[:, earlier] == columns[:, later]
            weights[earlier] += weights[later].take(np.where(same, everywhere, -1))
            columns[same, later] = -1
    rows, part = np.nonzero(columns >= 0)
    return rows, columns[rows, part], concatenate(weights).take(part * len(columns) + rows)


def _live_range(image: Indices, axis: int) -> slice:
    live = np.flatnonzero((image >= 0).any(axis=(0, 3 - axis)))
    return slice(int(live[0]), int(live[-1]) + 1) if len(live) else slice(0, 1)
