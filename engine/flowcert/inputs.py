"""The files that a job reads, for a front end that watches them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from flowcert_engine.network.source import model_files


def files_behind(paths: Iterable[Path]) -> Iterator[Path]:
    """Each file, and a model's external data with it."""
    for path in paths:
        yield from model_files(path) if ".onnx" in path.name.lower() else [path]
