"""A network in the operators that a certifier has rules for.

A function with no rule of its own goes to `Affine` and `Relu` if it is piecewise linear, which is
exact, and else to the `Elementwise` rule, or to the operators that its formula is made of.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np

from flowcert_engine.arrays import Indices
from flowcert_engine.network.builder import Builder
from flowcert_engine.network.functions.declared import Declared
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.network.functions.pieces import Piece
from flowcert_engine.network.fusion import fuse
from flowcert_engine.network.graph import Elementwise, InnerProduct, Layer, Network, Pool
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.path import pieces_of
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.simplify import with_sources
from flowcert_engine.network.views import View
from flowcert_language.errors import InputError
from flowcert_language.operators import ANY_FUNCTION

NONE_DECLARED: Declared = MappingProxyType({})
# The rule that a window, or a step of a formula, can be rewritten with, besides `Affine`.
_NEEDS = MappingProxyType(
    dict.fromkeys(("Avgpool", "input", "constant", "negate", "add", "scale"), "Affine")
    | dict.fromkeys(("Maxpool", "Minpool", "max", "min", "abs"), "Relu")
    | dict.fromkeys(("Neuron_list_mult", "multiply", "square"), "Neuron_mult")
    | {"sigma": "Sigmoid", "tanh": "Tanh"}
)


def rewrite(
    network: Network, rules: Collection[str], declared: Declared = NONE_DECLARED
) -> Network:
    """The same function, using only the operators in `rules` wherever they can express it.

    An operator that they cannot express stays, so that the missing rule can be named.
    """
    layers = tuple(fuse(network.layers, rules, declared))
    if any(_lacks_rule(layer, rules) for layer in layers):
        layers = _rewritten(layers, rules)
    return network if layers is network.layers else replace(network, layers=layers)


def _lacks_rule(layer: Layer, rules: Collection[str]) -> bool:
    return isinstance(layer, Elementwise | Pool | InnerProduct) and layer.operator not in rules


def _rewritten(layers: Sequence[Layer], rules: Collection[str]) -> tuple[Layer, ...]:
    builder = Builder.extending(layers[:1])
    views, changed = [builder.whole(0)], False
    try:
        for layer in layers[1:]:
            builder.name = layer.name
            view = _expressed(builder, layer, views, rules) if _lacks_rule(layer, rules) else None
            views.append(view or _copy(builder, layer, views))
            changed |= view is not None
        return builder.finish(views[-1]) if changed else tuple(layers)
    except Unsupported as error:
        raise InputError(
            f"Cannot rewrite node '{builder.name}' for this certifier. {error}"
        ) from None


def _expressed(
    builder: Builder, layer: Layer, views: list[View], rules: Collection[str]
) -> View | None:
    if isinstance(layer, Elementwise):
        return _elementwise(builder, layer, [views[each] for each in layer.sources], rules)
    assert isinstance(layer, Pool | InnerProduct)
    if "Affine" not in rules or _NEEDS[layer.operator] not in rules:
        return None
    if isinstance(layer, Pool):
        return _pool(builder, layer, views[layer.source])
    return _inner_product(builder, layer, views)


def _copy(builder: Builder, layer: Layer, views: list[View]) -> View:
    sources = {source: builder.in_order(views[source]) for source in layer.sources}
    for old, new in sources.items():
        views[old] = builder.whole(new)
    return builder.append(with_sources(layer, sources))


def at_least(builder: Builder, x: View, bound: Reals) -> View:
    return builder.elementwise("Relu", x - bound) + bound


def at_most(builder: Builder, x: View, bound: Reals) -> View:
    return -at_least(builder, -x, -bound)


def leaky(builder: Builder, x: View, slope: Reals) -> View:
    below = builder.elementwise("Relu", -x) * -slope
    return builder.add([builder.elementwise("Relu", x), below])


def _maximum(builder: Builder, a: View, b: View) -> View:
    return builder.add([builder.elementwise("Relu", builder.add([a, -b])), b])


def _elementwise(
    builder: Builder, layer: Elementwise, inputs: list[View], rules: Collection[str]
) -> View | None:
    function, found = layer.function, pieces_of(layer)
    can_spell = "Affine" in rules and _needs(function).issubset(rules)
    if found and "Affine" in rules and "Relu" in rules:
        # Nested, the ReLUs of a clip keep interval bounds exact.
        if len(found) == 2 or not can_spell or "Neuron_mult" in _needs(function):
            return _from_pieces(builder, found, inputs[0])
    elif len(inputs) == 1 and ANY_FUNCTION in rules:
        return builder.apply(function, inputs[0])
    return _from_formula(builder, function, inputs) if can_spell else None


def _needs(function: Formula) -> set[str | None]:
    steps = function.steps
    scales = [any(steps[each].op == "constant" for each in step.operands) for step in steps]
    return {
        None
        if step.operands and all(steps[each].op == "constant" for each in step.operands)
        else _NEEDS.get("scale" if step.op == "multiply" and is_scaled else step.op)
        for step, is_scaled in zip(steps, scales, strict=True)
    }


def _from_pieces(builder: Builder, found: Sequence[Piece], x: View) -> View:
    """The first two pieces as they leave their kink, and a ReLU for each later change of slope."""
    kink, slopes = reals(found[0].end), [reals(each.slope) for each in found]
    ramps = [(x - kink, slopes[1]), (-(x - kink), -slopes[0])]
    ramps += [
        (x - reals(found[k - 1].end), slopes[k] - slopes[k - 1]) for k in range(2, len(found))
    ]
    parts = [builder.elementwise("Relu", y) * slope for y, slope in ramps if not slope.equals(0)]
    total = builder.add(parts) if len(parts) > 1 else parts[0]
    return total + (slopes[0] * kink + reals(found[0].offset))


def _from_formula(builder: Builder, function: Formula, inputs: list[View]) -> View:
    def visit(op: str, args: list[Any], data: Any) -> Any:
        if not args:
            return inputs[data] if op == "input" else data
        a, b = sorted((args[0], args[-1]), key=lambda each: isinstance(each, Reals))
        is_constant = isinstance(b, Reals)
        match op:
            case "negate":
                return -a
            case "add":
                return a + b if is_constant else builder.add([a, b])
            case "multiply" | "square":
                return a * b if is_constant else builder.elementwise("Neuron_mult", a, b)
            case "max":
                return at_least(builder, a, b) if is_constant else _maximum(builder, a, b)
            case "min":
                return at_most(builder, a, b) if is_constant else -_maximum(builder, -a, -b)
            case "abs":
                return leaky(builder, a, reals(-1))
        return builder.elementwise(_NEEDS[op], a)

    result = function.fold(visit)
    assert isinstance(result, View)
    return result


def _pool(builder: Builder, layer: Pool, x: View) -> View:
    if layer.operator == "Avgpool" or layer.windows.shape[1] == 1:
        return window_sums(builder, x, layer.windows) / reals(layer.windows.shape[1])
    windows = x.rearranged(lambda index: index[layer.windows])
    if layer.operator == "Maxpool":
        return _tournament(builder, windows)
    return -_tournament(builder, -windows)


def _inner_product(builder: Builder, layer: InnerProduct, views: list[View]) -> View:
    pairs = zip(layer.sources, layer.windows, strict=True)
    products = builder.elementwise("Neuron_mult", *(views[k].take(places) for k, places in pairs))
    return window_sums(builder, products, np.arange(products.size).reshape(products.shape))


def window_sums(builder: Builder, x: View, windows: Indices) -> View:
    """The sum of each window of positions in the flat view, leaving out those that are -1."""
    places = (np.arange(len(windows))[:, None] * x.size + windows)[windows >= 0]
    places, counts = np.unique(places, return_counts=True)
    rows, columns = np.divmod(places, x.size)
    return builder.sparse(x, rows, columns, reals(counts), len(windows))


def _tournament(builder: Builder, windows: View) -> View:
    """Each row's maximum, in rounds that halve the rows. An odd entry waits for the next round."""
    if windows.shape[1] == 1:
        return windows.reshape(-1)
    count, width = windows.shape
    half = width // 2
    left = windows.rearranged(lambda index: index[:, :half])
    right = windows.rearranged(lambda index: index[:, half:])
    paired = right.rearranged(lambda index: index[:, :half])
    excess = builder.elementwise("Relu", builder.add([left, -paired]))
    if width % 2:
        excess = View(excess.source, np.column_stack([excess.index, np.full(count, -1)]))
    return _tournament(builder, builder.add([excess, right]))
