"""What `flowcert check` prints: compiler-style messages, verdicts, and the same as JSON."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from flowcert_engine.checking import FileCheck
from flowcert_engine.reports.model import Report, Status, Tone, Verbatim
from flowcert_engine.reports.terminal import WIDTH, wrapped
from flowcert_language.diagnostics import Code, Diagnostic, Severity
from flowcert_language.soundness.messages import diagnostics
from flowcert_language.soundness.verdicts import Rows, RuleResult, Verdict
from flowcert_language.source import Source, Span
from flowcert_language.spelling import count

if TYPE_CHECKING:
    from flowcert_engine.witness import Witness

MOST_ROWS = 40
LABEL = " " * 12


def checks_report(checks: Sequence[FileCheck], proving: bool) -> Report:
    status = _status(checks)
    title, tone = {
        Status.DONE: ("Proved" if proving else "No errors", Tone.GOOD),
        Status.FAILED: ("Not sound, or in error", Tone.BAD),
    }.get(status, ("Not proved", Tone.OPEN))
    return Report(
        title,
        tone,
        paragraphs=() if all(each.unreadable for each in checks) else (_summary(checks, proving),),
        sections=tuple(Verbatim(each.path, _file_text(each)) for each in checks),
        status=status,
        data=lambda: {"files": [*map(_file_json, checks)]},
    )


def _status(checks: Sequence[FileCheck]) -> Status:
    verdicts = {result.verdict for check in checks for result in check.rules}
    errors = {d.code for check in checks for d in check.diagnostics if d.severity is Severity.ERROR}
    if any(check.unreadable for check in checks):
        return Status.BAD_INPUT
    if errors - {Code.UNKNOWN} or Verdict.REFUTED in verdicts:
        return Status.FAILED
    return Status.UNDECIDED if errors or verdicts - {Verdict.PROVED} else Status.DONE


def _file_text(check: FileCheck) -> str:
    blocks = [
        "\n".join([*_message(check, each), *_notes(check, each)])
        for each in sorted(check.diagnostics, key=lambda each: each.span)
    ]
    for result, each in _rule_diagnostics(check):
        lines = [*_message(check, each), *_state(result), *_notes(check, each)]
        if result in check.witnesses:
            lines.append(_witness(check.path, check.witnesses[result]))
        blocks.append("\n".join(lines))
    if check.rules:
        blocks.append("\n".join([f"{check.path}:", *_verdicts(check.rules)]))
    return _printable("\n\n".join(blocks))


def _rule_diagnostics(check: FileCheck) -> list[tuple[RuleResult, Diagnostic]]:
    """An error in the shape leaves every rule unknown, and is reported once."""
    if any(each.severity is Severity.ERROR for each in check.diagnostics):
        return []
    return [(result, each) for result in check.rules for each in diagnostics(result)]


def _summary(checks: Sequence[FileCheck], proving: bool) -> str:
    severities = Counter(each.severity for check in checks for each in check.diagnostics)
    verdicts = Counter(each.verdict for check in checks for each in check.rules)
    parts = [
        count(severities[s], s.value) for s in (Severity.ERROR, Severity.WARNING) if severities[s]
    ]
    if verdicts:
        tally = ", ".join(f"{verdicts[each]} {each.value}" for each in Verdict if verdicts[each])
        parts.append(f"{count(verdicts.total(), 'rule')} ({tally})")
    elif not severities[Severity.ERROR]:
        parts.append("no errors, and no rules to prove" if proving else "no syntax or type errors")
    files = sum(not check.unreadable for check in checks)
    return f"Checked {count(files, 'file')}: {', '.join(parts)}."


def _printable(text: str) -> str:
    """A certifier's text must not steer the terminal."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)


def _place(check: FileCheck, span: Span) -> str:
    line, column = check.source.position(span.start)
    return f"{check.source.imported_name(span.start) or check.path}:{line}:{column}"


def _message(check: FileCheck, diagnostic: Diagnostic) -> Iterator[str]:
    """The first sentence stays on the first line, where editors and CI systems look for it."""
    first, *rest = re.split(r"(?<=\.) (?=[A-Z`])", diagnostic.message, maxsplit=1)
    kind = f"{diagnostic.severity.value}[{diagnostic.code.value}]"
    yield f"{_place(check, diagnostic.span)}: {kind}: {first}"
    yield from _marked(check.source, diagnostic.span)
    yield from (wrapped(f"  {each}") for each in rest)


def _marked(source: Source, span: Span) -> Iterator[str]:
    """The span's first line, cut to the terminal's width, with the span underlined."""
    number, column = source.position(span.start)
    gutter = f"{number:>4} | "
    line, start, room = (
        source.file(span.start).line(number).rstrip(),
        column - 1,
        WIDTH - len(gutter),
    )
    length = max(1, min(span.end - span.start, len(line) - start))
    if start + length > room - 3 and len(line) > room and start > 15:
        cut = min(start - 12, len(line) - room + 3)
        line, start = f"...{line[cut:]}", start - cut + 3
    yield gutter + (line if len(line) <= room else f"{line[: room - 3]}...")
    yield f"{'| ':>{len(gutter)}}{' ' * start}{'^' * max(1, min(length, room - start))}"


def _notes(check: FileCheck, diagnostic: Diagnostic) -> Iterator[str]:
    for note in diagnostic.notes:
        line, column = check.source.position(note.span.start)
        same = check.source.file(note.span.start) is check.source.file(diagnostic.span.start)
        place = f"{line}:{column}" if same else _place(check, note.span)
        yield wrapped(f"  at {place}: {note.message}").replace("\n", "\n    ")


def _state(result: RuleResult) -> Iterator[str]:
    if found := result.counterexample:
        for label, rows in (("given", found.given), ("computed", found.computed)):
            for position, line in enumerate(_folded(rows)):
                yield f"{f'  {label}:' if position == 0 else '':<{len(LABEL)}}{line}"


def _folded(rows: Rows) -> list[str]:
    """Each neuron starts a line, and its fields follow."""
    lines: list[str] = []
    owner = None
    for name, value in rows[:MOST_ROWS]:
        entry, own = f"{name} = {value}", re.sub(r"\[\D\w*'*\]$", "", name)
        if own == owner and len(f"{LABEL}{lines[-1]}, {entry}") <= WIDTH:
            lines[-1] += f", {entry}"
        else:
            lines += (each[len(LABEL) :] for each in wrapped(LABEL + entry).split("\n"))
        owner = own
    return lines + ([f"and {len(rows) - MOST_ROWS} more; see --json"] * (len(rows) > MOST_ROWS))


def _witness(certifier: str, witness: "Witness | None") -> str:
    if witness is None:
        return "  No witness: no tiny network was found that reaches such a state."
    command = shlex.join(
        ["flowcert", "bounds", certifier, str(witness.model), str(witness.property)]
    )
    return wrapped(f"  Witness: {witness.effect} To see it, run") + f"\n    {command}"


def _verdicts(results: Sequence[RuleResult]) -> Iterator[str]:
    several = len({each.transformer for each in results}) > 1
    names = [
        f"{each.transformer}.{each.operator}" if several else each.operator for each in results
    ]
    width = max(map(len, names))
    for name, each in zip(names, results, strict=True):
        time = "cached" if each.cached else f"{each.seconds:.2f} s"
        yield f"  {each.verdict.value:<9}{name:<{width}}  {time}"


def _file_json(check: FileCheck) -> dict[str, Any]:
    found = (*check.diagnostics, *(each for _, each in _rule_diagnostics(check)))
    return {
        "path": check.path,
        "error": check.unreadable,
        "diagnostics": [_diagnostic_json(check.source, each) for each in found],
        "rules": [_rule_json(check, each) for each in check.rules],
    }


def _span_json(source: Source, span: Span) -> dict[str, Any]:
    places = (*source.position(span.start), *source.position(span.end))
    file = {"path": path} if (path := source.imported_name(span.start)) else {}
    return dict(zip(("line", "column", "end_line", "end_column"), places, strict=True), **file)


def _diagnostic_json(source: Source, diagnostic: Diagnostic) -> dict[str, Any]:
    return {
        "severity": diagnostic.severity.value,
        "code": diagnostic.code.value,
        "message": diagnostic.message,
        **_span_json(source, diagnostic.span),
        "notes": [{"message": n.message, **_span_json(source, n.span)} for n in diagnostic.notes],
    }


def _rule_json(check: FileCheck, result: RuleResult) -> dict[str, Any]:
    found, witness = result.counterexample, check.witnesses.get(result)
    return {
        "transformer": result.transformer,
        "operator": result.operator,
        "verdict": result.verdict.value,
        "seconds": result.seconds,
        "cached": result.cached,
        "reason": result.reason,
        "counterexample": found and found.to_json(check.source),
        "witness": witness and witness.to_json(),
    }
