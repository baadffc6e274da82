"""What looking inside a pass gives back. Reading it needs no numpy."""

from dataclasses import dataclass

Range = tuple[float, float]


@dataclass(frozen=True)
class RuleLoss:
    transformer: str
    operator: str
    share: float


@dataclass(frozen=True)
class NeuronLoss:
    layer: int
    index: int
    operator: str
    share: float


@dataclass(frozen=True)
class Losses:
    """One pass bounds the distance from the unsafe `condition` by `bound`, and the least distance
    found at an input of the box is `reached`.

    The shares of that gap add up to one over the `rules`, largest first, and over the `layers`.
    `neurons` has the costliest of each layer and of all, largest first. With no gap there are none.
    """

    condition: str
    bound: float
    reached: float
    rules: tuple[RuleLoss, ...]
    layers: tuple[float, ...]
    neurons: tuple[NeuronLoss, ...]


@dataclass(frozen=True)
class NeuronLine:
    """A bound on a neuron, as a function of the operand that its plot moves."""

    name: str
    slope: float
    intercept: float


@dataclass(frozen=True)
class NeuronState:
    """`fields` has each one's name and text. `operand` is the range over which `lines` hold."""

    range: Range
    fields: tuple[tuple[str, str], ...]
    operand: Range | None
    lines: tuple[NeuronLine, ...]


@dataclass(frozen=True)
class NeuronView:
    """`reached` is the range of the values found at inputs of the box.

    `curve` has points of the neuron's function of the `operand` so named. Any other operand stands
    at the middle of its range.
    """

    layer: int
    index: int
    node: str
    operator: str
    reached: Range
    operand: str | None
    curve: tuple[tuple[float, float], ...]
    plain: NeuronState
    optimised: NeuronState | None
