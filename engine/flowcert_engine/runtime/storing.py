"""Rounding a rule's results into fields, and reading a layer's bounds off its fields."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.compiler.amplification import MagnitudeFloor
from flowcert_engine.numerics.rounding import SAFETY, gamma
from flowcert_engine.runtime.blocks.kinds import Diagonal, Lookup
from flowcert_engine.runtime.rules.frames import Frame
from flowcert_engine.runtime.values import forms
from flowcert_engine.runtime.values.forms import Form, term_sizes, widened
from flowcert_engine.runtime.values.kinds import Value, Variables, as_constraints, as_form
from flowcert_engine.runtime.values.numbers import ZERO, Number, all_finite
from flowcert_language.soundness.role_types import FieldRole, Move
from flowcert_language.types import Scalar

# Error that a zonotope carries along grows as intervals do. Past this share of a neuron's magnitude
# it becomes a symbol, which costs a column but lets it cancel.
ABSORBED_SHARE = 2.0**-30


def rounded(value: Value, role: FieldRole, frame: Frame) -> Value:
    """The value made exact, if the shape lets it move. Otherwise it keeps its radius."""
    if isinstance(value, Number):
        return value if value.radius is None else value.moved(role.move)
    if isinstance(value, Form):
        if value.constant.radius is None or role.move is Move.OUTWARD:
            return value
        return Form(value.constant.moved(role.move), value.blocks)
    if isinstance(value, Variables):
        return as_form(value, frame.space)
    return as_constraints(value, len(frame)) if role.type is Scalar.CT else value


def not_finite(fields: Sequence[Value]) -> tuple[int, Mask] | None:
    """The first field that overflow or an unbounded `lp` has reached, and in which rows."""
    checked = ZERO
    for position, value in enumerate(fields):
        number = value.constant if isinstance(value, Form) else value
        if isinstance(number, Number) and number is not checked and number is not ZERO:
            checked = number
            reach = number.value if number.radius is None else number.value + number.radius
            if not all_finite(reach):
                return position, ~np.isfinite(reach)
    return None


def floored(
    magnitude: Floats, fields: Sequence[Value], floor: MagnitudeFloor, frame: Frame
) -> Floats:
    """A layer's magnitudes, raised so that no map amplifies an error much. See `find_floor`."""
    for position in floor.fields:
        if isinstance(value := fields[position], Number | Form):
            size = forms.sizes(as_form(value, frame.space), frame)
            magnitude = np.fmax(magnitude, size * floor.share)
    return magnitude


def absorbed(value: Value, frame: Frame) -> Value:
    """A `SymExp` of a whole layer, with its error as a fresh symbol once that is worth it."""
    form, space, layer = as_form(value, frame.space), frame.space, frame.step.layer
    constant = form.constant.spread(len(frame))
    centre, radius = constant.value, constant.radius
    if radius is None or (radius <= ABSORBED_SHARE * space.magnitude(layer).flat).all():
        return value
    size = space.sizes[layer]
    fresh = Diagonal(radius * SAFETY, space.grid(layer).variable, size)
    return Form(Number(centre), {**form.blocks, space.new_symbols(size): fresh})


def extreme(
    value: Value, upper: bool, frame: Frame, bounds: Mapping[int, tuple[Floats, Floats]]
) -> Floats:
    """The least or greatest value in each row, while each layer's neurons keep to its bounds."""
    number = value if isinstance(value, Number) else _at_corner(value, upper, frame, bounds)
    end = number.upper() if upper else number.lower()
    return (
        end
        if all_finite(end)
        else np.where(np.isfinite(end), end, math.inf if upper else -math.inf)
    )


def _at_corner(
    value: Value, upper: bool, frame: Frame, bounds: Mapping[int, tuple[Floats, Floats]]
) -> Number:
    form, space = as_form(value, frame.space), frame.space
    total = form.constant.spread(len(frame)).value
    sizes = np.abs(total)
    for source, block in form.blocks.items():
        if source < 0:
            size = term_sizes({source: block}, frame)
            total, sizes = total + (size if upper else -size), sizes + size
            continue
        rows, endless = block.explicit(), np.full((space.boxes, block.size), math.inf)
        low, high = (
            rows.gather(Lookup(e.ravel(), space.boxes), frame.box)
            for e in bounds.get(source, (-endless, endless))
        )
        ends = np.where((rows.values > 0) == upper, high, low)
        products = rows.with_values(np.where(rows.values == 0, 0, rows.values * ends))
        ones = Lookup(np.ones(endless.size), space.boxes)
        total = total + products.dot(ones, frame.box)
        sizes = sizes + products.absolute().dot(ones, frame.box)
    terms = sum(block.size + 1 for block in form.blocks.values())
    number = Number(total, form.constant.spread(len(frame)).radius)
    return widened(number, gamma(terms) * sizes + space.underflow) if terms else number
