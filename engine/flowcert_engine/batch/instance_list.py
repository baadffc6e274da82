"""A VNN-COMP list of instances: a model, a property and a time limit on each row."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from flowcert_engine.data.spreadsheet import Line, Sheet, is_comment, plain_number
from flowcert_engine.network.source import listed_models, model_files
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE

LIST_BYTES = 16 * MEGABYTE
DEFAULT_SECONDS = 300.0
MODEL_NAME, PROPERTY_NAME = r"\.onnx(\.gz)?$", r"\.vnnlib(\.gz)?$"
LIMIT_HEADING = r"time.?(out|limit)|^(limit|seconds)$"


@dataclass(frozen=True)
class Instance:
    """`names` are the model and the property as the list has them.

    For a property of several networks, the list may give all the `networks` in the model's place.
    """

    line: int
    names: tuple[str, str]
    model: Path
    property: Path
    timeout: float
    networks: tuple[tuple[str, Path], ...] = ()

    def models(self) -> list[Path]:
        return [path for _, path in self.networks] or [self.model]


def read_instances(path: Path, timeout: float | None = None) -> list[Instance]:
    """Paths are relative to the list. `timeout` caps the list's own limits."""
    sheet = Sheet(path, LIST_BYTES)
    lines = list(sheet.lines())
    first = next((i for i, line in enumerate(lines) if _is_instance(line)), None)
    if first is None:
        raise InputError(
            f"{path} lists no instances. Write rows of MODEL.onnx,PROPERTY.vnnlib,SECONDS."
        )
    above = [line.cells for line in lines[:first]]
    rows = [row for row in lines[first:] if row.cells not in above and not is_comment(row.cells[0])]
    columns = _columns(rows[0].cells, above)
    picked = [
        Line(row.number, [row.cells[i] if i < len(row.cells) else "" for i in columns])
        for row in rows
    ]
    mark = sheet.decimal_mark(Line(row.number, row.cells[2:]) for row in picked)
    return [_instance(sheet, row, mark, timeout) for row in picked]


def files_of(instances: Sequence[Instance]) -> list[Path]:
    """All that they read, the models' external data included."""
    models = {model for each in instances for model in each.models()}
    return [*(path for m in models for path in model_files(m)), *(x.property for x in instances)]


def _is_instance(line: Line) -> bool:
    names_file = _find(f"{MODEL_NAME}|{PROPERTY_NAME}", line.cells) is not None
    return names_file and not is_comment(line.cells[0])


def _find(pattern: str, cells: list[str]) -> int | None:
    return next((i for i, x in enumerate(cells) if re.search(pattern, x, re.IGNORECASE)), None)


def _columns(row: list[str], above: list[list[str]]) -> list[int]:
    """Those of the model, the property and the limit: by suffix or heading, and else in turn."""
    model, property = _find(MODEL_NAME, row), _find(PROPERTY_NAME, row)
    if model is None:
        model = max((property or 0) - 1, 0)
    if property is None:
        property = model + 1
    headed = (_find(LIMIT_HEADING, cells) for cells in above if len(cells) > 2)
    limit = next((i for i in headed if i not in (None, model, property)), None)
    return [model, property, max(model, property) + 1 if limit is None else limit]


def _instance(sheet: Sheet, row: Line, mark: str, cap: float | None) -> Instance:
    model, property, limit = row.cells
    if not model or not property or "\0" in model + property:
        raise sheet.error(row.number, "Expected a model and a property. Fill in or remove the row.")
    seconds = float(plain_number(limit, mark) or "nan") if limit else cap or DEFAULT_SECONDS
    if not seconds > 0:
        raise sheet.error(
            row.number,
            f"The time limit {limit[:40]!r} is not a number of seconds above 0. Correct it.",
        )
    located, seconds = partial(_located, sheet.path.parent), min(seconds, cap or seconds)
    networks = tuple(listed_models(model, located).items())
    first = networks[0][1] if networks else located(model)
    return Instance(row.number, (model, property), first, located(property), seconds, networks)


def _located(folder: Path, name: str) -> Path:
    """Lists written on Windows have backslashes, and the competition ships its files packed."""
    forward = name.replace("\\", "/")
    paths = [folder / each for each in (name, forward, f"{forward}.gz")]
    return next(filter(os.path.exists, paths), paths[0]).absolute()
