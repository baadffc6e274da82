"""Seeded chains of operators, with branches that meet again, against onnxruntime and fractions."""

import pickle
from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.exact import exact_evaluate
from flowcert_engine.network.graph import Affine
from flowcert_engine.network.rewrite import rewrite
from flowcert_engine.network.weights import bias_of, weights_of
from flowcert_engine.numerics.rationals import to_fractions
from tests.engine.network.agreement import agrees
from tests.engine.networks import node, write_onnx


class Graph:
    """Every tensor is an image [1, C, H, W], so that any operator can follow any other."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.shapes = [], {}, {"x": (1, 2, 4, 5)}
        self.last = "x"

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def weights(self, *shape):
        return self.constant(self.rng.uniform(0.3, 1, shape) * self.rng.choice([-1, 1], shape))

    def add(self, operator, inputs, shape=None, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, inputs, name, **attributes))
        self.shapes[name], self.last = tuple(shape or self.shapes[self.last]), name

    def arithmetic(self, x, n, c, h, w):
        constant = self.weights(*self.pick((), (c, 1, 1), (w,), (c, h, w)))
        operator = self.pick("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu")
        swap = operator not in ("Div", "PRelu") and self.pick(True, False)
        self.add(operator, f"{constant} {x}" if swap else f"{x} {constant}")

    def activation(self, x, *_):
        self.add(self.pick("Relu", "Relu", "Neg", "Abs", "LeakyRelu", "HardSigmoid"), x)

    def clip(self, x, *_):
        ends = self.pick((0.0, 6.0), (-1.0, 1.0), (-0.3, 0.7), (0.5, -0.5), (-np.inf, 0.2))
        self.add("Clip", " ".join([x, *map(self.constant, ends)]))

    def merge(self, x, *shape):
        other = self.pick(*(name for name, each in self.shapes.items() if each == shape))
        self.add(self.pick("Add", "Add", "Sub", "Max", "Min"), f"{other} {x}")

    def concat(self, x, n, c, h, w):
        other = self.pick(*(name for name, each in self.shapes.items() if each[2:] == (h, w)))
        self.add("Concat", f"{x} {other}", (1, c + self.shapes[other][1], h, w), axis=1)

    def transpose(self, x, *shape):
        order = [0, *map(int, 1 + self.rng.permutation(3))]
        self.add("Transpose", x, [shape[axis] for axis in order], perm=order)

    def gather(self, x, n, c, h, w):
        index = self.rng.integers(-h, h, 3)
        self.add("Gather", f"{x} {self.constant(index)}", (1, c, 3, w), axis=2)

    def slice(self, x, n, c, h, w):
        start, end, step = self.pick((0, 99, 2), (-1, -99, -1), (-99, -99, -1), (w // 2, w, 1))
        names = [self.constant([each]) for each in (start, end, -1, step)]
        kept = len(range(w)[max(start, -w) : end : step])
        self.add("Slice", " ".join([x, *names]), (1, c, h, kept))

    def pad(self, x, n, c, h, w):
        top, left, bottom, right = map(int, self.rng.integers(0, 2, 4))
        pads = self.constant([0, 0, top, left, 0, 0, bottom, right])
        inputs = f"{x} {pads} {self.constant(self.pick(0.0, 0.0, 0.3))}"
        shape = (1, c, h + top + bottom, w + left + right)
        self.add("Pad", inputs, shape, mode=self.pick("constant", "constant", "edge"))

    def conv(self, x, n, c, h, w):
        groups, stride, dilation = self.pick(1, c), self.pick(1, 1, 2), self.pick(1, 2)
        filters = c if groups > 1 else self.pick(c, 2)
        inputs = f"{x} {self.weights(filters, c // groups, 3, 2)} {self.weights(filters)}"
        shape = (1, filters, h, (w - 1) // stride + 1)
        pads = [dilation, 0, dilation, 1]
        self.add(
            "Conv",
            inputs,
            shape,
            group=groups,
            strides=[1, stride],
            dilations=[dilation, 1],
            pads=pads,
        )

    def pool(self, x, n, c, h, w):
        rows, padded = min(h, 3), int(w == 1 or self.pick(True, False))
        operator, extra = self.pick(
            ("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})
        )
        shape = (1, c, h - rows + 1, w + padded - 1)
        self.add(operator, x, shape, kernel_shape=[rows, 2], pads=[0, padded, 0, 0], **extra)

    def reduce(self, x, n, c, h, w):
        self.add(self.pick("ReduceMean", "ReduceMax", "ReduceMin"), x, (1, c, 1, w), axes=[2])

    def product(self, x, n, c, h, w):
        if self.pick(True, False):
            self.add("MatMul", f"{x} {self.weights(w, 3)}", (1, c, h, 3))
        else:
            self.add("MatMul", f"{self.weights(c, 3, h)} {x}", (1, c, 3, w))

    def dense(self, x, n, c, h, w):
        self.add("Reshape", f"{x} {self.constant([1, 1, 1, -1])}", (1, 1, 1, c * h * w))
        self.add("MatMul", f"{self.last} {self.weights(c * h * w, 12)}", (1, 1, 1, 12))
        self.add("Reshape", f"{self.last} {self.constant([0, 2, 2, 3])}", (1, 2, 2, 3))

    def write(self, path):
        steps = [self.arithmetic, self.activation, self.merge, self.conv] * 2
        steps += [self.clip, self.concat, self.transpose, self.gather, self.slice, self.pad]
        steps += [self.pool, self.reduce, self.product, self.dense]
        for _ in range(7):
            self.pick(*steps)(self.last, *self.shapes[self.last])
        nodes = [*self.nodes, node("Identity", self.last, "y")]
        return write_onnx(path, nodes, self.shapes["x"], self.constants)


@pytest.mark.parametrize("seed", range(60))
def test_random_graph(seed, tmp_path):
    network = pickle.loads(pickle.dumps(agrees(Graph(seed).write(tmp_path / "model.onnx"))))
    rewritten = rewrite(network, {"Affine", "Relu"})
    assert {layer.operator for layer in rewritten.layers[1:]} <= {"Affine", "Relu"}
    for layer in rewritten.layers:
        if isinstance(layer, Affine):
            assert len(set(layer.sources)) == len(layer.sources)
            for numbers in (bias_of(layer), *map(weights_of, layer.terms)):
                distance = np.abs(numbers.exact() - to_fractions(numbers.value))
                assert (distance <= to_fractions(numbers.slack)).all()
    x = [Fraction(int(each), 7) for each in np.random.default_rng(seed).integers(-9, 9, 40)]
    exact = exact_evaluate(network, x)
    assert list(exact) == list(exact_evaluate(rewritten, x))
    np.testing.assert_allclose(
        exact.astype(float), evaluate(network, np.array([x], float))[0], atol=1e-9
    )
