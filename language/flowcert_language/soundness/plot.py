"""The numbers behind a picture of a one-input rule: the true function and the rule's bounds."""

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import islice

from flowcert_language import program as p
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.curves import CURVE
from flowcert_language.interpreter.evaluator import Evaluator, RunError
from flowcert_language.interpreter.operators import apply
from flowcert_language.interpreter.reals import Undecided
from flowcert_language.interpreter.shape import conjuncts
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.values import Neuron
from flowcert_language.operators import ANY_FUNCTION, ONE
from flowcert_language.soundness.findings import attempt
from flowcert_language.soundness.ranges import bounds_in, moved, value_at, value_range
from flowcert_language.soundness.replay import is_valid
from flowcert_language.soundness.sampling import states
from flowcert_language.soundness.verdicts import Counterexample
from flowcert_language.types import Scalar
from flowcert_language.walk import descendants

POINTS = 61
CANDIDATES = 60
# For a proved rule, the state shown is the sampled one whose input range is nearest to this,
# and holds zero if any does.
TELLING_RANGE = (-2, 3)
# What stands for `f` then. It bends both ways, so each line touches it somewhere else.
TELLING_CURVE = tuple(map(Fraction, (0, 0.5, -0.25, 1)))


@dataclass(frozen=True)
class Line:
    """A bound on `curr` at each input, named by the fields that give it."""

    label: str
    ys: tuple[float, ...]
    is_upper: bool


@dataclass(frozen=True)
class Plot:
    """`escape` is the input and output of a counterexample."""

    xs: tuple[float, ...]
    truth: tuple[float, ...]
    lines: tuple[Line, ...]
    escape: tuple[float, float] | None


def rule_plot(
    program: p.Program, rule: p.Rule, counterexample: Counterexample | None = None
) -> Plot | None:
    """None unless the rule is a forward one with one input, and it gives values to draw."""
    if rule.operator.operands != ONE or rule.operator.reverses:
        return None
    with suppress(RunError, Undecided, OverflowError, v.NoOptimum):
        state = counterexample.state if counterexample else _example(program, rule)
        if state and (fields := attempt(program.shape, rule, state).fields):
            output = Neuron("curr", fields=fields, layer=state.curr.layer)
            return _plot(program.shape, rule, state, output, escapes=counterexample is not None)
    return None


def _example(program: p.Program, rule: p.Rule) -> State | None:
    def distance(state: State) -> tuple[bool, float]:
        low, high = span = _span(program.shape, _input(state))
        ends = zip(span, TELLING_RANGE, strict=True)
        return not low < 0 < high, sum(abs(end - wanted) for end, wanted in ends)

    drawn = list(islice(states(program, rule), CANDIDATES))
    for state in drawn if rule.operator.name == ANY_FUNCTION else ():
        state.curr.metadata[CURVE] = TELLING_CURVE
    return min((s for s in drawn if is_valid(program.shape, rule, s)), key=distance, default=None)


def _span(shape: p.Shape, neuron: Neuron) -> tuple[float, float]:
    """The neuron's range by its other fields, as a `PolyExp` moves along with the neuron."""

    def is_fixed(conjunct: p.Expr) -> bool:
        read = (each for each in descendants(conjunct) if isinstance(each, p.FieldOf))
        return all(each.type is not Scalar.POLY for each in read)

    return value_range(replace(shape, conjuncts=tuple(filter(is_fixed, shape.conjuncts))), neuron)


def _input(state: State) -> Neuron:
    prev = state.operands["prev"]
    assert isinstance(prev, Neuron)
    return prev


def _plot(shape: p.Shape, rule: p.Rule, state: State, output: Neuron, escapes: bool) -> Plot:
    prev = _input(state)
    low, high = _span(shape, prev)
    low, high = (low, high) if low < high else (low - 0.5, high + 0.5)
    xs = tuple(low + (high - low) * step / (POINTS - 1) for step in range(POINTS))
    truth = (apply(rule.operator, state.curr.metadata, [Fraction(x)]) for x in xs)
    situations = [moved(shape, prev, x) for x in xs]
    lines = (
        Line(label, tuple(value_at(bound, each) for each in situations), is_upper)
        for part in conjuncts(shape, output, Evaluator(state.slopes))
        for label in [_label(part.node)]
        for bound, is_upper in bounds_in(part, output)
    )
    escape = (float(prev.value), float(state.curr.value)) if escapes else None
    return Plot(xs, tuple(map(float, truth)), tuple(lines), escape)


def _label(node: p.Expr) -> str:
    return ", ".join(dict.fromkeys(e.name for e in descendants(node) if isinstance(e, p.FieldOf)))
