"""Characters that word processors and spreadsheets put in place of the ones typed."""

import re
import unicodedata

_PLAIN = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "-")
    | dict.fromkeys("\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}", '"')
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}", " ")
    | dict.fromkeys("\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}", " ")
)


def plain_signs(text: str) -> str:
    """With ASCII minus signs, quotes and spaces. Every character keeps its place."""
    return text if text.isascii() else text.translate(_PLAIN)


def name_key(name: str) -> str:
    """Equal for two spellings of a name that differ in case, spaces and punctuation alone."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())
