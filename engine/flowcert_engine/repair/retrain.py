"""Gradient descent on every layer, to meet the constraints with little drift."""

import time
from typing import NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.repair.constraints import Constraints
from flowcert_engine.repair.dense import DenseModel
from flowcert_engine.repair.drift import KeptInputs, probabilities

STEPS, BATCH = 400, 256
# The step of Adam, as a share of the size of a layer's weights.
RATE = 5e-4
LEAK = 0.2


class Training(NamedTuple):
    """Factors of Adam's step, of the hinge on the constraints, and of AdamW's weight decay."""

    step: float
    hinge: float
    decay: float = 0


def retrain(
    model: DenseModel,
    constraints: Constraints,
    kept: KeptInputs,
    training: Training,
    rng: np.random.Generator,
    deadline: float,
) -> DenseModel:
    """The loss is a hinge on each constraint plus the drift on the kept inputs."""
    matrices = model.matrices
    sizes = [float(np.sqrt(np.mean(matrix**2))) or 1.0 for matrix in matrices]
    means, squares = ([np.zeros_like(matrix) for matrix in matrices] for _ in range(2))
    chances = kept.importance
    for step, batch in enumerate(rng.choice(len(chances), (STEPS, BATCH), p=chances), 1):
        if time.monotonic() > deadline:
            break
        gradients = _gradients(model, constraints, kept, batch, training.hinge)
        rate = min(RATE * training.step, 0.05) * (1 - step / STEPS)
        matrices = [matrix * (1 - rate * training.decay) for matrix in matrices]
        for number, gradient in enumerate(gradients):
            means[number] += 0.1 * (gradient - means[number])
            squares[number] += 0.01 * (gradient**2 - squares[number])
            spread = np.sqrt(squares[number] / (1 - 0.99**step)) + 1e-30
            matrices[number] -= rate * sizes[number] * means[number] / (1 - 0.9**step) / spread
        model = model.with_matrices(matrices)
    return model


def _gradients(
    model: DenseModel, constraints: Constraints, kept: KeptInputs, batch: Indices, weight: float
) -> list[Floats]:
    count, x, y = len(constraints.x), kept.x[batch], kept.y[batch]
    features, product = model.trace(np.vstack([constraints.x, x]))
    normals = constraints.on_product(model, product)
    unmet = (normals * product[constraints.points]).sum(
        axis=1
    ) < constraints.limits + constraints.margins
    slopes = np.zeros_like(product)
    np.subtract.at(slopes, constraints.points[unmet], normals[unmet] * weight / max(1, unmet.sum()))
    now = np.maximum(product[count:], 0) if model.layers[-1].relu else product[count:]
    if kept.are_logits:  # Of the cross-entropy with the original's probabilities.
        slopes[count:] = (probabilities(now) - probabilities(y)) / len(x)
    else:  # Of the absolute change, smoothed.
        slopes[count:] = np.tanh((now - y) / constraints.margins.max()) / len(x)
    return model.gradients(features, slopes, np.where(np.arange(len(product)) < count, LEAK, 0.0))
