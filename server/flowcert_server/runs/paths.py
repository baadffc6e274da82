"""The files that a run comment names: finding, checking and completing them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from flowcert_language.diagnostics import Diagnostic
from flowcert_language.errors import InputError
from flowcert_language.limits import MAX_ERRORS
from flowcert_language.spelling import closest
from flowcert_server.documents import Document
from flowcert_server.runs.comments import RunComment, Word, faults, run_comments, warning
from flowcert_server.runs.options import Value

MOST_ENTRIES = 2000
MOST_FOLDERS = 100


def home_expanded(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (never raises)


def as_typed(name: str) -> Path:
    """A path may be written as on Windows."""
    return home_expanded(name.replace("\\", "/"))


def resolve(document: Document, name: str) -> Path:
    """Paths start from the document's folder."""
    path = as_typed(name)
    if path.is_absolute():
        return path
    if document.path is None:
        raise InputError(f"{name} starts from this file's folder, and it has none. Save it first.")
    return document.path.parent / path


def names_file(comment: RunComment, word: Word) -> bool:
    option = comment.option(word)
    return option is not None and option.names_file(word.value)


def relative_name(document: Document, name: str) -> str:
    """How a comment in this document should name a file."""
    with suppress(ValueError):  # On Windows, there is no way from one drive to another.
        if document.path:
            return Path(os.path.relpath(resolve(document, name), document.path.parent)).as_posix()
    return name


def nearby(document: Document, suffixes: tuple[str, ...]) -> list[str]:
    """The files of a kind in the document's folder and below it, nearest first."""
    found: list[str] = []
    folders = [""]
    for folder in islice(folders, MOST_FOLDERS):  # The list grows as it is read.
        for name in listing(document, folder, suffixes):
            (folders if name.endswith("/") else found).append(folder + name)
    return found


def diagnostics(document: Document) -> Iterator[Diagnostic]:
    found = (each for comment in run_comments(document) for each in problems(document, comment))
    return islice(found, MAX_ERRORS)


def problems(document: Document, comment: RunComment) -> list[Diagnostic]:
    """Why a comment cannot be run, as far as is known without reading a file."""
    return list(faults(comment)) or [
        missing for word in comment.words if (missing := _missing_file(document, comment, word))
    ]


def _missing_file(document: Document, comment: RunComment, word: Word) -> Diagnostic | None:
    option, name = comment.option(word), word.value.replace("\\", "/")
    if not option or not option.names_file(name) or _is_remote(name):
        return None
    is_there = os.path.exists if option.value is Value.FILE_OR_FOLDER else os.path.isfile
    try:
        if is_there(resolve(document, name)):
            return None
    except InputError as error:
        return warning(str(error), word.span)
    folder = name[: name.rfind("/") + 1]
    files = [each for each in listing(document, folder, option.suffixes) if not each.endswith("/")]
    meant = closest(name.removeprefix(folder), files)
    advice = f"Did you mean `{folder}{meant}`?" if meant else "Paths start from this file's folder."
    return warning(
        f"There is no file `{word.value}`. {advice}", word.span, meant and folder + meant
    )


def _is_remote(name: str) -> bool:
    """To look at a network share sends it the user's login, so that waits for a click."""
    return name.replace("\\", "/").startswith("//")


def listing(document: Document, folder: str, suffixes: tuple[str, ...]) -> list[str]:
    """A folder's files of one kind, and its folders with a final slash."""
    if _is_remote(folder):
        return []
    try:
        with os.scandir(resolve(document, folder)) as entries:
            names = [each.name + "/" * each.is_dir() for each in islice(entries, MOST_ENTRIES)]
    except (OSError, ValueError, InputError):
        return []
    wanted = (name for name in names if name.lower().endswith((*suffixes, "/")))
    return sorted(name for name in wanted if not name.startswith("."))
