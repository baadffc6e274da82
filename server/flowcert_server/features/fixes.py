"""Quick fixes: those that diagnostics carry, and the skeleton of a missing rule."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial

from lsprotocol import types as lsp

from flowcert_language.checker.fixes import safe_fixes
from flowcert_language.checker.symbols import Kind, Symbol
from flowcert_language.diagnostics import Diagnostic, Fix
from flowcert_language.operators import Operator
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_language.types import Scalar
from flowcert_server.diagnostics import to_protocol
from flowcert_server.documents import Document
from flowcert_server.features.cursor import declared_operators, definitions
from flowcert_server.server import Server


def register(server: Server) -> None:
    server.action_providers += (partial(_diagnostic_fixes, server), _missing_rules)


def _touches(first: Span, second: Span) -> bool:
    return first.start <= second.end and second.start <= first.end


def _action(document: Document, fix: Fix) -> lsp.CodeAction:
    edit = lsp.WorkspaceEdit({document.uri: [lsp.TextEdit(document.range(fix.span), fix.text)]})
    return lsp.CodeAction(fix.title, lsp.CodeActionKind.QuickFix, edit=edit)


def _diagnostic_fixes(server: Server, document: Document, span: Span) -> Iterator[lsp.CodeAction]:
    for diagnostic in server.diagnostics(document):
        places = (diagnostic.span, *(each.span for each in diagnostic.fixes))
        if any(_touches(span, each) for each in places):
            for fix in _safe_fixes(document, diagnostic):
                action = _action(document, fix)
                action.diagnostics = [to_protocol(document, diagnostic, server.locate)]
                action.is_preferred = True
                yield action


@lru_cache(4)  # An editor asks again at each move of the cursor.
def _safe_fixes(document: Document, diagnostic: Diagnostic) -> list[Fix]:
    return safe_fixes(
        document.analysis, diagnostic, lambda text: replace(document, text=text).analysis
    )


def _missing_rules(document: Document, span: Span) -> Iterator[lsp.CodeAction]:
    """On a transformer's first line, each operator of its direction that has no rule yet."""
    operators, errors = document.analysis.operators, document.analysis.parsed.errors
    for node in document.analysis.parsed.statements:
        if not isinstance(node, tree.Transformer):
            continue
        header = Span(node.span.start, node.name.span.end)
        if not (_touches(span, header) and document.text.endswith("}", 0, node.span.end)):
            continue
        if any(_touches(each.span, node.span) for each in errors):
            continue
        present = {rule.name.text for rule in node.rules}
        directions = {bool(operators[name].reverses) for name in present & operators.keys()}
        fields = definitions(document.analysis, Kind.FIELD)
        declared = {each.name for each in declared_operators(document.analysis)}
        for operator in sorted(operators.values(), key=lambda each: each.name not in declared):
            if operator.name not in present and bool(operator.reverses) in (directions or {False}):
                yield _action(document, _skeleton(document, node, operator, fields))


def _skeleton(
    document: Document, node: tree.Transformer, operator: Operator, fields: list[Symbol]
) -> Fix:
    source, ending = document.source, document.line_ending
    values = ", ".join(_placeholder(field, operator) for field in fields) or "0"
    rule = f"    {operator.name} -> ({values});  // {operator.fact}{ending}"
    line, column = source.position(node.span.end - 1)
    brace_starts_line = not source.line(line)[: column - 1].strip()
    at = node.span.end - column if brace_starts_line else node.span.end - 1
    title = f"Add a rule for `{operator.name}`"
    return Fix(title, Span(at, at), rule if brace_starts_line else ending + rule)


def _placeholder(field: Symbol, operator: Operator) -> str:
    if operator.reverses:
        return f"curr[{field.name}]"
    return "true" if field.type in (Scalar.BOOL, Scalar.CT) else "0"
