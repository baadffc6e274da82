"""Constants, casts, and the arithmetic that exporters do on shapes."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from flowcert_engine.network.functions.formula import X, call
from flowcert_engine.network.importer.model_file import FLOAT_CODES, element_type
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, stored
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.views import View

LARGEST_POWER = 64


def deciding_tensors(nodes: Sequence[Any]) -> set[str]:
    """Those from which a whole number or a truth value is computed.

    They fix the model's structure, so they must be rounded as a runtime rounds them: in float32
    10 * 0.7 is 7, and over the reals it is just below.
    """
    names: set[str] = set()
    for node in reversed(nodes):
        to_integers = any(a.name == "to" and a.i not in FLOAT_CODES for a in node.attribute)
        decides = to_integers or node.op_type in ("Mod", "Range", *_EXACT)
        if node.op_type not in ("Shape", "Size") and (decides or not names.isdisjoint(node.output)):
            names.update(filter(None, node.input[: 1 if node.op_type == "CastLike" else None]))
    return names


def constant(node: OnnxNode) -> Value:
    name = next(iter(node.unread), "value")
    listed = np.float32 if "float" in name else object if "string" in name else np.int64
    array = np.asarray(node.attribute(name), listed if name.startswith("value_") else None)
    node.dtype = array.dtype
    return stored(array)


def constant_of_shape(node: OnnxNode) -> Value:
    shape, fill = node.integers(0), node.attribute("value", np.zeros(1, np.float32))
    node.builder.budget.reserve(shape)
    node.dtype = fill.dtype
    return stored(np.full(shape, fill.item(), fill.dtype))


def shape_of(node: OnnxNode) -> Value:
    axes = slice(node.attribute("start", 0), node.attribute("end", None))
    return np.array(node.value(0).shape[axes], dtype=np.int64)


def range_(node: OnnxNode) -> Value:
    node.ignore("stash_type")
    start, limit, step = (node.array(position).item() for position in range(3))
    span = np.array(limit - start, node.dtype).item()
    count = max(-(-span // step) if isinstance(step, int) else math.ceil(span / step), 0)
    node.builder.budget.reserve([count])
    if isinstance(step, int):
        return np.asarray(np.arange(count) * step + int(start))
    return reals(np.arange(count)) * reals(step) + reals(start)


def cast(node: OnnxNode) -> Value:
    node.ignore("saturate", "round_mode")
    if node.operator == "Cast":
        target = element_type(node.attribute("to"))
    else:
        like = node.value(1)
        target = like.dtype if isinstance(like, np.ndarray) else np.dtype(node.dtypes[1])
    x, before = node.value(0), np.dtype(node.dtypes[0])
    node.dtype = target
    if "O" in (before.kind, target.kind) and before != target:
        raise Unsupported("It converts between strings and numbers. Export the model without it.")
    if isinstance(x, View | Reals) and np.can_cast(before, target):
        return x
    if isinstance(x, View) and target.kind == "f" and before.kind in "iu":
        return x
    if isinstance(x, View) and target.kind == "f" and node.readers != {"Cast"}:
        return x  # It sets the precision of what follows, and a network is read over the reals.
    if isinstance(x, View) and target.kind == "b":
        return node.builder.apply(1 - call("==", X, 0), x)
    if isinstance(x, View) and target == np.int64 and _is_encoded_input(node, x):
        node.context.truncated.update(x.index.ravel().tolist())
        return x
    if isinstance(x, View):
        remedy = "in one floating-point type" if target.kind == "f" else "with integer inputs"
        raise Unsupported(f"It rounds values from {before} to {target}. Export the model {remedy}.")
    return stored(node.array(0).astype(target))


def _is_encoded_input(node: OnnxNode, x: View) -> bool:
    """As skl2onnx writes a categorical column of a float matrix."""
    return x.source == 0 and x.is_plain and node.readers <= {"OneHotEncoder", "LabelEncoder"}


def exactly(function: Callable[..., Any], node: OnnxNode) -> Value:
    """A function of constants that never rounds."""
    arrays = [node.array(position) for position in range(len(node.inputs))]
    node.builder.budget.reserve(np.broadcast_shapes(*(array.shape for array in arrays)))
    return stored(np.asarray(function(*arrays)))


def remainder(node: OnnxNode) -> Value:
    if not node.array(1).all():
        raise ZeroDivisionError
    if node.attribute("fmod", 0):
        return exactly(np.fmod, node)
    if isinstance(node.value(0), Reals):
        raise Unsupported("Floats need fmod=1. Export the model with constant folding.")
    return exactly(np.mod, node)


def power(node: OnnxNode) -> Value:
    exponents = np.unique(node.array(1))
    exponent = float(exponents[0])
    if len(exponents) > 1 or abs(exponent) > LARGEST_POWER or (2 * exponent) % 1:
        raise Unsupported(
            f"Only one whole or half exponent up to {LARGEST_POWER} is supported. "
            "Export the model with constant folding."
        )
    shape = np.broadcast_shapes(node.value(0).shape, node.value(1).shape)
    node.builder.budget.reserve(shape)
    if isinstance(node.value(0), np.ndarray):
        return np.asarray(np.power(node.array(0), node.array(1)), node.array(0).dtype)
    base = node.constant(0).broadcast(shape)
    result = base.sqrt() if exponent % 1 else reals(np.ones(shape))
    for _ in range(int(abs(exponent))):
        node.builder.budget.reserve(shape)
        result *= base
    return result if exponent >= 0 else reals(1) / result


_EXACT: Mapping[str, Callable[..., Any]] = {
    "And": np.logical_and,
    "Ceil": np.ceil,
    "Equal": np.equal,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Not": np.logical_not,
    "Or": np.logical_or,
}

HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "Cast": cast,
        "CastLike": cast,
        "Constant": constant,
        "ConstantOfShape": constant_of_shape,
        "Mod": remainder,
        "Pow": power,
        "Range": range_,
        "Reciprocal": lambda node: reals(1) / node.constant(0),
        "Shape": shape_of,
        "Size": lambda node: np.array(math.prod(node.value(0).shape)),
        "Sqrt": lambda node: node.constant(0).sqrt(),
        **{name: partial(exactly, function) for name, function in _EXACT.items()},
    }
)
