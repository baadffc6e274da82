"""One function for each `-> name` of the grammar, given the values of its symbols."""

from typing import Any

from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_language.syntax.tokens import Token
from flowcert_language.syntax.tree import SyntaxNode


def first(value: Any, _: Token) -> Any:
    return value


def one(item: Any) -> list[Any]:
    return [item]


def next_one(items: list[Any], item: Any) -> list[Any]:
    items.append(item)
    return items


def more(items: list[Any], _: Token, item: Any) -> list[Any]:
    return next_one(items, item)


def name(token: Token) -> tree.Name:
    return tree.Name(Span(token.start, token.end), token.text)


def number(token: Token) -> SyntaxNode:
    return tree.Number(Span(token.start, token.end), token.text)


def group(opener: Token, items: list[SyntaxNode], closer: Token) -> SyntaxNode:
    return tree.Group(Span(opener.start, closer.end), tuple(items))


def list_literal(opener: Token, items: list[SyntaxNode], closer: Token) -> SyntaxNode:
    return tree.ListLiteral(Span(opener.start, closer.end), tuple(items))


def index(target: SyntaxNode, _: Token, field: Token, closer: Token) -> SyntaxNode:
    return tree.Index(Span(target.span.start, closer.end), target, name(field))


def prefix(symbol: Token, operand: SyntaxNode) -> SyntaxNode:
    return tree.Prefix(Span(symbol.start, operand.span.end), symbol.text, operand)


def infix(left: SyntaxNode, symbol: Token, right: SyntaxNode) -> SyntaxNode:
    span = Span(left.span.start, right.span.end)
    return tree.Infix(span, left, symbol.text, symbol.start, right)


def choice(*parts: Any) -> SyntaxNode:
    condition, _, then, _, otherwise = parts
    span = Span(condition.span.start, otherwise.span.end)
    return tree.Choice(span, condition, tree.comma_list(tuple(then)), otherwise)


def if_choice(*parts: Any) -> SyntaxNode:
    opener, condition, _, then, _, otherwise, closer = parts
    return tree.Choice(Span(opener.start, closer.end), condition, then, otherwise, in_words=True)


def let(keyword: Token, *parts: Any) -> SyntaxNode:
    *pattern, _, value, _, body = parts
    names = pattern if len(pattern) == 1 else pattern[1]
    return tree.Let(Span(keyword.start, body.span.end), tuple(map(name, names)), value, body)


def call(callee: Token, *parts: Any) -> SyntaxNode:
    return tree.Call(Span(callee.start, parts[-1].end), name(callee), _optional(parts[1]))


def _optional(part: list[Any] | Token) -> tuple[Any, ...]:
    """What a bracket holds. If that is nothing, its closer stands in its place."""
    return tuple(part) if isinstance(part, list) else ()


def juxtaposition(callee: Token, arguments: list[Token]) -> SyntaxNode:
    span = Span(callee.start, arguments[-1].end)
    return tree.Call(span, name(callee), tuple(map(name, arguments)), juxtaposed=True)


def method(*parts: Any) -> SyntaxNode:
    target, _, callee, _, arguments, _, *braces = parts
    span = Span(target.span.start, parts[-1].end)
    return tree.Method(span, target, name(callee), tuple(arguments), braces[1] if braces else None)


def declaration(words: list[Token]) -> SyntaxNode:
    return tree.Declaration(Span(words[0].start, words[-1].end), tuple(map(name, words)))


def shape(*parts: Any) -> SyntaxNode:
    keyword, _, fields, _, _, condition, closer = parts
    return tree.Shape(Span(keyword.start, closer.end), tuple(fields), condition)


def function(*parts: Any) -> SyntaxNode:
    keyword, title, _, parameters, *_, body, closer = parts
    return tree.Function(Span(keyword.start, closer.end), name(title), _optional(parameters), body)


def import_(keyword: Token, target: Token, closer: Token) -> SyntaxNode:
    quoted = target.kind == "PATH"
    text = target.text[1:-1] if quoted else target.text
    return tree.Import(Span(keyword.start, closer.end), tree.Name(target.span, text), quoted)


def constant(*parts: Any) -> SyntaxNode:
    keyword, title, _, body, closer = parts
    return tree.Constant(Span(keyword.start, closer.end), name(title), body)


def operator(*parts: Any) -> SyntaxNode:
    keyword, title, _, inputs, _, _, body, closer = parts
    span = Span(keyword.start, closer.end)
    return tree.OperatorDeclaration(span, name(title), tuple(map(name, inputs)), body)


def rule(head: Token, _: Token, items: list[SyntaxNode]) -> SyntaxNode:
    body = tree.comma_list(tuple(items))
    return tree.Rule(Span(head.start, body.span.end), name(head), body)


def base(_: Token, title: Token) -> SyntaxNode:
    return name(title)


def transformer(keyword: Token, title: Token, *parts: Any) -> SyntaxNode:
    operands = parts[0] if isinstance(parts[0], tree.Group) else None
    extended = next((each for each in parts if isinstance(each, tree.Name)), None)
    span = Span(keyword.start, parts[-1].end)
    return tree.Transformer(span, name(title), operands, extended, _optional(parts[-2]))


def flow(keyword: Token, _: Token, arguments: list[SyntaxNode], closer: Token) -> SyntaxNode:
    return tree.Flow(Span(keyword.start, closer.end), tuple(arguments))
