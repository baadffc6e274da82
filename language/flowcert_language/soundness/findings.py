"""Runs a rule in a valid state, and finds what breaks and which expression is to blame."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from types import MappingProxyType

from flowcert_language import program as p
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.constraints import holds
from flowcert_language.interpreter.evaluator import Evaluator, Halt, RunError
from flowcert_language.interpreter.reals import Undecided, sign
from flowcert_language.interpreter.shape import Conjunct, conjuncts, symbols_agree
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.trace import Application, Step, Tracer
from flowcert_language.interpreter.values import Constraint, Value
from flowcert_language.soundness.verdicts import Fault
from flowcert_language.types import Scalar, TupleType, is_subtype
from flowcert_language.walk import descendants

# An endless traversal or an `lp` with no optimum gives no bound, and so no false one.
FAULTS = MappingProxyType(
    {
        Halt.DIVISION: Fault.DIVISION,
        Halt.ROOT: Fault.ROOT,
        Halt.LOGARITHM: Fault.LOGARITHM,
        Halt.EMPTY_LIST: Fault.EMPTY_LIST,
        Halt.EMPTY_RANGE: Fault.EMPTY_RANGE,
        Halt.UNSET_FIELD: Fault.UNSET_FIELD,
    }
)


@dataclass(frozen=True)
class Finding:
    """`broken` is the conjunct or invariant that fails, and `constraint` its value."""

    fault: Fault
    blame: Step
    broken: Conjunct | None = None
    replacement: Application | None = None


@dataclass(frozen=True)
class Attempt:
    """A rule's run. `fields` is empty if it did not finish."""

    tracer: Tracer
    fields: dict[str, Value]
    finding: Finding | None


def attempt(shape: p.Shape, rule: p.Rule, state: State) -> Attempt:
    tracer, curr = Tracer(state.slopes, state.shares), state.curr
    old, fields, tracer.rounds = curr.fields, {}, state.rounds
    try:
        names = (each.name for each in shape.fields)
        fields = dict(zip(names, tracer.rule(rule.body, state.scope), strict=True))
        steps = [each for root in tracer.roots for each in _value_steps(root)]
        results = dict(zip(fields, steps[-len(fields) :], strict=True))
        finding = next(filter(None, map(_broken_traversal, tracer.traversals)), None)
        curr.fields = fields
        finding = finding or _broken_shape(conjuncts(shape, curr, tracer), results, curr)
    except RunError as error:
        assert tracer.current
        finding = Finding(FAULTS[error.halt], tracer.current) if error.halt in FAULTS else None
    except Undecided:
        finding = None
    finally:
        curr.fields = old
    return Attempt(tracer, fields, finding)


def _value_steps(step: Step) -> list[Step]:
    """The step that gives each value of a tuple, or else the step itself."""
    if not isinstance(step.node.type, TupleType):
        return [step]
    parts = step.children if isinstance(step.node, p.Several) else step.children[-1:]
    parts = [] if isinstance(step.node, p.Iterate) else parts
    return [each for part in parts for each in _value_steps(part)] or [step] * len(
        step.node.type.items
    )


def _broken_shape(
    parts: list[Conjunct], results: dict[str, Step], curr: v.Neuron
) -> Finding | None:
    for part in parts:
        if holds(part.constraint) is False:
            return Finding(Fault.CONJUNCT, _blame(part, results, curr), part)
    if symbols_agree(parts):
        return None
    last = [each for each in parts if each.membership][-1]
    return Finding(Fault.CONJUNCT, _blame(last, results, curr), last)


def _blame(part: Conjunct, results: dict[str, Step], curr: v.Neuron) -> Step:
    read = [each.name for each in descendants(part.node) if isinstance(each, p.FieldOf)]
    step = results[read[0] if read else next(iter(results))]
    is_bound = len(set(read)) == 1 and not part.membership
    side = _side(step.value, curr) if is_bound and is_subtype(step.node.type, Scalar.POLY) else 0
    return _innermost(step, side)


def _side(value: Value, truth: Value) -> int:
    """1 if an expression's value is above the truth, -1 if it is below, and else 0."""
    with suppress(Undecided, v.NoOptimum):
        return sign(v.actual(value) - v.actual(truth))
    return 0


def _innermost(step: Step, side: int) -> Step:
    """Follows a value that is too far on one side into the expression that it came from."""
    blame = step
    while inner := _source(step, side):
        step = inner
        # A parameter's name says less than the expression that holds it.
        blame = blame if isinstance(step.node, p.Variable) and step.function else step
    return blame


def _source(step: Step, side: int) -> Step | None:
    match node := step.node:
        case p.Call() | p.Conditional():
            return step.children[-1]
        case p.Map() if side and is_subtype(node.target.type, Scalar.POLY):
            return _overshooting(step, node.function, side)
        case p.Traverse() if side:
            return _overshooting(step, node.replace, side)
        case p.Primitive(name="min" | "max", arguments=(p.ListOf(),)) if side:
            # One argument decides the result only if the others could not have saved it.
            if (node.name == "max") == (side > 0):
                return next((c for c in step.children[0].children if c.value == step.value), None)
    return None


def _overshooting(step: Step, callback: p.Callback, side: int) -> Step | None:
    for each in step.applied(callback):
        if _side(each.body.value, v.product(*each.supplied)) == side:
            return each.body
    target = step.children[0]
    return target if isinstance(target.node, p.Traverse) else None


def _broken_traversal(step: Step) -> Finding | None:
    """A result that breaks the invariant, traced to the entry or to the step that first broke it.

    An invariant that fails on the way and holds in the end spoils the proof, and not the rule.
    """
    node = step.node
    assert isinstance(node, p.Traverse)
    if holds(_invariant(node, step, step.value)) is not False:
        return None
    for replacement, form in _stages(node, step):
        broken = Conjunct(node.invariant, _invariant(node, step, form))
        if holds(broken.constraint) is not False:
            continue
        if replacement is None:
            return Finding(Fault.INVARIANT_ENTRY, step.children[0], broken)
        return Finding(Fault.INVARIANT_STEP, _innermost(replacement.body, 0), broken, replacement)
    return None


def _stages(node: p.Traverse, step: Step) -> Iterator[tuple[Application | None, Value]]:
    form = step.children[0].value
    yield None, form
    for each in step.applied(node.replace):
        form = v.total((v.difference(form, v.product(*each.supplied)), each.body.value))
        yield each, form


def _invariant(node: p.Traverse, step: Step, form: Value) -> Constraint:
    """An invariant never runs, so one that has no value breaks nothing."""
    scope = {**step.scope, node.variable: form} if node.variable else step.scope
    with suppress(RunError, Undecided):
        return v.constraint(Evaluator().evaluate(node.invariant, scope))
    return True
