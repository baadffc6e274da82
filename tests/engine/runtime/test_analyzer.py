"""Faults end as located errors or infinite bounds, and known bounds tighten a run."""

import pickle
import time
from dataclasses import replace

import numpy as np
import pytest

from flowcert_engine.network.evaluate import layer_values
from flowcert_engine.runtime import analyzer as analyzer_module
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.blocks import kinds as blocks
from flowcert_engine.runtime.bounds import Known
from flowcert_engine.runtime.executors import substitution as substitutions
from flowcert_language.errors import ProgramError
from tests.engine.networks import conv_network, dense_network, network_of
from tests.engine.runtime.certifiers import PROGRAMMED, SOUND, interval, poly
from tests.engine.runtime.oracle import assert_contains_samples, boxes, certifier, roughened

NETWORK = roughened(dense_network(2, (3, 6, 6, 2)))
IDENTITY = network_of(([[1]], [0]), ([[1]], [0]))


def run(text, network=NETWORK, lower=None, upper=None):
    box = boxes(0, network.input_size) if lower is None else (np.array(lower), np.array(upper))
    return Analyzer(certifier(text), network).run(*box)


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        (interval(relu="(1 / (prev[hi] - prev[hi]), 0)"), "1 / (prev[hi] - prev[hi])", "by zero"),
        (interval(relu="(sqrt(prev[lo] - 99), 0)"), "sqrt(prev[lo] - 99)", "negative"),
        (interval(relu="(log(prev[lo] - 99), 0)"), "log(prev[lo] - 99)", "not positive"),
        (
            interval("func no(Float a, Float b) = false;", relu="(max(argmax([1, 2], no)), 0)"),
            "max(argmax([1, 2], no))",
            "empty list",
        ),
        (poly(sink="c * n"), "p.traverse(backward, -n[layer], false, sink)", "more than"),
        (poly(sink="c * n", stop="n[b] > 0"), "p.traverse(backward, -n[layer], n[b]", "more than"),
    ],
)
def test_a_fault_is_located(text, place, words):
    with pytest.raises(ProgramError, match=words) as caught:
        run(text)
    assert text[caught.value.span.start :].startswith(place)


def test_a_branch_runs_only_where_it_is_taken():
    text = interval(relu="(prev[hi] <= 0 ? (0, 0) : (prev[hi] * prev[hi] / max(prev[hi], 0), 0))")
    bounds = run(text, IDENTITY, [[-2.0], [1]], [[-1.0], [3]])
    assert bounds.upper[:, 0] == pytest.approx([0, 3])


def test_a_missing_rule_names_the_node():
    with pytest.raises(ProgramError, match=r"no rule for `Sigmoid`.*'act2'"):
        run(interval(), dense_network(0, activation="Sigmoid"))


def test_a_certifier_needs_a_forward_flow():
    with pytest.raises(ProgramError, match="proved but not run"):
        run(interval().replace("flow(forward, n[layer], true, t);", ""))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (interval(relu="(prev[lo], prev[hi])"), "not sound"),
        (interval(relu="(exp(1000 * prev[hi]) - exp(1000 * prev[hi]), 0)"), "not finite"),
        (interval(relu="(min(exp(1000 * prev[hi]) * 0, 0), 0)"), "not finite"),
        (PROGRAMMED.format(relu="curr >= prev"), "no optimum"),
        (PROGRAMMED.format(relu="curr >= 1 and curr <= 0"), "no optimum"),
        (interval(stop="n[layer] == 2"), "unset"),
    ],
)
def test_no_finite_bound_is_made_up(text, words):
    bounds = run(text, IDENTITY, [[0.0]], [[1.0]])
    assert (bounds.lower[0, 0], bounds.upper[0, 0]) == (-np.inf, np.inf)
    assert words in bounds.reason


@pytest.mark.parametrize("name", ["interval", "deeppoly", "deepz"])
@pytest.mark.parametrize("wild", [1e308, np.inf, np.nan])
def test_a_lost_box_leaves_the_others_alone(name, wild):
    network = network_of(([[10.1]], [0]), ([[10.1]], [0]))
    bounds = run(name, network, [[0.0], [-wild], [1.0]], [[1.0], [wild], [2.0]])
    assert bounds.upper[:, 0] == pytest.approx([102.01, np.inf, 204.02])
    assert bounds.lower[1, 0] == -np.inf and bounds.reason


def test_a_batch_too_large_for_memory_is_halved(monkeypatch):
    lower, upper = boxes(0, 3, radii=[0.25] * 9)
    whole = run("deepz", NETWORK, lower, upper)
    monkeypatch.setattr(blocks, "MAX_ENTRIES", 100)
    monkeypatch.setattr(analyzer_module, "PASS_NEURONS", 150)
    np.testing.assert_allclose(run("deepz", NETWORK, lower, upper).upper, whole.upper)
    monkeypatch.setattr(blocks, "MAX_ENTRIES", 10)
    assert "memory" in run("deepz", NETWORK, lower, upper).reason


def test_the_deadline_is_kept():
    with pytest.raises(TimeoutError):
        Analyzer(certifier("deeppoly"), NETWORK).run(*boxes(0, 3), deadline=time.monotonic() - 1)


def test_only_the_rules_that_run_are_listed():
    analyzer = Analyzer(certifier("deeppoly"), conv_network(0, "Maxpool"))
    assert [rule.operator.name for rule in analyzer.rules] == ["Affine", "Relu", "Maxpool"]


@pytest.mark.parametrize(
    "name",
    [
        "deeppoly",
        "other names and order",
        "chord slope",
        "free slope",
        "fields passed on",
        "clipped coefficients",
        "negated upper function",
        "two biases",
    ],
)
def test_back_substitution_takes_one_step_for_both_bounds_and_two_layers(name, monkeypatch):
    steps, add_to = [], substitutions.Substitution.add_to

    def recorded(substitution, *arguments):
        steps.append(substitution.table.source)
        add_to(substitution, *arguments)

    monkeypatch.setattr(substitutions.Substitution, "add_to", recorded)
    run(SOUND.get(name, name))
    assert steps == [0, 2, 0, 4, 2, 0]


@pytest.mark.parametrize("name", ["deeppoly", "deepz", "depth stop", "stop at open signs"])
def test_a_run_leaves_nothing_behind(name):
    chosen = certifier(SOUND.get(name, name))
    weights = [layer.terms[0].weights.values for layer in NETWORK.layers[1::2]]
    used, before = Analyzer(chosen, NETWORK), [each.copy() for each in weights]
    for seed, radii in enumerate([[4], [0.01], [0.5, 0], [0.1, 2], [0.3]]):
        lower, upper = boxes(seed, 3, radii)
        found, expected = used.run(lower, upper), Analyzer(chosen, NETWORK).run(lower, upper)
        for a, b in zip(found.layers, expected.layers, strict=True):
            np.testing.assert_array_equal([a.lower, a.upper], [b.lower, b.upper])
        for layer in found.layers:
            layer.lower.fill(np.nan)
            layer.upper.fill(np.nan)
    assert all(map(np.array_equal, weights, before))


def test_an_analyzer_survives_pickling():
    analyzer = Analyzer(certifier("deeppoly"), NETWORK)
    expected = analyzer.run(*boxes(0, 3)).upper
    assert (pickle.loads(pickle.dumps(analyzer)).run(*boxes(0, 3)).upper == expected).all()


@pytest.mark.parametrize("name", ["deeppoly", "crown", "deepz", "hybrid"])
def test_children_inherit_from_a_parent(name):
    analyzer = Analyzer(certifier(name), NETWORK)
    lower, upper = boxes(1, 3, radii=[0.5] * 6)
    parent, middle = analyzer.run(lower, upper), (lower + upper) / 2
    known = {k: Known(each.lower, each.upper) for k, each in enumerate(parent.layers) if k % 2}
    known |= {k: replace(known[k], settled=known[k].lower * known[k].upper > 0) for k in (1, 3)}
    child = analyzer.run(lower, middle, known)
    assert_contains_samples(analyzer, child, lower, middle)
    assert (child.upper <= parent.upper).all() and (child.upper < parent.upper).any()
    assert not child.empty.any()


def test_settled_neurons_are_not_evaluated():
    analyzer = Analyzer(certifier(interval(relu="(1 / prev[hi], 0)")), IDENTITY)
    known = Known(np.zeros((2, 1)), np.full((2, 1), 9.0), np.array([[True], [False]]))
    bounds = analyzer.run(np.zeros((2, 1)), np.array([[0.0], [2.0]]), {2: known})
    assert bounds.upper.tolist() == [[9], [0.5]]


@pytest.mark.parametrize("name", ["deeppoly", "deepz"])
def test_assumed_signs_bound_the_inputs_that_have_them(name):
    analyzer, (lower, upper) = Analyzer(certifier(name), NETWORK), boxes(1, 3, radii=[1.0])
    inputs = np.random.default_rng(0).uniform(lower, upper, (4000, 3))
    values = layer_values(NETWORK, inputs)
    active = values[1][:1] > 0
    signs = Known(np.where(active, 0, -np.inf), np.where(active, np.inf, 0))
    bounds, plain = analyzer.run(lower, upper, {1: signs}), analyzer.run(lower, upper)
    outputs = values[-1][((values[1] > 0) == active).all(axis=1)]
    assert ((bounds.lower <= outputs) & (outputs <= bounds.upper)).all()
    assert (bounds.layers[2].upper < plain.layers[2].upper).any()


def test_known_bounds_that_nothing_meets_mark_the_box_empty():
    known = Known(np.array([[2.0], [0.5]]), np.full((2, 1), np.inf))
    bounds = Analyzer(certifier("deeppoly"), IDENTITY).run(
        np.zeros((2, 1)), np.ones((2, 1)), {1: known}
    )
    assert bounds.empty.tolist() == [True, False]
    assert (bounds.lower <= bounds.upper).all()
