"""How a table was read, as every result that rests on one tells it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from flowcert_engine.reports.model import Json

if TYPE_CHECKING:
    from flowcert_engine.data.columns import Columns

Categories = Mapping[str, Sequence[object]]


def notes_on_table(columns: "Columns | None", categories: Categories | None = None) -> list[str]:
    notes = [str(columns)] if columns else []
    if categories:
        sets = (f"{name} in {{{', '.join(map(str, x))}}}" for name, x in categories.items())
        notes.append(f"Categorical, and so taking no value between: {'; '.join(sets)}.")
    return notes


def table_data(columns: "Columns | None", categories: Categories | None = None) -> Json:
    found: Json = {"columns": asdict(columns) if columns else None}
    return found if categories is None else found | {"categorical": dict(categories)}
