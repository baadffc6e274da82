"""In the worker: certify a model, and say how the result compares with the previous one."""

import io
import math
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flowcert_engine.certifier import certifier_from_text
from flowcert_engine.network.graph import Network
from flowcert_engine.preconditions.plot import as_image
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.search.bounds import output_bounds
from flowcert_engine.search.results import Counterexample, Margin, OutputBounds, Result, Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_engine.search.wording import outward
from flowcert_language.errors import InputError
from flowcert_language.workers import available_cores
from flowcert_server.reports import (
    Action,
    Bar,
    Chart,
    Picture,
    Report,
    Section,
    Table,
    Tone,
    data_uri,
    interval,
)
from flowcert_server.runs.jobs import Certifying, Outcome, Progress

MOST_ROWS = 40
DIGITS = 4
TITLES = {
    Verdict.HOLDS: ("Holds", Tone.GOOD),
    Verdict.VIOLATED: ("Violated", Tone.BAD),
    Verdict.UNKNOWN: ("Unknown", Tone.OPEN),
    Verdict.TIMEOUT: ("No verdict: the time ran out", Tone.OPEN),
}


@dataclass(frozen=True)
class Run:
    """`bounds` is None for a property that allows no input."""

    result: Result
    bounds: OutputBounds | None


def certify(job: Certifying, progress: Progress) -> Outcome:
    progress(("Loading", 0))
    verifier = Verifier.for_model(certifier_from_text(job.text, job.name), job.model)
    property = load_property(job.property)
    progress(("Bounding", 0))
    result = verifier.decide(
        property,
        timeout=job.timeout,
        progress=lambda share: progress(
            (f"{math.floor(100 * share)}% of the region is safe", share)
        ),
        cores=available_cores(),
    )
    try:
        # After a time-out in the first pass, another pass would take as long again.
        wanted = result.margins or result.verdict is not Verdict.TIMEOUT
        bounds = output_bounds(verifier.certifier, verifier.network, property) if wanted else None
    except InputError:
        bounds = None
    run, previous = Run(result, bounds), pickle.loads(job.previous) if job.previous else None
    title, tone = TITLES[result.verdict]
    repaired = job.model.with_name(f"{job.model.name.split('.onnx')[0]}.repaired.onnx")
    problem = (job.uri, str(job.model), str(job.property))
    repair = Action("Repair", "flowcert.repair", problem, str(repaired))
    report = Report(
        title,
        tone,
        f"{job.name} on {job.model.name} and {job.property.name}, in {result.seconds:.2f} s",
        tuple(_paragraphs(run, previous, job.timeout)),
        tuple(_sections(run, previous, verifier.network)),
        (repair,) if result.verdict is Verdict.VIOLATED else (),
    )
    return Outcome(report, pickle.dumps(run))


def _paragraphs(run: Run, previous: Run | None, timeout: float) -> Iterator[str]:
    result = run.result
    yield result.reason
    if result.verdict is Verdict.TIMEOUT:
        yield f"The limit was {timeout:g} s. `timeout=SECONDS` in the run's comment sets another."
    if result.verdict is Verdict.HOLDS and not all(each.ruled_out for each in result.margins):
        yield f"One pass was not enough: the proof took {result.boxes:,} boxes."
    if run.bounds and run.bounds.reason and run.bounds.reason != result.reason:
        yield run.bounds.reason
    if previous:
        yield _since(result, previous.result)


def _since(now: Result, before: Result) -> str:
    verdict = "the same" if now.verdict is before.verdict else before.verdict.value
    sentence = f"In the previous run the verdict was {verdict}"
    if not now.margins or not before.margins:
        return f"{sentence}."
    new, old = (min(each.lower for each in result.margins) for result in (now, before))
    if new == old:
        return f"{sentence}. The smallest margin has not moved."
    return f"{sentence}. The smallest margin went from {old:.{DIGITS}g} to {new:.{DIGITS}g}."


def _sections(run: Run, previous: Run | None, network: Network) -> Iterator[Section]:
    before = previous.bounds if previous else None
    if witness := run.result.counterexample:
        yield from _witness(witness, network)
    if run.result.margins:
        yield _margins(run.result, previous.result.margins if previous else ())
    if run.bounds:
        yield _outputs(run.bounds, before, network.softmax)
        yield _widths(run.bounds, before)


def _witness(witness: Counterexample, network: Network) -> Iterator[Section]:
    note = f"On this input, onnxruntime gives `{witness.condition}`."
    image = as_image(np.array(witness.input), network.input_shape)
    if image is None:
        yield _inputs(note, witness.input)
    else:
        from matplotlib.image import imsave

        image = image if image.shape[2] == 3 else image.mean(axis=2)
        png = io.BytesIO()
        imsave(png, (image - image.min()) / (np.ptp(image) or 1), cmap="gray", format="png")
        yield Picture("Counterexample", note, data_uri("image/png", png.getvalue()), pixelated=True)
    bars = [
        Bar(f"Y_{j}", interval(min(y, 0), max(y, 0)), f"{y:.7g}")
        for j, y in enumerate(witness.output[:MOST_ROWS])
    ]
    yield Chart("Its outputs", _cut(len(witness.output), "first"), tuple(bars))


def _inputs(note: str, values: Sequence[float]) -> Table:
    rows = tuple((f"X_{i}", repr(value)) for i, value in enumerate(values[:MOST_ROWS]))
    return Table("Counterexample", f"{note} {_cut(len(values), 'first')}", ("Input", "Value"), rows)


def _margins(result: Result, previous: Sequence[Margin]) -> Chart:
    earlier = {(each.region, each.condition): each for each in previous}
    several = len({each.region for each in result.margins}) > 1
    bars = []
    for margin in sorted(result.margins, key=lambda each: each.lower)[:MOST_ROWS]:
        old = earlier.get((margin.region, margin.condition))
        bars.append(
            Bar(
                f"box {margin.region + 1}: " * several + margin.condition,
                interval(margin.lower, margin.upper),
                _range(margin.lower, margin.upper),
                Tone.GOOD if margin.ruled_out and result.guaranteed else Tone.OPEN,
                interval(old.lower, old.upper) if old else None,
                _shift(margin.lower - old.lower) if old else "",
            )
        )
    note = "The distance from each unsafe case after one pass. A bar right of zero rules it out."
    notes = [
        note,
        _caveats(result.guaranteed, bool(previous)),
        _cut(len(result.margins), "smallest"),
    ]
    return Chart("Margins", " ".join(filter(None, notes)), tuple(bars))


def _outputs(bounds: OutputBounds, previous: OutputBounds | None, softmax: bool) -> Chart:
    ranges = list(zip(bounds.lower, bounds.upper, strict=True))
    earlier = dict(enumerate(zip(previous.lower, previous.upper, strict=True))) if previous else {}
    bars = []
    for j, (lower, upper) in enumerate(ranges[:MOST_ROWS]):
        old = earlier.get(j)
        bars.append(
            Bar(
                f"Y_{j}",
                interval(lower, upper),
                _range(lower, upper),
                previous=interval(*old) if old else None,
                change=_growth(upper - lower, old[1] - old[0]) if old else "",
            )
        )
    note = "Over the whole region" + ", before the final Softmax" * softmax + "."
    notes = [note, _caveats(bounds.guaranteed, False), _cut(len(ranges), "first")]
    return Chart("Output bounds", " ".join(filter(None, notes)), tuple(bars))


def _widths(bounds: OutputBounds, previous: OutputBounds | None) -> Chart:
    old_layers = enumerate(previous.layers if previous else ())
    earlier = {(number, layer.name): layer.mean_width for number, layer in old_layers}
    bars = []
    for number, layer in enumerate(bounds.layers):
        old = earlier.get((number, layer.name))
        unstable = "" if layer.unstable is None else f"{layer.unstable}/{layer.size} unstable, "
        bars.append(
            Bar(
                f"{number} {layer.operator}",
                interval(0, layer.mean_width),
                f"{unstable}{layer.mean_width:.{DIGITS}g}",
                previous=None if old is None else interval(0, old),
                change="" if old is None else _growth(layer.mean_width, old),
            )
        )
    note = "The mean distance between a neuron's bounds, which shows where precision goes."
    return Chart("Width by layer", note, tuple(bars))


def _range(lower: float, upper: float) -> str:
    return "[{}, {}]".format(*outward(lower, upper, DIGITS))


def _shift(difference: float) -> str:
    return f"{difference:+.3g}" if difference and not math.isnan(difference) else ""


def _growth(width: float, old: float) -> str:
    if math.isclose(width, old, rel_tol=5e-4):
        return ""
    share = f"{abs(width / old - 1):.1%} " if 0 < old < math.inf and width < math.inf else ""
    return share + ("wider" if width > old else "tighter")


def _caveats(guaranteed: bool, compared: bool) -> str:
    return (
        "Not guaranteed. " * (not guaranteed) + "Thin lines are the previous run." * compared
    ).strip()


def _cut(total: int, which: str) -> str:
    return f"These are the {which} {MOST_ROWS} of {total:,}." if total > MOST_ROWS else ""
