"""Puts a finding into words, in the program's own names."""

from collections.abc import Iterator
from itertools import pairwise

from flowcert_language import program as p
from flowcert_language.builtins import FLAGS
from flowcert_language.diagnostics import Note
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.constraints import failing_comparison
from flowcert_language.interpreter.curves import CURVE
from flowcert_language.interpreter.reals import absolute, is_zero
from flowcert_language.interpreter.shape import Conjunct
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.trace import Step
from flowcert_language.interpreter.values import Neuron
from flowcert_language.soundness.findings import Attempt, Finding
from flowcert_language.soundness.notation import Notation, show_apart, show_number
from flowcert_language.soundness.verdicts import Counterexample, Fault
from flowcert_language.spelling import count, quote
from flowcert_language.types import TupleType
from flowcert_language.walk import body_expressions, reachable

LONGEST_HINT = 43


def explain(program: p.Program, rule: p.Rule, state: State, run: Attempt) -> Counterexample:
    finding, writer = run.finding, _Writer(program, state)
    assert finding
    broken = finding.broken
    gap = _gap(broken) if broken else None
    summary, hint = writer.failure(finding, broken, gap) if broken else writer.halt(finding)
    if state.rounds is not None:
        when = f"after {count(state.rounds, 'round')}" if state.rounds else "at once"
        summary += f" Here each traversal stops {when}: a rule must be sound wherever one stops."
    lineage = finding.blame.lineage()
    return Counterexample(
        fault=finding.fault,
        span=finding.blame.node.span,
        summary=summary,
        hint=hint if len(hint) <= LONGEST_HINT else finding.fault.value.replace("-", " "),
        given=(*writer.given(rule), *writer.slopes(run)),
        computed=tuple((f"new curr[{k}]", writer.show(each)) for k, each in run.fields.items()),
        branches=tuple(map(writer.branch, _conditions(rule.body, run.tracer.roots, lineage))),
        calls=tuple(writer.call(*pair) for pair in pairwise(lineage) if _is_named(pair[1])),
        broken=broken.node.span if broken else None,
        gap=gap,
        state=state,
    )


def _is_named(step: Step) -> bool:
    """Whether a step is the body of a function, other than one that only unpacks a tuple."""
    parameters = step.function.parameters if step.function else None
    return parameters is not None and not any(isinstance(e.type, TupleType) for e in parameters)


def _gap(broken: Conjunct) -> str | None:
    comparison = failing_comparison(broken.constraint)
    if comparison is None:
        return None
    distance = absolute(v.actual(comparison.left) - v.actual(comparison.right))
    return None if is_zero(distance) else show_number(distance)


def _conditions(body: p.RuleBody, roots: list[Step], lineage: list[Step]) -> Iterator[Step]:
    """The rule's own conditions, then those that chose the way to the blamed expression."""
    for step in roots:
        if not isinstance(body, p.Branch) or (step is lineage[0] and step.node is body.condition):
            break
        yield step
        body = body.then if step.value else body.otherwise
    for outer, inner in pairwise(lineage):
        if isinstance(outer.node, p.Conditional) and inner is not outer.children[0]:
            yield outer.children[0]


class _Writer:
    def __init__(self, program: p.Program, state: State) -> None:
        self.program, self.state, self.notation = program, state, Notation(state)
        self.show = self.notation.show

    def quoted(self, node: p.Expr) -> str:
        return quote(self.program.source.excerpt(node.span))

    def given(self, rule: p.Rule) -> Iterator[tuple[str, str]]:
        nodes = reachable(*body_expressions(rule.body), *self.program.shape.conjuncts)
        read = {each.name for each in nodes if isinstance(each, p.MetadataOf)}
        yield from self.notation.aliases()
        for variable in self.state.variables():
            name = self.notation.name(variable)
            yield name, self.show(v.actual(variable))
            if isinstance(variable, Neuron):
                places = {key: int(getattr(variable, key)) for key in ("layer", *FLAGS)}
                facts = {k: self.show(x) for k, x in (variable.fields | variable.metadata).items()}
                if facts.pop(CURVE, None):
                    yield CURVE, self.notation.curve(v.items(variable.metadata[CURVE]))
                facts |= {key: str(place) for key, place in places.items() if key in read}
                yield from ((f"{name}[{key}]", text) for key, text in facts.items())

    def slopes(self, run: Attempt) -> Iterator[tuple[str, str]]:
        for position, slope in enumerate(run.tracer.slopes.values(), 1):
            yield f"free slope {position}", self.show(slope)
        chosen = [(self.program.source.excerpt(n.span), x) for n, x in run.tracer.chosen]
        for position, (text, value) in enumerate(chosen, 1):
            yield text if len(chosen) == 1 else f"{text} #{position}", self.show(value)

    def branch(self, step: Step) -> Note:
        return Note(f"{self.quoted(step.node)} is {self.show(step.value)}", step.node.span)

    def call(self, caller: Step, body: Step) -> Note:
        assert body.function
        named = (pair for pair in body.scope.items() if not pair[0].startswith("#"))
        arguments = ", ".join(f"{name} = {self.show(value)}" for name, value in named)
        title = body.function.name or "an inline function"
        return Note(f"in {title}({arguments})", caller.node.span)

    def failure(self, finding: Finding, broken: Conjunct, gap: str | None) -> tuple[str, str]:
        claim, by = self.quoted(broken.node), f" by {gap}" if gap else ""
        evidence = self._evidence(broken)
        if finding.fault is Fault.INVARIANT_ENTRY:
            summary = f"The invariant {claim} fails{by} on entry, and of the result: {evidence}."
            return summary, f"invariant fails on entry{by}"
        if finding.replacement:
            term = self.show(v.product(*finding.replacement.supplied))
            swap = f"Replacing {term} with {self.show(finding.replacement.body.value)}"
            return (
                f"{swap} breaks the invariant {claim}{by}: {evidence}.",
                "a step breaks the invariant",
            )
        hint = f"{claim.strip('`')} fails{by}"
        hint = hint if len(hint) <= LONGEST_HINT else f"fails{by}"
        return f"{claim} fails{by}: {evidence}.", hint

    def _evidence(self, broken: Conjunct) -> str:
        comparison = failing_comparison(broken.constraint)
        if broken.membership and comparison:
            point, ends = self.show(v.actual(broken.membership.point)), broken.membership.ends
            if not v.fresh_terms(broken.membership.zonotope):
                return f"it reads {point} == {self.show(ends[0])}, with no fresh symbol to choose"
            return f"{point} is outside {self.show(ends)}, which is all that fresh symbols reach"
        if broken.membership:
            return "no one choice of the fresh symbols fits it and the other `In` conjuncts"
        if comparison is None:
            return f"it reads {self.show(broken.constraint)}"
        left, right = show_apart(v.actual(comparison.left), v.actual(comparison.right))
        return f"it reads {left} {comparison.symbol} {right}"

    def halt(self, finding: Finding) -> tuple[str, str]:
        step = finding.blame
        subject, operands = self.quoted(step.node), [self.show(c.value) for c in step.children]
        match finding.fault:
            case Fault.DIVISION:
                return f"{subject} divides {operands[0]} by {operands[1]}.", "division by zero"
            case Fault.ROOT:
                return f"{subject} takes the root of {operands[0]}.", "root of a negative number"
            case Fault.LOGARITHM:
                return f"{subject} takes the logarithm of {operands[0]}.", "logarithm has no value"
            case Fault.EMPTY_RANGE:
                ends = f"from {operands[0]} to {operands[1]}"
                return f"{subject} ranges {ends}, where there is no number.", "empty range"
            case Fault.EMPTY_LIST:
                return f"{subject} is given an empty list.", "empty list"
        return f"{subject} reads a field of `curr`, which is not set yet.", "field is not set yet"
