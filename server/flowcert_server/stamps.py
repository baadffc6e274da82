"""Telling that a file has changed on disk, without reading it."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

Stamps = dict[str, str]


def stamps(paths: Iterable[Path]) -> Stamps:
    return {str(path): stamp(path) for path in paths}


def stamp(path: Path) -> str:
    """A folder's stamp covers the files in it and in its folders, as a data set of images has."""
    try:
        if not path.is_dir():
            return _of(path.stat())
        entries = sorted([*path.glob("*"), *path.glob("*/*")])
        listing = "".join(f"{each}{_of(each.stat())}" for each in entries if each.is_file())
        return hashlib.sha256(os.fsencode(listing)).hexdigest()
    except (OSError, ValueError):
        return "absent"


def _of(status: os.stat_result) -> str:
    # A copy may keep the time of modification, but not the time of change.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
