"""Where the IR is evaluated: a set of rows, with the values already computed for them.

Nodes are evaluated on demand. A branch gets a frame of the rows that take it, and a Lambda a frame
with a row for each term or item. Either reads what its parent has, and computes the rest itself.
"""

import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.compiler.compiled import CompiledRule
from flowcert_engine.compiler.ir import IRNode, Lambda, Op, free_in
from flowcert_engine.network.layout import Image
from flowcert_engine.runtime.executors.substitution import Substitutions
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.kinds import Items, Value, Variables, as_form, merge
from flowcert_engine.runtime.values.numbers import Number, Truth
from flowcert_engine.runtime.values.space import Rows, Space
from flowcert_language.errors import ProgramError

_REMADE = frozenset({Op.CONSTANT, Op.OPERAND, Op.STEP})
Operation = Callable[["Frame", IRNode], Value]


class Unbounded(Exception):
    """Some boxes can be given no bounds. The others are worth another run."""

    def __init__(self, boxes: Indices, reason: str) -> None:
        super().__init__(reason)
        self.boxes, self.reason = boxes, reason


class Step(Protocol):
    """One rule's run over one layer."""

    @property
    def layer(self) -> int: ...

    @property
    def image(self) -> Image | None: ...

    @property
    def cone(self) -> Mask | None: ...

    def total(self, reduction: str, frame: "Frame") -> Form | None: ...

    def read(self, name: str, frame: "Frame") -> Value:
        """An operand other than `curr`, or metadata that only `curr` has, for the frame's rows."""


@dataclass(eq=False)
class Run:
    """The state of one analysis: the `rule` that is running, and each layer's `fields` by cell.

    `unset` marks cells that a flow's stop passed over. `derived` holds what has been worked out
    from the fields, until `forget` is called as they change. `persistent` is kept from run to run,
    so nothing in it may depend on a box. `parameters` puts a `free`, or an `eps` that is a slope,
    at a share of its range in each box. With no share, or NaN, the parameter is at its start.
    """

    space: Space
    operations: Mapping[Op, Operation]
    deadline: float | None
    rule: CompiledRule
    persistent: dict[object, Any]
    fields: dict[int, list[Value]] = field(default_factory=dict)
    unset: dict[int, Mask] = field(default_factory=dict)
    derived: dict[object, Any] = field(default_factory=dict)
    parameters: Mapping[IRNode, Floats] = field(default_factory=dict)
    symbols: dict[int, IRNode] = field(default_factory=dict)  # The `eps` that made each group.

    @cached_property
    def substitutions(self) -> Substitutions:
        return Substitutions(self.space)

    def forget(self) -> None:
        self.derived.clear()
        self.substitutions.clear()

    def check_deadline(self) -> None:
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeoutError

    def frame(self, step: Step, source: int) -> "Frame":
        """A row for each cell of a source."""
        grid = self.space.grid(source)
        return Frame(self, step, grid.box, grid.cells)


class Frame(Rows):
    """`cells` is `curr` in each row, and `rows` the parent's row.

    A `doubtful` frame has rows that may not take the branch which it is for. A fault in one, such
    as a division by zero, is not reported, and gives a value that is not finite.
    """

    # A frame holds its branches, so a strong link back would keep their arrays alive.
    _parent: "weakref.ref[Frame] | None" = None
    bound: frozenset[IRNode] = frozenset()
    doubtful = False

    def __init__(self, run: Run, step: Step, box: Indices, cells: Indices) -> None:
        self.space, self.box = run.space, box
        self.run, self.step, self.cells = run, step, cells
        self.rows = cells
        self.memo: dict[IRNode, Value] = {}
        self.forks: dict[IRNode, Any] = {}
        self.kept: dict[IRNode, tuple[Indices, Value]] = {}
        self.mirrored: dict[IRNode, Value] = {}

    def __len__(self) -> int:
        return len(self.box)

    def subset(self, rows: Indices, doubtful: bool = False) -> "Frame":
        child = Frame(self.run, self.step, self.box[rows], self.cells[rows])
        child._parent, child.rows = weakref.ref(self), rows
        child.doubtful = doubtful or self.doubtful
        return child

    def call(
        self, function: Lambda, owners: Indices, arguments: Sequence[Value], doubtful: bool = False
    ) -> tuple["Frame", Value]:
        """A Lambda's frame and result, where row k of the arguments belongs to row owners[k]."""
        for node in function.captured:
            self.value(node)
        child = self.subset(owners, doubtful)
        child.bound = frozenset(function.parameters)
        child.memo.update(zip(function.parameters, arguments, strict=False))
        return child, child.value(function.body)

    def value(self, node: IRNode) -> Value:
        found = self.memo.get(node)
        if found is None:
            # A leaf is quicker to make again than to look up.
            if self._parent is not None and node.op not in _REMADE:
                found = self._inherited(node)
            if found is None and node.impure and node in self.run.rule.shared:
                found = self._once(node)
            elif found is None:
                found = self.run.operations[node.op](self, node)
            self.memo[node] = found
        return found

    def _inherited(self, node: IRNode) -> Value | None:
        parent = None if self._parent is None else self._parent()
        if parent is None or (self.bound and not self.bound.isdisjoint(free_in(node))):
            return None
        found = parent.memo.get(node)
        if found is None and (found := parent._inherited(node)) is not None:
            parent.memo[node] = found
        return None if found is None else found.take(self.rows)

    def _once(self, node: IRNode) -> Value:
        """Evaluates a node only for the rows that no other branch has evaluated it for."""
        scope, rows = self, np.arange(len(self))
        while scope._parent and (parent := scope._parent()) is not None and not scope.bound:
            scope, rows = parent, scope.rows[rows]
        if node not in scope.kept:
            places = np.full(len(scope), -1)
            places[rows] = np.arange(len(rows))
            scope.kept[node] = places, self.run.operations[node.op](self, node)
            return scope.kept[node][1]
        places, kept = scope.kept[node]
        done, missing = np.flatnonzero(places >= 0), np.flatnonzero(places[rows] < 0)
        if len(missing):
            added = self.run.operations[node.op](self.subset(missing), node)
            covered = np.union1d(done, rows[missing])
            places[covered] = np.arange(len(covered))
            parts = [(places[done], kept), (places[rows[missing]], added)]
            kept = merge(parts, len(covered), self.space)
            scope.kept[node] = places, kept
        return kept.take(places[rows])

    def number(self, node: IRNode) -> Number:
        value = self.value(node)
        assert isinstance(value, Number)
        return value

    def truth(self, node: IRNode) -> Truth:
        value = self.value(node)
        assert isinstance(value, Truth)
        return value

    def variables(self, node: IRNode) -> Variables:
        value = self.value(node)
        if not isinstance(value, Variables):
            hidden = "rounding hides which neuron a conditional gives"
            raise Unbounded(self.box, f"at layer {self.step.layer}, {hidden}")
        return value

    def items(self, node: IRNode) -> Items:
        value = self.value(node)
        assert isinstance(value, Items)
        return value

    def form(self, node: IRNode) -> Form:
        return as_form(self.value(node), self.space)

    def refuse(self, faulty: Mask, fault: str, node: IRNode) -> None:
        """Reports a fault that some row has surely reached."""
        if not self.doubtful and faulty.any():
            raise self.error(fault, node)

    def error(self, fault: str, node: IRNode) -> ProgramError:
        layer = self.step.layer
        name = self.space.network.layers[layer].name
        return ProgramError(f"At layer {layer} ({name}) {fault}", node.span)
