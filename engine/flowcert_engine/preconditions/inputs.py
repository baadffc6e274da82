"""Inputs and their names, as users type and save them."""

import csv
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from flowcert_engine.data.labels import positions_of
from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import Source, Table, read_table
from flowcert_engine.typography import plain_signs, printable
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE, read_text

_NUMBERS = re.compile(r"(?:[-+\d.,;e/\s]|nan|inf)*+", re.IGNORECASE)
_BRACKETS = str.maketrans(dict.fromkeys("[]()\"'", " "))
_FILE_ENDING = re.compile(r"\.(?:csv|tsv|txt|npy|npz|gz)$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class _Typed(Table):
    """One input, in which 5/3 stays a fraction."""

    written: tuple[Fraction, ...] = ()

    def exact_row(self, sample: int) -> list[Fraction]:
        return list(self.written)


def read_inputs(given: Source, schema: Schema, label_column: str | None = None) -> Table:
    """Inputs from typed numbers, a file, an array or a DataFrame."""
    if isinstance(given, str | Path):
        path = Path(os.path.expanduser(given))  # noqa: PTH111
        typed = plain_signs(str(given)).translate(_BRACKETS).strip()
        listed = _NUMBERS.fullmatch(typed) or ("," in typed and not _is_file_name(path))
        if isinstance(given, str) and listed:
            return _typed_input(typed, schema)
        return read_table(path, schema, label_column, labelled=False)
    return read_table(given, schema, label_column, labelled=False, finite=False)


def read_names(given: str | None) -> list[str] | None:
    """Names separated by commas, semicolons or lines, typed or in a file."""
    if given is None:
        return None
    text = read_text(Path(given), 16 * MEGABYTE) if _is_file_name(Path(given)) else given
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) != 1:
        return lines
    return next(csv.reader(lines, delimiter=max(",;\t", key=text.count), skipinitialspace=True))


def names_for(given: Sequence[str] | None, size: int) -> tuple[str, ...]:
    """Printable names, with X_i for an input that has none."""
    if given is not None and len(given) != size:
        raise InputError(
            f"The model has {size} inputs, and the names given number {len(given)}. "
            "Give one for each, separated by commas."
        )
    return tuple(printable(name.strip()) or f"X_{i}" for i, name in enumerate(given or [""] * size))


def _is_file_name(path: Path) -> bool:
    # Unlike Path.is_file, this takes a list that is too long for a file's name.
    return os.path.isfile(path) or bool(_FILE_ENDING.search(path.name))  # noqa: PTH113


def _typed_input(text: str, schema: Schema) -> Table:
    """Between semicolons, a comma is a decimal comma."""
    listed = text.replace(",", ".").replace(";", ",") if ";" in text else text
    values: list[float] = []
    written: list[Fraction] = []
    for i, word in enumerate(re.split(r"\s*,\s*|\s+", listed.rstrip(", "))):
        if (codes := schema.texts_of(i)) is not None:
            word = str(positions_of([word], codes, lambda _: "The input", "value")[0])
        try:
            value = float(Fraction(word) if "/" in word else word)
            # An exponent past the range of floats could take any time to multiply out.
            written.append(Fraction(word if 0 < abs(value) < math.inf else 0))
        except (ValueError, ArithmeticError):
            raise InputError(
                f"Value {len(values) + 1} of the input, {word[:40]!r}, is not a number. "
                "Write a list such as 1,-2.5,3e-2, or name a file."
            ) from None
        values.append(value)
    if len(values) != schema.width:
        raise InputError(
            f"The input has {len(values)} values where {schema.width} are needed. "
            "Separate them with commas, and write decimals with a point."
        )
    return _Typed(np.array([values]), decimal=True, written=tuple(written))
