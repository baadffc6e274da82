"""What certifying gives back. Reading it needs no numpy."""

import math
from dataclasses import dataclass
from enum import Enum

EARLY_TIMEOUT = "The time ran out before the certifier's first pass was done. Allow more time."
SLOW_STEP = "The time ran out in a step that is slow on this model. Allow more time."


class Verdict(Enum):
    HOLDS = "holds"
    VIOLATED = "violated"
    UNKNOWN = "unknown"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Counterexample:
    """An input of the model's own type inside the region, and the model's outputs there.

    `condition` is the unsafe case that they meet, such as "Y_1 >= Y_7". `runtime` ran the model.
    """

    input: tuple[float, ...]
    output: tuple[float, ...]
    condition: str
    runtime: str = "onnxruntime"


@dataclass(frozen=True)
class Margin:
    """How far a region stays from one of its unsafe cases, by the certifier's first pass.

    The distance lies between `lower` and `upper` on the whole region. `ruled_out` is the rigorous
    form of `lower > 0`.
    """

    region: int
    condition: str
    lower: float
    upper: float
    ruled_out: bool


@dataclass(frozen=True)
class Status:
    """What a search is doing, the share of the region shown safe, and the least open margin."""

    activity: str
    decided: float
    margin: float | None

    def __str__(self) -> str:
        known = self.margin is not None and math.isfinite(self.margin)
        margin = f", margin {self.margin:.3g}" if known else ""
        return f"{self.activity.capitalize()}: {int(100 * self.decided)}% safe{margin}"


@dataclass(frozen=True)
class Result:
    """`reason` explains any verdict in plain words, and `boxes` counts those that were bounded.

    `decided` is the share of the input region that was shown safe. It and the margins rest on
    the certifier, so they are `guaranteed` only if every rule that ran is proved.
    """

    verdict: Verdict
    seconds: float
    reason: str
    counterexamples: tuple[Counterexample, ...] = ()
    margins: tuple[Margin, ...] = ()
    guaranteed: bool = False
    decided: float = 0.0
    boxes: int = 0

    @property
    def counterexample(self) -> Counterexample | None:
        return self.counterexamples[0] if self.counterexamples else None


@dataclass(frozen=True)
class LayerSummary:
    """`unstable` counts the neurons that may be on either side of a kink, if the layer has one."""

    name: str
    operator: str
    size: int
    mean_width: float
    unstable: int | None
    seconds: float


@dataclass(frozen=True)
class Gain:
    """The bounds of a plain pass, beside those that so many steps of optimising gave."""

    steps: int
    has_parameters: bool
    lower: tuple[float, ...]
    upper: tuple[float, ...]


@dataclass(frozen=True)
class OutputBounds:
    """Bounds on each output over all of a property's inputs, and the time of the analysis alone.

    `reason` says why they are not `guaranteed`, or why a side is infinite.
    """

    lower: tuple[float, ...]
    upper: tuple[float, ...]
    seconds: float
    guaranteed: bool
    reason: str | None
    layers: tuple[LayerSummary, ...]
    gain: Gain | None = None
