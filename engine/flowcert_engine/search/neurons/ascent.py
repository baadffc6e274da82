"""Raising a batch's bounds by projected gradient ascent, with Adam's steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Mask, Singles
from flowcert_engine.plan.subproblems import Batch
from flowcert_engine.runtime.executors.fast import Descent, Fast, Gradients

MOMENTUM = 0.7
SECOND_MOMENTUM = 0.95
# Once this share of a batch has reached its targets, the rest go on without it.
REACHED_SHARE = 0.3
# The steps of a row's weight, as a share of what it may need, and more for a row between inputs.
WEIGHT_RATE = 0.2
BETWEEN = 4


@dataclass(frozen=True)
class Schedule:
    """The first step moves a share by about `rate`, and each later one by `decay` times as much."""

    steps: int
    rate: float
    decay: float
    pace: float = 1.0  # The same for multipliers and weights, in units of their own rates.


@dataclass(frozen=True, eq=False)
class Ascended:
    """Some columns, with the best values that were found for them and the bounds that those gave.

    If they are still short of their targets, they come with the last `descent`, and with the
    `operands` at its corners by layer, averaged over the steps.
    """

    batch: Batch
    bounds: Singles
    descent: Descent | None = None
    operands: dict[int, Singles] | None = None


def ascend(
    fast: Fast, batch: Batch, targets: Floats, schedule: Schedule, check: Callable[[], None]
) -> Iterator[Ascended]:
    """`targets` are by tree. `check` is called before each step, and may raise."""
    state = _Ascent(fast, batch.copy())
    for step in range(schedule.steps + 1):
        check()
        state.bound()
        reached = state.bounds > targets[state.batch.trees]
        last = step == schedule.steps
        if reached.all():
            yield Ascended(state.best, state.bounds)
            return
        gradients = state.gradients(step)
        if not last:
            state.move(gradients, schedule, step)
            if reached.mean() >= REACHED_SHARE:
                yield Ascended(state.best.take(reached), state.bounds[reached])
                state.keep(~reached)
    yield Ascended(state.best, state.bounds, state.descent, state.operands)


class _Ascent:
    def __init__(self, fast: Fast, batch: Batch) -> None:
        self._fast, self.batch, self.best = fast, batch, batch.copy()
        self.descent = fast.start(batch)
        self.bounds = np.full(len(batch), -np.inf, np.float32)
        self.operands: dict[int, Singles] = {}
        self._moments: list[list[Singles]] = []

    def bound(self) -> None:
        batch, best, bounds = self.batch, self.best, self.descent.bounds()
        better = bounds > self.bounds
        self.bounds = np.fmax(bounds, self.bounds)
        np.copyto(best.shares, batch.shares, where=better)
        np.copyto(best.weights, batch.weights, where=better)
        np.copyto(best.splits["multiplier"], batch.splits["multiplier"], where=better[batch.owners])

    def gradients(self, step: int) -> Gradients:
        gradients = self.descent.gradients()
        for number, layer in self.descent.layers.items():
            if step:
                self.operands[number] += (layer.operands - self.operands[number]) / np.float32(
                    min(step + 1, 5)
                )
            else:
                self.operands[number] = layer.operands.copy()
        return gradients

    def move(self, gradients: Gradients, schedule: Schedule, step: int) -> None:
        batch, objectives = self.batch, self._fast.objectives
        several = len(batch.weights) > 1
        if several:
            # The leading weights add up to one, so only the differences of their gradients count.
            leading = objectives.leading[:, batch.trees]
            gradients.weights[:] -= leading * (leading * batch.weights * gradients.weights).sum(0)
        if not self._moments:
            self._moments = [[np.zeros_like(each), np.full_like(each, 1e-30)] for each in gradients]
        unbiased = (1 - SECOND_MOMENTUM ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))
        scale = unbiased * (1 - MOMENTUM) / (1 - SECOND_MOMENTUM) ** 0.5 * schedule.decay**step
        shares = _adam(gradients.shares, *self._moments[0])
        shares *= np.float32(scale * schedule.rate)
        shares += batch.shares
        np.clip(shares, 0, 1, batch.shares)
        if len(batch.splits):
            moves = _adam(gradients.multipliers, *self._moments[1]) * batch.splits["rate"]
            multipliers = batch.splits["multiplier"]
            np.maximum(multipliers + moves * (scale * schedule.pace), 0, out=multipliers)
        if several:
            moves = _adam(gradients.weights, *self._moments[2]) * self._weight_rates()
            moved = batch.weights + moves * (scale * schedule.pace)
            batch.weights[:] = objectives.normalised(batch.trees, moved)

    def _weight_rates(self) -> Floats:
        """A row between inputs needs about the weight that offsets an input's coefficient."""
        objectives, trees = self._fast.objectives, self.batch.trees
        spans, leading = objectives.spans[:, trees], objectives.leading[:, trees]
        largest = np.abs(self.descent.inputs).max(axis=0, initial=0)
        own = 1 / (leading / spans).sum(axis=0)
        rates: Floats = WEIGHT_RATE * np.where(leading, own, largest * BETWEEN) / spans
        return rates

    def keep(self, kept: Mask) -> None:
        masks = kept, kept[self.batch.owners], kept
        self._moments = [
            [each.compress(mask, axis=-1) for each in pair]
            for pair, mask in zip(self._moments, masks, strict=True)
        ]
        self.operands = {k: each.compress(kept, axis=-1) for k, each in self.operands.items()}
        self.batch, self.best = self.batch.take(kept), self.best.take(kept)
        self.bounds, self.descent = self.bounds[kept], self._fast.start(self.batch)


def _adam(gradient: Singles, first: Singles, second: Singles) -> Singles:
    """Adam's direction, but for a factor. It updates the moments, and overwrites the gradient."""
    first *= np.float32(MOMENTUM)
    first += gradient
    second *= np.float32(SECOND_MOMENTUM)
    second += np.square(gradient, gradient)
    return np.divide(first, np.sqrt(second, gradient), gradient)
