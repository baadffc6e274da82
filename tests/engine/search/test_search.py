"""Branch and bound, against Z3 on the whole network."""

from fractions import Fraction

import numpy as np
import psutil
import pytest

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.properties.property import Box, Property, Region, Row
from flowcert_engine.search import jobs, search
from flowcert_engine.search.paths import exact
from flowcert_engine.search.results import Verdict
from tests.engine.networks import conv_onnx, dense_parameters, residual_onnx
from tests.engine.search.problems import (
    dense_verifier,
    is_violated,
    least_output,
    region_property,
    verifier_of,
)

CERTIFIERS = ["interval", "deepz", "deeppoly", "twoslope"]
CLOSE = Fraction(1, 1000)


def below(inputs, bound, strict=False, radius=1):
    row = Row({}, {0: Fraction(1)}, Fraction(bound), strict)
    return region_property([-radius] * inputs, [radius] * inputs, 2, [row])


def random_row(rng):
    def terms(size, chance):
        return {k: Fraction(int(rng.integers(-3, 4))) for k in range(size) if rng.random() < chance}

    bound = Fraction(int(rng.integers(-20, 6)), 10)
    return Row(terms(2, 0.3), terms(2, 0.7), bound, bool(rng.integers(2)))


def random_property(rng):
    regions = []
    for _ in range(rng.integers(1, 4)):
        lower = [Fraction(int(end), 8) for end in rng.integers(-12, 4, 2)]
        box = Box(
            tuple(lower), tuple(end + Fraction(int(rng.integers(-1, 16)), 8) for end in lower)
        )
        sizes = rng.integers(1, 4, rng.integers(1, 3))
        regions.append(Region(box, tuple(tuple(random_row(rng) for _ in range(n)) for n in sizes)))
    return Property(2, 2, tuple(regions))


@pytest.mark.parametrize("name", CERTIFIERS)
def test_random_properties_get_their_true_verdict(tmp_path, name):
    rng, verdicts = np.random.default_rng(len(name)), []
    verifier = dense_verifier(tmp_path, *dense_parameters(len(name), (2, 5, 4, 2)), name=name)
    for _ in range(15):
        property = random_property(rng)
        verdicts.append(verifier.decide(property, attack=bool(rng.integers(2))).verdict)
        violated = is_violated(verifier.network, property)
        assert verdicts[-1] is (Verdict.VIOLATED if violated else Verdict.HOLDS)
    assert len(set(verdicts)) == 2


@pytest.mark.parametrize("name", ["interval", "twoslope"])
@pytest.mark.parametrize("sizes", [(2, 8, 6, 2), (20, 4, 3, 2)], ids=["inputs", "neurons"])
def test_splitting_finds_the_exact_minimum(tmp_path, name, sizes):
    verifier = dense_verifier(tmp_path, *dense_parameters(3, sizes), name=name)
    least = least_output(verifier.network, below(sizes[0], 0).regions[0].box)
    shares = []
    safe = verifier.decide(
        below(sizes[0], least, True),
        attack=False,
        progress=lambda status: shares.append(status.decided),
    )
    assert safe.verdict is Verdict.HOLDS
    assert safe.boxes > 1
    assert shares == sorted(shares)
    assert shares[-1] == safe.decided == 1
    assert verifier.decide(below(sizes[0], least + CLOSE), attack=False).verdict is Verdict.VIOLATED


def test_linear_programs_settle_leaves_that_are_too_large_for_fractions(tmp_path, monkeypatch):
    monkeypatch.setattr(exact, "MOST_PRODUCTS", 0)
    verifier = dense_verifier(tmp_path, *dense_parameters(3, (20, 4, 3, 2)), name="interval")
    least = least_output(verifier.network, below(20, 0).regions[0].box)
    assert verifier.decide(below(20, least - CLOSE), attack=False).verdict is Verdict.HOLDS
    assert verifier.decide(below(20, least + CLOSE), attack=False).verdict is Verdict.VIOLATED


@pytest.mark.parametrize("seed", range(4))
def test_a_few_unstable_neurons_need_no_split_and_no_fractions(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(exact, "MOST_PRODUCTS", 0)
    verifier = dense_verifier(tmp_path, *dense_parameters(seed, (2, 2, 2, 2)), name="interval")
    least = least_output(verifier.network, below(2, 0).regions[0].box)
    results = [verifier.decide(below(2, least + step), attack=False) for step in (-CLOSE, CLOSE)]
    assert [each.verdict for each in results] == [Verdict.HOLDS, Verdict.VIOLATED]
    assert results[0].boxes == 1


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool", "residual", "Sigmoid", "LeakyRelu"])
def test_other_layers_are_searched_too(tmp_path, kind):
    if kind in ("Sigmoid", "LeakyRelu"):
        verifier = dense_verifier(tmp_path, *dense_parameters(1, (2, 6, 6, 2)), activation=kind)
    elif kind == "residual":
        verifier = verifier_of(residual_onnx(tmp_path / "model.onnx", 1))
    else:
        verifier = verifier_of(conv_onnx(tmp_path / "model.onnx", 0, kind))
    # Two free inputs, so that a grid comes close to the minimum.
    rest = verifier.network.input_size - 2
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 101)] * 2), axis=-1).reshape(-1, 2)
    least = evaluate(verifier.network, np.pad(grid, [(0, 0), (0, rest)]))[:, 0].min()

    def decide(bound):
        row = Row({}, {0: Fraction(1)}, Fraction(bound))
        property = region_property([-1] * 2 + [0] * rest, [1] * 2 + [0] * rest, 2, [row])
        return verifier.decide(property, attack=False)

    assert decide(least + 0.001).verdict is Verdict.VIOLATED
    safe = decide(least - 0.01)
    assert safe.verdict is Verdict.HOLDS
    assert 1 < safe.boxes < 2000


def test_several_counterexamples_are_collected(tmp_path):
    verifier = dense_verifier(tmp_path, *dense_parameters(3, (2, 8, 6, 2)))
    bound = least_output(verifier.network, below(2, 0).regions[0].box) + Fraction(1, 2)
    found = verifier.decide(below(2, bound), witnesses=10).counterexamples
    assert len({each.input for each in found}) == 10
    assert all(each.output[0] <= bound for each in found)


@pytest.fixture
def long_search(tmp_path, monkeypatch):
    """A search that goes to the workers at once, and its network's least output."""
    monkeypatch.setattr(search, "SECONDS_ALONE", 0)
    verifier = dense_verifier(tmp_path, *dense_parameters(3, (2, 8, 6, 2)), name="interval")
    return verifier, least_output(verifier.network, below(2, 0).regions[0].box)


def test_workers_give_the_same_verdicts_and_then_end(long_search):
    verifier, least = long_search
    before = set(psutil.Process().children())
    assert verifier.decide(below(2, least - CLOSE), cores=2).verdict is Verdict.HOLDS
    found = verifier.decide(below(2, least + CLOSE), attack=False, cores=2)
    assert found.verdict is Verdict.VIOLATED
    assert set(psutil.Process().children()) <= before


def test_a_crashed_worker_is_not_a_proof(long_search, monkeypatch):
    def kill_first(searcher, job, worker):
        worker.close()
        return do_in_worker(searcher, job, worker)

    verifier, least = long_search
    do_in_worker = search._do_in_worker
    monkeypatch.setattr(search, "_do_in_worker", kill_first)
    result = verifier.decide(below(2, least - CLOSE), attack=False, cores=2)
    assert result.verdict is Verdict.UNKNOWN
    assert "cut short" in result.reason


def test_a_search_past_its_memory_budget_stops(long_search, monkeypatch):
    verifier, least = long_search
    monkeypatch.setattr(jobs, "OPEN_BYTES", 1)
    result = verifier.decide(below(2, least - CLOSE))
    assert result.verdict is Verdict.UNKNOWN
    assert "memory" in result.reason


def test_a_time_out_is_not_a_proof(long_search):
    verifier, least = long_search
    assert verifier.decide(below(2, least - CLOSE), timeout=1e-9).verdict is Verdict.TIMEOUT
