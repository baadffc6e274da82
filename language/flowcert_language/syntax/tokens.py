"""Text to tokens. Any text gives tokens; what cannot be read also gives an error."""

import re
from dataclasses import dataclass
from itertools import accumulate, repeat
from types import MappingProxyType
from typing import NamedTuple

from flowcert_language.diagnostics import Code, Diagnostic, error, replacement
from flowcert_language.limits import MAX_ERRORS
from flowcert_language.operators import OPERATORS
from flowcert_language.source import Span
from flowcert_language.spelling import closest


class Token(NamedTuple):
    """`kind` is the grammar's terminal, and `text` the plain spelling."""

    kind: str
    text: str
    start: int
    end: int

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)


@dataclass(frozen=True)
class Lexed:
    tokens: list[Token]
    comments: list[Token]
    errors: list[Diagnostic]


SHAPE = "def Shape as"
STATEMENT_WORDS = (SHAPE, "import", "const", "operator", "func", "transformer", "flow")
# These are keywords only where a name could not stand, so a program may use them as names too.
SOFT_KEYWORDS = ("import", "const", "operator", "extends", "let", "in")
KEYWORDS = ("func", "transformer", "flow", "if", "then", "else", "fi", "and", "or", "In")
BRACKETS = MappingProxyType({"(": ")", "[": "]", "{": "}"})
CLOSERS = tuple(BRACKETS.values())
# After a token of one of these kinds comes an operator, not an operand.
VALUE_ENDS = ("NAME", "NUMBER", ")", "]", "}", "fi")

_KINDS = MappingProxyType(
    {each: each for each in (*KEYWORDS, *"()[]{},;.?:=+-*/", "->")}
    | dict.fromkeys(("<", "<=", ">", ">=", "==", "!=", "In"), "COMPARISON")
    | {"!": "PREFIX"}
)
# What word processors and PDFs make of minus, times, a prime and a space. Each stays one
# character, so that offsets hold.
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u00b7\u00d7\u2217\u22c5", "*")
    | dict.fromkeys("\u2019\u2032", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u200b\u2060\ufeff", " ")
)
_SIGNS = MappingProxyType({"\u2264": "<=", "\u2265": ">=", "\u2260": "!=", "\u2192": "->"})
# Habits from other languages: an error, but one whose meaning is clear.
_FOREIGN = MappingProxyType(
    {"&&": "and", "||": "or", "&": "and", "|": "or", "=>": ">=", "=<": "<="}
)

_WORD = re.compile(
    r"""( [()\[\]{},;?:+*]
        | def\s+[Ss]hape(?![\w'])(?:\s+as(?![\w']))?
        | [^\W\d][\w']*
        | (?:[0-9]+(?:\.[0-9]+|\.(?![\w.])|\.(?=[eE][-+]?[0-9]))?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?
        | "[^"\r\n]*"
        | (?://|\#)[^\r\n]* | /\*(?s:.*?)(?:\*/|\Z)
        | -> | [<>=!]= | =[<>] | && | \|\| | \S )""",
    re.VERBOSE,
)
_KIND = re.compile(
    r"(?P<shape>def\s)|(?P<NAME>[^\W\d])|(?P<NUMBER>\.?[0-9])|(?P<COMMENT>//)|(?P<remark>#|/\*)"
    r'|(?P<PATH>".)'
)
_LET_PATTERN = re.compile(r"(NAME|\( NAME( , NAME)* \)) =")
LONGEST_PATTERN = 200  # tokens
_OPENINGS = MappingProxyType({"import": "PATH", "const": "NAME =", "operator": "NAME ("})
_RARE = frozenset(("shape", "COMMENT", "remark", "PATH", "BAD"))


def lex(text: str, start: int = 0) -> Lexed:
    """`start` is the offset of the first character."""
    # This runs at each keystroke, so the common tokens are made without a Python step for each.
    parts = _WORD.split(text if text.isascii() else text.translate(_LOOKALIKES))
    words, ends = parts[1::2], list(accumulate(map(len, parts), initial=start))[1:]
    kinds = {word: _kind(word) for word in set(words)}
    fields = zip(map(kinds.get, words), words, ends[::2], ends[1::2], strict=False)
    lexed = Lexed([], [], [])
    for token in map(tuple.__new__, repeat(Token), fields):
        if token.kind in _RARE:
            _read_rare(token, text[token.start - start : token.end - start], lexed)
        else:
            lexed.tokens.append(token)
    if not kinds.keys().isdisjoint(SOFT_KEYWORDS):
        _settle_soft_keywords(lexed.tokens)
    _settle_names(lexed)
    return lexed


def _kind(word: str) -> str:
    match = _KIND.match(word)
    return _KINDS.get(word) or (match and match.lastgroup) or "BAD"


def _read_rare(token: Token, written: str, lexed: Lexed) -> None:
    kind, word, start, end = token
    if kind == "COMMENT":
        lexed.comments.append(token._replace(text=written))
    elif kind == "PATH":
        lexed.tokens.append(token._replace(text=f'"{written[1:-1]}"'))
    elif kind == "shape":
        lexed.tokens.append(Token(SHAPE, SHAPE, start, end))
        if word.split() != SHAPE.split():
            lexed.errors.append(_misspelt(" ".join(word.split()), SHAPE, token.span))
    elif kind == "remark":
        message = "A comment starts with `//` and runs to the end of its line."
        opener = Span(start, start + (1 if word[0] == "#" else 2))
        fixes = (replacement(opener, "//"),) if word[0] == "#" else ()
        lexed.errors.append(error(Code.BAD_CHARACTER, message, opener, fixes=fixes))
    elif plain := _SIGNS.get(word) or _FOREIGN.get(word):
        plain = "->" if word == "=>" and _ends_in_head(lexed.tokens) else plain
        lexed.tokens.append(Token(_KINDS[plain], plain, start, end))
        if word in _FOREIGN:
            lexed.errors.append(_misspelt(word, plain, token.span))
    else:
        lexed.tokens.append(token)


def _ends_in_head(tokens: list[Token]) -> bool:
    """Whether the last token names a rule's operator, which may be one that the file declares."""
    if len(tokens) < 2 or tokens[-1].kind != "NAME":
        return False
    name, before = tokens[-1].text, tokens[-2].kind
    return name in OPERATORS or before in (";", ")") or (before == "{" and name[0].isupper())


def _misspelt(written: str, meant: str, span: Span) -> Diagnostic:
    message = f"Write `{meant}` in place of `{written}`."
    return error(Code.SYNTAX, message, span, fixes=(replacement(span, meant),))


def _settle_soft_keywords(tokens: list[Token]) -> None:
    open_lets, in_header = 0, False
    for at, token in enumerate(tokens):
        if token.kind == "NAME" and token.text in SOFT_KEYWORDS:
            before = tokens[at - 1].kind if at else ";"
            if token.text == "in":
                is_keyword = open_lets > 0 and before in VALUE_ENDS
            elif token.text == "extends":
                is_keyword = in_header and before in VALUE_ENDS
            else:
                is_keyword = _opens(token.text, before, tokens[at + 1 : at + LONGEST_PATTERN])
            if is_keyword:
                tokens[at] = token._replace(kind=token.text)
                open_lets += (token.text == "let") - (token.text == "in")
        elif token.kind in (";", "{", "transformer"):
            in_header = token.kind == "transformer"
            open_lets *= token.kind == "{"


def _opens(word: str, before: str, following: list[Token]) -> bool:
    """Whether a word starts a `let` or a statement."""
    ahead = " ".join(token.kind for token in following)
    if word == "let":
        return before != "func" and bool(_LET_PATTERN.match(ahead))
    if before in (";", "}"):
        return not ahead.startswith("->")
    # The statement before may be a flow, or be left open.
    return ahead.startswith(_OPENINGS[word]) or (before == ")" and ahead.startswith("NAME"))


def _settle_names(lexed: Lexed) -> None:
    """Give another kind to each word whose neighbours show that it plays another part."""
    tokens, last = lexed.tokens, len(lexed.tokens) - 1
    for at, token in enumerate(tokens):
        if token.kind != "NAME" and token.kind not in STATEMENT_WORDS:
            continue
        before = tokens[at - 1].text if at else ";"
        after = tokens[at + 1].kind if at < last else "END"
        if token.kind != "NAME":
            if after in (",", ")", "]", ";") and token.kind in KEYWORDS:
                tokens[at] = token._replace(kind="NAME")  # For the checker to refuse as a name.
        elif after == "->" or (token.text in OPERATORS and before in ("{", ";")):
            tokens[at] = token._replace(kind="HEAD")
        elif after not in ("NAME", "NUMBER", "(") or len(lexed.errors) > MAX_ERRORS:
            continue
        elif token.text == "sigma" and after != "(":
            tokens[at] = token._replace(kind="PREFIX")
        elif meant := _keyword_meant(before, token.text, after):
            tokens[at] = token._replace(kind=_KINDS[meant], text=meant)
            lexed.errors.append(_misspelt(token.text, meant, token.span))


def _keyword_meant(before: str, word: str, after: str) -> str | None:
    if before == "curr" and word == "in":
        return "In"
    if before not in (";", "}"):
        return None
    if after == "(":
        return closest(word, ("flow",))
    return "func" if word in ("def", "fn", "function") else closest(word, ("func", "transformer"))
