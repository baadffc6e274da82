"""The smallest change to the last layer that meets the constraints."""

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.numerics.lp import LinearProgram
from flowcert_engine.repair.constraints import Constraints
from flowcert_engine.repair.dense import DenseModel
from flowcert_engine.repair.drift import Drift, KeptInputs

ROWS_A_STEP = 32
# By how much a step may miss a constraint, as a share of the most that any lacks.
TOLERANCE = 1e-6


class LastLayer:
    """A linear program tells whether this layer can meet the constraints, and gives such a step.

    Least squares then looks for the step that costs least.
    """

    def __init__(self, base: DenseModel, kept: KeptInputs) -> None:
        self.base = base
        self._drift = Drift(kept, base.trace(kept.x)[0][-1])

    def solve(self, constraints: Constraints, deadline: float) -> DenseModel | None:
        """None where no change to this layer meets them."""
        features, product = self.base.trace(constraints.x)
        normals = constraints.on_product(self.base, product)
        deficits = (
            constraints.limits
            + constraints.margins
            - (normals * product[constraints.points]).sum(axis=1)
        )
        step = self._least_step(normals, features[-1][constraints.points], deficits, deadline)
        if step is None:
            return None
        step[:, -1] *= self.base.layers[-1].has_bias
        *hidden, last = self.base.matrices
        return self.base.with_matrices([*hidden, last + step])

    def _least_step(
        self, normals: Floats, features: Floats, deficits: Floats, deadline: float
    ) -> Floats | None:
        """Few constraints bind, so they enter the program only once a step misses them."""
        step, waiting = np.zeros_like(self.base.matrices[-1]), np.ones(len(deficits), bool)
        program, unit = _Program(step.size), deficits.max(initial=0)
        while True:
            missing = (deficits - ((normals @ step) * features).sum(axis=1)) * waiting
            worst = np.argsort(-missing)[:ROWS_A_STEP]
            worst = worst[missing[worst] > 0]
            if not len(worst):
                return step
            waiting[worst] = False
            rows = (normals[worst, :, None] * features[worst, None, :]).reshape(len(worst), -1)
            z = program.shortest(self._drift.whitened(rows), deficits[worst] / unit, deadline)
            if z is None:
                return None
            step = unit * self._drift.whitened(z[None]).reshape(step.shape)


class _Program:
    """rows @ z >= deficits. The linear program minimises the sum of |z|, as z+ + z-."""

    def __init__(self, size: int) -> None:
        self._rows, self._deficits = np.empty((0, size)), np.empty(0)
        none, ends = np.empty(0), (np.zeros(2 * size), np.full(2 * size, 1e9))
        self._linear = LinearProgram(np.empty((0, 2 * size)), none, none, *ends)

    def shortest(self, rows: Floats, deficits: Floats, deadline: float) -> Floats | None:
        """With these further rows."""
        self._rows, self._deficits = (
            np.vstack([self._rows, rows]),
            np.append(self._deficits, deficits),
        )
        self._linear.add_rows(np.hstack([rows, -rows]), deficits, np.full(len(rows), np.inf))
        point = self._linear.minimize(np.ones(2 * rows.shape[1]), deadline).point
        if point is None:
            return None
        above, below = np.split(point, 2)
        return _least_squares(self._rows, self._deficits, above - below)


def _least_squares(rows: Floats, deficits: Floats, feasible: Floats) -> Floats:
    """The shortest z with rows @ z >= deficits, or `feasible` if rounding hides it.

    It is a multiple of the residual of a non-negative least-squares problem (Lawson and Hanson).
    """
    from scipy.optimize import nnls

    scale = np.linalg.norm(feasible)
    matrix, target = np.vstack([scale * rows.T, deficits]), np.append(np.zeros(len(feasible)), 1)
    try:
        residual = matrix @ nnls(matrix, target)[0] - target
    except (RuntimeError, np.linalg.LinAlgError):
        return feasible
    z: Floats = scale * residual[:-1] / max(-residual[-1], 1e-100)
    return z if (rows @ z >= deficits - TOLERANCE).all() else feasible
