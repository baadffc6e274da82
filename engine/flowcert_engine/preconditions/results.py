"""What the jobs give back."""

from dataclasses import dataclass
from typing import Any

from flowcert_engine.arrays import Floats
from flowcert_engine.preconditions.precondition import Precondition
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import Extent
from flowcert_engine.search.results import Counterexample, Verdict

DEFAULT_SECONDS = 60.0


@dataclass(frozen=True, eq=False)
class Derivation:
    """`region` is the first of the precondition's, or the rows that no input meets.

    On the path the network is `function`: a row an output, with the constant last. `met` tells
    whether the test input meets the postcondition. With no box, rounded rows are kept to
    |x| <= `limit`. `complete` is false if further parts of the path meet the postcondition.
    """

    problem: Problem
    precondition: Precondition
    region: Polytope
    extent: Extent
    output: Floats
    function: Any
    met: bool
    member: bool
    rows: int
    minimal: bool
    complete: bool
    limit: float | None
    radius: float
    radius_l2: float
    inner_box: tuple[Floats, Floats] | None
    influence: Floats
    seconds: float


@dataclass(frozen=True, eq=False)
class Cover:
    """`shares` go with the precondition's regions, largest first. All are shares of the box.

    They are computed volumes if `measured`, and else sampled. Once `finished`, the precondition is
    the weakest in the box, up to inward rounding. What is open of a cover that was not `stopped`
    was lost to rounding. `doubt` tells why a certifier could not be used.
    """

    problem: Problem
    precondition: Precondition
    shares: tuple[float, ...]
    violating_regions: tuple[Polytope, ...]
    safe: float
    violating: float
    open: float
    measured: bool
    stopped: bool
    finished: bool
    doubt: str | None
    seconds: float


@dataclass(frozen=True)
class Admission:
    """Of a table's `rows`, so many are `meeting` the postcondition, and of those so many lie
    `outside` the inputs considered. `added` counts those that each rule is the first to admit."""

    rows: int
    meeting: int
    outside: int
    added: tuple[int, ...]

    @property
    def admitted(self) -> int:
        return sum(self.added)

    @property
    def share(self) -> float:
        """Of the rows that meet the postcondition."""
        return self.admitted / self.meeting if self.meeting else 0.0


@dataclass(frozen=True, eq=False)
class Rules:
    """Each region of the precondition admits the most rows of the `data` that those before leave.

    `centre` is the mean of the first one's rows, and `most` the number of rules asked for.
    """

    problem: Problem
    precondition: Precondition
    data: Admission
    holdout: Admission | None
    centre: Floats
    most: int | None
    stopped: bool
    seconds: float


@dataclass(frozen=True, eq=False)
class Widening:
    """With no region, `reason` says why. `scale` is what the box around the input was shrunk to.

    `share` is sampled: the part of the region's own box that the region keeps.
    """

    problem: Problem
    precondition: Precondition
    certifier: str
    neurons: int
    scale: float
    share: float
    reason: str | None
    seconds: float


@dataclass(frozen=True, eq=False)
class Verification:
    problem: Problem
    verdict: Verdict
    counterexample: Counterexample | None
    seconds: float


AnyResult = Derivation | Cover | Rules | Widening | Verification
