"""What the server asks of its worker: a job of the `flowcert` package, and its report.

The engine is loaded there, and never in the server.
"""

import os
import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import flowcert
from flowcert.limits import Progress, Step
from flowcert.reports import Action, Report, Status, Tone
from flowcert_language.files import refuse_overwriting

EXPORTS = {".json": "JSON", ".vnnlib": "VNN-LIB", ".smt2": "SMT-LIB"}
REPAIR_SCOPE = (
    "Only this property was proved of the new model. To keep others too, or its behaviour on your "
    "own data, use `flowcert repair` with `--keep` and `--data`."
)


@dataclass(frozen=True)
class Finished:
    """`kept` is a pickle for a later job, which the server holds and does not open."""

    report: Report
    kept: bytes | None = None


@dataclass(frozen=True)
class Certifying:
    uri: str
    text: str
    name: str
    model: Path
    property: Path
    timeout: float
    previous: bytes | None


@dataclass(frozen=True)
class Deriving:
    """`input` is a list of numbers, or the name of a file in `folder`."""

    model: Path
    input: str
    post: tuple[str, ...]
    within: Path | None
    epsilon: float | None
    folder: Path


def certify(job: Certifying, progress: Progress) -> Finished:
    def forward(step: Step) -> None:
        progress(step if step.so_far is None else replace(step, so_far=_verdict(job, step.so_far)))

    result = flowcert.certify(
        job.model,
        job.property,
        certifier=flowcert.CertifierText(job.text, job.name),
        with_bounds=True,
        timeout=job.timeout,
        progress=forward,
    )
    return _verdict(job, result)


def _verdict(job: Certifying, result: "flowcert.Result") -> Finished:
    report = result.report(True, pickle.loads(job.previous) if job.previous else None)
    if result.verdict is flowcert.Verdict.TIMEOUT:
        report = replace(report, paragraphs=(*report.paragraphs, limit_advice(job.timeout)))
    repaired = job.model.with_name(f"{_stem(job.model)}.repaired.onnx")
    problem = (job.uri, str(job.model), str(job.property))
    repair = [Action("Repair", "flowcert.repair", problem, str(repaired))]
    subject = f"{job.name} on {job.model.name} and {job.property.name}, in {result.seconds:.2f} s"
    shown = _sendable(report, subject, repair if report.status is Status.FAILED else [])
    return Finished(shown, pickle.dumps(result))


def limit_advice(seconds: float) -> str:
    return f"The limit was {seconds:g} s. `timeout=SECONDS` in the run's comment sets another."


def derive(job: Deriving, progress: Progress) -> Finished:
    file = job.folder / job.input
    given = file if os.path.lexists(file) else job.input
    result = flowcert.precondition(
        job.model, given, job.post, within=job.within, epsilon=job.epsilon, progress=progress
    )
    progress(Step("Drawing", 1))
    stem = job.folder / f"{_stem(job.model)}.precondition"
    actions = [
        Action(f"Export {name}", "flowcert.export", (), f"{stem}{suffix}")
        for suffix, name in EXPORTS.items()
        if result.precondition.regions
    ]
    shown = _sendable(result.report(True), f"{job.model.name}, in {result.seconds:.2f} s", actions)
    inputs = [job.model, job.within, file]
    return Finished(shown, pickle.dumps((result.precondition, inputs)))


def export(kept: bytes, output: Path, progress: Progress) -> Path:
    progress(Step("Writing"))
    precondition, inputs = pickle.loads(kept)
    refuse_overwriting(output, inputs)
    flowcert.save_precondition(precondition, output)
    return output


def repair(model: Path, property: Path, output: Path, progress: Progress) -> Finished:
    result = flowcert.repair(model, property, output, progress=progress)
    report = result.report(True)
    if report.tone is Tone.GOOD:
        report = replace(report, paragraphs=(*report.paragraphs, REPAIR_SCOPE))
    return Finished(
        _sendable(report, f"{model.name} and {property.name}, in {result.seconds:.2f} s", [])
    )


def _stem(model: Path) -> str:
    return model.name.split(".onnx")[0]


def _sendable(report: Report, subject: str, actions: list[Action]) -> Report:
    """Without its data, which would bring the result's arrays into the server."""
    return replace(report, subject=subject, actions=tuple(actions), data=dict)
