"""Finds the functions g(n, c) that are linear in c on each side of zero.

Mapping such a function is a sign split and a matrix product, rather than a call for each term.
"""

from collections import defaultdict
from fractions import Fraction
from functools import cache, reduce

from flowcert_engine.compiler.ir import Builder, IRNode, Op, SignSplit, depends_only_on, free_in
from flowcert_language.source import Span


def split_by_sign(
    build: Builder, body: IRNode, variable: IRNode, factor: IRNode
) -> SignSplit | None:
    positive, negative = (_Side(build, factor, sign).slope(body) for sign in (True, False))
    if positive is None or negative is None:
        return None
    if not (depends_only_on(positive, variable) and depends_only_on(negative, variable)):
        return None
    return SignSplit(variable, _collected(build, positive), _collected(build, negative))


def nonlinear_part(build: Builder, body: IRNode, factor: IRNode) -> Span | None:
    """The innermost expression that is not linear in the coefficient on some side of zero."""
    sides = (_Side(build, factor, sign) for sign in (True, False))
    return next((side.obstacle for side in sides if side.slope(body) is None), None)


def vanishes_with(node: IRNode, factor: IRNode) -> bool:
    """Whether a node is plainly zero where the coefficient is, of which a split says nothing."""

    @cache
    def vanishes(node: IRNode) -> bool:
        match node.op:
            case Op.NEGATE | Op.ADD | Op.SUBTRACT | Op.MAXIMUM | Op.MINIMUM:
                return all(map(vanishes, node.args))
            case Op.MULTIPLY:
                return any(map(vanishes, node.args))
            case Op.DIVIDE:
                return vanishes(node.args[0])
            case Op.SELECT:
                return all(map(vanishes, node.args[1:]))
        return node is factor or (node.op is Op.CONSTANT and node.data == 0)

    return vanishes(node)


def linear_terms(node: IRNode) -> dict[IRNode, Fraction]:
    """The node as a sum of constant multiples of other nodes. Those that cancel stay, with zero."""

    @cache
    def terms(node: IRNode) -> dict[IRNode, Fraction]:
        total: dict[IRNode, Fraction] = defaultdict(Fraction)
        for factor, part in _summands(node):
            for atom, own in terms(part).items():
                total[atom] += factor * own
        return total or {node: Fraction(1)}

    return dict(terms(node))


def _summands(node: IRNode) -> list[tuple[Fraction | int, IRNode]]:
    match node.op, node.args:
        case Op.NEGATE, (a,):
            return [(-1, a)]
        case Op.ADD | Op.SUBTRACT, (a, b):
            return [(1, a), (1 if node.op is Op.ADD else -1, b)]
        case Op.MULTIPLY, (a, b) if Op.CONSTANT in (a.op, b.op):
            return [(a.data, b) if a.op is Op.CONSTANT else (b.data, a)]
        case Op.DIVIDE, (a, k) if k.op is Op.CONSTANT and k.data:
            return [(1 / k.data, a)]
    return []


def _collected(build: Builder, side: IRNode) -> IRNode:
    """With like terms collected, so that (L + U) / 2 - (U - L) / 2 is the field L itself.

    Only fields may cancel, as any other node could hide a fault.
    """
    terms = linear_terms(side)
    if not all(map(_is_own_field, terms)):
        return side
    kept = sorted((atom for atom in terms if terms[atom]), key=lambda atom: atom.serial)
    multiples = [build.node(Op.MULTIPLY, build.constant(terms[atom]), atom) for atom in kept]
    return reduce(lambda a, b: build.node(Op.ADD, a, b), multiples, build.constant(0))


def _is_own_field(node: IRNode) -> bool:
    return node.op is Op.FIELD and node.args[0].op is Op.PARAMETER


class _Side:
    """What nodes come to while the coefficient has one sign."""

    def __init__(self, build: Builder, factor: IRNode, positive: bool) -> None:
        self.build, self.factor, self.positive = build, factor, positive
        self.obstacle: Span | None = None
        self._slopes: dict[IRNode, IRNode | None] = {}

    def slope(self, node: IRNode) -> IRNode | None:
        """The s, free of the coefficient c, for which node = c * s."""
        if node not in self._slopes:
            self._slopes[node] = self._noted(node, self._slope(node))
        return self._slopes[node]

    def _noted(self, node: IRNode, found: IRNode | None) -> IRNode | None:
        if found is None and self.factor in free_in(node):
            self.obstacle = self.obstacle or node.span
        return found

    def _slope(self, node: IRNode) -> IRNode | None:
        if node is self.factor:
            return self.build.constant(1)
        if node.op is Op.CONSTANT:
            return node if node.data == 0 and not isinstance(node.data, bool) else None
        match node.op, node.args:
            case Op.NEGATE | Op.ADD | Op.SUBTRACT, args:
                return self._rebuilt(node, *map(self.slope, args))
            case Op.MAXIMUM | Op.MINIMUM, args:
                op = Op.MAXIMUM if (node.op is Op.MAXIMUM) == self.positive else Op.MINIMUM
                return self._rebuilt(node, *map(self.slope, args), op=op)
            case Op.MULTIPLY, (left, right) if (fixed := self.fixed(left)) is not None:
                return self._rebuilt(node, fixed, self.slope(right))
            case Op.MULTIPLY | Op.DIVIDE, (left, right):
                return self._rebuilt(node, self.slope(left), self.fixed(right))
            case Op.SELECT, (condition, then, otherwise):
                test = self.fixed(condition)
                if test is not None and test.op is Op.CONSTANT:
                    return self.slope(then if test.data else otherwise)
                return self._rebuilt(node, test, self.slope(then), self.slope(otherwise))
        return None

    def fixed(self, node: IRNode) -> IRNode | None:
        """The node's value, if only the sign of the coefficient matters to it."""
        if self.factor not in free_in(node):
            return node
        if node.op is Op.COMPARE:
            sides = node.args if self.positive else node.args[::-1]
            return self._noted(node, self._rebuilt(node, *map(self.slope, sides)))
        if node.op in (Op.NOT, Op.AND, Op.OR, Op.SELECT):
            return self._rebuilt(node, *map(self.fixed, node.args))
        return None

    def _rebuilt(self, node: IRNode, *args: IRNode | None, op: Op | None = None) -> IRNode | None:
        found = [each for each in args if each is not None]
        if len(found) < len(args):
            return None
        if op in (Op.MAXIMUM, Op.MINIMUM):
            found.sort(key=lambda each: each.serial)
        # As in max(c, 0) * n[L] + min(c, 0) * n[U]. Any factor but a field could hide a fault.
        zero = self.build.constant(0)
        if node.op is Op.MULTIPLY and zero in found and any(map(_is_own_field, found)):
            return zero
        return self.build.node(op or node.op, *found, data=node.data, span=node.span)
