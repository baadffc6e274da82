"""Completing a run comment: its options, their values, and paths."""

from collections.abc import Iterator

from lsprotocol import types as lsp

from flowcert_language.checker.symbols import Kind
from flowcert_language.source import Span
from flowcert_server.documents import Document
from flowcert_server.features.cursor import definitions
from flowcert_server.runs import paths
from flowcert_server.runs.comments import RunComment, Word, begun_comments
from flowcert_server.runs.options import OPERANDS, Option, Value, options_of

ItemKind = lsp.CompletionItemKind


def completions(document: Document, offset: int) -> Iterator[lsp.CompletionItem]:
    for comment in begun_comments(document):
        if comment.span.start + comment.text.index(":") < offset <= comment.span.end:
            yield from _Completer(document, comment, offset).items()


class _Completer:
    def __init__(self, document: Document, comment: RunComment, offset: int) -> None:
        self._document, self._comment, self._offset = document, comment, offset
        here = (each for each in comment.words if each.span.start <= offset <= each.span.end)
        self._word: Word | None = next(here, None)
        self._start = self._word.span.start if self._word else offset
        self._typed = document.text[self._start : offset].replace("\\", "/")

    def items(self) -> Iterator[lsp.CompletionItem]:
        comment, word = self._comment, self._word
        if word and word.key_span and word.key_span != word.span:
            if option := comment.option(word):
                yield from self._values(option)
            return
        for role in comment.operands_at(self._start):
            yield from self._values(OPERANDS[role])
        if "/" not in self._typed and not (word and word.quoted):
            yield from self._options()

    def _options(self) -> Iterator[lsp.CompletionItem]:
        given = {each.role for each in self._comment.words if each is not self._word}
        dashes = "--" * self._typed.startswith("-")
        for option in options_of(self._comment.kind).values():
            if option.repeats or option.name not in given:
                label = option.name + "=" * (option.value is not Value.FLAG)
                item = self._item(label, dashes + label, self._start, ItemKind.Property)
                item.detail, item.sort_text = option.meaning, f"~{label}"  # After the files.
                yield item

    def _values(self, option: Option) -> Iterator[lsp.CompletionItem]:
        folder = self._typed[: self._typed.rfind("/") + 1]
        choices = option.choices
        if option.value is Value.SETTING:
            constants = definitions(self._document.analysis, Kind.CONSTANT)
            choices = tuple(f"{each.name}=" for each in constants)
        for choice in () if folder else choices:
            yield self._item(choice, choice, self._start, ItemKind.Value)
        for name in (
            paths.listing(self._document, folder, option.suffixes) if option.suffixes else ()
        ):
            kind = ItemKind.Folder if name.endswith("/") else ItemKind.File
            if " " in name and not (self._word and self._word.quoted):
                yield self._item(name, f'"{folder}{name}"', self._start, kind)
            else:
                yield self._item(name, name, self._start + len(folder), kind)

    def _item(self, label: str, text: str, start: int, kind: ItemKind) -> lsp.CompletionItem:
        edit = lsp.TextEdit(self._document.range(Span(start, self._offset)), text)
        return lsp.CompletionItem(label, kind=kind, text_edit=edit, filter_text=text)
