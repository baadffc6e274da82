import numpy as np
import pytest
from scipy.optimize import minimize

from flowcert_engine.network.graph import Input, Network
from flowcert_engine.repair import drift
from flowcert_engine.repair.constraints import Constraints
from flowcert_engine.repair.dense import DenseLayer, DenseModel
from flowcert_engine.repair.drift import KeptInputs
from flowcert_engine.repair.last_layer import LastLayer


def cost(kept, features, step):
    """The price of every gap's change, anchor by anchor."""
    moved = features @ step.T
    return sum(
        (prices * (moved - np.take_along_axis(moved, ends[:, None], 1)) ** 2).sum()
        for ends, prices in kept.gaps
    )


def test_the_step_is_the_cheapest_that_meets_the_demands(monkeypatch):
    monkeypatch.setattr(drift, "OWN_COST", 1e-9)
    monkeypatch.setattr(drift, "RIDGE", 1e-9)
    rng = np.random.default_rng(0)
    layer = DenseLayer("only", rng.normal(size=(3, 3)), has_bias=True, relu=False)
    model = DenseModel(Network((Input("x", 2),), (2,)), (layer,))
    x, points = rng.normal(size=(4000, 2)), rng.normal(size=(40, 2))
    kept, features = KeptInputs(x, model.outputs(x), np.ones(len(x))), model.trace(x)[0][0]
    normals = np.tile([1.0, -1, 0], (40, 1))
    constraints = Constraints(points, np.arange(40), normals, np.zeros(40), np.full(40, 0.1))

    def room(step):
        changed = model.with_matrices([layer.matrix + step.reshape(3, 3)])
        return changed.outputs(points) @ normals[0] - 0.1

    step = LastLayer(model, kept).solve(constraints, np.inf).matrices[0] - layer.matrix
    best = minimize(
        lambda step: cost(kept, features, step.reshape(3, 3)),
        np.zeros(9),
        constraints={"type": "ineq", "fun": room},
    )
    assert room(step).min() == pytest.approx(0, abs=1e-6)
    assert cost(kept, features, step) == pytest.approx(best.fun, rel=1e-3)
