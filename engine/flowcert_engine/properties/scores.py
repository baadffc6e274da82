"""Rows on probabilities, restated on the scores before a final Sigmoid or Softmax.

Both keep order, so a comparison or a threshold needs no relaxation of them:

    sigmoid(z) <= t    is    z <= log(t / (1 - t))
    softmax(z)_i <= t  is    1 / t - 1 <= odds_i, the sum of exp(z_j - z_i) over the other j
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from flowcert_engine.network.graph import Network
from flowcert_engine.network.heads import scores_and, sigmoid_neurons
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.properties.property import Property, Row

# Far more than the relative error of `math.log`.
LOG_ERROR = 2.0**-46
TRUE, FALSE = Row({}, {}, Fraction(0)), Row({}, {}, Fraction(-1))


@dataclass(frozen=True)
class Extras:
    """The outputs whose odds, and then those whose own values, follow the scores."""

    odds: tuple[int, ...] = ()
    values: tuple[int, ...] = ()

    def network(self, network: Network) -> Network:
        return scores_and(network, self.odds, self.values)


def row_on_scores(network: Network, row: Row, *, inward: bool = True) -> Row | None:
    """The row on the outputs of `heads.on_scores(network)`, or None if it is not linear in them.

    A logit is irrational. Rounded `inward`, the result implies the row, and else the row implies it.
    """
    return _Heads(network).on_scores(row, inward)


def restated(property: Property, network: Network) -> tuple[Property, Extras | None]:
    """For the network that the extras make, or as it is if there are none.

    The unsafe set can only grow, by a rounding. Each changed row keeps the one that was `stated`.
    """
    heads = _Heads(network)
    if not heads.of_output:
        return property, None
    rows = {id(row): row for each in property.regions for case in each.cases for row in case}
    direct = {key: heads.on_scores(row, inward=False) for key, row in rows.items()}
    others = [rows[key] for key, row in direct.items() if row is None]
    if all(row is None or row is rows[key] for key, row in direct.items()) and not (
        others and network.softmax
    ):
        return property, None
    extras = Extras(
        _sorted(j for row in others if heads.is_threshold(row) for j in row.outputs),
        _sorted(j for row in others if not heads.is_threshold(row) for j in heads.touched(row)),
    )
    new = {key: direct[key] or heads.on_extras(row, extras) for key, row in rows.items()}
    regions = tuple(
        replace(each, cases=tuple(tuple(new[id(row)] for row in case) for case in each.cases))
        for each in property.regions
    )
    size = network.output_size + len(extras.odds) + len(extras.values)
    return Property(property.input_size, size, regions), extras


def _sorted(outputs: Iterable[int]) -> tuple[int, ...]:
    return tuple(sorted(set(outputs)))


class _Heads:
    def __init__(self, network: Network) -> None:
        self.size = network.output_size
        curved = [h for h in network.heads if h.is_softmax or h.final is Final.SIGMOID]
        self.of_output: dict[int, Head] = {j: head for head in curved for j in head.outputs}
        self.neurons = sigmoid_neurons(network)

    def touched(self, row: Row) -> list[int]:
        return [j for j in row.outputs if j in self.of_output]

    def is_threshold(self, row: Row) -> bool:
        """On one probability of a Softmax."""
        if row.inputs or len(row.outputs) != 1 or not all(row.outputs.values()):
            return False
        return self.of_output[min(row.outputs)].final is Final.SOFTMAX

    def on_scores(self, row: Row, inward: bool) -> Row | None:
        heads = {self.of_output.get(j) for j in row.outputs}
        if heads <= {None}:
            return row
        head = next(iter(heads))
        if row.inputs or head is None or len(heads) > 1:
            return None
        if single := self._one_sigmoid(row, head):
            return _below_logit(row, *single, inward)
        compares = len(row.outputs) == 2 and sum(row.outputs.values()) == row.bound == 0
        if not compares:
            return None
        return row if head.is_softmax else replace(row, stated=row)

    def _one_sigmoid(self, row: Row, head: Head) -> tuple[dict[int, Fraction], Fraction, Fraction] | None:
        """The row as c sigmoid(s) <= b: the score s, c and b. The other class has 1 - sigmoid(s)."""
        first, one = min(row.outputs), Fraction(1)
        if head.final is Final.SIGMOID:
            if len({self.neurons[j][0] for j in row.outputs}) > 1:
                return None
            score = {first: one}
            opposed = [j for j in row.outputs if self.neurons[j] != self.neurons[first]]
        elif head.final is Final.SOFTMAX and head.size == 2 and (sum(row.outputs.values()) or row.bound):
            other = sum(head.outputs) - first
            score, opposed = {first: one, other: -one}, [j for j in row.outputs if j != first]
        else:
            return None
        rest = sum((row.outputs[j] for j in opposed), Fraction(0))
        return score, sum(row.outputs.values()) - 2 * rest, row.bound - rest

    def on_extras(self, row: Row, extras: Extras) -> Row:
        if not self.is_threshold(row):
            start = self.size + len(extras.odds)
            places = {j: start + extras.values.index(j) for j in self.touched(row)}
            outputs = {places.get(j, j): c for j, c in row.outputs.items()}
            return replace(row, outputs=outputs, stated=row)
        ((j, c),) = row.outputs.items()
        if fixed := _whatever_probability(row, c, row.bound):
            return fixed
        sign, limit = (-1 if c > 0 else 1), c / row.bound - 1
        odds = {self.size + extras.odds.index(j): Fraction(sign)}
        return Row({}, odds, sign * limit, row.strict, row, partial(_by_odds, float(c), float(limit)))


def _whatever_probability(row: Row, c: Fraction, bound: Fraction) -> Row | None:
    """For c p <= bound, if that is decided by 0 < p < 1 alone."""
    if not c:
        return replace(TRUE if bound > 0 or (bound == 0 and not row.strict) else FALSE, stated=row)
    if min(c, 0) < bound < max(c, 0):
        return None
    return replace(TRUE if bound >= max(c, 0) else FALSE, stated=row)


def _below_logit(row: Row, score: dict[int, Fraction], c: Fraction, bound: Fraction, inward: bool) -> Row:
    if fixed := _whatever_probability(row, c, bound):
        return fixed
    if c < 0:  # sigmoid(s) = 1 - sigmoid(-s)
        score, c, bound = {j: -each for j, each in score.items()}, -c, bound - c
    odds = bound / (c - bound)
    above, below = math.log(odds.numerator), math.log(odds.denominator)
    logit = Fraction(above - below + (-1 if inward else 1) * LOG_ERROR * (above + below))
    return Row({}, score, logit, row.strict, row, partial(_by_logit, float(c), float(logit)))


def _by_logit(c: float, logit: float, excess: float) -> float:
    return c * (math.tanh((logit + excess) / 2) - math.tanh(logit / 2)) / 2


def _by_odds(c: float, limit: float, excess: float) -> float:
    odds = max(limit - excess if c > 0 else limit + excess, 0)
    return c / (1 + odds) - c / (1 + limit)
