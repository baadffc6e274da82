from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest

from flowcert_engine.certifier import certifier_from_text, load_certifier
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.preconditions.covering import cover as covering
from flowcert_engine.preconditions.covering.cover import cover
from flowcert_engine.preconditions.covering.verifier import BoxVerifier
from flowcert_engine.preconditions.covering.widen import widen
from flowcert_engine.preconditions.reading import load_problem
from flowcert_engine.preconditions.regions.geometry import area, corners
from flowcert_language.library import certifier_path
from tests.engine.networks import conv_network, dense_network, network_of
from tests.engine.preconditions.cases import is_possible, is_sound, paper_problem, rough_parameters


@pytest.fixture(scope="module")
def deeppoly():
    return load_certifier("deeppoly")


def on_cube(problem, radius):
    ends = np.full(problem.network.input_size, float(radius))
    return replace(problem, box=(-ends, ends))


def is_weakest(problem, precondition):
    radius = problem.box[1][0]
    inside = " ".join(f"(<= (abs X_{i}) {radius})" for i in range(len(problem.names)))
    return not is_possible(
        problem.network, precondition, f"(and {inside} postcondition (not precondition))"
    )


def sample(problem, count=4000):
    points = np.random.default_rng(1).uniform(*problem.box, (count, len(problem.names)))
    pairs = zip(points, evaluate(problem.network, points), strict=True)
    return points, np.array([problem.postcondition.is_met(x, y) for x, y in pairs])


@pytest.mark.parametrize("exact", [False, True])
def test_the_papers_example_has_a_further_region_on_the_all_active_path(deeppoly, exact):
    problem = on_cube(paper_problem(), 3)
    result = cover(problem, deeppoly, exact=exact)
    first, second = result.precondition.regions
    assert [area(corners(each)) for each in (first, second)] == [F(25, 36), F(5, 72)]
    assert "act2[1] active" in second.origins
    assert result.shares == pytest.approx((25 / 36 / 36, 5 / 72 / 36))
    assert (result.finished, result.measured, result.open) == (True, True, 0)
    assert result.safe + result.violating == pytest.approx(1)
    assert is_sound(problem.network, result.precondition) and is_weakest(
        problem, result.precondition
    )


@pytest.mark.parametrize(("seed", "activation"), [(3, "Relu"), (1, "Relu"), (2, "Abs")])
def test_run_to_the_end_it_is_the_weakest_precondition(deeppoly, seed, activation):
    network = dense_network(seed, (2, 3, 2, 3), activation)
    middle = evaluate(network, np.zeros((1, 2)))[0, 0]
    problem = on_cube(load_problem(network, None, [f"Y_0 >= {middle} or X_0 > 1 + X_1"]), 2)
    result = cover(problem, deeppoly)
    assert result.finished and 0 < result.safe < 1
    assert is_sound(network, result.precondition) and is_weakest(problem, result.precondition)


def test_a_box_that_one_pass_leaves_open_is_one_region_if_the_search_proves_it(deeppoly):
    network = network_of(*rough_parameters(5, (12, 8, 6, 1)))
    problem = on_cube(load_problem(network, np.zeros(12), ["Y_0 < 1"]), 1)
    verifier = BoxVerifier(problem, deeppoly, problem.box, np.inf)
    one_pass = -verifier.bound(verifier.whole_box()).outputs[0].item()
    problem = on_cube(load_problem(network, np.zeros(12), [f"Y_0 < {0.9 * one_pass}"]), 1)
    for result in (cover(problem, deeppoly), widen(problem, deeppoly)):
        (region,) = result.precondition.regions
        assert not len(region) and (region.upper - region.lower == 2).all()
    assert sample(problem)[1].all()


def test_opposed_neurons_lose_no_flat_region(deeppoly):
    network = network_of(([[1, 1], [1, 1], [-1, -1]], [0, 0, 0]), ([[1, 1, 1]], [0]))
    problem = on_cube(load_problem(network, "1,0", ["Y_0 <= 1"]), 1)
    result = cover(problem, deeppoly)
    assert result.finished and is_weakest(problem, result.precondition)


@pytest.mark.parametrize(
    ("sizes", "measured"),
    [((1, 8, 8, 2), True), ((2, 10, 10, 2), True), ((3, 4, 2), True), ((12, 3, 2), False)],
)
def test_shares_agree_with_samples(deeppoly, sizes, measured):
    network = network_of(*rough_parameters(3, sizes))
    middle = evaluate(network, np.full((1, sizes[0]), 0.1))[0, 0]
    problem = on_cube(load_problem(network, None, [f"Y_0 < {middle:.4f}"]), 1)
    result = cover(problem, deeppoly)
    points, met = sample(problem)
    assert (result.finished, result.measured) == (True, measured)
    assert ((result.precondition.locate(points) >= 0) == met).all()
    assert result.safe == pytest.approx(met.mean(), abs=0.03)
    assert result.safe + result.violating == pytest.approx(1)
    assert list(result.shares) == sorted(result.shares, reverse=True)


@pytest.mark.parametrize("kept_bytes", [0, covering.KEPT_BYTES])
def test_ctrl_c_keeps_what_was_found(deeppoly, monkeypatch, kept_bytes):
    def interrupt(share):
        if share > 0.4:
            raise KeyboardInterrupt

    monkeypatch.setattr(covering, "KEPT_BYTES", kept_bytes)
    network = network_of(*rough_parameters(0, (3, 20, 20, 3)))
    problem = on_cube(load_problem(network, "0,0,0"), 1)
    result = cover(problem, deeppoly, progress=interrupt)
    points, met = sample(problem)
    assert not result.finished and 0 < result.open < 0.6
    assert met[result.precondition.locate(points) >= 0].all()
    assert not met[problem.precondition(result.violating_regions).locate(points) >= 0].any()
    assert cover(problem, deeppoly, timeout=0).open == 1


def test_a_certifier_that_is_not_proved_decides_nothing():
    text = certifier_path("interval").read_text().replace("max(prev[u], 0));", "0);", 1)
    unsound, problem = (
        certifier_from_text(text, "unsound"),
        on_cube(paper_problem(post=["Y_0 < 7"]), 3),
    )
    covered, widened = cover(problem, unsound), widen(problem, unsound)
    assert not covered.precondition.regions and not widened.precondition.regions
    assert "Relu" in covered.doubt and "Relu" in widened.reason


@pytest.mark.parametrize("name", ["deeppoly", "interval"])
@pytest.mark.parametrize(
    "network", [network_of(*rough_parameters(2, (6, 16, 16, 3))), conv_network(1, "Maxpool")]
)
def test_members_of_a_widened_region_meet_the_postcondition(name, network, monkeypatch):
    monkeypatch.setattr("flowcert_engine.preconditions.covering.widen.SEARCH_SHARE", 0)
    x = np.random.default_rng(0).normal(size=network.input_size)
    problem = load_problem(network, x, epsilon=1)
    result = widen(problem, load_certifier(name))
    (region,) = result.precondition.regions
    points, met = sample(replace(problem, box=(region.lower, region.upper)), 2000)
    members = result.precondition.locate(points) >= 0
    assert x in result.precondition and len(region) < result.neurons
    assert met[members].all()
    assert members.mean() == pytest.approx(result.share, abs=0.05)


def test_widening_keeps_the_one_neuron_that_matters(deeppoly):
    network = network_of(([[1, 0], [0, 1]], [0, 0]), ([[10, 0.125]], [0]))
    result = widen(on_cube(load_problem(network, "-0.5,0.5", ["Y_0 < 1"]), 1), deeppoly)
    assert result.precondition.regions[0].origins == ("act2[0] inactive",)
    assert result.precondition.locate([[0, -1], [1e-300, 0], [-2, 0]]).tolist() == [0, -1, -1]


def test_an_input_that_breaks_the_postcondition_is_not_widened(deeppoly):
    result = widen(on_cube(paper_problem(post=["Y_0 > 6"]), 3), deeppoly)
    assert not result.precondition.regions and "breaks" in result.reason
