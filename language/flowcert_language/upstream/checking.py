"""Programs that Flowcert can type and upstream cannot."""

from collections.abc import Iterator

from flowcert_language import program as p
from flowcert_language.checker.analysis import Analysis
from flowcert_language.checker.arguments import VISITED
from flowcert_language.checker.symbols import Kind
from flowcert_language.syntax import tree
from flowcert_language.types import ListType, Scalar
from flowcert_language.upstream.notation import Finding
from flowcert_language.walk import children, descendants


def refused_typing(analysis: Analysis) -> Iterator[Finding]:
    written = set(analysis.expressions)
    for expr in analysis.expressions:
        yield from _lists(expr, written)
        yield from _functions(expr)
        if isinstance(expr, p.Several):
            yield expr.span, "has several values only as the plain result of a rule."
    for span, symbol in analysis.references:
        if symbol.kind is Kind.VISITED:
            yield span, f"has no inline `{VISITED}`. Name a function of the visited neuron."
    for node in tree.descendants(*analysis.parsed.statements):
        if isinstance(node, tree.Choice) and node.in_words:
            yield node.span, "cannot prove `if ... fi`. Write `c ? a : b`."
        elif (
            isinstance(node, tree.Call) and node.name.text in ("min", "max") and node.arguments[2:]
        ):
            yield node.span, f"gives `{node.name.text}` two numbers or one list."
    if analysis.program:
        yield from _hidden_fields(analysis.program)


def _lists(expr: p.Expr, written: set[p.Expr]) -> Iterator[Finding]:
    name = expr.name if isinstance(expr, p.Primitive) else None
    if name == "concat":
        yield expr.span, "cannot use `concat`."
    if isinstance(expr, p.MetadataOf) and isinstance(expr.target.type, ListType):
        yield expr.span, "cannot read metadata from a list."
    for child in children(expr):
        if isinstance(child, p.ListOf) and child in written:
            if name not in ("min", "max"):
                yield child.span, "takes a list in brackets only in `min`, `max` and the shape."
            elif len({item.type for item in child.items}) > 1:
                yield (
                    child.span,
                    "needs a list's items to have one type, so `0.0` beside a `Float`.",
                )
        elif isinstance(child, p.ListOf) and len(child.items) == 1:
            yield child.span, "takes a lone `prev` as one neuron, never as a list."
        elif _is_list_parameter(child) and not isinstance(expr, p.FieldOf | p.Call):
            yield child.span, "can only read fields from a list that is a parameter."


def _is_list_parameter(expr: p.Expr) -> bool:
    bound_by_rule = ("prev", "prev_0", "prev_1", "curr_list")
    is_list = isinstance(expr.type, ListType)
    return isinstance(expr, p.Variable) and is_list and expr.name not in bound_by_rule


def _functions(expr: p.Expr) -> Iterator[Finding]:
    if isinstance(expr, p.Traverse) and not (expr.variable and expr.target.type is Scalar.POLY):
        yield expr.target.span, "traverses only a `PolyExp` that is a plain name."
    if isinstance(expr, p.Traverse | p.Map | p.MapList | p.ArgBest):
        callback = expr.replace if isinstance(expr, p.Traverse) else expr.function
        if not callback.function.name:
            yield callback.span, "needs the name of a function here."


def _hidden_fields(program: p.Program) -> Iterator[Finding]:
    fields = {field.name: field.type for field in program.shape.fields}
    for function in (f for f in program.functions if program.source.local(f.span) == f.span):
        hiding = {it.name for it in function.parameters if fields.get(it.name, it.type) != it.type}
        for expr in descendants(function.body) if hiding else ():
            if isinstance(expr, p.FieldOf) and expr.name in hiding:
                yield expr.span, f"lets the parameter `{expr.name}` hide the field. Rename it."
