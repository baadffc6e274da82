"""On a model whose class is its larger input, a sample's radius is half the gap between them."""

import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from flowcert_engine.batch.radius import find_radii
from flowcert_engine.batch.robustness import certify_data_set
from flowcert_engine.batch.samples import DataSet, Samples
from flowcert_engine.certifier import load_certifier
from flowcert_engine.data.amounts import amount
from flowcert_engine.network.graph import Network
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.preconditions.reading import load_problem
from flowcert_language.errors import InputError
from tests.engine.networks import dense_network, network_of, write_dense

# Radii 0.4, 0.3 and 0.05; then one with the wrong label, and a tie.
SAMPLES = "a;b;label\r\n0,9;0,1;0\r\n0,2;0,8;1\r\n0,55;0,45;0\r\n0,9;0,1;1\r\n0,5;0,5;0\r\n"
UNSOUND = """
def Shape as (Float l, Float u) {[curr[l] <= curr, curr[u] >= curr]};
transformer wrong { Affine -> (1, 1); }
flow(forward, -n[layer], true, wrong);
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "data.csv").write_text(SAMPLES)
    return (
        write_dense(tmp_path / "model.onnx", (np.eye(2), [0, 0])),
        "--data",
        tmp_path / "data.csv",
    )


def test_accuracies_with_each_sample_against_its_own_label(flowcert, files):
    done = flowcert("certify", "interval", *files, "--epsilon", "1/10", "--json")
    report = json.loads(done.stdout)
    verdicts = [each["verdict"] for each in report["samples"]]
    assert verdicts == ["holds", "holds", "violated", "misclassified", "misclassified"]
    accuracies = [report[f"{kind}_accuracy"] for kind in ("clean", "attacked", "certified")]
    assert (accuracies, done.returncode) == ([0.6, 0.4, 0.4], 0)
    a, b = report["samples"][2]["counterexample"]["input"]
    assert 0.45 <= a <= b <= 0.55


def test_a_single_pass_with_normalisation_as_a_table(flowcert, files):
    # The model sees a and b - 0.7, so the first sample's radius grows to 0.75.
    options = "--epsilon", "0.7", "--mean", "0,0.7", "--std", "2", "--single-pass", "--limit", "3"
    lines = [
        line.split()
        for line in flowcert("certify", "interval", *files, *options).stdout.splitlines()
    ]
    assert [line[3] for line in lines[1:4]] == ["holds", "misclassified", "unknown"]
    assert lines[-2:] == [
        ["Attacked", "accuracy", "no", "attack"],
        ["Certified", "accuracy", "33.3%"],
    ]


def test_an_unsound_certifier_certifies_nothing(flowcert, files, tmp_path):
    (certifier := tmp_path / "wrong.cf").write_text(UNSOUND)
    done = flowcert("certify", certifier, *files, "--epsilon", "0.1", "--limit", "1", "--json")
    assert (json.loads(done.stdout)["certified_accuracy"], done.returncode) == (0, 3)
    done = flowcert("radius", certifier, *files)
    assert "(refuted)" in done.stdout and done.returncode == 3


def test_radius(flowcert, files):
    report = json.loads(flowcert("radius", "interval", *files, "--range", "0,1", "--json").stdout)
    assert [each["radius"] for each in report["samples"]] == [0.399, 0.299, 0.0499, None, None]
    assert report["samples"][0]["violated_at"] in (0.4, 0.401)
    assert report["median"] == 0.299


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "--epsilon E"),
        (("--epsilon", "0,1"), "Write a number"),
        (("--epsilon", "-1"), "negative"),
        (("--epsilon", "1", "--range", "0,0.5"), "sample 0 has the value 0.9"),
    ],
)
def test_bad_options(flowcert, files, options, message):
    done = flowcert("certify", "interval", *files, *options)
    assert message in done.stderr and done.returncode == 2


@pytest.mark.parametrize(
    ("shape", "channel"), [((1, 2, 3, 3), np.arange(18) // 9), ((1, 3, 3, 2), np.arange(18) % 2)]
)
def test_the_box_is_clipped_and_then_normalised_by_channel(tmp_path, shape, channel):
    (path := tmp_path / "image.csv").write_text(",".join(["254"] * 18))
    mean, std = (Fraction(4), Fraction(54)), (Fraction(3), Fraction(-10))
    data = DataSet(path, valid_range=(Fraction(0), Fraction(255)), mean=mean, std=std)
    samples = Samples(data, Network(dense_network(0, (18, 3)).layers, shape))
    (region,) = samples.sample(0).robustness(Fraction(2)).regions
    expected = [(Fraction(248, 3), Fraction(251, 3)), (Fraction(-201, 10), Fraction(-198, 10))]
    assert list(zip(region.box.lower, region.box.upper, strict=True)) == [
        expected[c] for c in channel
    ]
    assert len(region.cases) == 2


def test_data_that_does_not_fit(tmp_path):
    (path := tmp_path / "x.csv").write_text("1,2,5\n4,5,6\n")
    (labels := tmp_path / "y.csv").write_text("1\n")
    for data, sizes, message in [
        (DataSet(path, labels), (3, 2), "2 samples and .* 1 labels"),
        (DataSet(path, mean=(1, 2)), (3, 2), "mean has 2 values"),
        (DataSet(path, std=(0,)), (3, 2), "standard deviation is 0"),
        (DataSet(path, std=(1e-308,)), (3, 2), "overflows float64 on sample 0"),
        (DataSet(path), (3, 1), "regressor, add --tolerance"),
    ]:
        with pytest.raises(InputError, match=message):
            Samples(data, dense_network(0, sizes))


def with_heads(weights, *heads):
    return replace(network_of((weights, [0] * len(weights))), heads=heads)


def test_only_the_head_with_the_classes_competes():
    weights, logits = [[1, 0], [0, 1], [100, 100]], Head("logits", (2,), 0)
    network = with_heads(weights, logits, Head("value", (1,), 2))
    samples = Samples(DataSet([[0.25, 0.5]]), network)
    assert samples.label_and_prediction(0) == (1, 1)
    assert [row.outputs for (row,) in samples.sample(0).cases] == [{0: -1, 1: 1}]
    assert load_problem(network, "0.25,0.5").postcondition.is_met([0, 0], [0, 1, 50])
    twice = with_heads(weights * 2, logits, Head("colour", (4,), 2))
    with pytest.raises(InputError, match="`logits` and `colour` could each"):
        Samples(DataSet([[1, 0]]), twice)
    assert Samples(DataSet([[1, -1]], head="colour"), twice).label_and_prediction(0) == (1, 1)


def test_a_models_own_labels_count():
    network = with_heads(np.eye(2), Head("y", (2,), 0, Final.SOFTMAX, (1, 2)))
    samples = Samples(DataSet({"a": [0, 0], "b": [1, 1], "label": [1, 2]}), network)
    assert [samples.label_and_prediction(k) for k in (0, 1)] == [(1, 2), (2, 2)]


def outcomes(model, data, epsilon=1, **options):
    certifier = load_certifier("deeppoly")
    report = certify_data_set(certifier, model, data, Fraction(epsilon), timeout=60, **options)
    return [each.outcome for each in report.samples]


def test_one_output_is_a_logit_or_a_regressors(tmp_path):
    model = write_dense(tmp_path / "m.onnx", ([[1, -1]], [0]))
    rows = pd.DataFrame({"a": [2, 1, 0], "b": [1, 1.125, 3], "label": [1, 0, 1]})
    assert outcomes(model, DataSet(rows), "1/4") == ["holds", "violated", "misclassified"]
    near = DataSet(rows, vary="a=0.25, b=10%", tolerance=amount("T", 0.5))
    assert outcomes(model, near) == ["holds", "holds", "violated"]
    radii = find_radii(load_certifier("deeppoly"), model, replace(near, limit=1), timeout=60)
    assert radii.median == Fraction("1.42")


def test_a_categorical_input_takes_only_its_values():
    rows = {"dose": np.arange(40) / 8, "arm": np.arange(40) % 2 * 3 + 1}
    for vary, arms in (("Arm=2", [1]), ("arm=3", [1, 4]), ({"arm": "any"}, [1, 4])):
        samples = Samples(DataSet(rows, vary=vary), dense_network(0, (2, 2)))
        boxes = [region.box for region in samples.sample(2).robustness(Fraction(1)).regions]
        assert [(box.lower, box.upper) for box in boxes] == [((0.25, arm),) * 2 for arm in arms]
        assert samples.reading.categories == {"arm": (1, 4)}
    for vary, message in [
        ("doze=1", "Did you mean `dose`"),
        ("dose=0,5", "decimal point"),
        ("dose=1,dose=2", "twice"),
        ("dose=any", "not categorical"),
        ("dose=-1", "negative"),
    ]:
        with pytest.raises(InputError, match=message):
            Samples(DataSet(rows, vary=vary), dense_network(0, (2, 2)))


def test_a_model_replaced_during_the_run_gives_no_result(files):
    model, _, data = files
    with pytest.raises(InputError, match="changed during the run"):
        outcomes(
            model,
            DataSet(data, limit=1),
            0,
            progress=lambda _: write_dense(model, (-np.eye(2), [0, 0])),
        )
