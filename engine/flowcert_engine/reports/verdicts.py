"""The verdict on one property, and how it compares with the previous run's."""

import io
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice

from flowcert_engine.data.terms import Statement
from flowcert_engine.reports.bounds import DIGITS, MOST_ROWS, caveats, cut, shown_range
from flowcert_engine.reports.model import (
    Bar,
    Chart,
    Json,
    Line,
    Picture,
    Report,
    Section,
    Statements,
    Status,
    Table,
    Tone,
    data_uri,
    interval,
)
from flowcert_engine.reports.tables import notes_on_table, table_data
from flowcert_engine.search.results import Counterexample, Margin, Result, Verdict

SHOWN_VALUES, MOST_NAMED = 12, 60
STANDINGS = {
    Verdict.HOLDS: ("Holds", Tone.GOOD, Status.DONE),
    Verdict.VIOLATED: ("Violated", Tone.BAD, Status.FAILED),
    Verdict.UNKNOWN: ("Unknown", Tone.OPEN, Status.UNDECIDED),
    Verdict.TIMEOUT: ("No verdict: the time ran out", Tone.OPEN, Status.UNDECIDED),
}


def verdict_report(result: Result, stated: Statement | None = None) -> Report:
    title, tone, status = STANDINGS[result.verdict]
    boxes = f", {result.boxes:,} boxes" if result.boxes > 1 else ""
    sections = []
    if found := result.counterexample:
        inputs, outputs = _named(found, stated)
        most = MOST_NAMED if stated else SHOWN_VALUES
        values = (*_values(inputs, most), *_values(outputs, most))
        sections.append(Statements(f"Counterexample, confirmed by {found.runtime}:", values))
    return Report(
        title,
        tone,
        paragraphs=_paragraphs(result, stated),
        sections=tuple(sections),
        headline=f"{result.verdict.value} ({result.seconds:.2f} s{boxes})",
        status=status,
        data=lambda: _data(result) | _stated_data(result, stated),
    )


def detailed_verdict(
    result: Result,
    input_shape: Sequence[int],
    bounds: Report | None,
    previous: Result | None,
    stated: Statement | None = None,
) -> Report:
    """With the counterexample drawn, the margins, and the report on the output `bounds`."""
    paragraphs, sections = [*_paragraphs(result, stated)], list[Section]()
    if result.verdict is Verdict.HOLDS and not all(each.ruled_out for each in result.margins):
        paragraphs.append(f"One pass was not enough: the proof took {result.boxes:,} boxes.")
    if result.counterexample:
        sections += _witness(result.counterexample, input_shape, stated)
    if result.margins:
        sections.append(_margins(result, previous.margins if previous is not None else ()))
    if bounds:
        paragraphs += (each for each in bounds.paragraphs if each != result.reason)
        sections += bounds.sections
    if previous is not None:
        paragraphs.append(_since(result, previous))
    return replace(
        verdict_report(result, stated), paragraphs=tuple(paragraphs), sections=tuple(sections)
    )


def _data(result: Result) -> Json:
    return {
        "verdict": result.verdict.value,
        "seconds": result.seconds,
        "counterexample": result.counterexample and asdict(result.counterexample),
        "reason": result.reason,
        "guaranteed": result.guaranteed,
        "decided": result.decided,
        "boxes": result.boxes,
        "margins": [asdict(margin) for margin in result.margins],
    }


def _paragraphs(result: Result, stated: Statement | None) -> tuple[str, ...]:
    if stated is None:
        return (result.reason,)
    said = [result.reason]
    if stated.post and result.verdict is Verdict.HOLDS:
        said = [f"Every input {stated.region} gives {stated.post}."]
    elif stated.post and result.verdict is Verdict.VIOLATED:
        said = [f"An input {stated.region} breaks {stated.post}."]
    return (*said, *notes_on_table(stated.columns, stated.categories))


def _stated_data(result: Result, stated: Statement | None) -> Json:
    if stated is None:
        return {}
    named = None
    if found := result.counterexample:
        named = dict(zip(("inputs", "outputs"), _named(found, stated), strict=True))
    asked = {"region": stated.region, "post": stated.post, "named_counterexample": named}
    return asked | table_data(stated.columns, stated.categories)


def _named(found: Counterexample, stated: Statement | None) -> list[dict[str, object]]:
    if stated:
        return [stated.named_inputs(found.input), stated.named_outputs(found.output)]
    sides = (("X", found.input), ("Y", found.output))
    return [{f"{letter}_{k}": x for k, x in enumerate(values)} for letter, values in sides]


def _values(values: dict[str, object], most: int) -> list[Line]:
    lines = [(f"{name} = {value}", "") for name, value in values.items()]
    if len(lines) > most:
        shown = SHOWN_VALUES // 3
        return [*lines[:shown], (f"... and {len(lines) - shown} more, which --json gives", "")]
    return lines


def _since(now: Result, before: Result) -> str:
    verdict = "the same" if now.verdict is before.verdict else before.verdict.value
    sentence = f"In the previous run the verdict was {verdict}"
    if not now.margins or not before.margins:
        return f"{sentence}."
    new, old = (min(each.lower for each in result.margins) for result in (now, before))
    if new == old:
        return f"{sentence}. The smallest margin has not moved."
    return f"{sentence}. The smallest margin went from {old:.{DIGITS}g} to {new:.{DIGITS}g}."


def _witness(
    witness: Counterexample, input_shape: Sequence[int], stated: Statement | None
) -> Iterator[Section]:
    import numpy as np

    from flowcert_engine.preconditions.plot import as_image

    note = f"On this input, {witness.runtime} gives `{witness.condition}`."
    inputs, outputs = _named(witness, stated)
    image = as_image(np.array(witness.input), input_shape)
    if image is None:
        yield _inputs(note, inputs)
    else:
        from matplotlib.image import imsave

        image = image if image.shape[2] == 3 else image.mean(axis=2)
        png = io.BytesIO()
        imsave(png, (image - image.min()) / (np.ptp(image) or 1), cmap="gray", format="png")
        yield Picture("Counterexample", note, data_uri("image/png", png.getvalue()), pixelated=True)
    bars = [
        Bar(name, interval(min(y, 0), max(y, 0)), f"{y:.7g}")
        for name, y in zip(outputs, witness.output[:MOST_ROWS], strict=False)
    ]
    yield Chart("Its outputs", cut(len(witness.output), "first"), tuple(bars))


def _inputs(note: str, values: dict[str, object]) -> Table:
    rows = tuple((name, str(value)) for name, value in islice(values.items(), MOST_ROWS))
    return Table("Counterexample", f"{note} {cut(len(values), 'first')}", ("Input", "Value"), rows)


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
                shown_range(margin.lower, margin.upper),
                Tone.GOOD if margin.ruled_out and result.guaranteed else Tone.OPEN,
                interval(old.lower, old.upper) if old else None,
                _shift(margin.lower - old.lower) if old else "",
            )
        )
    note = "The distance from each unsafe case after one pass. A bar right of zero rules it out."
    notes = [
        note,
        caveats(result.guaranteed, bool(previous)),
        cut(len(result.margins), "smallest"),
    ]
    return Chart("Margins", " ".join(filter(None, notes)), tuple(bars))


def _shift(difference: float) -> str:
    return f"{difference:+.3g}" if difference and not math.isnan(difference) else ""
