"""Matrix products and Einsum."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from flowcert_engine.network.importer.arithmetic import add, multiply
from flowcert_engine.network.importer.moves import rearrange, take
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, positions, real
from flowcert_engine.network.importer.reductions import sparse_product, sums
from flowcert_engine.network.limits import disputed
from flowcert_engine.network.reals import Reals
from flowcert_engine.network.views import View


def matrix_product(node: OnnxNode, a: View | Reals, b: View | Reals) -> View | Reals:
    """As `np.matmul`."""
    left = a.shape if len(a.shape) > 1 else (1, *a.shape)
    right = b.shape if len(b.shape) > 1 else (*b.shape, 1)
    if not a.shape or not b.shape or left[-1] != right[-2]:
        raise ValueError(f"the shapes {list(a.shape)} and {list(b.shape)} do not multiply")
    batch, inner = np.broadcast_shapes(left[:-2], right[:-2]), left[-1]
    shape = (*batch, *a.shape[-2:-1], *b.shape[1:][-1:])
    if isinstance(a, View) and isinstance(b, Reals) and a.size == inner:
        matrix = rearrange(b, lambda x: x.reshape(right).swapaxes(-1, -2).reshape(-1, inner))
        assert isinstance(matrix, Reals)
        return node.builder.dense(a, matrix).reshape(*shape)
    if isinstance(a, Reals) and isinstance(b, View) and b.size == inner:
        return node.builder.dense(b, a.reshape(-1, inner)).reshape(*shape)
    node.builder.budget.reserve([*shape, inner])
    return _sums_of_products(node, a.reshape(*left), b.reshape(*right)).reshape(*shape)


def _sums_of_products(node: OnnxNode, a: View | Reals, b: View | Reals) -> View | Reals:
    from_a = positions(a.shape)[..., :, None, :]
    from_b = positions(b.shape).swapaxes(-1, -2)[..., None, :, :]
    from_a, from_b = (each.ravel() for each in np.broadcast_arrays(from_a, from_b))
    inner = a.shape[-1]
    size, rows = len(from_a) // inner, np.arange(len(from_a)) // inner
    if isinstance(a, View) and isinstance(b, View):
        return node.builder.inner_products(
            a, from_a.reshape(size, inner), b, from_b.reshape(size, inner)
        )
    if isinstance(b, View):
        a, b, from_a, from_b = b, a, from_b, from_a
    assert isinstance(b, Reals)
    return sparse_product(node, a, rows, from_a, b.take(from_b), size)


def _operand(node: OnnxNode, position: int, flag: str) -> View | Reals:
    x = node.real(position)
    if node.attribute(flag, 0) and len(x.shape) > 1:
        return real(rearrange(x, lambda array: array.swapaxes(-1, -2)))
    return x


def gemm(node: OnnxNode) -> Value:
    a, b = _operand(node, 0, "transA"), _operand(node, 1, "transB")
    product, beta = matrix_product(node, a, b) * node.numbers("alpha", 1), node.numbers("beta", 1)
    if not node.has(2) or beta.equals(0):
        return product
    return add(node, product, multiply(node, node.value(2), beta))


class _Factor(NamedTuple):
    """A tensor with a label for each axis."""

    value: View | Reals
    labels: list[str]

    def arranged(self, *groups: Sequence[str]) -> View | Reals:
        """With the axes in this order, and those of each group but the first made one."""
        sizes = dict(zip(self.labels, self.value.shape, strict=True))
        order = [self.labels.index(label) for group in groups for label in group]
        merged = (math.prod(sizes[label] for label in group) for group in groups[1:])
        shape = [*(sizes[label] for label in groups[0]), *merged]
        return real(rearrange(self.value, lambda array: array.transpose(order).reshape(shape)))


def einsum(node: OnnxNode) -> Value:
    """Factors are multiplied from left to right, and a label is summed once nothing needs it."""
    terms, arrow, result = node.attribute("equation").replace(" ", "").partition("->")
    values = [real(each) for each in node.values()]
    factors = [
        _Factor(x, _labels(term, len(x.shape)))
        for term, x in zip(terms.split(","), values, strict=True)
    ]
    counts = Counter(label for factor in factors for label in factor.labels)
    dots = max(sum(label.startswith(".") for label in factor.labels) for factor in factors)
    if not arrow:
        result = "".join(sorted(x for x in counts if counts[x] == 1 and x.isalpha()))
        if result.upper() != result != result.lower():
            raise disputed("the order of labels in both cases", "the result's labels named")
        result = "..." + result
    output = _labels(result, len(result.replace("...", "." * dots)))
    product, *rest = factors
    while rest:
        other, *rest = rest
        product = _contracted(node, product, other, {*output, *(x for f in rest for x in f.labels)})
    return _summed(node, product, set(output)).arranged(output)


def _labels(term: str, rank: int) -> list[str]:
    """The axes of an ellipsis are labelled from the right, as they broadcast."""
    before, dots, after = term.partition("...")
    hidden = rank - len(before + after) if dots else 0
    labels = [*before, *(f".{k}" for k in reversed(range(hidden))), *after]
    if len(labels) != rank or not all(map(str.isalpha, before + after)):
        raise ValueError(f"the term {term!r} does not fit a tensor of rank {rank}")
    return labels


def _summed(node: OnnxNode, factor: _Factor, needed: set[str]) -> _Factor:
    """Over the labels that are not needed. A label that comes twice picks a diagonal."""
    distinct = list(dict.fromkeys(factor.labels))
    kept, gone = [x for x in distinct if x in needed], [x for x in distinct if x not in needed]
    subscripts = ([distinct.index(x) for x in labels] for labels in (factor.labels, kept + gone))
    places = np.einsum(positions(factor.value.shape), *subscripts)
    if not gone:
        return _Factor(real(take(factor.value, places)), kept)
    shape = places.shape[: len(kept)]
    return _Factor(real(sums(node, factor.value, places.reshape(*shape, -1))), kept)


def _contracted(node: OnnxNode, a: _Factor, b: _Factor, needed: set[str]) -> _Factor:
    a, b = _summed(node, a, needed | {*b.labels}), _summed(node, b, needed | {*a.labels})
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [x for x in shared if x in needed], [x for x in shared if x not in needed]
    rows, columns = ([x for x in each.labels if x not in shared] for each in (a, b))
    matrices = a.arranged(batch, rows, inner), b.arranged(batch, inner, columns)
    product = matrix_product(node, *matrices)
    sizes = dict(zip(a.labels + b.labels, a.value.shape + b.value.shape, strict=True))
    shape = (*product.shape[:-2], *(sizes[label] for label in rows + columns))
    return _Factor(product.reshape(*shape), batch + rows + columns)


HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {
        "Einsum": einsum,
        "Gemm": gemm,
        "MatMul": lambda node: matrix_product(node, node.real(0), node.real(1)),
    }
)
