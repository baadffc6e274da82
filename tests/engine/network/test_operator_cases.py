"""The onnx package's own cases for each operator that we import."""

import warnings
from importlib import import_module

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as registry

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.network.rewrite import rewrite
from flowcert_language.errors import InputError
from tests.engine.network.agreement import with_softmax

MODULES = """abs add averagepool batch_normalization clip concat conv div dropout expand flatten
gather gemm globalaveragepool globalmaxpool hardsigmoid hardswish identity leakyrelu matmul max
maxpool mean min mul neg pad prelu reducemax reducemean reducemin reducesum relu reshape sigmoid
slice split squeeze sub sum tanh tile transpose unsqueeze convtranspose cumsum depthtospace einsum
gatherelements gathernd resize scatterelements scatternd spacetodepth upsample attention
groupnormalization gru instance_normalization layernormalization logsoftmax lpnormalization lrn lstm
meanvariancenormalization reduce_log_sum reduce_log_sum_exp reducel1 reducel2 reducesumsquare
reduceprod rmsnormalization rnn softmax acos acosh asin asinh atan atanh ceil celu cos cosh elu
erf exp floor gelu log mish pow reciprocal round selu shrink sign sin sinh softplus softsign
sqrt swish tan thresholdedrelu"""
# Operators of which any operand, or all, may depend on the model's input.
SYMMETRIC = {
    "Add",
    "Concat",
    "Div",
    "Einsum",
    "Gemm",
    "MatMul",
    "Max",
    "Mean",
    "Min",
    "Mul",
    "Sub",
    "Sum",
}
# What the docs list as refused: by a part of the case's name, a part of the message.
REFUSED = {
    "training": "training mode",
    "dilations_same": "differently",
    "large_count_include_pad_is_1_ceil_mode_is_True": "differently",
}


def cases_of(module, fits=None):
    """Importing a module registers its cases. Collecting them all would take a long time."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        start = len(registry._NodeTestCases)
        np.random.seed(0)
        import_module(f"{registry.__name__}.{module}")
    return [case for case in registry._NodeTestCases[start:] if (fits or is_about_floats)(case)]


def is_about_floats(case):
    inputs, outputs = case.data_sets[0]
    return all(
        isinstance(each, np.ndarray) and each.dtype.kind == "f" and each.size
        for each in (inputs[0], outputs[0])
    ) and all(np.isfinite(each).all() for each in (inputs[0], *outputs))


def with_constants(case, live, path):
    """The case's model, with all inputs but the live ones stored in it."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for position, array in enumerate(case.data_sets[0][0]):
        if position not in live:
            name = model.graph.input[position].name
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, path)
    return path


def choices_of_live_inputs(case):
    count = len(case.data_sets[0][0])
    if case.model.graph.node[0].op_type == "Attention":
        return [[0, 1, 2]]
    if case.model.graph.node[0].op_type in SYMMETRIC and count > 1:
        return [[0], [1], list(range(count))]
    return [[0], [2], [0, 2]] if case.model.graph.node[0].op_type.startswith("Scatter") else [[0]]


@pytest.mark.parametrize("module", MODULES.split())
def test_operator_cases(module, tmp_path):
    cases = [case for case in cases_of(module) if "expanded" not in case.name]
    assert cases
    for case in cases:
        inputs, outputs = case.data_sets[0]
        expected = np.concatenate([y.ravel() for y in outputs if y.dtype.kind == "f"])
        refusal = next((text for part, text in REFUSED.items() if part in case.name), None)
        for live in choices_of_live_inputs(case):
            path = with_constants(case, live, tmp_path / f"{case.name}.onnx")
            if refusal:
                with pytest.raises(InputError, match=refusal):
                    load_network(path)
                continue
            network = load_network(path)
            x = np.concatenate([np.ravel(inputs[position]) for position in live])[None]
            small = network.input_size < 5000
            for each in [network, rewrite(network, {"Affine", "Relu"})] if small else [network]:
                np.testing.assert_allclose(
                    with_softmax(network, evaluate(each, x))[0],
                    expected,
                    1e-3,
                    1e-5,
                    err_msg=case.name,
                )


def has_plain_types(case):
    arrays = [*case.data_sets[0][0], *case.data_sets[0][1]]
    plain = (np.float32, np.bool_, np.int8, np.uint8, np.int16, np.uint16)
    return all(getattr(each, "dtype", None) in plain for each in arrays)


@pytest.mark.parametrize(
    "module",
    [
        "equal",
        "greater",
        "greater_or_equal",
        "less",
        "less_or_equal",
        "where",
        "quantizelinear",
        "dequantizelinear",
    ],
)
def test_cases_with_truths_and_whole_numbers(module, tmp_path):
    """A cast makes the output a float. A truth stays a constant."""
    cases = [case for case in cases_of(module, has_plain_types) if "expanded" not in case.name]
    assert cases
    for case in cases:
        inputs, (expected,) = case.data_sets[0]
        live = [0] if "quantize" in module else [k for k, x in enumerate(inputs) if x.dtype != bool]
        model = onnx.load(with_constants(case, live, tmp_path / "case.onnx"))
        output = model.graph.output[0]
        cast = onnx.helper.make_node("Cast", [output.name], ["cast"], to=onnx.TensorProto.FLOAT)
        model.graph.node.append(cast)
        output.name, output.type.tensor_type.elem_type = "cast", onnx.TensorProto.FLOAT
        onnx.save(model, tmp_path / "case.onnx")
        x = np.concatenate([np.ravel(inputs[position]) for position in live])[None]
        found = evaluate(load_network(tmp_path / "case.onnx"), x)[0]
        np.testing.assert_allclose(found, expected.ravel().astype(float), 1e-6, err_msg=case.name)
