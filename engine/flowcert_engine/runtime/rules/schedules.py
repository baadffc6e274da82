"""Tables and schedules from a certifier's functions, by evaluating those on every cell of a source.

Both are kept in `Run.derived` until a field changes.
"""

import math
from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.compiler.ir import IRNode, Lambda, Op, SignSplit, Traversal
from flowcert_engine.plan.schedule import STOPPED, Schedule
from flowcert_engine.runtime.executors.backsubstitution import Method
from flowcert_engine.runtime.rules.frames import Frame, Run, Step
from flowcert_engine.runtime.values.kinds import Value, Variables, as_form, merge
from flowcert_engine.runtime.values.numbers import ZERO, Number, Truth, anywhere, everywhere
from flowcert_engine.runtime.values.tables import Table, tabulated
from flowcert_language.errors import ProgramError
from flowcert_language.soundness.role_types import Move


def table_of(run: Run, step: Step, split: SignSplit, source: int) -> Table | None:
    """P and N are the split's `sides`. There is none if some cell meets a fault."""
    key, derived = (split.sides, source, step.layer if split.by_step else None), run.derived
    if key not in derived:
        derived[key] = None
        if sides := _on_cells(run, step, source, split.variable, *split.sides):
            # Fields that hold one value, as those of an affine layer often do, share a table.
            # Holding the values keeps their identities from being reused.
            same_values = source, id(sides[0]), id(sides[1])
            if same_values not in derived:
                forms = (as_form(each, run.space) for each in sides)
                derived[same_values] = tabulated(run.space, source, next(forms), next(forms)), sides
            derived[key] = derived[same_values][0]
    found: Table | None = derived[key]
    return found


def _on_cells(run: Run, step: Step, source: int, variable: IRNode, *nodes: IRNode) -> list[Value]:
    """The values of some nodes where a parameter is each cell of a source. None meets a fault."""
    if source in run.fields and source not in run.unset:
        fields = run.fields[source]
        found = [fields[n.data] for n in nodes if n.op is Op.FIELD and n.args[0] is variable]
        if len(found) == len(nodes):
            return found
    cells = run.frame(step, source)
    cells.memo[variable] = Variables(source, cells.cells)
    try:
        return [cells.value(node) for node in nodes]
    except ProgramError:
        return []


def centre(value: Value) -> Floats:
    """A priority, or a stop as one or zero. Proofs cover any, so their rounding does not matter."""
    assert isinstance(value, Number | Truth)
    return value.value if isinstance(value, Number) else value.surely.astype(float)


class Order:
    """How one `traverse` runs in one pass.

    `reader` is the split of a map that is all that reads the traversal's result.
    """

    def __init__(self, frame: Frame, node: IRNode, reader: SignSplit | None) -> None:
        self.node, self.sources = node, _Sources(frame.run, frame.step, node, reader)
        self.traversal: Traversal = node.data
        split, move = self.traversal.replace.split, self.traversal.move
        # Moving a bound at every step would hide that its arithmetic was exact.
        direction = 0 if frame.space.dyadic else (move is Move.UP) - (move is Move.DOWN)
        schedule = Schedule(self.sources.priority, self.sources.table, composed=direction != 0)
        swapped = split is not None and split.swapped
        self.method = Method(
            schedule, frame.run.substitutions, direction, swapped, move is Move.NONE
        )

    @staticmethod
    def of(frame: Frame, node: IRNode, reader: SignSplit | None) -> "Order":
        """Layers share it, unless its functions read which layer they run for."""
        by_step = node.data.by_step or (reader and reader.by_step)
        key = node, reader and reader.sides, frame.step.layer if by_step else None
        order: Order | None = frame.run.derived.get(key)
        if order is None:
            order = frame.run.derived[key] = Order(frame, node, reader)
        return order


class _Sources:
    """What a traversal's priority, stop and replacement come to on whole sources.

    `stops` marks the cells that stop, in each source of which only some do.
    """

    def __init__(self, run: Run, step: Step, node: IRNode, reader: SignSplit | None) -> None:
        self._run, self._step, self._reader = run, step, reader
        self._traversal: Traversal = node.data
        self.stops: dict[int, Mask] = {}
        self._priorities: dict[int, float | None] = {}
        if self._traversal.has_fixed_order:
            key = node, step.layer if self._traversal.by_step else None
            self._priorities = run.persistent.setdefault(key, {})

    def is_uniform(self, source: int) -> bool:
        """Whether all terms of a source share their priority and their stop."""
        return self.priority(source) is not None and source not in self.stops

    def _values(self, function: Lambda, source: int) -> Floats | None:
        """By cell, if the function reads nothing of a term but its variable."""
        if not function.is_tabular:
            return None
        found = _on_cells(self._run, self._step, source, function.parameters[0], function.body)
        return centre(found[0]) if found else None

    def priority(self, source: int) -> float | None:
        """The one that all terms of a source have, unless they stop."""
        if source not in self._priorities:
            self._priorities[source] = self._evaluated_priority(source)
        return self._priorities[source]

    def _evaluated_priority(self, source: int) -> float | None:
        traversal = self._traversal
        if traversal.stop is not None:
            if (stops := self._values(traversal.stop, source)) is None:
                return None
            if everywhere(stopping := stops != 0):
                return STOPPED
            if anywhere(stopping):
                if traversal.has_fixed_order or self.table(source) is None:
                    return None
                self.stops[source] = stopping
        if (values := self._values(traversal.priority, source)) is None:
            return None
        first: float = values.item(0)
        return first if math.isfinite(first) and everywhere(values == first) else None

    def table(self, source: int) -> Table | None:
        if (split := self._traversal.replace.split) is None:
            return None
        if source in self.stops:
            return self._partial(source, split, self.stops[source])
        return table_of(self._run, self._step, split, source)

    def _partial(self, source: int, split: SignSplit, stops: Mask) -> Table:
        """Zeros for the cells that stop. Their terms stay, unless the reader maps them to zero."""
        run, step, space, kept = self._run, self._step, self._run.space, stops
        if reader := self._reader:
            read = _on_cells(run, step, source, reader.variable, *reader.sides)
            zeros = [each.is_zero() for each in read if isinstance(each, Number)]
            kept = stops & ~(zeros[0] & zeros[1]) if len(zeros) == 2 else stops
        going, stopping = np.flatnonzero(~stops), np.flatnonzero(stops)
        positive, negative = (
            as_form(merge([(going, side.take(going)), (stopping, ZERO)], len(stops), space), space)
            for side in _on_cells(run, step, source, split.variable, *split.sides)
        )
        table = tabulated(space, source, positive, negative, live=kept)
        return replace(table, partial=True, stopped=kept if anywhere(kept) else None)
