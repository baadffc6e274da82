"""The results of an instance list, one JSON object a line, appended as they come."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from flowcert_engine.search.results import Verdict
from flowcert_language.errors import InputError

FORMAT, VERSION = "flowcert-results", 1
ERROR = "error"


@dataclass(frozen=True)
class Entry:
    """`verdict` is a verdict's name or `error`. `key` is a digest of all that decided it."""

    model: str
    property: str
    verdict: str
    seconds: float
    reason: str
    counterexample: dict[str, list[float]] | None
    key: str


class Journal:
    """Nothing in the file is ever changed or removed, and a file of another kind is refused."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished: dict[str, Entry] = {}
        self._ends_line = True
        with self._accessing():
            if path.exists() and not path.is_file():
                raise InputError(f"{path} is not a plain file. Choose another path for results.")
            if path.exists() and path.stat().st_size:
                self._read()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._append({"format": FORMAT, "version": VERSION})

    def add(self, entry: Entry) -> None:
        with self._accessing():
            self._append(asdict(entry))

    def _read(self) -> None:
        verdicts = [verdict.value for verdict in Verdict]
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            self._check_header(line := file.readline(1000))
            for line in file:
                with suppress(ValueError, TypeError, RecursionError):  # Cut short by a kill.
                    entry = Entry(**json.loads(line))
                    if entry.verdict in verdicts and entry.seconds >= 0:
                        self.finished[entry.key] = entry
        self._ends_line = line.endswith("\n")

    def _check_header(self, line: str) -> None:
        header = None
        with suppress(ValueError, RecursionError):
            header = json.loads(line)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise InputError(
                f"{self.path} exists and is not a list of results, so it was left alone. "
                "Choose another path with --results."
            )
        if header.get("version") != VERSION:
            raise InputError(
                f"{self.path} has format version {header.get('version')}, and this Flowcert reads "
                f"{VERSION}. Choose another path with --results."
            )

    def _append(self, record: dict[str, object]) -> None:
        line = ("" if self._ends_line else "\n") + json.dumps(record) + "\n"
        with self.path.open("ab", buffering=0) as file:
            file.write(line.encode())
            os.fsync(file.fileno())
        self._ends_line = True

    @contextmanager
    def _accessing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot keep results in {self.path}: {error.strerror}. "
                "Choose another path with --results."
            ) from None
