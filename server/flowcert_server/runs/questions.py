"""From a run comment to the question that the worker answers."""

import os
from pathlib import Path
from typing import Any

import flowcert
from flowcert_language.errors import InputError
from flowcert_server.documents import Document
from flowcert_server.runs import paths
from flowcert_server.runs.comments import Word, parse_comment
from flowcert_server.runs.jobs import Question
from flowcert_server.runs.options import OTHER_JOBS, Option, Value

DEFAULT_SECONDS = 60.0


def question_of(document: Document, text: str) -> Question:
    """Raises InputError for a comment that cannot be run."""
    if not (comment := parse_comment(text)):
        raise InputError("This is not a run comment. Write `// certify: MODEL PROPERTY`.")
    if problems := paths.problems(document, comment):
        raise InputError(problems[0].message)
    keywords: dict[str, Any] = {}
    for word in comment.words:
        option = comment.option(word)
        assert option
        value, keyword = _value(document, option, word), option.name.replace("-", "_")
        keywords[keyword] = [*keywords.get(keyword, ()), value] if option.repeats else value
    others = OTHER_JOBS.get(comment.kind, {})
    chosen = [each for each in others if each in keywords]
    if len(chosen) > 1:
        raise InputError(f"`{chosen[0]}` and `{chosen[1]}` are separate runs. Remove one.")
    job = others[chosen[0]] if chosen else comment.kind.value
    if job == "certify":
        keywords.setdefault("timeout", DEFAULT_SECONDS)
    files = named_files(document, text)
    folder = (document.path or files[0]).parent
    selector = chosen[0] if chosen else None
    certifier = certifier_of(document)
    return Question(comment.kind, job, selector, document.uri, certifier, keywords, files, folder)


def certifier_of(document: Document) -> flowcert.CertifierText:
    name = document.path.name if document.path else "untitled"
    return flowcert.CertifierText(document.text, name, document.path, document.buffers)


def named_files(document: Document, text: str) -> tuple[Path, ...]:
    """What a comment names for its run to read, even if it cannot be run."""
    comment = parse_comment(text)
    names = [e.value for e in comment.words if paths.names_file(comment, e)] if comment else []
    known = (name for name in names if document.path or os.path.isabs(paths.as_typed(name)))  # noqa: PTH117
    return tuple(paths.resolve(document, name) for name in known)


def _value(document: Document, option: Option, word: Word) -> object:
    """A path stays as short as it was typed, since the run starts in the document's folder."""
    if option.names_file(word.value) or option.value is Value.OUTPUT:
        paths.resolve(document, word.value)
        path = paths.as_typed(word.value)
        return str(path) if option.value is Value.FILE_OR_TEXT else path
    if option.value is Value.FLAG:
        return True
    if option.value is Value.COUNT:
        return int(word.value)
    return float(word.value) if option.value is Value.POSITIVE else word.value
