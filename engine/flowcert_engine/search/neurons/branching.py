"""Which neuron to split next, and where: at a kink, or inside a curve's or a product's range."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.arrays import Floats, Indices, Mask, Singles
from flowcert_engine.network.functions.pieces import kinks
from flowcert_engine.network.graph import Elementwise, InnerProduct, Layer
from flowcert_engine.network.local import Local, local
from flowcert_engine.plan.plan import Envelopes, Plan, Range
from flowcert_engine.plan.subproblems import SPLIT, Splits
from flowcert_engine.runtime.executors.fast import along, spread
from flowcert_engine.search.neurons.ascent import Ascended
from flowcert_engine.search.stability import kinks_of

# What the gap where the bound is attained counts, beside the gap at a kink.
BESIDE_KINK = 0.1
# A multiplier's steps, as a share of its neuron's coefficient.
MULTIPLIER_RATE = 0.2
# A curve is not cut finer than this share of the range that it started with.
FINEST = 2.0**-20


class _Cuts(NamedTuple):
    """For each entry of a table: the operand to cut, and a point [operands, entries] on the cut."""

    operands: Indices
    points: Floats
    possible: Mask


class Brancher:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._locals: dict[int, Local] = {
            layer: local(plan.network, layer, each.relaxed)
            for layer, each in plan.relaxations.items()
            if len(each.relaxed)
        }
        # Whether some neuron is still relaxed after a cut, as a ReLU is not.
        self.cuts_again = any(len(kinks_of(plan.network.layers[k])) != 1 for k in self._locals)

    def cuts(self, found: Ascended) -> Splits:
        """For each column, the cut whose neuron's line costs the bound most. Layer 0 is none."""
        cuts, best = np.zeros(len(found.batch), SPLIT), np.zeros(len(found.batch))
        for layer in self._locals:
            scores, own = self._layer_cuts(found, layer)
            better = scores > best
            cuts[better], best[better] = own[better], scores[better]
        return cuts

    def _layer_cuts(self, found: Ascended, number: int) -> tuple[Singles, Splits]:
        assert found.descent is not None and found.operands is not None
        relaxation, layer = self._plan.relaxations[number], found.descent.layers[number]
        narrowed, columns = found.batch.narrowed.get(number), np.arange(len(found.batch))
        table: Envelopes = narrowed.table if narrowed else relaxation.envelopes
        count = len(relaxation.relaxed)
        lower, upper = (spread(end, count, narrowed, len(columns)) for end in table.ends)
        whole = relaxation.envelopes.ends[1] - relaxation.envelopes.ends[0]
        cuts = _cuts(self._plan.network.layers[number], (lower, upper), whole[..., None])
        at = np.clip(found.operands[number], lower, upper)
        gaps = self._gap(number, layer.line, cuts.points)
        is_kink = bool(kinks_of(self._plan.network.layers[number]))
        gaps += (BESIDE_KINK if is_kink else 1) * self._gap(number, layer.line, at)
        sizes = np.abs(layer.coefficient)
        # A neuron with no weight in this bound may still be all that keeps a leaf from exactness.
        scores = np.where(cuts.possible, np.fmax(sizes * gaps, 1e-30), 0)
        neurons = scores.argmax(axis=0)
        result, operands = np.zeros(len(columns), SPLIT), cuts.operands[neurons, columns]
        result["layer"], result["neuron"], result["operand"] = number, neurons, operands
        result["point"] = cuts.points[operands, neurons, columns]
        result["inherited"] = layer.pulls[operands, neurons, columns]
        scale = np.maximum(sizes[neurons, columns], sizes.mean(axis=0))
        if not is_kink:
            # A multiplier stands for a change of slope, and a curve's slopes differ by about this.
            width = (upper - lower)[operands, neurons, columns]
            room = [along(side.line(), cuts.points)[neurons, columns] for side in layer.sides]
            scale = scale * 2 * np.abs(room[1] - room[0]) / width
        result["multiplier"], result["rate"] = np.nan, MULTIPLIER_RATE * scale
        result["slope"] = layer.line[len(lower) - 1 - operands, neurons, columns]
        return scores[neurons, columns], result

    def _gap(self, number: int, line: Singles, operands: NDArray[Any]) -> Floats:
        flat = operands.reshape(-1, operands.shape[-1]).T
        gaps: Floats = np.abs(along(line, operands) - self._locals[number].value(flat).T)
        return gaps


def _cuts(layer: Layer, ends: Range, whole: Floats) -> _Cuts:
    lower, upper = ends
    middle = lower / 2 + upper / 2
    bends = kinks(layer.function) if isinstance(layer, Elementwise) and len(lower) == 1 else []
    nearest = np.full(lower.shape, bends[0] if bends else 0.0)
    for kink in bends[1:]:
        nearest[np.abs(kink - middle) < np.abs(nearest - middle)] = kink
    inside = (lower < nearest) & (nearest < upper)
    if kinks_of(layer):
        return _Cuts(np.zeros(lower.shape[1:], np.intp), nearest, inside[0])
    # Most curves turn at 0, and a product changes sign there.
    central = inside & (bool(bends) | (np.abs(middle) < (upper - lower) / 4))
    widths, points = (upper - lower) / whole, np.where(central, nearest, middle)
    # Each product of a sum loses in proportion to both its factors' widths.
    areas = (upper - lower) * np.roll(upper - lower, len(lower) // 2, axis=0)
    operands = np.nan_to_num(widths * (areas if isinstance(layer, InnerProduct) else 1)).argmax(
        axis=0
    )
    return _Cuts(operands, points, np.fmax.reduce(widths, axis=0) > FINEST)
