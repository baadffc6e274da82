"""Why some bounds of one layer are short of the truth, in each way that a shape can give a bound.

An objective is a neuron or its negation, bounded from below.

Lines. Back-substitution gives each earlier neuron y a coefficient c, and replaces y by its lower
line where c > 0 and by its upper line otherwise. So at any input x, with every neuron at its true
value,

    objective(x) = linear(x) + sum of c * (y - line)

and no term of the sum is negative. At the corner where `linear` is least, it is the bound, and the
terms are exactly what each neuron's line lost.

Noise symbols. A zonotope's bound gives away |coefficient| for each symbol that a rule has added.

Ranges. Interval arithmetic inherits the slack in its operands' ranges. What else it loses, by
taking the operands for independent, is the rule's own.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_array

from flowcert_engine.arrays import Floats
from flowcert_engine.network.evaluate import layer_values
from flowcert_engine.network.graph import Affine
from flowcert_engine.network.local import operands_of
from flowcert_engine.plan.plan import Range
from flowcert_engine.precision.reach import image, up_to
from flowcert_engine.precision.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Slack:
    """The `bound` on each objective, and the parts of its slack, each [objectives, size], by layer.

    `relaxed` was lost in the relaxations of neurons. `inherited` was in the lower and in the upper
    bounds of neurons already. `own` is the rest, for each objective.
    """

    bound: Floats
    own: Floats
    relaxed: dict[int, Floats] = field(default_factory=dict)
    inherited: dict[int, Range] = field(default_factory=dict)

    def total(self) -> Floats:
        parts = [*self.relaxed.values(), *(x for pair in self.inherited.values() for x in pair)]
        return sum((each.sum(axis=1) for each in parts), self.own)


def least(weights: Floats, ends: Range) -> Floats:
    found: Floats = np.maximum(weights, 0) @ ends[0] + np.minimum(weights, 0) @ ends[1]
    return found


def by_lines(state: Snapshot, layer: int, weights: Floats) -> Slack | None:
    lines = {k: pair for k in range(1, layer + 1) if (pair := state.lines(k))}
    if len(lines) < layer:
        return None
    coefficients, bound = {layer: weights}, np.zeros(len(weights))
    for number in range(layer, 0, -1):
        if (c := coefficients.get(number)) is None:
            continue
        below, above = lines[number]
        parts = [(below, c)] if below is above else [(below, c.clip(0)), (above, c.clip(None, 0))]
        for line, part in parts:
            bound += part @ line.constant
            for source, matrix in line.matrices.items():
                coefficients[source] = coefficients.get(source, 0) + part @ matrix
    inputs = coefficients.pop(0, np.zeros((len(weights), state.network.input_size)))
    lower, upper = state.ranges[0]
    corners = np.where(inputs == 0, lower / 2 + upper / 2, np.where(inputs > 0, lower, upper))
    values = layer_values(up_to(state.network, layer), corners)
    relaxed = {
        k: c * (values[k] - np.where(c > 0, lines[k][0].at(values), lines[k][1].at(values)))
        for k, c in coefficients.items()
        if lines[k][0] is not lines[k][1]
    }
    relaxed = {k: each.clip(0) for k, each in relaxed.items()}
    return Slack(bound + least(inputs, (lower, upper)), np.zeros(len(weights)), relaxed)


def by_symbols(state: Snapshot, layer: int, weights: Floats) -> Slack | None:
    if state.enclosure is None:
        return None
    forms = state.linear(layer, state.enclosure).take(np.abs(weights).argmax(axis=1))
    bound, relaxed = weights.sum(axis=1) * forms.constant, dict[int, Floats]()
    for source in forms.form.blocks:
        sizes, origin = np.abs(forms.matrix(source).toarray()), state.origins[source]
        bound = bound - sizes.sum(axis=1)
        if origin:
            relaxed[origin] = relaxed.get(origin, 0) + _by_neuron(sizes, state, origin)
    return Slack(bound, np.zeros(len(weights)), relaxed)


def _by_neuron(sizes: Floats, state: Snapshot, layer: int) -> Floats:
    """A group has a symbol for each neuron, unless only some neurons or a list's items made it."""
    count = state.network.layers[layer].size
    even = sizes.sum(axis=1, keepdims=True) / count
    return sizes if sizes.shape[1] == count else even.repeat(count, axis=1)


def by_ranges(state: Snapshot, layer: int, weights: Floats, inner: list[Range]) -> Slack:
    """`inner` has about the true ranges."""
    own, outer = state.network.layers[layer], state.ranges
    if isinstance(own, Affine):
        pulls = {term.source: term.weights.apply_transposed(weights) for term in own.terms}
        bound, ideal = (
            sum((least(c, ends[k]) for k, c in pulls.items()), weights @ own.bias)
            for ends in (outer, inner)
        )
        inherited = {
            k: (
                c.clip(0) * (inner[k][0] - outer[k][0]),
                c.clip(None, 0) * (inner[k][1] - outer[k][1]),
            )
            for k, c in pulls.items()
        }
    else:
        bound, ideal = (least(weights, image(own, ends)) for ends in (outer, inner))
        inherited = passed_on(
            state, layer, np.abs(weights) * (ideal - bound).clip(0)[:, None], inner
        )
    return Slack(bound, (least(weights, inner[layer]) - ideal).clip(0), inherited=inherited)


def passed_on(state: Snapshot, layer: int, amounts: Floats, inner: list[Range]) -> dict[int, Range]:
    """Each neuron's amounts [rows, size], shared among its operands' bounds by their slack."""
    groups, outer = operands_of(state.network.layers[layer]), state.ranges
    slacks = [
        [np.abs(inner[k][side] - outer[k][side])[places] for side in (0, 1)] for k, places in groups
    ]
    total = sum(each.sum(axis=0) for pair in slacks for each in pair)
    found: dict[int, Range] = {}
    for (source, places), pair in zip(groups, slacks, strict=True):
        cells = np.tile(np.arange(places.shape[1]), len(places)), places.ravel()
        shape = places.shape[1], len(outer[source][0])
        lower, upper = (
            amounts @ csr_array(((each / (total + 1e-300)).ravel(), cells), shape) + earlier
            for each, earlier in zip(pair, found.get(source, (0, 0)), strict=True)
        )
        found[source] = lower, upper
    return found
