"""Fitting the weights to the inputs found so far, with as small a change as will do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.repair.constraints import (
    Constraints,
    check_outputs_matter,
    constraints_at,
    safe_outputs,
)
from flowcert_engine.repair.dense import DenseModel
from flowcert_engine.repair.drift import KeptInputs
from flowcert_engine.repair.last_layer import LastLayer
from flowcert_engine.repair.requirement import Requirement
from flowcert_engine.repair.retrain import Training, retrain

MOST_EFFORT = 2.0**10
# Past this drift every layer is retrained, and the result is taken if it has this share of it.
TOLERATED_DRIFT, ENOUGH_GAIN = 0.03, 0.9
FOR_LESS_DRIFT = Training(step=16, hinge=0.2)
# Weight decay shortens the proof at some cost in drift, so it grows while the repair lasts.
DECAY_STEP, MOST_DECAY = 0.008, 0.2
# A kept input at which the original is unsafe has to change, so it counts for little.
UNSAFE_RELEVANCE = 1e-3


class Fitter:
    """Changes the last layer alone for as long as that meets the constraints with little drift."""

    def __init__(
        self,
        original: DenseModel,
        requirements: Sequence[Requirement],
        kept: Floats,
        are_logits: bool,
        rng: np.random.Generator,
    ) -> None:
        y = original.outputs(kept)
        safe = np.min([each.distance(kept, y) for each in requirements], axis=0) > 0
        self._kept = KeptInputs(kept, y, np.where(safe, 1, UNSAFE_RELEVANCE), are_logits)
        self._tolerance, self._decay = TOLERATED_DRIFT, 0.0
        self._requirements, self._rng, self._effort = requirements, rng, 1.0
        self._last_layer = LastLayer(original, self._kept)

    def fit(self, current: DenseModel, x: Floats, deadline: float) -> DenseModel:
        """A model that is safe at the points x, or else nearer to it. Raises Conflict."""
        check_outputs_matter(self._requirements, x)
        y = current.outputs(x)
        constraints = constraints_at(self._requirements, x, y)
        if fitted := self._last_layer.solve(constraints, deadline):
            return self._with_less_drift(fitted, constraints, deadline)
        constraints = constraints_at(self._requirements, x, safe_outputs(self._requirements, x, y))
        return self._with_less_margin(constraints, deadline) or self._retrained(
            constraints, deadline
        )

    def _with_less_drift(
        self, fitted: DenseModel, constraints: Constraints, deadline: float
    ) -> DenseModel:
        """The last layer can always meet a bound on one side, if only by ignoring its inputs."""
        if (drift := self._drift(fitted)) <= self._tolerance:
            return fitted
        self._decay = min(self._decay + DECAY_STEP, MOST_DECAY)
        base, training = self._last_layer.base, FOR_LESS_DRIFT._replace(decay=self._decay)
        base = retrain(base, constraints, self._kept, training, self._rng, deadline)
        last_layer = LastLayer(base, self._kept)
        other = last_layer.solve(constraints, deadline)
        if other is None or self._drift(other) > ENOUGH_GAIN * drift:
            self._tolerance = drift / ENOUGH_GAIN
            return fitted
        self._last_layer = last_layer
        for requirement in self._requirements:
            requirement.keep_margin_small()
        return other

    def _drift(self, model: DenseModel) -> float:
        return self._kept.drift(model.outputs(self._kept.x))

    def _with_less_margin(self, constraints: Constraints, deadline: float) -> DenseModel | None:
        """The safe outputs may lie in a band that is narrower than the margins."""
        for share in (1, 1 / 16, 1 / 256):
            narrower = replace(constraints, margins=share * constraints.margins)
            if fitted := self._last_layer.solve(narrower, deadline):
                for requirement in self._requirements:
                    requirement.margin *= share
                return fitted
        return None

    def _retrained(self, constraints: Constraints, deadline: float) -> DenseModel:
        base = self._last_layer.base
        base = retrain(
            base, constraints, self._kept, Training(self._effort, self._effort), self._rng, deadline
        )
        self._effort = min(2 * self._effort, MOST_EFFORT)
        self._last_layer = LastLayer(base, self._kept)
        return self._last_layer.solve(constraints, deadline) or base
