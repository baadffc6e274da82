"""What a change to the weights costs: how far it moves the outputs on the kept inputs.

A model is mostly read by its largest or its smallest output. So what counts most is a change in
the gap from either of those to another output, and the more so the narrower that gap is.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowcert_engine.arrays import Floats, Indices

# What the outputs' own change costs, against that of their gaps.
OWN_COST = 0.03
# What moving a weight costs even where no kept input feels it, against the average weight's cost.
RIDGE = 1e-3
# Past these, each output's weights are priced alone, as if the other outputs stood still.
MOST_COUPLED_OUTPUTS, MOST_COUPLED_WEIGHTS = 32, 1024


@dataclass(frozen=True, eq=False)
class KeptInputs:
    """Inputs, the original's outputs there, and how much each input counts.

    The outputs `are_logits` if a Sigmoid or a Softmax follows.
    """

    x: Floats
    y: Floats
    relevance: Floats
    are_logits: bool = False

    def drift(self, y: Floats) -> float:
        """How much other outputs differ, from 0 to about 1: in probability, in the share of
        decisions that change, or for one plain output in twice its standard deviation."""
        if self.are_logits:
            moves = np.abs(probabilities(y) - probabilities(self.y)).max(axis=1, keepdims=True)
        elif self.gaps:
            moves = np.column_stack([y.argmin(1), y.argmax(1)]) != np.transpose(
                [e for e, _ in self.gaps]
            )
        else:
            moves = np.abs(y - self.y) / (2 * self.y.std() or 1)
        return float(np.average(moves, axis=0, weights=self.relevance).min())

    @cached_property
    def gaps(self) -> list[tuple[Indices, Floats]]:
        """The smallest output and then the largest, with a price for its gap to each output."""
        if self.y.shape[1] == 1:
            return []
        return [(ends, self._prices(ends)) for ends in (self.y.argmin(1), self.y.argmax(1))]

    @property
    def importance(self) -> Floats:
        """Each input's share of all the prices."""
        total = OWN_COST * self.relevance / self.relevance.sum()
        total = total + sum(prices.sum(axis=1) for _, prices in self.gaps)
        return np.asarray(total / total.sum())

    def _prices(self, ends: Indices) -> Floats:
        own = ends[:, None] == np.arange(self.y.shape[1])
        gaps = np.where(own, np.inf, np.abs(self.y - self.y[own][:, None]))
        floor = np.quantile(gaps.min(axis=1), 0.1) + 1e-6 * np.abs(self.y).max() + 1e-100
        prices = self.relevance[:, None] / (1 + gaps / floor) ** 2
        return np.asarray(prices / prices.sum())


def probabilities(logits: Floats) -> Floats:
    from scipy.special import expit, softmax

    return np.asarray(expit(logits) if logits.shape[1] == 1 else softmax(logits, axis=1))


class Drift:
    """The cost of a step in the last layer's weights is a quadratic form H, in diagonal blocks.

    The step H^(-1/2) z costs |z|^2. `features` are what that layer reads at the kept inputs.
    """

    def __init__(self, kept: KeptInputs, features: Floats) -> None:
        blocks, size = _cost(kept, features), features.shape[1]
        # Few inputs say little about which features cancel, so that is trusted less.
        blocks *= 1 + np.eye(blocks.shape[1]) * size / len(features)
        values, vectors = np.linalg.eigh(blocks)
        values = np.maximum(values, 0) + (RIDGE * values.mean() or 1)
        self._roots = (vectors / np.sqrt(values)[:, None]) @ vectors.mT

    def whitened(self, rows: Floats) -> Floats:
        """rows @ H^(-1/2), where a row lists a number for each weight, output by output."""
        parts = rows.reshape(len(rows), *self._roots.shape[:2]).swapaxes(0, 1)
        return np.asarray((parts @ self._roots).swapaxes(0, 1).reshape(rows.shape))


def _cost(kept: KeptInputs, features: Floats) -> Floats:
    """(a - b)^2 puts its price on the blocks of outputs a and b, and takes it off between them."""
    outputs, size = kept.y.shape[1], features.shape[1]
    prices = np.zeros_like(kept.y)
    for ends, of_gaps in kept.gaps:
        prices += of_gaps
        prices[np.arange(len(ends)), ends] += of_gaps.sum(axis=1)
    own = _moment(features, kept.relevance)
    blocks = np.array([_moment(features, column) for column in prices.T])
    blocks += own * (OWN_COST * np.trace(blocks.mean(axis=0)) or 1) / (own.trace() or 1)
    if outputs > MOST_COUPLED_OUTPUTS or outputs * size > MOST_COUPLED_WEIGHTS:
        return blocks
    whole = np.einsum("jk,jab->jakb", np.eye(outputs), blocks)
    for ends, of_gaps in kept.gaps:
        for end in np.unique(ends):
            chosen = features[ends == end]
            between = np.array([_moment(chosen, column) for column in of_gaps[ends == end].T])
            whole[:, :, end] -= between
            whole[end] -= between.swapaxes(0, 1)
    return np.asarray(whole.reshape(1, outputs * size, outputs * size))


def _moment(features: Floats, weights: Floats) -> Floats:
    return np.asarray((features.T * weights) @ features)
