"""The inputs that a model declares."""

import math
from typing import Any

import numpy as np

from flowcert_engine.network.importer.model_file import element_type
from flowcert_engine.network.limits import Budget, Unsupported
from flowcert_engine.network.signature import InputTensor


def find_inputs(graph: Any) -> tuple[InputTensor, ...]:
    """Older exporters list the stored weights among the inputs too."""
    stored = {each.name for each in graph.initializer}
    stored |= {each.values.name for each in graph.sparse_initializer}
    inputs, start = [], 0
    for declared in graph.input:
        if declared.name not in stored:
            shape, dtype = _shape(declared), element_type(declared.type.tensor_type.elem_type)
            inputs.append(InputTensor(str(declared.name), shape, start, dtype))
            start += math.prod(shape)
    if not inputs:
        raise Unsupported("The model has none. Export it with an input.")
    Budget().reserve([start])
    return tuple(inputs)


def float_type(inputs: tuple[InputTensor, ...]) -> type[np.floating]:
    """That of the floating-point inputs, or float64, which holds whole numbers best."""
    dtypes = {each.dtype for each in inputs if each.dtype.kind == "f"}
    if len(dtypes) > 1:
        raise Unsupported(
            f"It has types {' and '.join(sorted(map(str, dtypes)))}. "
            "Export the model with inputs of one floating-point type."
        )
    return dtypes.pop().type if dtypes else np.float64


def _shape(declared: Any) -> tuple[int, ...]:
    tensor = declared.type.tensor_type
    sizes = [dimension.dim_value for dimension in tensor.shape.dim]
    if not tensor.HasField("shape") or min(sizes[1:], default=1) < 1:
        raise Unsupported(
            f"{declared.name!r} has no fixed shape, and only its first axis may be symbolic. "
            "Export the model with a fixed shape."
        )
    return tuple(max(size, 1) for size in sizes)
