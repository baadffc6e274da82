"""The inputs on which a repair keeps the original's behaviour, and how well it did."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import read_table
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.property import Box
from flowcert_engine.repair.dense import DenseModel
from flowcert_engine.repair.results import Agreement, Change
from flowcert_language.errors import InputError

# Samples times neurons, and the limits on the samples.
SAMPLE_VALUES = 2**23
FEWEST_SAMPLES, MOST_SAMPLES = 2_000, 20_000
HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Inputs:
    """The repair sees the `anchors`, and is judged on the `held_out` inputs."""

    anchors: Floats
    held_out: Floats
    drawn_from: str


def inputs_from_table(path: Path, schema: Schema, rng: np.random.Generator) -> Inputs:
    rows = rng.permutation(np.unique(read_table(path, schema, labelled=False).inputs, axis=0))
    if len(rows) < 2:
        raise InputError(f"{path} has one input, and some are held out to judge by. Add more rows.")
    count = max(1, round(HELD_OUT_SHARE * len(rows)))
    return Inputs(rows[count:], rows[:count], str(path))


def inputs_from_domain(
    model: DenseModel, boxes: Sequence[Box], domain: Sequence[Box], rng: np.random.Generator
) -> Inputs:
    """Without a domain, each input ranges from its least to its greatest bound in the `boxes`.

    A fifth of the anchors lie in the boxes themselves, as the change is largest there.
    """
    drawn_from = "the given domain" if domain else "each input's range in the properties"
    lower, upper = zip(*((box.lower, box.upper) for box in boxes), strict=True)
    hull = Box(tuple(map(min, zip(*lower, strict=True))), tuple(map(max, zip(*upper, strict=True))))
    domain = domain or [hull]
    neurons = sum(sum(matrix.shape) for matrix in model.matrices)
    count = int(np.clip(2 * SAMPLE_VALUES // neurons, FEWEST_SAMPLES, MOST_SAMPLES))
    anchors = np.vstack([sample(domain, count, rng), sample(boxes, count // 4, rng)])
    return Inputs(anchors, sample(domain, count, rng), drawn_from)


def sample(boxes: Sequence[Box], count: int, rng: np.random.Generator) -> Floats:
    ends = np.array([outer_bounds(box) for box in boxes])[rng.integers(len(boxes), size=count)]
    return np.asarray(rng.uniform(ends[:, 0], ends[:, 1]))


def agreement(original: DenseModel, repaired: DenseModel, inputs: Inputs) -> Agreement:
    old, new = original.outputs(inputs.held_out), repaired.outputs(inputs.held_out)
    largest, smallest = (
        float(np.mean(pick(old, axis=1) == pick(new, axis=1))) if old.shape[1] > 1 else None
        for pick in (np.argmax, np.argmin)
    )
    moved = np.abs(new - old)
    return Agreement(
        len(old), inputs.drawn_from, largest, smallest, float(moved.mean()), float(moved.max())
    )


def change(original: DenseModel, repaired: DenseModel) -> Change:
    old, new = (
        np.concatenate([each.matrix[:, : None if each.has_bias else -1].ravel() for each in layers])
        for layers in (original.layers, repaired.layers)
    )
    pairs = zip(original.layers, repaired.layers, strict=True)
    return Change(
        layers=tuple(
            before.name for before, after in pairs if (before.matrix != after.matrix).any()
        ),
        changed=int(np.count_nonzero(new != old)),
        total=len(old),
        largest=float(np.abs(new - old).max()),
        relative=float(np.linalg.norm(new - old) / (np.linalg.norm(old) or 1)),
    )
