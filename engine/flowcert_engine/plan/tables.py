"""What replaces each variable of one source, according to the sign of its coefficient.

A term c n becomes c P(n) where c > 0 and c N(n) where c < 0, for linear forms P and N such as a
neuron's lower and upper line. A **table** has both for every cell of a source, as a constant and
a part for each **target**, a source that they read. `W` is an executor's type for a layer's
weights, and `B` its type for any other coefficients.
"""

from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask

W = TypeVar("W")
B = TypeVar("B")


class Sides(NamedTuple):
    """A number of P and its match in N. `size` bounds both, and whatever was summed to get them."""

    positive: Floats
    negative: Floats
    size: Floats


@dataclass(slots=True, eq=False)
class Scaling(Generic[W]):
    """Variable k becomes its factor times row k of the weights.

    With no `factors` the factor is one, as in an affine layer. With no `weights` the row is the
    target's variable k, as in an activation.
    """

    factors: Sides | None
    weights: W | None = None


@dataclass(slots=True, eq=False)
class Pair(Generic[B]):
    """Any other coefficients of P and of N, with a row for each cell. None stands for zeros."""

    positive: B | None
    negative: B | None


@dataclass(slots=True, eq=False)
class Table(Generic[W, B]):
    """`radius` bounds the error of P and of N. Outside the `live` columns both are exactly zero.

    `inexact` is one for the cells that hold a number which is not dyadic, if a pass looks for
    those. A `partial` table leaves some cells unreplaced, and has zeros for them. Of those, the
    terms of the `stopped` stay in the expression, and the rest are known not to matter.
    """

    source: int
    constants: Sides
    radius: Floats | None
    parts: dict[int, Scaling[W] | Pair[B]]
    live: Indices | None
    inexact: Floats | None = None
    partial: bool = False
    stopped: Mask | None = None
    _compositions: dict["Table[W, B]", "Table[W, B] | None"] = field(
        default_factory=dict, init=False
    )

    def then(self, inner: "Table[W, B]") -> "Table[W, B] | None":
        """One table for this one, followed by `inner` on one of its targets."""
        if inner not in self._compositions:
            self._compositions[inner] = None if inner.partial else _composed(self, inner)
        return self._compositions[inner]


def _composed(outer: Table[W, B], inner: Table[W, B]) -> Table[W, B] | None:
    """There is one if `outer` scales the variables x of an affine layer, which `inner` replaces.

    With P = a + p x and N = b + n x, and x replaced by P' + W y or N' + W y according to its sign,

        P = a + p (p > 0 ? P' : N') + p W y        N = b + n (n > 0 ? N' : P') + n W y.

    An error in P' or N' is multiplied by at most the size of p and n.
    """
    parts = dict(outer.parts)
    scaling = parts.pop(inner.source)
    if not isinstance(scaling, Scaling) or scaling.weights or len(inner.parts) != 1:
        return None
    ((target, affine),) = inner.parts.items()
    if not (scaling.factors and isinstance(affine, Scaling) and affine.factors is None):
        return None
    p, n, size = factors = scaling.factors
    if (direct := parts.get(target)) is not None:
        if not (
            isinstance(direct, Scaling) and direct.weights is affine.weights and direct.factors
        ):
            return None
        factors = Sides(*map(np.add, factors, direct.factors))
    parts[target] = Scaling(factors, affine.weights)
    (a, b, sizes), (first, second, inner_sizes) = outer.constants, inner.constants
    if first is not second:
        first, second = np.where(p > 0, first, second), np.where(n > 0, second, first)
    constants = Sides(a + p * first, b + n * second, sizes + size * inner_sizes)
    radius = outer.radius
    if inner.radius is not None:
        radius = size * inner.radius + (0 if radius is None else radius)
    return Table(
        outer.source, constants, radius, parts, outer.live, None, outer.partial, outer.stopped
    )
