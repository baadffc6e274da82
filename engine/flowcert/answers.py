"""What every job's result can do. Each is one of the engine's results, with this added."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from flowcert_engine.reports.advice import in_words_of, respelt
from flowcert_engine.reports.model import Json, Report
from flowcert_engine.reports.terminal import as_json, as_text
from flowcert_language.errors import InputError
from flowcert_language.files import write_atomically

AnyAnswer = TypeVar("AnyAnswer", bound="Answer")

# The options of the command line that are not a keyword of the same name here.
SPELLINGS = {
    "cover": "`flowcert.cover`",
    "widen": "`flowcert.widen`",
    "verify": "`flowcert.verify_path`",
    "json": "`to_json()`",
}


def keyword(option: str, value: str) -> str:
    return SPELLINGS.get(option, f"`{option.replace('-', '_')}={value}`")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer:
    """`written` has the files that the job was asked to save."""

    written: tuple[Path, ...] = field(default=(), compare=False)

    @classmethod
    def of(cls, found: Any, **more: Any) -> Self:
        return cls(**{each.name: getattr(found, each.name) for each in fields(found)}, **more)

    def report(self, detailed: bool = False) -> Report:
        """What a front end draws. A `detailed` report is for a page, and has charts and plots."""
        raise NotImplementedError

    def to_json(self) -> Json:
        """What the command prints with `--json`."""
        return as_json(self.report())

    def __str__(self) -> str:
        return as_text(in_words_of(keyword, self.report()))

    __repr__ = __str__


class JobError(InputError):
    """An `InputError` that names options as keywords. `wording` names them as the command does.

    `answer` is the result, if the job ended and one of its files could not be written.
    """

    def __init__(self, wording: str, answer: Answer | None = None) -> None:
        super().__init__(wording, answer)
        self.wording, self.answer = wording, answer

    def __str__(self) -> str:
        return respelt(self.wording, keyword)


def wording_of(error: Exception) -> str:
    """An error's message with options as the command line has them."""
    return error.wording if isinstance(error, JobError) else str(error)


def with_files(answer: AnyAnswer, files: Iterable[tuple[Path, Callable[[], bytes]]]) -> AnyAnswer:
    """Writes each file in turn. One that fails costs neither the result nor those before it."""
    for path, content in files:
        try:
            write_atomically(path, content())
        except InputError as error:
            raise JobError(wording_of(error), answer) from None
        answer = replace(answer, written=(*answer.written, path))
    return answer
