"""Samples for a model, with their labels if there are any: the one reader of users' tables."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.data.arrays import in_layout, input_array, label_array, read_arrays
from flowcert_engine.data.columns import Columns, choose_columns
from flowcert_engine.data.grids import Grid, frame_grid, read_grid
from flowcert_engine.data.images import folder_classes, image_files, read_images
from flowcert_engine.data.labels import positions_of, read_labels
from flowcert_engine.data.schema import Schema
from flowcert_language.errors import InputError

# A path, an array, a DataFrame, a row of one, or a mapping from names to values.
Source = Any
# A categorical column has at most so many values, and enough rows to show that it has no others.
MOST_CATEGORIES, ROWS_PER_CATEGORY = 10, 10


@dataclass(frozen=True, eq=False)
class Table:
    """`inputs` is [samples, width], and `labels` are positions among the model's classes.

    `decimal` tells that the inputs were written as decimals. Images have their `files`.
    """

    inputs: Floats
    labels: Indices | None = None
    names: tuple[str, ...] | None = None
    decimal: bool = False
    columns: Columns | None = None
    files: tuple[str, ...] = ()

    def exact(self, value: float) -> Fraction:
        """With 0.1 in a CSV file as one tenth."""
        return Fraction(repr(float(value)) if self.decimal else value)

    def exact_row(self, sample: int) -> list[Fraction]:
        row = self.inputs[sample].tolist()
        exact = {value: self.exact(value) for value in set(row)}
        return [exact[value] for value in row]

    def categories(self) -> dict[int, tuple[int, ...]]:
        """The values of each input whose column holds only a few whole ones."""
        most = min(MOST_CATEGORIES, len(self.inputs) // ROWS_PER_CATEGORY)
        whole = np.flatnonzero((self.inputs % 1 == 0).all(axis=0)).tolist()
        found = {i: np.unique(self.inputs[:, i]) for i in whole}
        return {
            i: tuple(map(int, values)) for i, values in found.items() if 1 < len(values) <= most
        }


def is_named(source: Source) -> bool:
    return hasattr(source, "columns") or hasattr(source, "keys")


def read_table(
    source: Source,
    schema: Schema,
    label_column: str | None = None,
    labelled: bool = True,
    finite: bool = True,
) -> Table:
    """`label_column` is a name, a number from 1, `first` or `last`.

    Unless `labelled`, labels are dropped unread. Unless `finite`, an input may be NaN.
    """
    labelled = labelled and bool(schema.classes)
    if is_named(source):
        return _from_grid(frame_grid(source), schema, label_column, labelled, finite)
    if isinstance(source, Path) and source.is_dir():
        return _from_folder(source, schema, labelled)
    arrays = read_arrays(source) if isinstance(source, Path) else {"x": source}
    if arrays is None:
        return _from_grid(read_grid(source, schema.width), schema, label_column, labelled, finite)
    source = source if isinstance(source, Path) else "The array"
    name = input_array(source, arrays, schema.width)
    array = _numbers(source, arrays[name], finite)
    if array.size == schema.width:
        array = array[None] if array.shape[:1] != (1,) or array.ndim == 1 else array
    elif array.ndim < 2:
        array = array.reshape(-1, 1) if schema.width == 1 else array.reshape(1, -1)
    if array.ndim == 2 and len(arrays) == 1:
        return _from_grid(Grid(str(source), array), schema, label_column, labelled, finite)
    if label_column:
        raise InputError(f"{source} is not one table with columns. Leave out --label-column.")
    label = label_array(arrays, name) if labelled else None
    inputs, names = in_layout(source, array, schema.shape), tuple(schema.names or ()) or None
    labels = read_labels(arrays[label], str(source), schema, len(inputs)) if label else None
    return Table(inputs, labels, names, columns=Columns((f"array {name}",), label))


def add_labels(table: Table, source: Source, schema: Schema) -> Table:
    """Labels of their own: one, or one one-hot row, for each sample."""
    title = str(source) if isinstance(source, Path) else "the array given"
    labels = read_labels(source, title, schema, len(table.inputs))
    return replace(
        table, labels=labels, columns=table.columns and replace(table.columns, label=title)
    )


def _numbers(source: object, given: Any, finite: bool) -> Floats:
    try:
        with np.errstate(over="ignore"):
            casting: Any = "same_kind" if finite else "unsafe"  # None then becomes NaN.
            values = np.asarray(given).astype(np.float64, casting=casting)
    except (TypeError, ValueError):
        values = np.empty(0)
    if not values.size:
        raise InputError(f"{source} holds no numbers. Give the samples as a numeric array.")
    for place in np.argwhere(~np.isfinite(values))[:1].tolist() if finite else ():
        raise InputError(f"{source} has NaN or infinity at index {place}. Remove that sample.")
    return values


def _from_grid(
    grid: Grid, schema: Schema, label_column: str | None, labelled: bool, finite: bool
) -> Table:
    rows, count = grid.values.shape
    if rows * count == schema.width and rows > 1 and (count == 1 or not grid.header):
        grid.require_numbers(list(range(count)) if finite else [])
        grid = Grid(grid.source, grid.values.reshape(1, -1), lines=grid.lines)  # One sample.
    inputs, label, columns = choose_columns(grid, schema, label_column, labelled)
    is_strict = finite or bool(grid.lines)
    for i in schema.categories:
        if (codes := schema.texts_of(i)) is None:
            continue
        if not is_strict:  # A guard refuses an unknown value as it does a NaN.
            found = np.array([codes.class_of(cell) for cell in grid.cells(inputs[i])])
            grid.values[:, inputs[i]] = np.where(found < 0, np.nan, found)
        else:
            grid.values[:, inputs[i]] = positions_of(
                grid.cells(inputs[i]), codes, grid.place, "value"
            )
    grid.require_numbers(inputs if is_strict else [])
    labels = None
    if labelled and label is not None:
        labels = positions_of(grid.cells(label), schema, grid.place)
    names = schema.names or (columns.inputs if grid.header else None)
    points = np.ascontiguousarray(grid.values[:, inputs])
    return Table(points, labels, tuple(names) if names else None, bool(grid.lines), columns)


def _from_folder(folder: Path, schema: Schema, labelled: bool) -> Table:
    """The classes take turns, so that the first few samples have some of each."""
    by_class = image_files(folder)
    names = list(by_class)
    positions = folder_classes(folder, names, schema) if labelled else [0] * len(names)
    turns = sorted((k, c, path) for c, x in enumerate(names) for k, path in enumerate(by_class[x]))
    paths = [path for _, _, path in turns]
    labels = np.array([positions[c] for _, c, _ in turns]) if labelled else None
    pairs = (f"{x} as {schema.classes[k]}" for x, k in zip(names[:12], positions, strict=False))
    columns = Columns(("pixels",), f"the folder ({', '.join(pairs)})" if labelled else None)
    files = tuple(path.relative_to(folder).as_posix() for path in paths)
    return Table(read_images(folder, paths, schema), labels, None, False, columns, files)
