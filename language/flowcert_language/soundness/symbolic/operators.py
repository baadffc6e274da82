"""What each operator says of the neurons' values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from flowcert_language.operators import ANY_FUNCTION, RESERVED_OPERATORS, Operator
from flowcert_language.soundness.symbolic import lists
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.evaluator import CURR, Evaluator, Scope
from flowcert_language.soundness.symbolic.terms import TRUE, Term
from flowcert_language.soundness.symbolic.values import Items, Segment, Value
from flowcert_language.types import ListType


@dataclass(frozen=True)
class Operation:
    """A forward operator gives the `result` that `curr` equals. The `fact` is all else.

    `applied` is the input and the output of an operator that a program may declare, if it has one.
    """

    variables: Mapping[str, Value]
    result: Term | None
    fact: Term = TRUE
    applied: tuple[Term, Term] | None = None


def operation(evaluator: Evaluator, operator: Operator) -> Operation:
    operands: dict[str, Value] = {
        name: evaluator.neurons(name) if isinstance(kind, ListType) else evaluator.neuron(name)
        for name, kind in operator.operands
    }
    variables = {"curr": CURR, **operands}
    values = [_values(each) for each in operands.values()]
    if operator.reverses is None:
        result, defined = _apply(evaluator, operator, *values)
        return Operation(variables, result, defined, _applied(operator, values[0], result))
    curr, outputs, defined = (Segment(v.value_of(CURR)),), values[0], TRUE
    if operator.reverses == "Affine":
        outputs, result = _values(evaluator.metadata(CURR, "equations")), v.value_of(CURR)
    elif operator.reverses == "Maxpool":
        result = lists.maximum(curr + values[1])
    else:
        result, defined = _apply(evaluator, operator, curr, *values[1:])
    agree = lists.every(outputs, lambda each: t.equal(v.scalar(each), result))
    return Operation(variables, None, agree & defined, _applied(operator, curr, result))


def _applied(operator: Operator, inputs: Items, result: Term) -> tuple[Term, Term] | None:
    is_declared = (operator.reverses or operator.name) not in RESERVED_OPERATORS
    return (v.scalar(inputs[0].element), result) if is_declared else None


def _values(operand: Value) -> Items:
    return tuple(replace(each, element=v.linear(each.element).value) for each in v.items(operand))


def _apply(evaluator: Evaluator, operator: Operator, *inputs: Items) -> tuple[Term, Term]:
    """The result, and that it has one. The engine runs no rule on inputs outside the domain."""
    if (function := operator.function) is None:
        return _undeclared(evaluator, operator.name, *inputs), TRUE
    names = [each.name for each in function.parameters]
    given = [each[0].element for each in inputs]
    given += [evaluator.metadata(CURR, name) for name in names[len(inputs) :]]
    known = len(evaluator.obligations)
    result = evaluator.evaluate(function.body, Scope(dict(zip(names, given, strict=True))))
    defined = t.all_of(each.guard >> each.goal for each in evaluator.obligations[known:])
    del evaluator.obligations[known:]
    return v.scalar(result), defined


def _undeclared(evaluator: Evaluator, name: str, first: Items, second: Items = ()) -> Term:
    match name:
        case "Affine":
            product = evaluator.dot(first, evaluator.metadata(CURR, "weight"))
            return v.scalar(v.plus(product, evaluator.metadata(CURR, "bias")))
        case "Maxpool":
            return lists.maximum(first)
        case "Minpool":
            return lists.minimum(first)
        case "Avgpool":
            return v.scalar(evaluator.lists.mean(first))
        case "Neuron_list_mult":
            return v.scalar(evaluator.dot(first, second))
        case _ if name == ANY_FUNCTION:
            return t.unknown("any function", CURR)
    raise KeyError(name)
