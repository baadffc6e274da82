"""One ONNX node, with its inputs worked out, as the functions that import it see it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.network.builder import Builder, constant_view
from flowcert_engine.network.importer.model_file import ModelFile
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.signature import Final
from flowcert_engine.network.views import View

# A tensor depends on the input, or is a constant of reals, or one of integers or booleans.
Value = View | Reals | NDArray[Any]
Handler = Callable[["Node"], Value | Sequence[Value | None]]

REQUIRED: Any = object()
# The field that holds each type of attribute, by ONNX's number for the type.
ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 6: "floats", 7: "ints", 8: "strings"}


class Node:
    """`dtype` is the floating-point type of the result, which only Cast and constants change."""

    def __init__(
        self,
        proto: Any,
        inputs: Sequence[Value | None],
        dtypes: Sequence[np.dtype[Any] | None],
        opset: int,
        builder: Builder,
        file: ModelFile,
        is_final: bool = False,
        readers: frozenset[str] = frozenset(),
    ) -> None:
        self.operator: str = proto.op_type
        self.output_count = len(proto.output)
        self.inputs, self.dtypes = inputs, dtypes
        self.dtype = next((dtype for dtype in dtypes if dtype and dtype.kind == "f"), None)
        self.opset, self.builder, self.file = opset, builder, file
        self.readers = readers  # The operators that read its result.
        # A final Softmax is left out. `left_out` is the one that the result's entries still lack.
        self.is_final = is_final
        self.left_out: Final | None = None
        self.unread = {each.name: each for each in proto.attribute}

    def attribute(self, name: str, default: Any = REQUIRED) -> Any:
        """Each is read once. One that is left unread refuses the node, since it might matter."""
        if name not in self.unread:
            if default is REQUIRED:
                raise ValueError(f"the attribute {name} is missing")
            return default
        attribute = self.unread.pop(name)
        if attribute.type == attribute.SPARSE_TENSOR:
            return self.file.sparse_array(attribute.sparse_tensor, self.builder.budget)
        if attribute.type not in ATTRIBUTE_FIELDS:
            raise ValueError(f"the attribute {name} has the wrong type")
        value = getattr(attribute, ATTRIBUTE_FIELDS[attribute.type])
        if attribute.type == attribute.TENSOR:
            return self.file.array(value)
        if isinstance(value, bytes):
            return value.decode()
        return value if isinstance(value, int | float) else list(value)

    def numbers(self, name: str, default: Any = REQUIRED) -> Reals:
        """A float attribute. ONNX stores these, and so their defaults, in float32."""
        return finite(reals(np.float32(self.attribute(name, default))))

    def ignore(self, *names: str) -> None:
        for name in names:
            self.unread.pop(name, None)

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def value(self, position: int) -> Value:
        value = self.inputs[position] if self.has(position) else None
        if value is None:
            raise ValueError(f"input {position + 1} is missing")
        return value

    def values(self) -> list[Value]:
        return [self.value(position) for position in range(max(len(self.inputs), 1))]

    def real(self, position: int) -> View | Reals:
        return real(self.value(position))

    def constant(self, position: int) -> Reals:
        value = self.real(position)
        if isinstance(value, View):
            raise self.needs_constant(position)
        return value

    def live(self, position: int) -> View:
        """An input as a view, which a constant can be too."""
        value = self.real(position)
        return value if isinstance(value, View) else constant_view(value)

    def array(self, position: int) -> NDArray[Any]:
        """An input that must be a constant and free of rounding, such as a shape or an index."""
        value = self.value(position)
        if isinstance(value, View):
            raise self.needs_constant(position)
        if not isinstance(value, Reals):
            return value
        if (
            value.radius is not None
            or (value.value.astype(self.dtypes[position]) != value.value).any()
        ):
            raise Unsupported(
                "It needs the exact value of a constant that the graph computes with rounding. "
                "Export the model with constant folding."
            )
        return value.value

    def integers(self, position: int, attribute: str = "", default: Any = REQUIRED) -> Any:
        """A list that older opsets give as an attribute and newer ones as an input."""
        if self.has(position) or (not attribute and default is REQUIRED):
            return [int(each) for each in self.array(position).ravel()]
        return self.attribute(attribute, default)

    def needs_constant(self, position: int) -> Unsupported:
        return Unsupported(
            f"Its input {position + 1} depends on the model's input, and only a constant is "
            "supported there. Export the model without this node."
        )


def stored(array: NDArray[Any]) -> Value:
    return reals(array) if array.dtype.kind == "f" else array


def real(value: Value) -> View | Reals:
    if isinstance(value, View):
        return value
    if isinstance(value, Reals):
        return finite(value)
    if np.abs(value.astype(np.float64)).max(initial=0) >= 2**53:
        raise Unsupported("It uses an integer too large for float64. Store it as a float.")
    return reals(value)


def finite(numbers: Reals) -> Reals:
    if not numbers.is_finite():
        raise Unsupported("It uses a constant that is NaN or infinite. Export it with finite ones.")
    return numbers


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is outside a tensor of rank {rank}")
    return axis % rank
