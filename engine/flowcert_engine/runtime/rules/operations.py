"""What each operation of the IR does to a frame's rows."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.compiler.ir import IRNode, Lambda, Op
from flowcert_engine.numerics.rounding import UNDERFLOW, gamma
from flowcert_engine.runtime.blocks.kinds import Lookup
from flowcert_engine.runtime.rules import conditions, extremes, lists
from flowcert_engine.runtime.rules.frames import Frame, Operation, Unbounded
from flowcert_engine.runtime.rules.iteration import iterate
from flowcert_engine.runtime.rules.mapping import map_both_ways, map_form
from flowcert_engine.runtime.rules.steps import layer_metadata
from flowcert_engine.runtime.rules.traversal import traverse, traverse_mirrored
from flowcert_engine.runtime.values import forms, numbers
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.kinds import Value, Variables, as_form, merge, simplest
from flowcert_engine.runtime.values.numbers import ZERO, Number
from flowcert_language.builtins import FLAGS
from flowcert_language.errors import ProgramError


def _constant(frame: Frame, node: IRNode) -> Value:
    value: Value | None = frame.run.persistent.get(node)
    if value is None:
        logical = isinstance(node.data, bool)
        value = numbers.decided(np.asarray(node.data)) if logical else numbers.exactly(node.data)
        value = frame.run.persistent[node] = ZERO if node.data == 0 and not logical else value
    return value


def _operand(frame: Frame, node: IRNode) -> Value:
    if node.data == "curr":
        return Variables(frame.step.layer, frame.cells)
    return frame.step.read(node.data, frame)


def _eps(frame: Frame, node: IRNode) -> Value:
    """Boxes reuse symbols. A neuron's symbol stands in the neuron's own column where it can."""
    cells, layer = frame.cells, frame.step.layer
    if (cells[1:] > cells[:-1]).all():
        size = frame.space.sizes[layer]
    else:
        places = np.arange(len(frame)) - np.searchsorted(frame.box, frame.box)
        size = int(places.max()) + 1
        cells = frame.box * size + places
    source = frame.space.new_symbols(size)
    frame.run.symbols[source] = node
    return Variables(source, cells)


def _free(frame: Frame, node: IRNode) -> Value:
    """Any float will do, once it is clamped to the range that the proof covers."""
    lower, upper = frame.number(node.args[0]), frame.number(node.args[1])
    chosen = _hint(frame, node.args[2])
    if (shares := frame.run.parameters.get(node)) is not None:
        shares = shares[frame.box]
        proposed = lower.value * (1 - shares) + upper.value * shares
        chosen = np.where(np.isfinite(proposed), proposed, chosen)
    return numbers.maximum(lower, numbers.minimum(upper, Number(chosen)))


def _hint(frame: Frame, node: IRNode) -> Floats:
    """The centre of a number that no proof reads, and 0 in the rows where it has no value."""
    try:
        value = frame.number(node).value
    except ProgramError:
        value = frame.subset(np.arange(len(frame)), doubtful=True).number(node).value
    return value if numbers.all_finite(value) else np.where(np.isfinite(value), value, 0.0)


def _field(frame: Frame, node: IRNode) -> Value:
    neurons = frame.variables(node.args[0])
    if isinstance(neurons.source, int):
        return _stored(frame, node, neurons.source, neurons)
    parts = [
        (rows, _stored(frame, node, int(some.source), some)) for rows, some in neurons.by_source()
    ]
    return merge(parts, len(frame), frame.space)


def _stored(frame: Frame, node: IRNode, layer: int, neurons: Variables) -> Value:
    run, grid = frame.run, frame.space.grid(layer)
    if layer not in run.fields:
        raise frame.error(
            "this reads a field of `curr`, which is not set yet. Map or traverse only "
            "expressions over earlier neurons.",
            node,
        )
    if layer in run.unset and (missing := neurons.cells[run.unset[layer][neurons.cells]]).size:
        raise Unbounded(grid.box[missing], f"a flow's stop left neurons of layer {layer} unset")
    value: Value = run.fields[layer][node.data]
    return value if neurons.cells is grid.cells else value.take(neurons.cells)


def _metadata(frame: Frame, node: IRNode) -> Value:
    if node.data not in ("layer", *FLAGS):
        return frame.step.read(node.data, frame)
    source = frame.variables(node.args[0]).source if node.args else frame.step.layer
    network = frame.space.network
    if isinstance(source, int):
        return Number(np.asarray(layer_metadata(network, source)[node.data], float))
    layers, places = np.unique(source, return_inverse=True)
    values = [layer_metadata(network, layer)[node.data] for layer in layers.tolist()]
    return Number(np.array(values, float)[places])


def _negate(frame: Frame, node: IRNode) -> Value:
    return _negated(frame.value(node.args[0]), frame)


def _negated(value: Value, frame: Frame) -> Value:
    if isinstance(value, Number):
        return numbers.negate(value)
    return forms.negate(as_form(value, frame.space))


def _add(frame: Frame, node: IRNode) -> Value:
    a, b = frame.value(node.args[0]), frame.value(node.args[1])
    if isinstance(a, Number) and isinstance(b, Number):
        return _checked(numbers.add(a, b), a, b, frame)
    return forms.add(as_form(a, frame.space), as_form(b, frame.space), frame)


def _subtract(frame: Frame, node: IRNode) -> Value:
    a, b = frame.value(node.args[0]), frame.value(node.args[1])
    if isinstance(a, Number) and isinstance(b, Number):
        return _checked(numbers.subtract(a, b), a, b, frame)
    return forms.add(as_form(a, frame.space), as_form(_negated(b, frame), frame.space), frame)


def _multiply(frame: Frame, node: IRNode) -> Value:
    a, b = frame.value(node.args[0]), frame.value(node.args[1])
    if not isinstance(b, Number):
        a, b = b, a
    assert isinstance(b, Number)
    if isinstance(a, Number):
        return _checked(numbers.multiply(a, b), a, b, frame)
    form = as_form(a, frame.space)
    if isinstance(a, Variables) and b.radius is None and numbers.all_finite(b.value):
        # Coefficients of one are scaled exactly.
        return Form(ZERO, {s: e.explicit().scaled(b.value) for s, e in form.blocks.items()})
    return forms.scale(form, b, frame)


def _divide(frame: Frame, node: IRNode) -> Value:
    a, b = frame.value(node.args[0]), frame.number(node.args[1])
    if np.count_nonzero(b.value) < b.value.size:
        fault = "this divides by zero. Give that case a branch of its own."
        frame.refuse(b.is_zero(), fault, node)
    if isinstance(a, Number):
        return _checked(numbers.divide(a, b), a, b, frame)
    return simplest(forms.divide(as_form(a, frame.space), b, frame))


def _checked(result: Number, a: Number, b: Number, frame: Frame) -> Number:
    return numbers.unrounded(result, a, b) if frame.space.dyadic else result


def _extreme(frame: Frame, node: IRNode) -> Value:
    pick = numbers.maximum if node.op is Op.MAXIMUM else numbers.minimum
    return pick(frame.number(node.args[0]), frame.number(node.args[1]))


def _function(frame: Frame, node: IRNode) -> Value:
    argument = frame.number(node.args[0])
    if node.data == "sqrt":
        fault = "this takes the root of a negative number. Test its sign first."
        frame.refuse(argument.upper() < 0, fault, node)
    elif node.data == "log":
        fault = "this takes the logarithm of a number that is not positive. Test its sign first."
        frame.refuse(argument.upper() <= 0, fault, node)
    return numbers.function(node.data, argument)


def _slope(frame: Frame, node: IRNode) -> Value:
    """Proofs cover each value from -1 to 1 of the rule's own symbols. Any other symbol is zero."""
    form, run = frame.form(node.args[0]), frame.run
    total = form.constant
    for source, block in form.blocks.items() if run.parameters else ():
        if (
            source in run.symbols
            and (shares := run.parameters.get(run.symbols[source])) is not None
        ):
            values = Lookup(np.nan_to_num(2 * shares - 1).repeat(block.size), frame.space.boxes)
            error = gamma(block.size + 1) * forms.term_sizes({source: block}, frame) + UNDERFLOW
            total = numbers.add(total, Number(block.dot(values, frame.box), error))
    return total


def _map(frame: Frame, node: IRNode) -> Value:
    target: IRNode = node.args[0]
    function: Lambda = node.data
    for captured in function.captured:
        frame.value(captured)
    if node in frame.mirrored:
        return frame.mirrored.pop(node)
    if not frame.bound and (opposite := frame.run.rule.opposites.get(node)):
        own, other = map_both_ways(frame, frame.form(target), function)
        if other is not None:
            frame.mirrored[opposite] = other
        return own
    if target.op is not Op.TRAVERSE or target in frame.run.rule.shared:
        return map_form(frame, frame.form(target), function)
    mirror = frame.run.rule.mirrors.get(node)
    if mirror and not frame.bound and (both := traverse_mirrored(frame, target, function)):
        frame.mirrored[mirror] = _negated(both[1], frame)
        return both[0]
    return traverse(frame, target, function)


OPERATIONS: Mapping[Op, Operation] = MappingProxyType(
    {
        Op.CONSTANT: _constant,
        Op.OPERAND: _operand,
        Op.STEP: _metadata,
        Op.EPS: _eps,
        Op.FREE: _free,
        Op.FIELD: _field,
        Op.METADATA: _metadata,
        Op.WEIGHTED: lambda frame, _: frame.step.read("weighted", frame),
        Op.NEGATE: _negate,
        Op.ADD: _add,
        Op.SUBTRACT: _subtract,
        Op.MULTIPLY: _multiply,
        Op.DIVIDE: _divide,
        Op.MAXIMUM: _extreme,
        Op.MINIMUM: _extreme,
        Op.FUNCTION: _function,
        Op.EXTREME: extremes.extreme,
        Op.SLOPE: _slope,
        Op.MOVED: lambda frame, node: frame.number(node.args[0]).moved(node.data),
        Op.COMPARE: conditions.compare,
        Op.NOT: conditions.negation,
        Op.AND: conditions.connective,
        Op.OR: conditions.connective,
        Op.SELECT: conditions.select,
        Op.LIST: lists.literal,
        Op.EACH: lists.each,
        Op.REDUCE: lists.reduce,
        Op.CONCAT: lists.concat,
        Op.BEST: lists.best,
        Op.SORT: lists.sort,
        Op.ITEM: lists.item,
        Op.ITERATE: iterate,
        Op.MAP: _map,
        Op.TRAVERSE: traverse,
        Op.LP: lists.linear_program,
    }
)
