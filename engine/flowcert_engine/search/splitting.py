"""Cutting boxes in two: along an input where there are few, and else at a neuron's kink."""

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.graph import Elementwise, InnerProduct, Network, Pool
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.chords import Chords, Ranges, chords_over, gap
from flowcert_engine.search.goal import Goal
from flowcert_engine.search.stability import kinks_of, unstable

# With more free inputs than this, halving one of them hardly narrows any neuron.
FEW_INPUTS = 16
# What an input's direct effect on the output counts, beside its share of the relaxation error.
DIRECT_WEIGHT = 0.01
# A cut at a kink removes the chord's gap, but does little for a bound that uses the other side.
TANGENT_WEIGHT = 0.01


def aims(goal: Goal, boxes: Boxes) -> Floats:
    """[B, outputs]: in the case that is furthest from being ruled out, the row nearest to it."""
    lower, upper = (goal.excess(boxes.regions, end) for end in boxes.outputs)
    with np.errstate(all="ignore"):
        nearness = np.nan_to_num(lower / (upper - lower), nan=-1)
    cases = np.where(boxes.open, goal.by_case(nearness), np.inf).argmin(axis=1)
    own_rows = goal.case_of_row == cases[:, None]
    return goal.selecting(np.where(own_rows, nearness, -np.inf).argmax(axis=1))


def halve(network: Network, boxes: Boxes, weights: Floats) -> tuple[Boxes, Mask]:
    """Two halves of each box, cut so as to tighten the bound on weights[B, m] . outputs.

    The mask marks the boxes that could be cut. The halves keep their parent's ranges.
    """
    middle = boxes.lower / 2 + boxes.upper / 2
    whole = network.whole & (boxes.lower < boxes.upper)
    for end in (boxes.lower, boxes.upper) if whole.any() else ():
        whole &= (end == end.round()) & (np.abs(end) < 2**50)
    middle = np.where(whole, np.floor(middle) + 0.5, middle)
    divisible = (boxes.lower < middle) & (middle < boxes.upper)
    halves = boxes.take(np.repeat(np.arange(len(boxes)), 2))
    halves.share[:] /= 2
    with np.errstate(all="ignore"):
        chords = chords_over(network, boxes.range_of)
        effects = chords.backward(weights)
        widths = np.where(divisible, boxes.upper - boxes.lower, 0)
        scores = DIRECT_WEIGHT * np.abs(effects[0]) * widths
        free = np.flatnonzero(divisible.any(axis=0))
        if len(free) > FEW_INPUTS and whole.any():
            free = np.flatnonzero(whole.any(axis=0))[:FEW_INPUTS]
        at_neuron = np.zeros(len(boxes), bool)
        if len(free) > FEW_INPUTS:
            at_neuron = _cut_neurons(chords, boxes.range_of, effects, halves)
        elif len(free):
            steps = (free[:, None, None] == np.arange(network.input_size)) * widths
            scores[:, free] += _blame(chords, boxes.range_of, effects, steps).T
    scores = np.where(scores.max(axis=1, keepdims=True) > 0, scores, widths)
    cut = np.flatnonzero(divisible.any(axis=1) & ~at_neuron)
    inputs = np.where(divisible, scores, -1)[cut].argmax(axis=1)
    _cut(halves.lower, halves.upper, cut, inputs, middle[cut, inputs])
    gaps = whole[cut, inputs] / 2  # No whole number lies within a half of such a cut.
    halves.upper[2 * cut, inputs] -= gaps
    halves.lower[2 * cut + 1, inputs] += gaps
    was_cut = divisible.any(axis=1) | at_neuron
    return halves if was_cut.all() else halves.take(was_cut.repeat(2)), was_cut


def _cut(lower: Floats, upper: Floats, parents: Indices, columns: Indices, at: Floats) -> None:
    upper[2 * parents, columns] = lower[2 * parents + 1, columns] = at


def _cut_neurons(chords: Chords, ranges: Ranges, effects: list[Floats], halves: Boxes) -> Mask:
    """Cut each box that has an unstable neuron at the one whose gap costs the most."""
    count = len(halves) // 2
    best, layers, neurons = np.full(count, -1.0), np.zeros(count, int), np.zeros(count, np.intp)
    for number, layer in enumerate(chords.network.layers):
        candidates = unstable(layer, ranges) if kinks_of(layer) else None
        if candidates is not None:
            loss = np.nan_to_num(_loss(chords, ranges, effects, number))
            scores = np.where(candidates, np.maximum(loss, -TANGENT_WEIGHT * loss), -1)
            better = scores.max(axis=1) > best
            layers[better], neurons[better] = number, scores[better].argmax(axis=1)
            best = np.maximum(best, scores.max(axis=1))
    for number in set(layers[best >= 0].tolist()):
        layer, parents = chords.network.layers[number], np.flatnonzero(layers == number)
        lower, upper = halves.ranges[layer.sources[0]]
        kinks = np.array(kinks_of(layer), float)
        first_above = np.searchsorted(kinks, lower[2 * parents, neurons[parents]], side="right")
        _cut(lower, upper, parents, neurons[parents], kinks[first_above])
    halves.assumed[np.repeat(best >= 0, 2)] = True
    return best >= 0


def _loss(chords: Chords, ranges: Ranges, effects: list[Floats], number: int) -> Floats:
    """Each neuron's gap times its effect, positive where a lower bound must use the chord."""
    layer = chords.network.layers[number]
    assert isinstance(layer, Elementwise | Pool | InnerProduct)
    return -effects[number] * gap(layer, ranges, chords.slopes[number])


def _blame(chords: Chords, ranges: Ranges, effects: list[Floats], steps: Floats) -> Floats:
    """[inputs, B]: each neuron's loss, shared out by what widens its operand.

    An input widens it directly by its move along the chords. The rest of the width comes from
    earlier gaps, and so goes to the inputs that are to blame for those.
    """
    moves, blame = chords.forward(steps), np.zeros(steps.shape[:2])
    for number in chords.slopes:
        layer, loss = chords.network.layers[number], np.abs(_loss(chords, ranges, effects, number))
        for operand in layer.sources if isinstance(layer, Elementwise) else (number,):
            direct = np.abs(moves[operand])
            explained = direct.sum(axis=0)
            lower, upper = ranges(operand)
            width = np.maximum(upper - lower, explained) + 1e-300
            inherited = (loss * (1 - explained / width)).sum(axis=1)
            blame += inherited * (blame / (blame.sum(axis=0) + 1e-300))
            blame += np.einsum("kbj,bj->kb", direct, loss / width)
    return blame
