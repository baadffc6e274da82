"""Questions in the names of a table's columns, on a model whose output is 2 dose + 10 arm."""

import json

import numpy as np
import pandas as pd
import pytest

import flowcert as api
from tests.engine.networks import write_dense

TRIAL = pd.DataFrame({"dose": np.arange(41) / 4, "arm": np.arange(41) % 2})
TRIAL["effect"] = 2 * TRIAL.dose + 10 * TRIAL.arm


@pytest.fixture
def model(tmp_path):
    TRIAL.to_csv(tmp_path / "trial.csv")
    return write_dense(tmp_path / "m.onnx", ([[2, 10]], [0]))


def test_a_counterexample_comes_back_in_names_and_the_saved_property_agrees(flowcert, model):
    asked = "--domain", "trial.csv", "--where", "dose <= 5", "--post", "effect < 19.5"
    done = flowcert(
        "certify", model, *asked, "--save-property", "p.vnnlib", "--json", cwd=model.parent
    )
    report = json.loads(done.stdout)
    found = report["named_counterexample"]
    assert found["inputs"]["arm"] == 1 and 4.75 <= found["inputs"]["dose"] <= 5
    assert found["outputs"]["effect"] >= 19.5 and done.returncode == 1
    assert (report["categorical"], report["columns"]["label"]) == ({"arm": [0, 1]}, "effect")
    again = api.certify(model, model.with_name("p.vnnlib"), timeout=None)
    assert again.verdict is api.Verdict.VIOLATED and again.counterexample.input[1] == 1


def test_no_value_between_two_categories_counts(model):
    asked = {"where": "dose = 0", "post": "effect < 1 or effect > 9", "timeout": None}
    result = api.certify(model, domain=TRIAL, **asked)
    assert result.verdict is api.Verdict.HOLDS and "arm in {0, 1}" in str(result)
    (own := model.with_name("mine.vnnlib")).write_text("; By hand")
    with pytest.raises(api.InputError, match="did not write"):
        api.certify(model, domain=TRIAL, save_property=own, **asked)


def test_a_required_share_sets_the_status(model):
    asked = {"vary": {"dose": "50%"}, "tolerance": 0.6, "limit": 4}
    reports = [api.certify_data(model, TRIAL, require_certified=x, **asked) for x in ("75%", 0.8)]
    assert [each.report().status for each in reports] == [0, 1]
    assert abs(reports[0].to_json()["samples"][3]["moved_to"]["dose"] - 0.75) > 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--data trial.csv --epsilon 1 --post Y_0<1", "--post is for one region"),
        ("--data trial.csv --epsilon 1 --vary dose=1", "either --epsilon"),
        ("--domain trial.csv --vary dose=1", "Add --data"),
    ],
)
def test_options_that_contradict_each_other(flowcert, model, options, message):
    done = flowcert("certify", model, *options.split(), cwd=model.parent)
    assert message in done.stderr and done.returncode == 2
