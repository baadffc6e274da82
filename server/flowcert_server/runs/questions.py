"""From a run comment to the question that the worker answers."""

import os
from pathlib import Path
from typing import Any

import flowcert
from flowcert_language.errors import InputError
from flowcert_server.documents import Document
from flowcert_server.runs import paths
from flowcert_server.runs.comments import RunComment, Word, parse_comment
from flowcert_server.runs.jobs import Question
from flowcert_server.runs.options import Kind, Option, Value

DEFAULT_SECONDS = 60.0


def question_of(document: Document, text: str) -> Question:
    """Raises InputError for a comment that cannot be run."""
    if not (comment := parse_comment(text)):
        raise InputError("This is not a run comment. Write `// certify: MODEL PROPERTY`.")
    if problems := paths.problems(document, comment):
        raise InputError(problems[0].message)
    keywords: dict[str, Any] = {}
    files = []
    for word in comment.words:
        option = comment.option(word)
        assert option
        value, keyword = _value(document, option, word), option.name.replace("-", "_")
        keywords[keyword] = [*keywords.get(keyword, ()), value] if option.repeats else value
        files += [value] if isinstance(value, Path) else []
    if _is_one_search(comment):
        keywords.setdefault("timeout", DEFAULT_SECONDS)
    return Question(
        comment.kind,
        document.uri,
        certifier_of(document),
        keywords,
        tuple(files),
        (document.path or files[0]).parent,
    )


def certifier_of(document: Document) -> flowcert.CertifierText:
    name = document.path.name if document.path else "untitled"
    return flowcert.CertifierText(document.text, name)


def named_files(document: Document, text: str) -> list[Path]:
    """What a comment names, even if it cannot be run."""
    comment = parse_comment(text)
    names = (
        [word.value for word in comment.words if paths.names_file(comment, word)] if comment else []
    )
    return [paths.resolve(document, e) for e in names if document.path or os.path.isabs(e)]  # noqa: PTH117


def _is_one_search(comment: RunComment) -> bool:
    return comment.kind is Kind.CERTIFY and not (
        comment.value("data") or comment.value("instances")
    )


def _value(document: Document, option: Option, word: Word) -> object:
    if option.names_file(word.value):
        return paths.resolve(document, word.value)
    if option.value is Value.FLAG:
        return True
    if option.value is Value.COUNT:
        return int(word.value)
    return float(word.value) if option.value is Value.POSITIVE else word.value
