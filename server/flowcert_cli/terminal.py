"""What every command shares: showing progress and results, and the exit status."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

import flowcert
from flowcert.reports import Status, as_text, inert

if TYPE_CHECKING:
    from flowcert.answers import Answer
    from flowcert.limits import Progress


def finish(status: Status) -> NoReturn:
    raise typer.Exit(int(status))


def run(job: "Callable[[Progress], Answer]", as_json: bool) -> NoReturn:
    """Do a job under a progress bar, print its result, and exit with its status."""
    from flowcert.answers import JobError

    try:
        with progress_bar() as progress:
            answer = job(progress)
    except flowcert.OutOfTime as error:
        answer = flowcert.Result(
            flowcert.Verdict.TIMEOUT, error.seconds, str(error), call=error.call
        )
        if error.call.page:
            answer.save_report(error.call.page)
    except JobError as error:
        if error.answer is not None:
            show(error.answer, as_json)
        raise
    finish(show(answer, as_json))


def remark(text: str) -> None:
    print(inert(text), file=sys.stderr)


def show(answer: "Answer", as_json: bool) -> Status:
    report = answer.report()
    print(json.dumps(answer.to_json(), allow_nan=False) if as_json else as_text(report), flush=True)
    name_files(answer)
    return report.status


def name_files(answer: "Answer") -> None:
    for path in answer.written:
        remark(f"Wrote {path}")


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """Shows each step and its share done, where standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda step: bar.update(task, description=inert(step.text), completed=step.share)
