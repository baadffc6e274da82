"""The syntax tree: the text's structure as written, with a span on every node."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from types import MappingProxyType

from flowcert_language.source import Span


@dataclass(frozen=True, eq=False, slots=True)
class SyntaxNode:
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Name(SyntaxNode):
    """The text is empty where the parser supplied a missing name or expression."""

    text: str


@dataclass(frozen=True, eq=False, slots=True)
class Number(SyntaxNode):
    text: str


@dataclass(frozen=True, eq=False, slots=True)
class Group(SyntaxNode):
    """Expressions in parentheses or, in a rule, a `bare` list of several."""

    items: tuple[SyntaxNode, ...]
    bare: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class ListLiteral(SyntaxNode):
    items: tuple[SyntaxNode, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Index(SyntaxNode):
    target: SyntaxNode
    name: Name


@dataclass(frozen=True, eq=False, slots=True)
class Prefix(SyntaxNode):
    symbol: str
    operand: SyntaxNode


@dataclass(frozen=True, eq=False, slots=True)
class Infix(SyntaxNode):
    left: SyntaxNode
    symbol: str
    symbol_start: int
    right: SyntaxNode


@dataclass(frozen=True, eq=False, slots=True)
class Choice(SyntaxNode):
    """`c ? a : b` or, `in_words`, `if c then a else b fi`."""

    condition: SyntaxNode
    then: SyntaxNode
    otherwise: SyntaxNode
    in_words: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Let(SyntaxNode):
    names: tuple[Name, ...]
    value: SyntaxNode
    body: SyntaxNode


@dataclass(frozen=True, eq=False, slots=True)
class Call(SyntaxNode):
    name: Name
    arguments: tuple[SyntaxNode, ...]
    juxtaposed: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Method(SyntaxNode):
    target: SyntaxNode
    name: Name
    arguments: tuple[SyntaxNode, ...]
    invariant: SyntaxNode | None


@dataclass(frozen=True, eq=False, slots=True)
class Declaration(SyntaxNode):
    """The words of a field or a parameter: a type, perhaps `List`, and a name."""

    words: tuple[Name, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Shape(SyntaxNode):
    fields: tuple[Declaration, ...]
    condition: SyntaxNode


@dataclass(frozen=True, eq=False, slots=True)
class Function(SyntaxNode):
    name: Name
    parameters: tuple[Declaration, ...]
    body: SyntaxNode


@dataclass(frozen=True, eq=False, slots=True)
class Rule(SyntaxNode):
    name: Name
    body: SyntaxNode


@dataclass(frozen=True, eq=False, slots=True)
class Transformer(SyntaxNode):
    name: Name
    operands: Group | None
    base: Name | None
    rules: tuple[Rule, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Flow(SyntaxNode):
    arguments: tuple[SyntaxNode, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Import(SyntaxNode):
    """The name of a bundled certifier or, if `quoted`, a path without its quotes."""

    name: Name
    quoted: bool


@dataclass(frozen=True, eq=False, slots=True)
class Constant(SyntaxNode):
    name: Name
    body: SyntaxNode


@dataclass(frozen=True, eq=False, slots=True)
class OperatorDeclaration(SyntaxNode):
    name: Name
    parameters: tuple[Name, ...]
    body: SyntaxNode


Statement = Shape | Function | Transformer | Flow | Import | Constant | OperatorDeclaration
# The comparisons are at 2.
_PRECEDENCE = MappingProxyType({"or": 0, "and": 1, "+": 3, "-": 3, "*": 4, "/": 4})


def children(node: SyntaxNode) -> Iterator[SyntaxNode]:
    for field in fields(node):
        value = getattr(node, field.name)
        if isinstance(value, tuple):
            yield from value
        elif isinstance(value, SyntaxNode):
            yield value


def descendants(*roots: SyntaxNode) -> Iterator[SyntaxNode]:
    """The roots and all below them, parents first and left to right."""
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(list(children(node))))


def unwrap(node: SyntaxNode) -> SyntaxNode:
    """An expression without the parentheses around it."""
    while isinstance(node, Group) and len(node.items) == 1:
        node = node.items[0]
    return node


def comma_list(items: tuple[SyntaxNode, ...]) -> SyntaxNode:
    """One expression as itself, or several as a bare group."""
    if len(items) == 1:
        return items[0]
    return Group(Span(items[0].span.start, items[-1].span.end), items, bare=True)


def _precedence(symbol: str) -> int:
    """How tightly a binary operator binds."""
    return _PRECEDENCE.get(symbol, 2)


def chain(node: Infix) -> list[Infix]:
    """The operations of a run of one precedence, such as `a + b - c`, from the left."""
    links, level = [node], _precedence(node.symbol)
    while isinstance(left := links[-1].left, Infix) and _precedence(left.symbol) == level:
        links.append(left)
    return links[::-1]
