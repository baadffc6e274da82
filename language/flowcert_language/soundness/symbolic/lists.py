"""Lists of any length: a sum or a maximum becomes one binder over a generic element."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import count

from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.terms import FALSE, ONE, TRUE, ZERO, Sort, Term
from flowcert_language.soundness.symbolic.values import (
    Items,
    Linear,
    Segment,
    Unsupported,
    Value,
    either,
    is_number,
    linear,
    over,
    pack,
    plus,
    rewrite,
    scalar,
)


def at(segment: Segment, index: Term | None) -> Segment:
    """The segment under another index."""
    if segment.index is None or index is None:
        return segment
    rename = t.replacer(segment.index, index)
    return Segment(rewrite(segment.element, rename), rename(segment.member), index, segment.order)


def every(values: Items, holds: Callable[[Value], Term] = scalar) -> Term:
    return t.all_of(_close(each, each.member >> holds(each.element)) for each in values)


def _close(segment: Segment, formula: Term) -> Term:
    if segment.index is None:
        return formula
    if formula == FALSE and t.is_nonempty(segment.index.args[0]):
        return FALSE
    return t.for_all(segment.index, formula)


def nonempty(values: Items) -> Term:
    return ~every(values, lambda _: FALSE)


def maximum(values: Items) -> Term:
    """Unspecified for an empty list."""
    if len(values) > 1:
        left, right = values[: len(values) // 2], values[len(values) // 2 :]
        first, second = maximum(left), maximum(right)
        if_left = t.choose(nonempty(right), t.larger(first, second), first)
        return t.choose(nonempty(left), if_left, second)
    for only in values:
        top = scalar(only.element)
        return top if only.index is None else t.greatest(only.index, only.member, top)
    return ZERO


def minimum(values: Items) -> Term:
    return -maximum(tuple(Segment(-scalar(s.element), s.member, s.index) for s in values))


def without(segment: Segment, own: Segment) -> Segment:
    """The other entries of a segment, of which `own` is the same under another index."""
    assert segment.index and own.index
    return Segment(
        segment.element, segment.member & ~t.same(own.index, segment.index), segment.index
    )


def has_best_score(own: Segment, rival: Segment, won: Term) -> Term | None:
    """If `won` compares one score of each entry, winning against all is having the maximum.

    Said that way, it shows that some entry wins.
    """
    assert own.index and rival.index
    if won.op != "<=":
        return None
    lead = won.args[1] - won.args[0]
    parts = lead.args if lead.op == "+" else (lead,)
    score = -t.add(*(each for each in parts if rival.index.key in each.free))
    own_score = t.replacer(rival.index, own.index)(score)
    if own.index.key in score.free or own_score - score != lead:
        return None
    return t.greatest(rival.index, rival.member, score) <= own_score


class Lists:
    """The operations that have to name new indices or keep track of fresh symbols."""

    def __init__(self) -> None:
        self.serials: Iterator[int] = count()
        self._bundles: dict[object, Term] = {}

    def new_index(self, domain: Term) -> Term:
        return t.index_of(domain, next(self.serials))

    def reopen(self, segment: Segment) -> Segment:
        """The segment under an index of its own, so that a list can be used within itself."""
        return at(segment, segment.index and self.new_index(segment.index.args[0]))

    def pairs(self, left: Items, right: Items) -> Iterator[tuple[Segment, Value]]:
        """Each segment of `left` with the element of `right` at the same position."""
        for first, second in zip(left, right, strict=False):
            first = self.reopen(first)
            domains = {each.index and each.index.args[0] for each in (first, second)}
            if len(domains) > 1 or (second := at(second, first.index)).member != first.member:
                raise Unsupported("it pairs two lists whose positions may not line up")
            yield first, second.element

    def sum(self, values: Items) -> Value:
        return reduce(plus, [ZERO, *map(self._sum_segment, values)])

    def length(self, values: Items) -> Term:
        return scalar(self.sum(tuple(Segment(ONE, each.member, each.index) for each in values)))

    def mean(self, values: Items) -> Value:
        length = self.length(values)
        filled = TRUE if nonempty(values) == TRUE else length > ZERO
        return either(filled, over(self.sum(values), length), ZERO)

    def _sum_segment(self, segment: Segment) -> Value:
        index, member = segment.index, segment.member
        if index is None:
            return either(member, segment.element, ZERO)
        if is_number(segment.element):
            return t.total(index, member, scalar(segment.element))
        each = linear(segment.element)
        constant, value = (t.total(index, member, term) for term in (each.constant, each.value))
        family = t.bind("family", Sort.OTHER, index, member, pack(each.parts))
        parts = {Term("summed", Sort.OTHER, (family, value - constant)): ONE} if each.parts else {}
        fresh: dict[Term, Term] = {}
        for symbol, coefficient in each.fresh.items():
            if index.key in symbol.free:
                symbol = self._bundle(index, member, symbol, coefficient)
                coefficient = t.absolute(coefficient)
            fresh[symbol] = fresh.get(symbol, ZERO) + t.total(index, member, coefficient)
        return Linear(constant, value, parts, fresh)

    def _bundle(self, index: Term, member: Term, symbol: Term, coefficient: Term) -> Term:
        """One symbol for a sum of fresh ones: sum c_i eps_i spans the range of (sum |c_i|) eps.

        That is so only if the eps_i occur in no other combination.
        """
        family = t.bind("family", Sort.OTHER, index, member, pack({symbol: coefficient}))
        bundle = Term("bundle", Sort.OTHER, (family,), (symbol.data,))
        if self._bundles.setdefault(symbol.data, bundle) != bundle or bundle.free - symbol.free:
            raise Unsupported("it sums one list of fresh symbols in two ways")
        return bundle
