"""Inputs of integers or strings, and the operators that turn them into numbers.

Such an input ranges over whole numbers, a string being its position in the input's categories. The
network equals the model at whole numbers, and joins those values by lines in between.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

import numpy as np

from flowcert_engine.network.importer import moves
from flowcert_engine.network.importer.node import Context, Handler, OnnxNode, Value, normal_axis
from flowcert_engine.network.importer.products import matrix_product
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import reals
from flowcert_engine.network.signature import InputTensor, Label
from flowcert_engine.network.views import View

MOVES = frozenset({*moves.HANDLERS, "ArrayFeatureExtractor"})
READERS = MOVES | {"Cast", "CastLike", "Shape", "Size", "OneHotEncoder", "LabelEncoder"}
READERS |= {"Scaler", "LinearClassifier", "LinearRegressor", "DequantizeLinear"}
READERS |= {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}


def check_reader(node: OnnxNode) -> None:
    """Integers wrap around and divide with a remainder, which real numbers do not."""
    has_strings = any(dtype is not None and dtype.kind == "O" for dtype in node.dtypes)
    compares_strings = has_strings and node.operator in ("Equal", "Where", "Pad")
    if node.operator not in READERS or compares_strings:
        raise Unsupported(
            "It computes with an input of integers or strings. Cast that to floats, or encode it."
        )
    if node.operator in MOVES:
        node.dtype = node.dtypes[1 if node.operator == "Where" else 0] or node.dtypes[-1]


def stays_whole(node: OnnxNode) -> bool:
    """Whether the result of a node that reads integers or strings holds them too."""
    passes = node.operator in MOVES | {"Cast", "CastLike", "LabelEncoder"}
    return passes and (node.dtype is None or node.dtype.kind != "f")


def check_truncated(truncated: set[int], read_as_reals: set[int]) -> None:
    """Whole numbers stand for all of an input's values only if nothing sees its fraction."""
    if both := truncated & read_as_reals:
        raise Unsupported(
            f"X_{min(both)} is both rounded for an encoder and read as a float. "
            "Export the model with that input as integers."
        )


def of_inputs(inputs: Sequence[InputTensor], context: Context) -> dict[int, tuple[Label, ...]]:
    """A truth value has two, and a string that nothing reads has one."""
    implied: dict[str, tuple[Label, ...]] = {"b": (0, 1), "O": ("",)}
    typed = [each for each in inputs if each.dtype.kind in implied]
    return {i: implied[x.dtype.kind] for x in typed for i in x.entries} | context.categories


def one_hot(node: OnnxNode, x: View, categories: Sequence[Label]) -> View:
    """[..., categories]. At whole numbers, x is c exactly where max(1 - |x - c|, 0) is 1."""
    if len(set(categories)) < len(categories) or not categories:
        raise ValueError("its categories are not distinct")
    node.builder.budget.reserve([*x.shape, len(categories)])
    distance = x.reshape(*x.shape, 1) - reals(_codes(node, x, categories))
    closeness = -node.builder.elementwise("Abs", distance) + reals(1)
    return node.builder.elementwise("Relu", closeness)


def _codes(node: OnnxNode, x: View, categories: Sequence[Label]) -> np.ndarray:
    """The number for each category in each entry. An input's own categories are noted."""
    known, is_input = node.context.categories, x.source == 0 and x.is_plain
    if is_input:
        for i in x.index.ravel().tolist():
            known[i] = tuple(dict.fromkeys([*known.get(i, ()), *categories]))
    if not isinstance(categories[0], str):
        if max(abs(int(each)) for each in categories) >= 2**53:
            raise Unsupported("It has a category too large for float64. Renumber them.")
        return np.array(categories)
    if not is_input:
        raise Unsupported("It encodes strings that are not the model's input. Encode the input.")
    codes = [[known[i].index(each) for each in categories] for i in x.index.ravel().tolist()]
    return np.reshape(codes, (*x.shape, -1))


def one_hot_encoder(node: OnnxNode) -> Value:
    """An unknown category gives zeros. With `zeros` off, the model has no output there."""
    node.ignore("zeros")
    categories = node.attribute("cats_int64s", None) or node.attribute("cats_strings")
    return one_hot(node, _whole(node), categories)


def label_encoder(node: OnnxNode) -> Value:
    keys = node.attribute("keys_int64s", None) or node.attribute("keys_strings")
    if "values_floats" in node.unread:
        values, default = node.numbers("values_floats"), node.numbers("default_float", 0)
        node.dtype = np.dtype(np.float32)
    else:
        values = reals(node.attribute("values_int64s"))
        default, node.dtype = reals(node.attribute("default_int64", -1)), np.dtype(np.int64)
    node.ignore("default_float", "default_int64", "default_string")
    return matrix_product(node, one_hot(node, _whole(node), keys), values - default) + default


def _whole(node: OnnxNode) -> View:
    if node.dtypes[0] is not None and node.dtypes[0].kind == "f":
        raise Unsupported("It encodes floats. Export the model with that input as integers.")
    return node.live(0)


def gather(node: OnnxNode) -> Value:
    """With an input as its index, as in an embedding, it is a one-hot row times the table."""
    index = node.value(1)
    if not isinstance(index, View):
        return moves.gather(node)
    table = node.constant(0)
    if normal_axis(node.attribute("axis", 0), len(table.shape)):
        raise node.needs_constant(1)
    count, rest = table.shape[0], table.shape[1:]
    # A negative index counts from the end, but is no category of its own.
    forward = one_hot(node, index, range(count))
    backward = one_hot(node, index + reals(count), range(count))
    rows = node.builder.add([forward, backward])
    return matrix_product(node, rows, table.reshape(count, -1)).reshape(*index.shape, *rest)


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "Gather": gather,
        "ai.onnx.ml.LabelEncoder": label_encoder,
        "ai.onnx.ml.OneHotEncoder": one_hot_encoder,
    }
)
