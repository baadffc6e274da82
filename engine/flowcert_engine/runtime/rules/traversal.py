"""`traverse`: replace terms, smallest priority first, until every one stops.

Proofs cover every order and every stop, so rounding in those cannot make a bound false. Where the
invariant lets the expression move one way, each step's error is a debt that the constant pays at
the end, and the result is exact. Otherwise the error travels with the form, as in a map.
"""

from collections.abc import Callable, Iterator

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.compiler.ir import Node
from flowcert_engine.runtime.blocks.kinds import Block, Dense, Sparse
from flowcert_engine.runtime.blocks.products import add_blocks
from flowcert_engine.runtime.rules.frames import Frame, Unbounded
from flowcert_engine.runtime.rules.mapping import map_terms, term_arguments
from flowcert_engine.runtime.rules.schedules import (
    STOPPED,
    Replacement,
    Route,
    Stage,
    plain,
    route_of,
)
from flowcert_engine.runtime.values.forms import Accumulator, Form
from flowcert_engine.runtime.values.kinds import Value, merge, merge_present
from flowcert_engine.runtime.values.numbers import Number, all_finite
from flowcert_language.limits import MAX_REPLACEMENTS

# Rows go in chunks of about this many entries, to stay in cache, though no fewer rows than keep a
# matrix product efficient, and never more entries than the budget.
CACHED_ENTRIES = 2**16
LEAST_ROWS = 384
BUDGET_ENTRIES = 2**21

Finish = Callable[[Frame, Form], Value]
_Picked = list[tuple[Replacement, Block]]


def _rows_at_once(width: int) -> int:
    return max(
        1, min(BUDGET_ENTRIES // (width + 1), max(LEAST_ROWS, CACHED_ENTRIES // (width + 1)))
    )


def traverse(frame: Frame, node: Node, finish: Finish) -> Value:
    """`finish` gets the result a chunk of rows at a time, so that a map can shrink each at once."""
    route, form = _start(frame, node)
    if frame.step.cone is None:
        return _Walk(frame, route, form, {}, {}).run(finish)
    parts = []
    for rows, going in _chunks(frame, len(frame)):
        walk = _Walk(frame.subset(rows), route, form.take(rows), {}, {})
        parts.append((rows, walk.run(finish) if going else walk.stop(finish)))
    return merge_present(parts, len(frame), frame.space)


def traverse_mirrored(frame: Frame, node: Node, finish: Finish) -> tuple[Value, Value]:
    """The results for the expression and for its negation, as rows of the same walks."""
    (route, form), count, parts = _start(frame, node), len(frame), []
    width = sum([block.width for block in form.blocks.values()])
    for rows, going in _chunks(frame, BUDGET_ENTRIES // (2 * width + 1)):
        twice = rows.repeat(2)
        constant = form.constant.spread(count).take(twice)
        np.negative(odd := constant.value[1::2], odd)
        walk = _Walk(frame.subset(twice), route, Form(constant, {}), {}, {})
        for source, block in form.blocks.items():
            copy = block.take(twice).explicit(route.wanted(frame, source))
            copy.negate_odd_rows()
            walk.total.blocks[source] = walk.total.scratch = copy
        places = 2 * twice
        places[1::2] += 1
        parts.append((places, walk.run(finish) if going else walk.stop(finish)))
    both, rows = merge_present(parts, 2 * count, frame.space), np.arange(2 * count)
    return both.take(rows[::2]), both.take(rows[1::2])


def _chunks(frame: Frame, limit: int) -> Iterator[tuple[Indices, bool]]:
    """Chunks of rows, and whether they are in the cone."""
    rows, cone = np.arange(len(frame)), frame.step.cone
    if cone is not None:
        inside = cone[frame.cells % len(cone)]
        yield from ((each, False) for each in _nearby(frame, rows[~inside], limit))
        rows = rows[inside]
    yield from ((each, True) for each in _nearby(frame, rows, limit))


def _nearby(frame: Frame, rows: Indices, limit: int) -> Iterator[Indices]:
    """Chunks of rows. Those of an image lie close together, as the leaves of a k-d tree do."""
    count, image = -(-len(rows) // max(1, limit)), frame.step.image
    if count <= 1 or image is None:
        yield from [rows] if count == 1 else np.array_split(rows, count) if count else ()
        return
    places = np.divmod(frame.cells[rows] % (image[1] * image[2]), image[2])
    order = np.lexsort(places if np.ptp(places[1]) > np.ptp(places[0]) else places[::-1])
    for half in np.split(order, [len(rows) * (count // 2) // count]):
        yield from _nearby(frame, rows[np.sort(half)], limit)


def _start(frame: Frame, node: Node) -> tuple[Route, Form]:
    for captured in node.data.captured:
        frame.value(captured)
    return route_of(frame, node), frame.form(node.args[0])


class _Walk:
    """`rounds` counts how often each source was replaced whole, and `visits` its terms alone."""

    def __init__(
        self,
        frame: Frame,
        route: Route,
        form: Form,
        rounds: dict[int, int],
        visits: dict[int, Block],
    ) -> None:
        self.frame, self.route, self.rounds, self.visits = frame, route, rounds, visits
        self.total = Accumulator(form, frame)

    def run(self, finish: Finish) -> Value:
        frame, route, blocks = self.frame, self.route, self.total.blocks
        count = len(frame.box)
        # Rows of up to this many entries need no chunks.
        room = (BUDGET_ENTRIES if 2 * count <= 3 * LEAST_ROWS else CACHED_ENTRIES) // count
        while blocks:
            frame.run.check_deadline()
            held = tuple(blocks)
            stage = route.stages.get(held) or route.stage(frame, held)
            if stage.due == []:
                break
            if stage.widest >= room and 2 * count > 3 * (limit := self._limit(stage)):
                return self._in_chunks(limit, finish)
            if stage.due is not None:
                self._replace(self._pick_sources(stage.due))
            elif picked := self._pick_terms():
                self._replace(picked)
            else:
                break
        return self.stop(finish)

    def stop(self, finish: Finish) -> Value:
        return finish(self.frame, self._settled())

    def _limit(self, stage: Stage) -> int:
        """How many rows to take through a stage at once."""
        blocks, width = self.total.blocks, 0
        for each in stage.due or map(self._replacement, blocks):
            block = blocks[each.source]
            width += each.by_table.width_after(block) if each.by_table else block.size
        return _rows_at_once(width)

    def _replacement(self, source: int) -> Replacement:
        if self.route.rank(self.frame, source) == STOPPED:
            return Replacement(source, None, {})
        return self.route.replacement(self.frame, source)

    def _in_chunks(self, limit: int, finish: Finish) -> Value:
        form, parts = self.total.result(), []
        for rows in _nearby(self.frame, np.arange(len(self.frame)), limit):
            visits = {source: block.take(rows) for source, block in self.visits.items()}
            chunk = self.frame.subset(rows)
            walk = _Walk(chunk, self.route, form.take(rows), dict(self.rounds), visits)
            for source, block in walk.total.blocks.items():
                if self.frame.step.image and isinstance(block, Dense):
                    walk.total.blocks[source] = block.where(np.asarray(block.values.any(axis=0)))
            parts.append((rows, walk.run(finish)))
        return merge(parts, len(self.frame), self.frame.space)

    def _pick_sources(self, due: list[Replacement]) -> _Picked:
        picked = []
        for replacement in due:
            source = replacement.source
            block = self.total.blocks.pop(source)
            self.rounds[source] = rounds = self.rounds.get(source, 0) + 1
            if rounds <= MAX_REPLACEMENTS:
                picked.append((replacement, block))
            elif self.route.carries_error or block.explicit().values.any():
                raise self._endless(block)
        return picked

    def _pick_terms(self) -> _Picked:
        """In each row, the terms that do not stop and have that row's smallest priority."""
        terms = {s: block.explicit().to_sparse() for s, block in self.total.blocks.items()}
        ranks = {source: self._ranks(source, block) for source, block in terms.items()}
        first = np.full(len(self.frame), STOPPED)
        for source, block in terms.items():
            np.minimum.at(first, block.rows, ranks[source])
        picked: _Picked = []
        for source, block in terms.items():
            due = (ranks[source] == block.per_row(first)) & (ranks[source] < STOPPED)
            if due.any():
                picked.append((self._replacement(source), chosen := block.where(due)))
                self.total.blocks[source] = block.where(~due).compact()
                visits: Block = chosen.with_values(np.ones(len(chosen.values)))
                if source in self.visits:
                    visits = add_blocks(visits, self.visits[source])
                if visits.explicit().values.max() > MAX_REPLACEMENTS:
                    raise self._endless(chosen)
                self.visits[source] = visits
        return picked

    def _ranks(self, source: int, terms: Sparse) -> Floats:
        rank, traversal = self.route.rank(self.frame, source), self.route.traversal
        ranks = np.full(len(terms.values), STOPPED if rank is None else rank)
        if rank is not None or not len(ranks):
            return ranks
        owners, arguments = term_arguments(self.frame, source, terms)
        going = np.arange(len(ranks))
        if traversal.stop is not None:
            stops = self.frame.call(traversal.stop, owners, arguments)[1]
            going = going[np.broadcast_to(plain(stops) == 0, going.shape)]
        if len(going):
            chosen = [each.take(going) for each in arguments]
            priority = self.frame.call(traversal.priority, owners[going], chosen)[1]
            ranks[going] = np.nan_to_num(plain(priority))
        return ranks

    def _replace(self, picked: _Picked) -> None:
        total, route = self.total, self.route
        radius = total.radius() if route.carries_error else None
        for replacement, block in picked:
            source, by_table = replacement.source, replacement.by_table
            if by_table is None:
                total.add(map_terms(self.frame, source, block, radius, route.traversal.replace))
                continue
            if radius is not None:
                total.errors.append(radius * (by_table.gain[self.frame.box] - 1))
            by_table.add_to(total, block, replacement.wanted, route.swapped)

    def _settled(self) -> Form:
        route, blocks = self.route, self.total.blocks
        if route.carries_error:
            return self.total.result()
        if route.direction:
            value = self.total.bound(route.direction)
        else:
            value = self.total.result().constant.moved(route.traversal.move).value
        # After an overflow it could be anything.
        return Form(Number(value, None if all_finite(value) else value * 0), blocks)

    def _endless(self, block: Block) -> Exception:
        """It is the certifier's fault only if terms are surely left."""
        terms, frame = block.explicit(), self.frame
        if (lost := terms.row_any(~np.isfinite(terms.values))).any():
            cause = "a coefficient overflowed in a traversal"
            return Unbounded(frame.box[lost], f"at layer {frame.step.layer}, {cause}")
        if frame.doubtful or not terms.values.any():
            cause = "rounding hides whether a traversal ends"
            return Unbounded(frame.box, f"at layer {frame.step.layer}, {cause}")
        return self.frame.error(
            f"this traversal replaces one neuron more than {MAX_REPLACEMENTS} times. "
            "Give it a stop, or replace each neuron by earlier ones.",
            self.route.node,
        )
