"""Declaring names, and explaining the ones that are used wrongly."""

from collections.abc import Iterable, Mapping

from flowcert_language.builtins import FUNCTIONS, METADATA, METHODS, WORDS
from flowcert_language.checker.context import Context, Scope
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Code, Diagnostic, Note, Severity
from flowcert_language.spelling import listing, quote
from flowcert_language.syntax import tree
from flowcert_language.syntax.tokens import KEYWORDS
from flowcert_language.types import TYPE_NAMES, ListType, Type

_BOUND_BY_RULES = ("curr", "prev", "prev_0", "prev_1", "curr_list")
RESERVED = frozenset(
    {*KEYWORDS, *WORDS, *TYPE_NAMES, "List"}
    | {name for name, builtin in FUNCTIONS.items() if builtin.reserved}
    | {name for name, metadata in METADATA.items() if metadata.reserved}
)


def declare(context: Context, table: dict[str, Symbol], name: tree.Name, symbol: Symbol) -> bool:
    """Enter a definition in a table of names, unless the name is taken."""
    if not name.text:
        return False
    context.refer(name, symbol)
    earlier = table.get(name.text)
    if earlier and earlier in context.imported and earlier.kind is Kind.FUNCTION and earlier.span:
        message = f"This hides the imported {quote(name.text)}. Imported rules still use that one."
        note = Note("It is defined here.", earlier.span)
        context.add(Diagnostic(Severity.WARNING, Code.HIDDEN_NAME, message, name.span, (note,)))
    elif earlier:
        message = f"There is already a {earlier.kind.value} called {quote(name.text)}."
        notes = [Note("It is defined here.", earlier.span)] if earlier.span else []
        context.report(Code.DUPLICATE_NAME, message, name.span, *notes)
        return False
    if name.text in RESERVED:
        message = f"`{name.text}` is a word of the language. Choose another name."
        context.report(Code.RESERVED_NAME, message, name.span)
    table[name.text] = symbol
    return True


def declared(context: Context, node: tree.Declaration, kind: Kind) -> tuple[tree.Name, Symbol]:
    """The name and the symbol of a field or a parameter, such as `Neuron List xs`."""
    *type_words, name = node.words
    type_ = _type(context, type_words) if type_words else None
    if not type_words:
        example = f"{name.text} x" if name.text in TYPE_NAMES else f"Float {name.text}"
        message = f"A {kind.value} needs a type and a name, as in {quote(example)}."
        context.report(Code.SYNTAX, message, node.span)
        if name.text in TYPE_NAMES:
            _type(context, [name])
            name = tree.Name(name.span, "")
    return name, Symbol(kind, name.text, name.span, type_)


def _type(context: Context, words: list[tree.Name]) -> Type | None:
    first, *rest = words
    scalar = TYPE_NAMES.get(first.text)
    if scalar is None:
        message = f"There is no type {quote(first.text)}."
        hint = f"The types are {listing(name for name in TYPE_NAMES if name != 'ZonoExp')}."
        context.report_unknown(Code.UNKNOWN_TYPE, message, first, TYPE_NAMES, hint)
        return None
    context.refer(first, Symbol(Kind.TYPE, first.text, type=scalar))
    if not rest:
        return scalar
    if rest[0].text != "List":
        context.report(Code.SYNTAX, f"Expected `,` after {quote(rest[0].text)}.", rest[0].span)
    elif len(rest) > 1:
        message = "Expected a name after `List`; a list cannot hold lists."
        context.report(Code.SYNTAX, message, rest[1].span)
    else:
        context.refer(rest[0], Symbol(Kind.TYPE, "List", type=ListType(scalar)))
        return ListType(scalar)
    return None


def names_of(symbols: Mapping[str, Symbol], kind: Kind) -> Iterable[str]:
    return (name for name, symbol in symbols.items() if symbol.kind is kind)


def report_non_value(context: Context, scope: Scope, name: tree.Name) -> None:
    """Explain why a name has no value here."""
    shown, symbol = quote(name.text), context.symbols.get(name.text)
    if symbol:
        context.refer(name, symbol)
    if name.text in _BOUND_BY_RULES:
        message = _unbound(name.text, scope)
    elif name.text in context.fields or name.text in METADATA:
        message = f"{shown} belongs to a neuron. Read it with brackets, as in `n[{name.text}]`."
    elif name.text in FUNCTIONS or (symbol and symbol.kind is Kind.FUNCTION):
        message = f"{shown} is a function, and has no arguments here."
    elif symbol or name.text in WORDS:
        message = f"{shown} is not a value."
    else:
        known = (
            *scope.variables,
            *names_of(context.symbols, Kind.CONSTANT),
            "true",
            "false",
            "eps",
        )
        report_undefined(context, name, f"{shown} is not defined.", known)
        return
    context.report(Code.UNKNOWN_NAME, message, name.span)


def _unbound(word: str, scope: Scope) -> str:
    if scope.operator:
        bound = listing(("curr", *(name for name, _ in scope.operator.operands)))
        return f"A rule for `{scope.operator.name}` has no `{word}`. It has {bound}."
    if scope.in_shape:
        return f"The shape describes `curr` alone, and has no `{word}`."
    return f"`{word}` exists only in a rule. A function can take it as a parameter."


def report_non_function(context: Context, scope: Scope, name: tree.Name) -> None:
    """Explain why a name cannot be called here."""
    shown = quote(name.text)
    if symbol := scope.variables.get(name.text) or context.symbols.get(name.text):
        context.refer(name, symbol)
        message = f"{shown} is not a function. Is an operator or a comma missing after it?"
        context.report(Code.TYPE_MISMATCH, message, name.span)
    elif name.text in METHODS:
        message = f"{shown} is a method. Write `{METHODS[name.text].signature}`."
        context.report(Code.UNKNOWN_NAME, message, name.span)
    else:
        known = (name for table in (context.symbols, FUNCTIONS) for name in table)
        callable_ = (each for each in known if each not in context.fields)
        report_undefined(context, name, f"There is no function {shown}.", callable_)


def report_undefined(context: Context, name: tree.Name, message: str, known: Iterable[str]) -> None:
    definition = context.definitions.get(name.text)
    if definition is None or name.text in context.symbols:
        context.report_unknown(Code.UNKNOWN_NAME, message, name, known)
    elif definition.start < name.span.start:
        message = f"{quote(name.text)} cannot use itself: the language has no recursion."
        context.report(Code.UNKNOWN_NAME, message, name.span)
    else:
        message = f"{quote(name.text)} is defined further down. Move its definition above this."
        context.report(Code.UNKNOWN_NAME, message, name.span, Note("It is here.", definition))


def keyword(context: Context, node: tree.SyntaxNode, choices: tuple[str, str]) -> str | None:
    """One of two words that an argument must be, such as `forward` or `backward`."""
    message = f"Expected {listing(choices, 'or')}."
    if not isinstance(node, tree.Name):
        context.report(Code.SYNTAX, message, node.span)
    elif node.text in choices:
        context.refer(node, Symbol(Kind.WORD, node.text))
        return node.text
    else:
        context.report_unknown(Code.UNKNOWN_NAME, message, node, choices)
    return None
