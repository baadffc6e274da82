import numpy as np
import pytest

from flowcert_engine.network.replay import Replay
from flowcert_engine.preconditions.paths.verify import verify_path
from flowcert_engine.preconditions.reading import load_problem
from flowcert_engine.search.results import Verdict
from tests.engine.networks import write_dense, write_property
from tests.engine.preconditions.cases import PAPER, paper_problem


@pytest.fixture
def run(tmp_path):
    return Replay(write_dense(tmp_path / "paper.onnx", *PAPER)).run


@pytest.mark.parametrize("post", ["Y_0 > Y_1", "Y_0 <= 9", "Y_0 < 4 or Y_1 > 2"])
def test_a_postcondition_that_holds_on_the_path(run, post):
    # Off the path, at (2, 1), the first fails. The second is tight on the box's edge.
    assert verify_path(paper_problem(post=[post], epsilon=1), run).verdict is Verdict.HOLDS


@pytest.mark.parametrize("post", ["Y_0 < 8", "Y_0 < 9"])
def test_a_counterexample_takes_the_path(run, post):
    result = verify_path(paper_problem(post=[post], epsilon=1), run)
    x = result.counterexample.input
    assert result.verdict is Verdict.VIOLATED
    assert 2 * x[0] - x[1] <= 0 and run(np.array(x))[0] >= int(post[-1])


@pytest.fixture
def identity(tmp_path):
    return write_dense(tmp_path / "identity.onnx", ([[1]], [0]), ([[1]], [0]), dtype=np.float64)


@pytest.mark.parametrize("exact", [False, True])
def test_the_box_ends_where_it_was_written(identity, tmp_path, exact):
    def verdict(*given, **options):
        problem = load_problem(identity, *given, **options)
        return verify_path(problem, Replay(identity).run, exact=exact).verdict

    # In floats, 0.1 + 0.7 is below 0.8, and 0.1 is above one tenth.
    assert verdict("0.1", ["Y_0 < 0.8"], epsilon=0.7) is Verdict.UNKNOWN
    assert verdict("0.1", ["Y_0 <= 0.8"], epsilon=0.7) is Verdict.HOLDS
    stated = write_property(tmp_path / "p.vnnlib", [0], [0.1], 1, "(> Y_0 0.1)")
    assert verdict("0.05", within=stated) is Verdict.HOLDS


def test_a_violation_that_the_model_does_not_confirm_is_unknown():
    problem = paper_problem(post=["Y_0 < 8"], epsilon=1)
    assert verify_path(problem, lambda x: np.zeros(2)).verdict is Verdict.UNKNOWN
