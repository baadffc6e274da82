"""One ONNX node, with its inputs worked out, as the functions that import it see it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.arrays import Indices, Mask
from flowcert_engine.network.builder import Builder, constant_view
from flowcert_engine.network.importer.model_file import ModelFile
from flowcert_engine.network.importer.topology import Topology
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.signature import Final, Label
from flowcert_engine.network.views import View

# A tensor depends on the input, or is a constant of reals, or one of integers or booleans.
Value = View | Reals | NDArray[Any]
Handler = Callable[["OnnxNode"], Value | Sequence[Value | None]]

REQUIRED: Any = object()
# The field that holds each type of attribute, by ONNX's number for the type.
ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 6: "floats", 7: "ints", 8: "strings"}


# onnxruntime takes some of these to be set only at 1, and others at any number but 0.
FLAGS = frozenset(
    {"allowzero", "antialias", "ceil_mode", "count_include_pad", "exclude_outside", "exclusive"}
    | {"fmod", "input_forget", "is_causal", "keepdims", "layout", "linear_before_reset"}
    | {"noop_with_empty_axes", "reverse", "spatial", "transA", "transB", "upper"}
)


@dataclass(frozen=True, eq=False)
class Context:
    """What a node may need to know of the whole graph. Tensors go by their names.

    `final` ones reach an output as they stand, and a Shape or Size depends on `measured` ones.
    Nodes add to `categories`, by input, and to `masks`, the entries that stand for minus infinity.
    `truncated` are the float inputs that are cast to integers for an encoder.
    """

    file: ModelFile
    opset: int
    builder: Builder
    topology: Topology
    final: set[str]
    measured: set[str]
    categories: dict[int, tuple[Label, ...]] = field(default_factory=dict)
    truncated: set[int] = field(default_factory=set)
    masks: dict[str, Mask] = field(default_factory=dict)


class OnnxNode:
    """`dtype` is the floating-point type of the result, which only Cast and constants change.

    `left_out` is a final Softmax that the result's entries lack.
    """

    def __init__(
        self,
        proto: Any,
        inputs: Sequence[Value | None],
        dtypes: Sequence[np.dtype[Any] | None],
        context: Context,
    ) -> None:
        self.operator: str = proto.op_type
        self.input_names: Sequence[str] = proto.input
        self.output_names: Sequence[str] = proto.output
        self.output_count = len(proto.output)
        self.inputs, self.dtypes, self.context = inputs, dtypes, context
        self.dtype = next((dtype for dtype in dtypes if dtype and dtype.kind == "f"), None)
        self.opset, self.builder, self.file = context.opset, context.builder, context.file
        self.left_out: Final | None = None
        self.unread = {each.name: each for each in proto.attribute}

    @property
    def is_final(self) -> bool:
        return self.output_names[-1] in self.context.final

    @property
    def readers(self) -> set[str]:
        """The operators that read its first result."""
        return {each.op_type for each in self.context.topology.readers(self.output_names[0])}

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
        if name in FLAGS and value not in (0, 1):
            raise ValueError(f"the attribute {name} is neither 0 nor 1")
        if attribute.type == attribute.STRINGS:
            return [each.decode() for each in value]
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
    if value.dtype.kind == "O":
        raise ValueError("it computes with strings")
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


def normal_axes(axes: Iterable[int], rank: int) -> list[int]:
    found = [normal_axis(axis, rank) for axis in axes]
    if len(set(found)) < len(found):
        raise ValueError("it names an axis twice")
    return found


def positions(shape: tuple[int, ...], start: int = 0) -> Indices:
    """Each entry's place in the flattened tensor."""
    return np.arange(start, start + math.prod(shape)).reshape(shape)
