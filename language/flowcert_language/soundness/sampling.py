"""Seeded random states that meet a shape and an operator's fact, found without Z3.

Values come first. Each field is then drawn near its neuron's value, and drawn again while a
conjunct that reads it fails. The first states are the smallest and the simplest.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import count
from random import Random

from flowcert_language import program as p
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.constraints import failing_comparison, holds
from flowcert_language.interpreter.curves import CURVE, CURVE_TERMS
from flowcert_language.interpreter.evaluator import Evaluator, RunError
from flowcert_language.interpreter.operators import result
from flowcert_language.interpreter.reals import ONE, ZERO, Real, Undecided, is_zero
from flowcert_language.interpreter.shape import conjunct
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.values import Comparison, Neuron, Noise, Value
from flowcert_language.operators import ANY_FUNCTION, metadata_of
from flowcert_language.soundness.replay import replay
from flowcert_language.soundness.shrink import shrink
from flowcert_language.soundness.verdicts import Counterexample
from flowcert_language.types import ListType, Scalar
from flowcert_language.walk import body_expressions, descendants, reachable

# Each level draws this many states before the next, richer one takes its turn.
LEVEL_STATES = 12
LEVELS = 6
REPAIRS = 40
LONGEST_LIST = 128
# Multiples of a rule's constant, which fall on either side of a threshold.
NEAR = (Fraction(1, 2), Fraction(9, 10), Fraction(11, 10), Fraction(2))


def search(
    program: p.Program,
    rule: p.Rule,
    seconds: float,
    seed: int = 0,
    rounds: Sequence[int | None] = (None,),
) -> Counterexample | None:
    """Each state is tried with its traversals cut short after each of the `rounds`."""
    deadline = time.monotonic() + seconds
    for state in states(program, rule, seed):
        for each in rounds:
            if found := replay(program, rule, replace(state, rounds=each)):
                return shrink(program, rule, found)
        if time.monotonic() > deadline:
            break
    return None


def states(program: p.Program, rule: p.Rule, seed: int = 0) -> Iterator[State]:
    """An endless stream. A state is invalid if its shape was too hard to meet by chance."""
    random = Random(seed)
    nodes = list(reachable(*body_expressions(rule.body), *program.shape.conjuncts))
    literals = sorted({each.value for each in nodes if isinstance(each, p.Number)} | {ONE})
    counts = any(isinstance(each, p.Primitive) and each.name == "len" for each in nodes)
    reads = [
        (node, list(dict.fromkeys(e.name for e in descendants(node) if isinstance(e, p.FieldOf))))
        for node in program.shape.conjuncts
    ]
    for serial in count():
        level = serial // LEVEL_STATES
        level = level if level < LEVELS else random.randrange(1, LEVELS)
        draw = _Draw(program.shape, reads, random, level, literals)
        try:
            state = draw.state(rule, draw.length(counts))
        except Undecided:  # Such as an input outside a declared operator's domain.
            state = State(Neuron("curr"), {})
        yield state


class _Draw:
    """One state. Level 0 has one input and -1, 0 and 1; later ones add fractions and depth."""

    def __init__(
        self,
        shape: p.Shape,
        reads: list[tuple[p.Expr, list[str]]],
        random: Random,
        level: int,
        literals: list[Fraction],
    ) -> None:
        self.types = {each.name: each.type for each in shape.fields}
        self.reads, self.random, self.level, self.literals = reads, random, level, literals
        self.earlier: list[Neuron] = []
        # Some states are drawn on the scale of one of the rule's constants.
        self.unit = random.choice(literals) / 4 if level > 3 and self.chance(0.3) else ZERO
        ends = (-ONE, ONE, ZERO, Fraction(1, 2), Fraction(-1, 2))[: 2 + level]
        self.symbols = [Noise("e", random.choice(ends)) for _ in range(1 + level // 2)]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def length(self, counts: bool) -> int:
        """A rule that counts its inputs may go wrong only past a number that it mentions."""
        if counts and self.level > 3 and self.chance(0.2):
            near = int(self.random.choice(self.literals)) + self.random.randint(0, 1)
            return min(max(near, 1), LONGEST_LIST)
        return 1 if self.level < 2 else self.random.randint(1, self.level - 1) + (self.level == 2)

    def number(self) -> Fraction:
        random, level = self.random, self.level
        if level and self.chance(0.2):
            near = random.choice(NEAR) if level > 2 and self.chance(0.4) else ONE
            return random.choice((1, -1)) * random.choice(self.literals) * near
        if self.unit:
            return self.unit * random.randint(-5, 5)
        denominator = random.choice((1, 1, 2, 4, 10)) if level > 2 else 1
        reach = (1, 2, 3, 2, 4, 9)[level] * denominator
        return Fraction(random.randint(-reach, reach), denominator)

    def state(self, rule: p.Rule, length: int) -> State:
        for _ in range(self.random.randint(0, self.level // 2)):
            self.neuron(self.number())
        curr, operator = Neuron("curr", self.number()), rule.operator
        operands: dict[str, Neuron | tuple[Neuron, ...]] = {}
        for name, kind in operator.operands:
            size = length - (name == "curr_list") if isinstance(kind, ListType) else None
            operands[name] = self.operand() if size is None else self.operands(size)
        state = State(curr, operands)
        curr.metadata = self.metadata(operator.name, curr, length)
        if operator.reverses is None:
            curr.value = result(operator, state)
        elif operator.reverses != "Affine":
            output, name = self.neuron(result(operator, state)), operator.operands[0][0]
            operands[name] = (output,) if isinstance(operands[name], tuple) else output
        self.place(curr, rule.rereads)
        return state

    def operands(self, size: int) -> tuple[Neuron, ...]:
        return tuple(self.operand() for _ in range(size))

    def operand(self) -> Neuron:
        if self.level > 1 and self.earlier and self.chance(0.1):
            return self.random.choice(self.earlier)
        return self.neuron(self.number())

    def metadata(self, operator: str, curr: Neuron, length: int) -> dict[str, Value]:
        if operator == "Affine":
            return {"weight": tuple(self.number() for _ in range(length)), "bias": self.number()}
        if operator == "rev_Affine":
            return {"equations": tuple(self.form(self.earlier, curr.value) for _ in range(length))}
        if operator == ANY_FUNCTION:
            return {CURVE: tuple(self.number() for _ in CURVE_TERMS)}
        return {name: self.number() for name in metadata_of(operator)}

    def neuron(self, value: Real) -> Neuron:
        neuron = Neuron("n", value)
        self.place(neuron, has_fields=True)
        self.earlier.append(neuron)
        return neuron

    def place(self, neuron: Neuron, has_fields: bool) -> None:
        latest = max((each.layer for each in self.earlier), default=-1)
        neuron.layer = latest + 1 + (int(abs(self.number())) if self.chance(0.3) else 0)
        neuron.last_layer = neuron.name == "curr" and self.chance(0.3)
        neuron.curved = self.chance(0.3)
        if has_fields:
            neuron.fields = {name: self.field(name, neuron) for name in self.types}
            with suppress(Undecided):
                self.repair(neuron)

    def form(self, among: list[Neuron] | list[Noise], value: Real) -> Value:
        """An expression over a few of these variables that comes to `value`."""
        chosen = self.random.sample(range(len(among)), min(len(among), self.random.randint(0, 2)))
        terms = v.total(v.scaled(self.number(), among[each]) for each in chosen)
        return v.total((terms, value - v.actual(terms)))

    def near(self, value: Real) -> Real:
        if not isinstance(value, Fraction):
            return Fraction(round(float(value))) + self.number()
        return value if self.chance(0.15) else self.number() + (value if self.chance(0.6) else 0)

    def field(self, name: str, neuron: Neuron) -> Value:
        match self.types[name]:
            case Scalar.FLOAT:
                return self.near(neuron.value)
            case Scalar.INT:
                return Fraction(int(self.number()))
            case Scalar.POLY:
                return self.form(self.earlier if self.level > 1 else [], self.near(neuron.value))
            case Scalar.SYM:
                value = neuron.value if self.chance(0.6) else self.near(neuron.value)
                return self.form(self.symbols, value)
            case Scalar.CT if self.chance(0.9):
                sides = [
                    self.form(self.earlier, neuron.value + s * abs(self.number())) for s in (-1, 1)
                ]
                low, own, high = map(v.linear, (sides[0], neuron, sides[1]))
                return v.Compound("and", (Comparison("<=", low, own), Comparison("<=", own, high)))
        return self.chance(0.5)

    def repair(self, neuron: Neuron) -> None:
        for _ in range(REPAIRS):
            failing = [(node, names) for node, names in self.reads if not _holds(node, neuron)]
            if not failing or not all(names for _, names in failing):
                return
            for node, names in failing:
                name = self.random.choice(names)
                if self.chance(0.8) or not self.tighten(node, neuron, name):
                    neuron.fields[name] = self.field(name, neuron)

    def tighten(self, node: p.Expr, neuron: Neuron, name: str) -> bool:
        """Shifts a field until a failing comparison that is linear in it is an equality."""
        if self.types[name] not in (Scalar.FLOAT, Scalar.POLY, Scalar.SYM):
            return False
        old, nudge = neuron.fields[name], Fraction(1, 1024)
        before = _gap(node, neuron)
        neuron.fields[name] = v.total((old, nudge))
        after = _gap(node, neuron)
        if before is None or after is None or is_zero(after - before):
            return False
        neuron.fields[name] = v.total((old, nudge * before / (before - after)))
        return True


def _holds(node: p.Expr, neuron: Neuron) -> bool:
    with suppress(RunError):
        return bool(holds(conjunct(node, neuron, Evaluator()).constraint))
    return False


def _gap(node: p.Expr, neuron: Neuron) -> Real | None:
    with suppress(RunError):
        if comparison := failing_comparison(conjunct(node, neuron, Evaluator()).constraint):
            return v.actual(comparison.left) - v.actual(comparison.right)
    return None
