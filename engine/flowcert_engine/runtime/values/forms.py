"""`PolyExp` and `SymExp` values: a constant and a block of coefficients for each source.

The constant's radius covers the error of the whole form: it bounds the constant's own error plus
the sum of each coefficient's error times its variable's magnitude. So the exact form's value is
within the radius of the stored form's, and one vector accounts for every block.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.numerics.rounding import (
    DYADIC_TERMS,
    SAFETY,
    UNDERFLOW,
    UNIT,
    gamma,
    is_dyadic,
)
from flowcert_engine.runtime.blocks.kinds import Block, Explicit
from flowcert_engine.runtime.blocks.products import add_blocks, same, sum_rows
from flowcert_engine.runtime.values import numbers
from flowcert_engine.runtime.values.numbers import ONE, ZERO, Number
from flowcert_engine.runtime.values.space import Rows


@dataclass(slots=True, eq=False)
class Form:
    constant: Number
    blocks: Mapping[int, Block]

    def take(self, rows: Indices) -> "Form":
        blocks = {source: block.take(rows) for source, block in self.blocks.items()}
        return Form(self.constant.take(rows), blocks)

    def is_dyadic(self) -> Mask:
        dyadic = self.constant.is_dyadic()
        for block in self.blocks.values():
            dyadic = dyadic & has_dyadic_rows(block.explicit())
        return dyadic


def has_dyadic_rows(block: Explicit) -> Mask:
    return ~block.row_any(~is_dyadic(block.values))


def is_zero(number: Number) -> bool:
    return not number.value.ndim and number.radius is None and not number.value


def term_sizes(blocks: Mapping[int, Block], at: Rows) -> Floats:
    """The sum of |coefficient| * magnitude in each row."""
    total = None
    for source, block in blocks.items():
        sizes = block.absolute().dot(at.space.magnitude(source), at.box)
        total = sizes if total is None else total + sizes
    return np.zeros(len(at.box)) if total is None else total


def widened(number: Number, error: Floats) -> Number:
    value = number.spread(len(error)).value
    return Number(value, error if number.radius is None else number.radius + error)


def _unrounded(result: Form, a: Form, b: Form, at: Rows) -> Form:
    if not at.space.dyadic or result.constant.radius is None:
        return result
    constant = result.constant.spread(len(at.box))
    radius = np.where(a.is_dyadic() & b.is_dyadic(), 0.0, constant.error())
    return Form(Number(constant.value, radius), result.blocks)


def negate(form: Form) -> Form:
    explicit = {source: block.explicit() for source, block in form.blocks.items()}
    blocks = {source: block.with_values(-block.values) for source, block in explicit.items()}
    return Form(numbers.negate(form.constant), blocks)


def add(a: Form, b: Form, at: Rows) -> Form:
    if is_zero(a.constant):
        constant = b.constant
    elif is_zero(b.constant):
        constant = a.constant
    else:
        constant = numbers.add(a.constant, b.constant)
    if not b.blocks and not at.space.dyadic:
        return Form(constant, a.blocks)
    sums = {s: add_blocks(block, b.blocks[s]) for s, block in a.blocks.items() if s in b.blocks}
    if sums:
        constant = widened(constant, UNIT * term_sizes(sums, at) + at.space.underflow)
    return _unrounded(Form(constant, {**a.blocks, **b.blocks, **sums}), a, b, at)


def scale(form: Form, factor: Number, at: Rows) -> Form:
    """With f within r of the factor, each term t and the constant are off by (u |f| + r) |t|."""
    value, radius = form.constant.value, form.constant.radius
    terms = term_sizes(form.blocks, at)
    underflow, size = at.space.underflow, np.abs(factor.value)
    relative = size * UNIT + UNDERFLOW
    if factor.radius is not None:
        relative = relative + factor.radius
    error = relative * (terms + np.abs(value) + underflow) + underflow
    if radius is not None:
        error += radius * (size + relative)
    constant = Number(value * factor.value).spread(len(error))
    blocks = {s: block.explicit().scaled(factor.value) for s, block in form.blocks.items()}
    scaled = Form(Number(constant.value, error), blocks)
    return _unrounded(scaled, form, Form(factor, {}), at) if at.space.dyadic else scaled


def divide(form: Form, divisor: Number, at: Rows) -> Form:
    if not form.blocks:
        constant = numbers.divide(form.constant, divisor)
        dyadic = at.space.dyadic
        return Form(numbers.unrounded(constant, form.constant, divisor) if dyadic else constant, {})
    inverse = numbers.divide(ONE, divisor)
    return scale(form, numbers.unrounded(inverse, ONE, divisor) if at.space.dyadic else inverse, at)


def join(a: Form, b: Form, at: Rows) -> Form:
    """A form that encloses both: the first, with their difference as error."""
    gaps = {**a.blocks, **b.blocks}
    for source in a.blocks.keys() & b.blocks.keys():
        if same(a.blocks[source], b.blocks[source]):
            del gaps[source]
        else:
            other = b.blocks[source].explicit()
            gaps[source] = add_blocks(a.blocks[source], other.with_values(-other.values))
    constant = numbers.join(a.constant, b.constant)
    # A source that only the second has stays on record, as the exact form may have terms in it.
    absent = {s: b.blocks[s].explicit().scaled(ZERO.value) for s in b.blocks.keys() - a.blocks}
    return Form(
        widened(constant, term_sizes(gaps, at) + at.space.underflow), {**absent, **a.blocks}
    )


def sizes(form: Form, at: Rows) -> Floats:
    """A bound on the exact form's absolute value, whatever the signs of its terms."""
    return np.abs(form.constant.value) + form.constant.error() + term_sizes(form.blocks, at)


def or_nothing(form: Form, rows: Mask, at: Rows) -> Form:
    """A form that also encloses zero in some rows."""
    error = np.where(rows, sizes(form, at) + at.space.underflow, 0.0)
    return Form(widened(form.constant, error), form.blocks)


def sum_runs(form: Form, starts: Indices, at: Rows) -> Form:
    """Row k is the sum of the rows from starts[k] to starts[k + 1]. `at` are the rows summed."""
    lengths = np.diff(starts)
    owner = np.repeat(np.arange(len(lengths)), lengths)

    def total(values: Floats) -> Floats:
        return np.bincount(owner, values, len(lengths)).astype(float, copy=False)

    constant = form.constant.spread(len(owner))
    error = gamma(1) * np.maximum(lengths - 1, 0) * total(sizes(form, at))
    if form.blocks:
        error += at.space.underflow * (lengths > 1)
    if at.space.dyadic:
        inexact = total(np.broadcast_to(~form.is_dyadic(), owner.shape).astype(float))
        error[(inexact == 0) & (lengths <= DYADIC_TERMS)] = 0
    blocks = {source: sum_rows(block, starts) for source, block in form.blocks.items()}
    return Form(Number(total(constant.value), error + total(constant.error())), blocks)


class Accumulator:
    """A sum of many forms, whose constants and errors are added up only when it is read.

    `owned` is a block that nothing else holds, so whoever takes it out may overwrite it.
    `spreads` are the places of the constants |A| (P - N) / 2 that substitutions have added.
    """

    def __init__(self, start: Form, at: Rows) -> None:
        self.at = at
        self.blocks = dict(start.blocks)
        self.constants: list[Floats] = []
        self.spreads: list[int] = []
        self.errors: list[Floats] = []
        self.owned: Block | None = None
        self.add_number(start.constant)

    def add(self, form: Form) -> None:
        self.add_number(form.constant)
        for source, block in form.blocks.items():
            self.add_block(source, block)

    def add_number(self, number: Number) -> None:
        if not is_zero(number):
            number = number.spread(len(self.at.box))
            self.constants.append(number.value)
            if number.radius is not None:
                self.errors.append(number.radius)

    def add_block(self, source: int, block: Block, live: Indices | None = None) -> None:
        """Columns that are not `live` may be left out."""
        if source in self.blocks:
            held, at = self.blocks[source], self.at
            total = add_blocks(held, block, live)
            error = UNIT * term_sizes({source: total}, at) + at.space.underflow
            if at.space.dyadic:
                error[has_dyadic_rows(held.explicit()) & has_dyadic_rows(block.explicit())] = 0
            self.errors.append(error)
            block = total
        self.blocks[source] = block

    def radius(self) -> Floats | None:
        """The error that terms have brought, without that of adding up the constants."""
        if len(self.errors) > 1:
            self.errors = [np.add.reduce(self.errors)]
        return self.errors[0] if self.errors else None

    def bound(self, direction: int) -> Floats:
        """The constant, moved down or up by all the error.

        Adding up k constants and the margin is off by at most gamma(k) times their sizes.
        """
        constants = np.array(self.constants or [np.zeros(len(self.at.box))])
        ones = ONE.value.repeat(len(constants))
        error = ones.dot(np.abs(constants)) * gamma(len(ones)) + self.at.space.least_margin
        if (radius := self.radius()) is not None:
            error += radius * SAFETY
        total = ones.dot(constants)
        moved: Floats = total + error if direction > 0 else total - error
        return moved

    def result(self) -> Form:
        radius, count = self.radius(), len(self.constants)
        if not count:
            return Form(Number(np.zeros(len(self.at.box)), radius), self.blocks)
        constants = np.array(self.constants)
        error = gamma(count - 1) * np.add.reduce(np.abs(constants))
        if self.at.space.dyadic and count <= DYADIC_TERMS:
            error[is_dyadic(constants).all(axis=0)] = 0
        radius = error if radius is None else radius + error
        return Form(Number(np.add.reduce(constants), radius), self.blocks)
