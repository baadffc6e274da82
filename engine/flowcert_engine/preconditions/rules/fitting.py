"""Choosing envelopes whose rows admit many samples, by gradient ascent on a smoothed count.

Every choice is sound, so nothing here needs to be exact.
"""

import time
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.evaluate import layer_values
from flowcert_engine.network.graph import Network
from flowcert_engine.preconditions.rules.relaxed_path import Envelope, RelaxedPath, relu_layers

BATCH = 384
# Each of these goes from its first value to its second in the course of a fit.
RATES = 0.04, 0.002
# How far past a row a sample still counts a little, in standard deviations of the row's neurons.
BLURS = 0.1, 0.005
# A sample that is less likely than this to be admitted stops pulling.
PATIENCES = 0.01, 0.1
# A group of n neurons takes 2^n rows. One that switches on fewer samples than this stays single.
GROUP, RARE = 4, 0.03
MOST_GROUPED_NEURONS = 256
# A budget reads the data's leading principal components, at most this many.
MOST_COMPONENTS = 48


@dataclass(frozen=True, eq=False)
class Units:
    """The data's scales: each layer's standard deviations, and a map from (x, 1) to uncorrelated
    coordinates of about unit variance, followed by 1."""

    spreads: list[Floats]
    whitening: Floats

    @classmethod
    def of(cls, network: Network, data: Floats) -> "Units":
        found = [values.std(axis=0) for values in layer_values(network, data)]
        centre, spread = data.mean(axis=0), found[0]
        inverse = np.divide(1, spread, out=0 * spread, where=spread > 1e-12 * np.abs(centre))
        scaled = (data - centre) * inverse / np.sqrt(len(data))
        _, sizes, axes = np.linalg.svd(scaled, full_matrices=False)
        matrix = (axes * inverse / np.hypot(sizes, 0.3)[:, None])[:MOST_COMPONENTS]
        whitening = np.block([[matrix, -matrix @ centre[:, None]], [0 * centre, 1]])
        return cls([np.maximum(each, 1e-3 * each.max() or 1) for each in found], whitening)


class Fit:
    """A relaxed path and its parameters, which start from the neurons' states at inputs `near`."""

    def __init__(
        self, network: Network, outputs: Indices, limits: Floats, units: Units, near: Floats
    ) -> None:
        values, self._whitening = layer_values(network, near), units.whitening
        sources = relu_layers(network)
        self._spreads = {number: units.spreads[source] for number, source in sources.items()}
        states = {number: (values[source] > 0).mean(axis=0) for number, source in sources.items()}
        singles = {number: [[i] for i in range(len(each))] for number, each in states.items()}
        self._start(RelaxedPath(network, outputs, limits, singles), states)
        # What each neuron's gap costs the outputs decides its group, and its weight there.
        on = self.path.substitute(self.envelopes).coefficients
        costs = {k: on[k][: len(outputs)].max(axis=0) * self._spreads[k] for k in sources}
        size = GROUP if sum(map(len, states.values())) <= MOST_GROUPED_NEURONS else 1
        partitions = {k: _partition(costs[k], states[k], size) for k in sources}
        self._start(RelaxedPath(network, outputs, limits, partitions), states)
        for number, theta in self._theta.items():
            theta.weights[:] = np.log(np.maximum(costs[number], 1e-100))
        self._normalise()
        self._units = np.ones(self.path.size)
        self._units[: len(outputs)] = units.spreads[-1][outputs]

    def _start(self, path: RelaxedPath, states: dict[int, Floats]) -> None:
        """The weights are kept as logarithms, and the budgets in whitened coordinates."""
        self.path, self._theta = path, {}
        for number, active in states.items():
            groups = path.groups[number]
            budgets = np.zeros((len(groups.members), len(self._whitening)))
            budgets[groups.owners, -1] = groups.inside @ (2 * active * (1 - active) + 1e-6)
            lower = np.tile(active, (path.size, 1))
            self._theta[number] = Envelope(lower, active.copy(), 0 * active, budgets)

    @property
    def envelopes(self) -> dict[int, Envelope]:
        return {
            number: Envelope(a, b, np.exp(k) / self._spreads[number], t @ self._whitening)
            for number, (a, b, k, t) in self._theta.items()
        }

    def ascend(self, samples: Floats, rng: np.random.Generator, steps: int, seconds: float) -> None:
        """By Adam. The step and the blur shrink as the steps or the seconds run out."""
        arrays = [each for theta in self._theta.values() for each in theta]
        means, squares = ([0 * each for each in arrays] for _ in range(2))
        points = np.column_stack([samples, np.ones(len(samples))])
        started = time.monotonic()
        for step in range(1, steps + 1):
            if (done := max(step / steps, (time.monotonic() - started) / seconds)) > 1:
                break
            rate, blur, patience = (a * (b / a) ** done for a, b in (RATES, BLURS, PATIENCES))
            gradients = self._gradients(
                points[rng.integers(len(points), size=BATCH)], blur, patience
            )
            rate *= np.sqrt(1 - 0.95**step) / (1 - 0.9**step)
            for array, gradient, mean, square in zip(
                arrays, gradients, means, squares, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                square += 0.05 * (gradient**2 - square)
                array += rate * mean / (np.sqrt(square) + 1e-12)
            self._normalise()

    def _normalise(self) -> None:
        for number, (lower, upper, weights, _) in self._theta.items():
            members = self.path.groups[number].members
            np.clip(lower, 0, 1, out=lower)
            np.clip(upper, 0, 1, out=upper)
            own = weights[members]
            weights[members] = np.maximum(own - own.max(axis=1, keepdims=True), -20)

    def _gradients(self, points: Floats, blur: float, patience: float) -> list[Floats]:
        """Of the sum of log(p + patience), where p = 1 / (1 + sum of exp(excess / blur))."""
        envelopes = self.envelopes
        found = self.path.substitute(envelopes)
        units = self._units[found.needed, None]
        excess = (found.rows[found.needed] / (blur * units)) @ points.T
        largest = excess.max(axis=0, initial=0)
        shares, own = np.exp(np.maximum(excess - largest, -50)), np.exp(-np.minimum(largest, 50))
        total = own + shares.sum(axis=0)
        pulls = np.zeros((len(found.rows), points.shape[1]))
        pulls[found.needed] = -(shares * (own / (own + patience * total) / total)) @ points / units
        return [
            each
            for number, (a, b, k, t) in self.path.gradient(envelopes, found, pulls).items()
            for each in (a, b, k * envelopes[number].weights, t @ self._whitening.T)
        ]


def _partition(costs: Floats, active: Floats, size: int) -> list[list[int]]:
    """Neurons whose gaps cost about as much share a budget."""
    shared = (costs > 0) & (np.minimum(active, 1 - active) > RARE)
    order = [i for i in np.argsort(-costs * active * (1 - active)).tolist() if shared[i]]
    groups = [order[start : start + size] for start in range(0, len(order), size)]
    return groups + [[i] for i in np.flatnonzero(~shared).tolist()]
