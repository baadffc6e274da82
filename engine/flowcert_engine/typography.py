"""Text as it comes from users, and as it goes back to them."""

# What word processors and spreadsheets put in place of the characters typed.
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


def printable(text: str) -> str:
    """A user's text on one line, with control characters spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def percent(share: float) -> str:
    text = f"{share:.3%}"
    if text in ("0.000%", "100.000%") and 1e-12 < share < 1 - 1e-12:
        return "<0.001%" if share < 0.5 else ">99.999%"
    return text
