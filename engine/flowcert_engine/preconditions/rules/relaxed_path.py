"""A relaxed activation path: linear rows on the inputs, under which the outputs are bounded.

For a neuron z and slopes a and b from 0 to 1, a z <= relu(z) = b z + gap, where the gap is
max(-b z, (1 - b) z) and never negative. A small group of neurons shares a budget t, which is any
affine function of the inputs. With weights k > 0, it is asked that

    sum of k_j gap_j <= t(x),

which is one linear condition on the z_j for each way to choose their states. Where these hold,
sum of c_j gap_j <= max(c_j / k_j) t(x) for any c >= 0. So back-substitution can pass the group, and
turns later groups' conditions and the outputs into rows on the inputs. By induction over the
layers, an input that meets all the rows keeps every budget, and so bounds the outputs.

DeepTBFV's path is the case t = 0 with a = b = 1 or 0, which holds each neuron in one state. For a
single neuron, a constant t gives the chord over a range of z. A t that depends on x lets inputs
that are far from breaking the postcondition switch more neurons, and a shared one lets a neuron
use what the others leave.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.graph import Affine, Elementwise, Network
from flowcert_engine.numerics.rounding import TINY, gamma, inflate


class Envelope(NamedTuple):
    """For one ReLU layer: a for each row and neuron, b and k for each neuron, and t for each group,
    as its coefficients and then its constant."""

    lower_slopes: Floats
    upper_slopes: Floats
    weights: Floats
    budgets: Floats


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of one ReLU layer. In `members`, a short one repeats its first neuron.

    Its conditions are the path's `rows`. Each belongs to the group in `owners`, whose neurons are
    marked `inside`, and takes those marked `active` to be so.
    """

    members: Indices
    rows: Indices
    owners: Indices
    inside: Mask
    active: Mask

    @classmethod
    def of(cls, groups: Sequence[Sequence[int]], first_row: int) -> "Groups":
        size, widest = sum(map(len, groups)), max(map(len, groups))
        choices = [(g, s) for g, own in enumerate(groups) for s in product((0, 1), repeat=len(own))]
        inside, active = np.zeros((2, len(choices), size), bool)
        for row, (group, states) in enumerate(choices):
            inside[row, groups[group]], active[row, groups[group]] = True, states
        members = np.array([[*own, *[own[0]] * (widest - len(own))] for own in groups])
        owners = np.array([group for group, _ in choices])
        return cls(members, first_row + np.arange(len(choices)), owners, inside, active)


@dataclass(frozen=True, eq=False)
class Substitution:
    """The conditions `rows @ (x, 1) <= 0`: first the outputs', and then the groups'.

    A group's are `needed` only if a needed row spends its budget, and the others are zero. By
    layer, `coefficients` has what each row puts on each neuron, and `spent` on each budget.
    """

    rows: Floats
    needed: Mask
    coefficients: list[Floats]
    spent: dict[int, Floats]


def relu_layers(network: Network) -> dict[int, int]:
    """Each ReLU layer's number, and that of the layer that it reads."""
    for layer in network.layers[1:]:
        if not isinstance(layer, Affine | Elementwise) or layer.operator not in ("Affine", "Relu"):
            raise ValueError(f"{layer.name} is neither Affine nor Relu")
    layers = enumerate(network.layers)
    return {number: each.sources[0] for number, each in layers if isinstance(each, Elementwise)}


class RelaxedPath:
    """For a network of `Affine` and `Relu` layers, whose `outputs` must stay below their `limits`.

    `partitions` divides each ReLU layer's neurons into groups.
    """

    def __init__(
        self,
        network: Network,
        outputs: Indices,
        limits: Floats,
        partitions: dict[int, list[list[int]]],
    ) -> None:
        self.network, self.outputs, self.size = network, outputs, len(outputs)
        self._limits = limits
        self.groups: dict[int, Groups] = {}
        for number in relu_layers(network):
            if sorted(i for own in partitions[number] for i in own) != [
                *range(network.layers[number].size)
            ]:
                raise ValueError("each neuron must be in one group")
            self.groups[number] = Groups.of(partitions[number], self.size)
            self.size += len(self.groups[number].rows)

    def substitute(self, envelopes: dict[int, Envelope]) -> Substitution:
        layers, needed = self.network.layers, np.arange(self.size) < len(self.outputs)
        on, spent = [np.zeros((self.size, layer.size)) for layer in layers], {}
        on[-1][needed, self.outputs] = 1
        rows = np.zeros((self.size, layers[0].size + 1))
        rows[needed, -1] = -self._limits
        for number in range(len(layers) - 1, 0, -1):
            layer, own = layers[number], on[number]
            if isinstance(layer, Affine):
                rows[:, -1] += own @ layer.bias
                for term in layer.terms:
                    on[term.source] += term.weights.apply_transposed(own)
                continue
            groups, source = self.groups[number], on[layer.sources[0]]
            lower, upper, weights, budgets = envelopes[number]
            source += own * np.where(own > 0, upper, lower)
            spent[number] = (own / weights)[:, groups.members].max(axis=2, initial=0)
            rows += spent[number] @ budgets
            used = np.asarray((own > 0)[:, groups.members].any(axis=(0, 2)))[groups.owners]
            asked = groups.rows[used]
            source[asked] = (groups.inside * weights * (groups.active - upper))[used]
            rows[asked], needed[asked] = -budgets[groups.owners[used]], True
        rows[:, :-1] += on[0]
        return Substitution(rows, needed, on, spent)

    def gradient(
        self, envelopes: dict[int, Envelope], found: Substitution, points: Floats
    ) -> dict[int, Envelope]:
        """Of the sum of `rows[r] @ points[r]`, where a point's last entry multiplies constants.

        Each point goes forward through the lines that its row used. A parameter's share is then the
        row's coefficient on the neuron times the derivative of that line.
        """
        values, gradients = [points[:, :-1]], {}
        for number, layer in enumerate(self.network.layers[1:], 1):
            if isinstance(layer, Affine):
                parts = (term.weights.apply(values[term.source]) for term in layer.terms)
                values.append(sum(parts, np.outer(points[:, -1], layer.bias)))
                continue
            groups, own, z = (
                self.groups[number],
                found.coefficients[number],
                values[layer.sources[0]],
            )
            lower, upper, weights, budgets = envelopes[number]
            # Of a group, only the neuron that attains the maximum is charged the budget.
            places = (own / weights)[:, groups.members].argmax(axis=2)
            charged, gaps = groups.members[np.arange(len(budgets)), places], np.zeros_like(z)
            np.put_along_axis(gaps, charged, points @ budgets.T / weights[charged], axis=1)
            values.append(np.where(own > 0, upper * z + gaps, lower * z))
            above, asked = np.maximum(own, 0), found.needed[groups.rows, None]
            seeds = asked * groups.inside * z[groups.rows]
            of_budgets = found.spent[number].T @ points
            np.subtract.at(of_budgets, groups.owners, asked * points[groups.rows])
            gradients[number] = Envelope(
                np.minimum(own, 0) * z,
                (above * z).sum(axis=0) - seeds.sum(axis=0) * weights,
                (seeds * (groups.active - upper)).sum(axis=0)
                - (above * gaps).sum(axis=0) / weights,
                of_budgets,
            )
        return gradients

    def proved_rows(
        self, envelopes: dict[int, Envelope], magnitude: Floats
    ) -> tuple[Floats, Floats]:
        """Rows and their errors. Where |x| <= magnitude and `rows @ (x, 1) + errors <= 0`, the
        outputs are below their limits, over the reals and with the model's true weights.

        Each step replaces c . layer by a rounded substitute. Every product and every sum that it
        enters is off by at most gamma times the magnitudes, so the row moves by at most the sum of
        |c| . allowance over the layers, and likewise over the budgets.
        """
        for lower, upper, weights, _ in envelopes.values():
            slopes = np.append(lower, upper)
            if not (((slopes >= 0) & (slopes <= 1)).all() and (weights > 0).all()):
                raise ValueError("a slope or a weight is out of range")
        found, layers = self.substitute(envelopes), self.network.layers
        terms = [term for layer in layers if isinstance(layer, Affine) for term in layer.terms]
        steps = sum(each.size + 8 for each in layers) + sum(t.weights.values.size for t in terms)
        sizes, errors = [magnitude], gamma(steps) * (np.abs(found.coefficients[0]) @ magnitude)
        errors[: len(self.outputs)] += gamma(steps) * np.abs(self._limits)
        for number, layer in enumerate(layers[1:], 1):
            if isinstance(layer, Affine):
                size, doubt = _affine_size(layer, sizes)
            else:
                size, doubt = sizes[layer.sources[0]], np.zeros(layer.size)
                groups = self.groups[number]
                reach = np.abs(envelopes[number].budgets) @ np.append(magnitude, 1)
                errors += gamma(steps) * (found.spent[number] @ reach) + TINY * reach.sum()
                errors[groups.rows] += gamma(steps) * reach[groups.owners]
            sizes.append(inflate(size, steps))
            errors += np.abs(found.coefficients[number]) @ (2 * gamma(steps) * size + doubt)
        errors = inflate(errors + TINY * sum(size.sum() for size in sizes), steps)
        return found.rows[found.needed], errors[found.needed]


def _affine_size(layer: Affine, sizes: list[Floats]) -> tuple[Floats, Floats]:
    """Bounds on the sum of its terms' magnitudes, and on what its rounded weights can change."""
    size = np.abs(layer.bias)
    doubt = np.zeros(layer.size) if layer.bias_error is None else layer.bias_error
    for term in layer.terms:
        source = sizes[term.source][None]
        size = size + term.weights.absolute().apply(source)[0]
        doubt = doubt + (0 if term.error is None else term.error.apply(source)[0])
    return size + doubt, doubt
