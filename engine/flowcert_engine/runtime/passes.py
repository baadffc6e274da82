"""One run of a certifier's flows over a batch of boxes."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import repeat

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.compiler.compiled import Compiled, CompiledRule
from flowcert_engine.compiler.ir import IRNode
from flowcert_engine.network.graph import Elementwise
from flowcert_engine.runtime import storing
from flowcert_engine.runtime.bounds import Bounds, Known, LayerBounds
from flowcert_engine.runtime.rules import extremes
from flowcert_engine.runtime.rules.frames import Frame, Run, Unbounded
from flowcert_engine.runtime.rules.mapping import chunks
from flowcert_engine.runtime.rules.steps import InputStep, LayerStep
from flowcert_engine.runtime.values.kinds import Value, merge_present
from flowcert_engine.runtime.values.numbers import ZERO, Number, all_finite, anywhere, decided
from flowcert_language.soundness.role_types import Move, Side
from flowcert_language.types import Scalar

# A rule that spells its lists out runs on about this many of their items at a time.
LIST_ENTRIES = 2**20


@dataclass(slots=True, eq=False)
class Task:
    """A rule to run on a layer, except on the neurons of which `stop` holds."""

    step: LayerStep
    rule: CompiledRule
    stop: IRNode | None = None


class Pass:
    """Raises Unbounded for boxes that cannot be bounded, so every stored number is finite."""

    def __init__(self, compiled: Compiled, run: Run, known: Mapping[int, Known]) -> None:
        self.compiled, self.run, self.space, self.known = compiled, run, run.space, known
        self.roles = compiled.roles.fields
        self.bounds: dict[int, tuple[Floats, Floats]] = {}
        self.empty = np.zeros(run.space.boxes, bool)
        self.absorbing = [k for k, role in enumerate(self.roles) if role.move is Move.ABSORB]
        self.tightening = {
            position: role.tightens
            for position, role in enumerate(self.roles)
            if role.tightens and role.type is Scalar.FLOAT
        }

    def over(self, lower: Floats, upper: Floats, tasks: Sequence[Task]) -> Bounds:
        seconds = [0.0] * len(self.space.network.layers)
        try:
            self.start(lower, upper)
            for task in tasks:
                started = time.perf_counter()
                self.apply(task)
                seconds[task.step.layer] += time.perf_counter() - started
        finally:
            self.run.forget()
            for weights in (each for task in tasks for each in task.step.shared):
                weights.forget()
        layers = (LayerBounds(*self.bounds[k], spent) for k, spent in enumerate(seconds))
        return Bounds(tuple(layers), self.empty, self._reason())

    def _reason(self) -> str | None:
        last = len(self.bounds) - 1
        if all(map(all_finite, self.bounds[last])):
            return None
        if last in self.run.unset:
            return "a flow's stop left outputs unset"
        return "the shape's condition gives no bound on one side of the outputs"

    def start(self, lower: Floats, upper: Floats) -> None:
        self.space.set_magnitude(0, np.maximum(np.abs(lower), np.abs(upper)).ravel())
        self.apply(Task(InputStep(0, "", lower, upper), self.compiled.start))

    def fields(self, task: Task) -> list[Value]:
        """A rule's results on a whole layer, which are not stored and need not be finite."""
        frame, self.run.rule = self.run.frame(task.step, task.step.layer), task.rule
        return self._evaluate(task, frame, None)

    def apply(self, task: Task) -> None:
        run, layer = self.run, task.step.layer
        frame, run.rule = run.frame(task.step, layer), task.rule
        self._require_domain(layer)
        visited = self._visited(task, frame)
        values = self._evaluate(task, frame, visited)
        fields = list(map(storing.rounded, values, self.roles, repeat(frame)))
        # What stands in for unset fields is no bound, and could seem to cross a known one.
        if self.known and (visited is None or (layer in run.fields and layer not in run.unset)):
            self._tighten(layer, fields)
        if lost := storing.not_finite(fields):
            raise Unbounded(
                frame.box[np.broadcast_to(lost[1], len(frame))],
                f"the field `{self.roles[lost[0]].name}` is not finite at {self._name(layer)}: a "
                "number overflowed, a divisor is too close to zero, or an `lp` has no optimum",
            )
        self._store(layer, fields, visited)
        lower, upper = self._record_bounds(task.step)
        magnitude = np.maximum(-lower, upper)
        if floor := self.compiled.magnitude_floor:
            magnitude = storing.floored(magnitude, fields, floor, frame)
        self.space.set_magnitude(layer, magnitude)
        for position in self.absorbing:
            fields[position] = storing.absorbed(fields[position], frame)

    def _require_domain(self, number: int) -> None:
        layer = self.space.network.layers[number]
        if isinstance(layer, Elementwise) and layer.formula and layer.formula.is_partial:
            inputs = [self.bounds[source] for source in layer.sources]
            extremes.require_domain(layer, inputs, self._name(number))

    def _visited(self, task: Task, frame: Frame) -> Mask | None:
        """The rows that the rule runs on, or None for all."""
        neurons = task.step.neurons
        visited = None if neurons is None else np.tile(neurons, self.space.boxes)
        if task.stop is not None:
            going = np.broadcast_to(~frame.truth(task.stop).surely, len(frame))
            visited = going if visited is None else going & visited
        return None if visited is None or visited.all() else visited

    def _evaluate(self, task: Task, frame: Frame, visited: Mask | None) -> list[Value]:
        count = len(frame.box)
        limit = LIST_ENTRIES // task.step.list_entries if task.rule.has_lists else count
        if visited is None and count <= limit:
            return self._results(task.rule, frame)
        rows = frame.cells if visited is None else np.flatnonzero(visited)
        groups = [rows[chunk] for chunk in chunks(len(rows), limit)] if len(rows) else []
        parts = [(group, self._results(task.rule, frame.subset(group))) for group in groups]
        if visited is not None:
            passed = np.flatnonzero(~visited)
            old = self.run.fields.get(task.step.layer) or self._placeholders()
            parts.append((passed, [value.take(passed) for value in old]))
        return [
            merge_present([(group, values[k]) for group, values in parts], len(frame), self.space)
            for k in range(len(self.roles))
        ]

    def _placeholders(self) -> list[Value]:
        logical = [role.type in (Scalar.BOOL, Scalar.CT) for role in self.roles]
        return [decided(np.asarray(True)) if each else ZERO for each in logical]

    def _results(self, rule: CompiledRule, frame: Frame) -> list[Value]:
        self.run.check_deadline()
        known = self.known.get(frame.step.layer)
        if known is None or known.settled is None:
            return list(map(frame.value, rule.fields))
        usable = known.settled & np.isfinite(known.upper - known.lower)
        rows = (~usable.reshape(-1)[frame.cells]).nonzero()[0]
        open_rows = frame.subset(rows)
        results = []
        for position, node in enumerate(rule.fields):
            if (side := self.tightening.get(position)) is None:
                results.append(frame.value(node))
                continue
            values = (known.lower if side is Side.LOWER else known.upper).reshape(-1)[frame.cells]
            if len(rows):
                found = open_rows.number(node)
                values[rows] = found.lower() if side is Side.LOWER else found.upper()
            results.append(Number(values))
        return results

    def _tighten(self, layer: int, fields: list[Value]) -> None:
        """Known bounds go into the fields that may hold any true bound."""
        known, floor = self.known.get(layer), None
        for side in Side:
            for position in (k for k, each in self.tightening.items() if each is side):
                number = fields[position]
                assert isinstance(number, Number)
                value = number.lower() if side is Side.LOWER else number.upper()
                if side is Side.LOWER:
                    value = value if known is None else np.maximum(value, known.lower.reshape(-1))
                    floor = value if floor is None else np.maximum(floor, value)
                else:
                    value = value if known is None else np.minimum(value, known.upper.reshape(-1))
                    # Rules are proved for states that some value meets, so none is handed another.
                    if floor is not None and (crossed := value < floor).any():
                        self._mark_empty(layer, crossed)
                        value = np.maximum(value, floor)
                fields[position] = Number(value)

    def _mark_empty(self, layer: int, crossed: Mask) -> None:
        box = self.space.grid(layer).box
        self.empty[box[np.broadcast_to(crossed, len(box))]] = True

    def _store(self, layer: int, fields: list[Value], visited: Mask | None) -> None:
        run = self.run
        if layer in run.fields:
            run.forget()
        if visited is None:
            run.unset.pop(layer, None)
        elif layer not in run.fields:
            run.unset[layer] = ~visited
        elif layer in run.unset:
            run.unset[layer] = run.unset[layer] & ~visited
        run.fields[layer] = fields

    def _record_bounds(self, step: LayerStep) -> tuple[Floats, Floats]:
        layer, shape = step.layer, (self.space.boxes, -1)
        lower, upper = self._ends(step)
        if (known := self.known.get(layer)) is not None:
            lower = np.maximum(lower, known.lower.reshape(-1))
            upper = np.minimum(upper, known.upper.reshape(-1))
        if anywhere(crossed := lower > upper):
            if not self.known:
                raise Unbounded(
                    self.space.grid(layer).box[crossed],
                    f"a lower bound is above its upper bound at {self._name(layer)}, "
                    "so the certifier is not sound",
                )
            self._mark_empty(layer, crossed)
            upper = np.maximum(lower, upper)
        self.bounds[layer] = lower.reshape(shape), upper.reshape(shape)
        return lower, upper

    def _ends(self, step: LayerStep) -> tuple[Floats, Floats]:
        if isinstance(step, InputStep):
            return step.lower.ravel(), step.upper.ravel()
        positions, fields = self.compiled.bounding_fields, self.run.fields[step.layer]
        if positions and step.layer not in self.run.unset:
            lower, upper = fields[positions[0]], fields[positions[1]]
            assert isinstance(lower, Number) and isinstance(upper, Number)
            count = self.space.boxes * self.space.sizes[step.layer]
            return lower.spread(count).lower(), upper.spread(count).upper()
        frame = self.run.frame(step, step.layer)
        return self._side(frame, upper=False), self._side(frame, upper=True)

    def _side(self, frame: Frame, upper: bool) -> Floats:
        nodes = self.compiled.upper if upper else self.compiled.lower
        unset = self.run.unset.get(frame.step.layer)
        present = frame if unset is None else frame.subset(np.flatnonzero(~unset))
        found = [
            storing.extreme(present.value(node), upper, present, self.bounds)
            for node in (nodes if len(present) else ())
        ]
        if len(found) == 1 and found[0].shape == (len(frame),):
            return found[0]
        ends = np.full(len(frame), math.inf if upper else -math.inf)
        if found:
            ends[present.cells] = reduce(np.minimum if upper else np.maximum, found)
        return ends

    def _name(self, layer: int) -> str:
        return f"layer {layer} ({self.space.network.layers[layer].name})"
