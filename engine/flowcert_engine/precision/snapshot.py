"""The fields of every layer after one pass over one box, as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.plan.plan import Range, Ranges
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.bounds import Known
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.kinds import as_form
from flowcert_engine.search.optimising import optimised_pass
from flowcert_language.program import FieldOf

# A matrix with more than this share of its entries is multiplied as a dense one.
DENSE_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Expressions:
    """A `PolyExp` or a `SymExp` in each of `count` rows.

    A source is a layer, by its number, or a group of noise symbols, by a negative number.
    """

    form: Form
    count: int

    @property
    def constant(self) -> Floats:
        return self.form.constant.spread(self.count).value

    def take(self, rows: Indices) -> "Expressions":
        return Expressions(self.form.take(rows), len(rows))

    def matrix(self, source: int) -> Any:
        """[rows, the source's size], as a scipy `csr_array`."""
        block = self.form.blocks[source].explicit().to_sparse()
        return csr_array((block.values, (block.rows, block.columns)), (self.count, block.size))

    @cached_property
    def matrices(self) -> dict[int, Any]:
        sparse = {source: self.matrix(source) for source in self.form.blocks}
        return {
            source: each.toarray() if each.nnz > DENSE_SHARE * np.prod(each.shape) else each
            for source, each in sparse.items()
        }

    def at(self, values: list[Floats]) -> Floats:
        """[points, rows], from each layer's values [points, size]."""
        total = np.broadcast_to(self.constant, (len(values[0]), self.count))
        for source, matrix in self.matrices.items():
            total = total + (matrix @ values[source].T).T
        return total


def ranges_of_pass(analyzer: Analyzer, box: Range, steps: int, ball: FloatBall | None) -> Ranges:
    found = optimised_pass(analyzer, box[0][None], box[1][None], steps, ball=ball)
    return {k: (each.lower[0], each.upper[0]) for k, each in enumerate(found.layers)}


class Snapshot:
    """`known` ranges replace the fields that may hold any bound, and are not checked.

    Raises Unbounded where the certifier gives the box no bounds.
    """

    def __init__(
        self,
        analyzer: Analyzer,
        box: Range,
        known: Ranges | None = None,
        ball: FloatBall | None = None,
    ) -> None:
        self.network, self.compiled = analyzer.network, analyzer.certifier.compiled
        self.ball = ball
        if ball and known is None:
            known = ranges_of_pass(analyzer, box, 0, ball)
        given = {
            layer: Known(lower[None], upper[None], np.ones((1, len(lower)), bool))
            for layer, (lower, upper) in (known or {}).items()
            if layer
        }
        bounds, run = analyzer.inspect(box[0][None], box[1][None], given)
        self.ranges = [(each.lower[0], each.upper[0]) for each in bounds.layers]
        self.fields, self._space = run.fields, run.space
        self.lines = cache(self._lines)

    def linear(self, layer: int, position: int) -> Expressions:
        form = as_form(self.fields[layer][position], self._space)
        return Expressions(form, self.network.layers[layer].size)

    def _lines(self, layer: int) -> tuple[Expressions, Expressions] | None:
        """A lower and an upper line in earlier layers, if the shape and the layer have them."""
        sides = []
        for positions in self.compiled.line_fields:
            lines = (self.linear(layer, each) for each in positions)
            sides.append(
                next((x for x in lines if all(0 <= s < layer for s in x.form.blocks)), None)
            )
        below, above = sides
        if below is None or above is None:
            return None
        return below, below if above.form is below.form else above

    @cached_property
    def enclosure(self) -> int | None:
        """The position of a `SymExp` field that the neuron is `In`."""
        roles = self.compiled.roles
        names = [each.name for each in roles.enclosures if isinstance(each, FieldOf)]
        return next((k for k, each in enumerate(roles.fields) if each.name in names), None)

    @cached_property
    def origins(self) -> Mapping[int, int]:
        """The layer whose rule made each group of noise symbols in the enclosures."""
        found: dict[int, int] = {}
        for layer in range(len(self.ranges)) if self.enclosure is not None else ():
            assert self.enclosure is not None
            for source in self.linear(layer, self.enclosure).form.blocks:
                found.setdefault(source, layer)
        return found
