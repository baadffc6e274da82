"""What a traversal does next, which depends only on the sources that its expression holds.

It is worked out once, and serves the traversals of every later layer.
"""

import math
from dataclasses import dataclass

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.compiler.ir import Lambda, Node, Traversal
from flowcert_engine.runtime.executors.substitution import Substitution, substitution
from flowcert_engine.runtime.rules.frames import Frame
from flowcert_engine.runtime.values.kinds import Value
from flowcert_engine.runtime.values.numbers import Number, Truth
from flowcert_engine.runtime.values.tables import Table, composed, on_cells, table_of
from flowcert_language.errors import ProgramError
from flowcert_language.soundness.role_types import Move

STOPPED = math.inf


@dataclass(slots=True, eq=False)
class Replacement:
    """How a source's terms are replaced: by table if there is one, and else term by term.

    `wanted` has, for each target, all columns but those that are sure to be replaced by zero.
    """

    source: int
    by_table: Substitution | None
    wanted: dict[int, Indices | None]


@dataclass(slots=True, eq=False)
class Stage:
    """The sources that are `due` whole, or None if it goes by term. No row gets past `widest`."""

    due: list[Replacement] | None
    widest: float


def route_of(frame: Frame, node: Node) -> "Route":
    key = node, frame.step.layer if node.data.by_step else None
    route: Route | None = frame.run.tables.get(key)
    if route is None:
        route = frame.run.tables[key] = Route(frame, key)
    return route


class Route:
    """`direction` is the way, -1 or 1, in which a step's error may be added at once, or else 0."""

    def __init__(self, frame: Frame, key: tuple[Node, int | None]) -> None:
        self.node = key[0]
        self.traversal: Traversal = self.node.data
        self.split, move = self.traversal.replace.split, self.traversal.move
        self.swapped = self.split is not None and self.split.swapped
        self.carries_error = move is Move.NONE
        self.direction = 0 if frame.space.dyadic else (move is Move.UP) - (move is Move.DOWN)
        self.stages: dict[tuple[int, ...], Stage] = {}
        self._tables: dict[int, Table | None] = {}
        self._ranks: dict[int, float | None] = {}
        if self.traversal.has_fixed_order:
            self._ranks = frame.run.lasting.setdefault(key, self._ranks)

    def rank(self, frame: Frame, source: int) -> float | None:
        """The priority of a source's terms, or STOPPED, if they all go together."""
        if source not in self._ranks:
            stop, priority = self.traversal.stop, self.traversal.priority
            stops = 0.0 if stop is None else _uniform(frame, stop, source)
            going = _uniform(frame, priority, source) if stops == 0 else None
            self._ranks[source] = STOPPED if stops else going
        return self._ranks[source]

    def stage(self, frame: Frame, held: tuple[int, ...]) -> Stage:
        sources, sizes = self._first(frame, held), frame.space.sizes
        stage = Stage(None if sources is None else [], math.inf)
        if sources and len(sources) > 1:
            stage = Stage([self.replacement(frame, source) for source in sources], math.inf)
        elif sources:
            one = self._two_steps(frame, sources[0], held) or self.replacement(frame, sources[0])
            stage = Stage([one], max(map(sizes.__getitem__, (one.source, *one.wanted))))
        self.stages[held] = stage
        return stage

    def replacement(self, frame: Frame, source: int) -> Replacement:
        found = self._by_table(frame, self._table(frame, source))
        return found or Replacement(source, None, {})

    def wanted(self, frame: Frame, source: int) -> Indices | None:
        """All but the terms that are sure to be replaced by exactly zero, as inactive ReLUs are."""
        rank = self.rank(frame, source)
        table = None if rank is None or rank == STOPPED else self._table(frame, source)
        return None if table is None else table.used

    def _first(self, frame: Frame, held: tuple[int, ...]) -> list[int] | None:
        """The sources of the smallest priority, or None if it goes by term."""
        first, sources = STOPPED, []
        for source in held:
            rank = self.rank(frame, source)
            if rank is None:
                return None
            if rank < first:
                first, sources = rank, [source]
            elif rank == first < STOPPED:
                sources.append(source)
        return sources

    def _two_steps(self, frame: Frame, source: int, held: tuple[int, ...]) -> Replacement | None:
        """This step and the next as one, if the next replaces only terms that this one makes."""
        if not self.direction or (table := self._table(frame, source)) is None:
            return None
        following = self._first(frame, tuple({*held} - {source} | {*table.parts}))
        if not following or len(following) > 1 or following[0] in held:
            return None
        inner = self._table(frame, following[0])
        if inner is None:
            return None
        # A lower and an upper bound have the same tables.
        key = "then", id(inner)
        if key not in table.derived:
            table.derived[key] = composed(table, inner)
        return self._by_table(frame, table.derived[key])

    def _table(self, frame: Frame, source: int) -> Table | None:
        if source not in self._tables:
            self._tables[source] = self.split and table_of(frame, self.split, source)
        return self._tables[source]

    def _by_table(self, frame: Frame, table: Table | None) -> Replacement | None:
        if (found := substitution(table, self.swapped, self.direction)) is None:
            return None
        wanted = {target: self.wanted(frame, target) for target in found.parts}
        return Replacement(found.source, found, wanted)


def plain(value: Value) -> Floats:
    """A priority, or a stop as one or zero."""
    assert isinstance(value, Number | Truth)
    return value.value if isinstance(value, Number) else value.surely.astype(float)


def _uniform(frame: Frame, function: Lambda, source: int) -> float | None:
    """The function's value, if it is the same for every term of a source."""
    if not function.is_tabular:
        return None
    try:
        values = plain(*on_cells(frame, source, function.parameters[0], function.body))
    except ProgramError:
        return None
    first: float = values.item(0)
    return first if math.isfinite(first) and (values == first).all() else None
