"""What the server asks of its worker: a job of the `flowcert` package, and its report.

The engine is loaded there, and never in the server.
"""

import inspect
import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import chdir
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import flowcert
from flowcert.defaults import OUTPUTS
from flowcert.limits import Progress, Step
from flowcert.reports import Action, Picture, Report, Tone, data_uri
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_overwriting
from flowcert_language.spelling import listing
from flowcert_server.documents import real_path
from flowcert_server.runs.comments import write_comment
from flowcert_server.runs.options import OTHER_JOBS, Kind
from flowcert_server.stamps import Stamps, stamps

NEURON_STEPS = 20
MEANS = ("timeout", "single_pass", "report")
EXPORTS = {".json": "JSON", ".vnnlib": "VNN-LIB", ".smt2": "SMT-LIB"}
REPAIR_SCOPE = (
    "Only this property was proved of the new model. To keep others too, or its behaviour on your "
    "own data, use `flowcert repair` with `--keep` and `--data`."
)


@dataclass(frozen=True)
class Question:
    """A run comment, with its words as the keywords of a `job`, which a `selector` may choose.

    `files` are all that it names to read, and its paths start from `folder`.
    """

    kind: Kind
    job: str
    selector: str | None
    uri: str
    certifier: flowcert.CertifierText
    keywords: Mapping[str, Any]
    files: tuple[Path, ...]
    folder: Path

    def path(self, keyword: str) -> Path:
        return self.folder / str(self.keywords[keyword])

    @property
    def problem(self) -> dict[str, Any]:
        """What is asked, apart from how long it may take and where it is saved."""
        return {k: value for k, value in self.keywords.items() if k not in (*MEANS, *OUTPUTS)}

    def about(self, neuron: str, has_parameters: bool) -> "Question":
        keywords = {"optimise": NEURON_STEPS * has_parameters} | self.problem | {"neuron": neuron}
        return replace(self, job="bounds", keywords=keywords)


class Share(NamedTuple):
    """A rule's share of the lost margin, and the neuron at which it loses most, if known."""

    transformer: str
    operator: str
    share: float
    neuron: str


@dataclass(frozen=True)
class Finished:
    """`files` are those that were read. `result` is a pickle that only the next run opens."""

    report: Report
    files: Stamps = field(default_factory=dict)
    result: bytes | None = None
    shares: tuple[Share, ...] = ()


def answer(question: Question, previous: bytes | None, progress: Progress) -> Finished:
    from flowcert.calls import invoked_as
    from flowcert.inputs import files_behind

    files = stamps(files_behind(question.files))

    def forward(step: Step) -> None:
        if step.so_far is not None:
            step = replace(step, so_far=_finished(question, step.so_far, previous, files))
        progress(step)

    job = getattr(flowcert, question.job)
    with chdir(question.folder), invoked_as("", question.keywords.get("report")):
        result = job(**_keywords(question, inspect.signature(job).parameters, forward))
        return _finished(question, result, previous, stamps(_read(question, result)) | files)


def _keywords(
    question: Question, taken: Mapping[str, object], progress: Progress
) -> dict[str, Any]:
    given = {k: value for k, value in question.keywords.items() if k not in ("report", "baseline")}
    if extra := [name for name in given if name not in (*taken, question.selector)]:
        name, others = extra[0].replace("_", "-"), OTHER_JOBS.get(question.kind, {})
        homes = [k for k, job in others.items() if extra[0] in _parameters(job)]
        if question.selector or not homes:
            raise InputError(f"`{name}` does not go with `{question.selector}`. Remove it.")
        raise InputError(f"`{name}` goes with {listing(homes, 'or')}. Add that, or remove it.")
    offered = {"certifier": question.certifier, "with_bounds": True, "progress": progress}
    offered |= {"layers": "neuron" not in given}
    offered |= {"certifiers": [question.certifier, *question.keywords.get("baseline", ())]}
    return {k: value for k, value in (offered | given).items() if k in taken}


def _parameters(job: str) -> Mapping[str, object]:
    return inspect.signature(getattr(flowcert, job)).parameters


def _read(question: Question, result: flowcert.Answer) -> Iterator[Path]:
    """What the run read beyond the comment's files: a list's models, and a baseline's imports."""
    own = question.certifier
    seen = {own.path and real_path(own.path), *own.buffers}
    folders = {each for each in question.files if each.is_dir()}
    for path in result.call.read if result.call else ():
        if real_path(path) not in seen and folders.isdisjoint(path.parents):
            yield path


def _finished(
    question: Question, result: flowcert.Answer, previous: bytes | None, files: Stamps
) -> Finished:
    kept, bounds, actions = None, None, list[Action]()
    if isinstance(result, flowcert.Result | flowcert.OutputBounds):
        report = result.report(True, pickle.loads(previous) if previous else None)
        kept, bounds = (
            pickle.dumps(result),
            result.bounds if isinstance(result, flowcert.Result) else result,
        )
    else:
        report = result.report(True)
    if bounds is not None and (view := bounds.neuron):
        report = replace(report, title=f"Neuron {view.layer}:{view.index}")
    paragraphs = [*report.paragraphs, *(f"Wrote {each}." for each in result.written)]
    if isinstance(result, flowcert.Result):
        if result.verdict is flowcert.Verdict.TIMEOUT:
            paragraphs.append(limit_advice(question.keywords["timeout"]))
        actions += _on_counterexample(question, result, report, files)
    if question.kind is Kind.PRECONDITION and question.selector != "verify":
        actions += _exports(question, result, files)
    took = _took(result.seconds) if hasattr(result, "seconds") else ""
    report = replace(report, paragraphs=tuple(filter(None, paragraphs)))
    sendable = _sendable(report, _subject(question) + took, actions)
    return Finished(sendable, files, kept, tuple(_shares(bounds)))


def _shares(bounds: "flowcert.OutputBounds | None") -> Iterator[Share]:
    if bounds is None or (losses := bounds.losses) is None:
        return
    for rule in losses.rules:
        own = (f"{e.layer}:{e.index}" for e in losses.neurons if e.operator == rule.operator)
        yield Share(rule.transformer, rule.operator, rule.share, next(own, ""))


def _subject(question: Question) -> str:
    names = " and ".join(each.name for each in question.files if each.suffix != ".cf")
    if "certifier" not in _parameters(question.job) and "baseline" not in question.keywords:
        return names
    beside = ", ".join(question.keywords.get("baseline", ()))
    return question.certifier.name + f" beside {beside}" * bool(beside) + f" on {names}"


def limit_advice(seconds: float) -> str:
    return f"The limit was {seconds:g} s. `timeout=SECONDS` in the run's comment sets another."


def _on_counterexample(
    question: Question, result: "flowcert.Result", report: Report, files: Stamps
) -> Iterator[Action]:
    from flowcert.repairing import can_repair

    if not (found := result.counterexample):
        return
    model = question.path("model")
    if question.problem.keys() - {"set", "optimise"} == {"model", "property"} and can_repair(model):
        repaired = model.with_name(f"{_stem(model)}.repaired.onnx")
        problem = (question.uri, str(model), str(question.path("property")))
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
    result: Any,
    files: Stamps,
) -> Iterator[Action]:
    """A button carries its precondition, so it exports what is on show, even after a restart."""
    if not result.precondition.regions:
        return
    with TemporaryDirectory() as folder:
        flowcert.save_precondition(result.precondition, stored := Path(folder, "stored.json"))
        arguments = (stored.read_text("utf-8"), json.dumps([*files]))
    stem = question.folder / f"{_stem(question.path('model'))}.precondition"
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
    about = f"{model.name} and {property.name}{_took(result.seconds)}"
    return Finished(_sendable(report, about, actions), files)


def _took(seconds: float) -> str:
    return f", in {seconds:.2f}\N{NO-BREAK SPACE}s"


def _stem(model: Path) -> str:
    return model.name.split(".onnx")[0]


def _sendable(report: Report, subject: str, actions: list[Action]) -> Report:
    """Without its data, which would bring the result's arrays into the server."""
    return replace(report, subject=subject, actions=tuple(actions), data=dict)
