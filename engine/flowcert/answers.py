"""What every job's result can do. Each is one of the engine's results, with this added."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from os import PathLike
from pathlib import Path
from textwrap import shorten
from typing import Any, ClassVar, Self, TypeVar

from flowcert.calls import CURRENT, Call, evidence_now, page_path, refuse_losing
from flowcert_engine.evidence import Evidence, as_comments
from flowcert_engine.reports.advice import in_words_of, respelt
from flowcert_engine.reports.model import Json, Report, Section, Tone
from flowcert_engine.reports.terminal import as_json, as_text
from flowcert_engine.typography import printable
from flowcert_language.errors import InputError
from flowcert_language.files import write_atomically

Kind = TypeVar("Kind")
AnyAnswer = TypeVar("AnyAnswer", bound="Answer")

LONGEST_REPR = 230
# The options of the command line that are not a keyword of the same name here.
SPELLINGS = {
    "cover": "`flowcert.cover`",
    "widen": "`flowcert.widen`",
    "verify": "`flowcert.verify_path`",
    "json": "`to_json()`",
}


def recast(kind: type[Kind], found: Any, **more: Any) -> Kind:
    """One of the engine's dataclasses as a subclass of it."""
    return kind(**{each.name: getattr(found, each.name) for each in fields(found)} | more)


def keyword(option: str, value: str) -> str:
    return SPELLINGS.get(option, f"`{option.replace('-', '_')}={value}`")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer:
    """It is true only where the answer is a proved yes, so `assert` fails on any other.

    `written` has the files that the job was asked to save.
    """

    # False where the job takes a certifier, but this result does not come from running it.
    runs_certifier: ClassVar[bool] = True

    written: tuple[Path, ...] = field(default=(), compare=False)
    call: Call | None = field(default_factory=CURRENT.get, compare=False)

    @property
    def evidence(self) -> Evidence | None:
        """The hashes of the inputs, the options and the version."""
        return self.call.evidence if self.call else None

    @classmethod
    def of(cls, found: Any, **more: Any) -> Self:
        return recast(cls, found, **more)

    def report(self, detailed: bool = False) -> Report:
        """What a front end draws. A `detailed` report is for a page, and has charts and plots."""
        raise NotImplementedError

    def to_json(self) -> Json:
        """What the command prints with `--json`."""
        return as_json(self.report()) | {"evidence": self.evidence and self.evidence.to_json()}

    def question(self) -> Sequence[str | Section]:
        """What was asked, where the result knows more of that than its evidence tells."""
        return ()

    def to_html(self) -> str:
        """A page for an auditor, which needs no other file."""
        from flowcert.pages import page

        if self.call is None:
            raise InputError("This is a part of a result. Make the report of the whole.")
        report = self.report(detailed=True)
        if self.call.evidence.command.startswith("flowcert."):
            report = in_words_of(keyword, report)
        return page(self.call, self.question(), report, self.runs_certifier)

    def save_report(self, path: str | PathLike[str]) -> None:
        """Write what `--report` writes."""
        refuse_losing(page_path(Path(path)), self.call.read if self.call else ())
        write_atomically(Path(path), self.to_html().encode())

    def __bool__(self) -> bool:
        return self.report().tone is Tone.GOOD

    def __str__(self) -> str:
        return as_text(in_words_of(keyword, self.report()))

    def __repr__(self) -> str:
        """Short enough that pytest shows all of it beside a failed `assert`."""
        report = in_words_of(keyword, self.report())
        said = ". ".join([report.title, " ".join(report.paragraphs)])
        return f"<{shorten(printable(said), LONGEST_REPR, placeholder=' ...')}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from flowcert_engine.reports.html import as_cell

        return as_cell(in_words_of(keyword, self.report(detailed=True)))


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
            write_atomically(path, signed(path, content(), evidence_now()))
        except InputError as error:
            raise JobError(wording_of(error), answer) from None
        answer = replace(answer, written=(*answer.written, path))
    return answer


def signed(path: Path, content: bytes, evidence: Json | None) -> bytes:
    """A VNN-LIB or SMT-LIB file opens with its evidence, by which Flowcert knows it again."""
    if evidence and path.suffix.lower() in (".vnnlib", ".smt2"):
        return as_comments(evidence).encode() + content
    return content
