"""The certifiers that come with Flowcert."""

import os
from collections.abc import Iterable
from pathlib import Path

from flowcert_language.errors import InputError
from flowcert_language.spelling import closest

FOLDER = Path(__file__).with_name("certifiers")
# What runs wherever no certifier is named.
DEFAULT_CERTIFIER = "twoslope"


def bundled_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in FOLDER.glob("*.cf")))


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
