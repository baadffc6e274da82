"""Where a sound program runs slower, or gives looser bounds, than its author would expect.

Hints are read off the IR, by the tests that choose the runtime's paths. They need no solver.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from flowcert_engine.compiler.ir import (
    Builder,
    Cost,
    Depends,
    IRNode,
    Lambda,
    Op,
    Traversal,
    free_in,
    readers_of,
)
from flowcert_engine.compiler.lowering import Lowering, builder_for
from flowcert_engine.compiler.signs import linear_terms, nonlinear_part
from flowcert_language.diagnostics import Code, Diagnostic, Severity
from flowcert_language.program import LinearProgram, Map, Program, Rule, Shape, Traverse
from flowcert_language.soundness.role_types import Move
from flowcert_language.source import Span
from flowcert_language.types import Scalar
from flowcert_language.walk import body_expressions, reachable

_BY_TERM = "so terms are replaced one by one, which is many times slower than by matrix products."
_NONLINEAR = (
    f"This is not linear in the coefficient on each side of zero, {_BY_TERM} "
    "Compare the coefficient only with 0, and keep it a factor of the result."
)
_UNTABULATED = (
    f"This differs from one neuron of the layer to the next, {_BY_TERM} "
    "Let it read only the term's own neuron and coefficient, and make no new symbol."
)
_PRIORITY = (
    f"This priority can differ within a layer, {_BY_TERM} "
    "Where neurons are replaced by earlier ones, the order within a layer changes no bound."
)
_STOP = (
    f"This stop reads more than the term's own neuron, {_BY_TERM} "
    "A stop on that neuron's fields and layer alone costs nothing."
)
_LISTS = (
    "This spells out a list for each neuron of an affine layer, which is many times slower than a "
    "matrix product. A sum that is linear in each weight, or a `map` of `prev.dot(curr[weight])`, "
    "shares the layer's weights."
)
_HULL = (
    "`lp` relaxes this choice between constraints to their convex hull. "
    "Its bounds are sound, but can be looser than the best of the cases."
)
_DROPPED = "`lp` ignores that two expressions differ. Its bounds are sound, but can be looser."
_NO_PLAN = (
    "The shape puts no `PolyExp` field {side} `curr`, so a search can only split the inputs. "
    "To optimise `free` parameters, and to split and narrow neurons, it needs conditions such as "
    "`curr[L] <= curr` and `curr <= curr[U]`."
)

Hint = tuple[Code, str, Span | None]


def hints(program: Program) -> tuple[Diagnostic, ...]:
    build = builder_for(program.shape)
    rules, found = [], list[Hint]()
    for rule in filter(partial(_may_have_hints, program.shape), program.rules):
        # The way in which a traversal is rounded takes a solver, and no hint depends on it.
        lowering = Lowering(
            build, program.shape, lambda _: Move.NONE, rule.operator.name == "Affine"
        )
        rules.append(fields := lowering.fields(rule.body))
        if lowering.along_fan_in:
            found += _spelt_out(fields, lowering)
    nodes = readers_of(field for fields in rules for field in fields)
    found += (hint for node in nodes for hint in _by_term(build, node))
    found += _relaxed([node.args[1] for node in nodes if node.op is Op.LP], rules)
    found += _without_plan(build, program)
    placed = {(span, code): message for code, message, span in found if span}
    ordered = sorted(placed, key=lambda key: (key[0], key[1].value))
    return tuple(
        Diagnostic(Severity.NOTE, code, placed[span, code], span) for span, code in ordered
    )


def _may_have_hints(shape: Shape, rule: Rule) -> bool:
    """The editor asks at every edit, and most rules for activations need not be compiled."""
    return (
        rule.operator.name == "Affine"
        or any(field.type is Scalar.CT for field in shape.fields)
        or any(
            isinstance(e, Map | Traverse | LinearProgram)
            for e in reachable(*body_expressions(rule.body))
        )
    )


def _by_term(build: Builder, node: IRNode) -> Iterator[Hint]:
    if node.op is Op.MAP and _has_many_terms(node.args[0]):
        yield from _without_table(build, node.data)
    if node.op is Op.TRAVERSE:
        traversal: Traversal = node.data
        yield from _without_table(build, traversal.replace)
        priority, stop = traversal.priority, traversal.stop
        if not priority.is_tabular or Depends.FIELDS in priority.body.free:
            yield Code.SLOW_PATH, _PRIORITY, priority.span
        if stop and not stop.is_tabular:
            yield Code.SLOW_PATH, _STOP, stop.span


def _has_many_terms(node: IRNode) -> bool:
    """A rule's own operands are few, and a traversal with no stop leaves none."""
    if node.op is Op.TRAVERSE:
        return node.data.stop is not None
    return node.cost is Cost.HEAVY and any(
        each.op in (Op.WEIGHTED, Op.TRAVERSE) or (each.op is Op.FIELD and each.cost is Cost.HEAVY)
        for each in readers_of([node])
    )


def _without_table(build: Builder, function: Lambda) -> Iterator[Hint]:
    if function.split is None:
        factor = function.parameters[1]
        nonlinear = nonlinear_part(build, function.body, factor)
        if nonlinear or factor not in free_in(function.body):
            yield Code.SLOW_PATH, _NONLINEAR, nonlinear or function.span
        else:
            yield Code.SLOW_PATH, _UNTABULATED, function.span


def _spelt_out(fields: Sequence[IRNode], lowering: Lowering) -> Iterator[Hint]:
    for node in readers_of(fields):
        if node.op is Op.REDUCE and not lowering.along_fan_in.keys().isdisjoint(
            _lists(node.args[0])
        ):
            yield Code.SLOW_PATH, _LISTS, node.span


def _lists(node: IRNode) -> Iterator[IRNode]:
    """A list, and those that its items come from."""
    yield node
    if node.op in (Op.EACH, Op.CONCAT, Op.BEST, Op.SORT):
        for each in node.args:
            yield from _lists(each)


def _relaxed(constraints: list[IRNode], rules: Sequence[Sequence[IRNode]]) -> Iterator[Hint]:
    """Follows the constraints of each `lp` back through fields, minding each negation."""
    pending, seen = [(each, True) for each in constraints], set()
    while pending:
        node, holds = reached = pending.pop()
        if reached in seen:
            continue
        seen.add(reached)
        if node.op is (Op.OR if holds else Op.AND) and node.data is Scalar.CT:
            yield Code.RELAXED, _HULL, node.span
        differs = node.op is Op.COMPARE and node.data == ("!=" if holds else "==")
        if differs and any(each.cost is not Cost.NUMBER for each in node.args):
            yield Code.RELAXED, _DROPPED, node.span
        if node.op is Op.FIELD:
            pending += [(fields[node.data], holds) for fields in rules]
        elif node.op in (Op.NOT, Op.AND, Op.OR, Op.LIST, Op.CONCAT, Op.EACH, Op.SELECT):
            parts = node.args[1:] if node.op is Op.SELECT else node.inputs
            pending += [(each, holds != (node.op is Op.NOT)) for each in parts]


def _without_plan(build: Builder, program: Program) -> Iterator[Hint]:
    """A shape with no `PolyExp` field has no plan by its nature, which is no fault of a line."""
    shape = program.shape
    linear = {k for k, field in enumerate(shape.fields) if field.type is Scalar.POLY}
    if not linear:
        return
    lowering, missing = Lowering(build, shape, lambda _: Move.NONE), {"under", "over"}
    for condition in (lowering.lower(each, {}) for each in shape.conjuncts):
        if condition.op is not Op.COMPARE or condition.data == "!=":
            continue
        terms = linear_terms(build.node(Op.SUBTRACT, *condition.args))
        own = terms.get(lowering.curr, 0)
        if own and any(e.op is Op.FIELD and e.data in linear and terms[e] == -own for e in terms):
            missing -= (
                {"under", "over"} if condition.data == "==" else {"over" if own > 0 else "under"}
            )
    if missing:
        yield Code.NO_PLAN, _NO_PLAN.format(side=" or ".join(sorted(missing)[::-1])), shape.span
