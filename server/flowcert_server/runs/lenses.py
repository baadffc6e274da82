"""The lenses that start a run, and finding a comment again after it has been edited."""

from bisect import bisect_left
from collections.abc import Iterator

from lsprotocol import types as lsp

from flowcert_language.errors import InputError
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_server.documents import Document
from flowcert_server.runs.comments import RunComment, run_comments
from flowcert_server.runs.options import Kind

TITLES = {
    Kind.CERTIFY: "Run certifier",
    Kind.PRECONDITION: "Derive precondition",
    Kind.COMPARE: "Compare",
    Kind.BOUNDS: "Bound the outputs",
    Kind.RADIUS: "Find the radii",
}


def lenses(document: Document) -> Iterator[lsp.CodeLens]:
    comments = run_comments(document)

    def lens(span: Span, comment: RunComment | None) -> lsp.CodeLens:
        command = lsp.Command(TITLES[Kind.CERTIFY], "flowcert.chooseRun", arguments=[document.uri])
        if comment:
            name, arguments = command_for(document.uri, comments, comment.text)
            command = lsp.Command(TITLES[comment.kind], name, arguments=list(arguments))
        return lsp.CodeLens(document.range(Span(span.start, span.start)), command)

    yield from (lens(comment.span, comment) for comment in comments)
    certifying = [comment for comment in comments if comment.kind is Kind.CERTIFY]
    for flow in flows(document):
        above = bisect_left(certifying, flow.span, key=lambda comment: comment.span)
        yield lens(flow.span, certifying[max(above - 1, 0)] if certifying else None)


def flows(document: Document) -> list[tree.Flow]:
    return [each for each in document.analysis.parsed.statements if isinstance(each, tree.Flow)]


def command_for(uri: str, comments: list[RunComment], text: str) -> tuple[str, tuple[str, ...]]:
    """A command that runs the comment `text` as it will be when the user clicks."""
    texts = [each.text for each in comments]
    if text not in texts:
        return "flowcert.run", (uri, text)
    return "flowcert.runComment", (uri, text, f"{texts.index(text)}/{len(texts)}")


def as_it_is_now(document: Document, text: str, place: str) -> str:
    """A lens or a button can outlive its comment's text. `place` is from `command_for`."""
    texts = [each.text for each in run_comments(document)]
    if text in texts:
        return text
    number, count = map(int, place.split("/"))
    if count != len(texts):
        raise InputError("That run's comment is gone. Click the lens above the one to run.")
    return texts[number]
