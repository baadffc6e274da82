"""What a report rests on, so that it is never shown as current once any of that has changed.

The client keeps a report's basis and asks about it, so the server need remember nothing.
"""

import asyncio
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from flowcert_language.errors import InputError
from flowcert_language.files import read_text
from flowcert_language.limits import MAX_BYTES
from flowcert_server.documents import Document
from flowcert_server.runs.comments import run_comments
from flowcert_server.server import Server
from flowcert_server.stamps import Stamps, stamp


@dataclass(frozen=True)
class Basis:
    """`code` is a digest of the certifier, and `comment` the run comment if it is in the file."""

    uri: str
    code: str
    comment: str | None = None
    files: Stamps = field(default_factory=dict)

    @classmethod
    def of(cls, document: Document, comment: str | None = None) -> "Basis":
        is_there = any(each.text == comment for each in run_comments(document))
        return cls(document.uri, document.digest, comment if is_there else None)

    def __str__(self) -> str:
        return json.dumps(asdict(self))


def open_or_saved(server: Server, uri: str) -> Document:
    """A report outlives its file's tab, which a click on another file is enough to close."""
    server.notice_disk()
    if uri in server.documents:
        return server.documents[uri]
    closed = Document(uri, 0, "", "utf-16", server.read)
    if closed.path is None:
        raise InputError("That certifier was closed without being saved.")
    return replace(closed, text=read_text(closed.path, MAX_BYTES))


def register(server: Server) -> None:
    @server.feature("flowcert/outdated")
    async def outdated(params: Any) -> str | None:
        return await what_changed(server, Basis(**json.loads(params.basis)))


async def what_changed(server: Server, basis: Basis) -> str | None:
    # The text comes last, since it may change while a slow disk answers.
    if file := await asyncio.to_thread(_changed_file, basis.files):
        return f"{Path(file).name} has changed on disk"
    try:
        document = open_or_saved(server, basis.uri)
    except InputError:
        return "the certifier is gone"
    if document.digest != basis.code:
        return "the certifier has changed"
    if basis.comment and basis.comment not in (each.text for each in run_comments(document)):
        return "the run's comment has changed"
    return None


def _changed_file(files: Stamps) -> str | None:
    return next((name for name, then in files.items() if stamp(Path(name)) != then), None)
