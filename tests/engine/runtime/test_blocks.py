"""Blocks of every kind against plain matrices, on convolutions of every geometry."""

from itertools import product

import numpy as np
import pytest

from flowcert_engine.network import maps
from flowcert_engine.runtime.blocks import tiles, weights
from flowcert_engine.runtime.blocks.kinds import Dense, Diagonal, Lookup
from flowcert_engine.runtime.blocks.products import add_blocks, merge_blocks, multiply_blocks
from flowcert_engine.runtime.blocks.weights import Masked, Shared, Weights


def matrix(block):
    return block.explicit().to_dense().values


def convolution(rng, image):
    while True:
        groups = rng.choice([1, image[0]])
        kernel, strides, dilations = (
            rng.integers(1, 4, 2),
            rng.integers(1, 4, 2),
            rng.integers(1, 3, 2),
        )
        before, after = rng.integers(0, 4, (2, 2))
        sides = (image[1:] + before + after - (kernel - 1) * dilations - 1) // strides + 1
        if sides.min() > 0:
            values = rng.normal(size=(2 * groups, image[0] // groups, *kernel))
            layout = [tuple(each.tolist()) for each in (strides, before, dilations)]
            return maps.Convolution(values, image, (len(values), *sides.tolist()), *layout, groups)


def some_columns(rng, size):
    return np.flatnonzero(rng.random(size) < 0.6) if rng.random() < 0.7 else None


@pytest.mark.parametrize("seed", range(40))
def test_pulling_back_through_convolutions(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(tiles, "CALL_COST", rng.choice([0, 50, 5000]))
    monkeypatch.setattr(weights, "PATCH_SHARE", rng.choice([0, 99]))
    first = convolution(rng, (2, int(rng.choice([1, 9])), 8))
    second = convolution(rng, first.output_shape)
    patches = Weights(second).rows(np.arange(second.shape[0]))
    np.testing.assert_array_equal(matrix(patches), second.to_dense())
    dense = patches.to_dense(some_columns(rng, patches.size))
    diagonal = Diagonal(rng.normal(size=3), rng.integers(0, patches.size, 3), patches.size)
    for block in (patches, dense, patches.to_sparse(), diagonal):
        wanted = some_columns(rng, first.shape[1])
        found = Weights(first).pulled_back(block, wanted)
        expected = matrix(block) @ first.to_dense()
        chosen = expected if wanted is None else expected[:, wanted]
        np.testing.assert_allclose(found.to_dense(wanted).values, chosen, atol=1e-12)
        table, box = rng.normal(size=(2, found.size)), np.sort(rng.integers(0, 2, found.count))
        sums = (matrix(found) * table[box]).sum(axis=1)
        np.testing.assert_allclose(found.dot(Lookup(table.ravel(), 2), box), sums, atol=1e-12)


def blocks_of_every_kind(seed):
    """Each has a row for every neuron of a 2x3x3 image in two boxes, over such an image."""
    rng, image, cells = np.random.default_rng(seed), (2, 3, 3), np.arange(36)
    wide = maps.Convolution(rng.normal(size=(2, 2, 3, 3)), image, image, padding=(1, 1))
    narrow = maps.Convolution(rng.normal(size=(2, 2, 1, 2)), image, image)
    full = Dense(rng.normal(size=(36, 18)), None, 18)
    return [
        Shared(Weights(wide), cells),
        Shared(Weights(maps.Dense(rng.normal(size=(18, 18)))), cells),
        Masked(Shared(Weights(wide), cells), rng.random(36) < 0.5),
        Weights(narrow).rows(cells % 18),
        Weights(narrow).rows(rng.permutation(36) % 18),
        Diagonal(rng.normal(size=36), cells % 18, 18),
        Diagonal(rng.normal(size=36), rng.integers(0, 18, 36), 18),
        full,
        full.to_dense(rng.permutation(18)[:7]),
        full.with_values(full.values * (rng.random((36, 18)) < 0.1)).to_sparse(),
    ]


def test_mirroring_a_block():
    signs = np.tile([[1], [-1]], (36, 1))
    for block in blocks_of_every_kind(0):
        before = matrix(block).copy()
        np.testing.assert_array_equal(matrix(block.mirrored(None)), before.repeat(2, 0) * signs)
        np.testing.assert_array_equal(matrix(block), before)


def test_sums_products_and_merges_of_any_two_kinds():
    box = np.repeat([0, 1], 18)
    first, second, _ = map(np.sort, np.split(np.random.default_rng(0).permutation(36), 3))
    for a, b in product(blocks_of_every_kind(0), blocks_of_every_kind(1)):
        np.testing.assert_allclose(matrix(add_blocks(a, b)), matrix(a) + matrix(b))
        expected = (matrix(a).reshape(2, 18, 18) @ matrix(b).reshape(2, 18, 18)).reshape(36, 18)
        np.testing.assert_allclose(matrix(multiply_blocks(a, b, box)), expected, atol=1e-12)
        uneven = multiply_blocks(a.take(first), b, box[first])
        np.testing.assert_allclose(matrix(uneven), expected[first], atol=1e-12)
        merged = np.zeros((36, 18))
        merged[first], merged[second] = matrix(a)[first], matrix(b)[second]
        found = merge_blocks([first, second], [a.take(first), b.take(second)], 36)
        np.testing.assert_array_equal(matrix(found), merged)


@pytest.mark.parametrize("pattern", ["tokens", "scattered", "one entry a row"])
def test_pulling_back_through_a_sparse_layer(pattern):
    rng = np.random.default_rng(0)
    present = {
        "tokens": np.pad(np.kron(np.ones((6, 4)), np.eye(3)), ((0, 0), (1, 5))),
        "scattered": rng.random((18, 18)) < 0.1,
        "one entry a row": np.eye(18)[rng.integers(0, 9, 18)],
    }[pattern]
    rows, columns = np.nonzero(present)
    layer = Weights(maps.Sparse(rng.normal(size=len(rows)), rows, columns, 18, 18))
    for block in blocks_of_every_kind(0):
        found = layer.pulled_back(block.explicit(), None)
        np.testing.assert_allclose(matrix(found), matrix(block) @ layer.map.to_dense(), atol=1e-12)
