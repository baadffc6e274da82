"""Rows on probabilities, restated on the scores before a final Sigmoid or Softmax.

Both keep order, so a comparison or a threshold needs no relaxation of them:

    sigmoid(z) <= t                      is    z <= log(t / (1 - t))
    softmax(z)_i <= k softmax(z)_j       is    z_i - z_j <= log(k)
    softmax(z)_i <= t                    is    1 / t - 1 <= odds_i

where odds_i is the sum of exp(z_j - z_i) over the other j. A logarithm is rounded so that the new
row is true wherever the stated one is. Rows describe what is unsafe, so that errs on the safe side.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import product

from flowcert_engine.network.graph import Network
from flowcert_engine.network.heads import scores_and, sigmoid_neurons
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.numerics.rationals import round_down
from flowcert_engine.properties.condition import Clauses, Condition
from flowcert_engine.properties.property import Origin, Property, Row
from flowcert_language.errors import InputError

# Far more than the relative error of `math.log`.
LOG_ERROR = 2.0**-46
MOST_CASES = 4096
ONE = Fraction(1)

Terms = dict[int, Fraction]


@dataclass(frozen=True)
class Extras:
    """The outputs whose odds, and then those whose own values, follow the scores."""

    odds: tuple[int, ...] = ()
    values: tuple[int, ...] = ()

    def network(self, network: Network) -> Network:
        return scores_and(network, self.odds, self.values)


def restated(property: Property, network: Network) -> tuple[Property, Extras | None]:
    """For the network that the extras make, or as it is if there are none."""
    heads = _Heads(network)
    if not heads.of_output:
        return property, None
    rows = {id(row): row for each in property.regions for case in each.cases for row in case}
    direct = {key: heads.on_scores(row) for key, row in rows.items()}
    others = [rows[key] for key, row in direct.items() if row is None]
    is_changed = any(row not in (None, rows[key]) for key, row in direct.items())
    if not is_changed and not (others and network.softmax):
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


def linear_cases(cases: Clauses, network: Network) -> tuple[Clauses, bool]:
    """Cases on the outputs of `heads.on_scores(network)` that cover these, and whether they widen.

    A threshold on one of three or more probabilities is not linear in the scores, and is widened.
    """
    heads, found, is_wider = _Heads(network), list[tuple[Row, ...]](), False
    for case in cases:
        direct = [heads.on_scores(row) for row in case]
        is_wider = is_wider or None in direct
        pairs = zip(direct, case, strict=True)
        options = [[(new,)] if new else heads.by_ratios(row) for new, row in pairs]
        if math.prod(map(len, options)) > MOST_CASES:
            raise InputError(
                f"The thresholds on probabilities make over {MOST_CASES:,} cases. Use fewer."
            )
        found += [sum(choice, ()) for choice in product(*options)]
    return tuple(found), is_wider


def condition_on_scores(condition: Condition, network: Network) -> Condition:
    """One that implies it. Where that asks for more than a rounding, its text says so."""
    cases, is_stronger = linear_cases(condition.unsafe_cases(), network)
    note = ", by a lead over the other scores that is enough alone" * is_stronger
    return Condition(tuple(tuple(~row for row in case) for case in cases), condition.text + note)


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
        if row.inputs or len(row.outputs) != 1:
            return False
        return self.of_output[min(row.outputs)].final is Final.SOFTMAX

    def on_scores(self, row: Row) -> Row | None:
        """None if the row is not linear in the scores."""
        heads = {self.of_output.get(j) for j in row.outputs}
        if heads <= {None}:
            return row
        head = next(iter(heads))
        if row.inputs or head is None or len(heads) > 1:
            return None
        compares = len(row.outputs) == 2 and sum(row.outputs.values()) == row.bound == 0
        if compares and head.is_softmax:
            return row
        if single := self._one_sigmoid(row, head):
            return _below_logit(row, *single)
        if compares:
            return replace(row, origin=Origin(row))
        if self.is_threshold(row):
            return _whatever_probability(row, row.outputs[min(row.outputs)], row.bound)
        return self._ratio(row, head)

    def _one_sigmoid(self, row: Row, head: Head) -> tuple[Terms, Fraction, Fraction] | None:
        """The row as c sigmoid(s) <= b: the score s, c and b. The other class has 1 - that."""
        first = min(row.outputs)
        if head.final is Final.SIGMOID and len({self.neurons[j][0] for j in row.outputs}) == 1:
            score = {first: ONE}
            opposed = [j for j in row.outputs if self.neurons[j] != self.neurons[first]]
        elif head.final is Final.SOFTMAX and head.size == 2:
            score = {first: ONE, sum(head.outputs) - first: -ONE}
            opposed = [j for j in row.outputs if j != first]
        else:
            return None
        rest = sum((row.outputs[j] for j in opposed), Fraction(0))
        return score, sum(row.outputs.values()) - 2 * rest, row.bound - rest

    def _ratio(self, row: Row, head: Head) -> Row | None:
        """For a p_i <= b p_j, or for a difference of their logarithms."""
        if len(row.outputs) != 2:
            return None
        (j, b), (i, a) = sorted(row.outputs.items(), key=lambda term: term[1])
        if head.final is Final.LOG_SOFTMAX and a + b == 0:
            return replace(row, origin=Origin(row))
        if head.final is not Final.SOFTMAX or row.bound or not b < 0 < a:
            return None
        return Row({}, {i: ONE, j: -ONE}, _log_above(-b / a), row.strict, origin=Origin(row))

    def by_ratios(self, row: Row) -> list[tuple[Row, ...]]:
        """Cases that cover a threshold t on p_i, whose n rivals sum to 1 - p_i.

        With k = t / (1 - t): p_i >= t needs p_i >= k p_j for all j, and p_i <= t needs
        p_i <= n k p_j for some j.
        """
        if not self.is_threshold(row):
            raise InputError(
                "The model ends in probabilities, and this job works on the scores before them. "
                "Compare one probability with another or with a number, as in Y_0 > 0.9."
            )
        ((i, c),) = row.outputs.items()
        head, k = self.of_output[i], row.bound / (c - row.bound)
        rivals = [j for j in head.outputs if j != i]
        sides = ({i: ONE, j: -k * len(rivals)} if c > 0 else {i: -ONE, j: k} for j in rivals)
        ratios = (self._ratio(Row({}, side, Fraction(0), row.strict), head) for side in sides)
        rows = tuple(filter(None, ratios))
        return [(each,) for each in rows] if c > 0 else [rows]

    def on_extras(self, row: Row, extras: Extras) -> Row:
        if not self.is_threshold(row):
            start = self.size + len(extras.odds)
            places = {j: start + extras.values.index(j) for j in self.touched(row)}
            outputs = {places.get(j, j): c for j, c in row.outputs.items()}
            return replace(row, outputs=outputs, origin=Origin(row))
        ((j, c),) = row.outputs.items()
        sign, limit = (-ONE if c > 0 else ONE), c / row.bound - 1
        origin = Origin(row, partial(_by_odds, c, limit))
        odds = {self.size + extras.odds.index(j): sign}
        return Row({}, odds, sign * limit, row.strict, origin=origin)


def _whatever_probability(row: Row, c: Fraction, bound: Fraction) -> Row | None:
    """For c p <= bound, if that is decided by 0 < p < 1 alone. It is then a row of no variable."""
    least, most = sorted((c, Fraction(0)))
    if least < bound < most:
        return None
    is_true = bound >= most
    slack = bound - (most if is_true else least)
    return Row({}, {}, slack, row.strict if c == 0 else not is_true, origin=Origin(row))


def _log_above(ratio: Fraction) -> Fraction:
    above, below = math.log(ratio.numerator), math.log(ratio.denominator)
    return Fraction(above - below + LOG_ERROR * (above + below))


def _below_logit(row: Row, score: Terms, c: Fraction, bound: Fraction) -> Row:
    if fixed := _whatever_probability(row, c, bound):
        return fixed
    if c < 0:  # sigmoid(s) = 1 - sigmoid(-s)
        score, c, bound = {j: -each for j, each in score.items()}, -c, bound - c
    logit = _log_above(bound / (c - bound))
    return Row({}, score, logit, row.strict, origin=Origin(row, partial(_by_logit, c, logit)))


def _by_logit(c: Fraction, logit: Fraction, excess: float) -> float:
    return round_down(c) * (math.tanh((logit + excess) / 2) - math.tanh(logit / 2)) / 2


def _by_odds(c: Fraction, limit: Fraction, excess: float) -> float:
    start = round_down(limit)
    odds = max(start - excess if c > 0 else start + excess, 0)
    return round_down(c) * (1 / (1 + odds) - 1 / (1 + start))
