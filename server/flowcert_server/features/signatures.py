"""Signature help: for a call, for `flow`, and for the values of a rule, which are its fields."""

from collections.abc import Sequence

from lsprotocol import types as lsp

from flowcert_language.builtins import FLOW, FUNCTIONS, METHODS
from flowcert_language.checker.analysis import Analysis
from flowcert_language.checker.symbols import Kind
from flowcert_server.documents import Document
from flowcert_server.features.cursor import (
    Bracket,
    cursor_at,
    declared_operators,
    definitions,
    in_comment,
)
from flowcert_server.features.hover import declaration, meaning, signature
from flowcert_server.server import Server


def register(server: Server) -> None:
    @server.feature(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, lsp.SignatureHelpOptions(["(", ","], [")"]))
    def signature_help(params: lsp.SignatureHelpParams) -> lsp.SignatureHelp | None:
        document = server.document(params.text_document.uri)
        return _help_at(document, document.offset(params.position))


def _help_at(document: Document, offset: int) -> lsp.SignatureHelp | None:
    analysis = document.analysis
    cursor = cursor_at(analysis, offset)
    if cursor.in_declarations or in_comment(analysis, offset):
        return None
    inside_out = cursor.brackets[::-1]
    if call := next((each for each in inside_out if each.callee), None):
        return _call_help(document, analysis, call)
    groups = [each for each in inside_out if each.kind == "("]
    tuples = [each for each in groups if each.commas] or [
        each for each in groups if each.after.kind in ("->", "?", ":")
    ]
    if not (cursor.head and tuples):
        return None
    fields = [declaration(field) for field in definitions(analysis, Kind.FIELD)]
    label = f"{cursor.head.text} -> ({', '.join(fields)})"
    return _help(document, label, fields, "One value for each field of `curr`.", tuples[0].commas)


def _call_help(document: Document, analysis: Analysis, call: Bracket) -> lsp.SignatureHelp | None:
    name = call.after.text
    callable_ = (*definitions(analysis, Kind.FUNCTION), *declared_operators(analysis))
    own = next((each for each in callable_ if each.name == name), None)
    if own and not call.is_method:
        label = signature(analysis, own)
        parameters = [
            declaration(e) if own.kind is Kind.FUNCTION else e.name for e in own.parameters
        ]
        return _help(document, label, parameters, meaning(analysis, own), call.commas)
    if builtin := (METHODS if call.is_method else {**FUNCTIONS, FLOW.name: FLOW}).get(name):
        return _help(document, builtin.signature, builtin.parameters, builtin.meaning, call.commas)
    return None


def _help(
    document: Document, label: str, parameters: Sequence[str], markdown: str, active: int
) -> lsp.SignatureHelp:
    # Offsets, since a parameter such as `a` also occurs in a name such as `max`.
    places, at = [], document.width(label[: label.index("(") + 1])
    for parameter in parameters:
        places.append(lsp.ParameterInformation((at, at + document.width(parameter))))
        at += document.width(parameter + ", ")
    documentation = lsp.MarkupContent(lsp.MarkupKind.Markdown, markdown)
    return lsp.SignatureHelp([lsp.SignatureInformation(label, documentation, places)], 0, active)
