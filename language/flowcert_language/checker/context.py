"""What checking a program has found so far."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from flowcert_language import program as p
from flowcert_language.checker.origins import Tracer
from flowcert_language.checker.sizes import TOO_DEEP, Sizes
from flowcert_language.checker.symbols import Reference, Symbol
from flowcert_language.diagnostics import Code, Diagnostic, Note, error, replacement
from flowcert_language.limits import MAX_DEPTH, MAX_ERRORS
from flowcert_language.operators import Operator
from flowcert_language.source import Source, Span
from flowcert_language.spelling import a, closest, quote
from flowcert_language.syntax import tree
from flowcert_language.types import Type, is_subtype


@dataclass(frozen=True)
class Scope:
    """The variables at one place, and the operator if the place is in a rule."""

    variables: Mapping[str, Symbol]
    operator: Operator | None = None
    in_shape: bool = False

    def binding(self, symbol: Symbol) -> "Scope":
        return Scope({**self.variables, symbol.name: symbol}, self.operator, self.in_shape)


@dataclass
class Context:
    """A part with an error has no typed form, and whatever uses it fails without a new message."""

    source: Source
    # Where each function and transformer is defined, to explain a use that comes too early.
    definitions: Mapping[str, Span]
    # Where the parser had to mend the text, in order.
    mended: Sequence[int]
    symbols: dict[str, Symbol] = field(default_factory=dict)
    fields: dict[str, Symbol] = field(default_factory=dict)
    # A constant is a function of nothing.
    functions: dict[Symbol, p.Function] = field(default_factory=dict)
    transformers: dict[Symbol, p.Transformer] = field(default_factory=dict)
    # Declared here or in an import, each with its reverse. They hide the built-in ones.
    operators: dict[str, Operator] = field(default_factory=dict)
    # The names that imports bring.
    imported: set[Symbol] = field(default_factory=set)
    sizes: Sizes = field(default_factory=Sizes)
    tracer: Tracer = field(default_factory=Tracer)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    expressions: list[p.Expr] = field(default_factory=list)
    fields_known: bool = False
    # Set inside text that the parser had to mend, where a message would rest on a guess.
    muted: bool = False
    # Set after an import that failed, for the same reason.
    incomplete: bool = False
    depth: int = 0

    def enter(self, span: Span) -> None:
        """Start on a part of the text, in silence if the parser had to mend it."""
        at = bisect_left(self.mended, span.start)
        self.muted = self.incomplete or (at < len(self.mended) and self.mended[at] < span.end)

    @property
    def silent(self) -> bool:
        return self.muted or len(self.diagnostics) > MAX_ERRORS

    def add(self, diagnostic: Diagnostic) -> None:
        if not self.silent and diagnostic not in self.diagnostics:
            self.diagnostics.append(diagnostic)

    def report(self, code: Code, message: str, span: Span, *notes: Note) -> None:
        self.add(error(code, message, span, notes))

    def report_unknown(
        self, code: Code, message: str, name: tree.Name, known: Iterable[str], hint: str = ""
    ) -> None:
        """Report a name that means nothing here, with the likeliest right one or else `hint`."""
        if self.silent or not name.text:
            return
        if meant := closest(name.text, known):
            message = f"{message} Did you mean {quote(meant)}?"
            self.add(error(code, message, name.span, fixes=(replacement(name.span, meant),)))
        else:
            self.report(code, f"{message} {hint}".strip(), name.span)

    def too_deep(self, span: Span) -> bool:
        """Whether checking must turn back here. Nothing more is reported for that definition."""
        if self.depth >= MAX_DEPTH:
            self.report(Code.LIMIT, TOO_DEEP, span)
            self.muted = True
        return self.depth >= MAX_DEPTH

    def too_large(self, exprs: Iterable[p.Expr], span: Span) -> bool:
        if excess := self.sizes.excess(exprs):
            self.report(Code.LIMIT, excess, span)
        return bool(excess)

    def refer(self, name: tree.Name, symbol: Symbol) -> None:
        self.references.append(Reference(name.span, symbol))

    def quote(self, span: Span) -> str:
        return quote(self.source.excerpt(Span(span.start, min(span.end, span.start + 400))))

    def mismatch(self, expr: p.Expr, need: str) -> None:
        """Report that an expression's type does not meet a need, such as "`len` needs a list"."""
        message = f"{need}, but {self.quote(expr.span)} is {a(expr.type)}."
        self.report(Code.TYPE_MISMATCH, message, expr.span)

    def fit(self, expr: p.Expr | None, wanted: Type, subject: str) -> p.Expr | None:
        """The expression if it has the wanted type, as "the condition" or the like must."""
        if expr is None or is_subtype(expr.type, wanted):
            return expr
        self.mismatch(expr, f"{subject} must be {a(wanted)}")
        return None
