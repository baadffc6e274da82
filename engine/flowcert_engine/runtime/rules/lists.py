"""The operations on lists. A list in each row is held as one value with a row for each item."""

import math
from collections.abc import Sequence

import numpy as np

from flowcert_engine.compiler.ir import IRNode, Op
from flowcert_engine.runtime.blocks.kinds import offsets, runs
from flowcert_engine.runtime.rules.frames import Frame, Unbounded
from flowcert_engine.runtime.values import forms, numbers
from flowcert_engine.runtime.values.constraints import Relaxation, linear_rows
from flowcert_engine.runtime.values.kinds import (
    Items,
    Value,
    as_constraints,
    as_form,
    gathered,
    merge_present,
    simplest,
)
from flowcert_engine.runtime.values.numbers import ZERO, Number, Truth
from flowcert_engine.runtime.values.space import Rows


def literal(frame: Frame, node: IRNode) -> Value:
    starts = np.arange(len(frame) + 1) * len(node.args)
    parts = [(starts[:-1] + k, frame.value(item)) for k, item in enumerate(node.args)]
    return Items(starts, merge_present(parts, int(starts[-1]), frame.space))


def concat(frame: Frame, node: IRNode) -> Value:
    return joined([frame.items(argument) for argument in node.args], frame)


def joined(lists: Sequence[Items], at: Rows) -> Items:
    if len(lists) == 1:
        return lists[0]
    starts = offsets(sum((one.lengths for one in lists), np.zeros(len(at.box), np.intp)))
    parts, places = [], starts[:-1]
    for one in lists:
        parts.append((places, one))
        places = places + one.lengths
    return gathered(parts, starts, at.space)


def _certain(frame: Frame, lists: Items) -> Items:
    if lists.doubtful is not None and lists.doubtful.any():
        raise Unbounded(
            frame.box[lists.owners[lists.doubtful]],
            f"at layer {frame.step.layer}, rounding hides which items `argmax` or `argmin` keeps",
        )
    return lists


def each(frame: Frame, node: IRNode) -> Value:
    lists = [frame.items(argument) for argument in node.args]
    if len(lists) > 1:
        lists = [_certain(frame, one) for one in lists]  # Else their items would not pair up.
    lengths = np.min([one.lengths for one in lists], axis=0)
    starts, doubtful = offsets(lengths), lists[0].doubtful if len(lists) == 1 else None
    if not starts[-1]:
        return Items(starts, ZERO)
    arguments = [
        one.items
        if one.starts[-1] == starts[-1]
        else one.items.take(runs(one.starts[:-1], lengths))
        for one in lists
    ]
    owners = np.repeat(np.arange(len(frame)), lengths)
    return Items(
        starts, frame.call(node.data, owners, arguments, doubtful is not None)[1], doubtful
    )


def best(frame: Frame, node: IRNode) -> Value:
    """The items that beat every other one."""
    candidates = _certain(frame, frame.items(node.args[0]))
    owners, lengths = candidates.owners, candidates.lengths
    first = np.repeat(np.arange(len(owners)), lengths[owners])
    second = runs(candidates.starts[owners], lengths[owners])
    first, second = first[first != second], second[first != second]
    if not len(first):
        return candidates
    pairs = candidates.items.take(first), candidates.items.take(second)
    beats = frame.call(node.data, owners[first], pairs)[1]
    assert isinstance(beats, Truth)
    surely, maybe = (
        np.bincount(first[~np.broadcast_to(mask, first.shape)], minlength=len(owners)) == 0
        for mask in beats.masks
    )
    winners, doubtful = candidates.items.take(maybe.nonzero()[0]), ~surely[maybe]
    return Items(
        offsets(maybe * 1)[candidates.starts], winners, doubtful if doubtful.any() else None
    )


def sort(frame: Frame, node: IRNode) -> Value:
    """By the keys' centres. A proof takes that for the true order only where `node.data` is set."""
    lists = _certain(frame, frame.items(node.args[0]))
    keys, owners = _numbers(frame.items(node.args[1])), lists.owners
    order = np.lexsort((keys.value, owners))
    if node.data:
        rising = numbers.compare("<=", keys.take(order[:-1]), keys.take(order[1:])).surely
        if (hidden := owners[1:][~rising & (owners[1:] == owners[:-1])]).size:
            reason = "rounding hides the order of the fields that `sort` or `best` compares"
            raise Unbounded(frame.box[hidden], f"at layer {frame.step.layer}, {reason}")
    return Items(lists.starts, lists.items.take(order))


def item(frame: Frame, node: IRNode) -> Value:
    lists = frame.items(node.args[0])
    empty = lists.lengths == 0
    frame.refuse(empty, "this takes the `best` of an empty list. Test its `len` first.", node)
    if empty.any():
        reason = "rounding hides whether `best` is given an empty list"
        raise Unbounded(frame.box[empty], f"at layer {frame.step.layer}, {reason}")
    return lists.items.take(lists.starts[:-1] + node.data)


def reduce(frame: Frame, node: IRNode) -> Value:
    if node.args[0].op is Op.OPERAND and (known := frame.step.total(node.data, frame)):
        return known
    items = frame.items(node.args[0])
    if node.data == "len":
        return _length(items)
    if node.data in ("max", "min"):
        fault = f"this takes the `{node.data}` of an empty list. Test its `len` first."
        frame.refuse(items.lengths == 0, fault, node)
        sign = numbers.negate if node.data == "min" else lambda number: number
        return sign(_largest(sign(_numbers(items)), items))
    if not items.starts[-1]:
        return ZERO
    at = Rows(frame.space, frame.box[items.owners])
    terms = as_form(items.items, frame.space)
    if items.doubtful is not None:
        terms = forms.or_nothing(terms, items.doubtful, at)
    total = forms.sum_runs(terms, items.starts, at)
    if node.data == "avg":
        total = forms.divide(total, _length(items, least=1), frame)
    return simplest(total)


def _length(items: Items, least: int = 0) -> Number:
    most = np.maximum(items.lengths, float(least))
    if items.doubtful is None:
        return Number(most)
    sure = np.maximum(np.bincount(items.owners[~items.doubtful], minlength=len(most)), least)
    return Number((most + sure) / 2, (most - sure) / 2)


def _numbers(items: Items) -> Number:
    count = int(items.starts[-1])
    values = items.items if count else ZERO
    assert isinstance(values, Number)
    return values.spread(count)


def _largest(values: Number, lists: Items) -> Number:
    """Not a number for an empty list. Where items are in doubt, any item may be the largest."""
    owners, count = lists.owners, len(lists.lengths)
    value, radius = np.full(count, -math.inf), np.full(count, math.nan)
    np.maximum.at(value, owners, values.value)
    reach = numbers.reach_past(values, value[owners])
    if lists.doubtful is not None:
        unsure = np.isin(owners, owners[lists.doubtful])
        reach = np.where(unsure, value[owners] - values.value + values.error(), reach)
    radius[owners] = 0
    np.maximum.at(radius, owners, reach)
    return Number(value + radius * 0, radius)


def linear_program(frame: Frame, node: IRNode) -> Value:
    """Rows with the same constraints, as those of a dense layer have, share one program."""
    objectives = linear_rows(frame.form(node.args[0]), len(frame))
    lists, minima = _certain(frame, frame.items(node.args[1])), np.empty(len(frame))
    count = int(lists.starts[-1])
    formulas = as_constraints(lists.items, count).formulas.tolist() if count else []
    known = (frame.space.magnitude(layer).values for layer in {frame.step.layer, *frame.run.fields})
    largest = np.max([magnitudes.max(axis=1) for magnitudes in known], axis=0)
    last, relaxation = None, None
    for row, objective in enumerate(objectives):
        frame.run.check_deadline()
        own = frame.box[row], formulas[lists.starts[row] : lists.starts[row + 1]]
        if relaxation is None or own != last:
            last, relaxation = own, Relaxation(own[1], float(largest[own[0]]))
        minima[row] = relaxation.minimum(objective, frame.run.deadline)
    frame.run.check_deadline()
    return Number(minima)
