"""What every command shares: showing progress and results, and the exit status."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

import typer

from flowcert.answers import Answer, JobError
from flowcert.reports import Status, as_text
from flowcert.reports import as_json as data_of

if TYPE_CHECKING:
    from flowcert.limits import Progress


def finish(status: Status) -> NoReturn:
    raise typer.Exit(int(status))


def run(job: "Callable[[Progress], Answer]", as_json: bool) -> NoReturn:
    """Do a job under a progress bar, print its result, and exit with its status."""
    try:
        with progress_bar() as progress:
            answer = job(progress)
    except JobError as error:
        if error.answer is not None:
            show(error.answer, as_json)
        raise
    finish(show(answer, as_json))


def show(answer: Answer, as_json: bool) -> Status:
    report = answer.report()
    print(json.dumps(data_of(report), allow_nan=False) if as_json else as_text(report), flush=True)
    for path in answer.written:
        print(f"Wrote {path}", file=sys.stderr)
    return report.status


@contextmanager
def progress_bar() -> "Iterator[Progress]":
    """Shows each step and its share done, where standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda step: bar.update(task, description=step.text, completed=step.share)
