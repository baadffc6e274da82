"""A pole gives `unknown` with its node's name, unless a split removes it."""

import pytest

import flowcert
from tests.engine.network.test_elementwise import model

BOX = "".join(
    f"(declare-const X_{i} Real) (declare-const Y_{i} Real) "
    f"(assert (>= X_{i} {-2 * (i < 2)})) (assert (<= X_{i} {2 * (i < 2)}))"
    for i in range(4)
)


def decided(lines, unsafe, folder):
    (path := folder / "p.vnnlib").write_text(f"{BOX} (assert {unsafe})")
    return flowcert.certify("interval", model(*lines), path, timeout=120)


@pytest.mark.parametrize("line", ["r = Reciprocal h", "r = Log h", "r = Tan h"])
def test_a_pole_in_the_region_is_named_without_splitting(line, tmp_path):
    result = decided((line, "g = MatMul r other", "z = Tanh g"), "(>= Y_0 100)", tmp_path)
    assert result.verdict.value == "unknown" and "node 'r'" in result.reason
    assert result.boxes == 1


def test_a_split_removes_a_pole_that_only_the_bounds_reach(tmp_path):
    """|g| - g + 1 is at least 1, which intervals miss since the two g's are computed apart."""
    lines = "g = MatMul x first", "a = Abs g", "d = Sub a h", "e = Add d one", "z = Log e"
    result = decided(lines, "(>= Y_0 100)", tmp_path)
    assert result.verdict.value == "holds" and result.boxes > 1
