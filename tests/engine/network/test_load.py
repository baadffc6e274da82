"""What importing promises: the model's function, exact weights, few layers, and clear refusals."""

import gzip
import itertools
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from flowcert_engine.network.exact import Irrational, exact_evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.network.replay import Replay
from flowcert_engine.network.rewrite import rewrite
from flowcert_engine.network.source import as_model
from flowcert_language.errors import InputError
from tests.engine.network.agreement import NotRun, agrees, model_of, outline
from tests.engine.networks import conv_onnx, dense_onnx, node, residual_onnx, write_onnx


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape)


@pytest.fixture
def model(tmp_path):
    def write(shape, *nodes, opset=17, dtype=np.float32, **constants):
        return write_onnx(tmp_path / "model.onnx", nodes, shape, constants, opset, dtype)

    return write


def test_gemm_with_every_attribute_after_a_constant_first_sub(model):
    gemm = node("Gemm", "d w b", "y", transB=1, alpha=0.3, beta=-1.7)
    path = model([1, 3], node("Sub", "m x", "d"), gemm, m=normal(3), w=normal(2, 3), b=normal(2))
    assert outline(agrees(path)) == "Dense"


def test_a_keras_export_keeps_its_convolutions(model):
    path = model(
        ["N", 5, 5, 3],
        node("Pad", "x pads", "padded"),
        node("Transpose", "padded", "a", perm=[0, 3, 1, 2]),
        node("Conv", "a k", "b"),
        node("Transpose", "b", "c", perm=[0, 2, 3, 1]),
        node("Add", "c bias", "d"),
        node("Relu", "d", "e"),
        node("Transpose", "e", "f", perm=[0, 3, 1, 2]),
        node("Conv", "f l", "g", auto_pad="SAME_UPPER", strides=[2, 2]),
        node("Relu", "g", "h"),
        node("Transpose", "h", "i", perm=[0, 2, 3, 1]),
        node("Reshape", "i flat", "j"),
        node("MatMul", "j w", "y"),
        pads=[0, 1, 0, 0, 0, 1, 1, 0],
        k=normal(2, 3, 3, 3),
        bias=normal(2),
        l=normal(2, 2, 2, 2),
        flat=[-1, 12],
        w=normal(12, 2),
    )
    assert outline(agrees(path)) == "Sparse Convolution Relu Convolution Relu Dense"


def test_normalisation_with_a_negative_scale_joins_a_padded_convolution(model):
    nodes = node("Sub", "x m", "a"), node("Div", "a s", "b"), node("Conv", "b k", "y", pads=[1] * 4)
    scales = np.reshape([0.3, -0.7], (2, 1, 1))
    path = model([1, 2, 3, 3], *nodes, m=normal(2, 1, 1), s=scales, k=normal(2, 2, 3, 3))
    assert outline(agrees(path)) == "Convolution"


def test_a_zero_pad_before_a_pool_needs_no_layer(model):
    pool = node("MaxPool", "b", "y", kernel_shape=[3, 3], strides=[2, 2])
    nodes = node("Relu", "x", "a"), node("Pad", "a pads", "b"), pool
    assert outline(agrees(model([1, 2, 4, 4], *nodes, pads=[0, 0, 1, 1] * 2))) == "Relu Maxpool"


def test_shape_arithmetic_with_a_symbolic_batch(model):
    path = model(
        ["batch", 2, 3],
        node("Shape", "x", "shape"),
        node("Gather", "shape zero", "n"),
        node("Unsqueeze", "n axes", "first"),
        node("Concat", "first rest", "target", axis=0),
        node("Reshape", "x target", "flat"),
        node("MatMul", "flat w", "y"),
        zero=0,
        axes=[0],
        rest=[-1],
        w=normal(6, 2),
    )
    assert agrees(path).input_shape == (1, 2, 3)


def test_a_size_that_is_divided_in_floats(model):
    path = model(
        [7],
        node("Shape", "x", "shape"),
        node("Cast", "shape", "real", to=TensorProto.FLOAT),
        node("Div", "real three", "third"),
        node("Ceil", "third", "above"),
        node("Cast", "third", "start", to=TensorProto.INT64),
        node("Cast", "above", "end", to=TensorProto.INT64),
        node("Slice", "x start end", "y"),
        three=3.0,
    )
    assert list(exact_evaluate(agrees(path), range(7))) == [2]


@pytest.mark.parametrize(
    ("decision", "share"),
    [
        ([("Identity", "part", "whole")], 0.7),
        ([("Floor", "part", "whole")], 0.7),
        ([("Ceil", "part", "whole")], 0.3),
        ([("Less", "part seven", "less"), ("Where", "less share seven", "whole")], 0.7),
    ],
)
def test_a_size_is_rounded_as_a_runtime_rounds_it(model, decision, share):
    """In float32 these shares of 10 are whole numbers, and over the reals they are not."""
    path = model(
        [10],
        node("Shape", "x", "shape"),
        node("Cast", "shape", "real", to=TensorProto.FLOAT),
        node("Mul", "real share", "part"),
        *(node(*each) for each in decision),
        node("Cast", "whole", "index", to=TensorProto.INT64),
        node("Gather", "x index", "y"),
        share=share,
        seven=7.0,
    )
    assert list(exact_evaluate(agrees(path), range(10))) == [round(10 * share)]


def test_a_range_of_floats_has_the_runtimes_length(model):
    nodes = node("Range", "a b c", "r"), node("Mul", "x r", "y")
    agrees(model([1], *nodes, dtype=np.float64, a=0.0, b=0.9, c=0.3))


@pytest.mark.parametrize("operator", ["Conv", "MaxPool", "AveragePool"])
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_auto_pad_is_read_as_in_onnxruntime_or_refused(model, operator, mode):
    read = 0
    for size, taps, stride, dilation in itertools.product((5, 6), (1, 2), (1, 2, 5), (1, 2)):
        window = {"kernel_shape": [taps], "strides": [stride], "dilations": [dilation]}
        slide = node(operator, "x k" if operator == "Conv" else "x", "y", auto_pad=mode, **window)
        path = model([1, 1, size], slide, opset=19, k=normal(1, 1, taps))
        try:
            agrees(path)
            read += 1
        except InputError as error:
            assert "differently" in str(error) or "can run" in str(error)
        except NotRun:
            pass
    assert read >= 8


def test_squeeze_with_axes_as_attribute_and_as_input(model):
    product, w = node("MatMul", "a w", "y"), normal(3, 2)
    agrees(model([1, 3, 1], node("Squeeze", "x", "a", axes=[2]), product, opset=11, w=w))
    agrees(model([1, 3, 1], node("Squeeze", "x axes", "a"), product, opset=13, w=w, axes=[2]))


def test_two_padded_convolutions_and_pools_on_a_tiny_image(model):
    nodes = []
    for before, middle, after in (("x", "a", "b"), ("b", "c", "y")):
        nodes.append(node("Conv", f"{before} k", middle, pads=[1] * 4))
        nodes.append(
            node("MaxPool", middle, after, kernel_shape=[2, 2], strides=[2, 2], pads=[1] * 4)
        )
    assert outline(agrees(model([1, 1, 2, 2], *nodes, k=normal(1, 1, 3, 3)))) == " ".join(
        ["Convolution Maxpool"] * 2
    )


def test_a_clamp_of_min_and_max(model):
    path = model([1], node("Max", "x low", "a"), node("Min", "a high", "y"), low=0.5, high=0.75)
    network = agrees(path)
    assert [exact_evaluate(network, [x])[0] for x in (0, 0.625, 1)] == [0.5, 0.625, 0.75]


@pytest.mark.parametrize(
    ("nodes", "layers"),
    [
        ([("Relu", "x", "a"), ("Add", "a x", "y")], "Relu Neuron_add"),
        ([("Relu", "x", "a"), ("Mul", "a x", "y")], "Relu Neuron_mult"),
        ([("Transpose", "x", "a"), ("MatMul", "x a", "y")], "Neuron_list_mult"),
        ([("MatMul", "x w", "a"), ("MatMul", "a w", "y")], "Dense Dense"),
        ([("Identity", "x", "y")], "Diagonal"),
    ],
)
def test_layers(model, nodes, layers):
    assert (
        outline(agrees(model([1, 2], *(node(*each) for each in nodes), w=normal(2, 2)))) == layers
    )


def test_residual_branches_meet_in_one_layer(tmp_path):
    assert "Convolution+Diagonal" in outline(agrees(residual_onnx(tmp_path / "model.onnx", 0)))


def test_an_operator_with_a_rule_is_not_rewritten(tmp_path):
    network = load_network(conv_onnx(tmp_path / "model.onnx", 0, "MaxPool"))
    assert rewrite(network, {"Affine", "Relu", "Maxpool"}) is network
    assert rewrite(network, {"Affine"}) is network


def test_division_and_averages_are_exact_in_fractions(model):
    nodes = node("Div", "x s", "a"), node("ReduceMean", "a", "b"), node("HardSigmoid", "b", "y")
    network = load_network(model([3], *nodes, s=[3.0, 7.0, 0.1]))
    tenth, fifth = (Fraction(float(np.float32(each))) for each in (0.1, 0.2))
    mean = (Fraction(1, 3) + Fraction(1, 7) - Fraction(1, 8) / tenth) / 3
    assert exact_evaluate(network, [1, 1, -0.125])[0] == fifth * mean + Fraction(1, 2)
    assert network.layers[1].terms[0].error is not None


def test_biases_that_cancel_lose_nothing(model):
    nodes = node("Add", "x big", "a"), node("Add", "a one", "b"), node("Sub", "b big", "y")
    network = load_network(model([1], *nodes, big=2.0**60, one=1.0))
    assert exact_evaluate(network, [0])[0] == 1
    assert abs(network.layers[1].bias - 1) <= network.layers[1].bias_error


def test_exact_folding_carries_no_error(model):
    nodes = node("Sub", "x m", "a"), node("Div", "a s", "b"), node("Gemm", "b w c", "y", alpha=0.3)
    (_, layer) = agrees(model([1, 2], *nodes, m=0.5, s=0.25, w=[[1.0], [0.75]], c=[2.0])).layers
    assert layer.bias_error is None and layer.terms[0].error is None


def test_batch_normalisation_is_enclosed_and_irrational(model):
    normalise = node("BatchNormalization", "x one zero zero two", "y", epsilon=0.0)
    network = agrees(model([1, 1], normalise, one=[1.0], zero=[0.0], two=[2.0]))
    (term,) = network.layers[1].terms
    weight, error = Fraction(term.weights.values.item()), Fraction(term.error.values.item())
    assert (weight - error) ** 2 < Fraction(1, 2) < (weight + error) ** 2
    with pytest.raises(Irrational, match="y"):
        exact_evaluate(network, [1])


def test_several_inputs_and_outputs_are_numbered_in_turn(tmp_path):
    def declared(**shapes):
        return [helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in shapes.items()]

    nodes = [node("Sub", "b a", "q"), node("Relu", "b", "p")]
    graph = helper.make_graph(nodes, "", declared(b=[2], a=[1]), declared(q=[2], p=[2]))
    graph.name, opsets = "two", [helper.make_opsetid("", 13)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / "m.onnx")
    network = agrees(tmp_path / "m.onnx")
    assert list(exact_evaluate(network, [5, -7, 1])) == [4, -8, 5, 0]
    assert (network.input_tensors, network.output_tensors) == (((2,), (1,)), ((2,), (2,)))


def test_a_packed_model_and_half_precision(model, tmp_path):
    packed = tmp_path / "packed.onnx.gz"
    packed.write_bytes(gzip.compress(dense_onnx(tmp_path / "plain.onnx", 0).read_bytes()))
    agrees(packed)
    path = model([2], node("Mul", "x w", "y"), dtype=np.float16, w=[0.5, -3.0])
    assert list(exact_evaluate(load_network(path), [1, 2])) == list(Replay(path).run([1, 2]))


def test_loading_imports_neither_onnx_nor_scipy(tmp_path):
    script = (
        "import sys, pathlib; from flowcert_engine.network.load import load_network;"
        "load_network(pathlib.Path(sys.argv[1])); print({'onnx', 'scipy'} & set(sys.modules));"
        "import onnx; onnx.load(sys.argv[1]); load_network(pathlib.Path(sys.argv[1]))"
    )
    command = [sys.executable, "-c", script, conv_onnx(tmp_path / "model.onnx", 0)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "set()\n"


REFUSED = [
    ([node("Det", "x", "y")], {}, "Det, in node 'y'"),
    ([node("Relu", "x", "y", domain="vendor")], {}, "vendor.Relu, in node"),
    ([node("Relu", "x", "y", threshold=1.0)], {}, "attribute threshold"),
    ([node("Div", "x c", "y")], {"c": [1.0, 0.0]}, "divides by zero"),
    ([node("Mul", "x c", "y")], {"c": np.nan}, "NaN or infinite"),
    ([node("Max", "x c", "y")], {"c": np.nan}, "NaN or infinite"),
    ([node("MatMul", "x c", "y")], {"c": [np.inf, 1]}, "NaN or infinite"),
    ([node("MatMul", "x c", "y")], {"c": normal(3, 3)}, r"\[1, 2\] and \[3, 3\] do not multiply"),
    ([node("Cast", "x", "a", to=10), node("Cast", "a", "y", to=1)], {}, "float32 to float16"),
    ([node("Cast", "x", "a", to=7), node("Cast", "a", "y", to=1)], {}, "float32 to int64"),
    ([node("Relu", "y", "a"), node("Relu", "a", "y")], {}, "form a cycle"),
    ([node("Relu", "x", "y"), node("Neg", "x", "y")], {}, "defined twice"),
    ([node("Dropout", "x", "a b"), node("Where", "b a x", "y")], {}, "indices, mask or label"),
    ([node("Pad", "x c", "y")], {"c": [0, -3, 0, 2]}, "remove more than there is"),
    ([node("Slice", "x a b a a", "y")], {"a": [-1], "b": [2**63 - 1]}, "differently"),
    (
        [
            node("Softmax", "x", "a"),
            node("Reshape", "a c", "b"),
            node("Normalizer", "b", "y", domain="ai.onnx.ml", norm="L1"),
        ],
        {"c": [2, 1]},
        "only take the L1 norm",
    ),
    ([node("Identity", "c", "y")], {"c": 1.0}, "depends on the input"),
    ([node("Expand", "x c", "y")], {"c": [10**6, 10**5, 2]}, "past the limit"),
    ([node("Tile", "x c", "y")], {"c": [10**5, 10**5]}, "past the limit"),
    ([node("Pad", "x c", "y")], {"c": [0, 10**11, 0, 0]}, "past the limit"),
    ([node("ConstantOfShape", "c", "a"), node("Add", "x a", "y")], {"c": [10**10, 2]}, "limit"),
    ([node("Range", "a b a", "c"), node("Gather", "x c", "y")], {"a": 1, "b": 10**12}, "limit"),
    (
        [node("Add", "a b", "c"), node("Add", "x c", "y")],
        {"a": np.ones((10**4, 1, 1, 1)), "b": np.ones((10**4, 1, 1))},
        "past the limit",
    ),
    (
        [
            node("Unsqueeze", "x c", "a"),
            node("MaxPool", "a", "y", kernel_shape=[10**5], pads=[10**5 - 1] * 2),
        ],
        {"c": [0]},
        "past the limit",
    ),
]


@pytest.mark.parametrize(("nodes", "constants", "message"), REFUSED)
def test_refusals_name_the_cause_before_memory_is_taken(model, nodes, constants, message):
    path = model([1, 2], *nodes, **constants)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load_network(path)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ([1, "width"], {}, "no fixed shape"),
        ([10**6, 10**6], {}, "past the limit"),
        ([2], {"dtype": np.int64}, "No floating-point output"),
        ([2], {"opset": 6}, "opset 6"),
        ([2], {"opset": 99}, "opset 99"),
        ([1] * 100, {}, "malformed"),
    ],
)
def test_refused_inputs(model, shape, options, message):
    with pytest.raises(InputError, match=message):
        load_network(model(shape, node("Relu", "x", "y"), **options))


def test_a_refusal_lists_every_missing_operator(model):
    nodes = node("Det", "x", "a"), node("Det", "a", "b"), node("Snake", "b", "y", domain="vendor")
    with pytest.raises(InputError) as refusal:
        load_network(model([2, 2], *nodes))
    lines = str(refusal.value).splitlines()
    assert lines[1:3] == ["  Det, in node 'a' and 1 more", "  vendor.Snake, in node 'y'"]
    assert lines[-1] == "  operator Snake(x) = ...;"


def with_functions(depth):
    """Function k calls function k - 1 twice, and function 0 is a ReLU of a negation."""
    model = onnx.load_from_string(
        model_of([node(f"F{depth}", "x", "y", domain="own")], {"x": [2]}).content
    )
    model.opset_import.add(domain="own", version=1)
    for k in range(depth + 1):
        body = [node(f"F{k - 1}", *ends, domain="own") for ends in ("ab", "bc")]
        body = body if k else [node("Neg", "a", "b"), node("Relu", "b", "c")]
        model.functions.append(
            helper.make_function("own", f"F{k}", "a", "c", body, model.opset_import)
        )
    return as_model(model)


def test_a_models_own_functions_are_inlined_within_the_limit():
    assert outline(agrees(with_functions(1))) == "Diagonal Relu Diagonal Relu"
    with pytest.raises(InputError, match="more nodes than the limit"):
        load_network(with_functions(60))


def test_weights_that_overflow_when_folded_are_refused(model):
    path = model([1], node("Mul", "x c", "a"), node("Mul", "a c", "y"), dtype=np.float64, c=1e200)
    with pytest.raises(InputError, match="overflow"):
        load_network(path)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_must_be_inside_the_folder(tmp_path, way):
    (tmp_path / "models").mkdir()
    path, outside = dense_onnx(tmp_path / "models" / "model.onnx", 0), tmp_path / "other.bin"
    outside.write_bytes(bytes(1000))
    (tmp_path / "models" / "link.bin").symlink_to(outside)
    proto = onnx.load(path)
    tensor = proto.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    location = {"relative": "../other.bin", "absolute": str(outside), "link": "link.bin"}[way]
    tensor.external_data.add(key="location", value=location)
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match="outside its folder"):
        load_network(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an ONNX model"),
        (b"(declare-const X_0 Real)", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\x03\x04", "checkpoint"),
        (gzip.compress(b"model", mtime=0), "gzip"),
    ],
)
def test_files_of_another_kind(tmp_path, content, message):
    (path := tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_network(path)


def test_a_damaged_file_never_gives_another_kind_of_error(tmp_path):
    whole, rng = (
        conv_onnx(tmp_path / "whole.onnx", 0, "MaxPool").read_bytes(),
        np.random.default_rng(0),
    )
    path, refused = tmp_path / "damaged.onnx", 0
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError):
            load_network(path)
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.integers(len(whole))] = rng.choice([0, 1, 2, 3, 7, 100, 255])
        path.write_bytes(damaged)
        try:
            load_network(path)
        except InputError:
            refused += 1
    assert refused > 100
