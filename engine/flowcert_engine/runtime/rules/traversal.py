"""`traverse`: replace terms, smallest priority first, until every one stops.

Proofs cover every order and every stop, so rounding in those cannot make a bound false, and a row
that nothing depends on may stop at once. Where the invariant lets the expression move one way, the
constant is moved by all the error at the end, and the result is exact. Otherwise the error stays
in the radius, as in a map.
"""

from collections.abc import Iterator

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.compiler.ir import IRNode, Lambda
from flowcert_engine.plan.schedule import STOPPED
from flowcert_engine.runtime.blocks.kinds import Block, Dense, Sparse
from flowcert_engine.runtime.blocks.products import add_blocks
from flowcert_engine.runtime.executors.backsubstitution import BackSubstitution, Picked, Replacement
from flowcert_engine.runtime.executors.substitution import width_after
from flowcert_engine.runtime.rules.frames import Frame, Unbounded
from flowcert_engine.runtime.rules.mapping import map_form, map_terms, term_arguments
from flowcert_engine.runtime.rules.schedules import Order, centre
from flowcert_engine.runtime.values.forms import Accumulator, Form
from flowcert_engine.runtime.values.kinds import Value, merge_present, simplest
from flowcert_engine.runtime.values.numbers import Number, all_finite
from flowcert_language.limits import MAX_REPLACEMENTS

# Rows go in chunks of about this many entries, to stay in cache, though no fewer rows than keep a
# matrix product efficient, and never more entries than the budget.
CACHED_ENTRIES = 2**16
LEAST_ROWS = 384
BUDGET_ENTRIES = 2**21
# Tiles take many calls for each chunk. With none, it pays to keep to this share of the budget.
UNTILED_SHARE = 0.25


def traverse(frame: Frame, node: IRNode, then: Lambda | None = None) -> Value:
    """A map by `then` is applied to each chunk of rows as it ends, which shrinks it at once."""
    order, form = _start(frame, node, then)
    if frame.step.cone is None:
        return _Traversal(frame, order, form, then).result()
    parts = [
        (rows, _Traversal(frame.subset(rows), order, form.take(rows), then).result(needed))
        for rows, needed in _by_cone(frame, len(frame))
    ]
    return merge_present(parts, len(frame), frame.space)


def traverse_mirrored(frame: Frame, node: IRNode, then: Lambda) -> tuple[Value, Value] | None:
    """The results for the expression and for its negation, which take the even and the odd rows.

    There are none for a large expression over the inputs, which needs no copy of its weights.
    """
    (order, form), count, parts = _start(frame, node, then), len(frame.box), []
    width = sum([block.width for block in form.blocks.values()])
    if count * width > CACHED_ENTRIES and form.blocks.keys() == {0}:
        return None
    pairs, limit = np.arange(2 * count).reshape(count, 2), BUDGET_ENTRIES // (2 * width + 1)
    if frame.step.image is None:  # Rows that would be cut up at once are not written out whole.
        limit = min(limit, 3 * max(LEAST_ROWS, CACHED_ENTRIES // (width + 1)) // 4)
    for rows, needed in _by_cone(frame, limit):
        twice = rows.repeat(2)
        constant = form.constant.spread(count).take(twice)
        np.negative(odd := constant.value[1::2], odd)
        both = _Traversal(frame.subset(twice), order, Form(constant, {}), then)
        for source, block in form.blocks.items():
            live = order.method.schedule.live(source) if needed else None
            both.total.blocks[source] = both.total.owned = block.take(rows).mirrored(live)
        parts.append((pairs.take(rows, 0).ravel(), both.result(needed)))
    whole = merge_present(parts, 2 * count, frame.space)
    return whole.take(pairs[:, 0]), whole.take(pairs[:, 1])


def _start(frame: Frame, node: IRNode, then: Lambda | None) -> tuple[Order, Form]:
    for captured in node.data.captured:
        frame.value(captured)
    return Order.of(frame, node, then.split if then else None), frame.form(node.args[0])


def _by_cone(frame: Frame, limit: int) -> Iterator[tuple[Indices, bool]]:
    """Chunks of rows, and whether anything depends on them."""
    rows, cone = np.arange(len(frame.box)), frame.step.cone
    if cone is not None:
        inside = cone[frame.cells % len(cone)]
        yield from ((each, False) for each in _chunks(frame, rows[~inside], limit))
        rows = rows[inside]
    for each in _chunks(frame, rows, limit):
        yield each, True


def _chunks(frame: Frame, rows: Indices, limit: int) -> list[Indices]:
    """In an image they are the leaves of a k-d tree, so that their receptive fields overlap."""
    count, image = -(-len(rows) // max(1, limit)), frame.step.image
    if count <= 1:
        return [rows] * count
    if image is None:
        return np.array_split(rows, count)
    places = np.divmod(frame.cells[rows] % (image[1] * image[2]), image[2])
    order = np.lexsort(places if np.ptp(places[1]) > np.ptp(places[0]) else places[::-1])
    halves = np.split(order, [len(rows) * (count // 2) // count])
    return [each for half in halves for each in _chunks(frame, rows[np.sort(half)], limit)]


class _Traversal(BackSubstitution):
    """`rounds` counts how often each source was replaced whole, and `visits` its terms alone."""

    def __init__(self, frame: Frame, order: Order, form: Form, then: Lambda | None) -> None:
        super().__init__(order.method, Accumulator(form, frame))
        self.frame, self.order, self.then = frame, order, then
        self.rounds: dict[int, int] = {}
        self.visits: dict[int, Block] = {}
        self._chunk_rows, count = 0, len(frame.box)
        self._budget = BUDGET_ENTRIES if frame.step.image else int(BUDGET_ENTRIES * UNTILED_SHARE)
        room = self._budget if 2 * count <= 3 * LEAST_ROWS else CACHED_ENTRIES
        self._may_outgrow = count * frame.space.widest >= room

    def result(self, needed: bool = True) -> Value:
        if needed:
            self.run()
        if self._chunk_rows:
            return self._in_chunks()
        form = self._rounded()
        return map_form(self.frame, form, self.then) if self.then else simplest(form)

    def pick(self, due: list[Replacement] | None) -> Picked:
        self.frame.run.check_deadline()
        if due == [] or (self._may_outgrow and self._outgrows(due)):
            return []
        if due is None or (self.order.sources.stops and self._repeats_a_stop(due)):
            return self._pick_terms()
        picked = []
        for replacement, block in super().pick(due):
            rounds = self.rounds[replacement.source] = self.rounds.get(replacement.source, 0) + 1
            if rounds <= MAX_REPLACEMENTS:
                picked.append((replacement, block))
            elif self.method.carries_error or block.explicit().values.any():
                raise self._endless(block)
        return picked or self.pick(self.method.schedule.due(tuple(self.total.blocks)))

    def replace_without_table(self, source: int, block: Block, radius: Floats | None) -> None:
        self.total.add(map_terms(self.frame, source, block, radius, self.order.traversal.replace))

    def _repeats_a_stop(self, due: list[Replacement]) -> bool:
        """In a cycle, only going term by term shows when none but stopped terms are left."""
        return any(e.source in self.rounds and e.source in self.order.sources.stops for e in due)

    def _outgrows(self, due: list[Replacement] | None) -> bool:
        """Whether the next step is too large for these rows at once. If so, it sets how many go."""
        count, space, blocks = len(self.frame.box), self.frame.space, self.total.blocks
        width = 1
        for each in due or map(self.method.schedule.alone, blocks):
            block = blocks[each.source]
            width += width_after(each.table, block, space) if each.table else block.size
        rows = max(1, min(self._budget // width, max(LEAST_ROWS, CACHED_ENTRIES // width)))
        self._chunk_rows = rows if 2 * count > 3 * rows else 0
        return bool(self._chunk_rows)

    def _in_chunks(self) -> Value:
        frame, form, parts = self.frame, self.total.result(), []
        for rows in _chunks(frame, np.arange(len(frame)), self._chunk_rows):
            chunk = _Traversal(frame.subset(rows), self.order, form.take(rows), self.then)
            chunk.rounds = dict(self.rounds)
            chunk.stopped = [(source, block.take(rows)) for source, block in self.stopped]
            chunk.visits = {source: block.take(rows) for source, block in self.visits.items()}
            for source, block in chunk.total.blocks.items():
                if frame.step.image and isinstance(block, Dense):
                    chunk.total.blocks[source] = block.trimmed()
            parts.append((rows, chunk.result()))
        return merge_present(parts, len(frame), frame.space)

    def _pick_terms(self) -> Picked:
        """In each row, the terms that do not stop and have that row's smallest priority."""
        terms = {s: block.explicit().to_sparse() for s, block in self.total.blocks.items()}
        priorities = {source: self._priorities(source, block) for source, block in terms.items()}
        first = np.full(len(self.frame), STOPPED)
        for source, block in terms.items():
            np.minimum.at(first, block.rows, priorities[source])
        picked: Picked = []
        for source, block in terms.items():
            due = (priorities[source] == block.per_row(first)) & (priorities[source] < STOPPED)
            if due.any():
                picked.append((self.method.schedule.alone(source), chosen := block.where(due)))
                self.total.blocks[source] = block.where(~due).compact()
                visits: Block = chosen.with_values(np.ones(len(chosen.values)))
                if source in self.visits:
                    visits = add_blocks(visits, self.visits[source])
                if visits.explicit().values.max() > MAX_REPLACEMENTS:
                    raise self._endless(chosen)
                self.visits[source] = visits
        return picked

    def _priorities(self, source: int, terms: Sparse) -> Floats:
        if self.order.sources.is_uniform(source) or not len(terms.values):
            return np.full(len(terms.values), self.method.schedule.priority[source], float)
        traversal, priorities = self.order.traversal, np.full(len(terms.values), STOPPED)
        owners, arguments = term_arguments(self.frame, source, terms)
        going = np.arange(len(priorities))
        if traversal.stop is not None:
            stops = self.frame.call(traversal.stop, owners, arguments)[1]
            going = going[np.broadcast_to(centre(stops) == 0, going.shape)]
        if len(going):
            chosen = [each.take(going) for each in arguments]
            priority = self.frame.call(traversal.priority, owners[going], chosen)[1]
            priorities[going] = np.nan_to_num(centre(priority))
        return priorities

    def _rounded(self) -> Form:
        for source, block in self.stopped:
            self.total.add_block(source, block)
        if self.method.carries_error:
            return self.total.result()
        if self.method.direction:
            value = self.total.bound(self.method.direction)
        else:
            value = self.total.result().constant.moved(self.order.traversal.move).value
        # After an overflow it could be anything.
        return Form(Number(value, None if all_finite(value) else value * 0), self.total.blocks)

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
            self.order.node,
        )
