"""What a result says, apart from how a front end draws it.

Every string is plain text, and may hold a user's own. vscode-extension/src/protocol.ts declares
the types that reach the panel.
"""

import math
from base64 import b64encode
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from enum import IntEnum, StrEnum
from typing import Any

# A picture cannot see the theme, so it is drawn in a grey that reads on light and on dark.
INK = "#858585"

Interval = tuple[float | None, float | None]
Json = dict[str, Any]
# A statement, and a remark to set beside it.
Line = tuple[str, str]


class Status(IntEnum):
    """A command's exit status."""

    DONE = 0  # Proved, holds or done.
    FAILED = 1  # An error in the program, refuted or violated.
    BAD_INPUT = 2
    UNDECIDED = 3


class Tone(StrEnum):
    GOOD = "good"
    BAD = "bad"
    OPEN = "open"  # Not a verdict.


@dataclass(frozen=True)
class Table:
    """`layout` sets a row in a terminal: `<8  >` is a column of 8 aligned left, two spaces, and
    one aligned right that is as wide as its cells. There, the header stands for the title."""

    title: str
    note: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    layout: str = ""


@dataclass(frozen=True)
class Statements:
    """Formulas or values, one a line, under a title."""

    title: str
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class Verbatim:
    """Text that is laid out already, such as source lines with a span underlined."""

    title: str
    text: str


@dataclass(frozen=True)
class Bar:
    """`neuron` is LAYER:INDEX, where the bar is about one."""

    label: str
    interval: Interval
    text: str
    tone: Tone | None = None
    previous: Interval | None = None
    change: str = ""
    neuron: str = ""


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    bars: tuple[Bar, ...]


@dataclass(frozen=True)
class Picture:
    title: str
    note: str
    source: str
    pixelated: bool = False


Section = Table | Statements | Verbatim | Chart | Picture


@dataclass(frozen=True)
class Action:
    """A command to offer. If `file` suggests a path, the user's choice is its last argument."""

    title: str
    command: str
    arguments: tuple[str, ...]
    file: str | None = None


@dataclass(frozen=True)
class Report:
    """A page opens with `title`, `subject` and `paragraphs`.

    A terminal shows the `preface`, then the `headline` and the paragraphs, then the sections. With
    no headline the paragraphs come last, where the eye lands after a long table. `data` gives the
    object of `--json`, which can be large, so it is built on demand.
    """

    title: str
    tone: Tone
    subject: str = ""
    paragraphs: tuple[str, ...] = ()
    sections: tuple[Section, ...] = ()
    actions: tuple[Action, ...] = ()
    headline: str = ""
    preface: tuple[Section, ...] = ()
    status: Status = Status.DONE
    data: Callable[[], Json] = dict


def interval(lower: float, upper: float) -> Interval:
    """JSON has no infinity, so a side with no bound is None."""
    return (
        float(lower) if math.isfinite(lower) else None,
        float(upper) if math.isfinite(upper) else None,
    )


def own_fields(kind: Any, result: Any) -> Json:
    """The fields that the dataclass `kind` declares, without those that a subclass adds."""
    return asdict(kind(**{each.name: getattr(result, each.name) for each in fields(kind)}))


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
