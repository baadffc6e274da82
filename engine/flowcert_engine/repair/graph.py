"""Finding the dense layers of an ONNX graph, and putting new weights in their place."""

import json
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
PREPROCESSING = (
    *(*RESHAPES, "Add", "Sub", "Mul", "Div", "Transpose", "Clip", "Concat", "Gather", "Slice"),
    *("ArrayFeatureExtractor", "Imputer", "LabelEncoder", "OneHotEncoder", "Scaler"),
)
FINALS = ("Softmax", "LogSoftmax", "Sigmoid", "ArgMax")
EVIDENCE_KEY = "flowcert.evidence"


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


@dataclass(eq=False)
class _Site:
    """One product of the graph, with so many dense layers before it."""

    name: str
    weights: _Slot
    depth: int
    bias: _Slot | None = None
    relu: bool = False

    def read(self) -> Floats:
        weights = self.weights.read()
        bias = self.bias.read().ravel() if self.bias else np.zeros(len(weights))
        return np.column_stack([weights, bias])

    def write(self, matrix: Floats) -> None:
        self.weights.write(matrix[:, :-1])
        if self.bias:
            self.bias.write(matrix[:, -1])


class DenseGraph:
    """A model file whose graph is a chain of dense layers and ReLUs.

    The last layer may be several heads side by side, which count as one.
    """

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
        start, self._sites = self._walk()
        self.original = DenseModel(self._prefix(start), self._layers())
        self._check_against(dense_part(network))

    def record(self, evidence: dict[str, Any]) -> None:
        """In the metadata, and before any proof, so that the bytes proved are the bytes saved."""
        own = {each.key: each.value for each in self._model.metadata_props}
        helper.set_model_props(self._model, own | {EVIDENCE_KEY: json.dumps(evidence)})

    def saved(self, model: DenseModel) -> tuple[ModelBytes, DenseModel]:
        """The graph with the model's weights, and those weights as rounded to its type."""
        for sites, matrix in zip(self._sites, model.matrices, strict=True):
            for site in sites:
                own, matrix = np.split(matrix, [len(site.read())])
                site.write(own)
        return ModelBytes(self._model.SerializeToString()), replace(model, layers=self._layers())

    def _layers(self) -> tuple[DenseLayer, ...]:
        return tuple(
            DenseLayer(
                ", ".join(site.name for site in sites),
                np.vstack([site.read() for site in sites]),
                all(site.bias for site in sites),
                all(site.relu for site in sites),
            )
            for sites in self._sites
        )

    def _walk(self) -> tuple[str, list[list[_Site]]]:
        """The tensor that enters the first layer, and each layer's products."""
        graph, start, layers = self._model.graph, "", list[list[_Site]]()
        inputs = {each.name for each in graph.input} - self._tensors.keys()
        # By tensor: the last product before it, and any node before it that ends a head.
        latest: dict[str, _Site | None] = dict.fromkeys(inputs)
        finals: dict[str, Any] = {}
        for node in graph.node:
            entering = [name for name in node.input if name in latest]
            if not entering or node.op_type == "Shape":
                continue
            site, final = latest[entering[0]], finals.get(entering[0])
            if final and node.op_type in PRODUCTS:
                raise self._refusal(final, "it is not a dense layer or a ReLU")
            if final or node.op_type in FINALS:
                finals |= dict.fromkeys(node.output, final or node)
            elif node.op_type in PREPROCESSING and not any(latest[name] for name in entering):
                pass
            elif len(entering) > 1:
                raise self._refusal(node, "it joins two branches")
            elif node.op_type in PRODUCTS:
                site = self._product(node, entering[0], site.depth + 1 if site else 0)
                start, layers = start or entering[0], layers + [[]] * (site.depth == len(layers))
                layers[site.depth].append(site)
                if any(len(sites) > 1 for sites in layers[:-1]):
                    raise self._refusal(node, "the graph has branched before its last layer")
            elif node.op_type not in RESHAPES:
                self._extend(site, node, entering[0])
            latest |= dict.fromkeys(node.output, site)
        if not start:
            raise InputError(f"{self._path} has no dense layer to change. Check the model.")
        order = [*(latest.get(each.name) for each in graph.output), *layers[-1]]
        return start, [*layers[:-1], sorted(layers[-1], key=order.index)]

    def _product(self, node: Any, entering: str, depth: int) -> _Site:
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        on_right = node.input[0] == entering
        flipped = bool(options.get("transB" if on_right else "transA", 0))
        name, scale = node.input[int(on_right)], options.get("alpha", 1.0)
        weights = self._slot(node, name, scale, on_right != flipped)
        if len(weights.tensor.dims) != 2 or not weights.scale:
            raise self._refusal(node, "its weights are not a matrix")
        site = _Site(node.name or node.output[0], weights, depth)
        if len(node.input) > 2 and node.input[2] and options.get("beta", 1.0):
            self._add_bias(site, node, node.input[2], options.get("beta", 1.0))
        return site

    def _extend(self, site: _Site | None, node: Any, entering: str) -> None:
        if site and node.op_type == "Relu":
            site.relu = True
        elif site and node.op_type == "Add" and not site.relu and not site.bias:
            self._add_bias(site, node, node.input[int(node.input[0] == entering)], 1.0)
        else:
            raise self._refusal(node, "it is not a dense layer or a ReLU")

    def _add_bias(self, site: _Site, node: Any, name: str, scale: float) -> None:
        bias = self._slot(node, name, scale, False)
        if bias.read().size != len(site.weights.read()):
            raise self._refusal(node, "its bias is not one number for each neuron")
        site.bias = bias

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
