"""The refusal of a model with operators that cannot be imported."""

from collections.abc import Sequence
from typing import Any

from flowcert_engine.network.importer.topology import operator_of
from flowcert_engine.network.source import Model
from flowcert_language.errors import InputError


def missing_operators(model: Model, nodes: Sequence[Any]) -> InputError:
    by_operator: dict[str, list[Any]] = {}
    for node in nodes:
        by_operator.setdefault(operator_of(node), []).append(node)
    count = (
        "an operator that is" if len(by_operator) == 1 else f"{len(by_operator)} operators that are"
    )
    lines = [f"{model}: cannot import the model. It has {count} not supported:"]
    for operator, (first, *others) in by_operator.items():
        name = operator if operator.isprintable() else repr(operator)
        more = f" and {len(others)} more" if others else ""
        lines.append(f"  {name}, in node {first.name or first.output[0]!r}{more}")
    example = next((node for node in nodes if _may_be_elementwise(node)), None)
    name = example.op_type if example else "Silu"
    operands = "x, y" if example and len(example.input) == 2 else "x"
    lines += [
        "Export the model without them. Or, if one works entry by entry, declare it by its name "
        "in your certifier:",
        f"  operator {name}({operands}) = {'...' if example else 'x * sigma(x)'};",
    ]
    return InputError("\n".join(lines))


def _may_be_elementwise(node: Any) -> bool:
    """ONNX's own element-wise operators on floats are all imported."""
    fits = operator_of(node) != node.op_type and len(node.input) in (1, 2) and len(node.output) == 1
    return fits and str(node.op_type).isidentifier()
