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
from flowcert_engine.reports.model import Json, Report, Status, Table, Tone
from flowcert_engine.reports.terminal import shortened

NAME_WIDTH = 28


def robustness_report(found: Robustness, epsilon: Fraction) -> Report:
    header = ("sample", "label", "prediction", "verdict", "seconds")
    rows = (
        (x.sample, x.label, x.prediction, x.outcome, f"{x.result.seconds:.2f}" if x.result else "")
        for x in found.samples
    )
    attacked = found.attacked_accuracy
    accuracies = (
        ("Clean accuracy", f"{found.clean_accuracy:.1%}"),
        ("Attacked accuracy", "no attack" if attacked is None else f"{attacked:.1%}"),
        ("Certified accuracy", f"{found.certified_accuracy:.1%}"),
    )
    outcomes = _tally([each.outcome for each in found.samples])
    summary = f"At epsilon {float(epsilon):g}, in {found.seconds:.1f} s: {outcomes}."
    return Report(
        f"Certified accuracy: {found.certified_accuracy:.1%}",
        Tone.OPEN,
        paragraphs=(found.doubt,) if found.doubt else (),
        sections=(
            _table("Samples", header, rows, ">>><>"),
            Table("Accuracy", summary, (), accuracies, "<  >"),
        ),
        status=Status.UNDECIDED if found.doubt else Status.DONE,
        data=lambda: _robustness_data(found, epsilon),
    )


def radii_report(found: Radii) -> Report:
    told = Report("No radius is certified", Tone.OPEN, data=lambda: _radii_data(found))
    if found.doubt:
        return replace(told, paragraphs=(found.doubt,), status=Status.UNDECIDED)
    header = (
        "sample",
        "label" if found.labelled else "class",
        "certified up to",
        "violated at",
        "",
    )
    rows = (
        (each.sample, each.label, _decimal(each.certified), _decimal(each.violated), _remark(each))
        for each in found.samples
    )
    summary = f"Median certified radius: {_decimal(found.median)} ({found.seconds:.1f} s)"
    table = _table("Samples", header, rows, ">>>><")
    return replace(told, title="Certified radii", paragraphs=(summary,), sections=(table,))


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
        Tone.OPEN,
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
        "samples": list(map(_sample_data, found.samples)),
    }


def _sample_data(each: SampleResult) -> Json:
    result = each.result
    return {
        "sample": each.sample,
        "label": each.label,
        "prediction": each.prediction,
        "verdict": each.outcome,
        "seconds": result.seconds if result else 0.0,
        "reason": result and result.reason,
        "counterexample": result and result.counterexample and asdict(result.counterexample),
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
    }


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
