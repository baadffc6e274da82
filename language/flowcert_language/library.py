"""The certifiers that come with Flowcert."""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType

from flowcert_language.errors import InputError
from flowcert_language.files import read_text
from flowcert_language.limits import MAX_BYTES
from flowcert_language.spelling import closest

FOLDER = Path(__file__).with_name("certifiers")
# What runs wherever no certifier is named.
DEFAULT_CERTIFIER = "tuned"


def bundled_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in FOLDER.glob("*.cf")))


def read_certifier(path: Path, buffers: Mapping[Path, str] = MappingProxyType({})) -> str:
    """The text of an imported file. An editor's `buffers`, by real path, come before the disk."""
    if (unsaved := buffers.get(Path(os.path.realpath(path)))) is not None:
        return unsaved
    with suppress(OSError):  # Reading a pipe could wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise InputError(f"Cannot read {path}: it is not a plain file. Check the path.")
    return read_text(path, MAX_BYTES)


def certifier_path(name_or_path: str) -> Path:
    """A file of that name if there is one, else the bundled certifier."""
    path, names = Path(name_or_path), bundled_names()
    if name_or_path in names and not path.is_file():
        return FOLDER / f"{name_or_path}.cf"
    if path.suffix or path.name != name_or_path or os.path.lexists(path):
        return path
    guess = closest(name_or_path, names)
    raise InputError(
        f"`{name_or_path}` is neither a file nor a bundled certifier. "
        + (f"Did you mean `{guess}`? " if guess else "")
        + f"Give a .cf file, or one of: {', '.join(names)}."
    )


def certifier_files(paths: Iterable[Path]) -> list[Path]:
    """Each file as given, and the `.cf` files below each folder, except those in hidden folders."""
    files: list[Path] = []
    for path in paths:
        files += _below(path) if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def _below(folder: Path) -> list[Path]:
    found = [
        path
        for path in sorted(folder.rglob("*.[cC][fF]"))
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise InputError(f"{folder} holds no .cf file. Check the path.")
    return found
