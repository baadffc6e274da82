"""In the worker: derive a precondition, and export it."""

import pickle
from pathlib import Path

from flowcert_engine.preconditions.formats.export import Format, export
from flowcert_engine.preconditions.paths.derive import derive
from flowcert_engine.preconditions.plot import plot
from flowcert_engine.preconditions.problem import load_problem
from flowcert_engine.preconditions.report import report
from flowcert_language.files import refuse_overwriting, write_atomically
from flowcert_server.reports import INK, Action, Picture, Report, Section, Table, Tone, data_uri
from flowcert_server.runs.jobs import Deriving, Outcome, Progress

EXPORTS = {Format.JSON: "JSON", Format.VNNLIB: "VNN-LIB", Format.SMTLIB: "SMT-LIB"}


def derive_precondition(job: Deriving, progress: Progress) -> Outcome:
    progress(("Following the path", 0))
    problem = load_problem(
        job.model, job.input, job.post, job.within, epsilon=job.epsilon, folder=job.folder
    )
    result = derive(problem, progress=lambda share: progress(("Removing redundant rows", share)))
    progress(("Drawing", 1))
    words, found = report(result), bool(result.precondition.regions)
    sections: list[Section] = [Table(each.title, "", (), each.lines) for each in words.sections]
    picture = plot(result, "svg", foreground=INK, background=None)
    sections.insert(1, Picture("Plot", "", data_uri("image/svg+xml", picture)))
    stem = job.folder / f"{job.model.name.split('.onnx')[0]}.precondition"
    actions = tuple(
        Action(f"Export {name}", "flowcert.export", (), f"{stem}{format.value}")
        for format, name in EXPORTS.items()
        if found
    )
    shown = Report(
        words.headline[0].upper() + words.headline[1:],
        Tone.GOOD if found and result.met else Tone.OPEN,
        f"{job.model.name}, in {result.seconds:.2f} s",
        words.notes,
        tuple(sections),
        actions,
    )
    inputs = [job.model, job.within, job.folder / job.input]
    return Outcome(shown, pickle.dumps((result.precondition, inputs)))


def export_precondition(kept: bytes, output: Path) -> Path:
    precondition, inputs = pickle.loads(kept)
    refuse_overwriting(output, inputs)
    write_atomically(output, export(precondition, Format.of(output)).encode())
    return output
