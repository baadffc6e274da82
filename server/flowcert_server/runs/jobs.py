"""What the server asks of its worker: a job of the `flowcert` package, and its report.

The engine is loaded there, and never in the server.
"""

import inspect
import json
import pickle
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import flowcert
from flowcert.limits import Progress, Step
from flowcert.reports import Action, Picture, Report, Tone, data_uri
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_overwriting
from flowcert_server.runs.comments import write_comment
from flowcert_server.runs.options import Kind
from flowcert_server.stamps import Stamps, stamps

EXPORTS = {".json": "JSON", ".vnnlib": "VNN-LIB", ".smt2": "SMT-LIB"}
REPAIR_SCOPE = (
    "Only this property was proved of the new model. To keep others too, or its behaviour on your "
    "own data, use `flowcert repair` with `--keep` and `--data`."
)


@dataclass(frozen=True)
class Question:
    """A run comment, with its words as the keywords of a job.

    `files` are all that it names, and `folder` is where to offer to save things.
    """

    kind: Kind
    uri: str
    certifier: flowcert.CertifierText
    keywords: Mapping[str, Any]
    files: tuple[Path, ...]
    folder: Path


@dataclass(frozen=True)
class Finished:
    """`files` are those that were read. `result` is a pickle that only the next run opens."""

    report: Report
    files: Stamps = field(default_factory=dict)
    result: bytes | None = None


def answer(question: Question, previous: bytes | None, progress: Progress) -> Finished:
    from flowcert.inputs import files_behind

    files = stamps(files_behind(question.files))

    def finished(result: flowcert.Answer) -> Finished:
        return _finished(question, result, previous, files)

    def forward(step: Step) -> None:
        progress(step if step.so_far is None else replace(step, so_far=finished(step.so_far)))

    job, chosen_by, keywords = _job(question)
    taken = inspect.signature(job).parameters
    if extra := [name.replace("_", "-") for name in keywords if name not in taken]:
        raise InputError(f"`{extra[0]}` does not go with {chosen_by}. Remove it.")
    offered = {"certifier": question.certifier, "with_bounds": True, "progress": forward}
    return finished(job(**keywords, **{k: v for k, v in offered.items() if k in taken}))


def _job(question: Question) -> tuple[Callable[..., flowcert.Answer], str, dict[str, Any]]:
    """The job, words for what selects it, and its keywords."""
    keywords = dict(question.keywords)
    if question.kind is Kind.PRECONDITION:
        return flowcert.precondition, "one path", keywords
    return flowcert.certify, "one property", keywords


def _finished(
    question: Question, result: flowcert.Answer, previous: bytes | None, files: Stamps
) -> Finished:
    kept, actions = None, list[Action]()
    if isinstance(result, flowcert.Result):
        report = result.report(True, pickle.loads(previous) if previous else None)
        kept = pickle.dumps(result)
        if result.verdict is flowcert.Verdict.TIMEOUT:
            advice = limit_advice(question.keywords["timeout"])
            report = replace(report, paragraphs=(*report.paragraphs, advice))
        actions += _on_counterexample(question, result, report, files)
    else:
        report = result.report(True)
    if isinstance(result, flowcert.Derivation | flowcert.Cover | flowcert.Widening):
        actions += _exports(question, result, files)
    took = f", in {result.seconds:.2f} s" if hasattr(result, "seconds") else ""
    return Finished(_sendable(report, subject(question) + took, actions), files, kept)


def subject(question: Question) -> str:
    names = " and ".join(each.name for each in question.files if each.suffix != ".cf")
    uses_certifier = question.kind is not Kind.PRECONDITION or {"cover", "widen"} & {
        *question.keywords
    }
    return f"{question.certifier.name} on {names}" if uses_certifier else names


def limit_advice(seconds: float) -> str:
    return f"The limit was {seconds:g} s. `timeout=SECONDS` in the run's comment sets another."


def _on_counterexample(
    question: Question, result: "flowcert.Result", report: Report, files: Stamps
) -> Iterator[Action]:
    from flowcert.repairing import can_repair

    if not (found := result.counterexample):
        return
    model, property = question.keywords["model"], question.keywords.get("property")
    if property and can_repair(model):
        repaired = model.with_name(f"{_stem(model)}.repaired.onnx")
        problem = (question.uri, str(model), str(property))
        yield Action("Repair", "flowcert.repair", problem, str(repaired))
    row, stem = ",".join(map(repr, found.input)), question.folder / _stem(model)
    yield Action("Copy input", "flowcert.copy", (row,))
    contents = [("input", "csv", data_uri("text/csv", f"{row}\n".encode()))]
    pictures = (each for each in report.sections if isinstance(each, Picture) and each.pixelated)
    contents += [("image", "png", each.source) for each in pictures][:1]
    for name, suffix, content in contents:
        arguments = (content, json.dumps([*files]))
        yield Action(f"Save {name}", "flowcert.save", arguments, f"{stem}.counterexample.{suffix}")


def _exports(
    question: Question,
    result: "flowcert.Derivation | flowcert.Cover | flowcert.Widening",
    files: Stamps,
) -> Iterator[Action]:
    """A button carries its precondition, so it exports what is on show, even after a restart."""
    if not result.precondition.regions:
        return
    with TemporaryDirectory() as folder:
        flowcert.save_precondition(result.precondition, stored := Path(folder, "stored.json"))
        arguments = (stored.read_text("utf-8"), json.dumps([*files]))
    stem = question.folder / f"{_stem(question.keywords['model'])}.precondition"
    for suffix, name in EXPORTS.items():
        if suffix == ".json" or not isinstance(result, flowcert.Widening):
            yield Action(f"Export {name}", "flowcert.exportStored", arguments, f"{stem}{suffix}")


def export(stored: str, inputs: list[Path], output: Path) -> None:
    refuse_overwriting(output, inputs)
    with TemporaryDirectory() as folder:
        (path := Path(folder, "stored.json")).write_text(stored, "utf-8")
        flowcert.save_precondition(flowcert.load_precondition(path), output)


def repair(uri: str, model: Path, property: Path, output: Path, progress: Progress) -> Finished:
    from flowcert.inputs import files_behind

    files = stamps(files_behind([model, property]))
    result = flowcert.repair(model, property, output, progress=progress)
    report, actions = result.report(True), []
    if report.tone is Tone.GOOD:
        report = replace(report, paragraphs=(*report.paragraphs, REPAIR_SCOPE))
        comment = write_comment(str(output), str(property))
        actions.append(Action("Certify the new model", "flowcert.run", (uri, comment)))
        files |= stamps([output])
    about = f"{model.name} and {property.name}, in {result.seconds:.2f} s"
    return Finished(_sendable(report, about, actions), files)


def _stem(model: Path) -> str:
    return model.name.split(".onnx")[0]


def _sendable(report: Report, subject: str, actions: list[Action]) -> Report:
    """Without its data, which would bring the result's arrays into the server."""
    return replace(report, subject=subject, actions=tuple(actions), data=dict)
