"""A property, held as VNN-LIB states it: the set of inputs and outputs that are unsafe.

Numbers are exact, since a decimal such as 0.1 is not a float.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

Values = Sequence[float] | Sequence[Fraction]


@dataclass(frozen=True, eq=False)
class Row:
    """sum of inputs[i] * X_i + sum of outputs[j] * Y_j <= bound, or < if `strict`."""

    inputs: Mapping[int, Fraction]
    outputs: Mapping[int, Fraction]
    bound: Fraction
    strict: bool = False
    origin: "Origin | None" = field(default=None, kw_only=True)

    @property
    def stated(self) -> "Row":
        """On the model's own outputs, where this row is on the scores before them."""
        return self.origin.row if self.origin else self

    def __invert__(self) -> "Row":
        inputs, outputs = ({k: -c for k, c in side.items()} for side in (self.inputs, self.outputs))
        origin = self.origin and Origin(~self.origin.row)
        return Row(inputs, outputs, -self.bound, not self.strict, origin=origin)

    def is_met(self, x: Values, y: Values) -> bool:
        """Decided exactly."""
        sides = ((self.inputs, x), (self.outputs, y))
        total = sum(c * Fraction(values[k]) for terms, values in sides for k, c in terms.items())
        return total < self.bound if self.strict else total <= self.bound


@dataclass(frozen=True, eq=False)
class Origin:
    """The row that another stands for. `excess` turns a margin of that other into one of this."""

    row: Row
    excess: Callable[[float], float] = float


@dataclass(frozen=True, eq=False)
class Ball:
    """sum of weights[i] * |X_i - centre[i]| ** power <= bound, or < if `strict`.

    The weights are positive, and the power is 1 or 2.
    """

    centre: Mapping[int, Fraction]
    weights: Mapping[int, Fraction]
    bound: Fraction
    power: int
    strict: bool = False

    def contains(self, x: Values) -> bool:
        """Decided exactly."""
        offsets = ((w, abs(Fraction(x[i]) - self.centre[i])) for i, w in self.weights.items())
        total = sum(weight * offset**self.power for weight, offset in offsets if offset)
        return total < self.bound if self.strict else total <= self.bound


@dataclass(frozen=True, eq=False)
class Box:
    """A closed range for each input. A strict bound is also a row of each of the region's cases.

    With a `ball`, only the inputs that are also in it count.
    """

    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    ball: Ball | None = field(default=None, kw_only=True)

    def misses_ball(self) -> bool:
        """Whether no input of the ranges is in the ball, as the one nearest its centre shows."""
        if self.ball is None:
            return False
        ranges = enumerate(zip(self.lower, self.upper, strict=True))
        nearest = [min(max(self.ball.centre.get(i, low), low), high) for i, (low, high) in ranges]
        return not self.ball.contains(nearest)


@dataclass(frozen=True, eq=False)
class Region:
    """A point of the box is unsafe if it meets all the rows of any one case."""

    box: Box
    cases: tuple[tuple[Row, ...], ...]


@dataclass(frozen=True)
class Tensor:
    """As VNN-LIB 2.0 declares it. Its entries are the inputs or the outputs from `start` on."""

    name: str
    is_output: bool
    start: int
    shape: tuple[int, ...]
    network: int = 0


@dataclass(frozen=True)
class Declared:
    """One of a query's networks. Their inputs follow one another, as do their outputs."""

    name: str
    input_size: int
    output_size: int
    equal_to: str | None = None


@dataclass(frozen=True, eq=False)
class Property:
    """It holds if no region has an unsafe point. Only VNN-LIB 2.0 declares tensors and networks."""

    input_size: int
    output_size: int
    regions: tuple[Region, ...]
    tensors: tuple[Tensor, ...] = ()
    networks: tuple[Declared, ...] = ()

    @property
    def input_tensors(self) -> tuple[tuple[int, ...], ...]:
        return tuple(each.shape for each in self.tensors if not each.is_output)

    @property
    def output_tensors(self) -> tuple[tuple[int, ...], ...]:
        return tuple(each.shape for each in self.tensors if each.is_output)
