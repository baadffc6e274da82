"""Reading and writing a tensor's entries at constant indices."""

import math
from collections.abc import Mapping
from functools import partial
from types import MappingProxyType

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.importer.arithmetic import Binary, add, extreme, multiply
from flowcert_engine.network.importer.moves import combine, take
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, normal_axis, positions
from flowcert_engine.network.limits import Unsupported, disputed
from flowcert_engine.network.reals import reals

REDUCTIONS: Mapping[str, Binary] = MappingProxyType(
    {"add": add, "mean": add, "mul": multiply}
    | {"max": partial(extreme, True), "min": partial(extreme, False)}
)


def _places(node: OnnxNode) -> Indices:
    """The positions in the flat data that the node's indices name."""
    shape, index = node.value(0).shape, node.array(1)
    if node.operator.endswith("Elements"):
        grid: list[Indices] = list(np.indices(index.shape, sparse=True))
        if len(grid) != len(shape):
            raise ValueError("its indices and its data differ in rank")
        grid[normal_axis(node.attribute("axis", 0), len(shape))] = index
        return positions(shape)[tuple(grid)]
    batch = node.attribute("batch_dims", 0)
    node.builder.budget.reserve([*index.shape[:-1], *shape[batch + index.shape[-1] :]])
    leading = np.indices(index.shape[:-1], sparse=True)[:batch]
    return np.asarray(positions(shape)[(*leading, *np.moveaxis(index, -1, 0))])


def scatter(node: OnnxNode) -> Value:
    """Updates are made in rounds, in each of which no entry is named twice."""
    result, places, updates = node.value(0), _places(node), node.value(2)
    reduction = node.attribute("reduction", "none")
    if reduction not in ("none", *REDUCTIONS):
        raise Unsupported(f"Its reduction {reduction!r} is not supported. Export it without that.")
    if places.shape != updates.shape:
        raise ValueError("its updates do not fit its indices")
    places, pending = places.ravel(), np.arange(places.size)
    while len(pending):
        node.builder.budget.reserve(result.shape)
        targets, first = np.unique(places[pending], return_index=True)
        new, pending = take(updates, pending[first]), np.delete(pending, first)
        if reduction != "none":
            new = REDUCTIONS[reduction](node, take(result, targets), new)
        elif len(pending):
            raise disputed("a scatter that writes one entry twice", "distinct indices")
        result = combine(node, [result, new], partial(_written, targets))
    if reduction != "mean":
        return result
    if isinstance(result, np.ndarray):
        raise Unsupported("A mean of integers is not supported. Cast them to floats first.")
    counts = 1 + np.bincount(places, minlength=math.prod(result.shape))
    return result / reals(counts.reshape(result.shape))


def _written(targets: Indices, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    result = np.array(old)
    result.flat[targets] = new
    return result


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "GatherElements": lambda node: take(node.value(0), _places(node)),
        "GatherND": lambda node: take(node.value(0), _places(node)),
        "ScatterElements": scatter,
        "ScatterND": scatter,
    }
)
