"""`flowcert format`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from flowcert.reports import Status, inert
from flowcert_cli.terminal import finish, remark
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.files import read_text, write_atomically
from flowcert_language.library import certifier_files
from flowcert_language.limits import MAX_BYTES
from flowcert_language.source import Source
from flowcert_language.spelling import count


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Certifiers, or folders of .cf files.")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; exit with 1 if a file would change.")
    ] = False,
) -> None:
    """Lay out certifiers in one style, in place.

    Comments and meaning are kept. A file with a syntax error is left as it is.
    """
    status, changed, unchanged = Status.DONE, 0, 0
    for path in certifier_files(paths):
        try:
            if _format_file(path, check):
                print(inert(f"{'Would format' if check else 'Formatted'} {path}"))
                changed += 1
            else:
                unchanged += 1
        except (InputError, ProgramError) as error:
            remark(f"error: {error}")
            status = max(
                status, Status.BAD_INPUT if isinstance(error, InputError) else Status.FAILED
            )
    if unchanged:
        print(f"{count(unchanged, 'file')} already formatted.")
    finish(max(status, Status.FAILED) if check and changed else status)


def _format_file(path: Path, check: bool) -> bool:
    """Whether the file's layout was not the formatter's."""
    from flowcert_language.syntax.formatter import format_text

    text = read_text(path, MAX_BYTES)
    try:
        formatted = format_text(text)
    except ProgramError as error:
        line, column = Source(text).position(error.span.start if error.span else 0)
        raise ProgramError(f"{path}:{line}:{column}: {error} Mend it, then format again.") from None
    if formatted != text and not check:
        if path.suffix.lower() == ".gz" or not os.access(path, os.W_OK):
            raise InputError(f"{path} is packed or read-only. Format a plain, writable copy.")
        write_atomically(path, formatted.encode())
    return formatted != text
