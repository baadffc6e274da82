"""What Z3 can derive from a shape condition, or a traversal's invariant, for running a program."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from flowcert_language import program as p
from flowcert_language.errors import ProgramError
from flowcert_language.soundness.role_types import FieldRole, Move, ShapeRoles, Side, Start
from flowcert_language.soundness.smt.reasoner import Reasoner
from flowcert_language.soundness.smt.solver import OutOfTime, Solver
from flowcert_language.soundness.starts import QUERY_SECONDS, input_starts
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.evaluator import CURR, Scope
from flowcert_language.soundness.symbolic.general import General
from flowcert_language.soundness.symbolic.terms import TRUE, ZERO, Sort, Term
from flowcert_language.types import ListType, Scalar, Type, element_of, is_subtype
from flowcert_language.walk import descendants, reachable

TOTAL_SECONDS = 20.0
COMPARISONS = ("<", "<=", ">", ">=", "==")


def shape_roles(program: p.Program) -> ShapeRoles:
    """Raises `ProgramError` if input neurons cannot meet the shape."""
    solver = Solver(TOTAL_SECONDS)
    try:
        starts = input_starts(program, solver)
        return _Shape(program.shape, solver).roles(starts)
    except (OutOfTime, v.Unsupported):
        message = "The shape condition is too intricate to show that inputs meet it. Simplify it."
        raise ProgramError(message, program.shape.span) from None


def traverse_move(node: p.Traverse) -> Move:
    """How a traversal's expression may change in value and still meet the invariant."""
    fields = {
        each.name: p.Declaration(each.span, each.name, element_of(each.type))
        for each in reachable(node.invariant)
        if isinstance(each, p.FieldOf)
    }
    solver = Solver(TOTAL_SECONDS)
    evaluator = General(p.Shape(node.span, tuple(fields.values()), ()), None, solver.check_time)
    named = (each for each in descendants(node.invariant) if isinstance(each, p.Variable))
    scope = Scope({each.name: _anything(evaluator, each.name, each.type) for each in named})
    old, new = (v.block(t.unknown(name, sort=Sort.OTHER)) for name in ("old", "new"))
    moves = {Move.DOWN: new.value <= old.value, Move.UP: new.value >= old.value}
    try:
        before, after = (evaluator.invariant(node, each, scope) for each in (old, new))
        reasoner = Reasoner(evaluator, solver)
        allowed = [
            move
            for move, change in moves.items()
            if reasoner.refute(before & change, after, QUERY_SECONDS).impossible
        ]
    except (OutOfTime, RecursionError, v.Unsupported):
        return Move.NONE
    return allowed[0] if len(allowed) == 1 else Move.NONE


def _anything(evaluator: General, name: str, kind: Type, *indices: Term) -> v.Value:
    if isinstance(kind, ListType):
        index = evaluator.lists.new_index(t.positions(f"<{name}>", nonempty=False))
        return (v.Segment(_anything(evaluator, name, kind.element, index), index=index),)
    if kind in (Scalar.POLY, Scalar.SYM):
        return v.block(t.unknown(f"<{name}>", *indices, sort=Sort.OTHER))
    sorts: dict[Type, Sort] = {Scalar.NEURON: Sort.NEURON, Scalar.NOISE: Sort.NOISE}
    sort = Sort.BOOL if is_subtype(kind, Scalar.CT) else sorts.get(kind, Sort.REAL)
    return t.unknown(f"<{name}>", *indices, sort=sort)


class _Shape:
    """Questions about any neuron that meets a shape."""

    def __init__(self, shape: p.Shape, solver: Solver) -> None:
        self.shape = shape
        self.evaluator = General(shape, None, solver.check_time)
        self.reasoner = Reasoner(self.evaluator, solver)
        self.fields = {each.name: self.evaluator.field(CURR, each.name) for each in shape.fields}

    def implies(self, goal: Term, guard: Term = TRUE) -> bool:
        met = self.reasoner.about(CURR)
        return self.reasoner.refute(met & guard, goal, QUERY_SECONDS).impossible

    def allows(self, name: str, value: v.Value, guard: Term = TRUE) -> bool:
        """Whether the shape still holds with that value in a field."""
        return self.implies(self.evaluator.meets_shape(CURR, self.fields | {name: value}), guard)

    def linear(self, node: p.Expr) -> v.Linear:
        return v.linear(self.evaluator.evaluate(node, Scope({"curr": CURR})))

    def sides(self, node: p.Expr) -> list[Side]:
        value = self.linear(node).value
        return [side for side in Side if self.implies(_bounds(side, value))]

    def roles(self, starts: list[Start]) -> ShapeRoles:
        curr = p.Variable(self.shape.span, Scalar.NEURON, "curr")
        bounds: dict[Side, list[p.Expr]] = {side: [] for side in Side}
        fields = []
        for field, start in zip(self.shape.fields, starts, strict=True):
            read = p.FieldOf(field.span, field.type, curr, field.name)
            sides = self.sides(read) if is_subtype(field.type, Scalar.POLY) else []
            for side in sides:
                bounds[side].append(read)
            move, tightens = self.move(field), self.tightens(field, sides)
            fields.append(FieldRole(field.name, field.type, start, move, tightens))
        for bound in self.solved(COMPARISONS):
            for side in [] if isinstance(bound, p.FieldOf) else self.sides(bound):
                bounds[side].append(bound)
        enclosures = tuple(self.solved(("In",)))
        return ShapeRoles(
            tuple(fields), tuple(bounds[Side.LOWER]), tuple(bounds[Side.UPPER]), enclosures
        )

    def move(self, field: p.Declaration) -> Move:
        other = _anything(self.evaluator, "other", field.type)
        if self.allows(field.name, other):
            return Move.ANY
        if field.type in (Scalar.INT, Scalar.BOOL, Scalar.CT):
            return Move.NONE
        old, new = v.linear(self.fields[field.name]).value, v.linear(other).value
        if field.type is Scalar.SYM:
            error, symbol = t.unknown("error"), Term("eps", Sort.OTHER, (), "rounding")
            padded = v.plus(other, v.Linear(ZERO, ZERO, fresh={symbol: error}))
            absorbs = self.allows(field.name, padded, t.within(new - old, error))
            return Move.ABSORB if absorbs else Move.NONE
        moves = {Move.DOWN: new <= old, Move.UP: new >= old}
        if field.type is Scalar.FLOAT:
            moves[Move.OUTWARD] = t.absolute(new) >= t.absolute(old)
        allowed = (move for move, change in moves.items() if self.allows(field.name, other, change))
        return next(allowed, Move.NONE)

    def tightens(self, field: p.Declaration, sides: list[Side]) -> Side | None:
        bound = t.unknown("true bound")
        fits = (side for side in sides if self.allows(field.name, bound, _bounds(side, bound)))
        return None if field.type is Scalar.INT else next(fits, None)

    def solved(self, symbols: tuple[str, ...]) -> Iterator[p.Expr]:
        """For each conjunct k * curr + a ~ b with a constant k, the expression (b - a) / k."""
        for node in self.shape.conjuncts:
            if not (isinstance(node, p.Binary) and node.symbol in symbols):
                continue
            if is_subtype(node.left.type, Scalar.CT):
                continue
            left, right = (
                self.linear(each).parts.get(CURR, ZERO) for each in (node.left, node.right)
            )
            factor = left - right
            if factor.op != "const" or factor == ZERO:
                continue
            if factor.data < 0 and node.symbol != "In":
                node, factor = replace(node, left=node.right, right=node.left), -factor
            solution = _without_curr(node.right)
            if not isinstance(node.left, p.Variable):
                rest = _without_curr(node.left)
                if node.symbol == "In" and rest.type is Scalar.POLY:
                    continue
                solution = _arithmetic("-", solution, rest)
            if factor != t.ONE:
                solution = _arithmetic(
                    "/", solution, p.Number(node.span, Scalar.FLOAT, factor.data)
                )
            if CURR not in self.linear(solution).parts:
                yield solution


def _bounds(side: Side, value: Term) -> Term:
    return value <= v.value_of(CURR) if side is Side.LOWER else value >= v.value_of(CURR)


def _widest(*operands: p.Expr) -> Type:
    kinds = {each.type for each in operands}
    if kinds & {Scalar.POLY, Scalar.NEURON}:
        return Scalar.POLY
    return Scalar.SYM if kinds & {Scalar.SYM, Scalar.NOISE} else Scalar.FLOAT


def _arithmetic(symbol: p.BinarySymbol, left: p.Expr, right: p.Expr) -> p.Expr:
    return p.Binary(left.span, _widest(left, right), symbol, left, right)


def _without_curr(node: p.Expr) -> p.Expr:
    """The expression with zero for the value of `curr`, whose fields stay."""
    if node.type not in (Scalar.POLY, Scalar.NEURON) or isinstance(node, p.FieldOf):
        return node
    match node:
        case p.Variable():
            return p.Number(node.span, Scalar.INT, Fraction(0))
        case p.Binary():
            return _arithmetic(node.symbol, _without_curr(node.left), _without_curr(node.right))
        case p.Unary():
            operand = _without_curr(node.operand)
            return replace(node, type=_widest(operand), operand=operand)
        case p.Conditional():
            then, otherwise = _without_curr(node.then), _without_curr(node.otherwise)
            return replace(node, type=_widest(then, otherwise), then=then, otherwise=otherwise)
    return node
