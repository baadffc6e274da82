"""Running a schedule on some rows, with rounding accounted for.

This is the one rigorous back-substitution. A pass runs it for each `traverse`, and a search for
each batch of sub-problems. They differ in what they do with the terms that no table replaces.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from flowcert_engine.arrays import Floats
from flowcert_engine.plan import schedule
from flowcert_engine.runtime.blocks.kinds import Block, Lookup
from flowcert_engine.runtime.blocks.weights import Weights
from flowcert_engine.runtime.executors.substitution import Substitutions
from flowcert_engine.runtime.values.forms import Accumulator

Schedule = schedule.Schedule[Weights, Block]
Replacement = schedule.Replacement[Weights, Block]
Picked = list[tuple[Replacement, Block]]


@dataclass(slots=True, eq=False)
class Method:
    """What the back-substitutions of one kind share. If `swapped`, its tables have N before P.

    Where the expression may move one way, `direction` is -1 or 1 and each step's error is added to
    the constant. If it `carries_error`, the error stays in a radius, which later steps amplify.
    """

    schedule: Schedule
    substitutions: Substitutions
    direction: int
    swapped: bool = False
    carries_error: bool = False


class BackSubstitution(ABC):
    """`total` is the expression, but for the `stopped` terms that partial tables have set aside."""

    def __init__(self, method: Method, total: Accumulator) -> None:
        self.method, self.total = method, total
        self.stopped: list[tuple[int, Block]] = []

    def run(self) -> None:
        """Until nothing is due, or `pick` gives nothing."""
        due, blocks = self.method.schedule.due, self.total.blocks
        while blocks and (picked := self.pick(due(tuple(blocks)))):
            radius = self.total.radius() if self.method.carries_error else None
            for replacement, block in picked:
                self.replace(replacement, block, radius)

    def pick(self, due: list[Replacement] | None) -> Picked:
        """Takes the terms to replace next out of the expression."""
        assert due is not None
        return [(each, self.total.blocks.pop(each.source)) for each in due]

    def replace(self, replacement: Replacement, block: Block, radius: Floats | None) -> None:
        """`radius` is that of the expression that the block was taken from, if it carries one."""
        method, total, table = self.method, self.total, replacement.table
        sign = -method.direction if method.swapped else method.direction
        if table is None or (substitution := method.substitutions[table, sign]) is None:
            self.replace_without_table(replacement.source, block, radius)
            return
        if table.stopped is not None:
            space, marks = total.at.space, table.stopped.astype(float)
            terms = block.explicit().within(space.columns(marks))
            kept = terms.values * terms.gather(Lookup(marks, space.boxes), total.at.box)
            self.stopped.append((table.source, terms.with_values(kept)))
        if radius is not None:
            total.errors.append(radius * (substitution.amplification[total.at.box] - 1))
        substitution.add_to(total, block, replacement.live, method.swapped)

    @abstractmethod
    def replace_without_table(self, source: int, block: Block, radius: Floats | None) -> None: ...
