"""Finding the dense layers of an ONNX graph, and putting new weights in their place."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from flowcert_engine.arrays import Floats
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.network.importer.model_file import ModelFile
from flowcert_engine.network.load import load_network
from flowcert_engine.network.source import Model, ModelBytes
from flowcert_engine.repair.dense import DenseLayer, DenseModel
from flowcert_engine.repair.outputs import dense_part
from flowcert_language.errors import InputError

PRODUCTS = ("Gemm", "MatMul")
RESHAPES = ("Cast", "Dropout", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
PREPROCESSING = (*RESHAPES, "Add", "Sub", "Mul", "Div", "Transpose", "Scaler")
FINALS = ("Softmax", "LogSoftmax", "Sigmoid")


@dataclass(frozen=True)
class _Slot:
    """A tensor of the graph. Times `scale`, and transposed if so marked, it is part of a matrix."""

    tensor: Any
    scale: float = 1.0
    transposed: bool = False

    def read(self) -> Floats:
        values: Floats = numpy_helper.to_array(self.tensor).astype(float) * self.scale
        return values.T if self.transposed else values

    def write(self, values: Floats) -> None:
        old = numpy_helper.to_array(self.tensor)
        new = (values.T if self.transposed else values).reshape(old.shape) / self.scale
        self.tensor.CopyFrom(numpy_helper.from_array(new.astype(old.dtype), self.tensor.name))


@dataclass(frozen=True)
class _Site:
    name: str
    weights: _Slot
    bias: _Slot | None
    relu: bool = False

    def read(self) -> DenseLayer:
        weights = self.weights.read()
        bias = self.bias.read().ravel() if self.bias else np.zeros(len(weights))
        return DenseLayer(self.name, np.column_stack([weights, bias]), bool(self.bias), self.relu)


class DenseGraph:
    """A model file whose graph is a chain of dense layers and ReLUs."""

    def __init__(self, path: Model, network: Network) -> None:
        file = ModelFile(path)
        self._path, self._model = path, file.model
        _move_weights_inside(file)
        graph = self._model.graph
        self._tensors = {tensor.name: tensor for tensor in graph.initializer} | {
            node.output[0]: node.attribute[0].t
            for node in graph.node
            if node.op_type == "Constant" and node.attribute[0].name == "value"
        }
        self._aliases = {
            node.output[0]: node for node in graph.node if node.op_type in ("Identity", "Transpose")
        }
        self._sites: list[_Site] = []
        live = {each.name for each in graph.input} - self._tensors.keys()
        start = self._walk(live)
        self.original = DenseModel(self._prefix(start), self._layers())
        self._check_against(dense_part(network))

    def saved(self, model: DenseModel) -> tuple[ModelBytes, DenseModel]:
        """The graph with the model's weights, and those weights as rounded to its type."""
        for site, layer in zip(self._sites, model.layers, strict=True):
            site.weights.write(layer.matrix[:, :-1])
            if site.bias:
                site.bias.write(layer.matrix[:, -1])
        return ModelBytes(self._model.SerializeToString()), replace(model, layers=self._layers())

    def _layers(self) -> tuple[DenseLayer, ...]:
        return tuple(site.read() for site in self._sites)

    def _walk(self, live: set[str]) -> str:
        """Collect the layers, and return the name of the tensor that enters the first."""
        start, nodes = "", list(self._model.graph.node)
        for position, node in enumerate(nodes):
            entering = [name for name in node.input if name in live]
            if not entering or node.op_type in ("Shape", "ArgMax"):
                continue
            if node.op_type in FINALS and all(x.op_type not in PRODUCTS for x in nodes[position:]):
                break
            if len(entering) > 1:
                raise self._refusal(node, "it joins two branches")
            if node.op_type in PRODUCTS:
                start = start or entering[0]
                self._sites.append(self._product(node, entering[0]))
            elif not self._sites:
                if node.op_type not in PREPROCESSING:
                    raise self._refusal(node, "it is not a dense layer or a ReLU")
            elif node.op_type not in RESHAPES:
                self._sites[-1] = self._extended(self._sites[-1], node, entering[0])
            live.update(node.output)
        if not start:
            raise InputError(f"{self._path} has no dense layer to change. Check the model.")
        return start

    def _product(self, node: Any, entering: str) -> _Site:
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        on_right = node.input[0] == entering
        flipped = bool(options.get("transB" if on_right else "transA", 0))
        name, scale = node.input[int(on_right)], options.get("alpha", 1.0)
        weights = self._slot(node, name, scale, on_right != flipped)
        if len(weights.tensor.dims) != 2 or not weights.scale:
            raise self._refusal(node, "its weights are not a matrix")
        site = _Site(node.name or node.output[0], weights, None)
        if len(node.input) > 2 and node.input[2] and options.get("beta", 1.0):
            return self._with_bias(site, node, node.input[2], options.get("beta", 1.0))
        return site

    def _extended(self, site: _Site, node: Any, entering: str) -> _Site:
        if node.op_type == "Relu":
            return replace(site, relu=True)
        if node.op_type == "Add" and not site.relu and not site.bias:
            return self._with_bias(site, node, node.input[int(node.input[0] == entering)], 1.0)
        raise self._refusal(node, "it is not a dense layer or a ReLU")

    def _with_bias(self, site: _Site, node: Any, name: str, scale: float) -> _Site:
        bias = self._slot(node, name, scale, False)
        if bias.read().size != len(site.weights.read()):
            raise self._refusal(node, "its bias is not one number for each neuron")
        return replace(site, bias=bias)

    def _slot(self, node: Any, name: str, scale: float, transposed: bool) -> _Slot:
        """The stored tensor behind a name, which exporters may pass through a Transpose."""
        if sum(name in other.input for other in self._model.graph.node) > 1:
            raise self._refusal(node, f"it shares the weights {name!r} with another node")
        if (alias := self._aliases.get(name)) is not None:
            in_order = any(list(each.ints) == [0, 1] for each in alias.attribute)
            turned = alias.op_type == "Transpose" and not in_order
            return self._slot(node, alias.input[0], scale, transposed != turned)
        if name not in self._tensors:
            raise self._refusal(node, f"its weights {name!r} are computed, not stored")
        return _Slot(self._tensors[name], scale, transposed)

    def _prefix(self, start: str) -> Network:
        cut = onnx.ModelProto()
        cut.CopyFrom(self._model)
        del cut.graph.output[:]
        cut.graph.output.append(helper.make_empty_tensor_value_info(start))
        return load_network(ModelBytes(cut.SerializeToString()))

    def _check_against(self, network: Network) -> None:
        """Side branches and products over a sequence pass the walk, but compute something else."""
        sizes = [self.original.prefix.output_size, *map(len, self.original.matrices)]
        wanted = [*(matrix.shape[1] - 1 for matrix in self.original.matrices), network.output_size]
        x = np.random.default_rng(0).normal(size=(16, network.input_size))
        y = evaluate(network, x)
        if sizes != wanted or np.abs(self.original.outputs(x) - y).max() > 1e-9 * np.abs(y).max():
            raise InputError(
                f"{self._path} is not one chain of dense layers. Repair takes dense ReLU models."
            )

    def _refusal(self, node: Any, cause: str) -> InputError:
        return InputError(
            f"{self._path}: cannot repair node {node.name or node.output[0]!r} ({node.op_type}), "
            f"as {cause}. Repair takes dense ReLU models."
        )


def _move_weights_inside(file: ModelFile) -> None:
    """A repaired model is one file, and shares none."""
    graph = file.model.graph
    constants = [each.t for node in graph.node for each in node.attribute if each.HasField("t")]
    for tensor in (*graph.initializer, *constants):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(numpy_helper.from_array(file.array(tensor), tensor.name))
