"""Users' text in Markdown, where it must stay text."""

import re

# Only what could be markup is escaped, since some editors show the backslashes.
_MARKUP = re.compile(
    r"""[\\`*\[\]<>&\#|~$@]
      | (?<![^\W_])_ | _(?![^\W_])          # Within a word it is a letter.
      | :(?=\S) | (?<=www)\.                # A bare address would be a link.
      | ^[-+=] | (?<=\d)[.)](?=\s|$)        # A list or a rule.""",
    re.VERBOSE | re.IGNORECASE,
)
_MARKED = re.compile(
    r"""^(?P<fence>`{3,})\w*\n (?P<block>.*?) \n(?P=fence)$
      | \\(?P<sign>[^\w\s]|_)
      | (?P<ticks>`+) (?P<code>.+?) (?P=ticks)(?!`)
      | \*\* | ^\|[-:|]+\n""",
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


def plain(text: str) -> str:
    """Text in which no character has a meaning."""
    return _escaped(" ".join(text.split()))


def code(text: str) -> str:
    """A code span on one line."""
    fence, room = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{room}{' '.join(text.split()) or ' '}{room}{fence}"


def block(text: str, language: str = "constraintflow") -> str:
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def prose(message: str) -> str:
    """One of our messages, in which backticks mark code and nothing else is markup."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", " ".join(message.split()))
    return "".join(code(part) if i % 2 else _escaped(part) for i, part in enumerate(parts))


def beside(left: str, right: str) -> str:
    """Two pieces of Markdown side by side, for a client that allows HTML."""
    return f"<table><tr><td>\n\n{left}\n\n</td><td>\n\n{right}\n\n</td></tr></table>"


def as_text(markdown: str) -> str:
    """What the functions above wrote, for a client that cannot show Markdown."""
    return _MARKED.sub(
        lambda found: found["block"] or found["code"] or found["sign"] or "", markdown
    )


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
