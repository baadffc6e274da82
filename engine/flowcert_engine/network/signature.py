"""What a model tells of its inputs and outputs, beside the function between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import Any

import numpy as np

Label = int | str


@dataclass(frozen=True)
class InputTensor:
    """An input of the model, whose entries are X_start onward in row-major order."""

    name: str
    shape: tuple[int, ...]
    start: int
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def entries(self) -> range:
        return range(self.start, self.start + self.size)


class Final(Enum):
    """What a head applies to its scores. Each keeps their order."""

    NONE = "none"
    SIGMOID = "Sigmoid"
    SOFTMAX = "Softmax"
    LOG_SOFTMAX = "LogSoftmax"
    ARGMAX = "ArgMax"


@dataclass(frozen=True)
class Head:
    """An output of the model, whose entries are Y_start onward. Those of an ArgMax are its scores.

    `labels` are the model's own names for its classes, if it has any. `other_label` is an output
    by which the model decides otherwise than for the highest of these, as by a tuned threshold.
    Of classes that tie the first wins, unless `ties_last`.
    """

    name: str
    shape: tuple[int, ...]
    start: int
    final: Final = Final.NONE
    labels: tuple[Label, ...] | None = None
    other_label: str | None = None
    ties_last: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def outputs(self) -> range:
        return range(self.start, self.start + self.size)

    @property
    def is_softmax(self) -> bool:
        return self.final in (Final.SOFTMAX, Final.LOG_SOFTMAX)

    @property
    def classes(self) -> tuple[Label, ...]:
        """As a classifier. A single output is the second of two classes' probability, or logit."""
        return self.labels or tuple(range(max(self.size, 2)))

    def margin(self, winner: int, loser: int) -> tuple[dict[int, Fraction], Fraction]:
        """Coefficients of the outputs and a constant, whose sum is positive where `winner` leads.

        Both are positions in `classes`.
        """
        if self.size > 1:
            pair = {self.start + winner: Fraction(1), self.start + loser: Fraction(-1)}
            return pair, Fraction(0)
        sign = Fraction(winner - loser)
        return {self.start: sign}, -sign / 2 if self.final is Final.SIGMOID else Fraction(0)


def input_names(inputs: Sequence[InputTensor]) -> tuple[str, ...] | None:
    """A name for each X_i. The name of a model's only input is that of a whole row, so none."""
    if len(inputs) < 2:
        return None
    return tuple(
        each.name if each.size == 1 else f"{each.name}[{entry}]"
        for each in inputs
        for entry in range(each.size)
    )
