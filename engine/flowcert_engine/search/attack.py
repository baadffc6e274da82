"""Looking for unsafe points by projected gradient descent, on many starts at once."""

import time
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.evaluate import evaluate, layer_values
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Network
from flowcert_engine.properties.property import Property
from flowcert_engine.search.chords import Range, chords_over
from flowcert_engine.search.goal import Goal, as_rows, goals_of

# Starts times neurons in one descent, and in the sample that the starts are picked from.
DESCENT_VALUES = 2**16
SAMPLE_VALUES = 2**20
MOMENTUM = 0.6
SUSPECTS = 4


@dataclass(frozen=True, eq=False)
class Points:
    """Inputs of a goal's regions, each with its case and its distance from it, nearest first.

    A point is unsafe, as far as float64 can tell, where `excess` is at most 0.
    """

    x: Floats
    regions: Indices
    cases: Indices
    excess: Floats

    def take(self, picked: Indices | Mask | slice) -> "Points":
        return Points(self.x[picked], self.regions[picked], self.cases[picked], self.excess[picked])

    def ordered(self) -> "Points":
        return self.take(np.argsort(self.excess))


def unsafe_points(
    network: Network, property: Property, *, count: int = 64, seed: int = 0
) -> Floats:
    """Up to `count` inputs [k, n] that are unsafe in float64, deepest first and unconfirmed."""
    rng = np.random.default_rng(seed)
    points, depths = [np.empty((0, network.input_size))], [np.empty(0)]
    for goal in goals_of(property):
        folded = with_outputs(network, as_rows(goal.sides))
        targets = np.ones((len(goal.regions), len(goal.starts)), bool)
        found = attack(folded, goal, targets, rng, starts=count, until_first=False)
        points.append(found.x[found.excess <= 0])
        depths.append(found.excess[found.excess <= 0])
    return np.concatenate(points)[np.argsort(np.concatenate(depths))[:count]]


def unsafe_among(
    network: Network, goal: Goal, regions: Indices, points: Floats
) -> list[tuple[int, Floats]]:
    """The deepest few of some points that are unsafe in float64, each with its region."""
    if goal.ball:
        points = goal.ball.project(points, goal.lower[regions], goal.upper[regions])
    points = _rounded(network, points)
    with np.errstate(all="ignore"):
        outputs = evaluate(network, points)
    excess = goal.by_case(goal.excess(regions, outputs)).min(axis=1)
    return [(regions[k], points[k]) for k in np.argsort(excess)[:SUSPECTS] if excess[k] <= 0]


def _rounded(network: Network, x: Floats) -> Floats:
    return np.where(network.whole, x.round(), x) if network.whole.any() else x


def attack(
    network: Network,
    goal: Goal,
    targets: Mask,
    rng: np.random.Generator,
    *,
    steps: int = 40,
    starts: int | None = None,
    until_first: bool = True,
    deadline: float | None = None,
) -> Points:
    """The best point of each descent towards the cases that targets[region, case] marks.

    The network's outputs are the goal's sides.
    """
    neurons = sum(layer.size for layer in network.layers)
    starts = starts or int(np.clip(DESCENT_VALUES // neurons, 4, 64))
    samples = max(starts, min(SAMPLE_VALUES // neurons, 32 * starts))
    with np.errstate(all="ignore"):
        first = _pick_starts(network, goal, targets, rng, starts, samples)
        return _descend(network, goal, first, rng, steps, until_first, deadline).ordered()


def _pick_starts(
    network: Network, goal: Goal, targets: Mask, rng: np.random.Generator, count: int, samples: int
) -> Points:
    """Half are the best of a sample, and half are spread over the cases, the nearest ones first.

    Extremes tend to lie on a box's faces, so each sample has a share of its inputs at their ends.
    """
    regions = rng.choice(np.flatnonzero(targets.any(axis=1)), samples)
    shape = (samples, network.input_size)
    stretch = rng.choice([1, 1.5, 3, 100], (samples, 1))
    place = np.clip(0.5 + stretch * rng.uniform(-0.5, 0.5, shape), 0, 1)
    x = goal.lower[regions] * (1 - place) + goal.upper[regions] * place
    if goal.ball:
        x = goal.ball.project(x, goal.lower[regions], goal.upper[regions])
    x = _rounded(network, x)
    excess = np.nan_to_num(goal.by_case(goal.excess(regions, evaluate(network, x))), nan=1e308)
    excess[~targets[regions]] = np.inf
    best = np.argsort(excess.min(axis=1))[: count // 2]
    others = rng.choice(samples, count - len(best), replace=False)
    ranks = np.arange(len(others)) % targets[regions[others]].sum(axis=1)
    spread = np.argsort(excess[others], axis=1)[np.arange(len(others)), ranks]
    picked, cases = np.append(best, others), np.append(excess[best].argmin(axis=1), spread)
    return Points(x[picked], regions[picked], cases, excess[picked, cases])


def _descend(
    network: Network,
    goal: Goal,
    first: Points,
    rng: np.random.Generator,
    steps: int,
    until_first: bool,
    deadline: float | None,
) -> Points:
    """Each step follows the sign of the gradient of the row that is furthest from being met.

    The steps shrink, and so does a blur of the activations, which lets a descent feel the neurons
    that are about to switch on.
    """
    lower, upper = goal.lower[first.regions], goal.upper[first.regions]
    everyone, own_rows = np.arange(len(lower)), goal.case_of_row == first.cases[:, None]
    x, best, least = first.x, first.x.copy(), first.excess.copy()
    pace = rng.choice([0.03, 0.1, 0.3, 0.6], (len(x), 1))
    blur, heading = rng.choice([0, 0.1, 0.3, 1], (len(x), 1)), np.zeros_like(x)
    for left in np.linspace(1, 0, steps):
        values = layer_values(network, _rounded(network, x))
        excess = np.where(own_rows, goal.excess(first.regions, values[-1]), -np.inf)
        rows = excess.argmax(axis=1)
        better = excess[everyone, rows] < least
        best[better], least[better] = values[0][better], excess[everyone, rows][better]
        late = deadline is not None and time.monotonic() > deadline
        if late or (until_first and least.min() < 0 and left < 1):
            break
        weights = goal.selecting(rows)
        gradient = np.nan_to_num(_gradient(network, values, weights, blur * left**2))
        size = np.abs(gradient).sum(axis=1, keepdims=True) + 1e-300
        heading = MOMENTUM * heading + gradient / size
        if goal.ball:  # Towards the ball's best point for the heading (Frank and Wolfe).
            _, best_on_ball = goal.ball.tangent(heading, lower, upper)
            x = x + np.minimum(2 * pace * left**2, 1) * (best_on_ball - x)
        else:
            x = np.clip(x - (upper - lower) * pace * left**2 * np.sign(heading), lower, upper)
    return Points(best, first.regions, first.cases, least)


def _gradient(network: Network, values: list[Floats], weights: Floats, blur: Floats) -> Floats:
    def around(number: int) -> Range:
        value = values[number]
        radius = (blur + 1e-7) * np.abs(value).mean(axis=1, keepdims=True) + 1e-12
        return value - radius, value + radius

    return chords_over(network, around).backward(weights)[0]
