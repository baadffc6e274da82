"""What a precondition is derived from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.data.columns import Columns
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.numerics.rationals import Fractions, to_fractions
from flowcert_engine.preconditions.precondition import Precondition, Region, takes_values
from flowcert_engine.properties.condition import Clauses, Condition
from flowcert_engine.properties.property import Box
from flowcert_language.errors import InputError


@dataclass(frozen=True, eq=False)
class Problem:
    """`input` is the test input. The inputs considered lie in the `box`, meet the clauses of
    `where`, and take their `categories`.

    Where the user gave numbers that floats only approach, `written` is the test input itself, and
    `stated_box` is the box that `box` encloses. `columns` tells how a table was read.
    The network and the postcondition end at the scores, if a Softmax or Sigmoid is `left_out`.
    """

    network: Network
    input: Floats | None
    postcondition: Condition
    box: tuple[Floats, Floats] | None
    names: tuple[str, ...]
    written: Fractions | None = None
    stated_box: Box | None = None
    columns: Columns | None = None
    left_out: str | None = None
    where: Clauses = ()
    categories: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @property
    def member_condition(self) -> Condition:
        """What each member of a region must meet."""
        return replace(self.postcondition, clauses=self.postcondition.clauses + self.where)

    def precondition(self, regions: Iterable[Region]) -> Precondition:
        network, clauses = self.network, self.postcondition.clauses
        stated = tuple(tuple(row.stated for row in clause) for clause in clauses)
        texts = {i: x for i, x in network.categories.items() if isinstance(x[0], str)}
        return Precondition(
            tuple(regions),
            replace(self.postcondition, clauses=stated),
            self.names,
            network.input_shape,
            network.output_size,
            self.categories,
            {i: tuple(map(str, labels)) for i, labels in texts.items()},
        )

    def is_met(self, points: Floats) -> Mask:
        """Which points meet the postcondition, with the network run in float64."""
        with np.errstate(all="ignore"):
            pairs = zip(points, evaluate(self.network, points), strict=True)
        met = (np.isfinite(y).all() and self.postcondition.is_met(x, y) for x, y in pairs)
        return np.fromiter(met, bool)

    def is_considered(self, points: Floats) -> Mask:
        (lower, upper), where = self.required_box("--data"), Condition(self.where, "")
        inside = ((lower <= points) & (points <= upper)).all(axis=1)
        inside &= np.fromiter((where.is_met(x, []) for x in points), bool)
        return np.asarray(inside & takes_values(points, self.categories))

    def required_input(self) -> Floats:
        if self.input is None:
            raise InputError("A test input is needed. Give one with --input 1,2 or --input FILE.")
        return self.input

    def exact_input(self) -> Fractions:
        """The test input as it was written, with 0.1 as one tenth."""
        return to_fractions(self.required_input()) if self.written is None else self.written

    def required_box(self, job: str) -> tuple[Floats, Floats]:
        if self.box is None:
            raise InputError(
                f"{job} needs a box of inputs. Add --domain FILE, --within PROPERTY or --epsilon E."
            )
        return self.box

    def box_of_codes(self, points: Floats) -> tuple[Floats, Floats]:
        """The box, with each input that the model encodes kept to the points' values."""
        ends, encoded = np.array(self.required_box("A category")), list(self.network.categories)
        ends[:, encoded] = points[:, encoded].min(axis=0), points[:, encoded].max(axis=0)
        return ends[0], ends[1]

    def whole_box(self, job: str) -> tuple[Floats, Floats]:
        """For a job that takes no rows between inputs. A strict bound counts as a closed one."""
        if any(len(clause) > 1 or len(clause[0].inputs) > 1 for clause in self.where):
            raise InputError(
                f"{job} works on a box, so each --where may only bound one input. "
                "One path, and --cover with --data, take any condition."
            )
        return self.required_box(job)
