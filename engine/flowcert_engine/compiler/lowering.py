"""From typed expressions to the IR."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from flowcert_engine.compiler.ir import Builder, IRNode, Lambda, Op, Traversal, free_in
from flowcert_engine.compiler.signs import split_by_sign, vanishes_with
from flowcert_language import program as source
from flowcert_language.builtins import FLAGS
from flowcert_language.soundness.role_types import Move
from flowcert_language.source import Span
from flowcert_language.types import ListType, Scalar, TupleType, Type

_OPS = {"+": Op.ADD, "-": Op.SUBTRACT, "*": Op.MULTIPLY, "/": Op.DIVIDE}
_LOGIC = {"and": Op.AND, "or": Op.OR}
_MIRRORED = {">": "<", ">=": "<="}
# A longer literal list is reduced as a list, which keeps the graph shallow.
_CHAIN = 4


# The parameters in scope. Any other name is one that the rule binds.
Scope = Mapping[str, IRNode]


def _captured(fixed: Sequence[IRNode]) -> tuple[IRNode, ...]:
    """With the impure items of literal lists, which a body reads without their list."""
    lists = (each for each in fixed if each.op is Op.LIST)
    return (*fixed, *(item for each in lists for item in each.args if item.impure))


def builder_for(shape: source.Shape) -> Builder:
    numeric = (Scalar.INT, Scalar.FLOAT, Scalar.BOOL)
    return Builder({k for k, field in enumerate(shape.fields) if field.type in numeric})


class Lowering:
    """Lowers the expressions of one rule, or those of the shape."""

    def __init__(
        self,
        build: Builder,
        shape: source.Shape,
        move_of: Callable[[source.Traverse], Move],
        affine: bool = False,
    ) -> None:
        self.build, self.move_of = build, move_of
        self.positions = {field.name: k for k, field in enumerate(shape.fields)}
        self.curr = build.node(Op.OPERAND, data="curr")
        # Functions share their parameters where they can, so that equal bodies are one node.
        self.common = self._parameters("term", 2)
        self.neuron, self.weight = self.common
        # For each list that runs along an affine neuron's fan-in, its item at (neuron, weight).
        self.along_fan_in: dict[IRNode, IRNode] = {}
        if affine:
            self.along_fan_in[build.node(Op.OPERAND, data="prev")] = self.neuron
            self.along_fan_in[build.node(Op.METADATA, self.curr, data="weight")] = self.weight

    def fields(self, body: source.RuleBody) -> tuple[IRNode, ...]:
        """One node a field. A field that is the same in both branches does not read the test."""
        if isinstance(body, source.Values):
            return self._spliced(body.items, {})
        test = self.lower(body.condition, {})
        pairs = zip(self.fields(body.then), self.fields(body.otherwise), strict=True)
        return tuple(self.build.node(Op.SELECT, test, *pair) for pair in pairs)

    def _spliced(self, exprs: Sequence[source.Expr], scope: Scope) -> tuple[IRNode, ...]:
        """A tuple is a literal list that is taken apart here, and never evaluated."""
        nodes: list[IRNode] = []
        for expr in exprs:
            node = self.lower(expr, scope)
            nodes += node.args if isinstance(expr.type, TupleType) else [node]
        return tuple(nodes)

    def _conditional(self, expr: source.Conditional, scope: Scope) -> IRNode:
        node, test = self.build.node, self.lower(expr.condition, scope)
        branches = (self._spliced([each], scope) for each in (expr.then, expr.otherwise))
        values = [node(Op.SELECT, test, *pair) for pair in zip(*branches, strict=True)]
        return node(Op.LIST, *values) if isinstance(expr.type, TupleType) else values[0]

    def call(self, callback: source.Callback, argument: IRNode) -> IRNode:
        fixed = [self.lower(each, {}) for each in callback.fixed]
        return self._inline(callback.function, [*fixed, argument])

    def lower(self, expr: source.Expr, scope: Scope) -> IRNode:  # noqa: C901 - one case a node
        node = self.build.node
        match expr:
            case source.Number(value=value) | source.Boolean(value=value):
                return self.build.constant(value)
            case source.Variable(name=name) if name in scope:
                return scope[name]
            case source.Variable(name=name):
                return node(Op.OPERAND, data=name)
            case source.Eps():
                return node(Op.EPS)
            case source.Free(lower=lower, upper=upper, start=start):
                ends = (self.lower(each, scope) for each in (lower, upper, start))
                return node(Op.FREE, *ends, span=expr.span)
            case source.ListOf(items=items):
                return node(Op.LIST, *(self.lower(item, scope) for item in items))
            case source.FieldOf() | source.MetadataOf():
                return self._index(expr, self.lower(expr.target, scope), expr.target.type)
            case source.Unary(symbol=symbol, operand=operand):
                return node(Op.NEGATE if symbol == "-" else Op.NOT, self.lower(operand, scope))
            case source.Binary(symbol=symbol, left=left, right=right):
                operands = self.lower(left, scope), self.lower(right, scope)
                return self._binary(symbol, operands, (left.type, right.type), expr.span)
            case source.Conditional():
                return self._conditional(expr, scope)
            case source.Several(items=items):
                return node(Op.LIST, *self._spliced(items, scope))
            case source.Item(target=target, position=position):
                return self.lower(target, scope).args[position]
            case source.Call(function=function, arguments=arguments):
                return self._inline(function, [self.lower(each, scope) for each in arguments])
            case source.Primitive():
                return self._primitive(expr, [self.lower(each, scope) for each in expr.arguments])
        return self._higher_order(expr, scope)

    def _higher_order(self, expr: source.Expr, scope: Scope) -> IRNode:
        node = self.build.node
        match expr:
            case source.Map(target=target, function=callback):
                function = self._term_lambda(callback, scope)
                return node(Op.MAP, self.lower(target, scope), data=function, span=expr.span)
            case source.MapList(target=target, function=callback):
                return self._map_list(self.lower(target, scope), callback, scope)
            case source.Ranked():
                return self._ranked(expr, scope)
            case source.Iterate():
                return self._iterate(expr, scope)
            case source.ArgBest(name=name, target=target, function=callback):
                beats = self._lambda(callback, scope)
                order = beats.parameters if name == "argmax" else beats.parameters[::-1]
                beats = Lambda(order, beats.body, beats.captured)
                return node(Op.BEST, self.lower(target, scope), data=beats)
            case source.Traverse():
                traversal = Traversal(
                    self._lambda(expr.priority, scope),
                    self._lambda(expr.stop, scope) if expr.stop else None,
                    self._term_lambda(expr.replace, scope),
                    self.move_of(expr),
                )
                target_node = self.lower(expr.target, scope)
                return node(Op.TRAVERSE, target_node, data=traversal, span=expr.span)
            case source.LinearProgram(sense=sense, objective=objective, constraints=constraints):
                goal, rows = self.lower(objective, scope), self.lower(constraints, scope)
                if sense == "minimize":
                    return node(Op.LP, goal, rows, span=expr.span)
                return node(Op.NEGATE, node(Op.LP, node(Op.NEGATE, goal), rows, span=expr.span))
        raise TypeError(f"no lowering for {type(expr).__name__}")

    def _map_list(self, items: IRNode, callback: source.Callback, scope: Scope) -> IRNode:
        fixed = [self.lower(each, scope) for each in callback.fixed]
        return self._each(
            [items],
            lambda item: self._inline(callback.function, [*fixed, item]),
            callback.function,
            fixed,
        )

    def _ranked(self, expr: source.Ranked, scope: Scope) -> IRNode:
        node, items = self.build.node, self.lower(expr.target, scope)
        keys = self._map_list(items, expr.function, scope)
        if expr.name == "sort":
            return node(Op.SORT, items, keys, data=expr.is_exact, span=expr.span)
        falling = self._each([keys], lambda key: node(Op.NEGATE, key))
        ranked = node(Op.SORT, items, falling, data=expr.is_exact, span=expr.span)
        return node(Op.ITEM, ranked, data=0, span=expr.span)

    def _iterate(self, expr: source.Iterate, scope: Scope) -> IRNode:
        node, function = self.build.node, expr.function.function
        fixed = tuple(self.lower(each, scope) for each in expr.function.fixed)
        state = self._parameters(function, expr.function.arity)
        body, several = self._inline(function, fixed + state), isinstance(expr.type, TupleType)
        step = Lambda(state, body if several else node(Op.LIST, body), _captured(fixed))
        starts = self._spliced([expr.target], scope)
        last = node(Op.ITERATE, self.build.constant(expr.steps), *starts, data=step, span=expr.span)
        items = [node(Op.ITEM, last, data=k) for k in range(len(state))]
        return node(Op.LIST, *items) if several else items[0]

    def _inline(self, function: source.Function, arguments: Sequence[IRNode]) -> IRNode:
        names = (parameter.name for parameter in function.parameters)
        return self.lower(function.body, dict(zip(names, arguments, strict=True)))

    def _parameters(self, owner: object, count: int) -> tuple[IRNode, ...]:
        return tuple(self.build.node(Op.PARAMETER, data=(owner, k)) for k in range(count))

    def _mention_common(self, nodes: Sequence[IRNode]) -> bool:
        return any(free_in(node).intersection(self.common) for node in nodes)

    def _lambda(self, callback: source.Callback, scope: Scope) -> Lambda:
        fixed = tuple(self.lower(each, scope) for each in callback.fixed)
        own = self._parameters(callback.function, callback.arity)
        parameters = own if self._mention_common(fixed) else self.common[: callback.arity]
        body = self._inline(callback.function, fixed + parameters)
        return Lambda(parameters, body, _captured(fixed), span=callback.function.body.span)

    def _term_lambda(self, callback: source.Callback, scope: Scope) -> Lambda:
        plain = self._lambda(callback, scope)
        if plain.body.impure and any(each.impure for each in plain.captured):
            return plain  # A table captures nothing, so it would evaluate those again.
        split = split_by_sign(self.build, plain.body, *plain.parameters)
        return replace(plain, split=split)

    def _each(
        self,
        lists: Sequence[IRNode],
        apply: Callable[..., IRNode],
        owner: object = None,
        captured: Sequence[IRNode] = (),
    ) -> IRNode:
        if all(each.op is Op.LIST for each in lists):
            return self.build.node(Op.LIST, *map(apply, *(each.args for each in lists)))
        parameters = self._parameters(owner, len(lists))
        function = Lambda(parameters, apply(*parameters), _captured(captured))
        result = self.build.node(Op.EACH, *lists, data=function)
        along = all(each in self.along_fan_in for each in lists)
        # This lowers the function a second time, so it must give the same result both times.
        if along and not result.impure and not self._mention_common(captured):
            self.along_fan_in[result] = apply(*(self.along_fan_in[each] for each in lists))
        return result

    def _index(
        self, expr: source.FieldOf | source.MetadataOf, target: IRNode, kind: Type
    ) -> IRNode:
        if isinstance(kind, ListType):
            return self._each([target], lambda item: self._index(expr, item, kind.element))
        if isinstance(expr, source.FieldOf):
            return self.build.node(Op.FIELD, target, data=self.positions[expr.name], span=expr.span)
        if target is self.curr and expr.name in ("layer", *FLAGS):
            return self.build.node(Op.STEP, data=expr.name)
        return self.build.node(Op.METADATA, target, data=expr.name, span=expr.span)

    def _binary(
        self, symbol: str, operands: Sequence[IRNode], kinds: Sequence[Type], span: Span
    ) -> IRNode:
        if inner := [kind.element for kind in kinds if isinstance(kind, ListType)]:
            return self._each(operands, lambda *items: self._binary(symbol, items, inner, span))
        node = self.build.node
        if symbol in _LOGIC:
            both = Scalar.CT if {*kinds} == {Scalar.CT} else None
            return node(_LOGIC[symbol], *operands, data=both, span=span)
        if Scalar.POLY in kinds or Scalar.NEURON in kinds:
            operands = [
                node(Op.SLOPE, each) if kind in (Scalar.SYM, Scalar.NOISE) else each
                for each, kind in zip(operands, kinds, strict=True)
            ]
        if symbol in _OPS:
            return node(_OPS[symbol], *operands, span=span)
        if symbol in _MIRRORED:
            return node(Op.COMPARE, *operands[::-1], data=_MIRRORED[symbol], span=span)
        return node(Op.COMPARE, *operands, data=symbol, span=span)

    def _primitive(self, expr: source.Primitive, arguments: Sequence[IRNode]) -> IRNode:
        match expr.name:
            case "dot":
                kinds = [each.type for each in expr.arguments]
                return self._reduce(
                    "sum", self._binary("*", arguments, kinds, expr.span), expr.span
                )
            case "abs":
                opposite = self.build.node(Op.NEGATE, *arguments)
                return self.build.node(Op.MAXIMUM, *arguments, opposite)
            case "lowest" | "highest":
                return self.build.node(Op.EXTREME, *arguments, data=expr.name, span=expr.span)
            case "concat":
                return self.build.node(Op.CONCAT, *arguments)
            case "sum" | "avg" | "len" | "min" | "max":
                return self._reduce(expr.name, arguments[0], expr.span)
        return self.build.node(Op.FUNCTION, *arguments, data=expr.name, span=expr.span)

    def _reduce(self, name: str, items: IRNode, span: Span) -> IRNode:
        node = self.build.node
        ops = {"sum": Op.ADD, "max": Op.MAXIMUM, "min": Op.MINIMUM}
        if items.op is Op.LIST and 0 < len(items.args) <= _CHAIN and name in ops:
            return reduce(lambda a, b: node(ops[name], a, b, span=span), items.args)
        item = self.along_fan_in.get(items) if name == "sum" else None
        if item and vanishes_with(item, self.weight):
            # A sum that is linear in each weight is a map over prev.dot(curr[weight]).
            split = split_by_sign(self.build, item, self.neuron, self.weight)
            if split and split.positive is split.negative is self.neuron:
                return node(Op.WEIGHTED)
            if split:
                function = Lambda((self.neuron, self.weight), item, split=split)
                return node(Op.MAP, node(Op.WEIGHTED), data=function, span=span)
        return node(Op.REDUCE, items, data=name, span=span)
