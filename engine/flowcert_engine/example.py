"""The runnable example that ships with Flowcert."""

import os
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path

from flowcert_language.errors import InputError
from flowcert_language.files import write_atomically


def write_example(folder: str | os.PathLike[str]) -> Path:
    """Copy the example into a folder, overwriting nothing, and return its certifier's path."""
    folder = Path(folder)
    contents = dict(_contents(files("flowcert_example"), folder))
    missing = {path: data for path, data in contents.items() if not _has_content(path, data)}
    for path in missing:
        if os.path.lexists(path):
            raise InputError(f"{path} already exists, so nothing was written. Name a new folder.")
    for path, data in missing.items():
        write_atomically(path, data)
    return folder / "certifier.cf"


def _has_content(path: Path, data: bytes) -> bool:
    try:
        return path.stat().st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False


def _contents(source: Traversable, folder: Path) -> Iterator[tuple[Path, bytes]]:
    for entry in source.iterdir():
        if entry.is_file():
            yield folder / entry.name, entry.read_bytes()
        elif entry.name != "__pycache__":
            yield from _contents(entry, folder / entry.name)
