"""Resolving and typing expressions. Each gives None once an error in it has been reported."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from flowcert_language import program as p
from flowcert_language.builtins import METADATA
from flowcert_language.checker import bindings, calls, names, operations
from flowcert_language.checker.context import Context, Scope
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Code
from flowcert_language.limits import MAX_DIGITS, MAX_EXPONENT
from flowcert_language.spelling import a, listing, quote
from flowcert_language.syntax import tree
from flowcert_language.types import ListType, Scalar, Type, element_of, join, join_branches

MISPLACED_IN = "`In` can only stand in the shape, as one of its top-level conjuncts."


class Expressions:
    """The checker of the expressions in one scope."""

    def __init__(self, context: Context, scope: Scope) -> None:
        self.context = context
        self.scope = scope

    def binding(self, symbol: Symbol) -> "Expressions":
        return Expressions(self.context, self.scope.binding(symbol))

    def check(self, node: tree.SyntaxNode) -> p.Expr | None:
        context = self.context
        if context.too_deep(node.span):
            return None
        context.depth += 1
        expr = self._check(bindings.settled(tree.unwrap(node)))
        context.depth -= 1
        if expr:
            context.expressions.append(expr)
        return expr

    def check_all(self, nodes: Sequence[tree.SyntaxNode]) -> list[p.Expr] | None:
        checked = [expr for expr in map(self.check, nodes) if expr]
        return checked if len(checked) == len(nodes) else None

    def condition(self, node: tree.SyntaxNode) -> p.Expr | None:
        expr = self.check(node)
        if expr and expr.type is Scalar.CT:
            message = (
                f"{self.context.quote(expr.span)} is about the value of a neuron, which a "
                "certifier does not know. A condition can compare fields and other numbers."
            )
            self.context.report(Code.TYPE_MISMATCH, message, expr.span)
            return None
        return self.context.fit(expr, Scalar.BOOL, "A condition")

    def _check(self, node: tree.SyntaxNode) -> p.Expr | None:
        match node:
            case tree.Name():
                return self._name(node)
            case tree.Index():
                return self._index(node)
            case tree.Infix():
                return self._infix(node)
            case tree.Number():
                return self._number(node)
            case tree.Call():
                return calls.call(self, node)
            case tree.Method():
                return calls.method(self, node)
            case tree.Choice():
                return self._choice(node)
            case tree.Prefix():
                operand = self.check(node.operand)
                return operand and operations.unary(self.context, node, operand)
            case tree.ListLiteral():
                return self._list(node)
            case tree.Let():
                return bindings.let(self, node)
        assert isinstance(node, tree.Group)
        items = self.check_all(node.items)
        return bindings.several(node.span, items) if items else None

    def _name(self, node: tree.Name) -> p.Expr | None:
        if symbol := self.scope.variables.get(node.text):
            self.context.refer(node, symbol)
            return p.Variable(node.span, symbol.type, node.text) if symbol.type else None
        if (symbol := self.context.symbols.get(node.text)) and symbol.kind is Kind.CONSTANT:
            self.context.refer(node, symbol)
            value = self.context.functions.get(symbol)
            return p.Call(node.span, value.body.type, value, ()) if value else None
        if node.text in ("true", "false"):
            self.context.refer(node, Symbol(Kind.WORD, node.text, type=Scalar.BOOL))
            return p.Boolean(node.span, Scalar.BOOL, node.text == "true")
        if node.text == "eps":
            self.context.refer(node, Symbol(Kind.WORD, node.text, type=Scalar.NOISE))
            return p.Eps(node.span, Scalar.NOISE)
        names.report_non_value(self.context, self.scope, node)
        return None

    def _number(self, node: tree.Number) -> p.Expr | None:
        digits, _, exponent = node.text.lower().partition("e")
        if len(digits) <= MAX_DIGITS and len(exponent) <= 6:
            if node.text.isdigit() and len(digits) <= MAX_EXPONENT:
                return p.Number(node.span, Scalar.INT, Fraction(int(digits)))
            decimal = Decimal(node.text)
            if not decimal or abs(decimal.adjusted()) <= MAX_EXPONENT:
                return p.Number(node.span, Scalar.FLOAT, Fraction(decimal or 0))
        message = (
            f"A number has at most {MAX_DIGITS} digits and, unless it is 0, an exponent from "
            f"-{MAX_EXPONENT} to {MAX_EXPONENT}."
        )
        self.context.report(Code.LIMIT, message, node.span)
        return None

    def _index(self, node: tree.Index) -> p.Expr | None:
        target, symbol = self.check(node.target), self._member(node.name)
        if target is None:
            return None
        if element_of(target.type) is not Scalar.NEURON:
            self.context.mismatch(target, "Only a neuron has fields")
            return None
        if symbol is None or (type_ := symbol.type) is None:
            return None
        if isinstance(target.type, ListType):
            if isinstance(type_, ListType):
                self.context.mismatch(target, f"`{symbol.name}` is a list, so it needs one neuron")
                return None
            type_ = ListType(type_)
        kind = p.FieldOf if symbol.kind is Kind.FIELD else p.MetadataOf
        return kind(node.span, type_, target, symbol.name)

    def _member(self, name: tree.Name) -> Symbol | None:
        context = self.context
        symbol = context.fields.get(name.text)
        if symbol is None and name.text in METADATA:
            symbol = Symbol(Kind.METADATA, name.text, type=METADATA[name.text].type)
        if symbol:
            context.refer(name, symbol)
        elif context.fields_known and not context.fields:
            message = "This file has no shape, and so no fields. Import the file that has it."
            context.report(Code.UNKNOWN_FIELD, message, name.span)
        elif context.fields_known and not context.silent:
            message = f"The shape has no field {quote(name.text)}."
            hint = f"It has {listing(context.fields)}." if len(context.fields) <= 12 else ""
            known = (*context.fields, *METADATA)
            context.report_unknown(Code.UNKNOWN_FIELD, message, name, known, hint)
        return symbol

    def _infix(self, node: tree.Infix) -> p.Expr | None:
        links = tree.chain(node)
        operands = self.check_all([links[0].left, *(link.right for link in links)])
        for link in links:
            if link.symbol == "In" and not self.scope.in_shape:
                self.context.report(Code.MISPLACED_IN, MISPLACED_IN, link.span)
                return None
        return operations.run(self.context, links, operands) if operands else None

    def _choice(self, node: tree.Choice) -> p.Expr | None:
        condition = self.condition(node.condition)
        then, otherwise = self.check(node.then), self.check(node.otherwise)
        if then is None or otherwise is None:
            return None
        type_ = join_branches(then.type, otherwise.type)
        if type_ is None:
            message = f"The branches give {a(then.type)} and {a(otherwise.type)}. "
            message += "They need a common type that is not a list."
            self.context.report(Code.TYPE_MISMATCH, message, node.span)
            return None
        return condition and p.Conditional(node.span, type_, condition, then, otherwise)

    def _list(self, node: tree.ListLiteral) -> p.Expr | None:
        items = self.check_all(node.items)
        if items is None:
            return None
        element: Type = items[0].type
        for item in items:
            if not isinstance(item.type, Scalar):
                self.context.mismatch(item, "A list cannot hold lists or tuples")
                return None
            if not (common := join(element, item.type)):
                self.context.mismatch(item, f"This list holds values of type `{element}`")
                return None
            element = common
        return p.ListOf(node.span, ListType(element), tuple(items))
