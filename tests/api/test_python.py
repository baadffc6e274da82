import inspect
import re
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import flowcert as api
from flowcert_engine.reports.audit import QUESTIONS

ROWS = pd.DataFrame({"a": [0.1, 0.9, 0.4], "b": [0.2, 0.8, 0.5]})
JOBS = [name for name in api.__all__ if inspect.isfunction(getattr(api, name))]


def test_only_a_proved_yes_passes_an_assert(folder):
    Path("wrong.cf").write_text(
        "import interval; transformer t extends interval { Relu -> (0, 0); }"
        "flow(forward, n[layer], true, t);"
    )
    path = {"input": [0.5, 0.5], "epsilon": 0.4}
    guard = api.precondition("sum.onnx", post="Y_0 < 1.5", **path)
    for yes, no in (
        [
            api.certify("interval", "sum.onnx", f"{x}.vnnlib", timeout=None)
            for x in ("true", "false")
        ],
        [api.compare(["interval"], "sum.onnx", f"{x}.vnnlib") for x in ("true", "false")],
        [api.bounds(x, "sum.onnx", "true.vnnlib") for x in ("interval", "wrong.cf")],
        [api.verify_path("sum.onnx", post=x, **path) for x in ("Y_0 < 3", "Y_0 < 1.5")],
        [api.member(guard.precondition, x) for x in ([0.5, 0.5], [0.9, 0.9])],
        [guard, api.precondition("sum.onnx", post="Y_0 < 0", **path)],
    ):
        assert yes and not no
    wrong = api.check("wrong.cf")
    assert not wrong and [bool(x) for x in wrong.rules if x.transformer == "t"].count(False) == 1
    listed = api.certify_instances("interval", "list.csv")
    assert not listed and not any(listed.entries)


def test_a_failed_assert_gives_its_reason(folder):
    with pytest.raises(AssertionError, match=r"Violated.*breaks Y_0 < 1"):
        assert api.certify("interval", "sum.onnx", domain=ROWS, post="Y_0 < 1", timeout=None)
    with pytest.raises(AssertionError, match="interval: unknown"):
        assert api.compare(["interval"], "sum.onnx", "false.vnnlib")
    with pytest.raises(AssertionError, match="interval: 0 holds, 1 violated"):
        assert api.compare_instances(["interval"], "list.csv")


def test_what_a_notebook_has_at_hand(folder):
    model = onnx.load("sum.onnx")
    found = api.precondition(
        model, ROWS.to_numpy()[2], "Y_0 < 3", names=ROWS.columns, epsilon=np.array(0.25)
    )
    assert found.precondition.names == ("a", "b")
    assert api.member(found.precondition, ROWS[["b", "a"]], model=model).members == (0, 0, 1)
    assert api.bounds("interval", model, domain=ROWS).upper == pytest.approx([1.7])
    robust = api.certify_data("interval", model, ROWS, vary={"a": 0.1}, tolerance=np.float32(0.2))
    assert robust and "Certified: 100.0%" in robust._repr_html_()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"epsilon": np.array([0.1, 0.2])}, "epsilon is of type ndarray. Give a number"),
        ({"within": ([0, 0], [1, 1])}, "within is of type tuple"),
        ({"post": 3}, "post is of type int"),
        ({"model": ROWS}, "not a DataFrame"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(folder, options, words):
    with pytest.raises(api.InputError, match=words):
        api.precondition(**{"model": "sum.onnx", "input": [1, 1], "post": "Y_0 < 3"} | options)


def test_advice_names_keywords_and_not_options(folder):
    with pytest.raises(api.InputError, match="`within=") as caught:
        api.cover("sum.onnx", post="Y_0 < 3")
    assert "--" not in str(caught.value)


def test_a_constant_is_set_for_one_call(folder):
    Path("wide.cf").write_text(
        "import interval; const pad = 0; transformer t extends interval {"
        "Relu -> (0, max(prev[u], 0) + pad); } flow(forward, n[layer], true, t);"
    )
    wide, unsound = (
        api.bounds("wide.cf", "sum.onnx", "true.vnnlib", set=x) for x in ({"pad": 2}, "pad=-0.5")
    )
    assert wide.upper == pytest.approx([6]) and wide.guaranteed and not unsound.guaranteed
    both = api.compare(["interval", "wide.cf"], "sum.onnx", "true.vnnlib", set="pad=1").entries
    assert [each.mean_width for each in both] == pytest.approx([2, 4])


@pytest.mark.parametrize("name", JOBS)
def test_every_job_has_an_example_and_a_question(name):
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
    assert f"flowcert.{name}(" in "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    returned = inspect.signature(getattr(api, name)).return_annotation
    assert name in QUESTIONS or not (inspect.isclass(returned) and issubclass(returned, api.Answer))
