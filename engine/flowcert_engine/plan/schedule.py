"""The order of a back-substitution: which sources are replaced next, and by which tables.

That depends only on the set of sources that the expression holds. So it is worked out once for
each set, and serves every row of every later layer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from flowcert_engine.arrays import Indices
from flowcert_engine.plan.tables import B, Table, W

STOPPED = math.inf
T = TypeVar("T")


class _Memo(dict[int, T]):
    """A function of a source. One is made for every pass, for which `functools.cache` is slow."""

    def __init__(self, function: Callable[[int], T]) -> None:
        self._function = function

    def __missing__(self, source: int) -> T:
        found = self[source] = self._function(source)
        return found


@dataclass(slots=True, eq=False)
class Replacement(Generic[W, B]):
    """`live` has, for each target, all columns but those that a later table replaces by zero.

    The others, such as inactive ReLUs, need never be computed.
    """

    source: int
    table: Table[W, B] | None
    live: dict[int, Indices | None]


class Schedule(Generic[W, B]):
    """Sources of the smallest `priority` go first, and one whose priority is STOPPED stays.

    A source has no priority if its terms differ in theirs. Two steps may be `composed` into one
    where it does not matter in which step an error arises.
    """

    def __init__(
        self,
        priority: Callable[[int], float | None],
        table: Callable[[int], Table[W, B] | None],
        composed: bool,
    ) -> None:
        self.priority, self._table, self._composes = _Memo(priority), _Memo(table), composed
        self._rounds: dict[tuple[int, ...], list[Replacement[W, B]] | None] = {}

    def due(self, held: tuple[int, ...]) -> list[Replacement[W, B]] | None:
        """What to replace next: nothing at the end, and None if some source has no priority."""
        if held not in self._rounds:
            first = self._first(held)
            if first and len(first) == 1 and (both := self._with_next(first[0], held)):
                self._rounds[held] = [self._replacement(first[0], both)]
            else:
                self._rounds[held] = None if first is None else list(map(self.alone, first))
        return self._rounds[held]

    def alone(self, source: int) -> Replacement[W, B]:
        stays = self.priority[source] == STOPPED
        return self._replacement(source, None if stays else self._table[source])

    def live(self, source: int) -> Indices | None:
        table = None if self.priority[source] in (None, STOPPED) else self._table[source]
        return table.live if table else None

    def _replacement(self, source: int, table: Table[W, B] | None) -> Replacement[W, B]:
        return Replacement(source, table, {t: self.live(t) for t in (table.parts if table else ())})

    def _first(self, held: tuple[int, ...]) -> list[int] | None:
        least, sources = STOPPED, []
        for source in held:
            if (priority := self.priority[source]) is None:
                return None
            if priority < least:
                least, sources = priority, [source]
            elif priority == least < STOPPED:
                sources.append(source)
        return sources

    def _with_next(self, source: int, held: tuple[int, ...]) -> Table[W, B] | None:
        """This step and the next as one, if the next replaces only terms that this one makes."""
        if not self._composes or (table := self._table[source]) is None:
            return None
        following = self._first(tuple({*held} - {source} | {*table.parts}))
        if not following or len(following) > 1 or following[0] in held:
            return None
        inner = self._table[following[0]]
        return inner and table.then(inner)
