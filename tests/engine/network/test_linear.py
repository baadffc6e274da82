"""Linear operators with seeded random attributes: each agrees with onnxruntime, or is disputed."""

import numpy as np
import pytest

from flowcert_engine.network.load import load_network
from flowcert_language.errors import InputError
from tests.engine.network.agreement import NotRun, agrees, model_of, outline
from tests.engine.networks import node


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, *options):
        return options[self.rng.integers(len(options))]

    def some(self, count, low, high):
        return self.rng.integers(low, high + 1, count).tolist()


def convolution(draw):
    rank, groups, operator = (
        draw(1, 2, 3),
        draw(1, 2),
        draw("Conv", "ConvTranspose", "ConvTranspose"),
    )
    sizes, taps = draw.some(rank, 5 if operator == "Conv" else 1, 5), draw.some(rank, 1, 3)
    options = {"strides": draw.some(rank, 1, 3), "dilations": draw.some(rank, 1, 2)}
    options |= draw(
        {"pads": draw.some(2 * rank, 0, 2)},
        {"pads": draw.some(2 * rank, 0, 1)},
        {"auto_pad": draw("VALID", "SAME_UPPER", "SAME_LOWER")},
    )
    kernel = (3 * groups, 2) if operator == "Conv" else (2 * groups, 3)
    if operator == "ConvTranspose":
        grown = [
            n * stride + draw(-1, 0, 1) for n, stride in zip(sizes, options["strides"], strict=True)
        ]
        extra = [draw(0, stride - 1) for stride in options["strides"]]
        options |= draw({}, {"output_padding": extra}, {"output_shape": grown})
    nodes = [node("Add", "x one", "a"), node(operator, "a k b", "y", group=groups, **options)]
    weights = {"k": draw.rng.normal(size=(*kernel, *taps)), "b": draw.rng.normal(size=3 * groups)}
    return model_of(nodes, {"x": [draw(1, 2), 2 * groups, *sizes]}, one=1.0, **weights)


def resize(draw):
    shape, opset = [1, 2, *draw.some(2, 1, 7)], draw(9, 10, 11, 19, 19, 19)
    scales = [1.0, 1.0, *(draw(0.5, 0.6, 0.7, 1.0, 1.5, 2.0, 2.3, 3.0) for _ in range(2))]
    if opset < 11:
        old = node(
            "Upsample" if opset == 9 else "Resize", "x s", "y", mode=draw("nearest", "linear")
        )
        return model_of([old], {"x": shape}, opset=opset, s=scales)
    transforms = ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"]
    transforms += [
        "tf_crop_and_resize",
        "half_pixel_symmetric" if opset == 19 else "tf_half_pixel_for_nn",
    ]
    options = {
        "mode": draw("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": draw(*transforms),
        "nearest_mode": draw("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
        "extrapolation_value": 3.0,
    }
    if options["mode"] == "cubic":
        options |= {"exclude_outside": draw(0, 1), "cubic_coeff_a": draw(-0.5, -0.75)}
    if opset == 19 and options["mode"] != "nearest":
        options |= draw({}, {"antialias": 1}, {"antialias": 1, "exclude_outside": 1})
    constants = {"r": [0, 0, 0.25, -0.125, 1, 1, 0.75, 1.25], "s": scales, "e": np.zeros(0)}
    resized = node("Resize", draw("x r s", "x r e n"), "y", **options)
    return model_of(
        [resized], {"x": shape}, opset=opset, n=[1, 2, *draw.some(2, 1, 9)], **constants
    )


@pytest.mark.parametrize("make", [convolution, resize])
def test_random_attributes(make):
    read = 0
    for seed in range(SEEDS := 120):
        try:
            agrees(make(Draw(seed)))
            read += 1
        except NotRun:
            pass
        except InputError as error:
            assert any(x in str(error) for x in ("differently", "no output", "empty", "can run"))
    assert read > SEEDS / 2


@pytest.mark.parametrize(
    "equation",
    [
        "ij,jk->ik",
        "ij,kj",
        "ij,ij->",
        "ii,jk->ikj",
        "...j,jk->k...",
        "ij,jk,ki->j",
        "Ba,aA->BA",
        "ij,kl->i",
    ],
)
@pytest.mark.parametrize("operands", ["x w x", "w x w", "x x w"])
def test_einsum(equation, operands):
    names = " ".join(operands.split()[: equation.count(",") + 1])
    product = node("Einsum", names, "y", equation=equation)
    agrees(model_of([product], {"x": [3, 3]}, w=Draw(0).rng.normal(size=(3, 3))))


def test_a_transposed_convolution_keeps_a_kernel():
    nodes = [node("ConvTranspose", "x k", "a", strides=[2, 2]), node("Relu", "a", "y")]
    network = load_network(model_of(nodes, {"x": [1, 4, 9, 9]}, k=np.ones((4, 2, 4, 4))))
    assert outline(network) == "Convolution Relu Sparse"
    assert network.layers[1].terms[0].weights.values.size == 4 * 2 * 4 * 4
