"""The syntax tree: the text's structure as written, with a span on every node."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from types import MappingProxyType

from flowcert_language.source import Span


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    span: Span


@dataclass(frozen=True, eq=False, slots=True)
class Name(Node):
    """The text is empty where the parser supplied a missing name or expression."""

    text: str


@dataclass(frozen=True, eq=False, slots=True)
class Number(Node):
    text: str


@dataclass(frozen=True, eq=False, slots=True)
class Group(Node):
    """Expressions in parentheses or, in a rule, a `bare` list of several."""

    items: tuple[Node, ...]
    bare: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class ListLiteral(Node):
    items: tuple[Node, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Index(Node):
    target: Node
    name: Name


@dataclass(frozen=True, eq=False, slots=True)
class Prefix(Node):
    symbol: str
    operand: Node


@dataclass(frozen=True, eq=False, slots=True)
class Infix(Node):
    left: Node
    symbol: str
    symbol_start: int
    right: Node


@dataclass(frozen=True, eq=False, slots=True)
class Choice(Node):
    """`c ? a : b` or, `in_words`, `if c then a else b fi`."""

    condition: Node
    then: Node
    otherwise: Node
    in_words: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Let(Node):
    names: tuple[Name, ...]
    value: Node
    body: Node


@dataclass(frozen=True, eq=False, slots=True)
class Call(Node):
    name: Name
    arguments: tuple[Node, ...]
    juxtaposed: bool = False


@dataclass(frozen=True, eq=False, slots=True)
class Method(Node):
    target: Node
    name: Name
    arguments: tuple[Node, ...]
    invariant: Node | None


@dataclass(frozen=True, eq=False, slots=True)
class Declaration(Node):
    """The words of a field or a parameter: a type, perhaps `List`, and a name."""

    words: tuple[Name, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Shape(Node):
    fields: tuple[Declaration, ...]
    condition: Node


@dataclass(frozen=True, eq=False, slots=True)
class Function(Node):
    name: Name
    parameters: tuple[Declaration, ...]
    body: Node


@dataclass(frozen=True, eq=False, slots=True)
class Rule(Node):
    name: Name
    body: Node


@dataclass(frozen=True, eq=False, slots=True)
class Transformer(Node):
    name: Name
    operands: Group | None
    base: Name | None
    rules: tuple[Rule, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Flow(Node):
    arguments: tuple[Node, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Import(Node):
    """The name of a bundled certifier or, if `quoted`, a path without its quotes."""

    name: Name
    quoted: bool


@dataclass(frozen=True, eq=False, slots=True)
class Constant(Node):
    name: Name
    body: Node


@dataclass(frozen=True, eq=False, slots=True)
class OperatorDeclaration(Node):
    name: Name
    parameters: tuple[Name, ...]
    body: Node


Statement = Shape | Function | Transformer | Flow | Import | Constant | OperatorDeclaration
# The comparisons are at 2.
_PRECEDENCE = MappingProxyType({"or": 0, "and": 1, "+": 3, "-": 3, "*": 4, "/": 4})


def children(node: Node) -> Iterator[Node]:
    for field in fields(node):
        value = getattr(node, field.name)
        if isinstance(value, tuple):
            yield from value
        elif isinstance(value, Node):
            yield value


def descendants(*roots: Node) -> Iterator[Node]:
    """The roots and all below them, parents first and left to right."""
    pending = list(reversed(roots))
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(list(children(node))))


def unwrap(node: Node) -> Node:
    """An expression without the parentheses around it."""
    while isinstance(node, Group) and len(node.items) == 1:
        node = node.items[0]
    return node


def comma_list(items: tuple[Node, ...]) -> Node:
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
