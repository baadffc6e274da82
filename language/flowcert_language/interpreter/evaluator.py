"""The meaning of each expression, for one neuron at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum, auto
from fractions import Fraction
from functools import cmp_to_key, reduce
from itertools import count

from flowcert_language import program as p
from flowcert_language.builtins import FLAGS
from flowcert_language.errors import ProgramError
from flowcert_language.interpreter import curves, reals
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.constraints import relation
from flowcert_language.interpreter.reals import ONE, ZERO, Real, sign
from flowcert_language.interpreter.values import Infinite, Linear, Neuron, Noise, Value, Variable
from flowcert_language.limits import MAX_REPLACEMENTS
from flowcert_language.types import Scalar, TupleType, element_of

Scope = Mapping[str, Value]


class Halt(Enum):
    DIVISION = auto()
    ROOT = auto()
    LOGARITHM = auto()
    EMPTY_LIST = auto()
    EMPTY_RANGE = auto()
    UNSET_FIELD = auto()
    ENDLESS = auto()
    NO_OPTIMUM = auto()


class RunError(ProgramError):
    """An expression has no value."""

    def __init__(self, halt: Halt, message: str, node: p.Expr) -> None:
        super().__init__(message, node.span)
        self.halt = halt


class Evaluator:
    """Free slopes take the values of `slopes` in the order of first use, then the last again.

    In the same way, each `free` lies a share of the way through its range. With no `shares`, it
    takes its start. A traversal is cut short after `rounds`, if that is set.
    """

    rounds: int | None = None

    def __init__(self, slopes: Sequence[Fraction] = (), shares: Sequence[Fraction] = ()) -> None:
        self._shares = shares
        self.chosen: list[tuple[p.Free, Real]] = []
        self._curve: Sequence[Real] = ()  # The `f` of the rule that is running.
        self._supply = slopes or (ZERO,)
        self.slopes: dict[Variable, Fraction] = {}

    def rule(self, body: p.RuleBody, scope: Scope) -> list[Value]:
        """The new value of each field."""
        curr = scope["curr"]
        assert isinstance(curr, Neuron)
        self._curve = [v.number(each) for each in v.items(curr.metadata.get(curves.CURVE, ()))]
        while isinstance(body, p.Branch):
            body = body.then if self.evaluate(body.condition, scope) else body.otherwise
        return list(self._spliced(body.items, scope))

    def evaluate(self, node: p.Expr, scope: Scope) -> Value:
        try:
            return self._evaluate(node, scope)
        except v.NoOptimum:
            message = "an `lp` with no finite optimum is used in arithmetic"
            raise RunError(Halt.NO_OPTIMUM, message, node) from None

    def _evaluate(self, node: p.Expr, scope: Scope) -> Value:  # noqa: C901 - one case a node
        match node:
            case p.Variable():
                return scope[node.name]
            case p.Number() | p.Boolean():
                return node.value
            case p.Binary():
                left, right = self.evaluate(node.left, scope), self.evaluate(node.right, scope)
                return self._binary(node, left, right)
            case p.FieldOf() | p.MetadataOf():
                return _read(node, self.evaluate(node.target, scope))
            case p.Call():
                return self.call(node.function, self._all(node.arguments, scope))
            case p.Conditional():
                taken = node.then if self.evaluate(node.condition, scope) else node.otherwise
                return self.evaluate(taken, scope)
            case p.Primitive(name="lowest" | "highest"):
                numbers = map(v.number, self._all(node.arguments, scope))
                return curves.extreme(node.name, self._curve, *numbers)
            case p.Primitive():
                return _primitive(node, *self._all(node.arguments, scope))
            case p.Unary():
                return _unary(node.symbol, self.evaluate(node.operand, scope))
            case p.Eps():
                return Noise("eps")
            case p.Free():
                return self._free(node, scope)
            case p.ListOf():
                return self._all(node.items, scope)
            case p.Several():
                return self._spliced(node.items, scope)
            case p.Item():
                return v.items(self.evaluate(node.target, scope))[node.position]
            case p.Map():
                return self._map(node, scope)
            case p.MapList():
                values = v.items(self.evaluate(node.target, scope))
                fixed = self._all(node.function.fixed, scope)
                return tuple(self.apply(node.function, fixed, each) for each in values)
            case p.ArgBest():
                return self._best(node, scope)
            case p.Ranked():
                return self._ranked(node, scope)
            case p.Iterate():
                return self._iterate(node, scope)
            case p.Traverse():
                return self._traverse(node, scope)
            case p.LinearProgram():
                from flowcert_language.interpreter.optimise import optimum  # Z3 loads slowly.

                objective = v.linear(self.evaluate(node.objective, scope))
                constraints = v.items(self.evaluate(node.constraints, scope))
                return optimum(node.sense == "maximize", objective, constraints)
        raise TypeError(f"no meaning for {type(node).__name__}")

    def _all(self, nodes: Sequence[p.Expr], scope: Scope) -> tuple[Value, ...]:
        return tuple([self.evaluate(each, scope) for each in nodes])

    def _spliced(self, nodes: Sequence[p.Expr], scope: Scope) -> tuple[Value, ...]:
        values: list[Value] = []
        for node, value in zip(nodes, self._all(nodes, scope), strict=True):
            values += v.items(value) if isinstance(node.type, TupleType) else [value]
        return tuple(values)

    def call(self, function: p.Function, arguments: Sequence[Value]) -> Value:
        names = (each.name for each in function.parameters)
        return self.evaluate(function.body, dict(zip(names, arguments, strict=True)))

    def apply(self, callback: p.Callback, fixed: Sequence[Value], *supplied: Value) -> Value:
        return self.call(callback.function, (*fixed, *supplied[: callback.arity]))

    def _binary(self, node: p.Binary, left: Value, right: Value) -> Value:
        if isinstance(left, tuple) and isinstance(right, tuple):
            return tuple(self._binary(node, *pair) for pair in zip(left, right, strict=False))
        if element_of(node.type) is Scalar.POLY:
            left, right = self._with_slopes(left), self._with_slopes(right)
        match node.symbol:
            case "+":
                return v.total((left, right))
            case "-":
                return v.difference(left, right)
            case "*":
                return v.product(left, right)
            case "/":
                if not sign(v.number(right)):
                    raise RunError(Halt.DIVISION, "this divides by zero", node)
                return v.scaled(ONE / v.number(right), left)
        return relation(node, left, right)

    def _with_slopes(self, value: Value) -> Value:
        """A `SymExp` that enters a `PolyExp` is a number: each of its symbols is a free slope."""
        if not (isinstance(value, Noise | Linear) and (terms := v.fresh_terms(value))):
            return value
        for symbol in terms:
            position = min(len(self.slopes), len(self._supply) - 1)
            self.slopes.setdefault(symbol, self._supply[position])
        return sum((c * self.slopes[each] for each, c in terms.items()), v.linear(value).constant)

    def _free(self, node: p.Free, scope: Scope) -> Real:
        lower, upper = map(v.number, self._all((node.lower, node.upper), scope))
        if sign(upper - lower) < 0:
            raise RunError(Halt.EMPTY_RANGE, "no number lies in this range", node)
        if self._shares:
            share = self._shares[min(len(self.chosen), len(self._shares) - 1)]
            value = lower + share * (upper - lower)
        else:
            value = reals.larger(lower, reals.smaller(upper, _hint(node.start, scope, self._curve)))
        self.chosen.append((node, value))
        return value

    def _map(self, node: p.Map, scope: Scope) -> Value:
        form = v.linear(self.evaluate(node.target, scope))
        fixed = self._all(node.function.fixed, scope)
        return v.total(
            [form.constant, *(self.apply(node.function, fixed, *t) for t in _terms(form))]
        )

    def _best(self, node: p.ArgBest, scope: Scope) -> Value:
        values = v.items(self.evaluate(node.target, scope))
        fixed = self._all(node.function.fixed, scope)
        order = 1 if node.name == "argmax" else -1
        winners = []
        for position, own in enumerate(values):
            # Every pair is compared, so that a fault does not depend on the order of the list.
            rivals = values[:position] + values[position + 1 :]
            wins = [self.apply(node.function, fixed, *(own, each)[::order]) for each in rivals]
            winners += [own] if all(wins) else []
        return tuple(winners)

    def _ranked(self, node: p.Ranked, scope: Scope) -> Value:
        values = v.items(self.evaluate(node.target, scope))
        fixed = self._all(node.function.fixed, scope)
        keys = [v.number(self.apply(node.function, fixed, each)) for each in values]
        rank = cmp_to_key(lambda a, b: sign(keys[a] - keys[b]))  # type: ignore[call-overload]
        if node.name == "sort":
            return tuple(values[k] for k in sorted(range(len(values)), key=rank))
        if not values:
            raise RunError(Halt.EMPTY_LIST, "this takes the `best` of an empty list", node)
        return values[max(range(len(values)), key=rank)]

    def _iterate(self, node: p.Iterate, scope: Scope) -> Value:
        state = v.items(self.evaluate(node.target, scope))
        fixed, unread = self._all(node.function.fixed, scope), Evaluator()
        with suppress(RunError, v.NoOptimum, reals.Undecided, OverflowError):
            for _ in range(node.steps):
                following = v.items(unread.apply(node.function, fixed, *state))
                state = tuple(Fraction(float(reals.enclosure(v.number(x))[0])) for x in following)
        return state if isinstance(node.type, TupleType) else state[0]

    def _traverse(self, node: p.Traverse, scope: Scope) -> Value:
        form = v.linear(self.evaluate(node.target, scope))
        ranking, stopping, replacing = (
            self._all(each.fixed, scope) if each else ()
            for each in (node.priority, node.stop, node.replace)
        )
        visits: Counter[Variable] = Counter()
        for _ in count() if self.rounds is None else range(self.rounds):
            going = [
                term
                for term in _terms(form)
                if not (node.stop and self.apply(node.stop, stopping, *term))
            ]
            if not going:
                break
            ranks = [v.number(self.apply(node.priority, ranking, *term)) for term in going]
            first = reduce(reals.smaller, ranks)
            picked = dict(t for t, rank in zip(going, ranks, strict=True) if not sign(rank - first))
            visits.update(picked.keys())
            if max(visits.values()) > MAX_REPLACEMENTS:
                message = f"this traversal replaces one neuron more than {MAX_REPLACEMENTS} times"
                raise RunError(Halt.ENDLESS, message, node)
            kept = Linear(form.constant, {n: c for n, c in form.terms.items() if n not in picked})
            replacements = [self.apply(node.replace, replacing, *term) for term in picked.items()]
            form = v.linear(v.total([kept, *replacements]))
        return form


def _hint(node: p.Expr, scope: Scope, curve: Sequence[Real]) -> Real:
    """A number that no proof reads. It is 0 where it has no value, so a proved rule still runs."""
    evaluator = Evaluator()
    evaluator._curve = curve
    try:
        return v.number(evaluator.evaluate(node, scope))
    except (RunError, v.NoOptimum):
        return ZERO


def _terms(form: Linear) -> list[tuple[Variable, Real]]:
    return [(variable, factor) for variable, factor in form.terms.items() if sign(factor)]


def _read(node: p.FieldOf | p.MetadataOf, target: Value) -> Value:
    if isinstance(target, tuple):
        return tuple(_read(node, each) for each in target)
    assert isinstance(target, Neuron)
    if isinstance(node, p.FieldOf):
        if node.name not in target.fields:
            raise RunError(Halt.UNSET_FIELD, f"this reads `{node.name}` before it is set", node)
        return target.fields[node.name]
    if node.name in ("layer", *FLAGS):
        return Fraction(getattr(target, node.name))
    return target.metadata[node.name]


def _unary(symbol: str, operand: Value) -> Value:
    if symbol == "!":
        return (
            not operand if isinstance(operand, bool) else v.Compound("!", (v.constraint(operand),))
        )
    return Infinite(-operand.sign) if isinstance(operand, Infinite) else v.scaled(-ONE, operand)


def _primitive(node: p.Primitive, first: Value, second: Value = ()) -> Value:
    values = v.items(first)
    match node.name:
        case "sum":
            return v.total(values)
        case "avg":
            return v.scaled(Fraction(1, len(values) or 1), v.total(values))
        case "len":
            return Fraction(len(values))
        case "dot":
            return v.total(map(v.product, values, v.items(second)))
        case "concat":
            return values + v.items(second)
        case "min" | "max":
            return _extreme(node, values)
        case "sqrt" if sign(v.number(first)) < 0:
            raise RunError(Halt.ROOT, "this takes the square root of a negative number", node)
        case "log" if sign(v.number(first)) <= 0:
            message = "this takes the logarithm of a number that is not positive"
            raise RunError(Halt.LOGARITHM, message, node)
    return reals.FUNCTIONS[node.name](v.number(first))


def _extreme(node: p.Primitive, values: tuple[Value, ...]) -> Value:
    if not values:
        raise RunError(Halt.EMPTY_LIST, f"this takes the `{node.name}` of an empty list", node)
    side, choose = (1, reals.larger) if node.name == "max" else (-1, reals.smaller)
    if any(isinstance(each, Infinite) and each.sign == side for each in values):
        return Infinite(side)
    finite = [v.number(each) for each in values if not isinstance(each, Infinite)]
    return reduce(choose, finite) if finite else values[0]
