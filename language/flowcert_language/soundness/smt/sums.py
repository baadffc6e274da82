"""Sums of any length: how they tie to expressions, and the lemmas that might relate them.

If a_1 f_1(i) + ... + a_k f_k(i) >= 0 at every index i, and no a_j depends on i, then the same holds
of the sums of the f_j. So one query about a generic term settles a lemma for every fan-in.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, islice, product

from flowcert_language.soundness.smt.facts import witness
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.general import generic_term
from flowcert_language.soundness.symbolic.terms import MINUS_ONE, ONE, TRUE, ZERO, Sort, Term

MAX_CASES = 16
MAX_GROUP = 8  # of sums whose triples are tried

Valuation = Callable[[Term], Term]  # a number for each variable


@dataclass(frozen=True)
class Lemma:
    """Given `hypothesis`, the sums times their factors add up to zero or, if `strict`, more."""

    factors: tuple[tuple[Term, Term], ...]
    hypothesis: Term = TRUE
    strict: bool = False

    @classmethod
    def of(cls, factors: Mapping[Term, Term], hypothesis: Term = TRUE) -> "Lemma":
        ordered = sorted(factors.items(), key=lambda pair: pair[0].key)
        return cls(tuple((each, k) for each, k in ordered if k != ZERO), hypothesis)

    @property
    def totals(self) -> tuple[Term, ...]:
        return tuple(each for each, _ in self.factors)

    @property
    def is_plain(self) -> bool:
        """Whether it relates several sums, and none of them is over a selection."""
        return len(self.factors) > 1 and all(each.args[1] == TRUE for each, _ in self.factors)

    def stated(self, summands: Mapping[Term, Term] | None = None) -> Term:
        """The lemma itself, or its instance at one index."""
        whole = self._combined(summands)
        return self.hypothesis >> (whole > ZERO if self.strict else whole >= ZERO)

    def share(self, index: Term) -> Term:
        """No term is negative, so the whole is at least the term at any index."""
        term = self._combined({each: summand(each, index) for each, _ in self.factors})
        return (self.hypothesis & t.inside(index)) >> (term <= self._combined(None))

    def _combined(self, summands: Mapping[Term, Term] | None) -> Term:
        return t.add(*(k * (summands[each] if summands else each) for each, k in self.factors))


@dataclass(frozen=True)
class CauchySchwarz:
    """s * s <= a * b, with a and b not negative.

    Those triples form a convex cone, so this too holds of the sums if it holds at every index.
    """

    totals: tuple[Term, Term, Term]

    def stated(self, summands: Mapping[Term, Term] | None = None) -> Term:
        s, a, b = (summands[each] if summands else each for each in self.totals)
        return (a >= ZERO) & (b >= ZERO) & (s * s <= a * b)


def norm_lemmas(sums: Sequence[Term], formulas: Sequence[Term]) -> list[CauchySchwarz]:
    """For each two sums that the formulas multiply or take a root of, and each third."""
    squares: set[Term] = set()
    for term in t.subterms(formulas, lambda each: each.op in (*t.ARITHMETIC, "/", "sqrt")):
        if term.op in ("sqrt", "*"):
            held = [set(t.leaves([each])).intersection(sums) for each in term.args]
            if term.op == "sqrt" or sum(map(bool, held)) > 1:
                squares.update(*held)
    pairs = combinations([each for each in sums if each in squares], 2)
    return [CauchySchwarz((s, *pair)) for pair in pairs for s in sums if s not in pair][:MAX_CASES]


def summand(total: Term, index: Term) -> Term:
    member, body = t.instance(total, index)
    return t.choose(member, body, ZERO)


def any_index(domain: Term, depth: int = 0) -> Term:
    """An index that is bound again at once, or that only one nesting level of lemmas uses."""
    return t.index_of(domain, f"generic {depth}")


def merged_sum(domain: Term, valuation: Valuation) -> Term:
    """An expression's terms, with a number put for each variable, summed after merging."""
    index = any_index(domain, -1)
    variable, coefficient = generic_term(index)
    return t.total(index, TRUE, coefficient * valuation(variable))


def written_sum(
    packed: Term, valuation: Valuation, name: str | None = None, depth: int = -1
) -> Term:
    """The same sum before merging, which does not change it. `name` is None for actual values."""
    summands = []
    for part, coefficient in v.unpack(packed):
        if part.sort is not Sort.OTHER:
            number = valuation(part)
        elif name is None:
            whole = v.block(part)
            number = part.args[1] if part.op == "summed" else whole.value - whole.constant
        elif part.op == "summed":
            index = any_index(part.args[0].args[0], depth)
            member, inner = t.instance(part.args[0], index)
            number = t.total(index, member, written_sum(inner, valuation, name, depth - 1))
        else:
            number = t.unknown(f"[{name}] throughout", part)
        summands.append(coefficient * number)
    return t.add(*summands)


def mean_facts(total: Term, count: Term) -> Term:
    """Some term is at most the mean, and some term is at least the mean."""
    mean, facts = t.divide(total, count), []
    for sign in (ONE, MINUS_ONE):
        index = witness(total, sign)
        member, body = t.instance(total, index)
        facts += [t.inside(index), member, sign * body <= sign * mean]
    return t.choose(count > ZERO, t.all_of(facts), t.equal(total, ZERO))


def only_member(total: Term, count: Term) -> Term:
    """A sum of one term is that term."""
    return t.equal(count, ONE) >> t.equal(total, t.instance(total, witness(count))[1])


def second_member(count: Term) -> Term:
    """A count of two or more has a member besides its witness."""
    index = witness(count, ONE, ONE)
    member = t.inside(index) & t.instance(count, index)[0]
    return (count <= ONE) | (member & ~t.same(witness(count), index))


def comparisons(sums: Sequence[Term], only_with: Term | None = None) -> list[Lemma]:
    return [
        Lemma.of({a: sign, b: -sign})
        for a, b in combinations(sums, 2)
        if only_with in (None, a, b)
        for sign in (ONE, MINUS_ONE)
    ]


def further_lemmas(sums: Sequence[Term], actual: Term | None) -> list[Lemma]:
    """Signs, opposite comparisons, and triples with an expression's `actual` sum."""
    signs = (ONE, MINUS_ONE)
    lemmas = [Lemma(((each, sign),)) for each in sums for sign in signs]
    if t.is_nonempty(sums[0].args[0]):
        lemmas += [Lemma(each.factors, strict=True) for each in lemmas]
    lemmas += [Lemma(((a, sign), (b, sign))) for a, b in combinations(sums, 2) for sign in signs]
    if actual is not None and len(sums) <= MAX_GROUP:
        lemmas += [
            Lemma(tuple(zip((actual, *pair), factors, strict=True)))
            for pair in combinations([each for each in sums if each != actual], 2)
            for factors in product(signs, repeat=3)
        ]
    return lemmas


Case = tuple[Term, dict[Term, Term]]  # a condition, and under it the factor of each sum


class GoalLemmas:
    """Guesses lemmas from the way that sums enter a goal's comparisons."""

    def __init__(self, definitions: Mapping[Term, Term]) -> None:
        self._definitions = definitions
        self._known: dict[Term, list[Case]] = {}

    def guess(self, guard: Term, goal: Term, domain: Term, actual: Term | None) -> list[Lemma]:
        lemmas = []
        if goal.op == "or":
            # An alternative about sums has to hold only where the others do not.
            others = (each for each in goal.args if not self._has_sums(each))
            guard &= ~t.any_of(others)
        for difference in _differences(goal, ONE, set()):
            for condition, factors in self._cases(difference):
                own = {each: k for each, k in factors.items() if each.args[0] == domain}
                extras = [{actual: sign} for sign in (ONE, MINUS_ONE)] if actual and own else []
                lemmas += [Lemma.of(own | each, guard & condition) for each in ({}, *extras)]
        return [each for each in dict.fromkeys(lemmas) if each.factors][: 4 * MAX_CASES]

    def _has_sums(self, formula: Term) -> bool:
        return any(each.op == "sum" or each in self._definitions for each in t.leaves((formula,)))

    def _cases(self, term: Term) -> list[Case]:
        if term not in self._known:
            cases = list(islice(self._split(term), MAX_CASES))
            self._known[term] = cases if any(factors for _, factors in cases) else [(TRUE, {})]
        return self._known[term]

    def _split(self, term: Term) -> Iterator[Case]:
        if term in self._definitions:
            yield from self._cases(self._definitions[term])
        elif term.op == "sum":
            if term.args[0].op != "terms":
                yield TRUE, {term: ONE}
                return
            # A map over an expression usually stands in for its value, or for minus that.
            value = written_sum(term.args[0].args[0], v.value_of)
            for stand_in in (value, -value):
                yield from ((c, {**k, term: ONE}) for c, k in self._cases(stand_in))
        elif term.op == "ite":
            for taken, branch in zip((term.args[0], ~term.args[0]), term.args[1:], strict=True):
                # What is known of a whole sum does not help with one of its terms.
                if self._has_sums(taken):
                    taken = TRUE
                yield from ((taken & condition, k) for condition, k in self._cases(branch))
        elif term.op == "+":
            for cases in product(*map(self._cases, term.args)):
                merged: dict[Term, Term] = {}
                for _, factors in cases:
                    merged |= {each: merged.get(each, ZERO) + k for each, k in factors.items()}
                yield t.all_of(condition for condition, _ in cases), merged
        elif term.op in ("*", "/"):
            yield from self._split_product(term)

    def _split_product(self, term: Term) -> Iterator[Case]:
        parts = term.args if term.op == "*" else (term.args[0], t.divide(ONE, term.args[1]))
        for position, part in enumerate(parts if term.op == "*" else parts[:1]):
            scale = t.multiply(*parts[:position], *parts[position + 1 :])
            for condition, factors in self._cases(part):
                if factors:
                    yield condition, {each: scale * k for each, k in factors.items()}


def _differences(goal: Term, sign: Term, seen: set[tuple[Term, Term]]) -> Iterator[Term]:
    """What the goal, or with a negative sign its opposite, would like to be positive."""
    if (goal, sign) in seen or goal.op not in t.ARITHMETIC or not goal.args:
        return
    seen.add((goal, sign))
    if goal.args[0].sort is Sort.REAL:
        difference = sign * (goal.args[1] - goal.args[0])
        yield from (difference, -difference) if goal.op == "=" else (difference,)
    else:
        for each in goal.args:
            yield from _differences(each, -sign if goal.op == "not" else sign, seen)
