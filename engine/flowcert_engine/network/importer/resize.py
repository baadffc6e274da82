"""Resize and Upsample. Along each axis an output weighs a few inputs, by exact fractions."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from types import MappingProxyType
from typing import Any

import numpy as np

from flowcert_engine.arrays import Indices, Mask
from flowcert_engine.network.importer.moves import choose, rearrange
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, normal_axes, real
from flowcert_engine.network.importer.reductions import sparse_product
from flowcert_engine.network.limits import Unsupported, disputed
from flowcert_engine.network.reals import from_fractions, reals

HALF = Fraction(1, 2)
ROUNDINGS: Mapping[str, Callable[[Fraction], int]] = MappingProxyType(
    {
        "round_prefer_floor": lambda x: math.ceil(x - HALF),
        "round_prefer_ceil": lambda x: math.floor(x + HALF),
        "floor": math.floor,
        "ceil": math.ceil,
    }
)


@dataclass(frozen=True)
class Stretch:
    """One axis. `start` and `end` are the share of it that `tf_crop_and_resize` keeps."""

    size: int
    outputs: int
    scale: Fraction = Fraction(1)
    start: Fraction = Fraction(0)
    end: Fraction = Fraction(1)

    def sources(self, transform: str, number: Callable[[Any], Any] = Fraction) -> list[Fraction]:
        """Where each output lies on the input's axis, worked out in this type of number."""
        given = self.size, self.outputs, self.scale, self.start, self.end, HALF
        size, outputs, scale, start, end, half = map(number, given)
        several = self.outputs > 1
        formulas: dict[str, Callable[[Any], Any]] = {
            "asymmetric": lambda x: x / scale,
            "half_pixel": lambda x: (x + half) / scale - half,
            "pytorch_half_pixel": lambda x: (x + half) / scale - half if several else x,
            "tf_half_pixel_for_nn": lambda x: (x + half) / scale,
            "half_pixel_symmetric": lambda x: (
                size * half * (1 - outputs / (scale * size)) + (x + half) / scale - half
            ),
            "align_corners": lambda x: x * (size - 1) / (outputs - 1) if several else x,
            "tf_crop_and_resize": lambda x: (
                start * (size - 1) + x * (end - start) * (size - 1) / (outputs - 1)
                if several
                else half * (start + end) * (size - 1)
            ),
        }
        if transform not in formulas:
            raise ValueError(f"there is no coordinate_transformation_mode {transform!r}")
        found = (formulas[transform](number(x)) for x in range(self.outputs))
        return [Fraction(*each.as_integer_ratio()) for each in found]

    def decide(self, transform: str, decision: Callable[[Fraction], int]) -> Indices:
        """A jump in the source must fall alike over the reals and in a runtime's float32."""
        exact, rounded = (list(map(decision, self.sources(transform, x))) for x in (Fraction, _f32))
        if exact != rounded:
            raise disputed("an output that lies between two choices of pixel", "another scale")
        return np.array(exact)


def _f32(number: Fraction | int) -> np.float32:
    return np.float32(float(number))


def resize(node: OnnxNode) -> Value:
    x, is_old = node.value(0), node.operator == "Upsample" or node.opset < 11
    mode = node.attribute("mode", "nearest")
    transform = node.attribute(
        "coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel"
    )
    rounding = node.attribute("nearest_mode", "floor" if is_old else "round_prefer_floor")
    if mode not in ("nearest", "linear", "cubic") or rounding not in ROUNDINGS:
        raise ValueError("it has an unknown mode")
    stretches = _stretches(node, is_old, transform == "tf_crop_and_resize")
    _check_agreed(node, stretches, transform, mode)
    fill = node.numbers("extrapolation_value", 0)
    if mode != "nearest":
        y = _interpolated(node, stretches, transform, mode)
    elif is_old and any(each.scale < 1 for each in stretches):
        raise disputed("the nearest pixel of a smaller image before opset 11", "a later opset")
    else:
        node.ignore("antialias", "cubic_coeff_a", "exclude_outside")
        nearest = [_nearest(each, transform, ROUNDINGS[rounding]) for each in stretches]
        y = rearrange(x, lambda array: array[np.ix_(*nearest)])
    if transform != "tf_crop_and_resize":
        return y
    inside: Mask = reduce(np.logical_and.outer, [_inside(each) for each in stretches])
    return choose(node, inside, y, fill)


def _check_agreed(node: OnnxNode, stretches: list[Stretch], transform: str, mode: str) -> None:
    """onnxruntime copies an axis whose scale is 1, and a tensor that keeps its shape."""
    keeps_shape = all(each.size == each.outputs for each in stretches)
    for each in stretches:
        if (keeps_shape or each.scale == 1) and each != Stretch(each.size, each.size):
            raise disputed("a Resize that moves pixels and keeps their number", "other sizes")
    if transform == "tf_half_pixel_for_nn" and mode != "nearest":
        raise disputed("tf_half_pixel_for_nn with interpolation", "half_pixel")
    if transform == "tf_crop_and_resize" and node.attribute("antialias", 0):
        raise disputed("a crop with antialias", "a Slice before the Resize")


def _nearest(axis: Stretch, transform: str, rounding: Callable[[Fraction], int]) -> Indices:
    if axis.scale == 1 and transform == "tf_half_pixel_for_nn" and rounding(HALF):
        raise disputed("tf_half_pixel_for_nn on an axis that keeps its size", "a later opset")
    return axis.decide(transform, lambda x: min(max(rounding(x), 0), axis.size - 1))


def _inside(axis: Stretch) -> Mask:
    return axis.decide("tf_crop_and_resize", lambda x: 0 <= x <= axis.size - 1).astype(bool)


def _stretches(node: OnnxNode, is_old: bool, crops: bool) -> list[Stretch]:
    shape = node.value(0).shape
    axes = normal_axes(node.attribute("axes", None) or range(len(shape)), len(shape))
    policy, before = node.attribute("keep_aspect_ratio_policy", "stretch"), [shape[k] for k in axes]
    scales = _fractions(node, 1 if is_old else 2) or list(
        map(Fraction, node.attribute("scales", []))
    )
    sizes = node.integers(3, default=[])
    if bool(scales) == bool(sizes) or min(scales or sizes) <= 0:
        raise ValueError("it needs either positive scales or positive sizes")
    if scales:
        pairs = list(zip(scales, before, strict=True))
        sizes = [math.floor(_f32(scale) * _f32(size)) for scale, size in pairs]
    else:
        scales = [Fraction(size, old) for size, old in zip(sizes, before, strict=True)]
        if policy != "stretch":
            if policy not in ("not_larger", "not_smaller"):
                raise ValueError(f"there is no keep_aspect_ratio_policy {policy!r}")
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(axes)
            sizes = [math.floor(scales[0] * size + HALF) for size in before]
            if sizes != [math.floor(_f32(scales[0]) * _f32(size) + 0.5) for size in before]:
                raise disputed("a size that lies between two whole numbers", "the sizes given")
    if min(sizes) < 1:
        raise Unsupported("It computes an empty tensor. Check its scales.")
    ends = _fractions(node, 1) if crops else [Fraction(0)] * len(axes) + [Fraction(1)] * len(axes)
    stretches = [Stretch(size, size) for size in shape]
    crops_by_axis = zip(ends[: len(axes)], ends[len(axes) :], strict=True)
    for k, size, scale, (start, end) in zip(axes, sizes, scales, crops_by_axis, strict=True):
        stretches[k] = Stretch(shape[k], size, scale, start, end)
    node.builder.budget.reserve(each.outputs for each in stretches)
    return stretches


def _fractions(node: OnnxNode, position: int) -> list[Fraction]:
    return list(map(Fraction, node.array(position).ravel().tolist())) if node.has(position) else []


def _interpolated(node: OnnxNode, stretches: list[Stretch], transform: str, mode: str) -> Value:
    """The matrix is the Kronecker product of one for each axis."""
    x, a = node.real(0), Fraction(node.attribute("cubic_coeff_a", -0.75))
    widens, excludes = node.attribute("antialias", 0), node.attribute("exclude_outside", 0)

    def kernel(t: Fraction) -> Fraction:
        """The hat function, or Keys' cubic."""
        if mode == "linear":
            return max(1 - t, Fraction(0))
        if t <= 1:
            return ((a + 2) * t - (a + 3)) * t * t + 1
        return a * (((t - 5) * t + 8) * t - 4) if t < 2 else Fraction(0)

    rows, columns, weights = np.zeros(1, np.intp), np.zeros(1, np.intp), reals([1])
    for axis in stretches:
        squeeze = min(axis.scale, Fraction(1)) if widens else Fraction(1)
        reach = (1 if mode == "linear" else 2) / squeeze
        entries = [
            (row, column, weight)
            for row, source in enumerate(axis.sources(transform))
            for column, weight in _weights(
                {k: kernel(abs(k - source) * squeeze) for k in _within(source, reach)},
                axis.size,
                excludes,
            ).items()
        ]
        node.builder.budget.reserve([len(rows), len(entries)])
        own_rows, own_columns, own_weights = zip(*entries, strict=True)
        rows = np.add.outer(rows * axis.outputs, own_rows).ravel()
        columns = np.add.outer(columns * axis.size, own_columns).ravel()
        weights = (weights.reshape(-1, 1) * from_fractions(own_weights)).reshape(-1)
    shape, order = [axis.outputs for axis in stretches], np.lexsort((columns, rows))
    y = sparse_product(
        node, real(x), rows[order], columns[order], weights.take(order), math.prod(shape)
    )
    return y.reshape(*shape)


def _within(source: Fraction, reach: Fraction) -> range:
    return range(math.floor(source - reach) + 1, math.ceil(source + reach))


def _weights(taps: dict[int, Fraction], size: int, excludes: bool) -> dict[int, Fraction]:
    """Scaled to sum to one. A tap outside the axis reads its edge, unless it is excluded."""
    merged: dict[int, Fraction] = {}
    for place, weight in taps.items():
        if weight and (0 <= place < size or not excludes):
            place = min(max(place, 0), size - 1)
            merged[place] = merged.get(place, 0) + weight
    total = sum(merged.values())
    return {place: weight / total for place, weight in merged.items()}


HANDLERS: Mapping[str, Handler] = MappingProxyType({"Resize": resize, "Upsample": resize})
