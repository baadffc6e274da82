"""Answers cut down to what a client has said that it understands.

Features write the richest form that LSP 3.17 has, and need not know who is asking.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

from lsprotocol import types as lsp

from flowcert_server import markdown

APPLY_EDIT = "flowcert.applyEdit"
Documentation = str | lsp.MarkupContent | None


def _capability(client: lsp.ClientCapabilities, path: str) -> Any:
    return reduce(lambda part, name: part and getattr(part, name), path.split("."), client)


def supports(client: lsp.ClientCapabilities, feature: str) -> Any:
    """A capability under `textDocument`, or None."""
    return _capability(client, f"text_document.{feature}")


def adapted(client: lsp.ClientCapabilities, method: str, params: Any, result: Any) -> Any:
    if not result:
        return result
    if method == lsp.TEXT_DOCUMENT_HOVER:
        result.contents = _readable(result.contents, supports(client, "hover.content_format"))
    elif method == lsp.TEXT_DOCUMENT_COMPLETION:
        for item in result:
            _adapt_completion(client, item)
    elif method == lsp.TEXT_DOCUMENT_SIGNATURE_HELP:
        for signature in result.signatures:
            _adapt_signature(client, signature)
    elif method == lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL:
        return _symbols(client, params.text_document.uri, result)
    elif method == lsp.TEXT_DOCUMENT_CODE_ACTION:
        return _actions(client, params.context.only, result)
    return result


def _readable(text: Documentation, formats: Sequence[lsp.MarkupKind] | None) -> Documentation:
    if isinstance(text, lsp.MarkupContent) and text.kind not in (formats or ()):
        return lsp.MarkupContent(lsp.MarkupKind.PlainText, markdown.as_text(text.value))
    return text


def _adapt_completion(client: lsp.ClientCapabilities, item: lsp.CompletionItem) -> None:
    formats = supports(client, "completion.completion_item.documentation_format")
    item.documentation = _readable(item.documentation, formats)
    # A client that lists kinds must put up with any other. One that does not knows the first 18.
    is_recent = item.kind and item.kind > lsp.CompletionItemKind.Reference
    if is_recent and not supports(client, "completion.completion_item_kind.value_set"):
        item.kind = None


def _adapt_signature(client: lsp.ClientCapabilities, signature: lsp.SignatureInformation) -> None:
    feature = "signature_help.signature_information"
    formats = supports(client, f"{feature}.documentation_format")
    signature.documentation = _readable(signature.documentation, formats)
    if not supports(client, f"{feature}.parameter_information.label_offset_support"):
        for parameter in signature.parameters or ():
            if isinstance(parameter.label, tuple):
                parameter.label = signature.label[slice(*parameter.label)]


def _symbols(
    client: lsp.ClientCapabilities, uri: str, tree: Sequence[lsp.DocumentSymbol]
) -> Sequence[lsp.DocumentSymbol | lsp.SymbolInformation]:
    any_kind = supports(client, "document_symbol.symbol_kind.value_set")

    def walk(
        symbols: Sequence[lsp.DocumentSymbol], parent: str | None
    ) -> Iterator[lsp.SymbolInformation]:
        for each in symbols:
            if each.kind > lsp.SymbolKind.Array and not any_kind:
                each.kind = lsp.SymbolKind.Class
            place = lsp.Location(uri, each.range)
            yield lsp.SymbolInformation(place, each.name, each.kind, container_name=parent)
            yield from walk(each.children or (), each.name)

    flat = list(walk(tree, None))
    return (
        tree if supports(client, "document_symbol.hierarchical_document_symbol_support") else flat
    )


def _actions(
    client: lsp.ClientCapabilities, only: Sequence[str] | None, actions: Sequence[lsp.CodeAction]
) -> Sequence[lsp.CodeAction | lsp.Command]:
    def is_wanted(kind: str) -> bool:
        return not only or any(not each or f"{kind}.".startswith(each + ".") for each in only)

    wanted = [each for each in actions if is_wanted(getattr(each.kind, "value", each.kind) or "")]
    if supports(client, "code_action.code_action_literal_support"):
        return wanted
    if not _capability(client, "workspace.apply_edit"):
        return []
    return [lsp.Command(each.title, APPLY_EDIT, arguments=[each.edit]) for each in wanted]
