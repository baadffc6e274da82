"""The language's diagnostics in the protocol's form."""

from collections.abc import Callable
from dataclasses import replace

from lsprotocol import types as lsp

from flowcert_language.diagnostics import Diagnostic, Note, Severity
from flowcert_language.source import Span
from flowcert_server.documents import Document

SEVERITIES = {
    Severity.ERROR: lsp.DiagnosticSeverity.Error,
    Severity.WARNING: lsp.DiagnosticSeverity.Warning,
    Severity.NOTE: lsp.DiagnosticSeverity.Information,
}


def shown_at(document: Document, diagnostic: Diagnostic, span: Span) -> Diagnostic:
    """One in an imported file is moved to `span`, and says where it is."""
    if document.is_local(diagnostic.span):
        return diagnostic
    message = f"In {document.place(diagnostic.span)}: {diagnostic.message}"
    notes = (Note("It is here.", diagnostic.span), *diagnostic.notes)
    return replace(diagnostic, message=message, span=span, notes=notes)


def to_protocol(
    document: Document, diagnostic: Diagnostic, locate: Callable[[Document, Span], lsp.Location]
) -> lsp.Diagnostic:
    """One in an imported file stands at the `import`."""
    diagnostic = shown_at(document, diagnostic, document.analysis.source.local(diagnostic.span))
    notes = diagnostic.notes
    related = [lsp.DiagnosticRelatedInformation(locate(document, n.span), n.message) for n in notes]
    return lsp.Diagnostic(
        range=document.range(diagnostic.span),
        message=diagnostic.message,
        severity=SEVERITIES[diagnostic.severity],
        code=diagnostic.code.value,
        source="flowcert",
        related_information=related or None,
    )
