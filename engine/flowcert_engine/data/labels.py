"""From labels as users write them to positions among a model's classes."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.data.arrays import read_arrays
from flowcert_engine.data.schema import INDEX_NAMES, Schema
from flowcert_engine.data.spreadsheet import Sheet
from flowcert_engine.typography import name_key
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE


def positions_of(
    cells: Sequence[object], schema: Schema, place: Callable[[int], str], noun: str = "label"
) -> Indices:
    found = np.array([schema.class_of(cell) for cell in cells], np.intp)
    for row in np.flatnonzero(found < 0)[:1].tolist():
        known = ", ".join(map(str, schema.classes[:12])) + ", ..." * (len(schema.classes) > 12)
        raise InputError(
            f"{place(row)}: the {noun} {str(cells[row]).removesuffix('.0')[:40]!r} is not one of "
            f"the model's: {known}. Use those."
        )
    return found


def read_labels(source: object, title: str, schema: Schema, count: int) -> Indices:
    """From a file or an array with a label, or a one-hot row, for each of so many samples."""
    if isinstance(source, Path):
        if (arrays := read_arrays(source)) is not None and len(arrays) != 1:
            raise InputError(f"{title} has {len(arrays)} arrays. Save the labels alone, as .npy.")
        source = arrays.popitem()[1] if arrays else _cells(source, schema, count)
    array = np.atleast_1d(np.asarray(source))
    if len(array) != count:
        raise InputError(
            f"There are {count} samples and {title} has {len(array)} labels. Give one for each."
        )
    cells = (array.astype(str) if array.dtype.kind == "S" else array).ravel().tolist()
    if len(cells) == count:
        return positions_of(cells, schema, lambda row: f"{title}, sample {row}")
    ones = np.reshape(list(map(Schema((), classes=(0, 1)).class_of, cells)), (count, -1))
    if ones.shape[1] != len(schema.classes) or (ones < 0).any() or (ones.sum(axis=1) != 1).any():
        raise InputError(
            f"{title} has {ones.shape[1]} labels for a sample. "
            "Give one, or a one-hot row with an entry for each output."
        )
    return np.asarray(ones.argmax(axis=1))


def _cells(path: Path, schema: Schema, count: int) -> Sequence[object]:
    rows = [line.cells for line in Sheet(path, 64 * MEGABYTE).lines()]
    first = next((k for k, row in enumerate(rows) if schema.class_of(row[-1]) >= 0), 0)
    if len(rows) == count + 1 and rows[0] in (["0"], ["", "0"]):  # How pandas heads a Series.
        first = 1
    indexed = first > 0 and len(rows[first - 1]) > 1 and name_key(rows[first - 1][0]) in INDEX_NAMES
    rows = [row[indexed:] for row in rows[first:]]
    if len(set(map(len, rows))) != 1:
        raise InputError(f"{path} needs as many cells in each row. Give one label on each line.")
    return rows[0] if len(rows) == 1 and count > 1 else rows
