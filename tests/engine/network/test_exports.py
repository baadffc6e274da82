"""Models as real exporters write them."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import Replay
from flowcert_language.errors import InputError
from tests.engine.network.agreement import agrees, outline, with_softmax

EXPORTS = Path(__file__).parent / "exports"


@pytest.mark.parametrize("path", sorted(EXPORTS.glob("*.onnx")), ids=lambda path: path.stem)
def test_torch_exports(path):
    assert agrees(path).softmax == path.stem.startswith("signal")


@pytest.mark.parametrize("exporter", ["opset11", "opset17", "dynamo"])
def test_a_residual_export_has_no_layer_to_spare(exporter):
    layers = outline(load_network(EXPORTS / f"residual_{exporter}.onnx")).split()
    block = ["Convolution", "Relu", "Convolution", "Relu6", "Convolution+Convolution", "Relu"]
    assert layers[:7] == [*block, "Maxpool"]
    assert len(layers) == 9


def test_external_data_is_found_from_another_folder_and_named_when_missing(tmp_path, monkeypatch):
    folder = tmp_path / "mödels here"
    folder.mkdir()
    model = Path(shutil.copy(EXPORTS / "residual_dynamo.onnx", folder))
    with pytest.raises(InputError, match=r"residual_dynamo\.onnx\.data, which is missing"):
        load_network(model)
    data = Path(shutil.copy(EXPORTS / "residual_dynamo.onnx.data", folder))
    monkeypatch.chdir(tmp_path)
    agrees(model.relative_to(tmp_path))
    data.write_bytes(data.read_bytes()[:100])
    with pytest.raises(InputError, match="cut short"):
        load_network(model)


def sklearn_models():
    from sklearn import preprocessing
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler, StandardScaler

    small = {"hidden_layer_sizes": (5, 4), "max_iter": 5, "random_state": 0}
    three, two, names = np.arange(30) % 3, np.arange(30) % 2, np.array(["c", "a", "b"] * 10)
    return [
        (MLPClassifier(**small), three, np.float32),
        (MLPClassifier(**small), names, np.float32),
        (MLPClassifier(**small, activation="logistic"), two, np.float32),
        (make_pipeline(StandardScaler(), MLPClassifier(**small)), three, np.float32),
        (
            make_pipeline(MinMaxScaler(), MLPRegressor(**small, activation="tanh")),
            three,
            np.float32,
        ),
        (make_pipeline(StandardScaler(), MLPRegressor(**small)), three, np.float64),
        (LogisticRegression(), three, np.float32),
        (LogisticRegression(), two, np.float32),
        (LinearRegression(), three, np.float32),
        (SGDClassifier(loss="log_loss", alpha=1, random_state=0), three, np.float32),
        *(
            (make_pipeline(step, LinearRegression()), three, np.float32)
            for step in (
                SimpleImputer(),
                preprocessing.Binarizer(threshold=0.5),
                preprocessing.Normalizer("l1"),
                preprocessing.Normalizer("l2"),
                preprocessing.PolynomialFeatures(3),
            )
        ),
    ]


def test_scikit_learn_exports(tmp_path):
    from skl2onnx import to_onnx

    x = np.random.default_rng(0).normal(1, 3, (30, 4))
    for number, (model, y, dtype) in enumerate(sklearn_models()):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            exported = to_onnx(model.fit(x, y), x[:1].astype(dtype))
        path = tmp_path / f"{number}.onnx"
        path.write_bytes(exported.SerializeToString())
        assert agrees(path).input_dtype is dtype


def test_every_competition_network(vnncomp):
    paths = sorted(vnncomp.rglob("*.onnx*"))
    assert len(paths) > 50
    for path in paths:
        network = agrees(path, points=2, scale=0.5)
        if "nn4sys" in path.parts:
            assert outline(network).count("Sparse") == 2


def test_every_network_of_2024_and_every_reference_export(reference):
    folders = (reference / "vnncomp2024", reference / "cases" / "exports")
    paths = sorted(path for folder in folders for path in folder.rglob("*.onnx*"))
    if not paths:
        pytest.skip("the reference folder has no models")
    # One family's larger networks take seconds to unpack, and differ from the rest in size alone.
    for path in (each for each in paths if each.stat().st_size < 2**18 or "tll" not in each.name):
        network, replay = load_network(path), Replay(path)
        x = np.random.default_rng(0).uniform(0.1, 1, (1, network.input_size)).astype(replay.dtype)
        x[:, network.integer_inputs] = 1
        expected, y = replay.run(x), with_softmax(network, evaluate(network, x))
        tolerance = 3e-5 * max(1, np.abs(expected).max())
        np.testing.assert_allclose(y, expected, 0, tolerance, err_msg=path.name)
