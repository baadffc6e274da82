"""The variables of one run: neurons and noise symbols, and how large each can be.

A source is a layer, by its number, or a group of symbols, by a negative number. A cell is a
variable in a box, numbered box * size + variable.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.network.graph import Affine, Elementwise, InnerProduct, Layer, Network, Pool
from flowcert_engine.numerics.intervals import Interval
from flowcert_engine.numerics.rounding import LEAST_MARGIN, NEGLIGIBLE, SAFETY, TINY, constant
from flowcert_engine.runtime.blocks.kinds import DROPPED_SHARE, Diagonal, Lookup, reserve

# A map amplifies error by the ratio of a neuron's replacement to its magnitude. Where that can
# be large, no neuron counts as less than this share of its layer, or of one if that is all zeros.
MAGNITUDE_FLOOR = 2.0**-20
_TINY, _LEAST_MARGIN = constant(TINY), constant(LEAST_MARGIN)


class Grid(NamedTuple):
    """The cells of a source, and the box and variable of each, and each as a form's only term."""

    cells: Indices
    box: Indices
    variable: Indices
    identity: Diagonal


class Grids(dict[int, Grid]):
    """By the size of the source. Runs on the same number of boxes share them."""

    def __init__(self, boxes: int) -> None:
        self.boxes = boxes

    def __missing__(self, size: int) -> Grid:
        reserve(self.boxes * size)
        box = np.repeat(np.arange(self.boxes), size)
        cells, ones = np.arange(len(box)), np.ones(len(box))
        ones.flags.writeable = False
        variable = cells - box * size
        self[size] = Grid(cells, box, variable, Diagonal(ones, variable, size))
        return self[size]


class Space:
    """`dyadic` tells that the weights have few bits, so that looking for exact results pays.

    `underflow` bounds the value that a form loses if all its coefficients underflow, and
    `least_margin` is at least that.
    """

    def __init__(self, network: Network, grids: Grids, dyadic: bool, floored: bool) -> None:
        self.network, self.boxes, self.dyadic = network, grids.boxes, dyadic
        self.sizes = {source: layer.size for source, layer in enumerate(network.layers)}
        self.widest = max(self.sizes.values())
        self.underflow, self._largest = _TINY, 1.0
        self.least_margin = _LEAST_MARGIN
        self._floored = floored
        self._magnitudes: dict[int, Lookup] = {}
        self._grids = grids
        self._columns: dict[bytes, Indices] = {}

    def grid(self, source: int) -> Grid:
        return self._grids[self.sizes[source]]

    def new_symbols(self, size: int) -> int:
        source = len(self.network.layers) - len(self.sizes) - 1
        self.sizes[source] = size
        self._magnitudes[source] = Lookup(np.ones(self.boxes * size), self.boxes)
        return source

    def columns(self, sizes: Floats) -> Indices | None:
        """The variables whose size is not zero in some box, or None for all.

        Equal sets are one array.
        """
        used = np.logical_or.reduce(sizes.reshape(self.boxes, -1)) if self.boxes > 1 else sizes
        if np.count_nonzero(used) >= (1 - DROPPED_SHARE) * len(used):
            return None
        columns = used.nonzero()[0]
        return self._columns.setdefault(columns.tobytes(), columns)

    def magnitude(self, source: int) -> Lookup:
        """A bound on each variable's absolute value. It never changes, as errors refer to it."""
        if source not in self._magnitudes:
            self.set_magnitude(source, self.estimate(self.network.layers[source]))
        return self._magnitudes[source]

    def set_magnitude(self, source: int, magnitude: Floats) -> None:
        """By cell. Where it is infinite, the network's own intervals stand in."""
        if source in self._magnitudes:
            return
        if not self.allow_for(magnitude) and source:
            magnitude = np.minimum(magnitude, self.estimate(self.network.layers[source]))
            self.allow_for(magnitude)
        floor = _TINY
        if self._floored:
            largest = magnitude.reshape(self.boxes, -1).max(axis=1)
            floors = np.where(largest < NEGLIGIBLE, 1, largest) * MAGNITUDE_FLOOR
            floor = floors.repeat(self.sizes[source])
        self._magnitudes[source] = Lookup(magnitude + floor, self.boxes)

    def allow_for(self, magnitude: Floats) -> bool:
        """Makes `underflow` cover the coefficients of these quantities. True if all are finite."""
        largest = magnitude.item(magnitude.argmax())
        if not (finite := math.isfinite(largest)):
            largest = magnitude.max(initial=0, where=np.isfinite(magnitude))
        if largest > self._largest:
            self.underflow, self._largest = np.asarray(TINY * largest), largest
            if TINY * largest > LEAST_MARGIN:
                self.least_margin = self.underflow
        return finite

    def estimate(self, layer: Layer) -> Floats:
        """Magnitudes from those of the layer's sources, whatever the certifier knows."""
        inputs = [self.magnitude(source).values for source in layer.sources]
        if isinstance(layer, Affine):
            total = np.abs(layer.bias) + (0 if layer.bias_error is None else layer.bias_error)
            for term, magnitude in zip(layer.terms, inputs, strict=True):
                for linear in (term.weights, term.error):
                    total = total + (linear.absolute().apply(magnitude) if linear else 0)
        elif isinstance(layer, InnerProduct):
            total = layer.value(*inputs) + TINY
        elif isinstance(layer, Pool):
            total = inputs[0][:, layer.windows].max(axis=2)
        elif isinstance(layer, Elementwise):
            total = layer.function.enclose(*(Interval(-each, each) for each in inputs)).magnitude
        else:
            raise TypeError(f"no magnitude for {type(layer).__name__}")
        total = np.fmin(total * SAFETY, math.inf)  # Zero times infinity is no bound either.
        return np.broadcast_to(total, (self.boxes, layer.size)).ravel()


@dataclass(eq=False, slots=True)
class Rows:
    """The rows of a value, by the box of each, which never descends."""

    space: Space
    box: Indices
