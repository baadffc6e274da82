"""The exact function of each operator."""

from collections.abc import Mapping, Sequence
from functools import reduce

from flowcert_language.interpreter import curves
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.evaluator import Evaluator, RunError
from flowcert_language.interpreter.reals import ZERO, Real, Undecided, larger, sign, smaller
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.values import Value
from flowcert_language.operators import ANY_FUNCTION, Operator


class OutsideDomain(Undecided):
    """A declared operator has no value at these inputs, so no network is ever in this state."""


def _inner(xs: Sequence[Real], ys: Sequence[Real]) -> Real:
    return sum((x * y for x, y in zip(xs, ys, strict=True)), ZERO)


def apply(operator: Operator, metadata: Mapping[str, Value], *operands: Sequence[Real]) -> Real:
    """The value of an operator, or of the one that it reverses. A neuron is a list of one."""
    inputs = [each for operand in operands for each in operand]
    if function := operator.function:
        given = (metadata[each.name] for each in function.parameters[len(inputs) :])
        try:
            return v.number(Evaluator().call(function, (*inputs, *given)))
        except RunError as error:
            raise OutsideDomain(str(error)) from None
    match name := operator.reverses or operator.name:
        case "Affine":
            return _inner(inputs, values_of(metadata["weight"])) + v.number(metadata["bias"])
        case "Maxpool":
            return reduce(larger, inputs)
        case "Minpool":
            return reduce(smaller, inputs)
        case "Avgpool":
            return sum(inputs, ZERO) / len(inputs)
        case "Neuron_list_mult":
            return _inner(*operands)
        case _ if name == ANY_FUNCTION:
            return curves.value_at(values_of(metadata[curves.CURVE]), inputs[0])
    raise KeyError(name)


def values_of(operand: Value) -> list[Real]:
    return [v.actual(each) for each in v.items(operand)]


def result(operator: Operator, state: State) -> Real:
    """What a forward rule's `curr` equals, or what a backward rule's outputs do."""
    operands = [values_of(state.operands[name]) for name, _ in operator.operands]
    if operator.reverses is None:
        return apply(operator, state.curr.metadata, *operands)
    if operator.reverses == "Affine":
        return state.curr.value
    return apply(operator, {}, [state.curr.value], *operands[1:])


def backward_fact_holds(operator: Operator, state: State) -> bool:
    outputs: Value = state.operands[operator.operands[0][0]]
    if operator.reverses == "Affine":
        outputs = state.curr.metadata["equations"]
    expected = result(operator, state)
    return bool(v.items(outputs)) and not any(sign(each - expected) for each in values_of(outputs))
