"""What surrounds the cursor. It is read from the tokens, which a half-typed line always has."""

from bisect import bisect_left
from dataclasses import dataclass

from flowcert_language.checker.analysis import Analysis
from flowcert_language.checker.symbols import Kind, Reference, Symbol
from flowcert_language.operators import Operator
from flowcert_language.syntax import tree
from flowcert_language.syntax.tokens import BRACKETS, CLOSERS, STATEMENT_WORDS, Token


@dataclass
class Bracket:
    """A bracket that is open at the cursor, the two tokens before it, and its commas so far."""

    kind: str
    after: Token
    is_method: bool
    commas: int = 0

    @property
    def callee(self) -> str | None:
        return self.after.text if self.kind == "(" and self.after.kind in ("NAME", "flow") else None


@dataclass(frozen=True)
class Cursor:
    """`tokens` run from the statement's first word to the cursor, and `head` names the rule."""

    statement: tree.Statement | None
    tokens: tuple[Token, ...]
    brackets: tuple[Bracket, ...]
    head: Token | None
    operator: Operator | None

    @property
    def in_declarations(self) -> bool:
        """Whether the cursor is among the shape's fields or a function's parameters."""
        declares = isinstance(self.statement, tree.Shape | tree.Function | tree.OperatorDeclaration)
        return declares and not any(token.kind in ("=", "{") for token in self.tokens)


def cursor_at(analysis: Analysis, offset: int) -> Cursor:
    everything = analysis.parsed.tokens
    stop = bisect_left(everything, offset, key=lambda token: token.start)
    first = next(
        (at for at in reversed(range(stop)) if everything[at].kind in STATEMENT_WORDS), stop
    )
    tokens = everything[first:stop]
    brackets, head = list[Bracket](), None
    for at, token in enumerate(tokens):
        if token.kind in BRACKETS:
            brackets.append(Bracket(token.kind, tokens[at - 1], tokens[at - 2].kind == "."))
        elif token.kind in CLOSERS and brackets:
            brackets.pop()
        elif token.kind == "," and brackets:
            brackets[-1].commas += 1
        elif token.kind in (";", "HEAD"):
            # A rule or a function ends here, whatever it has left open.
            brackets = [each for each in brackets[:1] if tokens[0].kind == "transformer"]
            head = token if token.kind == "HEAD" else None
    statements = analysis.parsed.statements
    statement = next((s for s in statements if tokens and s.span.start == tokens[0].start), None)
    operator = analysis.operators.get(head.text) if head else None
    return Cursor(statement, tokens, tuple(brackets), head, operator)


def in_comment(analysis: Analysis, offset: int) -> bool:
    return any(each.start < offset <= each.end for each in analysis.parsed.comments)


def reference_at(analysis: Analysis, offset: int) -> Reference | None:
    """The name under the cursor, or else the one that ends at it."""
    touching = [each for each in analysis.references if each.span.start <= offset <= each.span.end]
    return max(touching, key=lambda each: each.span.start, default=None)


def definitions(analysis: Analysis, kind: Kind) -> list[Symbol]:
    """The file's own symbols of one kind, in the order of the text, and then the imported."""
    own = (symbol for span, symbol in analysis.references if symbol.span is span)
    found = dict.fromkeys((*own, *analysis.symbols.values()))
    return [symbol for symbol in found if symbol.kind is kind]


def declared_operators(analysis: Analysis) -> list[Symbol]:
    return [each for each in definitions(analysis, Kind.OPERATOR) if each.span]
