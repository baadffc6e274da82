"""What an executor bounds: an objective, on the inputs that keep to some splits.

By weak duality, for any multipliers b >= 0,

    least of f where every g >= 0   >=   least of (f - sum b g) over the whole box,

so a split, or a row between inputs, enters the objective as one more linear term. No rule of the
certifier needs to know of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.arrays import Floats, Indices, Mask, Singles
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.plan.plan import Envelopes

# side * (operand - point) >= 0, for one operand of one of a layer's relaxed neurons. The optimiser
# moves the multiplier in steps of about `rate`. A multiplier that is NaN is yet to be chosen: it
# starts where the operand's coefficient is the parent's, `inherited`, and the neuron's lines start
# near the parent's `slope`. Then a half starts with a bound no worse than its parent's.
SPLIT = np.dtype(
    [
        ("point", np.float64),
        ("layer", np.int32),
        ("neuron", np.int32),
        ("operand", np.int32),
        ("side", np.float32),
        ("multiplier", np.float32),
        ("rate", np.float32),
        ("inherited", np.float32),
        ("slope", np.float32),
    ]
)
Splits = NDArray[Any]
OBJECT_BYTES = 700


@dataclass(frozen=True, eq=False)
class Objectives:
    """Objective t is sum_r weight_r * (signs[r, t] * neuron_r - limits[r, t]), to be bounded below.

    Its neuron r is the one at `cells[r, t]` in `layers` and `neurons`. The weights are not
    negative, and those of the `leading` rows add up to one. So where a bound is above zero, some
    row is too. If one row leads, the bound is one on that row, wherever no other is above zero.
    `spans` tell about how far each row ranges, which sets the optimiser's steps for the weights.
    Only the inputs in any `ball` count.
    """

    layers: Indices
    neurons: Indices
    cells: Indices
    signs: Floats
    limits: Floats
    leading: Mask
    spans: Floats
    ball: FloatBall | None = None

    def __len__(self) -> int:
        return int(self.cells.shape[1])

    def normalised(self, trees: Indices, weights: NDArray[Any]) -> NDArray[Any]:
        """Weights [rows, batch] that meet the conditions, whatever was proposed."""
        leading = self.leading[:, trees]
        weights = np.fmax(weights, 0)
        weights += leading & ((weights * leading).sum(axis=0) == 0)
        return np.asarray(weights / (weights * leading).sum(axis=0))

    def start(self) -> Floats:
        """Weights [rows, trees] that count the leading rows alike, and no other."""
        return self.normalised(np.arange(len(self)), self.leading / self.spans)

    def coefficients(self, trees: Indices, weights: NDArray[Any]) -> NDArray[Any]:
        """[cells, batch]. A cell that several rows read is rounded once for each."""
        places = self.cells[:, trees] * len(trees) + np.arange(len(trees))
        signed, size = self.signs[:, trees] * weights, len(self.neurons) * len(trees)
        total = np.bincount(places.ravel(), signed.ravel(), size)
        return total.astype(weights.dtype).reshape(-1, len(trees))


class Subproblem(NamedTuple):
    """A leaf of the tree of one objective, with the values that gave its `bound`.

    The bound is the fast executor's, so it proves nothing. `cut` is the split to make next, if
    there is one, with its side and multiplier still open.
    """

    bound: float
    tree: int
    weights: Singles
    shares: Singles
    splits: Splits
    cut: Splits | None = None
    depth: int = 0

    @property
    def nbytes(self) -> int:
        return self.weights.nbytes + self.shares.nbytes + self.splits.nbytes + OBJECT_BYTES

    @property
    def share(self) -> float:
        """The part of its tree that it stands for, if each split is a cut in half."""
        return 0.5**self.depth


class Narrowed(NamedTuple):
    """A layer's split neurons in a batch: in `columns`, `neurons` have the lines of `entries`.

    The table's first entries are the relaxed neurons as the plan has them.
    """

    neurons: Indices
    columns: Indices
    entries: Indices
    table: Envelopes


@dataclass(frozen=True, eq=False)
class Batch:
    """Sub-problems side by side on the last axis. Split k is one of those of column `owners[k]`."""

    trees: Indices
    weights: Singles
    shares: Singles
    splits: Splits
    owners: Indices
    depths: Indices
    narrowed: Mapping[int, Narrowed] = field(default_factory=dict)

    @staticmethod
    def of(parts: Sequence[Subproblem]) -> "Batch":
        _, trees, weights, shares, splits, _, depths = zip(*parts, strict=True)
        return Batch(
            np.array(trees),
            np.array(weights).T.copy(),
            np.array(shares).T.copy(),
            np.frombuffer(bytearray().join(map(bytes, splits)), SPLIT),
            np.repeat(np.arange(len(parts)), [len(each) for each in splits]),
            np.array(depths),
        )

    def __len__(self) -> int:
        return len(self.trees)

    def take(self, kept: Mask) -> "Batch":
        """A copy of some columns."""
        places, own = np.cumsum(kept) - 1, kept[self.owners]
        narrowed = {}
        for layer, (neurons, columns, entries, table) in self.narrowed.items():
            if (some := kept[columns]).any():
                narrowed[layer] = Narrowed(
                    neurons[some], places[columns[some]], entries[some], table
                )
        weights, shares = (each.compress(kept, axis=1) for each in (self.weights, self.shares))
        owners = places[self.owners[own]]
        splits, depths = self.splits[own], self.depths[kept]
        return Batch(self.trees[kept], weights, shares, splits, owners, depths, narrowed)

    def copy(self) -> "Batch":
        values = {name: getattr(self, name).copy() for name in ("weights", "shares", "splits")}
        return replace(self, **values)

    def subproblems(self, bounds: Singles, cuts: Splits | None = None) -> list[Subproblem]:
        """A cut in layer 0 stands for none."""
        ends = np.searchsorted(self.owners, np.arange(len(self) + 1)).tolist()
        cut = [] if cuts is None else (cuts["layer"] > 0).tolist()
        return [
            Subproblem(
                bound,
                tree,
                self.weights[:, k].copy(),
                self.shares[:, k].copy(),
                self.splits[ends[k] : ends[k + 1]].copy(),
                cuts[k : k + 1].copy() if cuts is not None and cut[k] else None,
                int(self.depths[k]),
            )
            for k, (bound, tree) in enumerate(
                zip(bounds.tolist(), self.trees.tolist(), strict=True)
            )
        ]
