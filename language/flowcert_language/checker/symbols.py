"""What the names in a program refer to. The editor's features are built on these."""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from flowcert_language.source import Span
from flowcert_language.types import Type


class Kind(Enum):
    FIELD = "field"
    FUNCTION = "function"
    CONSTANT = "constant"
    PARAMETER = "parameter"
    LOCAL = "local name"
    TRANSFORMER = "transformer"
    OPERATOR = "operator"
    BUILTIN = "built-in"
    METADATA = "metadata"
    WORD = "word"
    VISITED = "visited neuron"
    TYPE = "type"


@dataclass(frozen=True, eq=False)
class Symbol:
    """`span` is the name in its definition, and None for what the language provides.

    A function's `type` is its result's. It is None where an error keeps it from being known.
    """

    kind: Kind
    name: str
    span: Span | None = None
    type: Type | None = None
    parameters: tuple["Symbol", ...] = ()


class Reference(NamedTuple):
    """A name in the text, in a use or in its definition."""

    span: Span
    symbol: Symbol
