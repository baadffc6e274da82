"""Text to syntax tree. Broken text gives a tree too, with its errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from flowcert_language.diagnostics import Code, Diagnostic, error
from flowcert_language.limits import MAX_BYTES, MAX_ERRORS
from flowcert_language.source import Span
from flowcert_language.syntax.messages import stray
from flowcert_language.syntax.recovery import mend
from flowcert_language.syntax.tables import tables
from flowcert_language.syntax.tokens import STATEMENT_WORDS, Token, lex
from flowcert_language.syntax.tree import Statement


@dataclass(frozen=True, eq=False)
class Parsed:
    """`mended` are the places of the errors after which the tree is partly a guess."""

    statements: tuple[Statement, ...]
    tokens: tuple[Token, ...]
    comments: tuple[Token, ...]
    errors: tuple[Diagnostic, ...]
    mended: tuple[Span, ...]


def parse(text: str, offset: int = 0) -> Parsed:
    """Spans count from `offset`."""
    if len(text) > MAX_BYTES:
        message = f"A certifier has at most {MAX_BYTES:,} characters, and this has {len(text):,}."
        return Parsed((), (), (), (error(Code.LIMIT, message, Span(offset, offset + 1)),), ())
    lexed = lex(text, offset)
    tokens, statements, errors = lexed.tokens, list[Statement](), list[Diagnostic]()
    starts = [at for at, token in enumerate(tokens) if token.kind in STATEMENT_WORDS]
    if tokens and starts[:1] != [0]:
        errors.append(stray(tokens[0]))
    # Each statement is parsed alone, so that an error never spoils the next one.
    for start, stop in pairwise([*starts, len(tokens)]):
        end = tokens[stop - 1].end
        own = [*tokens[start:stop], Token("END", "", end, end)]
        statement = _build(own)
        if statement is None and len(errors) <= MAX_ERRORS:
            own, found = mend(own)
            errors += found
            statement = _build(own) if own else None
        if statement is not None:
            statements.append(statement)
    return Parsed(
        tuple(statements),
        tuple(tokens),
        tuple(lexed.comments),
        tuple(sorted(lexed.errors + errors, key=lambda each: each.span)),
        tuple(each.span for each in errors),
    )


def _build(tokens: Sequence[Token]) -> Statement | None:
    """The LALR loop. It keeps its own stack, so no nesting is too deep for it."""
    state, shifts, reductions = tables()
    below: list[int] = []
    values: list[Any] = []
    for token in tokens:
        kind = token.kind
        while reduction := reductions[state].get(kind):
            size, symbol, build = reduction
            if build and size == 1:
                values[-1] = build(values[-1])
            elif build:
                values[-size:] = (build(*values[-size:]),)
                del below[len(values) :]
            state = shifts[below[-1]][symbol]
        if kind not in shifts[state]:
            return None
        below.append(state)
        values.append(token)
        state = shifts[state][kind]
    statement: Statement = values[0]
    return statement
