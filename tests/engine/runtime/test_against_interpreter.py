"""Compiled code gives the interpreter's bounds on every layer, and they contain sampled values."""

import pytest

from flowcert_engine.runtime import passes
from flowcert_engine.runtime.rules import conditions, mapping, traversal
from flowcert_language.library import bundled_names
from tests.engine.networks import conv_network, dense_network, product_network, residual_network
from tests.engine.runtime.certifiers import ONE_SIDED, SOUND, THERE_AND_BACK
from tests.engine.runtime.oracle import assert_equals_interpreter, boxes, roughened

ACTIVATIONS = [
    "LeakyRelu",
    "Relu6",
    "Abs",
    "HardTanh",
    "HardSigmoid",
    "HardSwish",
    "Sigmoid",
    "Tanh",
]
NETWORKS = {
    "dense": dense_network(1),
    "rough dense": roughened(dense_network(2, (3, 5, 4, 3, 2))),
    "convolutional": roughened(conv_network(3)),
    "residual": roughened(residual_network(4)),
}
LAST = slice(-1, None)


def check(certifier, network, **options):
    return assert_equals_interpreter(certifier, network, *boxes(5, network.input_size), **options)


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("name", bundled_names())
def test_bundled_certifiers(name, kind):
    check(name, NETWORKS[kind], checked=slice(None) if "dense" in kind else LAST)


@pytest.mark.parametrize("name", ["interval", "deepz", "deeppoly"])
class TestEveryOperator:
    @pytest.mark.parametrize("activation", ACTIVATIONS)
    def test_activations(self, name, activation):
        network = roughened(dense_network(6, (3, 4, 3, 2), activation))
        assert_equals_interpreter(name, network, *boxes(7, 3, radii=(0.25, 3)))

    @pytest.mark.parametrize("pool", ["Maxpool", "Minpool", "Avgpool"])
    def test_pools(self, name, pool):
        check(name, roughened(conv_network(8, pool)), checked=LAST)

    def test_inner_products(self, name):
        check(name, product_network(10))
        check(name, roughened(product_network(11)))

    @pytest.mark.parametrize("join", ["Neuron_add", "Neuron_mult", "Neuron_max", "Neuron_min"])
    def test_two_inputs(self, name, join):
        check(name, roughened(residual_network(9, join)), checked=LAST)


@pytest.mark.parametrize("kind", ["dense", "rough dense"])
@pytest.mark.parametrize("name", SOUND)
def test_other_certifiers(name, kind):
    check(SOUND[name], NETWORKS[kind])


@pytest.mark.parametrize(
    "name", ["fields passed on", "stop at open signs", "earliest first", "stored traversal"]
)
def test_other_certifiers_on_branches(name):
    check(SOUND[name], NETWORKS["residual"], checked=LAST)


@pytest.mark.parametrize(
    "network",
    [NETWORKS["rough dense"], conv_network(3, "Maxpool"), residual_network(4, "Neuron_add")],
)
def test_backward_and_repeated_flows(network):
    check(THERE_AND_BACK, network, sound=False)


def test_a_side_with_no_bound_is_infinite():
    assert "no bound" in check(ONE_SIDED, NETWORKS["dense"]).reason


@pytest.mark.parametrize(
    "name", ["deeppoly", "chord slope", "fields passed on", "flags and counts"]
)
@pytest.mark.parametrize("kind", ["dense", "rough dense"])
def test_branches_that_run_on_their_own_rows(name, kind, monkeypatch):
    monkeypatch.setattr(conditions, "BLENDED_ROWS", 0)
    check(SOUND.get(name, name), NETWORKS[kind])


def test_fields_passed_on_through_convolutions():
    check(SOUND["fields passed on"], NETWORKS["convolutional"], checked=LAST)


@pytest.mark.parametrize(
    "name", ["stored traversal", "curved replacement", "widest first", "lists"]
)
def test_chunks_change_nothing(name, monkeypatch):
    monkeypatch.setattr(traversal, "BUDGET_ENTRIES", 8)
    monkeypatch.setattr(mapping, "TERMS_AT_ONCE", 8)
    monkeypatch.setattr(passes, "LIST_ENTRIES", 8)
    check(SOUND[name], NETWORKS["rough dense"])
