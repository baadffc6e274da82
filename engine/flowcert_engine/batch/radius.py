"""The largest epsilon at which each sample of a data set is certified."""

import statistics
import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from flowcert_engine.batch.samples import DataSet, Reading, Sample
from flowcert_engine.batch.workers import SampleRun, start
from flowcert_engine.certifier import Certifier
from flowcert_engine.data.amounts import Amount
from flowcert_engine.deadlines import hard_limit
from flowcert_engine.network.signature import Label
from flowcert_engine.network.source import Model
from flowcert_engine.search.results import Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_language.workers import Worker, WorkerCrashed, WorkerTimeout

# The epsilons tried have three digits, so the one that is printed is the one that was proved.
PER_DECADE = 900
STEPS = range(-12 * PER_DECADE, 6 * PER_DECADE + 1)  # From 1e-12 to 1e6.


@dataclass(frozen=True)
class Radius:
    """The label is proved up to `certified`, and a confirmed counterexample is within `violated`.

    `cut_short` tells that time ran out, or a worker crashed, before the search ended.
    """

    sample: int
    label: Label | float
    prediction: Label | float
    certified: Fraction | None = None
    violated: Fraction | None = None
    cut_short: bool = False


@dataclass(frozen=True)
class Radii:
    """`doubt` says why nothing could be certified, if some rule of the certifier is not proved."""

    samples: tuple[Radius, ...]
    labelled: bool
    doubt: str | None
    seconds: float
    reading: Reading

    @property
    def median(self) -> Fraction | None:
        """Of the samples that are classified correctly."""
        correct = [x.certified or Fraction(0) for x in self.samples if x.label == x.prediction]
        return statistics.median_low(correct) if correct else None


def find_radii(
    certifier: Certifier,
    model: Model,
    data: DataSet,
    *,
    single_pass: bool = False,
    timeout: float,
    progress: Callable[[float], None] = lambda share: None,
) -> Radii:
    """`timeout` is for one sample's whole search."""
    began = time.monotonic()
    run = SampleRun(certifier, model, data)
    samples, verifier = run.samples, run.verifier

    def job(worker: Worker, number: int) -> Radius:
        found = [Radius(number, *samples.label_and_prediction(number))]
        if run.doubt or found[0].label != found[0].prediction:
            return found[0]
        arguments = (verifier, samples.sample(number), found[0], single_pass, timeout)
        try:
            start(worker, verifier)
            limit = hard_limit(timeout)
            return worker.call(_search, *arguments, timeout=limit, progress=found.append)
        except (WorkerTimeout, WorkerCrashed):
            return replace(found[-1], cut_short=True)

    radii = tuple(run.map(job, progress))
    return Radii(radii, samples.labelled, run.doubt, time.monotonic() - began, samples.reading)


def epsilon_at(step: int) -> Fraction:
    decade, digits = divmod(step, PER_DECADE)
    return Fraction(100 + digits, 100) * Fraction(10) ** decade


def _search(
    verifier: Verifier,
    sample: Sample,
    radius: Radius,
    single_pass: bool,
    timeout: float,
    progress: Callable[[Radius], None],
) -> Radius:
    """Bisect with single passes, which are quick, then on from there with the full search."""
    deadline = time.monotonic() + timeout
    proved, last = STEPS[0] - 1, STEPS[-1]
    # Where epsilon is the distance itself, one larger than the valid range changes nothing.
    is_distance = all(scale.step == Amount(Fraction(1)) for scale in sample.scales)
    if sample.valid_range and is_distance and sample.norm is None:
        width = sample.valid_range[1] - sample.valid_range[0]
        last = STEPS[bisect_left(STEPS[:-1], width, key=epsilon_at)]
    for search in (False,) if single_pass else (False, True):
        failed = last + 1
        while failed - proved > 1:
            if (left := deadline - time.monotonic()) <= 0:
                return replace(radius, cut_short=True)
            step = (proved + failed) // 2
            epsilon = epsilon_at(step)
            # One hard epsilon must leave time for the smaller ones.
            verdict = verifier.decide(
                sample.robustness(epsilon),
                attack=search,
                split=search,
                timeout=left / 4 if search else left,
            ).verdict
            if verdict is Verdict.HOLDS:
                proved, radius = step, replace(radius, certified=epsilon)
            elif verdict is Verdict.VIOLATED:
                failed, radius = step, replace(radius, violated=epsilon)
            else:
                failed = step
                radius = replace(radius, cut_short=radius.cut_short or verdict is Verdict.TIMEOUT)
            progress(radius)
    return radius
