"""The values that a user gives a certifier's constants, as with `--set`."""

from collections.abc import Iterable, Mapping
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from types import MappingProxyType

from flowcert_language.errors import InputError
from flowcert_language.limits import MAX_DIGITS, MAX_EXPONENT
from flowcert_language.spelling import quote

Value = str | int | float | bool | Fraction
Constants = Mapping[str, Value]
# The exact values, in the order of their names. A truth value is a word, as True == 1.
Settings = tuple[tuple[str, Fraction | str], ...]

NO_CONSTANTS: Constants = MappingProxyType({})


def parse_settings(assignments: Iterable[str]) -> dict[str, str]:
    """From texts such as `k=0.3`."""
    constants: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not (name and equals and value):
            raise InputError(f"{quote(assignment)} sets no constant. Write NAME=VALUE, as k=0.3.")
        if constants.setdefault(name, value) != value:
            raise InputError(f"The constant {quote(name)} is set twice. Give it one value.")
    return constants


def exact_settings(constants: Constants) -> Settings:
    """A float stands for the decimal that it prints as."""
    return tuple((name, _exact(name, str(constants[name]))) for name in sorted(constants))


def _exact(name: str, text: str) -> Fraction | str:
    if text.strip().lower() in ("true", "false"):
        return text.strip().lower()
    top, _, bottom = text.partition("/")
    try:
        return _number(top) / _number(bottom or "1")
    except (InvalidOperation, ValueError, ZeroDivisionError):
        raise InputError(
            f"The constant {quote(name)} cannot be {quote(text)}. Give `true`, `false`, or a "
            f"number such as 0.3 or 1/3 with an exponent from -{MAX_EXPONENT} to {MAX_EXPONENT}."
        ) from None


def _number(text: str) -> Fraction:
    number = Decimal(text)
    if not number.is_finite() or len(text) > MAX_DIGITS or abs(number.adjusted()) > MAX_EXPONENT:
        raise ValueError(text)
    return Fraction(number)
