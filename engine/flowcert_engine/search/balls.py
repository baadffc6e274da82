"""Hoelder's inequality on the layers that read only the inputs, which serves any certifier."""

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.graph import Affine, Network, Term
from flowcert_engine.network.reals import Reals
from flowcert_engine.network.weights import apply_term, bias_of, weights_of
from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.numerics.intervals import around
from flowcert_engine.numerics.rounding import inflate
from flowcert_engine.runtime.bounds import Known


@np.errstate(all="ignore")
def first_ranges(network: Network, ball: FloatBall, boxes: int) -> dict[int, Known]:
    """w.x lies within |w * radii|_q of w.centre, where q is the dual norm."""
    known = {}
    for number, layer in enumerate(network.layers):
        if isinstance(layer, Affine) and layer.sources == (0,):
            middle = apply_term(layer.terms[0], Reals(ball.centre, ball.error)) + bias_of(layer)
            radius = inflate(middle.slack + _dual_norms(layer.terms[0], ball), 1)
            lower, upper = around(middle.value, radius)
            ends = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)
            known[number] = Known(*(np.tile(end, (boxes, 1)) for end in ends))
    return known


def _dual_norms(term: Term, ball: FloatBall) -> Floats:
    """Infinite for a neuron that reads an input which the ball does not limit."""
    weights, (rows, columns, positions) = weights_of(term), term.weights.entries()
    sizes = (np.abs(weights.value) + weights.slack).ravel()[positions]
    reach, norms = (
        np.where(sizes == 0, 0, sizes * ball.radii[columns]),
        np.zeros(term.weights.shape[0]),
    )
    if ball.power == 1:
        np.maximum.at(norms, rows, reach)
        return inflate(norms, 2)
    squares = np.bincount(rows, reach * reach, len(norms)).astype(float)
    return inflate(np.sqrt(inflate(squares, term.weights.fan_in + 6)), 1)
