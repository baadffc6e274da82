"""Where a file shows a rule that another file holds."""

from flowcert_language.program import Rule
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_server.documents import Document


def place_of(document: Document, rule: Rule) -> Span:
    """The operator's name, or else the name after `extends`, or in the flow that runs the rule."""
    for node in document.analysis.parsed.statements:
        if isinstance(node, tree.Transformer) and node.name.text == rule.transformer:
            is_own = node.span.start <= rule.span.start < node.span.end
            return rule.name_span if is_own else (node.base or node.name).span
    for node in document.analysis.parsed.statements:
        name = node.arguments[-1] if isinstance(node, tree.Flow) else None
        if isinstance(name, tree.Name) and name.text == rule.transformer:
            return name.span
    raise LookupError(f"nothing brings the transformer {rule.transformer}")
