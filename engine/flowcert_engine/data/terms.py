"""A question in the user's terms, and the words for its answer. Reading these needs no numpy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowcert_language.errors import InputError

if TYPE_CHECKING:
    from flowcert_engine.data.columns import Columns


@dataclass(frozen=True, eq=False)
class Terms:
    """What the user gave. The region is that of the `property` file or of the `domain` table."""

    property: Path | None = None
    domain: Any = None
    where: Sequence[str] = ()
    post: Sequence[str] = ()
    names: Sequence[str] | None = None
    label_column: str | None = None
    head: str | None = None

    def require_region(self) -> None:
        if self.property is None and self.domain is None and not self.where:
            raise InputError("Nothing gives the region. Add a PROPERTY, --domain FILE or --where.")

    def is_typed(self) -> bool:
        """Whether there is more to it than a property file."""
        given = (self.domain, self.names, self.label_column, self.head)
        return bool(self.where or self.post) or any(each is not None for each in given)


@dataclass(frozen=True)
class Statement:
    """What was asked, as it was understood.

    An input with `texts` holds a position in them, and one with `categories` takes those alone.
    """

    region: str
    post: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    texts: Mapping[int, Sequence[object]]
    categories: Mapping[str, Sequence[object]]
    columns: "Columns | None"

    def named_inputs(self, x: Sequence[float]) -> dict[str, object]:
        values = (self.texts[i][int(v)] if i in self.texts else v for i, v in enumerate(x))
        return dict(zip(self.inputs, values, strict=True))

    def named_outputs(self, y: Sequence[float]) -> dict[str, object]:
        return dict(zip(self.outputs, y, strict=True))
