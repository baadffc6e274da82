"""Keeping only the neuron states of a path that a certifier needs to prove the postcondition."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.evaluate import evaluate, layer_values
from flowcert_engine.network.graph import Affine, Elementwise, Layer, Term
from flowcert_engine.preconditions.covering.verifier import BoxVerifier
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.signs import SignRegion
from flowcert_engine.preconditions.results import DEFAULT_SECONDS, Widening
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.chords import Chords, Range, chords_over, gap

SAMPLES = 2_000
MOST_HALVINGS = 20
# The chance of a flip below which one neuron is as cheap to keep as another.
RARE = 2e-3
# Where signs keep less than this of a box, the search tries to prove all of it. It gets this share
# of the time on the whole box, and less on a smaller one.
ENOUGH_SHARE, SEARCH_SHARE = 0.9, 0.1


def widen(
    problem: Problem,
    certifier: Certifier,
    *,
    timeout: float = DEFAULT_SECONDS,
    progress: Callable[[float], None] | None = None,
) -> Widening:
    started, x = time.monotonic(), problem.required_input()
    box = problem.whole_box("--widen")
    verifier = BoxVerifier(problem, certifier, box, started + timeout)
    found, reason = None, verifier.doubt
    if not problem.postcondition.is_met(x.tolist(), evaluate(problem.network, x[None])[0].tolist()):
        reason = "The test input breaks the postcondition."
    if reason is None:
        reason = "The certifier proves it on no box around the test input."
        try:
            for each in _larger_and_larger(verifier, x, box, progress):
                found = each
        except TimeoutError:
            reason = f"No proof was found in {timeout:g} s. Raise --timeout, or narrow the box."
    return Widening(
        problem,
        problem.precondition([found.region] if found else []),
        certifier.name,
        neurons=sum(verifier.network.layers[layer].size for layer in verifier.preactivations),
        scale=found.scale if found else 0.0,
        share=found.share if found else 0.0,
        reason=None if found else reason,
        seconds=time.monotonic() - started,
    )


class _Proved(NamedTuple):
    region: SignRegion | Polytope
    scale: float
    share: float


def _larger_and_larger(
    verifier: BoxVerifier, x: Floats, box: Range, progress: Callable[[float], None] | None
) -> Iterator[_Proved]:
    """The box is halved around x until a proof goes through, and then grown while that pays."""

    def attempt(scale: float) -> _Proved | None:
        ends = _shrunk(box, x, scale)
        region = _Signs(verifier, x, ends).region(progress)
        share = 0.0 if region is None else float(region.contains(_samples(*ends, 1)).mean())
        if share < ENOUGH_SHARE and verifier.proves(ends, SEARCH_SHARE * scale):
            return _Proved(Polytope.of_box(*ends), scale, 1.0)
        return None if region is None else _Proved(region, scale, share)

    best = next(filter(None, (attempt(0.5**k) for k in range(MOST_HALVINGS))), None)
    if best is None:
        return
    yield best
    for growth in (1.5, 1.2) if best.scale < 1 else ():
        grown = attempt(best.scale * growth)
        if grown and grown.share > best.share * growth ** -float((box[0] < box[1]).sum()):
            yield (best := grown)


def _shrunk(box: Range, x: Floats, scale: float) -> Range:
    lower, upper = (np.clip(x + (end - x) * scale, *box) for end in box)
    return box if scale == 1 else (lower, upper)


def _samples(lower: Floats, upper: Floats, seed: int) -> Floats:
    return np.random.default_rng(seed).uniform(lower, upper, (SAMPLES, len(lower)))


def _absolute(layer: Layer) -> Layer:
    if not isinstance(layer, Affine):
        return layer
    return replace(layer, terms=tuple(Term(t.source, t.weights.absolute()) for t in layer.terms))


class _Signs:
    """The neurons of the verifier's preactivations are numbered one layer after another."""

    def __init__(self, verifier: BoxVerifier, x: Floats, box: Range) -> None:
        self._verifier, self._box = verifier, box
        self._absolute = replace(
            verifier.network, layers=tuple(map(_absolute, verifier.network.layers))
        )
        sizes = [verifier.network.layers[layer].size for layer in verifier.preactivations]
        self._layers = np.repeat(np.array(verifier.preactivations, np.intp), sizes)
        self._neurons = np.arange(sum(sizes)) - np.searchsorted(self._layers, self._layers)
        self._positive = self._preactivations(x[None])[0] > 0
        batches = np.array_split(_samples(*box, 0), 1 + sum(sizes) // 4_000)
        room = np.vstack([self._preactivations(each) for each in batches])
        room *= np.where(self._positive, 1, -1)
        # A flip too rare to be sampled is estimated from a normal tail, in a logistic form.
        z = np.clip(room.mean(axis=0) / (room.std(axis=0) + 1e-300), -8, 8)
        tail = 1 / (1 + np.exp(1.5976 * z + 0.0706 * z**3))
        self._chance = np.maximum((room < 0).mean(axis=0), tail) + RARE

    def _preactivations(self, points: Floats) -> Floats:
        values = layer_values(self._verifier.network, points)
        return np.hstack(
            [points[:, :0], *(values[layer] for layer in self._verifier.preactivations)]
        )

    def region(self, progress: Callable[[float], None] | None) -> SignRegion | Polytope | None:
        """Fixes the neurons that lose the most precision for their chance of a flip, until the
        proof goes through, and then frees each that it can do without."""
        kept = np.empty(0, np.intp)
        while not self._verifier.safe(bounded := self._run(kept))[0]:
            worth = self._losses(bounded) / self._chance
            worth[kept] = 0
            best = np.argsort(-worth)[: 1 + len(kept) // 8]
            if not (worth[best] > 0).any():
                return None
            kept = np.append(kept, best[worth[best] > 0])
        with suppress(TimeoutError):
            order = kept[np.argsort(-self._chance[kept], kind="stable")]
            for done, neuron in enumerate(order):
                if progress:
                    progress(done / len(order))
                if self._verifier.safe(self._run(kept[kept != neuron]))[0]:
                    kept = kept[kept != neuron]
        return self._region_of(np.sort(kept)) if len(kept) else Polytope.of_box(*self._box)

    def _run(self, kept: Indices) -> Boxes:
        lower, upper = np.full((2, 1, len(self._layers)), [[[-np.inf]], [[np.inf]]])
        lower[0, kept[self._positive[kept]]] = upper[0, kept[~self._positive[kept]]] = 0
        known = {
            layer: (lower[:, self._layers == layer], upper[:, self._layers == layer])
            for layer in np.unique(self._layers[kept]).tolist()
        }
        box = replace(
            self._verifier.whole_box(), lower=self._box[0][None], upper=self._box[1][None]
        )
        return self._verifier.bound(replace(box, ranges=known))

    def _losses(self, bounded: Boxes) -> Floats:
        """About how much each neuron's relaxation loosens the hardest output's bound.

        A gap also widens the ranges, and so the gaps, of later neurons. That never cancels, so its
        effect is taken through the sizes of the weights.
        """
        network, losses = self._verifier.network, np.zeros(len(self._layers))
        with np.errstate(all="ignore"):
            chords = chords_over(network, bounded.range_of)
            effects = Chords(self._absolute, chords.slopes).backward(self._verifier.aims(bounded))
            for number, slopes in chords.slopes.items():
                layer = network.layers[number]
                assert isinstance(layer, Elementwise)
                lower, upper = bounded.range_of(layer.sources[0])
                loss = np.abs(effects[number]) * gap(layer, bounded.range_of, slopes)
                unstable = (lower < 0) & (upper > 0)
                losses[self._layers == layer.sources[0]] += (
                    unstable * (np.nan_to_num(loss) + 1e-300)
                )[0]
        return losses

    def _region_of(self, kept: Indices) -> SignRegion:
        network, layers = self._verifier.network, self._layers[kept]
        relus = {each.sources[0]: each for each in network.layers if isinstance(each, Elementwise)}
        places = zip(layers, self._neurons[kept], self._positive[kept], strict=True)
        origins = [f"{relus[k].name}[{i}] {'active' if on else 'inactive'}" for k, i, on in places]
        needed = replace(network, layers=network.layers[: layers.max() + 1])
        return SignRegion(
            *self._box, needed, layers, self._neurons[kept], self._positive[kept], tuple(origins)
        )
