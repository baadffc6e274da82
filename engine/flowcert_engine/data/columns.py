"""Which column is which input, and which is the label. Names decide, and a doubt is an error."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowcert_engine.data.grids import Grid
from flowcert_engine.data.schema import INDEX_NAMES, LABEL_NAMES, Schema
from flowcert_engine.typography import name_key
from flowcert_language.errors import InputError
from flowcert_language.spelling import closest

# In fewer rows, an input may look like labels by chance.
TELLING_ROWS, SAMPLED_ROWS = 10, 1000
# How many times larger than in their best order the weighted inputs may be.
OFF_SCALE = 20


@dataclass(frozen=True)
class Columns:
    """The titles of the columns as they were taken, with the inputs in the model's order."""

    inputs: tuple[str, ...]
    label: str | None = None
    ignored: tuple[str, ...] = ()
    by_name: bool = False

    def __str__(self) -> str:
        order = "by name" if self.by_name else "by position"
        ignored = f" Ignored: {_some(self.ignored)}." if self.ignored else ""
        return f"Inputs, {order}: {_some(self.inputs)}. Label: {self.label or 'none'}.{ignored}"


def choose_columns(
    grid: Grid, schema: Schema, label_column: str | None, labelled: bool
) -> tuple[list[int], int | None, Columns]:
    """The inputs' columns and the label's. `labelled` tells that the job looks for labels."""
    empty = [k for k in grid.texts if set(grid.cells(k)) == {""}]
    columns = [k for k in range(grid.values.shape[1]) if k not in empty or _key(grid, k)]
    named = _named_inputs(grid, schema.names)
    others = [k for k in columns if k not in (named or ())]
    if grid.header and (named or len(columns) > schema.width) and _is_index(grid, others):
        del others[0]
    label = _chosen(grid, label_column, others) if label_column else _marked(grid, schema, others)
    if named is not None:
        inputs, fitting = named, [k for k in others if _holds_labels(grid, schema, k)]
        if label is None and labelled and fitting:
            label = _only_one(grid, schema, fitting if len(others) == 1 else [], others)
    else:
        inputs, label = _by_position(grid, schema, others, label, labelled)
        named = _numbered_inputs(grid, inputs)
        inputs = named or inputs
        if named is None and label is not None:
            _refuse_other_order(grid, schema, inputs, label)
    ignored = tuple(grid.title(k) for k in sorted({*columns} - {*inputs, label}))
    title = None if label is None else grid.title(label)
    return inputs, label, Columns(tuple(map(grid.title, inputs)), title, ignored, bool(named))


def _key(grid: Grid, column: int) -> str:
    return name_key(grid.header[column]) if grid.header else ""


def _some(titles: Sequence[str]) -> str:
    return ", ".join(titles if len(titles) <= 12 else [*titles[:3], "...", titles[-1]])


def _named_inputs(grid: Grid, names: Sequence[str] | None) -> list[int] | None:
    """Where the inputs and the columns both have names, each input must have its column."""
    if not grid.header or not names or list(names) == [f"X_{i}" for i in range(len(names))]:
        return None
    places: dict[tuple[bool, str], list[int]] = {}
    for k, title in enumerate(grid.header):
        places.setdefault((True, title), []).append(k)
        places.setdefault((False, name_key(title)), []).append(k)
    found = [places.get((True, x)) or places.get((False, name_key(x)), []) for x in names]
    if not any(found) and "X_0" in grid.header:
        return None
    taken = [k for each in found for k in each]
    for name, each in zip(names, found, strict=True):
        if len(each) != 1 or taken.count(each[0]) > 1:
            near = closest(name, [x for k, x in enumerate(grid.header) if k not in taken])
            raise InputError(
                f"{grid.source} needs one column for the input {name!r}, and has "
                f"{_some(grid.header)}. "
                + (f"If {near!r} is meant, rename it." if near else "Mend the header.")
            )
    return taken


def _numbered_inputs(grid: Grid, columns: list[int]) -> list[int] | None:
    """Those headed X_0, X_1, ..., in that order. Other numbered names must be in order already."""
    keys = [_key(grid, k) for k in columns]
    stem = keys[0].rstrip("0123456789")
    if not all(re.fullmatch(rf"{stem}[0-9]{{1,9}}", key) for key in keys):
        return None
    numbers = [int(key.removeprefix(stem)) for key in keys]
    if {grid.title(k).upper() for k in columns} == {f"X_{i}" for i in range(len(columns))}:
        return [k for _, k in sorted(zip(numbers, columns, strict=True))]
    if numbers != sorted(numbers):
        raise InputError(
            f"{grid.source} has numbered columns out of order: {_some([*map(grid.title, columns)])}"
            ". Put them in order, or head them X_0, X_1, ... as the model takes them."
        )
    return None


def _is_index(grid: Grid, columns: list[int]) -> bool:
    """Whether the first column only tells the rows apart."""
    if not columns or _key(grid, columns[0]) not in INDEX_NAMES:
        return False
    cells = grid.cells(columns[0])
    return len(set(cells)) == len(cells) and all(isinstance(x, str) or x % 1 == 0 for x in cells)


def _chosen(grid: Grid, choice: str, columns: list[int]) -> int:
    known = {str(k + 1): k for k in columns}
    known |= {"first": columns[0], "last": columns[-1]} if columns else {}
    known |= {_key(grid, k): k for k in columns if not _key(grid, k).isdigit()}
    known |= {grid.title(k): k for k in columns if not grid.title(k).isdigit()}
    if (column := known.get(choice, known.get(name_key(choice)))) is None:
        near = closest(choice, map(grid.title, columns))
        raise InputError(
            f"{grid.source} has no column {choice!r} for the label. "
            + (
                f"Did you mean {near!r}?"
                if near
                else "Give a name, a number from 1, first or last."
            )
        )
    return column


def _marked(grid: Grid, schema: Schema, columns: list[int]) -> int | None:
    """The column that is headed as a label, or that holds the names of the model's classes."""
    marked = [k for k in columns if _key(grid, k) in LABEL_NAMES]
    texts = [k for k in columns if k in grid.texts and np.isnan(grid.values[:, k]).all()]
    marked = marked or [k for k in texts if _holds_labels(grid, schema, k)]
    return _only_one(grid, schema, marked, marked) if marked else None


def _holds_labels(grid: Grid, schema: Schema, column: int) -> bool:
    """Half is enough: a wrong label is a fault to report, and no reason to take another column."""
    return bool(np.mean([schema.class_of(cell) >= 0 for cell in grid.cells(column)]) >= 0.5)


def _by_position(
    grid: Grid, schema: Schema, columns: list[int], label: int | None, labelled: bool
) -> tuple[list[int], int | None]:
    if label is not None:  # Text cannot be an input, so a column of notes leaves no doubt.
        notes = [k for k in grid.texts if np.isnan(grid.values[:, k]).all()]
        columns = [k for k in columns if k != label]
        columns = (
            columns if len(columns) <= schema.width else [k for k in columns if k not in notes]
        )
    elif len(columns) == schema.width + 1:
        label = _unmarked(grid, schema, columns, labelled)
        columns = [k for k in columns if k != label]
    elif len(columns) == schema.width and labelled and grid.lines and not grid.header:
        _refuse_lost_column(grid, schema, columns)
    if len(columns) != schema.width:
        besides, titles = " besides its label" * (label is not None), list(map(grid.title, columns))
        raise InputError(
            f"{grid.source} has {len(columns)} columns{besides}, and the model needs {schema.width}"
            + (
                f". Keep only its inputs, of {_some(titles)}."
                if grid.header
                else ". Check the file."
            )
        )
    return columns, label


def _unmarked(grid: Grid, schema: Schema, columns: list[int], labelled: bool) -> int:
    """The first or the last column, if it alone holds classes or is what the model predicts."""
    ends = [columns[0], columns[-1]]
    fitting = [k for k in ends if _key(grid, k) == "y"] or [
        k for k in ends if _holds_labels(grid, schema, k) or _is_predicted(grid, schema, columns, k)
    ]
    is_expected = labelled and (not grid.header or fitting == ends[1:])
    is_telling = len(grid.values) >= TELLING_ROWS or "y" in (_key(grid, k) for k in fitting)
    return _only_one(grid, schema, fitting if is_expected or is_telling else [], ends)


def _is_predicted(grid: Grid, schema: Schema, columns: list[int], target: int) -> bool:
    """Whether a regressor, fed the other columns, comes nearer to this one than its mean does."""
    return not schema.classes and _beats_a_constant(
        grid, schema, [k for k in columns if k != target], target
    )


@np.errstate(all="ignore")
def _beats_a_constant(grid: Grid, schema: Schema, inputs: list[int], target: int) -> bool:
    """Whether the model predicts better than the mean, or the commonest class, does.

    A row with a cell that is no number is left out here, and reported later.
    """
    read = inputs if schema.classes else [*inputs, target]
    rows = np.flatnonzero(np.isfinite(grid.values[:SAMPLED_ROWS, read]).all(axis=1))
    if schema.predict is None or not len(rows):
        return False
    y, truth = schema.predict(grid.values[rows][:, inputs]), grid.values[rows, target]
    if not schema.classes:
        return bool(np.mean((y[:, 0] - truth) ** 2) < np.var(truth))
    labels = np.array([schema.class_of(cell) for cell in grid.cells(target)[:SAMPLED_ROWS]])[rows]
    return bool((y.argmax(axis=1) == labels).sum() > np.bincount(labels + 1).max())


@np.errstate(all="ignore")
def _refuse_other_order(grid: Grid, schema: Schema, inputs: list[int], label: int) -> None:
    """A model without names shows its order only by the scale that it expects of each input.

    Wide columns on small weights give the least sum of products (the rearrangement inequality).
    """
    if schema.weights is None or len(grid.values) < TELLING_ROWS or not grid.header:
        return
    spreads, weights = grid.values[:SAMPLED_ROWS, inputs].std(axis=0), schema.weights()
    off_scale = spreads @ weights > OFF_SCALE * (np.sort(spreads) @ np.sort(weights)[::-1]) > 0
    if off_scale and not _beats_a_constant(grid, schema, inputs, label):
        raise InputError(
            f"{grid.source} seems to have its columns in another order than the model's inputs: "
            f"{grid.title(inputs[(spreads * weights).argmax()])!r} is far off the model's scale, "
            f"and {grid.title(label)!r} is predicted no better than by a constant. Put them in the "
            "order of training, or head them X_0, X_1, ... as the model takes them."
        )


def _only_one(grid: Grid, schema: Schema, fitting: list[int], possible: list[int]) -> int:
    if len(fitting) != 1:
        titles = " or ".join(repr(grid.title(k)) for k in possible[:12])
        classes = f" (its classes are {_some([*map(str, schema.classes)])})" * bool(schema.classes)
        raise InputError(
            f"{grid.source} has more columns than the model has inputs, and {titles} could be the "
            f"label or an extra one{classes}. Head the label's column `label`, or remove the extra."
        )
    return fitting[0]


def _refuse_lost_column(grid: Grid, schema: Schema, columns: list[int]) -> None:
    """Without a header, labels beside too few inputs would pass for an input."""
    whole = [k for k in columns if (grid.values[:, k] % 1 == 0).all()]
    if len(columns) > 1 and whole in (columns[:1], columns[-1:]):
        cells = set(grid.cells(whole[0]))
        if len(cells) > 1 and min(map(schema.class_of, cells)) >= 0:
            raise InputError(
                f"{grid.source}: {grid.title(whole[0])} could be an input, or labels beside one "
                f"input too few for the model's {schema.width}. Give the columns a header."
            )
