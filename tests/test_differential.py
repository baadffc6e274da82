from benchmarks.differential import trial
from benchmarks.soundness.certifiers import draft


def test_proved_random_certifiers_give_true_bounds():
    trials = {seed: trial(draft(seed), seed) for seed in range(10)}
    assert {seed: each.fault for seed, each in trials.items() if each.fault} == {}
    assert sum(each.odd for each in trials.values()) >= 3
    assert sum(each.bounds for each in trials.values()) >= 1000
