"""What a repair gives back. Reading it needs no numpy."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path


class RepairVerdict(Enum):
    HOLDS = "holds"
    CONFLICT = "conflict"
    UNKNOWN = "unknown"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Change:
    """How far the weights and biases moved. `relative` is the ratio of L2 norms to the old ones."""

    layers: tuple[str, ...]
    changed: int
    total: int
    largest: float
    relative: float


@dataclass(frozen=True)
class Agreement:
    """The new model against the old, on inputs that the repair did not use.

    `same_largest` and `same_smallest` are the shares of them on which that output stays the same
    one. They are None unless one of the model's outputs holds classes.
    """

    inputs: int
    drawn_from: str
    same_largest: float | None
    same_smallest: float | None
    mean_difference: float
    largest_difference: float


@dataclass(frozen=True)
class Accuracy:
    """The share of so many labelled rows that the model classifies rightly."""

    rows: int
    before: float
    after: float


@dataclass(frozen=True)
class Repair:
    """Only `HOLDS` comes with a written `output`, its `change` and its `agreement`.

    With labels it has the `accuracy` on every row, and that on the rows that it did not use.
    """

    verdict: RepairVerdict
    reason: str
    seconds: float
    rounds: int
    output: Path | None = None
    change: Change | None = None
    agreement: Agreement | None = None
    accuracy: Accuracy | None = None
    held_out_accuracy: Accuracy | None = None
