"""The inputs on which a repair keeps the original's behaviour, and how well it did."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.data.tables import Table
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.network.signature import Head
from flowcert_engine.properties.boxes import hull, outer_bounds
from flowcert_engine.properties.classes import class_scores
from flowcert_engine.properties.property import Box
from flowcert_engine.repair.dense import DenseModel
from flowcert_engine.repair.results import Accuracy, Agreement, Change
from flowcert_language.errors import InputError

# Samples times neurons, and the limits on the samples.
SAMPLE_VALUES = 2**23
FEWEST_SAMPLES, MOST_SAMPLES = 2_000, 20_000
HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Inputs:
    """The repair sees the `kept` inputs, and is judged on those `held_out`, by any `labels`."""

    kept: Floats
    held_out: Floats
    drawn_from: str
    labels: Indices | None = None


def inputs_from_table(table: Table, title: str, rng: np.random.Generator) -> Inputs:
    rows = rng.permutation(np.unique(table.inputs, axis=0, return_index=True)[1])
    if len(rows) < 2:
        raise InputError(f"Some rows are held out to judge by, and {title} has one. Add more rows.")
    unseen, kept = np.split(rows, [max(1, round(HELD_OUT_SHARE * len(rows)))])
    labels = None if table.labels is None else table.labels[unseen]
    return Inputs(table.inputs[kept], table.inputs[unseen], title, labels)


def inputs_from_domain(
    model: DenseModel, boxes: Sequence[Box], domain: Sequence[Box], rng: np.random.Generator
) -> Inputs:
    """Without a domain, each input ranges from its least to its greatest bound in the `boxes`.

    A fifth of the kept inputs lie in the boxes themselves, as the change is largest there.
    """
    drawn_from = "the given domain" if domain else "each input's range in the properties"
    domain = domain or [hull(boxes)]
    neurons = sum(sum(matrix.shape) for matrix in model.matrices)
    count = int(np.clip(2 * SAMPLE_VALUES // neurons, FEWEST_SAMPLES, MOST_SAMPLES))
    kept = np.vstack([sample(domain, count, rng), sample(boxes, count // 4, rng)])
    return Inputs(kept, sample(domain, count, rng), drawn_from)


def sample(boxes: Sequence[Box], count: int, rng: np.random.Generator) -> Floats:
    ends = np.array([outer_bounds(box) for box in boxes])[rng.integers(len(boxes), size=count)]
    return np.asarray(rng.uniform(ends[:, 0], ends[:, 1]))


def agreement(networks: Sequence[Network], head: Head | None, inputs: Inputs) -> Agreement:
    """Of the original and the repaired network. `head` holds the classes, if one does."""
    old, new = (evaluate(network, inputs.held_out) for network in networks)
    largest = smallest = None
    if head is not None:
        a, b = class_scores(head, old), class_scores(head, new)
        largest, smallest = (float(np.mean(f(a, 1) == f(b, 1))) for f in (np.argmax, np.argmin))
    moved = np.abs(new - old)
    return Agreement(
        len(old), inputs.drawn_from, largest, smallest, float(moved.mean()), float(moved.max())
    )


def accuracy(
    networks: Sequence[Network], head: Head | None, x: Floats, labels: Indices | None
) -> Accuracy | None:
    if head is None or labels is None:
        return None
    before, after = (class_scores(head, evaluate(each, x)).argmax(axis=1) for each in networks)
    return Accuracy(len(x), float(np.mean(before == labels)), float(np.mean(after == labels)))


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
