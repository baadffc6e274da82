"""Comments that name a run, such as `// certify: nets/digits.onnx specs/seven.vnnlib`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from flowcert_language.diagnostics import Code, Diagnostic, Severity, replacement
from flowcert_language.source import Span
from flowcert_language.spelling import closest, quote
from flowcert_server.documents import Document
from flowcert_server.runs.options import (
    MODELS,
    OPERANDS,
    REQUIRED,
    USAGE,
    Kind,
    Option,
    Value,
    options_of,
)

_COMMENT = re.compile(rf"//\s*({'|'.join(kind.value for kind in Kind)}):")
# Straight or typographic quotes. A backslash is no escape, since Windows paths are full of them.
_WORD = re.compile(
    r"""(?:(?:--)?(?P<key>[A-Za-z][A-Za-z-]*)= | --(?P<dashed>[A-Za-z-]+)\s+(?=\S))?
    (?: ["\u201c](?P<double>[^"\u201d]*)(?P<close_double>["\u201d])?
      | ['\u2018](?P<single>[^'\u2019]*)(?P<close_single>['\u2019])?
      | (?P<bare>\S+) | (?(key)|(?!)) )""",
    re.VERBOSE,
)
_NAMES_FILE = re.compile(r"\.(onnx|vnnlib|csv)\b|\binstances=|--instances", re.IGNORECASE)
_FLAG = re.compile(r"(?:--)?([a-z-]+)(?!\S)")


@dataclass(frozen=True)
class Word:
    """`role` is the option's name, or what an operand is by its place, or empty for one too many.

    `span` holds the value alone, without its quotes. A flag is its own key and value.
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

    def option(self, word: Word) -> Option | None:
        return (options_of(self.kind) if word.key_span else OPERANDS).get(word.role)

    def operands_at(self, offset: int) -> list[str]:
        """What a word with no key can be there."""
        given = {each.role for each in self.words if each.span.end < offset}
        return _operands_left(self.kind, given)


def run_comments(document: Document) -> list[RunComment]:
    """A remark may well begin with `bounds:`, so those kinds count only once they name a file."""
    return [
        each
        for each in begun_comments(document)
        if each.kind in (Kind.CERTIFY, Kind.PRECONDITION) or _NAMES_FILE.search(each.text)
    ]


def begun_comments(document: Document) -> list[RunComment]:
    comments = document.analysis.parsed.comments
    found = (parse_comment(document.text[each.start : each.end], each.start) for each in comments)
    return [each for each in found if each]


def parse_comment(text: str, start: int = 0) -> RunComment | None:
    if not (opening := _COMMENT.match(text)):
        return None
    kind, words, at = Kind(opening[1]), list[Word](), opening.end()
    while match := _WORD.search(text, at):
        flag = _FLAG.match(text, match.start())
        if flag and (option := options_of(kind).get(flag[1])) and option.value is Value.FLAG:
            span, at = Span(start + flag.start(), start + flag.end()), flag.end()
            words.append(Word(flag[1], flag[1], span, span, quoted=False, closed=True))
        else:
            words.append(_word(match, start, kind, {each.role for each in words}))
            at = match.end()
    return RunComment(kind, text, Span(start, start + len(text)), tuple(words))


def _word(match: re.Match[str], start: int, kind: Kind, given: set[str]) -> Word:
    group = next((name for name in ("double", "single", "bare") if match[name] is not None), "")
    begin, end = match.span(group) if group else (match.end(), match.end())
    key = next((name for name in ("key", "dashed") if match[name]), None)
    value, quoted = match.string[begin:end], group in ("double", "single")
    return Word(
        role=match[key] if key else _operand(kind, value, given),
        value=value,
        span=Span(start + begin, start + end),
        key_span=Span(start + match.start(key), start + match.end(key)) if key else None,
        quoted=quoted,
        closed=not quoted or bool(match[f"close_{group}"]),
    )


def _operands_left(kind: Kind, given: set[str]) -> list[str]:
    left = [each for each in REQUIRED[kind] if each in OPERANDS and each not in given]
    if kind is Kind.COMPARE and "model" not in given:
        return ["baseline", "model"] if "baseline" in given else ["baseline"]
    return left[:1]


def _operand(kind: Kind, value: str, given: set[str]) -> str:
    """A comparison has any number of baselines, so there a model is told by its ending."""
    if value.startswith("--"):
        return ""
    if kind is Kind.COMPARE and "model" not in given:
        return "model" if value.lower().endswith(MODELS) else "baseline"
    return next(iter(_operands_left(kind, given)), "")


def write_comment(model: str, property: str) -> str:
    def word(path: str) -> str:
        mark = "'" if '"' in path else '"'
        return mark + path + mark if re.search(r"""[\s='"]""", path) else path

    return f"// certify: {word(model)} {word(property)}"


def spelling(text: str, option: str, value: str) -> str:
    """How advice on the run comment `text` names an option of the command line."""
    if (comment := parse_comment(text)) and (known := options_of(comment.kind).get(option)):
        return f"`{option}`" if known.value is Value.FLAG else f"`{option}={value}`"
    return f"`{f'--{option} {value}'.strip()}` (on the command line)"


def faults(comment: RunComment) -> Iterator[Diagnostic]:
    """What is wrong with the words themselves. None of it stops the file from being proved."""
    seen = set()
    for word in comment.words:
        if fault := _fault(comment, word, word.role in seen):
            yield fault
        seen.add(word.role)
    required = REQUIRED[comment.kind].items()
    if missing := [role for role, others in required if seen.isdisjoint((role, *others))]:
        message = f"This run names no {' and no '.join(missing)}. Write `{USAGE[comment.kind]}`."
        yield warning(message, comment.span)


def _fault(comment: RunComment, word: Word, repeated: bool) -> Diagnostic | None:
    names = options_of(comment.kind)
    if not word.closed:
        return warning("This quotation mark is never closed. Add the closing one.", word.span)
    if not word.role:
        if (name := word.value.removeprefix("--")) in names:
            return warning(f"`{name}` has no value. Write `{name}=` and one.", word.span)
        message = f"{quote(word.value)} is one word too many. Put a value with spaces in quotes."
        return warning(message, word.span)
    if not (option := comment.option(word)):
        meant = closest(word.role, names)
        advice = f"Did you mean `{meant}`?" if meant else "Completion lists them all."
        message = f"There is no option {quote(word.role)}. {advice}"
        return warning(message, word.key_span or word.span, meant)
    if repeated and not option.repeats:
        return warning(f"`{word.role}` is given twice. Remove one.", word.span)
    if not word.value:
        return warning(f"`{word.role}` has no value. Give one.", word.key_span or word.span)
    if not _fits(option, word):
        return warning(f"`{word.role}` takes {option.value.value}.", word.span)
    return None


def _fits(option: Option, word: Word) -> bool:
    if option.value is Value.FLAG:
        return word.span == word.key_span
    if option.value is Value.COUNT:
        return bool(re.fullmatch(r"[0-9]{1,9}", word.value))
    if option.value is Value.SETTING:
        return bool(re.fullmatch(r"[^=]+=.+", word.value))
    return option.value is not Value.POSITIVE or _is_positive(word.value)


def _is_positive(text: str) -> bool:
    try:
        return float(text) > 0
    except ValueError:
        return False


def warning(message: str, span: Span, meant: str | None = None) -> Diagnostic:
    fixes = (replacement(span, meant),) if meant else ()
    return Diagnostic(Severity.WARNING, Code.RUN_COMMENT, message, span, fixes=fixes)
