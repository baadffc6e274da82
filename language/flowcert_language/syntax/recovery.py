"""Mending the tokens of a statement that does not parse, so that analysis can go on.

At a token that does not fit, a few small edits are tried, and the one that lets the parser read
furthest wins. A function or a rule reports only its first error: later ones mostly follow from it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import MappingProxyType

from flowcert_language.diagnostics import Code, Diagnostic, error
from flowcert_language.syntax import messages
from flowcert_language.syntax.tokens import CLOSERS, Token
from flowcert_language.syntax.trials import Stack, advance, completion, empty_stack

LOOKAHEAD = 40
MAX_EDITS = 20
MAX_HEIGHT = 1000
_SLIPS = MappingProxyType(
    {"=": ("==", "->"), "==": ("=",), ":": ("->", ";"), ";": (",", ":"), ",": (";",)}
    | dict.fromkeys(CLOSERS, CLOSERS)
)


@dataclass(frozen=True)
class Edit:
    """Put in `inserted`, then go on after `dropped` tokens. A `guess` is a last resort."""

    inserted: tuple[str, ...]
    dropped: int
    guess: bool = False


def mend(tokens: Sequence[Token]) -> tuple[list[Token], list[Diagnostic]]:
    """Tokens that parse, for those of a statement from its first word to END, and the errors.

    A statement that is past mending has no tokens.
    """
    stack, mended, errors = empty_stack(), list[Token](), list[Diagnostic]()
    at, edits, reported = 0, 0, False
    while at < len(tokens):
        token = tokens[at]
        if moved := advance(stack, token.kind):
            stack, at, reported = moved, at + 1, reported and token.kind != "HEAD"
            mended.append(token)
            continue
        if stack.height > MAX_HEIGHT:
            message = "This is left open, and nests too deeply to tell where. Flatten it."
            return [], [*errors, error(Code.LIMIT, message, tokens[0].span)]
        edits += 1
        if edits > MAX_EDITS and token.kind != "END":
            at = len(tokens) - 1
            continue
        edit = max(_edits(stack, tokens, at), key=lambda edit: _reach(stack, edit, tokens, at))
        if not reported:
            errors.append(_explain(edit, mended, token, stack))
            reported = True
        for word in edit.inserted:
            start, end = (token.start, token.end) if edit.dropped else (mended[-1].end,) * 2
            mended.append(Token(_kind(word), "" if word == "NAME" else word, start, end))
            stack = advance(stack, _kind(word)) or stack
        at += edit.dropped
    return mended, errors


def _kind(word: str) -> str:
    return "COMPARISON" if word == "==" else word


def _edits(stack: Stack, tokens: Sequence[Token], at: int) -> Iterator[Edit]:
    """The edits worth trying, the likeliest first."""
    token = tokens[at]
    if token.text == ">" or (token.text == "-" and tokens[at + 1].start > token.end):
        yield Edit(("->",), 1)  # Half an arrow, which must not be left to negate the rule.
    if token.kind in ("NAME", "NUMBER", "("):
        yield from (Edit((each,), 0) for each in ("*", ","))
    if (fillers := completion(stack, token.kind)) is not None:
        yield Edit(fillers, 0)
        if token.kind in ("END", "HEAD"):
            return
    yield from (Edit((each,), 1) for each in _SLIPS.get(token.text, ()))
    yield Edit((), 1)
    yield Edit(("NAME",), 1)
    # All else failing, give up the rest of the function or the rule.
    stop = next(i for i in range(at + 1, len(tokens)) if tokens[i].kind in (";", "HEAD", "END"))
    yield Edit(completion(stack, tokens[stop].kind) or (), stop - at, guess=True)


def _reach(stack: Stack, edit: Edit, tokens: Sequence[Token], at: int) -> int:
    """How many tokens parse after an edit."""
    if edit.guess:
        return 0
    moved: Stack | None = stack
    for word in edit.inserted:
        moved = moved and advance(moved, _kind(word))
    if moved is None:
        return -2
    for read, token in enumerate(tokens[at + edit.dropped : at + edit.dropped + LOOKAHEAD]):
        if not (moved := advance(moved, token.kind)):
            return read or -1
        if token.kind in ("HEAD", "END"):
            break
    return LOOKAHEAD


def _explain(edit: Edit, before: list[Token], token: Token, stack: Stack) -> Diagnostic:
    if not edit.dropped:
        return messages.missing(edit.inserted, before, token, stack)
    if not edit.guess and edit.inserted not in ((), ("NAME",)):
        return messages.slip(token, edit.inserted[0])
    if edit == Edit((), 1) and token.kind in CLOSERS:
        return messages.closes_nothing(token)
    return messages.unexpected(token, before[-1], stack)
