"""Arguments checked against their annotations, so that a wrong kind gets a message.

What a notebook has at hand is converted: a numpy scalar to a number, and an array, an Index or a
set to a list.
"""

import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from flowcert_language.errors import InputError

KINDS: Mapping[Any, tuple[Any, str]] = {
    NoneType: (NoneType, ""),
    bool: (int, "True or False"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    Fraction: (Fraction, "a number"),
    str: (str, "a string"),
    os.PathLike: (os.PathLike, "a path"),
    Mapping: (Mapping, "a dict"),
}


def conformed(name: str, value: Any, annotation: Any) -> Any:
    """A kind that `KINDS` lacks, such as an array, is left to whatever reads it."""
    choices = _choices(annotation)
    if getattr(value, "shape", None) == () and hasattr(value, "item"):
        # By way of its text, so that the float32 0.1 is 0.1.
        value = float(str(value)) if isinstance(value.item(), float) else value.item()
    item = next((get_args(each)[0] for each in choices if get_origin(each) is Sequence), None)
    plain = [get_origin(each) or each for each in choices if get_origin(each) is not Sequence]
    if any(isinstance(value, KINDS[each][0]) for each in plain if each in KINDS):
        return value
    if any(each not in KINDS and not _is_ours(each) for each in plain):
        return value
    if any(isinstance(value, each) for each in plain if _is_ours(each)):
        return value
    if item is not None and value is not None and not isinstance(value, Mapping):
        several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        return [conformed(f"An item of {name}", x, item) for x in (value if several else [value])]
    words = [KINDS[each][1] for each in plain if each in KINDS] + ["a list"] * (item is not None)
    wanted = " or ".join(dict.fromkeys(filter(None, words)))
    raise InputError(f"{name} is of type {type(value).__name__}. Give {wanted}.")


def _choices(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _is_ours(kind: Any) -> bool:
    return isinstance(kind, type) and kind.__module__.startswith("flowcert")
