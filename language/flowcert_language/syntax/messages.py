"""The wording of syntax errors."""

import unicodedata
from collections.abc import Sequence
from itertools import takewhile

from flowcert_language.diagnostics import Code, Diagnostic, Fix, Note, error, replacement
from flowcert_language.source import Span
from flowcert_language.spelling import listing, quote
from flowcert_language.syntax.tokens import BRACKETS, CLOSERS, STATEMENT_WORDS, Token
from flowcert_language.syntax.trials import Stack, advance, filler


def missing(wanted: Sequence[str], before: list[Token], token: Token, stack: Stack) -> Diagnostic:
    """The error where the `wanted` tokens belong between those `before` and `token`."""
    previous, first = before[-1], wanted[0]
    if first in CLOSERS:
        return _unclosed(wanted, before)
    if first in ("*", ","):
        message = f"Expected an operator or a comma before {quote(token.text)}."
        return error(Code.SYNTAX, message, token.span)
    if (previous.kind, token.kind) == (",", "HEAD"):
        return slip(previous, ";")
    if first == "NAME":
        message = f"Expected {_operand(previous, stack)} after {quote(previous.text)}."
        return error(Code.SYNTAX, message, previous.span)
    message = f"Expected `{first}` after {quote(previous.text)}."
    if first == "(" and before[-2:][0].kind == ".":
        message += f" A field is read with brackets, as in {quote(f'n[{previous.text}]')}."
    fix = _insertion(previous, first if first == ";" else f" {first}")
    return error(Code.SYNTAX, message, previous.span, fixes=(fix,) if len(wanted) == 1 else ())


def slip(token: Token, meant: str) -> Diagnostic:
    message = f"Expected `{meant}`, not {quote(token.text)}."
    return error(Code.SYNTAX, message, token.span, fixes=(replacement(token.span, meant),))


def closes_nothing(token: Token) -> Diagnostic:
    fix = Fix(f"Remove `{token.text}`", token.span, "")
    return error(Code.SYNTAX, f"This `{token.text}` closes nothing.", token.span, fixes=(fix,))


def unexpected(token: Token, previous: Token, stack: Stack) -> Diagnostic:
    if token.kind == "BAD" or advance(stack, "END"):
        return stray(token)
    if advance(stack, "*"):
        wanted = f"an operator or `{';' if advance(stack, 'HEAD') else filler(stack)}`"
    elif advance(stack, "HEAD"):
        wanted = "a rule, such as `Relu -> (...)`"
    elif filler(stack) == "NAME":
        wanted = _operand(previous, stack)
    else:
        wanted = f"`,` or `{filler(stack)}`" if advance(stack, ",") else f"`{filler(stack)}`"
    return error(Code.SYNTAX, f"Expected {wanted}, not {quote(token.text)}.", token.span)


def stray(token: Token) -> Diagnostic:
    """The error for a token outside any statement, or one that fits nowhere."""
    if token.kind != "BAD":
        wanted = listing(STATEMENT_WORDS, "or")
        return error(Code.SYNTAX, f"Expected {wanted}, not {quote(token.text)}.", token.span)
    shown = f"`{token.text}`"
    if not (token.text.isascii() and token.text.isprintable()) or token.text == "`":
        name = unicodedata.name(token.text, "a control character").lower()
        shown = f"The character U+{ord(token.text):04X} ({name})"
    return error(Code.BAD_CHARACTER, f"{shown} is not part of the language.", token.span)


def _operand(previous: Token, stack: Stack) -> str:
    if advance(stack, "NUMBER"):
        return "an expression"
    return "a type and a name" if previous.kind in ("(", ",") else "a name"


def _insertion(previous: Token, text: str) -> Fix:
    return Fix(f"Insert `{text.strip()}`", Span(previous.end, previous.end), text)


def _unclosed(wanted: Sequence[str], before: list[Token]) -> Diagnostic:
    openers: list[Token] = []
    for each in before:
        if each.kind in BRACKETS:
            openers.append(each)
        elif each.kind in CLOSERS:
            openers.pop()
    opener, previous = openers[-1], before[-1]
    closers = "".join(takewhile((*CLOSERS, ";").__contains__, wanted))
    return error(
        Code.UNCLOSED_BRACKET,
        f"This `{opener.text}` is never closed.",
        opener.span,
        notes=(Note(f"A `{wanted[0]}` is missing here, or earlier.", previous.span),),
        fixes=(_insertion(previous, f"\n{closers}" if previous.kind == ";" else closers),),
    )
