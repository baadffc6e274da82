"""The language's diagnostics in the protocol's form."""

from collections.abc import Callable

from lsprotocol import types as lsp

from flowcert_language.diagnostics import Diagnostic, Note, Severity
from flowcert_language.source import Span
from flowcert_server.documents import Document

SEVERITIES = {
    Severity.ERROR: lsp.DiagnosticSeverity.Error,
    Severity.WARNING: lsp.DiagnosticSeverity.Warning,
    Severity.NOTE: lsp.DiagnosticSeverity.Information,
}


def to_protocol(
    document: Document, diagnostic: Diagnostic, locate: Callable[[Document, Span], lsp.Location]
) -> lsp.Diagnostic:
    """One in an imported file stands at the `import`, and says where it is."""
    message, notes = diagnostic.message, diagnostic.notes
    if not document.is_local(diagnostic.span):
        file = document.analysis.source.file(diagnostic.span.start)
        place = f"{file.path and file.path.name}:{file.position(diagnostic.span.start)[0]}"
        message, notes = f"In {place}: {message}", (Note("It is here.", diagnostic.span), *notes)
    related = [lsp.DiagnosticRelatedInformation(locate(document, n.span), n.message) for n in notes]
    return lsp.Diagnostic(
        range=document.range(diagnostic.span),
        message=message,
        severity=SEVERITIES[diagnostic.severity],
        code=diagnostic.code.value,
        source="flowcert",
        related_information=related or None,
    )
