from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.network.exact import exact_evaluate
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Network
from flowcert_engine.network.weights import weights_of
from flowcert_engine.numerics.rationals import to_fractions
from flowcert_engine.properties.property import Row
from tests.engine.networks import conv_network, dense_network, network_of, residual_network

ONE, THIRD = Fraction(1), Fraction(1, 3)
ROWS = [
    Row({}, {0: ONE, 1: -ONE}, ONE),
    Row({0: THIRD, 2: -ONE}, {1: Fraction(1, 10)}, ONE),
    Row({1: ONE}, {}, ONE),
    Row({}, {}, ONE),
]


def cut(network, length):
    return Network(network.layers[:length], network.input_shape)


@pytest.mark.parametrize(
    ("network", "added"),
    [
        (dense_network(0), 0),
        (dense_network(0, (3, 2)), 0),
        (cut(dense_network(0), 3), 1),
        (cut(conv_network(0), 4), 0),
        (cut(residual_network(0), 6), 0),
    ],
)
def test_outputs_become_the_left_sides(network, added):
    x = [Fraction(i - 2, 7) for i in range(network.input_size)]
    y, folded = exact_evaluate(network, x), with_outputs(network, ROWS)
    assert list(exact_evaluate(folded, x)) == [y[0] - y[1], x[0] / 3 - x[2] + y[1] / 10, x[1], 0]
    assert len(folded.layers) == len(network.layers) + added
    for weights in map(weights_of, folded.layers[-1].terms):
        assert (
            abs(weights.exact() - to_fractions(weights.value)) <= to_fractions(weights.slack)
        ).all()


def test_an_error_appears_only_where_folding_rounds():
    (term,) = with_outputs(dense_network(0), ROWS[:1]).layers[-1].terms
    assert term.error is None
    (term,) = with_outputs(network_of(([[2.0**60, 3], [1, 1]], [0, 0])), ROWS[:1]).layers[-1].terms
    assert term.error.values[0, 0] >= 1 and term.error.values[0, 1] == 0


def test_no_rows():
    assert with_outputs(dense_network(0), []).output_size == 0
    assert np.size(with_outputs(dense_network(0), []).layers[-1].terms[0].weights.values) == 0
