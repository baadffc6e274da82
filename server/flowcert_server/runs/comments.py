"""Comments that name a run, such as `// certify: nets/digits.onnx specs/seven.vnnlib`."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from flowcert_language.diagnostics import Code, Diagnostic, Severity, replacement
from flowcert_language.source import Span
from flowcert_language.spelling import closest, listing, quote
from flowcert_server.documents import Document

_COMMENT = re.compile(r"//\s*(certify|precondition):")
# Straight or typographic quotes. A backslash is no escape, since Windows paths are full of them.
_WORD = re.compile(
    r"""(?:(?P<key>[A-Za-z]+)=)?
    (?: ["\u201c](?P<double>[^"\u201d]*)(?P<close_double>["\u201d])?
      | ['\u2018](?P<single>[^'\u2019]*)(?P<close_single>['\u2019])?
      | (?P<bare>\S+) | (?(key)|(?!)) )""",
    re.VERBOSE,
)


class Kind(Enum):
    CERTIFY = "certify"
    PRECONDITION = "precondition"


OPERANDS = {Kind.CERTIFY: ("model", "property"), Kind.PRECONDITION: ("model",)}
OPTIONS = {Kind.CERTIFY: ("timeout",), Kind.PRECONDITION: ("input", "post", "within", "epsilon")}
USAGE = {
    Kind.CERTIFY: "// certify: MODEL PROPERTY",
    Kind.PRECONDITION: '// precondition: MODEL input=1,2 post="Y_0 > 0"',
}


@dataclass(frozen=True)
class Word:
    """`role` is the option's name, or what an operand is by its place, or empty for one too many.

    `span` holds the value alone, without its quotes.
    """

    role: str
    value: str
    span: Span
    key_span: Span | None
    quoted: bool
    closed: bool


@dataclass(frozen=True)
class RunComment:
    kind: Kind
    text: str
    span: Span
    words: tuple[Word, ...]

    def values(self, role: str) -> list[str]:
        return [word.value for word in self.words if word.role == role]

    def value(self, role: str) -> str | None:
        return next(iter(self.values(role)), None)


def run_comments(document: Document) -> list[RunComment]:
    comments = document.analysis.parsed.comments
    found = (parse_comment(document.text[each.start : each.end], each.start) for each in comments)
    return [each for each in found if each]


def parse_comment(text: str, start: int = 0) -> RunComment | None:
    if not (opening := _COMMENT.match(text)):
        return None
    kind, words = Kind(opening[1]), []
    operands = iter(OPERANDS[kind])
    for match in _WORD.finditer(text, opening.end()):
        group = next((name for name in ("double", "single", "bare") if match[name] is not None), "")
        begin, end = match.span(group) if group else (match.end(), match.end())
        quoted = group in ("double", "single")
        key_span = Span(start + match.start("key"), start + match.end("key"))
        words.append(
            Word(
                role=match["key"] or next(operands, ""),
                value=text[begin:end],
                span=Span(start + begin, start + end),
                key_span=key_span if match["key"] else None,
                quoted=quoted,
                closed=not quoted or bool(match[f"close_{group}"]),
            )
        )
    return RunComment(kind, text, Span(start, start + len(text)), tuple(words))


def write_comment(model: str, property: str) -> str:
    def word(path: str) -> str:
        mark = "'" if '"' in path else '"'
        return mark + path + mark if re.search(r"""[\s='"]""", path) else path

    return f"// certify: {word(model)} {word(property)}"


def spelling(text: str, option: str, value: str) -> str:
    """How advice on the run comment `text` names an option of the command line."""
    if (comment := parse_comment(text)) and option in OPTIONS[comment.kind]:
        return f"`{option}={value}`"
    return f"`{f'--{option} {value}'.strip()}` (on the command line)"


def faults(comment: RunComment) -> Iterator[Diagnostic]:
    """What is wrong with the words themselves. None of it stops the file from being proved."""
    seen = set()
    for word in comment.words:
        if fault := _fault(comment.kind, word, word.role in seen):
            yield fault
        seen.add(word.role)
    required = OPERANDS[comment.kind] + (("input",) if comment.kind is Kind.PRECONDITION else ())
    if missing := [role for role in required if role not in seen]:
        message = f"This run names no {' and no '.join(missing)}. Write `{USAGE[comment.kind]}`."
        yield warning(message, comment.span)


def _fault(kind: Kind, word: Word, repeated: bool) -> Diagnostic | None:
    if not word.closed:
        return warning("This quotation mark is never closed. Add the closing one.", word.span)
    if not word.role:
        message = f"{quote(word.value)} is one word too many. Put a value with spaces in quotes."
        return warning(message, word.span)
    if word.key_span and word.role not in OPTIONS[kind]:
        message = f"There is no option {quote(word.role)}. Use {listing(OPTIONS[kind], 'or')}."
        return warning(message, word.key_span, closest(word.role, OPTIONS[kind]))
    if repeated and word.role != "post":
        return warning(f"`{word.role}` is given twice. Remove one.", word.span)
    if not word.value:
        return warning(f"`{word.role}` has no value. Give one.", word.key_span or word.span)
    if word.role in ("timeout", "epsilon") and not _is_positive(word.value):
        return warning(f"`{word.role}` must be a positive number, such as 0.5.", word.span)
    return None


def _is_positive(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False


def warning(message: str, span: Span, meant: str | None = None) -> Diagnostic:
    fixes = (replacement(span, meant),) if meant else ()
    return Diagnostic(Severity.WARNING, Code.RUN_COMMENT, message, span, fixes=fixes)
