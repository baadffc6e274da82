"""Replays a state in the interpreter. Only this makes a counterexample."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from fractions import Fraction
from itertools import product

from flowcert_language import program as p
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.operators import backward_fact_holds, result
from flowcert_language.interpreter.reals import ONE, ZERO, Irrational, Undecided, absolute, sign
from flowcert_language.interpreter.shape import meets_shape
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.values import Neuron, Noise, Value
from flowcert_language.soundness.explain import explain
from flowcert_language.soundness.findings import Attempt, attempt
from flowcert_language.soundness.verdicts import Counterexample
from flowcert_language.types import ListType, Scalar, Type

# This many free slopes vary independently, and the others go with the last of them.
VARIED_SLOPES = 3


class Judgement(Enum):
    INVALID = "invalid"
    PASSES = "passes"
    BREAKS = "breaks"


def replay(program: p.Program, rule: p.Rule, state: State) -> Counterexample | None:
    """What the rule breaks, if the state is valid. A forward rule's `curr` gets its value here."""
    if not is_valid(program.shape, rule, state):
        return None
    for trial, run in _attempts(program.shape, rule, state):
        if run.finding:
            return explain(program, rule, trial, run)
    return None


def judge(program: p.Program, rule: p.Rule, state: State) -> Judgement:
    if not is_valid(program.shape, rule, state):
        return Judgement.INVALID
    breaks = any(run.finding for _, run in _attempts(program.shape, rule, state))
    return Judgement.BREAKS if breaks else Judgement.PASSES


def _attempts(shape: p.Shape, rule: p.Rule, state: State) -> Iterator[tuple[State, Attempt]]:
    first = attempt(shape, rule, state)
    yield state, first
    slopes = _varied(state.slopes, len(first.tracer.slopes), (ONE, -ONE, ZERO))
    shares = _varied(state.shares, len(first.tracer.chosen), (ONE, ZERO, ONE / 2))
    for slope, share in product(slopes, shares):
        if (slope, share) != (state.slopes, state.shares):
            trial = replace(state, slopes=slope, shares=share)
            yield trial, attempt(shape, rule, trial)


def _varied(
    given: tuple[Fraction, ...], used: int, values: tuple[Fraction, ...]
) -> list[tuple[Fraction, ...]]:
    return [given] if given else list(product(values, repeat=min(used, VARIED_SLOPES)))


def is_valid(shape: p.Shape, rule: p.Rule, state: State) -> bool:
    """Whether the operator's fact surely holds, and every neuron that is set meets the shape."""
    if not _fits_operator(rule, state) or any(abs(each) > 1 for each in state.slopes):
        return False
    if not all(0 <= each <= 1 for each in state.shares):
        return False
    try:
        if rule.operator.reverses is None:
            state.curr.value = result(rule.operator, state)
        elif not backward_fact_holds(rule.operator, state):
            return False
        others = [each for each in state.variables() if rule.rereads or each is not state.curr]
        return all(_is_valid_variable(shape, each) for each in others) and (
            rule.rereads or _is_new(state)
        )
    except Undecided:
        return False


def _fits_operator(rule: p.Rule, state: State) -> bool:
    operands = dict(rule.operator.operands)
    if operands.keys() != state.operands.keys() or any(
        isinstance(kind, ListType) != isinstance(state.operands[name], tuple)
        for name, kind in operands.items()
    ):
        return False
    paired = [state.operands[name] for name in operands if name != "curr_list"]
    if rule.operator.name == "Affine":
        lengths = {len(v.items(each)) for each in (*paired, state.curr.metadata["weight"])}
    else:
        lengths = {len(v.items(each)) for each in paired}
    is_own_input = rule.operator.reverses is None and state.curr in v.variables(*paired)
    return len(lengths) == 1 and 0 not in lengths and not is_own_input


def _is_new(state: State) -> bool:
    """In a first flow `curr` has no fields, and no other neuron's fields can mention it."""
    fields = (value for neuron in state.neurons() for value in neuron.fields.values())
    return not state.curr.fields and state.curr not in v.variables(*fields)


def _is_valid_variable(shape: p.Shape, variable: v.Variable) -> bool:
    if isinstance(variable, Noise):
        return variable.value is not None and sign(absolute(variable.value) - 1) <= 0
    fields = variable.fields
    return (
        variable.layer >= 0
        and all(
            each.name in fields and _has_type(fields[each.name], each.type) for each in shape.fields
        )
        and meets_shape(shape, variable)
    )


def _has_type(value: Value, kind: Type) -> bool:
    if isinstance(value, bool | v.Comparison | v.Compound):
        return kind is Scalar.CT or (kind is Scalar.BOOL and isinstance(value, bool))
    if kind in (Scalar.POLY, Scalar.SYM):
        wanted = Neuron if kind is Scalar.POLY else Noise
        return all(isinstance(each, wanted) for each in v.variables(value))
    if kind is Scalar.INT:
        return isinstance(value, Fraction) and value.denominator == 1
    return kind is Scalar.FLOAT and isinstance(value, Fraction | Irrational)
