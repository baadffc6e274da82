"""Where a layer's neurons stand: in which image, and whether the outputs depend on them."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from flowcert_engine.arrays import Indices, Mask
from flowcert_engine.network.graph import Affine, Elementwise, InnerProduct, Layer, Network, Pool
from flowcert_engine.network.maps import Convolution

# Channels, height and width.
Image = tuple[int, int, int]


def images_of(network: Network) -> list[Image | None]:
    """For each layer that a convolution comes before, the image that its neurons make."""
    images: list[Image | None] = []
    for layer in network.layers:
        found = [images[source] for source in layer.sources]
        if isinstance(layer, Affine):
            maps = [term.weights for term in layer.terms]
            found = [each.output_shape for each in maps if isinstance(each, Convolution)] + found
        elif isinstance(layer, Pool) and found[0] and (summing := as_convolution(layer, found[0])):
            found = [summing.output_shape]
        images.append(
            next((each for each in found if each and math.prod(each) == layer.size), None)
        )
    return images


def as_convolution(pool: Pool, image: Image) -> Convolution | None:
    """The convolution that sums each window, if the windows slide over the image in a grid."""
    channels, _, width = image
    if pool.size % channels:
        return None
    corners = pool.windows[: pool.size // channels, 0]
    taps, places = (_grid(each, width) for each in (pool.windows[0], corners))
    (kernel, dilations), (sides, strides) = taps, places
    ones, output = np.ones((channels, 1, *kernel)), (channels, *sides)
    summing = Convolution(ones, image, output, strides, (0, 0), dilations, channels)
    if (summing.shape[0], summing.fan_in) != pool.windows.shape:
        return None
    return summing if np.array_equal(summing.entries().columns, pool.windows.ravel()) else None


def _grid(pixels: Indices, width: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """The number of lines and of columns that some pixels lie on, and the first step of each."""
    down, across = (np.unique(each).tolist() for each in np.divmod(pixels, width))
    steps = [each[1] - each[0] if len(each) > 1 else 1 for each in (down, across)]
    return (len(down), len(across)), (steps[0], steps[1])


@lru_cache(2)
def cone_of_influence(network: Network) -> list[Mask]:
    """For each layer, the neurons from which weights that are not zero lead to an output."""
    cone = [np.zeros(layer.size, bool) for layer in network.layers]
    cone[-1][:] = True
    for layer, reached in zip(network.layers[::-1], cone[::-1], strict=True):
        for source, read in zip(layer.sources, _read_by(layer, reached), strict=True):
            cone[source][read] = True
    return cone


def _read_by(layer: Layer, neurons: Mask) -> Sequence[Mask | Indices]:
    """What some neurons read of each source."""
    if isinstance(layer, Affine):
        links = (term.weights.absolute() for term in layer.terms)
        return [each.apply_transposed(neurons[None].astype(float))[0] > 0 for each in links]
    if isinstance(layer, Pool):
        return [layer.windows[neurons]]
    if isinstance(layer, InnerProduct):
        return [windows[neurons] for windows in layer.windows]
    return [neurons] * len(layer.sources) if isinstance(layer, Elementwise) else []
