"""A data set's samples, and the property that each keeps its label under a perturbation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.data.amounts import Amount, Vary, read_moves
from flowcert_engine.data.categories import Categories, encoded_categories, split_by_category
from flowcert_engine.data.columns import Columns
from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import Source, Table, add_labels, read_table
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.network.signature import Final, Head, Label
from flowcert_engine.properties.classes import class_head, class_heads, class_scores, heads_of, wins
from flowcert_engine.properties.property import Ball, Box, Property, Region, Row
from flowcert_language.errors import InputError

SAMPLES_AT_ONCE = 64
# As a share of the largest output.
FINEST_TOLERANCE = 1e-12
ZERO, ONE = Fraction(0), Fraction(1)


@dataclass(frozen=True, eq=False)
class DataSet:
    """Samples, how they may move, and how they reach the model, which sees (sample - mean) / std.

    `mean` and `std` have one value, one a channel or one an input. The valid range and any epsilon
    are in the data's own units. With a `tolerance`, outputs must stay near their own values.
    `norm` is 1 or 2 for a ball, and None where each input moves on its own.
    """

    source: Source
    labels: Source | None = None
    label_column: str | None = None
    valid_range: tuple[Fraction, Fraction] | None = None
    mean: tuple[Fraction, ...] = (ZERO,)
    std: tuple[Fraction, ...] = (ONE,)
    limit: int | None = None
    vary: Vary | None = None
    tolerance: Amount | None = None
    head: str | None = None
    norm: int | None = None

    @property
    def title(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else "The data"


@dataclass(frozen=True)
class Reading:
    """How a data set was taken. `moves` has the amount of each input that varies by name."""

    columns: Columns | None
    names: tuple[str, ...]
    moves: dict[str, str]
    categories: dict[str, tuple[Label, ...]]
    tolerance: str | None
    norm: int | None
    normalised: bool
    files: tuple[str, ...]


@dataclass(frozen=True)
class InputScale:
    """An input moves by epsilon times `step`, or to any of its categories, and is normalised."""

    step: Amount | None
    mean: Fraction
    std: Fraction


@dataclass(frozen=True, eq=False)
class Sample:
    """Input i follows `scales[groups[i]]`. The sample fails where the outputs meet a case."""

    values: list[Fraction]
    cases: tuple[tuple[Row, ...], ...]
    outputs: int
    valid_range: tuple[Fraction, Fraction] | None
    scales: list[InputScale]
    groups: list[int]
    categories: Categories
    norm: int | None

    def robustness(self, epsilon: Fraction) -> Property:
        @cache  # An image has few distinct values.
        def ends(numerator: int, denominator: int, group: int) -> list[Fraction]:
            value, scale = Fraction(numerator, denominator), self.scales[group]
            reach = epsilon * scale.step.at(value) if scale.step else ZERO
            low, high = value - reach, value + reach
            if self.valid_range:
                low, high = (
                    min(max(end, self.valid_range[0]), self.valid_range[1]) for end in (low, high)
                )
            return sorted([(low - scale.mean) / scale.std, (high - scale.mean) / scale.std])

        pairs = zip(self.values, self.groups, strict=True)
        ranges = [ends(*x.as_integer_ratio(), group) for x, group in pairs]
        for i, values in self.categories.items():
            if self.scales[self.groups[i]].step is None:
                ranges[i] = [Fraction(min(values)), Fraction(max(values))]
        # The sample's own value counts even if the model does not list it.
        reachable = {i: sorted({*vs, self.values[i]}) for i, vs in self.categories.items()}
        lower, upper = zip(*ranges, strict=True)
        boxes = split_by_category(Box(lower, upper, ball=self._ball(epsilon)), reachable)
        return Property(len(ranges), self.outputs, tuple(Region(box, self.cases) for box in boxes))

    def _ball(self, epsilon: Fraction) -> Ball | None:
        """Each input's move is measured in its own step. One that takes any category is free."""
        if self.norm is None:
            return None
        centre, weights = {}, {}
        for i, (value, group) in enumerate(zip(self.values, self.groups, strict=True)):
            scale = self.scales[group]
            if scale.step and (step := scale.step.at(value)):
                # As its range is, a value that float32 put just outside is moved into the range.
                low, high = self.valid_range or (value, value)
                centre[i] = (min(max(value, low), high) - scale.mean) / scale.std
                weights[i] = abs(scale.std / step) ** self.norm
        return Ball(centre, weights, epsilon**self.norm, self.norm)


class Samples:
    """A data set as read for one network. Without labels, each sample's is the model's class."""

    def __init__(self, data: DataSet, network: Network) -> None:
        if 0 in data.std:
            raise InputError("A standard deviation is 0. Give one that the data can be divided by.")
        self._data, self._network = data, network
        self._head = None if data.tolerance else class_head(network, data.head)
        self._table = _read(data, network, self._head)
        inputs = self._table.inputs[: data.limit]
        _check_range(data, inputs)
        mean = _spread("mean", data.mean, network.input_shape)
        std = _spread("std", data.std, network.input_shape)
        names = self._table.names or tuple(f"X_{i}" for i in range(network.input_size))
        steps, self._categories = _steps(data, network, self._table, names, mean, std)
        group_of: dict[InputScale, int] = {}
        scales = map(InputScale, steps, mean, std)
        self._groups = [group_of.setdefault(scale, len(group_of)) for scale in scales]
        self._scales = list(group_of)
        self._outputs = _outputs(data, network, inputs, np.array(mean, float), np.array(std, float))
        self._compared = _compared_outputs(data, network) if data.tolerance else []
        if data.tolerance:
            _check_tolerance(data.tolerance, self._outputs[:, self._compared])
        self.labelled = self._table.labels is not None
        moves = {x: str(s or "any") for x, s in zip(names, steps, strict=True) if s != Amount(ZERO)}
        self.reading = Reading(
            self._table.columns,
            names,
            {} if data.vary is None else moves,
            {names[i]: network.categories.get(i, x) for i, x in self._categories.items()},
            str(data.tolerance) if data.tolerance else None,
            data.norm,
            any(mean) or set(std) != {ONE},
            self._table.files[: data.limit],
        )

    def __len__(self) -> int:
        return len(self._outputs)

    def label_and_prediction(self, number: int) -> tuple[Label | float, Label | float]:
        """In the model's own labels. For a regressor both are its first output."""
        if self._head is None:
            return (float(self._outputs[number, self._compared[0]]),) * 2
        label, prediction = self._positions(self._head, number)
        return self._head.classes[label], self._head.classes[prediction]

    def sample(self, number: int) -> Sample:
        if self._head:
            rows = [~row for row in wins(self._head, self._positions(self._head, number)[0])]
        else:
            rows = [row for j in self._compared for row in self._too_far(number, j)]
        return Sample(
            self._table.exact_row(number),
            tuple((row,) for row in rows),
            self._network.output_size,
            self._data.valid_range,
            self._scales,
            self._groups,
            self._categories,
            self._data.norm,
        )

    def _positions(self, head: Head, number: int) -> tuple[int, int]:
        """Of the label, and of the class with the highest score. A label that only ties loses."""
        (scores,) = class_scores(head, self._outputs[number][None])
        label = int(scores.argmax() if self._table.labels is None else self._table.labels[number])
        rival = int(np.where(np.arange(len(scores)) == label, -np.inf, scores).argmax())
        return label, label if scores[label] > scores[rival] else rival

    def _too_far(self, number: int, j: int) -> tuple[Row, Row]:
        assert self._data.tolerance
        own = Fraction(self._outputs[number, j])
        reach = self._data.tolerance.at(own)
        return Row({}, {j: ONE}, own - reach, True), Row({}, {j: -ONE}, -own - reach, True)


def _read(data: DataSet, network: Network, head: Head | None) -> Table:
    schema = Schema.of(network, head=head)
    is_folder = isinstance(data.source, Path) and data.source.is_dir()
    if is_folder and data.std == (ONE,) and data.valid_range is None:
        raise InputError(
            "Pixels are read as 0 to 255. Say what the model takes: --range 0,255, with "
            "--std 255 if that is 0 to 1."
        )
    if head is None:
        if data.labels is not None:
            raise InputError("--tolerance is about the model's own output. Leave out --labels.")
        return read_table(data.source, schema, data.label_column, labelled=False)
    try:
        table = read_table(data.source, schema, data.label_column, data.labels is None)
        table = table if data.labels is None else add_labels(table, data.labels, schema)
        if table.labels is None and head not in class_heads(network):
            raise InputError(f"{data.title} has no labels to show that the one output is a logit.")
    except InputError as error:
        if head in class_heads(network):
            raise
        raise InputError(f"{error} If the model is a regressor, add --tolerance T.") from None
    return table


def _steps(
    data: DataSet,
    network: Network,
    table: Table,
    names: Sequence[str],
    mean: Sequence[Fraction],
    std: Sequence[Fraction],
) -> tuple[list[Amount | None], dict[int, tuple[int, ...]]]:
    """How each input moves, and the values of those that move among categories."""
    encoded = encoded_categories(network)
    texts = {i for i, values in network.categories.items() if isinstance(values[0], str)}
    if data.vary is None:
        moves: dict[int, Amount | None] = {i: Amount(ONE) for i in range(len(names))}
        moves, categories = moves | dict.fromkeys(texts, Amount(ZERO)), encoded
    else:
        moves, categories = read_moves(data.vary, names), table.categories() | encoded
    categories = {
        i: vs for i, vs in categories.items() if i in moves and (mean[i], std[i]) == (ZERO, ONE)
    }
    for i, step in moves.items():
        if step is None and i not in categories:
            raise InputError(f"{names[i]!r} is not categorical. Give --vary an amount for it.")
        if step and step.size and i in texts:
            raise InputError(f"The values of {names[i]!r} have no order. Write {names[i]}=any.")
    return [moves.get(i, Amount(ZERO)) for i in range(len(names))], categories


def _compared_outputs(data: DataSet, network: Network) -> list[int]:
    heads = heads_of(network) if data.head is None else [class_head(network, data.head)]
    if any(head.final not in (Final.NONE, Final.SIGMOID) for head in heads):
        raise InputError("--tolerance is for a regressor, and this is a classifier. Leave it out.")
    return [j for head in heads for j in head.outputs]


def _check_tolerance(tolerance: Amount, outputs: Floats) -> None:
    """A sample's own output is rounded, so the sample itself could break a finer tolerance."""
    if tolerance.size <= FINEST_TOLERANCE * (1 if tolerance.relative else np.abs(outputs).max()):
        raise InputError(
            f"--tolerance {tolerance} is within the rounding of a sample's own output. Give a "
            "larger one, or ask --ignore with --domain whether an input has any effect at all."
        )


def _check_range(data: DataSet, inputs: Floats) -> None:
    if data.valid_range is None:
        return
    low, high = map(float, data.valid_range)
    if low > high:
        raise InputError(f"The range from {low:g} to {high:g} is empty. Give the lower end first.")
    # A value at the end of the range may have been stored in float32.
    least, most = min(low, float(np.float32(low))), max(high, float(np.float32(high)))
    if len(outside := np.argwhere((inputs < least) | (inputs > most))):
        sample, column = outside[0]
        raise InputError(
            f"{data.title}: sample {sample} has the value {inputs[sample, column]:g}, outside the "
            f"range from {low:g} to {high:g}. Give the range in the data's own units."
        )


def _spread(name: str, values: Sequence[Fraction], shape: tuple[int, ...]) -> list[Fraction]:
    """One value for each input."""
    sizes, count = [size for size in shape if size > 1], math.prod(shape)
    if len(values) in (1, count):
        return list(values) * (count // len(values))
    first, last = (len(sizes) > 1 and sizes[axis] == len(values) for axis in (0, -1))
    if first == last:
        raise InputError(
            f"The {name} has {len(values)} values, which name no one axis of the model's input "
            f"{list(shape)}. Give one value, one for each channel or one for each input."
        )
    repeats = count // len(values)
    return [value for value in values for _ in range(repeats)] if first else list(values) * repeats


@np.errstate(all="ignore")
def _outputs(data: DataSet, network: Network, inputs: Floats, mean: Floats, std: Floats) -> Floats:
    parts = np.array_split(inputs, math.ceil(len(inputs) / SAMPLES_AT_ONCE))
    outputs = np.concatenate([evaluate(network, (part - mean) / std) for part in parts])
    if len(overflowing := np.flatnonzero(~np.isfinite(outputs).all(axis=1))):
        raise InputError(
            f"{data.title}: the model overflows float64 on sample {overflowing[0]}. "
            "Check its values, the mean and the standard deviation."
        )
    return outputs
