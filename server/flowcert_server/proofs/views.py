"""A rule's state as diagnostics, a lens, a hint, a hover and a report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from lsprotocol import types as lsp

from flowcert.reports import Picture, Report, Section, Table, Tone, data_uri
from flowcert_language.diagnostics import Diagnostic
from flowcert_language.program import Program
from flowcert_language.soundness import messages
from flowcert_language.soundness.plot import rule_plot
from flowcert_language.soundness.verdicts import Counterexample, Verdict
from flowcert_language.source import Span
from flowcert_server import markdown
from flowcert_server.diagnostics import shown_at
from flowcert_server.documents import Document
from flowcert_server.proofs.drawing import draw
from flowcert_server.proofs.knowledge import RuleState

TONES = {Verdict.PROVED: Tone.GOOD, Verdict.REFUTED: Tone.BAD}
LONGEST_HINT = 43


def diagnostics(document: Document, state: RuleState, graphical: bool) -> list[Diagnostic]:
    """VS Code shows notes above the hover, where they would push the plot out of view.

    Another client may show nothing but the message, so there it holds the values.
    """
    if not (result := state.result):
        return []
    found = messages.diagnostics(result)
    rows = result.counterexample.given if result.counterexample else ()
    values = f"\nGiven {', '.join(map(' = '.join, rows))}." if rows else ""
    worded = (
        replace(each, notes=()) if graphical else replace(each, message=each.message + values)
        for each in found
    )
    return [shown_at(document, each, state.span) for each in worded]


def squiggle(document: Document, state: RuleState) -> Span:
    """The expression to blame, or the rule's own place if that is in another file."""
    return (
        state.result.span if state.result and document.is_local(state.result.span) else state.span
    )


def lenses(document: Document, states: list[RuleState]) -> Iterator[lsp.CodeLens]:
    """One for each rule. Those that a transformer inherits share one, unless they have failed."""

    def lens(title: str, state: RuleState, operator: str) -> lsp.CodeLens:
        names = [document.uri, state.transformer, operator]
        command = lsp.Command(title, "flowcert.explain", arguments=names)
        return lsp.CodeLens(document.range(state.span), command)

    inherited: dict[str, list[RuleState]] = {}
    for state in states:
        if state.is_inherited:
            inherited.setdefault(state.transformer, []).append(state)
        if not state.is_inherited or (state.result and state.name != "proved"):
            title = f"{state.operator} {state.name}"
            if state.name == "stale":
                title += ": save to prove" if state.rule else ": the file has an error"
            yield lens(title, state, state.operator)
    for group in inherited.values():
        yield lens(f"Inherited rules: {_tally(group)}", group[0], "")


def hint(document: Document, state: RuleState) -> lsp.InlayHint | None:
    found = state.result and state.result.counterexample
    if not found:
        return None
    label = _first_values(found) or found.hint
    position = document.position(document.line_end(squiggle(document, state).end))
    return lsp.InlayHint(position, label, tooltip=found.hint, padding_left=True)


def _first_values(found: Counterexample) -> str:
    """As many of the state's values as a hint has room for."""
    values = ["=".join(row) for row in found.given[:LONGEST_HINT]]
    for count in range(len(values), 0, -1):
        label = ", ".join(values[:count] + ["..."] * (count < len(found.given)))
        if len(label) <= LONGEST_HINT:
            return label
    return ""


def explanation(program: Program, state: RuleState, graphical: bool, on_squiggle: bool) -> str:
    """In Markdown. VS Code's hover is low and wide, and starts with a squiggle's own message."""
    headline = f"**{state.operator} {state.name}.** {markdown.prose(_meaning(state))}"
    picture = _picture(program, state) if graphical else None
    plot = f"![{markdown.plain(picture.note)}]({picture.source})" if picture else ""
    if not (found := state.result and state.result.counterexample):
        return f"{headline}\n\n{plot}".strip()
    table = _markdown_table(found, unbroken=graphical)
    steps = "; ".join(each.message for each in (*found.branches, *found.calls))
    parts = (
        "" if graphical and on_squiggle else headline,
        markdown.beside(table, plot) if plot else table,
        steps and markdown.prose(f"On the way: {steps}."),
    )
    return "\n\n".join(filter(None, parts))


def summary(document: Document, states: list[RuleState]) -> Report:
    """Of the rules that a transformer inherits."""
    names = {each.name for each in states}
    tone = Tone.BAD if "refuted" in names else Tone.GOOD if names == {"proved"} else Tone.OPEN
    rows = tuple(
        (each.operator, each.name, document.place(each.rule.name_span))
        for each in sorted(states, key=lambda each: each.name == "proved")
        if each.rule
    )
    table = Table("Rules", "", ("Operator", "State", "Written at"), rows)
    subject = f"The rules that {states[0].transformer} inherits"
    return Report(_tally(states), tone, subject, sections=(table,))


def _tally(states: list[RuleState]) -> str:
    counts = Counter(each.name for each in states)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def report(document: Document, state: RuleState) -> Report:
    program = document.analysis.program
    assert program
    sections: list[Section] = []
    if picture := _picture(program, state):
        sections.append(picture)
    if state.result and (found := state.result.counterexample):
        sections.append(Table("Counterexample", "", (), found.rows))
        if steps := _steps(document, found):
            sections.append(Table("How the rule gets there", "", (), steps))
    tone = TONES.get(state.result.verdict, Tone.OPEN) if state.result else Tone.OPEN
    subject = f"The {state.operator} rule" + (f" of {state.rule.transformer}" if state.rule else "")
    return Report(state.name.capitalize(), tone, subject, (_meaning(state),), tuple(sections))


def _steps(document: Document, found: Counterexample) -> tuple[tuple[str, str], ...]:
    return tuple(
        (document.place(each.span), each.message.replace("`", ""))
        for each in (*found.branches, *found.calls)
    )


def _meaning(state: RuleState) -> str:
    if not (result := state.result):
        return "The prover is at work on it." if state.checking else "Save to prove this text."
    if result.counterexample:
        return result.counterexample.summary
    if result.verdict is Verdict.PROVED:
        return "It is sound for every fan-in, depth and weight, over the reals."
    return f"It is not proved: {(result.reason or result.verdict.value).rstrip('.')}."


def _picture(program: Program, state: RuleState) -> Picture | None:
    if not state.rule or not state.result:
        return None
    plot = rule_plot(program, state.rule, state.result.counterexample)
    if not plot or not (svg := draw(plot, state.operator)):
        return None
    which = "the counterexample's" if plot.escape else "one example of an"
    note = f"The true function and the rule's bounds, over {which} input range."
    return Picture("Bounds", note, data_uri("image/svg+xml", svg.encode()))


def _markdown_table(found: Counterexample, unbroken: bool) -> str:
    """The state beside what the rule makes of it. A plot beside it would squeeze its lines."""

    def cell(rows: tuple[tuple[str, str], ...], i: int) -> str:
        text = markdown.code(" = ".join(rows[i])).replace("|", "\\|") if i < len(rows) else ""
        is_short = unbroken and len(text) <= LONGEST_HINT
        return text.replace(" ", "\N{NO-BREAK SPACE}") if is_short else text

    lines = range(max(len(found.given), len(found.computed)))
    rows = (f"| {cell(found.given, i)} | {cell(found.computed, i)} |" for i in lines)
    return "\n".join(("| Given | The rule gives |", "|:--|:--|", *rows))
