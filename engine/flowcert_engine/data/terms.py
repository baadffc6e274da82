"""A question in the user's terms, and the words for its answer. Reading these needs no numpy."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowcert_engine.network.source import Model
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
    monotone: Sequence[str] = ()
    ignore: Sequence[str] = ()
    same_as: Model | None = None
    tolerance: object = None
    networks: Mapping[str, Path] = field(default_factory=dict)

    def relations(self) -> list[str]:
        """The options given that compare two runs."""
        given = {"--monotone": self.monotone, "--ignore": self.ignore, "--same-as": self.same_as}
        return [option for option, value in given.items() if value]

    def check(self) -> None:
        if len(asked := self.relations() + ["--post"] * bool(self.post)) > 1:
            raise InputError(
                f"{asked[0]} and {asked[1]} each say what must hold. Ask one at a time."
            )
        if self.tolerance is not None and not self.relations():
            raise InputError(
                "--tolerance compares outputs. Add --monotone, --ignore, --same-as or --data."
            )
        if self.networks and (self.property is None or self.is_typed()):
            raise InputError("--network is for a PROPERTY that declares several, and stands alone.")

    def require_region(self) -> None:
        if self.property is None and self.domain is None and not self.where:
            raise InputError("Nothing gives the region. Add a PROPERTY, --domain FILE or --where.")

    def is_typed(self) -> bool:
        """Whether there is more to it than a property file."""
        given = (self.domain, self.names, self.label_column, self.head)
        return bool(self.where or self.post or self.relations()) or any(
            each is not None for each in given
        )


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


@dataclass(frozen=True)
class Run:
    title: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Pairing:
    """The words for a property of several runs. A file of VNN-LIB has those of its `runs` alone."""

    runs: tuple[Run, ...]
    holds: str = ""
    broken: str = ""
    statement: Statement | None = None

    def named(self, x: Sequence[float], y: Sequence[float]) -> list[dict[str, Any]]:
        """From the inputs and the outputs of every run in turn."""
        inputs, outputs, found = iter(x), iter(y), []
        for run in self.runs:
            own: dict[str, Any] = dict(zip(run.inputs, inputs, strict=False))
            own = self.statement.named_inputs(list(own.values())) if self.statement else own
            results = dict(zip(run.outputs, outputs, strict=False))
            found.append({"run": run.title, "inputs": own, "outputs": results})
        return found

    def in_names(self, text: str, places: Sequence[Sequence[int]]) -> str:
        """With a name for each X_i and Y_j. Where runs share names, a prime marks the second."""
        names: dict[str, str] = {}
        for number, (run, own) in enumerate(zip(self.runs, places, strict=True)):
            prime, start = (
                "'" * number * bool(self.statement),
                sum(len(x.outputs) for x in self.runs[:number]),
            )
            names = {
                f"X_{k}": name + prime for k, name in zip(own, run.inputs, strict=True)
            } | names
            names |= {f"Y_{start + j}": name + prime for j, name in enumerate(run.outputs)}
        return re.sub(r"\b[XY]_\d+", lambda match: names.get(match[0], match[0]), text)
