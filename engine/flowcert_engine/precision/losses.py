"""Charging a bound's slack to the neurons whose rules lost it.

The bound starts with a debt of one. From the last layer to the first, each bound that has a debt
is derived again in each way that its shape allows (slack.py). The loosest way that reaches it is
taken for the rule's own, and the debt is shared among the parts of that way's slack:

- What a number field gives away beyond that way is charged to its own neuron.
- What was inherited becomes a debt of the earlier bound.
- A relaxation is only as tight as its operands' ranges allow. So the certifier runs once more, on
  about the true ranges. The share of the relaxation's height that is left then is charged to its
  neuron, and the rest becomes a debt of the operands' bounds.

Nothing is created or dropped on the way, so the charges add up to one.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.evaluate import layer_values
from flowcert_engine.network.graph import Affine
from flowcert_engine.network.local import operands_of
from flowcert_engine.precision import slack
from flowcert_engine.precision.reach import batch_rows, inner_ranges, inside, selecting, up_to
from flowcert_engine.precision.snapshot import Snapshot
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.rules.frames import Unbounded

POINTS = 8
# A relaxation's height grows about as the square of a range's width. A rule whose height falls much
# faster as the range narrows, as where it mishandles a tie, is itself at fault.
STEEPEST = 3
# Bounds that differ by less than this share of their size are taken for equal.
ROUNDING = 1e-8


class Ledger:
    """For a snapshot whose ranges are all finite. `inner` has about the true ones."""

    def __init__(self, analyzer: Analyzer, state: Snapshot) -> None:
        self._state, (lower, upper) = state, state.ranges[0]
        shares = np.random.default_rng(0).integers(0, 2, (POINTS, len(lower))).astype(float)
        shares[0] = 0.5
        points = inside(lower * (1 - shares) + upper * shares, (lower, upper), state.ball)
        self._seen = layer_values(state.network, points)
        self.inner = inner_ranges(state.network, state.ranges, self._seen, state.ball)
        self._ideal = state
        with suppress(Unbounded):
            self._ideal = Snapshot(analyzer, (lower, upper), dict(enumerate(self.inner)))

    def charges(self, output: int) -> list[Floats]:
        """By layer, each neuron's share of the slack in an output's lower bound."""
        sizes = [each.size for each in self._state.network.layers]
        self._charged, self._relaxed = ([np.zeros(size) for size in sizes] for _ in range(2))
        self._debts = [np.zeros((2, size)) for size in sizes]
        self._debts[-1][0, output] = 1
        for layer in range(len(sizes) - 1, 0, -1):
            if self._debts[layer].any():
                self._explain(layer)
            if self._relaxed[layer].any():
                self._divide(layer)
        return self._charged

    def _largest_debts(self, layer: int) -> tuple[Indices, Floats, Floats]:
        """Neurons, signs and debts. In a large layer, the largest stand for all."""
        debts = self._debts[layer].ravel()
        picked = np.argsort(-debts)[: batch_rows(up_to(self._state.network, layer))]
        picked = picked[debts[picked] > 0]
        sides, neurons = np.divmod(picked, len(debts) // 2)
        return neurons, 1.0 - 2 * sides, debts[picked] * (debts.sum() / debts[picked].sum())

    def _explain(self, layer: int) -> None:
        state, (neurons, signs, debts) = self._state, self._largest_debts(layer)
        weights = selecting(len(self._charged[layer]), neurons, signs)
        ways = [*self._explanations(layer, weights)]
        stated, bounds = (
            slack.least(weights, state.ranges[layer]),
            np.array([x.bound for x in ways]),
        )
        noise = ROUNDING * np.abs(state.ranges[layer]).max()
        enough = bounds >= np.minimum(stated, bounds.max(axis=0)) - noise
        loosest = np.where(enough, bounds, np.inf).min(axis=0)
        chosen = (enough & (bounds <= loosest + noise)).argmax(axis=0)
        for number, way in enumerate(ways):
            given_away = (way.bound - stated).clip(0) + noise + 1e-300
            rates = (chosen == number) * debts / (way.total() + given_away)
            np.add.at(self._charged[layer], neurons, rates * (way.own + given_away))
            for source, parts in way.relaxed.items():
                self._relaxed[source] += rates @ parts
            for source, sides in way.inherited.items():
                self._debts[source] += [rates @ each for each in sides]

    def _explanations(self, layer: int, weights: Floats) -> Iterator[slack.Slack]:
        """Of two that tie, the first is the one that a rule for this layer is likelier to use."""
        state = self._state
        ways = [slack.by_lines(state, layer, weights), slack.by_symbols(state, layer, weights)]
        place = len(ways) * isinstance(state.network.layers[layer], Affine)
        ways.insert(place, slack.by_ranges(state, layer, weights, self.inner))
        return filter(None, ways)

    def _divide(self, layer: int) -> None:
        """What a layer's relaxations lost, between its neurons and their operands' bounds."""
        lost = self._relaxed[layer]
        if not isinstance(self._state.network.layers[layer], Affine):
            now, ideal = (self._heights(each, layer) for each in (self._state, self._ideal))
            most = STEEPEST * self._operands_slack(layer)
            inherited = lost * np.nan_to_num(1 - ideal / now).clip(0, np.minimum(most, 1))
            passed = slack.passed_on(self._state, layer, inherited[None], self.inner)
            for source, sides in passed.items():
                self._debts[source] += np.concatenate(sides)
            lost = lost - inherited
        self._charged[layer] += lost

    def _operands_slack(self, layer: int) -> Floats:
        """For each neuron, as a share of their width."""
        operands = operands_of(self._state.network.layers[layer])
        true, stated = (
            sum((ends[k][1] - ends[k][0])[places].sum(axis=0) for k, places in operands)
            for ends in (self.inner, self._state.ranges)
        )
        return np.asarray(np.nan_to_num(1 - true / stated).clip(0))

    def _heights(self, state: Snapshot, layer: int) -> Floats:
        """The mean distance between each neuron's lines, and the width that its rule adds."""
        heights = np.zeros(len(self._charged[layer]))
        if lines := state.lines(layer):
            heights += np.abs(lines[1].at(self._seen) - lines[0].at(self._seen)).mean(axis=0)
        if state.enclosure is not None:
            forms = state.linear(layer, state.enclosure)
            for source in (x for x, origin in state.origins.items() if origin == layer):
                heights += 2 * abs(forms.matrix(source)).sum(axis=1)
        return heights
