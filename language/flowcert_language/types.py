"""The types of ConstraintFlow values."""

from dataclasses import dataclass
from enum import Enum
from types import MappingProxyType


class Scalar(Enum):
    INT = "Int"
    FLOAT = "Float"
    BOOL = "Bool"
    NEURON = "Neuron"
    NOISE = "Noise"
    POLY = "PolyExp"
    SYM = "SymExp"
    CT = "Ct"

    # Types key the checker's tables, and an enum's own hash is a Python call.
    __hash__ = object.__hash__

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class ListType:
    element: "Type"

    def __str__(self) -> str:
        return f"{self.element} List"


@dataclass(frozen=True)
class TupleType:
    """Several values in a row. None of them is a tuple."""

    items: "tuple[Type, ...]"

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.items))})"


Type = Scalar | ListType | TupleType

TYPE_NAMES = MappingProxyType({each.value: each for each in Scalar} | {"ZonoExp": Scalar.SYM})

# Each type's supertypes, the least first.
_SUPERTYPES = MappingProxyType(
    {
        Scalar.INT: (Scalar.INT, Scalar.FLOAT, Scalar.POLY, Scalar.SYM),
        Scalar.FLOAT: (Scalar.FLOAT, Scalar.POLY, Scalar.SYM),
        Scalar.NEURON: (Scalar.NEURON, Scalar.POLY),
        Scalar.NOISE: (Scalar.NOISE, Scalar.SYM),
        Scalar.POLY: (Scalar.POLY,),
        Scalar.SYM: (Scalar.SYM,),
        Scalar.BOOL: (Scalar.BOOL, Scalar.CT),
        Scalar.CT: (Scalar.CT,),
    }
)


def is_subtype(narrow: Type, wide: Type) -> bool:
    if isinstance(narrow, ListType):
        return isinstance(wide, ListType) and is_subtype(narrow.element, wide.element)
    if isinstance(narrow, TupleType):
        wanted = spliced(wide)
        return len(narrow.items) == len(wanted) and all(map(is_subtype, narrow.items, wanted))
    return wide in _SUPERTYPES[narrow]


def join(first: Type, second: Type) -> Scalar | None:
    """The least common supertype of two types that are not lists or tuples."""
    if not (isinstance(first, Scalar) and isinstance(second, Scalar)):
        return None
    return next((each for each in _SUPERTYPES[first] if each in _SUPERTYPES[second]), None)


def join_branches(first: Type, second: Type) -> Type | None:
    """Like `join`, and value by value for tuples of one length."""
    if len(spliced(first)) != len(spliced(second)):
        return None
    common = list(map(join, spliced(first), spliced(second)))
    return None if None in common else in_a_row(*filter(None, common))


def spliced(*types: Type) -> tuple[Type, ...]:
    """The type of each value, where a tuple stands for its items."""
    rows = (each.items if isinstance(each, TupleType) else (each,) for each in types)
    return tuple(item for row in rows for item in row)


def in_a_row(*types: Type) -> Type:
    return TupleType(spliced(*types)) if len(types) > 1 else types[0]


def element_of(type_: Type) -> Type:
    """The type of a list's elements; any other type stands for itself."""
    return type_.element if isinstance(type_, ListType) else type_
