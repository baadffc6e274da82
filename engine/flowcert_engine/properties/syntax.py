"""The bracketed lists and the numbers that a VNN-LIB file is made of."""

import re
import sys
from fractions import Fraction
from itertools import islice

from flowcert_engine.typography import plain_signs

DEEPEST_NESTING = 200
LONGEST_NUMBER = 1500  # Characters: any float64, written out exactly, is shorter.
LARGEST_EXPONENT = 400
LARGEST_NUMBER = Fraction(sys.float_info.max)
MOST_BITS = 20_000  # In the numerator or denominator of a coefficient.

# A bracket, a comment, a string, a word with any index after it, or a stray character.
_TOKEN = re.compile(
    r'[()]|;[^\r\n]*|"[^"]*"|\|[^|]*\||[^\s()\[;"]+(?:[ \t]{0,8}\[[^\[\]()]*\])?|\S',
)
_NUMBER = re.compile(r"([-+]?)(?=\.?\d)(\d*)\.?(\d*)(?:[eE]([-+]?\d+))?", re.ASCII)


class Form(list["Form | str"]):
    """A bracketed list. `token` counts the tokens before its opening bracket."""

    __slots__ = ("token",)
    token: int


class Malformed(Exception):
    """What is wrong and what to do, at a form or in the file as a whole."""

    def __init__(self, form: Form | None, message: str) -> None:
        super().__init__(message)
        self.form = form


def read_forms(text: str) -> list[Form]:
    top = current = Form()
    enclosing: list[Form] = []
    for number, match in enumerate(_TOKEN.finditer(plain_signs(text))):
        token = match[0]
        if token == "(":
            enclosing.append(current)
            current = _form_at(number)
            enclosing[-1].append(current)
            if len(enclosing) > DEEPEST_NESTING:
                raise Malformed(
                    current, f"Brackets nest past the limit of {DEEPEST_NESTING}. Flatten them."
                )
        elif token[0] == ";":
            continue
        elif current is top:
            raise Malformed(_form_at(number), _stray(token, bool(top)))
        elif token == ")":
            current = enclosing.pop()
        else:
            current.append(sys.intern(token))
    if enclosing:
        raise Malformed(
            [*enclosing, current][1],
            "This bracket is never closed. Close it, or check that the file is whole.",
        )
    return [form for form in top if isinstance(form, Form)]


def _form_at(token: int) -> Form:
    form = Form()
    form.token = token
    return form


def _stray(token: str, after_command: bool) -> str:
    if token == ")":
        return "This bracket closes nothing. Remove it."
    advice = "Start a comment with `;`." if after_command else "Check that this is a VNN-LIB file."
    return f"Expected a bracket, and found {quoted(token)}. {advice}"


def offset_of(form: Form, text: str) -> int:
    return next(islice(_TOKEN.finditer(plain_signs(text)), form.token, None)).start()


def quoted(item: Form | str) -> str:
    if isinstance(item, Form):
        return "a bracketed list"
    shown = "".join(each if each.isprintable() else "?" for each in item[:40])
    return f"`{shown}{'...' if len(item) > 40 else ''}`"


def read_number(word: str, form: Form | None) -> Fraction | None:
    """The exact value of a decimal, or None if the word is not one."""
    if len(word) > LONGEST_NUMBER:
        raise Malformed(
            form, f"{quoted(word)} is past the limit of {LONGEST_NUMBER} characters. Shorten it."
        )
    match = _NUMBER.fullmatch(word)
    if not match:
        return None
    sign, whole, decimals, exponent = match.groups("0")
    if abs(int(exponent)) > LARGEST_EXPONENT:
        raise Malformed(
            form,
            f"The exponent of {quoted(word)} is past the limit of {LARGEST_EXPONENT}. Rescale it.",
        )
    digits, power = int(sign + whole + decimals), int(exponent) - len(decimals)
    value = Fraction(digits * 10**power) if power >= 0 else Fraction(digits, 10**-power)
    return in_range(value, form)


def in_range(value: Fraction, form: Form | None) -> Fraction:
    top, bottom = value.numerator.bit_length(), value.denominator.bit_length()
    if max(top, bottom) > MOST_BITS:
        raise Malformed(form, f"A number here passes the limit of {MOST_BITS:,} bits. Round it.")
    if top - bottom > 1000 and abs(value) > LARGEST_NUMBER:
        raise Malformed(form, "A number here is too large for float64. Rescale it.")
    return value
