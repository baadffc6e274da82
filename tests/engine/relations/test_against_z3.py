"""Verdicts on two runs, against Z3 on two plain copies, which shares nothing with the engine."""

from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest
import z3

from flowcert_engine.data.terms import Terms
from flowcert_engine.network.replay import Replay
from flowcert_engine.relations.claims import Claims
from flowcert_engine.search.results import Verdict
from tests.engine.networks import dense_parameters, draw, write_dense
from tests.engine.search.problems import bundled

NAMES = ["a", "b", "c"]
BOX = [f"-1 <= {name} <= 1" for name in NAMES]
X, U = z3.RealVector("x", 3), z3.RealVector("u", 3)
INSIDE = [z3.And(each >= -1, each <= 1) for each in (*X, *U)]
ACTIVATIONS = {
    "Relu": lambda z: z3.If(z > 0, z, 0),
    "LeakyRelu": lambda z: z3.If(z > 0, z, z3.RealVal(Fraction(float(np.float32(0.01)))) * z),
}
CERTIFIERS = ("tuned", "deeppoly", "interval")


def outputs(parameters, x, activation="Relu"):
    for number, (weights, bias) in enumerate(parameters):
        x = [*map(ACTIVATIONS[activation], x)] if number else x
        x = [
            z3.Sum([z3.RealVal(Fraction(w)) * each for w, each in zip(row, x, strict=True)])
            + z3.RealVal(Fraction(b))
            for row, b in zip(weights, bias, strict=True)
        ]
    return x


def is_possible(*conditions):
    answer = z3.Solver().check(*INSIDE, *conditions)
    assert answer != z3.unknown
    return answer == z3.sat


def decided(folder, seed, *networks, activation="Relu", where=(), **options):
    """The verdict, and a counterexample's inputs and outputs by run, as onnxruntime has them."""
    paths = [folder / f"{number}.onnx" for number in range(len(networks))]
    models = [
        write_dense(x, *y, activation=activation) for x, y in zip(paths, networks, strict=True)
    ]
    other = models[1] if len(models) > 1 else None
    terms = Terms(where=[*BOX, *where], names=NAMES, same_as=other, **options)
    certifier, proofs = bundled(CERTIFIERS[seed % 3])
    result, _ = Claims.of_terms(lambda: certifier, terms, models).decide(True, None, proofs=proofs)
    assert result.verdict in (Verdict.HOLDS, Verdict.VIOLATED), result.reason
    if (found := result.counterexample) is None:
        return None
    x = np.reshape(found.input, (2, 3))
    assert (np.abs(x) <= 1).all()
    y = np.array([Replay(models[0]).run(x[0]), Replay(models[-1]).run(x[1])])
    assert y.ravel().tolist() == list(found.output)
    return x, y


def nearly_rising(seed):
    """Few weights are negative, so that many networks are monotone, though not by their signs."""
    rng = np.random.default_rng(seed)
    return [
        (np.abs(weights) * np.where(rng.random(weights.shape) < 0.2, -0.5, 1), bias)
        for weights, bias in dense_parameters(seed, (3, 4, 3, 1))
    ]


def check_monotone(folder, seed):
    parameters, activation = nearly_rising(seed), "LeakyRelu" if seed % 4 == 3 else "Relu"
    where = ["a + b <= 0.5"] * (seed % 2)
    rows = [each[0] + each[1] <= 0.5 for each in (X, U)] * (seed % 2)
    (y,), (v,) = (outputs(parameters, each, activation) for each in (X, U))
    falls = is_possible(X[0] <= U[0], X[1] == U[1], X[2] == U[2], *rows, v < y)
    pair = decided(folder, seed, parameters, activation=activation, where=where, monotone=["a:+"])
    assert (pair is not None) == falls
    if pair:
        x, y = pair
        assert x[0, 0] < x[1, 0]
        assert (x[0, 1:] == x[1, 1:]).all()
        assert y[1] < y[0]
    return falls


def largest(value, *conditions):
    """To within a hundredth, from below and from above."""
    low, high = Fraction(0), Fraction(16)
    while high - low > Fraction(1, 100):
        middle = (low + high) / 2
        reaches = is_possible(*conditions, z3.Or(value > middle, -value > middle))
        low, high = (middle, high) if reaches else (low, middle)
    return low - Fraction(1, 1000), high


def check_tolerance(folder, seed):
    rng, first = np.random.default_rng(seed), dense_parameters(seed, (3, 4, 3, 1))
    if seed % 2:
        second = [(w + draw(rng, *w.shape) / 8, b) for w, b in first]
        networks, options, ties = (first, second), {}, [X[i] == U[i] for i in range(3)]
    else:
        networks, options, ties = (first,), {"ignore": ["b"]}, [X[i] == U[i] for i in (0, 2)]
    low, high = largest(outputs(first, X)[0] - outputs(networks[-1], U)[0], *ties)
    assert decided(folder, seed, *networks, tolerance=high, **options) is None
    if low > 0:
        _, y = decided(folder, seed, *networks, tolerance=low, **options)
        assert abs(y[0, 0] - y[1, 0]) > low


def check_class(folder, seed):
    parameters = dense_parameters(seed, (3, 4, 3))
    y, v = outputs(parameters, X), outputs(parameters, U)

    def gives(scores, a):
        return z3.And([scores[a] > x if k < a else scores[a] >= x for k, x in enumerate(scores)])

    swapped = [z3.And(gives(y, a), gives(v, b)) for a, b in permutations(range(3), 2)]
    narrow = [z3.And(each[0] >= 0.5, each[1] >= 0.5) for each in (X, U)]
    changes = is_possible(X[0] == U[0], X[1] == U[1], *narrow, z3.Or(swapped))
    pair = decided(folder, seed, parameters, where=["a >= 0.5", "b >= 0.5"], ignore=["c"])
    assert (pair is not None) == changes
    return changes


@pytest.mark.parametrize("check", [check_monotone, check_class])
def test_verdicts_of_both_kinds_agree(tmp_path, check):
    assert {check(tmp_path, seed) for seed in range(8)} == {True, False}


@pytest.mark.parametrize("seed", range(2))
def test_a_tolerance_is_decided_on_either_side_of_the_largest_difference(tmp_path, seed):
    check_tolerance(tmp_path, seed)
