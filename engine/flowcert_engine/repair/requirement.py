"""A property that the repaired model must have, and the inputs at which it was in danger."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.graph import Network
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Property, Region, Row
from flowcert_engine.repair.behaviour import sample
from flowcert_engine.repair.dense import DenseModel
from flowcert_engine.repair.outputs import on_dense_part

# Margins, as a share of how far the outputs typically are from an unsafe case.
FIRST_MARGINS, SMALL_MARGIN, LARGEST_MARGIN = (0.01, 0.08), 0.12, 10.0
# A certifier loses more on a larger model, so the first margin grows with its neurons.
MARGIN_A_NEURON = 1 / 3_000


@dataclass(frozen=True, eq=False)
class Case:
    """Unsafe where x is in the box and inputs @ x + outputs @ y <= bounds.

    Rows that read outputs are scaled to a largest coefficient of 1, so margins compare.
    """

    region: Region
    rows: tuple[Row, ...]
    lower: Floats
    upper: Floats
    inputs: Floats
    outputs: Floats
    bounds: Floats

    @property
    def reads_outputs(self) -> Mask:
        return np.asarray(self.outputs.any(axis=1))

    def limits(self, x: Floats) -> Floats:
        """[points, rows]: what outputs @ y must exceed for a row to be false."""
        return self.bounds - x @ self.inputs.T

    def reached_by(self, x: Floats) -> Indices:
        """The points at which the outputs alone can keep this case from being met."""
        limits = self.limits(x)[:, ~self.reads_outputs]
        tolerance = 1e-9 * (1 + np.abs(x) @ np.abs(self.inputs[~self.reads_outputs]).T)
        inside = ((self.lower <= x) & (x <= self.upper)).all(axis=1)
        return np.flatnonzero(inside & (limits >= -tolerance).all(axis=1))

    def slack(self, x: Floats, y: Floats) -> Floats:
        """[points, rows]: by how much each row that reads outputs is false."""
        return np.where(self.reads_outputs, y @ self.outputs.T - self.limits(x), -np.inf)


class Requirement:
    """The repair aims to stay `margin` away from each unsafe case, which makes the proof short.

    `latest` holds the worst input of each round that had any, the last round first. `property` is
    the `stated` one on the dense layers' outputs, where it may have to be stronger.
    """

    def __init__(
        self,
        name: str,
        stated: Property,
        network: Network,
        model: DenseModel,
        rng: np.random.Generator,
    ) -> None:
        property, self.is_stronger = on_dense_part(stated, network)
        self.name, self.stated, self.property = name, stated, property
        self.latest: Floats = np.empty((0, property.input_size))
        self.cases = [
            _case(property, region, rows) for region in property.regions for rows in region.cases
        ]
        self._slack, self._largest = self._typical_slack(model, rng), LARGEST_MARGIN
        neurons = sum(map(len, model.matrices))
        self.margin = float(np.clip(MARGIN_A_NEURON * neurons, *FIRST_MARGINS)) * self._slack

    @property
    def violated(self) -> bool:
        return len(self.latest) > 0

    def raise_margin(self, factor: float) -> None:
        self.margin = min(factor * self.margin, self._largest * self._slack)

    def keep_margin_small(self) -> None:
        """Once drift is what limits a repair, a longer proof costs less than a wider margin."""
        self._largest = SMALL_MARGIN
        self.margin = min(self.margin, SMALL_MARGIN * self._slack)

    def distance(self, x: Floats, y: Floats) -> Floats:
        """How far each point's outputs are from being unsafe: infinite outside the regions."""
        nearest = np.full(len(x), np.inf)
        for case in self.cases:
            at = case.reached_by(x)
            slack = case.slack(x[at], y[at]).max(axis=1, initial=-np.inf)
            nearest[at] = np.minimum(nearest[at], slack)
        return nearest

    def widened(self, margin: float) -> Property:
        """The property with outputs unsafe also where they are within `margin` of being so."""

        def moved(row: Row) -> Row:
            return replace(row, bound=row.bound + Fraction(margin) * _scale(row))

        regions = tuple(
            Region(region.box, tuple(tuple(map(moved, rows)) for rows in region.cases))
            for region in self.property.regions
        )
        return replace(self.property, regions=regions)

    def _typical_slack(self, model: DenseModel, rng: np.random.Generator) -> float:
        if not self.cases:
            return 0.0
        x = sample([case.region.box for case in self.cases], 512, rng)
        y = model.outputs(x)
        distances = np.abs(self.distance(x, y))
        distances = distances[np.isfinite(distances) & (distances > 0)]
        return float(np.median(distances) if len(distances) else np.abs(y).max() or 1)


def cases_at(
    requirements: Sequence[Requirement], x: Floats
) -> Iterator[tuple[Requirement, Case, Indices]]:
    """Each case that some of the points reach, with those points."""
    for requirement in requirements:
        for case in requirement.cases:
            if len(at := case.reached_by(x)):
                yield requirement, case, at


def _scale(row: Row) -> Fraction:
    return max(map(abs, row.outputs.values()), default=Fraction(0))


def _case(property: Property, region: Region, rows: tuple[Row, ...]) -> Case:
    inputs = np.zeros((len(rows), property.input_size))
    outputs, bounds = np.zeros((len(rows), property.output_size)), np.zeros(len(rows))
    for number, row in enumerate(rows):
        scale = _scale(row) or 1
        bounds[number] = row.bound / scale
        for matrix, terms in ((inputs, row.inputs), (outputs, row.outputs)):
            matrix[number, list(terms)] = [value / scale for value in terms.values()]
    return Case(region, rows, *outer_bounds(region.box), inputs, outputs, bounds)
