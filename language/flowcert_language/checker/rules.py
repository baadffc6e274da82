"""Checking the right side of a rule: one value for each field, under any conditions."""

from flowcert_language import program as p
from flowcert_language.checker.bindings import settled, several
from flowcert_language.checker.context import Context, Scope
from flowcert_language.checker.expressions import Expressions
from flowcert_language.checker.operators import operators_in
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Code
from flowcert_language.operators import Operator
from flowcert_language.source import Span
from flowcert_language.spelling import a, count, quote
from flowcert_language.syntax import tree
from flowcert_language.types import Scalar, Type, is_subtype, spliced


def check_rule(context: Context, node: tree.Rule) -> p.RuleBody | None:
    known, name = operators_in(context), node.name
    operator = known.get(name.text)
    if operator is None:
        message = f"There is no operator {quote(name.text)}."
        hint = (
            "Operators have names such as `Affine`, `Relu` and `rev_Relu`. Declare your own as in "
            "`operator Silu(x) = x * sigma(x);`, above the transformer."
        )
        context.report_unknown(Code.UNKNOWN_OPERATOR, message, name, known, hint)
    elif name.text in context.operators:
        declared = operator.reverses or operator.name
        span = Span(name.span.end - len(declared), name.span.end)
        context.refer(tree.Name(span, declared), context.symbols[declared])
    else:
        context.refer(name, Symbol(Kind.OPERATOR, operator.name))
    body = _body(Expressions(context, rule_scope(operator)), node.body, node.name.text)
    return body if operator else None


def rule_scope(operator: Operator | None) -> Scope:
    """For an unknown operator, every name that a rule might bind, with no type."""
    bound = [Symbol(Kind.WORD, "curr", type=Scalar.NEURON)]
    if operator:
        bound += (Symbol(Kind.WORD, name, type=type_) for name, type_ in operator.operands)
    else:
        bound += (Symbol(Kind.WORD, name) for name in ("prev", "prev_0", "prev_1", "curr_list"))
    return Scope({symbol.name: symbol for symbol in bound}, operator)


def _body(checker: Expressions, node: tree.SyntaxNode, operator: str) -> p.RuleBody | None:
    context, inner = checker.context, settled(tree.unwrap(node))
    if not isinstance(inner, tree.Choice):
        items = inner.items if isinstance(inner, tree.Group) else (inner,)
        return _values(checker, items, inner.span if len(items) > 1 else node.span, operator)
    if context.too_deep(node.span):
        return None
    context.depth += 1
    condition = checker.condition(inner.condition)
    then, otherwise = (_body(checker, each, operator) for each in (inner.then, inner.otherwise))
    context.depth -= 1
    if condition and then and otherwise:
        return p.Branch(inner.span, condition, then, otherwise)
    return None


def _values(
    checker: Expressions, nodes: tuple[tree.SyntaxNode, ...], span: Span, operator: str
) -> p.Values | None:
    context = checker.context
    checked = [checker.check(node) for node in nodes]
    if not context.fields_known:
        return None
    # An expression with an error counts as one value, unless it may have been several.
    given = [(e, type_) for e in checked for type_ in (spliced(e.type) if e else (None,))]
    if len(given) != len(context.fields):
        if all(checked) or len(given) > len(context.fields):
            message = (
                f"{quote(operator)} gives {count(len(given), 'value')}, "
                f"the shape has {count(len(context.fields), 'field')}."
            )
            context.report(Code.VALUE_COUNT, message, span)
        return None
    fitting = [
        _fits(context, *each, f) for each, f in zip(given, context.fields.values(), strict=True)
    ]
    items = [each for each in checked if each]
    if not all(fitting):
        return None
    return p.Values(
        span, tuple(items) if len(items) in (1, len(given)) else (several(span, items),)
    )


def _fits(context: Context, expr: p.Expr | None, type_: Type | None, field: Symbol) -> bool:
    if not (expr and type_ and field.type):
        return False
    if not is_subtype(type_, field.type):
        need = f"The field {quote(field.name)} must be {a(field.type)}"
        if type_ is expr.type:
            context.mismatch(expr, need)
        else:
            message = f"{need}, but {context.quote(expr.span)} gives it {a(type_)}."
            context.report(Code.TYPE_MISMATCH, message, expr.span)
    return is_subtype(type_, field.type)
