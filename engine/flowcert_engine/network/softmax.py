"""Softmax as layers, along the rows of a matrix of scores.

p_i = 1 / (1 + odds_i), where odds_i is the sum of exp(z_j - z_i) over the other j. The differences
are linear, so what two scores share cancels before anything is relaxed, and no product is needed.
Where the pairs are too many, p_i = exp(d_i - log(sum of exp(d_j))), with d = z - max z.
"""

import numpy as np

from flowcert_engine.arrays import Indices, Mask
from flowcert_engine.network.builder import Builder, constant_view
from flowcert_engine.network.functions.formula import X, call, maximum, minimum
from flowcert_engine.network.reals import reals
from flowcert_engine.network.views import View

# Short rows have fewer pairs than the other form has neurons.
SHORT_ROW, MOST_PAIRS = 6, 2048
# A score that a constant puts this far below another is masked, and its odds could overflow.
FAINT = 200.0

EXP, EXP_OF_LOG = call("exp", X), call("exp", minimum(X, 0))
PROBABILITY, LOG_PROBABILITY = 1 / (maximum(X, 0) + 1), -call("log", maximum(X, 0) + 1)


def odds(builder: Builder, z: View, wanted: Mask, live: Mask) -> View:
    """Against each wanted entry, in order, from the entries of its row that are `live`."""
    width, own = z.shape[1], np.flatnonzero(wanted)
    builder.budget.reserve([len(own), width])
    rivals = (own // width * width)[:, None] + np.arange(width)
    counted = live.ravel()[rivals] & (rivals != own[:, None])
    mutual = wanted.ravel()[rivals]
    parts = []
    # Two wanted entries share one difference d: one takes exp(d), and the other exp(-d).
    for pairs, both in (
        (counted & ~mutual, False),
        (counted & mutual & (rivals > own[:, None]), True),
    ):
        if pairs.any():
            first, second = own[np.nonzero(pairs)[0]], rivals[pairs]
            d = builder.add([z.take(second), -z.take(first)])
            terms = [(first, EXP), (second, call("exp", -X))][: 1 + both]
            for owners, function in terms:
                rows = np.searchsorted(own, owners)
                parts.append(_sums(builder, builder.apply(function, d), rows, len(own)))
    return builder.add(parts) if parts else constant_view(reals(np.zeros(len(own))))


def _sums(builder: Builder, terms: View, rows: Indices, count: int) -> View:
    order = np.argsort(rows, kind="stable")
    return builder.sparse(terms, rows[order], order, reals(np.ones(len(rows))), count)


def softmax(builder: Builder, z: View, live: Mask, logarithm: bool = False) -> View:
    """Entries that are not `live` stand for minus infinity, and give zero."""
    if not live.any():
        return constant_view(reals(np.zeros(z.shape)))
    shifts = np.where(live, z.shift.broadcast(z.shape).value, -np.inf)
    wanted = live & (shifts >= shifts.max(axis=1, keepdims=True) - FAINT)
    if z.shape[1] > SHORT_ROW and z.size * (z.shape[1] - 1) > 2 * MOST_PAIRS:
        logs = _logarithms(builder, z, wanted, live)
        return _placed(builder, [(live, logs if logarithm else builder.apply(EXP_OF_LOG, logs))])
    function = LOG_PROBABILITY if logarithm else PROBABILITY
    p = _placed(builder, [(wanted, builder.apply(function, odds(builder, z, wanted, live)))])
    if not (faint := live & ~wanted).any():
        return p
    # p_i = exp(z_i - z_k) p_k, for an entry k that is not faint.
    own = np.flatnonzero(faint)
    others = (shifts.argmax(axis=1) + z.shape[1] * np.arange(len(live)))[own // z.shape[1]]
    d = builder.add([z.take(own), -z.take(others)])
    if logarithm:
        rest = builder.add([d, p.take(others)])
    else:
        rest = builder.elementwise("Neuron_mult", builder.apply(EXP, d), p.take(others))
    return _placed(builder, [(wanted, p.take(np.flatnonzero(wanted))), (faint, rest)])


def _logarithms(builder: Builder, z: View, wanted: Mask, live: Mask) -> View:
    """At the live entries in order. The maximum is of the `wanted` ones, so a sum is 1 or more."""
    own = np.flatnonzero(live)
    used, rows = np.unique(own // z.shape[1], return_inverse=True)
    places = np.where(wanted[used], np.arange(z.shape[1]), wanted[used].argmax(axis=1)[:, None])
    largest = builder.pool("Maxpool", z, places + z.shape[1] * used[:, None])
    d = builder.add([z.take(own), -largest.take(rows)])
    powers = builder.apply(EXP_OF_LOG if (wanted == live).all() else EXP, d)
    total = _sums(builder, powers, rows, len(used))
    return builder.add([d, -builder.apply(call("log", maximum(X, 1)), total).take(rows)])


def _placed(builder: Builder, parts: list[tuple[Mask, View]]) -> View:
    """A matrix with each view's entries where its mask is set, and zeros elsewhere."""
    places, start = np.full(parts[0][0].shape, -1), 0
    for mask, view in parts:
        places[mask] = np.arange(start, start := start + view.size)
    return builder.join([view for _, view in parts]).take_or_zero(places)
