"""Finds the fields of an input neuron: linear in the ends of its box, and proved to meet the shape.

The coefficients are fitted to a few sample boxes, as tightly as the condition allows. Z3 then
checks them for every box, and a box that fails joins the samples. Only if that finds none may a
field also use the input's largest absolute value, as a bound on a magnitude must.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from math import floor
from types import MappingProxyType

from flowcert_language import program as p
from flowcert_language.builtins import FLAGS
from flowcert_language.errors import ProgramError
from flowcert_language.soundness.role_types import BoxStart, LinearStart, Start
from flowcert_language.soundness.smt.facts import Facts
from flowcert_language.soundness.smt.reasoner import Reasoner
from flowcert_language.soundness.smt.solver import Answer, OutOfTime, Solver
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.evaluator import CURR, Scope
from flowcert_language.soundness.symbolic.general import General
from flowcert_language.soundness.symbolic.terms import ONE, TRUE, ZERO, Sort, Term
from flowcert_language.types import Scalar
from flowcert_language.walk import descendants

ROUNDS = 8
QUERY_SECONDS = 2.0
BOXES = ((0, 0), (-3_000_000, -1_000_000), (1_000_000, 7_000_000))
HALF = Fraction(1, 2)
# The ends, the centre, the radius, the width and nothing, as multiples of the two ends.
USUAL = ((1, 0), (0, 1), (HALF, HALF), (-HALF, HALF), (-1, 1), (0, 0))

LOW, HIGH = t.unknown("low"), t.unknown("high")
SYMBOL = t.unknown("input symbol", sort=Sort.NOISE)
RADIUS = t.number(HALF) * (HIGH - LOW)
SIZE = t.choose(ZERO <= LOW + HIGH, HIGH, ZERO - LOW)
ACTUAL = t.number(HALF) * (LOW + HIGH) + RADIUS * v.value_of(SYMBOL)
AT_INPUT = MappingProxyType(
    {
        v.value_of(CURR): ACTUAL,
        t.unknown("layer", CURR): ZERO,
        **{t.unknown(flag, CURR): t.unknown(flag) for flag in FLAGS},
    }
)

Sample = tuple[Fraction | int, Fraction | int, Fraction | int]  # low, high and the symbol's value


class _Template:
    """A field's start, with unknowns for what is still to be chosen."""

    def __init__(self, field: p.Declaration, sized: bool) -> None:
        self.field, self.is_sized = field, sized and field.type in (Scalar.FLOAT, Scalar.POLY)
        sort = Sort.BOOL if field.type in (Scalar.BOOL, Scalar.CT) else Sort.REAL
        self.unknowns = [t.unknown(f"[{field.name}] start {i}", sort=sort) for i in range(4)]

    def value(self) -> v.Value:
        first, second, constant, extra = self.unknowns
        if self.field.type is Scalar.BOOL:
            return first
        if self.field.type is Scalar.CT:
            return t.choose(second, (LOW <= ACTUAL) & (ACTUAL <= HIGH), first)
        if self.field.type is Scalar.INT:
            return constant
        centre = first * LOW + second * HIGH + constant
        if self.is_noisy:
            return v.plus(centre, v.times(extra * RADIUS, SYMBOL))
        return centre + extra * SIZE if self.is_sized else centre

    @property
    def is_noisy(self) -> bool:
        return self.field.type is Scalar.SYM

    def equals(self, *values: Fraction | int) -> Term:
        return t.all_of(map(t.equal, self.unknowns, map(t.number, values)))

    def first_wishes(self, mentioned: bool) -> Iterator[Term]:
        if self.is_noisy:
            yield self.equals(HALF, HALF, 0, 1)
        elif self.field.type is Scalar.CT:
            yield self.unknowns[1]
        elif not mentioned and self.field.type is not Scalar.BOOL:
            yield self.equals(0, 0, 0, 0)
        elif self.is_sized:
            yield t.equal(self.unknowns[2], ZERO)
            yield t.any_of([*(self.equals(*each, 0, 0) for each in USUAL), self.equals(0, 0, 0, 1)])

    def last_wishes(self) -> Iterator[Term]:
        if self.field.type is Scalar.BOOL:
            yield ~self.unknowns[0]
        elif self.field.type is not Scalar.CT:
            yield t.any_of(self.equals(*each) for each in USUAL)
            yield t.equal(self.unknowns[2], ZERO)
            yield t.within(self.unknowns[2], ONE)

    def read(self, answer: Answer) -> Start:
        first, second, constant, extra = (answer.constant(each).data for each in self.unknowns)
        if self.field.type in (Scalar.BOOL, Scalar.CT):
            return BoxStart() if second and self.field.type is Scalar.CT else bool(first)
        if self.field.type is Scalar.INT:
            return LinearStart(constant=constant)
        return LinearStart(first, second, constant, extra * self.is_noisy, extra * self.is_sized)


def input_starts(program: p.Program, solver: Solver) -> list[Start]:
    with suppress(ProgramError):
        return _starts(program, solver, sized=False)
    return _starts(program, solver, sized=True)


def _starts(program: p.Program, solver: Solver, sized: bool) -> list[Start]:
    shape = program.shape
    evaluator = General(shape, None, solver.check_time)
    # This is the base of the induction, so no neuron is known to meet the shape: maybe none can.
    unshaped = General(replace(shape, conjuncts=()), None, solver.check_time)
    templates = [_Template(each, sized) for each in shape.fields]
    fields = {each.field.name: each.value() for each in templates}
    at_input = t.substituter(AT_INPUT)
    condition = at_input(evaluator.meets_shape(CURR, fields))
    conjuncts = list(map(at_input, evaluator.conjuncts(Scope({"curr": CURR}, fields=fields))))

    samples: list[Sample] = [(*box, end) for box in BOXES for end in (-1, 1)]
    needs, wishes = list(_whole_numbers(shape, templates)), _wishes(shape, templates, condition)
    for _ in range(ROUNDS):
        fit = _fit(solver, [*needs, *(_at(each, condition) for each in samples)], wishes)
        if fit is None:
            break
        chosen = t.substituter({x: fit.constant(x) for each in templates for x in each.unknowns})
        check = Reasoner(unshaped, solver).refute(LOW <= HIGH, chosen(condition), QUERY_SECONDS)
        if check.impossible:
            return [each.read(fit) for each in templates]
        low, high, symbol = (check.model.get(each, 0) for each in (LOW, HIGH, v.value_of(SYMBOL)))
        if (low, high, symbol) in samples:
            break
        samples.append((low, high, symbol))

    if sized and solver.timeouts:
        raise OutOfTime
    for node, conjunct in zip(shape.conjuncts, conjuncts, strict=True):
        needs += [_at(each, conjunct) for each in samples]
        if _fit(solver, needs, []) is None:
            raise ProgramError(_unmet(f"`{program.source.excerpt(node.span)}`"), node.span)
    raise ProgramError(_unmet("the shape condition"), shape.span)


def _unmet(subject: str) -> str:
    return (
        f"Input neurons cannot meet {subject}. A field starts as a linear function of the input's "
        "bounds and magnitude, and none makes this hold for every box. Weaken the condition."
    )


def _at(sample: Sample, formula: Term) -> Term:
    leaves = (LOW, HIGH, v.value_of(SYMBOL))
    return t.substituter(dict(zip(leaves, map(t.number, sample), strict=True)))(formula)


def _whole_numbers(shape: p.Shape, templates: list[_Template]) -> Iterator[Term]:
    """An `Int` field starts next to zero, or to a number that the condition mentions."""
    numbers = [each.value for each in descendants(*shape.conjuncts) if isinstance(each, p.Number)]
    near = sorted(
        {s * floor(n) + d for n in (Fraction(0), *numbers) for s in (1, -1) for d in (-1, 0, 1)}
    )
    for template in templates:
        if template.field.type is Scalar.INT:
            yield t.any_of(t.equal(template.unknowns[2], t.number(each)) for each in near)


def _wishes(shape: p.Shape, templates: list[_Template], condition: Term) -> list[Term]:
    """What a good start is like, the most important first."""
    read = {each.name for each in descendants(*shape.conjuncts) if isinstance(each, p.FieldOf)}
    wishes = [wish for each in templates for wish in each.first_wishes(each.field.name in read)]
    for left, right in _comparisons(condition):
        touches = t.equal(left, right)
        ends = (t.all_of(_at((*box, end), touches) for box in BOXES) for end in (-1, 1))
        wishes.append(t.any_of(ends))
    if any(each.field.type is Scalar.BOOL for each in templates):
        # A flag must not switch the condition off.
        wishes += [~_at((*BOXES[-1], outside), condition) for outside in (-2, 2)]
    return wishes + [wish for each in templates for wish in each.last_wishes()]


def _comparisons(formula: Term) -> Iterator[tuple[Term, ...]]:
    """The sides of each weak inequality that involves the neuron's value."""
    if formula.op == "<=" and v.value_of(SYMBOL) in t.leaves((formula,)):
        yield formula.args
    elif formula.sort is Sort.BOOL and formula.op in t.ARITHMETIC:
        for each in formula.args:
            yield from _comparisons(each)


def _fit(solver: Solver, needs: list[Term], wishes: Sequence[Term]) -> Answer | None:
    """A model of the needs and of each wish that agrees with those granted before it."""
    granted, best, pending = list(needs), None, [wishes]
    while pending:
        batch = pending.pop()
        facts = Facts(lambda _: TRUE)
        facts.add([*granted, *batch])
        answer = solver.check(list(facts.formulas), "start", QUERY_SECONDS)
        if answer.found:
            granted, best = [*granted, *batch], answer
        elif len(batch) > 1:
            pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
        elif batch and best is None and not pending:
            pending.append([])
    return best
