"""What the prover says of a rule."""

from dataclasses import dataclass
from enum import Enum

from flowcert_language.diagnostics import Note
from flowcert_language.interpreter.state import State
from flowcert_language.program import Rule
from flowcert_language.source import Source, Span

Rows = tuple[tuple[str, str], ...]


class Verdict(Enum):
    PROVED = "proved"
    BOUNDED = "bounded"
    REFUTED = "refuted"
    UNKNOWN = "unknown"


class Fault(Enum):
    """What a counterexample breaks."""

    CONJUNCT = "conjunct"
    INVARIANT_ENTRY = "invariant-entry"
    INVARIANT_STEP = "invariant-step"
    DIVISION = "division-by-zero"
    ROOT = "negative-root"
    LOGARITHM = "logarithm-domain"
    EMPTY_LIST = "empty-list"
    EMPTY_RANGE = "empty-range"
    UNSET_FIELD = "unset-field"


@dataclass(frozen=True)
class Counterexample:
    """A replayed state, explained in the program's own names.

    `span` is the expression to blame, `summary` a sentence and `hint` a few words. `given` is the
    state and `computed` the new fields, as names and values. `branches` are the conditions on the
    way, and `calls` lead from the rule to `span`. `broken` is the conjunct or the invariant, and
    `gap` is how far it is off, where that is a number.
    """

    fault: Fault
    span: Span
    summary: str
    hint: str
    given: Rows
    computed: Rows
    branches: tuple[Note, ...]
    calls: tuple[Note, ...]
    broken: Span | None
    gap: str | None
    state: State

    @property
    def rows(self) -> Rows:
        return self.given + self.computed

    def to_json(self, source: Source) -> dict[str, object]:
        def place(span: Span) -> dict[str, object]:
            line, column = source.position(span.start)
            file = {"path": path} if (path := source.imported_name(span.start)) else {}
            return {"text": source.excerpt(span), "line": line, "column": column, **file}

        return {
            "fault": self.fault.value,
            "summary": self.summary,
            "state": dict(self.given),
            "computed": dict(self.computed),
            "broken": place(self.broken) if self.broken else None,
            "gap": self.gap,
            "blame": place(self.span),
            "branches": [{"message": n.message, **place(n.span)} for n in self.branches],
            "calls": [{"message": n.message, **place(n.span)} for n in self.calls],
        }


@dataclass(frozen=True)
class RuleResult:
    """`span` is the operator's name in the rule, or the place that `reason` speaks of.

    A `transient` result, such as a time-out, may differ at the next try. It is cached only if it
    has a `limit`: the seconds that proved too few.
    """

    transformer: str
    operator: str
    span: Span
    verdict: Verdict
    seconds: float = 0.0
    reason: str | None = None
    counterexample: Counterexample | None = None
    transient: bool = False
    cached: bool = False
    limit: float | None = None

    @classmethod
    def of(
        cls,
        rule: Rule,
        verdict: Verdict,
        seconds: float = 0.0,
        *,
        reason: str | None = None,
        counterexample: Counterexample | None = None,
        span: Span | None = None,
        transient: bool = False,
    ) -> "RuleResult":
        place = span or (counterexample.span if counterexample else rule.name_span)
        names = rule.transformer, rule.operator.name
        return cls(*names, place, verdict, seconds, reason, counterexample, transient)
