"""What has been proved of a file, filed by what each verdict depends on and not by its place.

So a verdict follows its rule through edits elsewhere, and no edit can leave one on other text.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from flowcert_language.diagnostics import Diagnostic, Note
from flowcert_language.program import Program, Rule
from flowcert_language.soundness.keys import Outline, outline
from flowcert_language.soundness.verdicts import RuleResult, Verdict
from flowcert_language.source import Span
from flowcert_language.syntax import tree
from flowcert_server.documents import Document
from flowcert_server.proofs.places import place_of


@dataclass(frozen=True)
class RuleState:
    """`span` is where the file shows it. There is no `rule` while the file has an error."""

    transformer: str
    operator: str
    span: Span
    rule: Rule | None = None
    result: RuleResult | None = None
    checking: bool = False

    @property
    def name(self) -> str:
        if self.result:
            return self.result.verdict.value
        return "checking" if self.checking else "stale"

    @property
    def is_inherited(self) -> bool:
        return self.rule is not None and self.rule.name_span != self.span


class Knowledge:
    def __init__(self) -> None:
        self.checking: set[str] = set()
        self._results: dict[tuple[str, str], tuple[Outline, RuleResult]] = {}
        self._shape: tuple[Outline, tuple[Diagnostic, ...]] | None = None
        self._program: Program | None = None
        self._outlines: dict[tuple[object, ...], Outline] = {}

    def outline(self, program: Program, rule: Rule) -> Outline:
        """An import that has not changed keeps its rules' bodies, and so their outlines."""

        def identity(rule: Rule) -> tuple[object, ...]:
            return program.shape, rule.body, rule.rereads

        if program is not self._program:
            kept = self._outlines.keys() & map(identity, program.rules)
            self._program, self._outlines = program, {key: self._outlines[key] for key in kept}
        if identity(rule) not in self._outlines:
            self._outlines[identity(rule)] = outline(program.shape, rule)
        return self._outlines[identity(rule)]

    def begin(self, program: Program, rules: list[Rule]) -> None:
        self.checking = {self.outline(program, rule).key for rule in rules}
        kept = {_name(rule) for rule in program.rules} - {_name(rule) for rule in rules}
        self._results = {name: known for name, known in self._results.items() if name in kept}

    def learn(self, proved: Outline, result: RuleResult) -> None:
        self.checking.discard(proved.key)
        self._results[result.transformer, result.operator] = proved, result

    def learn_shape(self, program: Program, errors: tuple[Diagnostic, ...]) -> None:
        self._shape = (outline(program.shape), errors) if errors else None

    def result(self, program: Program, rule: Rule) -> RuleResult | None:
        if _name(rule) not in self._results:
            return None
        (then, result), now = self._results[_name(rule)], self.outline(program, rule)
        return _moved(result, _places(then, now)) if then.key == now.key else None

    def state(self, document: Document, rule: Rule) -> RuleState:
        program = document.analysis.program
        assert program
        checking = bool(self.checking) and self.outline(program, rule).key in self.checking
        result = self.result(program, rule)
        return RuleState(*_name(rule), place_of(document, rule), rule, result, checking)

    def states(self, document: Document) -> list[RuleState]:
        if program := document.analysis.program:
            return [self.state(document, rule) for rule in program.rules]
        statements = document.analysis.parsed.statements
        transformers = (each for each in statements if isinstance(each, tree.Transformer))
        return [
            RuleState(each.name.text, r.name.text, r.name.span)
            for each in transformers
            for r in each.rules
        ]

    def failures(self, document: Document) -> list[RuleState]:
        """The rules with a verdict other than proved, found without a look at the rest."""
        names = {n for n, (_, r) in self._results.items() if r.verdict is not Verdict.PROVED}
        rules = document.analysis.program.rules if document.analysis.program else ()
        states = (self.state(document, rule) for rule in rules if _name(rule) in names)
        return [state for state in states if state.result]

    def shape_errors(self, program: Program) -> list[Diagnostic]:
        if not self._shape:
            return []
        (then, errors), now = self._shape, outline(program.shape)
        if then.key != now.key:
            return []
        places = _places(then, now)
        return [replace(each, span=places.get(each.span, program.shape.span)) for each in errors]


def _name(rule: Rule) -> tuple[str, str]:
    return rule.transformer, rule.operator.name


def _places(then: Outline, now: Outline) -> dict[Span, Span]:
    return dict(zip(then.spans, now.spans, strict=True))


def _moved(result: RuleResult, places: Mapping[Span, Span]) -> RuleResult:
    def notes(old: tuple[Note, ...]) -> tuple[Note, ...]:
        return tuple(Note(note.message, places[note.span]) for note in old)

    if found := result.counterexample:
        found = replace(
            found,
            span=places[found.span],
            broken=found.broken and places[found.broken],
            branches=notes(found.branches),
            calls=notes(found.calls),
        )
    return replace(result, span=places[result.span], counterexample=found)
