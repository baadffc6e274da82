from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.path import trace_exact_path, trace_path
from flowcert_engine.numerics.rationals import to_fractions
from flowcert_language.errors import InputError
from tests.engine.networks import conv_network, dense_network, network_of, residual_network

PIECEWISE = ["Relu", "LeakyRelu", "Abs", "Relu6", "HardTanh", "HardSigmoid"]
NETWORKS = {
    **{name: dense_network(1, activation=name) for name in PIECEWISE},
    **{str(pool): conv_network(2, pool) for pool in (None, "Maxpool", "Minpool", "Avgpool")},
    **{
        join: residual_network(3, join)
        for join in ("Affine", "Neuron_add", "Neuron_max", "Neuron_min")
    },
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_network_is_the_affine_function_wherever_the_guards_hold(name):
    network, rng = NETWORKS[name], np.random.default_rng(0)
    x = rng.normal(size=network.input_size) * 3
    path = trace_path(network, x, np.abs(x) + 100)
    points = x + rng.normal(size=(400, len(x))) * np.geomspace(1e-6, 10, 400)[:, None]
    inside = (points @ path.guards.coefficients.T + path.guards.constants <= 0).all(axis=1)
    affine = points @ path.output.coefficients.T + path.output.constants
    agrees = np.isclose(affine, evaluate(network, points), atol=1e-9).all(axis=1)
    assert inside[0] and not inside.all()
    assert agrees[inside].all()


@pytest.mark.parametrize("name", NETWORKS)
def test_fractions_give_the_same_path(name):
    x = np.random.default_rng(1).normal(size=NETWORKS[name].input_size)
    path, exact = trace_path(NETWORKS[name], x, np.abs(x)), trace_exact_path(NETWORKS[name], x)
    assert list(exact.states) == list(path.states)
    assert exact.guards.matrix.astype(float) == pytest.approx(path.guards.matrix)
    assert exact.output.matrix.astype(float) == pytest.approx(path.output.matrix)


@pytest.mark.parametrize("activation", ["Relu", "LeakyRelu", "HardSigmoid"])
@pytest.mark.parametrize("seed", range(4))
def test_errors_cover_the_distance_to_the_exact_rows(seed, activation):
    rng = np.random.default_rng(seed)
    layers = [
        (rng.normal(size=(4, 4)) * 10.0 ** rng.integers(-8, 8, (4, 4)), rng.normal(size=4))
        for _ in range(4)
    ]
    network, x = network_of(*layers, activation=activation), rng.normal(size=4)
    magnitude = np.full(4, 10.0)
    path, exact = trace_path(network, x, magnitude), trace_exact_path(network, x)
    for rounded, true in ((path.guards, exact.guards), (path.output, exact.output)):
        for forms in (rounded, true.rounded(magnitude)):
            distance = np.abs(true.matrix - to_fractions(forms.matrix))
            assert (distance[:, :-1].sum(axis=1) * 10 <= to_fractions(forms.errors[:, 0])).all()
            assert (distance[:, -1] <= to_fractions(forms.errors[:, 1])).all()
    assert not path.guards.errors[path.layers == 2, 0].any()


def test_a_neuron_at_zero_is_inactive_though_floats_lose_the_tie():
    network = network_of(([[1, 1, 1, 1]], [0]), ([[1]], [0]))
    x = np.array([-(2.0**60), -1, 2.0**60, 1])
    assert sum(map(Fraction, x)) == 0
    assert list(trace_path(network, x, np.abs(x)).states) == ["inactive"]


def test_a_smooth_activation_is_refused_by_name():
    with pytest.raises(InputError, match=r"'act2' \(Tanh\)"):
        trace_path(dense_network(0, activation="Tanh"), np.zeros(3), np.ones(3))
