"""Evaluates expressions over an unknown state, and collects what must hold for that to succeed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from flowcert_language import program as p
from flowcert_language.soundness.symbolic import lists, orders
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.obligations import Assumption, Claim, Obligation
from flowcert_language.soundness.symbolic.spellings import CALLER, WITHIN, Spelling
from flowcert_language.soundness.symbolic.terms import FALSE, ONE, TRUE, ZERO, Sort, Term
from flowcert_language.soundness.symbolic.values import Items, Linear, Segment, Value
from flowcert_language.source import Span
from flowcert_language.types import Scalar, TupleType, Type, element_of

CURR = t.unknown("curr", sort=Sort.NEURON)
NOISY = (Scalar.SYM, Scalar.NOISE)


@dataclass(frozen=True)
class Scope:
    """`guard` holds whenever evaluation gets here, for the generic elements named by `indices`.

    In the shape condition, `fields` stand in for those of `curr`.
    """

    variables: Mapping[str, Value]
    guard: Term = TRUE
    indices: tuple[Term, ...] = ()
    fields: Mapping[str, Value] | None = None
    spellings: Mapping[str, Spelling] = field(default_factory=dict)

    def where(self, condition: Term) -> "Scope":
        guard = self.guard & condition
        return Scope(self.variables, guard, self.indices, self.fields, self.spellings)

    def spell(self, node: p.Expr, turn: int = 0) -> Spelling:
        return Spelling(node, self.spellings, turn)

    def spell_arguments(
        self, function: p.Function, arguments: Sequence[p.Expr]
    ) -> dict[str, Spelling]:
        pairs = zip(function.parameters, arguments, strict=False)
        spellings = {parameter.name: self.spell(argument) for parameter, argument in pairs}
        host = self.spellings.get(WITHIN)
        return {**spellings, WITHIN: host} if host else spellings

    def within(self, segment: Segment) -> "Scope":
        if segment.index is None:
            return self.where(segment.member)
        entered = self.where(t.inside(segment.index) & segment.member)
        return replace(entered, indices=(*self.indices, segment.index))


Function = Callable[..., Value]  # of a scope and the arguments that a built-in supplies


class Evaluator(ABC):
    """A subclass says what the neurons' fields are, and how to go through an expression's terms.

    Nested built-ins multiply the work, so each call runs `check_time`, which may raise.
    """

    def __init__(
        self, shape: p.Shape, rule: p.Rule | None, check_time: Callable[[], object]
    ) -> None:
        self._check_time = check_time
        self.shape = shape
        self.field_types = {each.name: each.type for each in shape.fields}
        self.curr_is_set = rule is None or rule.rereads
        self.lists = lists.Lists()
        self.obligations: list[Obligation] = []
        self.assumptions: list[Assumption] = []
        self.symbols = 0
        self.choices: list[tuple[Term, Term]] = []  # each `free`, after the guard that leads to it
        self.forks: dict[Term, p.Conditional] = {}  # the text that each choice of values comes from
        self._branch: Span | None = None

    @abstractmethod
    def field(self, neuron: Term, name: str) -> Value: ...

    @abstractmethod
    def metadata(self, neuron: Term, name: str) -> Value: ...

    @abstractmethod
    def neurons(self, name: str) -> Items:
        """The list operand of that name."""

    @abstractmethod
    def terms_of(self, expression: Linear, noisy: bool) -> list[tuple[Segment, Term]]:
        """The merged, non-zero terms of the parts, each as its variable and its coefficient."""

    @abstractmethod
    def traverse(self, node: p.Traverse, start: Linear, scope: Scope) -> Value: ...

    def neuron(self, name: str) -> Term:
        return t.unknown(name, sort=Sort.NEURON)

    def require(self, claim: Claim, span: Span, scope: Scope, goal: Term) -> None:
        if goal != TRUE and scope.guard != FALSE:
            known = len(self.assumptions)
            self.obligations.append(Obligation(claim, span, scope.guard, goal, known, self._branch))

    def evaluate(self, node: p.Expr, scope: Scope) -> Value:  # noqa: C901 - one case a node
        match node:
            case p.Variable():
                return scope.variables[node.name]
            case p.Number():
                return t.number(node.value)
            case p.Binary():
                left, right = self.evaluate(node.left, scope), self.evaluate(node.right, scope)
                return self._binary(node, left, right, scope)
            case p.FieldOf() | p.MetadataOf():
                return self._read(node, self.evaluate(node.target, scope), scope)
            case p.Call():
                return self.evaluate(node.function.body, self._called(node, scope))
            case p.Conditional():
                return self._conditional(node, scope)
            case p.Primitive():
                arguments = [self.evaluate(each, scope) for each in node.arguments]
                return self._primitive(node, arguments, scope)
            case p.Unary():
                operand = self.evaluate(node.operand, scope)
                return ~v.scalar(operand) if node.symbol == "!" else v.times(t.MINUS_ONE, operand)
            case p.Boolean():
                return TRUE if node.value else FALSE
            case p.Eps():
                self.symbols += 1
                symbol = Term("eps", Sort.OTHER, scope.indices, self.symbols)
                return Linear(ZERO, ZERO, fresh={symbol: ONE})
            case p.Free():
                return self._free(node, scope)
            case p.ListOf():
                return tuple(Segment(self.evaluate(each, scope)) for each in node.items)
            case p.Several():
                return tuple(map(Segment, self._spliced(node.items, scope)))
            case p.Item():
                return v.items(self.evaluate(node.target, scope))[node.position].element
            case p.Map():
                return self._map(node, scope)
            case p.MapList():
                values = v.items(self.evaluate(node.target, scope))
                return self._each(values, scope, self.callback(node, node.function, scope))
            case p.ArgBest():
                return self._best(node, scope)
            case p.Ranked():
                return self._ranked(node, scope)
            case p.Iterate():
                return self._iterate(node, scope)
            case p.Traverse():
                start = v.linear(self.evaluate(node.target, scope))
                self.require_no_curr(start, node.target.span, scope)
                return self.traverse(node, start, scope)
            case p.LinearProgram():
                return self._optimum(node, scope)
        raise TypeError(f"no symbolic form for {type(node).__name__}")

    def _spliced(self, nodes: Sequence[p.Expr], scope: Scope) -> list[Value]:
        """A tuple is held as a literal list."""
        values: list[Value] = []
        for node in nodes:
            value, several = self.evaluate(node, scope), isinstance(node.type, TupleType)
            values += [each.element for each in v.items(value)] if several else [value]
        return values

    def _called(self, node: p.Call, scope: Scope) -> Scope:
        arguments = [self.evaluate(each, scope) for each in node.arguments]
        spellings = scope.spell_arguments(node.function, node.arguments)
        spellings[CALLER] = scope.spell(node)
        return self._entered(node.function, arguments, spellings, scope)

    def _entered(
        self,
        function: p.Function,
        arguments: list[Value],
        spellings: Mapping[str, Spelling],
        scope: Scope,
    ) -> Scope:
        self._check_time()
        names = (each.name for each in function.parameters)
        variables = dict(zip(names, arguments, strict=True))
        return Scope(variables, scope.guard, scope.indices, scope.fields, spellings)

    def _call(
        self,
        function: p.Function,
        arguments: list[Value],
        spellings: Mapping[str, Spelling],
        scope: Scope,
    ) -> Value:
        return self.evaluate(function.body, self._entered(function, arguments, spellings, scope))

    def callback(self, host: p.Expr, callback: p.Callback, scope: Scope) -> Function:
        fixed = [self.evaluate(each, scope) for each in callback.fixed]
        return self.partial(host, callback, fixed, scope)

    def partial(
        self, host: p.Expr, callback: p.Callback, fixed: list[Value], scope: Scope
    ) -> Function:
        spellings, turns = scope.spell_arguments(callback.function, callback.fixed), count()

        def apply(inner: Scope, *supplied: Value) -> Value:
            own = {**spellings, WITHIN: scope.spell(host, next(turns))}
            return self._call(callback.function, [*fixed, *supplied[: callback.arity]], own, inner)

        return apply

    def _free(self, node: p.Free, scope: Scope) -> Term:
        lower, upper = (v.scalar(self.evaluate(each, scope)) for each in (node.lower, node.upper))
        self.require(Claim.RANGE, node.span, scope, lower <= upper)
        choice = Term("free", Sort.REAL, (lower, upper), len(self.choices))
        self.choices.append((scope.guard, choice))
        return choice

    def _conditional(self, node: p.Conditional, scope: Scope) -> Value:
        condition = v.scalar(self.evaluate(node.condition, scope))
        if condition.op == "const":
            return self.evaluate(node.then if condition.data else node.otherwise, scope)
        then = self.evaluate(node.then, scope.where(condition))
        value = v.either(condition, then, self.evaluate(node.otherwise, scope.where(~condition)))
        for each in v.items(value):
            term = (
                each.element.value if isinstance(each.element, Linear) else v.scalar(each.element)
            )
            if term.op == "ite" and term.args[0] == condition:
                self.forks.setdefault(term, node)
        return value

    def _each(self, values: Items, scope: Scope, function: Function) -> Items:
        return tuple(
            replace(each, element=function(scope.within(each), each.element))
            for each in map(self.lists.reopen, values)
        )

    def _pairwise(self, left: Value, right: Value, scope: Scope, function: Function) -> Items:
        return tuple(
            replace(each, element=function(scope.within(each), each.element, other))
            for each, other in self._pairs(v.items(left), v.items(right))
        )

    def _pairs(self, left: Items, right: Items) -> Iterable[tuple[Segment, Value]]:
        if all(a.order == b.order for a, b in zip(left, right, strict=False)):
            return self.lists.pairs(left, right)
        count = orders.common_length(left, right)
        pairs = zip(self._leading(left, count), self._leading(right, count), strict=False)
        return [(Segment(a.element, a.member & b.member), b.element) for a, b in pairs]

    def _leading(self, values: Items, count: int) -> Items:
        places = orders.positions(values, count)
        for each in places:
            self._check_time()
            self.assume(Assumption(each.order.site, each.fact()))
        return orders.leading(values, places)

    def assume(self, assumption: Assumption) -> None:
        self.assumptions.append(assumption)

    def knows_keys(self, node: p.Ranked) -> bool:
        """Whether to take it that a list is ranked by its keys, and not in just any order."""
        return node.is_exact

    def _ranked(self, node: p.Ranked, scope: Scope) -> Value:
        values = v.items(self.evaluate(node.target, scope))
        keys = self._each(values, scope, self.callback(node, node.function, scope))
        if node.name == "best":
            self.require(Claim.NONEMPTY, node.span, scope, lists.nonempty(values))
            keys = tuple(replace(each, element=-v.scalar(each.element)) for each in keys)
        by_key = self.knows_keys(node)
        site = Term("ranking", Sort.OTHER, (), (scope.spell(node).digest, by_key))
        order = orders.order_of(keys, site, scope.indices, by_key=by_key)
        ranked = tuple(replace(each, order=order) for each in values)
        return ranked if node.name == "sort" else self._leading(ranked, 1)[0].element

    def _iterate(self, node: p.Iterate, scope: Scope) -> Value:
        given = [self.evaluate(each, scope) for each in (node.target, *node.function.fixed)]
        inputs = (*(described(e) for e in given if not isinstance(e, tuple)), *scope.indices)
        digest = scope.spell(node).digest
        results = [
            Term("iterate", Sort.REAL, inputs, (digest, k)) for k in range(node.function.arity)
        ]
        return tuple(map(Segment, results)) if isinstance(node.type, TupleType) else results[0]

    def _read(self, node: p.FieldOf | p.MetadataOf, target: Value, scope: Scope) -> Value:
        if isinstance(target, tuple):
            return self._each(target, scope, lambda inner, each: self._read(node, each, inner))
        neuron = v.scalar(target)
        if neuron.op == "ite":
            condition, then, otherwise = neuron.args
            return v.either(
                condition,
                self._read(node, then, scope.where(condition)),
                self._read(node, otherwise, scope.where(~condition)),
            )
        if isinstance(node, p.MetadataOf):
            return self.metadata(neuron, node.name)
        if neuron == CURR and scope.fields is not None:
            return scope.fields[node.name]
        if neuron == CURR and not self.curr_is_set:
            self.require(Claim.CURR_UNREAD, node.span, scope, FALSE)
        return self.field(neuron, node.name)

    def _binary(self, node: p.Binary, left: Value, right: Value, scope: Scope) -> Value:
        if isinstance(left, tuple) or isinstance(right, tuple):
            return self._pairwise(
                left, right, scope, lambda inner, a, b: self._binary(node, a, b, inner)
            )
        if element_of(node.type) is Scalar.POLY:
            left, right = _slope(node.left, left), _slope(node.right, right)
        match node.symbol:
            case "+":
                return v.plus(left, right)
            case "-":
                return v.plus(left, v.times(t.MINUS_ONE, right))
            case "*":
                return v.times(left, right)
            case "/":
                self.require(Claim.DIVISOR, node.span, scope, ~t.equal(v.scalar(right), ZERO))
                return v.over(left, v.scalar(right))
            case "and":
                return v.scalar(left) & v.scalar(right)
            case "or":
                return v.scalar(left) | v.scalar(right)
            case "In":
                raise v.Unsupported("it has an `In` that is not a conjunct of the shape")
        return _compare(node.symbol, _measure(left), _measure(right))

    def _primitive(self, node: p.Primitive, arguments: list[Value], scope: Scope) -> Value:
        first, values = arguments[0], v.items(arguments[0])
        match node.name:
            case "sum":
                return self.lists.sum(values)
            case "avg":
                return self.lists.mean(values)
            case "len":
                return self.lists.length(values)
            case "dot":
                return self.dot(first, arguments[1])
            case "concat":
                return values + v.items(arguments[1])
            case "min" | "max":
                self.require(Claim.NONEMPTY, node.span, scope, lists.nonempty(values))
                return lists.maximum(values) if node.name == "max" else lists.minimum(values)
            case "lowest" | "highest":
                return self._extreme(node.name, *map(v.scalar, arguments))
            case "sqrt":
                self.require(Claim.ROOT, node.span, scope, v.scalar(first) >= ZERO)
            case "log":
                self.require(Claim.LOGARITHM, node.span, scope, v.scalar(first) > ZERO)
        return curve(node.name, v.scalar(first))

    def _extreme(self, name: str, k: Term, lower: Term, upper: Term) -> Term:
        """All that is known of `f` is one point of it: `prev` and `curr`."""
        sign = ONE if name == "lowest" else t.MINUS_ONE
        x = v.value_of(self.neuron("prev"))
        at_x = sign * (v.value_of(CURR) - k * x)
        return sign * Term("lowest", Sort.REAL, (lower, x, upper, at_x, k), name)

    def dot(self, left: Value, right: Value) -> Value:
        return self.lists.sum(self._pairwise(left, right, Scope({}), lambda _, a, b: v.times(a, b)))

    def _map(self, node: p.Map, scope: Scope) -> Value:
        target = v.linear(self.evaluate(node.target, scope))
        function = self.callback(node, node.function, scope)
        self.require_no_curr(target, node.target.span, scope)
        terms = self.terms_of(target, node.target.type in NOISY)
        # One `eps` gives a symbol for each entry of a list, and two entries may be the same.
        if len({each.data for each in target.fresh}) < len(target.fresh):
            raise v.Unsupported("it maps over fresh symbols from two entries of one list")
        for symbol, coefficient in target.fresh.items():
            if symbol.op == "bundle":
                raise v.Unsupported("it maps over a sum of any number of fresh symbols")
            variable = Linear(ZERO, ZERO, fresh={symbol: ONE})
            terms.append((Segment(variable, ~t.equal(coefficient, ZERO)), coefficient))
        results = tuple(
            replace(each, element=function(scope.within(each), each.element, coefficient))
            for each, coefficient in terms
        )
        return v.plus(target.constant, self.lists.sum(results))

    def require_no_curr(self, expression: Linear, span: Span, scope: Scope) -> None:
        """Every neuron that a built-in visits is taken to meet the shape, as `curr` may not."""
        if not self.curr_is_set:
            held = (each for part, each in expression.parts.items() if _holds_curr(part))
            self.require(Claim.CURR_UNREAD, span, scope, t.all_of(t.equal(c, ZERO) for c in held))

    def _best(self, node: p.ArgBest, scope: Scope) -> Items:
        values = v.items(self.evaluate(node.target, scope))
        beats = self.callback(node, node.function, scope)
        result = []
        for position, own in enumerate(map(self.lists.reopen, values)):
            contests = []
            for other, rival in enumerate(map(self.lists.reopen, values)):
                if other == position and own.index is None:
                    continue
                others = lists.without(rival, own) if other == position else rival
                pair = (own.element, rival.element)[:: 1 if node.name == "argmax" else -1]
                won = v.scalar(beats(scope.within(own).within(others), *pair))
                leads = lists.has_best_score(own, rival, won) if other == position else None
                contests.append(Segment(leads) if leads else replace(others, element=won))
            result.append(replace(own, member=own.member & lists.every(tuple(contests))))
        return tuple(result)

    def _optimum(self, node: p.LinearProgram, scope: Scope) -> Term:
        sign = ONE if node.sense == "minimize" else t.MINUS_ONE
        objective = v.linear(self.evaluate(node.objective, scope)).value
        feasible = lists.every(v.items(self.evaluate(node.constraints, scope)))
        inputs = sign * objective, feasible, *scope.indices
        return sign * Term("lp", Sort.REAL, inputs, scope.spell(node).digest)

    def invariant(self, node: p.Traverse, expression: Linear, scope: Scope) -> Term:
        variables = {**scope.variables, **({node.variable: expression} if node.variable else {})}
        return v.scalar(self.evaluate(node.invariant, replace(scope, variables=variables)))

    def conjuncts(self, scope: Scope, nodes: Sequence[p.Expr] | None = None) -> list[Term]:
        """The shape condition of the scope's `curr`, or some `nodes` of it.

        Fresh symbols can make `x In z` true exactly when x is within the sum of their absolute
        coefficients of the rest of z. Each conjunct may choose its own, as none shares one.
        """
        formulas, chosen = [], set[Term]()
        for node in self.shape.conjuncts if nodes is None else nodes:
            # No run computes the condition, so none of its results equals another by its spelling.
            scope = replace(scope, spellings={WITHIN: Spelling(node, {}, next(self.lists.serials))})
            if isinstance(node, p.Binary) and node.symbol == "In":
                point = v.linear(self.evaluate(node.left, scope))
                zonotope = v.linear(self.evaluate(node.right, scope))
                if not chosen.isdisjoint(zonotope.fresh):
                    raise v.Unsupported("two `In` conjuncts share a fresh symbol")
                chosen.update(zonotope.fresh)
                radius = t.add(*map(t.absolute, zonotope.fresh.values()))
                formulas.append(t.within(point.value - zonotope.value, radius))
            else:
                formulas.append(v.scalar(self.evaluate(node, scope)))
        return formulas

    def meets_shape(
        self,
        neuron: Term,
        fields: Mapping[str, Value] | None = None,
        nodes: Sequence[p.Expr] | None = None,
    ) -> Term:
        """That the condition can be evaluated for a neuron, and holds."""
        kept = self.obligations, self.assumptions
        self.obligations, self.assumptions = [], []
        conjuncts = self.conjuncts(Scope({"curr": neuron}, fields=fields), nodes)
        defined = [each.guard >> each.goal for each in self.obligations]
        self.obligations, self.assumptions = kept
        return t.all_of((*defined, *conjuncts))

    def run(self, body: p.RuleBody, scope: Scope) -> None:
        """Collects a rule's obligations, by branch and by conjunct."""
        self._branch = body.span
        if isinstance(body, p.Branch):
            condition = v.scalar(self.evaluate(body.condition, scope))
            for taken, branch in ((condition, body.then), (~condition, body.otherwise)):
                if taken != FALSE:
                    self.run(branch, scope.where(taken))
            return
        match body.items:
            case (p.Call(type=TupleType(), function=p.Function(body=inner)) as call,):
                self.run(p.Values(inner.span, (inner,)), self._called(call, scope))
            case (p.Conditional(type=TupleType()) as choice,):
                sides = (p.Values(each.span, (each,)) for each in (choice.then, choice.otherwise))
                self.run(p.Branch(choice.span, choice.condition, *sides), scope)
            case _:
                self._require_shape(self._spliced(body.items, scope), scope)

    def _require_shape(self, values: list[Value], scope: Scope) -> None:
        fields = dict(zip(self.field_types, values, strict=True))
        formulas = self.conjuncts(Scope({"curr": CURR}, scope.guard, fields=fields))
        for node, formula in zip(self.shape.conjuncts, formulas, strict=True):
            self.require(Claim.CONJUNCT, node.span, scope, formula)


def curve(name: str, argument: Term) -> Term:
    """A function of a number as a leaf, except for `abs`, and tanh(x) = 2 sigma(2 x) - 1."""
    if name == "abs":
        return t.absolute(argument)
    if name == "tanh":
        return t.number(2) * curve("sigma", t.number(2) * argument) - ONE
    return Term(name, Sort.REAL, (argument,))


def plain_field(neuron: Term, name: str, kind: Type) -> Term:
    """A field that holds a number or a truth. The brackets keep its name apart from ours."""
    is_truth = kind in (Scalar.BOOL, Scalar.CT)
    return t.unknown(f"[{name}]", neuron, sort=Sort.BOOL if is_truth else Sort.REAL)


def described(value: Value) -> Term:
    """A value that is not a list, as the argument of a leaf."""
    if isinstance(value, Linear):
        return Term(
            "linear", Sort.OTHER, (value.constant, *map(v.pack, (value.parts, value.fresh)))
        )
    return Term("plain", Sort.OTHER, (v.scalar(value),))


def _slope(node: p.Expr, value: Value) -> Value:
    """A `SymExp` that enters a `PolyExp` is a number, for every value of its fresh symbols."""
    if element_of(node.type) not in NOISY:
        return value
    noise = v.linear(value)
    if noise.parts:
        raise v.Unsupported("a stored noise symbol enters a `PolyExp`")
    slopes = (each * t.unknown("free slope", symbol) for symbol, each in noise.fresh.items())
    return t.add(noise.constant, *slopes)


def _holds_curr(part: Term) -> bool:
    if part.op == "summed":
        return any(_holds_curr(each) for each, _ in v.unpack(part.args[0].args[2]))
    return part == CURR


def _measure(value: Value) -> Term:
    if isinstance(value, Term) and value.sort is Sort.BOOL:
        return t.choose(value, ONE, ZERO)
    return v.linear(value).value


def _compare(symbol: str, left: Term, right: Term) -> Term:
    if symbol in ("==", "!="):
        return t.equal(left, right) if symbol == "==" else ~t.equal(left, right)
    if symbol in ("<", "<="):
        return t.compare(symbol, left, right)
    return t.compare(symbol.replace(">", "<"), right, left)
