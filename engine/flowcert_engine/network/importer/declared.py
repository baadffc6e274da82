"""A node that has no reading of its own, but has the name of an operator's declaration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from flowcert_engine.network.functions.declared import Declared, prelude
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.network.importer.elementwise import applied
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value
from flowcert_engine.network.limits import Unsupported
from flowcert_language.operators import RESERVED_OPERATORS

SAMPLES = 4096
# Some runtimes compute a function in float32 by an approximation.
RELATIVE, ABSOLUTE = 1e-4, 1e-5


def declared_handler(proto: Any, declared: Callable[[], Declared]) -> Handler | None:
    """The prelude gives the meaning of ONNX's own operators, and a program that of any other."""
    name = proto.op_type
    if proto.domain in ("", "ai.onnx") and name not in RESERVED_OPERATORS and name in prelude():
        return lambda node: applied(node, prelude()[name], node.real(0))
    found = declared().get(name)
    return found and partial(_import, proto, *found)


def _import(proto: Any, function: Formula, count: int, node: OnnxNode) -> Value:
    if len(node.inputs) != count or node.output_count != 1:
        raise Unsupported(
            f"The certifier's `{node.operator}` has {count} input{'s' * (count > 1)} and one "
            "output, and this node does not. Mend the declaration."
        )
    _check_against_runtime(proto, function, node)
    if count == 1:
        return applied(node, function, node.real(0))
    shape = np.broadcast_shapes(*(each.shape for each in node.values()))
    node.builder.budget.reserve(shape)
    views = (node.live(position).broadcast(shape) for position in range(count))
    return node.builder.elementwise(node.operator, *views, formula=function)


def _check_against_runtime(proto: Any, function: Formula, node: OnnxNode) -> None:
    """Where onnxruntime knows the node, samples must agree. Else the declaration defines it."""
    random, shape = np.random.default_rng(0), (len(node.inputs), SAMPLES)
    inputs = (random.normal(size=shape) * 2 ** random.uniform(-8, 12, shape)).astype(np.float32)
    if (outputs := _run(proto, node, inputs)) is None:
        return
    expected = function(*inputs.astype(np.float64)).astype(np.float32)
    wrong = ~np.isclose(outputs, expected, RELATIVE, ABSOLUTE) & np.isfinite(expected)
    if wrong.any():
        at = np.flatnonzero(wrong)[np.abs(inputs[0, wrong] - 1).argmin()]
        raise Unsupported(
            f"At {', '.join(f'{each:.6g}' for each in inputs[:, at])} it gives {outputs[at]:.6g}, "
            f"and the certifier's `{node.operator}` gives {expected[at]:.6g}. Mend the declaration."
        )


def _run(proto: Any, node: OnnxNode, inputs: Any) -> Any:
    import onnxruntime
    from onnx import TensorProto, helper

    names = [f"x{position}" for position in range(len(inputs))]
    *given, result = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [SAMPLES]) for name in (*names, "y")
    )
    alone = helper.make_node(proto.op_type, names, ["y"], domain=proto.domain)
    own = node.file.model
    opsets = [
        helper.make_opsetid(each.domain, each.version if each.domain else min(each.version, 21))
        for each in own.opset_import
    ]
    graph = helper.make_graph([alone], "alone", given, [result])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    for each in own.functions:
        model.functions.add().ParseFromString(each.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return session.run(None, dict(zip(names, inputs, strict=True)))[0]
    except Exception:  # Its errors share no base class.
        return None
