from itertools import islice

from benchmarks.mutation import is_breakable, mutants, trial
from flowcert_language.soundness.service import Prover
from flowcert_language.soundness.verdicts import Verdict


def test_a_mutant_that_a_network_breaks_is_refuted():
    breakable = (each for each in mutants(2) if is_breakable(each, 2))
    with Prover(30, cached=False) as prover:
        trials = [trial(prover, each, breakable=True) for each in islice(breakable, 8)]
    verdicts = {each.mutant.change: each.result.verdict for each in trials}
    assert verdicts == dict.fromkeys(verdicts, Verdict.REFUTED)
    assert [each.replays for each in trials] == [True] * 8
