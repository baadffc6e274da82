"""`map`: by table where the function allows it, and else with a row for each term."""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.compiler.ir import Lambda
from flowcert_engine.numerics.rounding import UNDERFLOW
from flowcert_engine.runtime.blocks.kinds import Block, Sparse
from flowcert_engine.runtime.rules.frames import Frame
from flowcert_engine.runtime.rules.schedules import table_of
from flowcert_engine.runtime.values import forms
from flowcert_engine.runtime.values.forms import Accumulator, Form
from flowcert_engine.runtime.values.kinds import Value, Variables, as_form, merge, simplest
from flowcert_engine.runtime.values.numbers import ZERO, Number

# How many terms are given rows of their own at a time. The result for each may be a whole row.
TERMS_AT_ONCE = 2**13


def chunks(count: int, size: int) -> Iterator[Indices]:
    return iter(np.array_split(np.arange(count), -(-count // max(1, size))))


def map_form(frame: Frame, form: Form, function: Lambda) -> Value:
    return simplest(_mapped(frame, form, function).result()) if form.blocks else form.constant


def map_both_ways(frame: Frame, form: Form, function: Lambda) -> tuple[Value, Value | None]:
    """With the result of the function's mirror image, where only the spreads' signs differ."""
    if not form.blocks:
        return form.constant, form.constant
    total = _mapped(frame, form, function)
    result = total.result()
    if result.blocks or len(total.spreads) < len(form.blocks):
        return simplest(result), None
    terms = [-each if k in total.spreads else each for k, each in enumerate(total.constants)]
    return result.constant, Number(reduce(np.add, terms), result.constant.radius)


def _mapped(frame: Frame, form: Form, function: Lambda) -> Accumulator:
    radius = form.constant.spread(len(frame)).radius
    total = Accumulator(Form(Number(form.constant.value), {}), frame)
    amplification, split, run = np.ones(frame.space.boxes), function.split, frame.run
    for source, block in form.blocks.items():
        table = split and table_of(run, frame.step, split, source)
        if split and table and (substitution := run.substitutions[table, 0]):
            substitution.add_to(total, block, {}, split.swapped)
            if radius is not None:
                amplification = np.maximum(amplification, substitution.amplification)
        else:
            total.add(map_terms(frame, source, block, radius, function))
    if radius is not None:
        total.errors.append(radius * amplification[frame.box])
    return total


def map_terms(
    frame: Frame, source: int, block: Block, radius: Floats | None, function: Lambda
) -> Form:
    """The sum of the function over a block's terms. `radius` is that of the block's form."""
    radius = radius if radius is not None and radius.any() else None
    width = block.width if radius is None else block.size
    parts = []
    for rows in chunks(len(frame), TERMS_AT_ONCE // max(1, width)):
        frame.run.check_deadline()
        chunk, terms = frame.subset(rows), block.take(rows)
        own = None if radius is None else radius[rows]
        result = _sum_terms(chunk, source, terms.explicit().to_sparse(), own, function)
        if own is not None:
            doubt = _absent_terms(chunk, source, terms, own, function)
            result = Form(forms.widened(result.constant, doubt[0]), {**doubt[1], **result.blocks})
        parts.append((rows, result))
    return as_form(merge(parts, len(frame), frame.space), frame.space)


def term_arguments(
    frame: Frame, source: int, terms: Sparse, radius: Floats | None = None
) -> tuple[Indices, tuple[Variables, Number]]:
    """The row of each term, and its variable and coefficient."""
    owners = terms.rows
    cells = frame.box[owners] * terms.size + terms.columns
    if radius is not None:
        own = radius[owners]
        radius = own / frame.space.magnitude(source).flat[cells] + UNDERFLOW * (own > 0)
    if not np.isfinite(terms.values).all():
        radius = terms.values * 0 + (0 if radius is None else radius)
    return owners, (Variables(source, cells), Number(terms.values, radius))


def _sum_terms(
    frame: Frame, source: int, terms: Sparse, radius: Floats | None, function: Lambda
) -> Form:
    """A coefficient that may be zero may also be no term at all, which adds to the error."""
    if not len(terms.values):
        return Form(ZERO, {})
    owners, arguments = term_arguments(frame, source, terms, radius)
    doubtful = np.abs(terms.values) <= 2 * arguments[1].error()
    each, value = frame.call(function, owners, arguments, doubtful=bool(doubtful.any()))
    form = as_form(value, frame.space)
    if doubtful.any():
        form = forms.or_nothing(form, doubtful, each)
    return forms.sum_runs(form, terms.starts, each)


def _absent_terms(
    frame: Frame, source: int, block: Block, radius: Floats, function: Lambda
) -> tuple[Floats, dict[int, Block]]:
    """What terms could add whose coefficients were computed as zero, and need not be.

    Gives their total size, and an empty block for each source that they could read.
    """
    dense = block.explicit().to_dense()
    places = dense.with_values((dense.values == 0) * (radius[:, None] != 0) * 1.0).to_sparse()
    if not len(places.values):
        return np.zeros(len(frame)), {}
    zeros = places.with_values(np.zeros(len(places.values)))
    owners, arguments = term_arguments(frame, source, zeros, radius)
    each, value = frame.call(function, owners, arguments, doubtful=True)
    form, nothing = as_form(value, frame.space), np.zeros(len(frame) + 1, np.intp)
    empty = {s: Sparse(np.empty(0), nothing[:0], nothing, b.size) for s, b in form.blocks.items()}
    return np.bincount(owners, forms.sizes(form, each), len(frame)).astype(float), dict(empty)
