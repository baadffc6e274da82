"""The items of a sorted list, by position.

Sorting changes no sum and no extreme, so a sorted list keeps its segments and is marked with its
`Order`. Only `best`, and pairing with a list in another order, ask which item stands where.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from flowcert_language.soundness.symbolic import lists
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic import values as v
from flowcert_language.soundness.symbolic.terms import TRUE, Sort, Term
from flowcert_language.soundness.symbolic.values import Items, Order, Segment, Unsupported, Value

UNPAIRED = "it pairs two lists whose positions may not line up"


def order_of(keys: Items, site: Term, indices: tuple[Term, ...], *, by_key: bool) -> Order:
    """The name holds all that the facts speak of, so two orders of one name never disagree."""
    described = (
        t.bind("family", Sort.OTHER, each.index, each.member, v.scalar(each.element))
        if each.index
        else Term("entry", Sort.OTHER, (each.member, v.scalar(each.element)))
        for each in keys
    )
    name = t.unknown("order", site, *described, *indices, sort=Sort.OTHER)
    return Order(name, site, indices, keys, by_key)


@dataclass(frozen=True)
class Position:
    """Its item is in the segment that `slot` numbers, at the index that is picked there.

    Past the end of the list, `slot` numbers no segment.
    """

    order: Order
    number: int

    @property
    def slot(self) -> Term:
        return t.unknown(f"slot {self.number}", self.order.name)

    def _picked(self, segments: Items) -> Iterator[tuple[Term, Segment]]:
        """Each segment at this position, after the condition that the item is in it."""
        for k, each in enumerate(segments):
            place = (self.order.name, t.number(self.number), t.number(k))
            index = each.index and Term("picked", Sort.OTHER, (each.index.args[0], *place))
            yield t.equal(self.slot, t.number(k)), lists.at(each, index)

    def _is_left(self, k: int, entry: Segment) -> Term:
        """Whether an entry of segment k is in the list, and at no earlier position."""
        taken = []
        for number in range(self.number):
            there, earlier = list(Position(self.order, number)._picked(self.order.keys))[k]
            alike = t.same(entry.index, earlier.index) if entry.index and earlier.index else TRUE
            taken.append(there & alike)
        return entry.member & ~t.any_of(taken)

    @property
    def filled(self) -> Term:
        return t.any_of(
            there & (t.inside(each.index) if each.index else TRUE) & self._is_left(k, each)
            for k, (there, each) in enumerate(self._picked(self.order.keys))
        )

    def item(self, segments: Items) -> Value:
        """Of a list that is in this order. Unspecified unless the position is `filled`."""
        *others, (_, last) = self._picked(segments)
        return reduce(lambda rest, s: v.either(s[0], s[1].element, rest), others, last.element)

    def fact(self) -> Term:
        """While an item is left, the position is filled, by key with the least that is left."""
        keys, filled = self.order.keys, self.filled
        least = v.scalar(self.item(keys))
        left = tuple(Segment(e.element, self._is_left(k, e), e.index) for k, e in enumerate(keys))
        fact = lists.every(left, lambda key: filled & self._is_before(least, key))
        if not self.number and lists.nonempty(keys) == TRUE:
            fact &= filled
        for index in reversed(self.order.indices):
            fact = t.for_all(index, fact)
        return fact

    def _is_before(self, least: Term, key: Value) -> Term:
        return least <= v.scalar(key) if self.order.by_key else TRUE


def common_length(*sides: Items) -> int:
    """How many pairs two lists in different orders can have, if one of them is written out."""
    lengths = [len(each) for each in sides if not any(segment.index for segment in each)]
    if not lengths:
        raise Unsupported(UNPAIRED)
    return min(lengths)


def positions(values: Items, count: int) -> list[Position]:
    """The first positions of a whole sorted list. A plain literal has no need of any."""
    order = values[0].order
    if order is None:
        if any(each.index or each.order or each.member != TRUE for each in values):
            raise Unsupported(UNPAIRED)
        return []
    if len(values) != len(order.keys) or any(
        each.order != order or lists.at(each, key.index).member != key.member
        for each, key in zip(values, order.keys, strict=True)
    ):
        raise Unsupported(UNPAIRED)
    return [Position(order, number) for number in range(count)]


def leading(values: Items, places: list[Position]) -> Items:
    """The list written out, as far as `places` go."""
    is_full = all(not each.index and each.member == TRUE for each in values)
    found = tuple(Segment(each.item(values), TRUE if is_full else each.filled) for each in places)
    return found or values
