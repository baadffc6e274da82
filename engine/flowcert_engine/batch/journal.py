"""The results of an instance list, one JSON object a line, appended as they come."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from flowcert_engine.search.results import Verdict
from flowcert_language.errors import InputError
from flowcert_language.files import write_atomically

FORMAT, VERSION = "flowcert-results", 1
ERROR = "error"


@dataclass(frozen=True)
class InstanceResult:
    """`verdict` is a verdict's name or `error`. `key` is a digest of all that decided it.

    `margin` is how far the first pass stayed from the nearest unsafe case. `evidence` is that of
    the run that decided it. A result of Flowcert 0.1.0 has neither, nor a `certifier`.
    """

    model: str
    property: str
    verdict: str
    seconds: float
    reason: str
    counterexample: dict[str, list[float]] | None
    key: str
    certifier: str | None = None
    margin: float | None = None
    evidence: dict[str, Any] | None = None

    def __bool__(self) -> bool:
        return self.verdict == Verdict.HOLDS.value


def load_results(path: Path) -> list[InstanceResult]:
    """Every result in a file, in the order written. A line that a kill cut short is none."""
    results = []
    with _accessing(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        _check_header(path, file.readline(1000))
        for line in file:
            with suppress(ValueError, TypeError, RecursionError):
                result = InstanceResult(**json.loads(line))
                if result.verdict in (ERROR, *(v.value for v in Verdict)) and result.seconds >= 0:
                    results.append(result)
    return results


class Journal:
    """Nothing in the file is ever changed or removed, and a file of another kind is refused."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished: dict[str, InstanceResult] = {}
        with _accessing(path):
            if path.exists() and not path.is_file():
                raise InputError(f"{path} is not a plain file. Choose another path for results.")
            if path.exists() and path.stat().st_size:
                self.finished = {x.key: x for x in load_results(path) if x.verdict != ERROR}
            else:
                write_atomically(path, _line({"format": FORMAT, "version": VERSION}))

    def add(self, result: InstanceResult) -> None:
        # A buffered file raises where a write falls short, as on a full disk.
        with _accessing(self.path), self.path.open("a+b") as file:
            file.seek(-1, os.SEEK_END)
            ends_line = file.read(1) == b"\n"
            file.write(b"\n" * (not ends_line) + _line(asdict(result)))
            file.flush()
            os.fsync(file.fileno())


def _line(record: dict[str, object]) -> bytes:
    return json.dumps(record).encode() + b"\n"


def _check_header(path: Path, line: str) -> None:
    header = None
    with suppress(ValueError, RecursionError):
        header = json.loads(line)
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(
            f"{path} exists and is not a list of results, so it was left alone. "
            "Choose another path with --results."
        )
    if header.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {header.get('version')}, and this Flowcert reads "
            f"{VERSION}. Choose another path with --results."
        )


@contextmanager
def _accessing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot use {path} for results: {error.strerror}. Choose another path with --results."
        ) from None
