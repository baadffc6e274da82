"""Results over a data set or a list of instances."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

from flowcert_engine.batch.instances import InstanceResults
from flowcert_engine.batch.journal import ERROR
from flowcert_engine.batch.radius import Radii, Radius
from flowcert_engine.batch.robustness import Robustness, SampleResult
from flowcert_engine.batch.samples import Reading
from flowcert_engine.reports.model import Bar, Chart, Json, Report, Status, Table, Tone
from flowcert_engine.reports.tables import notes_on_table, table_data
from flowcert_engine.reports.terminal import shortened

NAME_WIDTH = 28
MOST_MOVED = 4
RADIUS_STEPS = 10


def robustness_report(found: Robustness, epsilon: Fraction, required: Fraction | None) -> Report:
    reading, attacked = found.reading, found.attacked_accuracy
    shares = [
        ("Clean accuracy", f"{found.clean_accuracy:.1%}"),
        ("Attacked accuracy", "no attack" if attacked is None else f"{attacked:.1%}"),
        ("Certified accuracy", f"{found.certified_accuracy:.1%}"),
    ]
    if reading.tolerance:
        shares = [("No counterexample", shares[1][1]), ("Certified", shares[2][1])]
    outcomes = _tally([each.outcome for each in found.samples])
    moved = f"Varying {_moves(reading)}" if reading.moves else f"At epsilon {float(epsilon):g}"
    summary = f"{moved}{_manner(reading)}, in {found.seconds:.1f} s: {outcomes}."
    paragraphs, status, tone = [], Status.DONE, Tone.GOOD if all(found.samples) else Tone.OPEN
    if required is not None:
        certified, count = found.count("holds"), len(found.samples)
        status, tone = (
            (Status.DONE, Tone.GOOD) if certified >= required * count else (Status.FAILED, Tone.BAD)
        )
        verb = "meets" if status is Status.DONE else "is short of"
        paragraphs.append(
            f"{certified} of {count} are certified, which {verb} the required "
            f"{float(100 * required):g}%."
        )
    return Report(
        ": ".join(shares[-1]),
        Tone.OPEN if found.doubt else tone,
        paragraphs=(*paragraphs, *filter(None, [found.doubt])),
        sections=(
            _samples(found),
            Table("Accuracy", "\n".join([*_notes(reading), summary]), (), tuple(shares), "<  >"),
        ),
        status=Status.UNDECIDED if found.doubt else status,
        data=lambda: _robustness_data(found, epsilon) | {"required": _float(required)},
    )


def robustness_question(found: Robustness, epsilon: Fraction) -> str:
    reading = found.reading
    moves = _moves(reading) or f"every input by up to {float(epsilon):g}"
    kept = "output" if reading.tolerance else "class"
    return (
        f"For which of {len(found.samples):,} samples does the model keep its {kept}, however "
        f"one varies {moves}{_manner(reading)}?"
    )


def detailed_robustness(found: Robustness, report: Report) -> Report:
    """A page is read from the top, so the summary comes before the samples."""
    tones = {"holds": Tone.GOOD, "violated": Tone.BAD}
    bars = tuple(
        Bar(outcome, (0, count), f"{count} of {len(found.samples)}", tones.get(outcome, Tone.OPEN))
        for outcome, count in Counter(each.outcome for each in found.samples).most_common()
    )
    samples, *summary = report.sections
    return replace(report, sections=(*summary, Chart("Verdicts", "", bars), samples))


def _samples(found: Robustness) -> Table:
    reading = found.reading
    header = ["sample", *(["output"] if reading.tolerance else ["label", "prediction"])]
    header += ["verdict", "seconds"]
    rows: list[list[object]] = [
        [
            _sample_name(reading, x.sample),
            *([f"{x.label:.6g}"] if reading.tolerance else [x.label, x.prediction]),
            x.outcome,
            "" if x.result is None else f"{x.result.seconds:.2f}",
        ]
        for x in found.samples
    ]
    sides = ">" * (len(header) - 2) + "<>"
    witnesses = [_moved_inputs(reading, each) for each in found.samples]
    if any(witnesses) and len(reading.moves) <= MOST_MOVED and not reading.normalised:
        header, sides = [*header, "counterexample"], sides + "<"
        for row, values in zip(rows, witnesses, strict=True):
            row.append(
                ", ".join(
                    f"{k} = {x if isinstance(x, str) else format(x, '.9g')}"
                    for k, x in values.items()
                )
            )
    return _table("Samples", tuple(header), rows, sides)


def _moved_inputs(reading: Reading, each: SampleResult) -> dict[str, object]:
    """Those of a counterexample that vary by name."""
    found = each.result.counterexample if each.result is not None else None
    pairs = zip(reading.names, found.input, strict=True) if found else ()
    texts = {name: x for name, x in reading.categories.items() if isinstance(x[0], str)}
    return {k: texts[k][int(x)] if k in texts else x for k, x in pairs if k in reading.moves}


def _sample_name(reading: Reading, sample: int) -> object:
    return shortened(reading.files[sample], NAME_WIDTH) if reading.files else sample


def _moves(reading: Reading) -> str:
    ways = {name: "freely" if x == "any" else f"by {x}" for name, x in reading.moves.items()}
    return ", ".join(f"{name} {way}" for name, way in ways.items())


def _manner(reading: Reading) -> str:
    ball = f" in the L{reading.norm} norm" if reading.norm else ""
    return ball + (f", with a tolerance of {reading.tolerance}" if reading.tolerance else "")


def _notes(reading: Reading) -> list[str]:
    return notes_on_table(reading.columns, reading.categories)


def _reading_data(reading: Reading) -> Json:
    asked = {"vary": reading.moves, "tolerance": reading.tolerance, "norm": reading.norm or "inf"}
    return asked | table_data(reading.columns, reading.categories)


def radii_report(found: Radii, detailed: bool = False) -> Report:
    told = Report("No radius is certified", Tone.OPEN, data=lambda: _radii_data(found))
    if found.doubt:
        return replace(told, paragraphs=(found.doubt,), status=Status.UNDECIDED)
    reading = found.reading
    header = (
        "sample",
        "output" if reading.tolerance else "label" if found.labelled else "class",
        "certified up to",
        "violated at",
        "",
    )
    rows = (
        (
            _sample_name(reading, each.sample),
            f"{each.label:.6g}" if reading.tolerance else each.label,
            _decimal(each.certified),
            _decimal(each.violated),
            _remark(each),
        )
        for each in found.samples
    )
    unit = f", as a multiple of {_moves(reading)}" if reading.moves else ""
    median = f"{_decimal(found.median)} ({found.seconds:.1f} s)"
    summary = f"Median certified radius{unit}{_manner(reading)}: {median}"
    table = _table("Samples", header, rows, ">>>><")
    sections = (_certified_shares(found), table) if detailed else (table,)
    return replace(
        told, title="Certified radii", paragraphs=(*_notes(reading), summary), sections=sections
    )


def _certified_shares(found: Radii) -> Chart:
    radii = sorted(each.certified for each in found.samples if each.certified)
    steps = dict.fromkeys(radii[:: -(-len(radii) // RADIUS_STEPS) or 1])
    shares = {step: sum(each >= step for each in radii) / len(found.samples) for step in steps}
    bars = tuple(Bar(_decimal(step), (0, share), f"{share:.1%}") for step, share in shares.items())
    return Chart("Certified share", "Of the samples, at each radius.", bars)


def instances_report(found: InstanceResults, results: Path) -> Report:
    rows = (
        (_short(each.model), _short(each.property), each.verdict, f"{each.seconds:.2f}")
        for each in found.entries
    )
    errors = dict.fromkeys(f"error: {x.reason}" for x in found.entries if x.verdict == ERROR)
    resumed = f" {found.resumed} came from an earlier run." if found.resumed else ""
    outcomes = _tally([each.verdict for each in found.entries])
    summary = f"In {found.seconds:.1f} s: {outcomes}.{resumed} The results are in {results}."
    return Report(
        outcomes,
        Tone.GOOD if all(found.entries) else Tone.OPEN,
        paragraphs=(*errors, summary),
        sections=(_table("Instances", ("model", "property", "verdict", "seconds"), rows, "<<<>"),),
        status=Status.BAD_INPUT if errors else Status.DONE,
        data=lambda: _instances_data(found, results),
    )


def _table(
    title: str, header: tuple[str, ...], rows: Iterable[Sequence[object]], sides: str
) -> Table:
    return Table(title, "", header, tuple(tuple(map(str, row)) for row in rows), "  ".join(sides))


def _tally(outcomes: Sequence[str]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).most_common())


def _robustness_data(found: Robustness, epsilon: Fraction) -> Json:
    return {
        "epsilon": float(epsilon),
        "clean_accuracy": found.clean_accuracy,
        "certified_accuracy": found.certified_accuracy,
        "attacked_accuracy": found.attacked_accuracy,
        "guaranteed": found.doubt is None,
        "seconds": found.seconds,
        "samples": [_sample_data(each, found.reading) for each in found.samples],
    } | _reading_data(found.reading)


def _sample_data(each: SampleResult, reading: Reading) -> Json:
    result = each.result
    found = None if result is None else result.counterexample
    return {
        "sample": each.sample,
        "label": each.label,
        "prediction": each.prediction,
        "verdict": each.outcome,
        "seconds": 0.0 if result is None else result.seconds,
        "reason": None if result is None else result.reason,
        "counterexample": found and asdict(found),
        "moved_to": _moved_inputs(reading, each) or None,
        "file": reading.files[each.sample] if reading.files else None,
    }


def _float(value: Fraction | None) -> float | None:
    return None if value is None else float(value)


def _decimal(value: Fraction | None) -> str:
    return "-" if value is None else f"{Decimal(value.numerator) / value.denominator:g}"


def _radii_data(found: Radii) -> Json:
    return {
        "median": _float(found.median),
        "guaranteed": found.doubt is None,
        "seconds": found.seconds,
        "samples": [
            {
                "sample": each.sample,
                "label": each.label,
                "prediction": each.prediction,
                "radius": _float(each.certified),
                "violated_at": _float(each.violated),
                "cut_short": each.cut_short,
            }
            for each in found.samples
        ],
    } | _reading_data(found.reading)


def _remark(radius: Radius) -> str:
    if radius.prediction != radius.label:
        return f"misclassified as {radius.prediction}"
    return "cut short" if radius.cut_short else ""


def _instances_data(found: InstanceResults, results: Path) -> Json:
    return {
        "results": str(results),
        "resumed": found.resumed,
        "seconds": found.seconds,
        "instances": list(map(asdict, found.entries)),
    }


def _short(name: str) -> str:
    name = name.removesuffix(".gz").removesuffix(".onnx").removesuffix(".vnnlib")
    return shortened(name, NAME_WIDTH)
