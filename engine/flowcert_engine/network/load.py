"""Reading an ONNX model as a network that equals it over the reals."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from types import MappingProxyType
from typing import Any

import numpy as np

from flowcert_engine.network.builder import Builder
from flowcert_engine.network.functions.declared import Declared
from flowcert_engine.network.graph import Input, Network
from flowcert_engine.network.heads import is_sigmoid
from flowcert_engine.network.importer import (
    arithmetic,
    attention,
    categories,
    constants,
    convolutions,
    elementwise,
    indexing,
    moves,
    norms,
    pools,
    products,
    quantisers,
    recurrent,
    reductions,
    resize,
    sklearn,
    softmax,
)
from flowcert_engine.network.importer.declared import declared_handler
from flowcert_engine.network.importer.inputs import find_inputs, float_type
from flowcert_engine.network.importer.missing import missing_operators
from flowcert_engine.network.importer.model_file import ModelFile
from flowcert_engine.network.importer.node import Context, Handler, OnnxNode, Value, real, stored
from flowcert_engine.network.importer.outputs import final_tensors, find_outputs
from flowcert_engine.network.importer.topology import Topology, operator_of
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.network.source import Model
from flowcert_engine.network.views import View
from flowcert_language.errors import InputError

# A later family takes over an operator from an earlier one.
FAMILIES = (
    *(arithmetic, constants, convolutions, indexing, moves, pools, products, reductions, resize),
    *(elementwise, quantisers, attention, norms, recurrent, sklearn, softmax, categories),
)
HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {name: handler for family in FAMILIES for name, handler in family.HANDLERS.items()}
)
OLDEST_OPSET, NEWEST_OPSET = 7, 29


def load_network(model: Model, declared: Callable[[], Declared] = dict) -> Network:
    """Several inputs or outputs are numbered one after another. A symbolic batch has size 1.

    `declared` gives a certifier's own operators. It is called only for a node that needs one.
    """
    with np.errstate(all="ignore"):
        return _Import(ModelFile(model), declared).network()


class _Import:
    def __init__(self, file: ModelFile, declared: Callable[[], Declared]) -> None:
        self.declared = declared
        self.file = file
        with self._blaming("the graph"):
            file.inline_functions()
        graph = file.model.graph
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        self.values: dict[str, Value] = {}
        self.dtypes: dict[str, np.dtype[Any] | None] = {}
        self.softmaxed: dict[str, Final] = {}  # Tensors that stand for the scores before one.
        self.left_out: set[str] = set()  # Such as a pool's indices and a classifier's label.
        versions = [
            each.version for each in file.model.opset_import if each.domain in ("", "ai.onnx")
        ]
        self.opset: int = min(versions, default=OLDEST_OPSET)
        with self._blaming("the input"):
            self.inputs = find_inputs(graph)
            self.dtype = float_type(self.inputs)
            for each in self.inputs:
                index = np.arange(each.start, each.start + each.size).reshape(each.shape)
                self.values[each.name], self.dtypes[each.name] = View(0, index), each.dtype
        # Tensors of integers or strings that come from the input.
        self.whole = {each.name for each in self.inputs if each.dtype.kind != "f"}
        self.read_as_reals: set[int] = set()  # The inputs that reach a layer as floats.
        self.builder = Builder(Input(self.inputs[0].name, sum(each.size for each in self.inputs)))
        with self._blaming("the graph"):
            topology = Topology(graph.node)
            self.outputs = find_outputs(file, topology)
            self.nodes = topology.needed_for(each.tensor for each in self.outputs)
            final = final_tensors(self.outputs, topology, self.nodes)
        sized = (x for each in self.nodes if each.op_type in ("Shape", "Size") for x in each.input)
        measured = topology.ancestors(sized)
        self.context = Context(file, self.opset, self.builder, topology, final, measured)
        self.deciding = constants.deciding_tensors(self.nodes)

    def network(self) -> Network:
        if missing := [each for each in self.nodes if self._handler(each) is None]:
            raise missing_operators(self.file.source, missing)
        for proto in self.nodes:
            self.builder.name = str(proto.name or proto.output[0])
            with self._blaming(f"node {self.builder.name!r} ({proto.op_type})"):
                self._import(proto)
        with self._blaming("the output"):
            layers = self.builder.finish(self._output([each.tensor for each in self.outputs]))
            heads = tuple(self._heads())
        with self._blaming("the input"):
            self._note_reals([each.tensor for each in self.outputs])
            categories.check_truncated(self.context.truncated, self.read_as_reals)
        return Network(
            layers,
            self.inputs[0].shape if len(self.inputs) == 1 else (layers[0].size,),
            self.dtype,
            softmax=any(head.is_softmax for head in heads),
            inputs=self.inputs,
            heads=heads,
            categories=categories.of_inputs(self.inputs, self.context),
            truncated=tuple(sorted(self.context.truncated)),
        )

    def _note_reals(self, names: Sequence[str]) -> None:
        for name in names:
            value, dtype = self.values.get(name), self.dtypes.get(name)
            is_whole = dtype is not None and dtype.kind == "i"
            if isinstance(value, View) and value.source == 0 and not is_whole:
                self.read_as_reals.update(value.index.ravel().tolist())

    def _heads(self) -> Iterator[Head]:
        start = 0
        for output in self.outputs:
            value = self.values[output.tensor]
            size = math.prod(value.shape)
            final = Final.ARGMAX if output.has_argmax else Final.NONE
            if isinstance(value, View) and is_sigmoid(self.builder.layers, value):
                final = Final.SIGMOID
            classes = 2 if output.is_cut and size == 1 else size
            labels = output.labels if len(output.labels or ()) == classes > 1 else None
            final = self.softmaxed.get(output.tensor, final)
            other = output.other_label(value.shape)
            yield Head(output.name, value.shape, start, final, labels, other, output.ties_last)
            start += size

    def _is_stored(self, name: str) -> bool:
        return name in self.stored or name in self.sparse

    def _value(self, name: str) -> Value:
        if name not in self.values:
            if name in self.stored:
                array = self.file.array(self.stored[name])
            elif name in self.sparse:
                array = self.file.sparse_array(self.sparse[name], self.builder.budget)
            elif name in self.left_out:
                raise Unsupported(
                    f"It reads {name!r}, and only the values that a node computes are supported, "
                    "not its indices, mask or label. Export the model without that output."
                )
            else:
                raise ValueError(f"nothing computes {name!r}")
            self.values[name], self.dtypes[name] = stored(array), array.dtype
        return self.values[name]

    def _handler(self, proto: Any) -> Handler | None:
        return HANDLERS.get(operator_of(proto)) or declared_handler(proto, self.declared)

    def _import(self, proto: Any) -> None:
        handler = self._handler(proto)
        assert handler is not None
        is_known = OLDEST_OPSET <= self.opset <= NEWEST_OPSET
        if not is_known and operator_of(proto) == proto.op_type != "Identity":
            raise Unsupported(
                f"The model has opset {self.opset}. "
                f"Export it with an opset from {OLDEST_OPSET} to {NEWEST_OPSET}."
            )
        inputs = [self._value(name) if name else None for name in proto.input]
        dtypes = [self.dtypes.get(name) for name in proto.input]
        node = OnnxNode(proto, inputs, dtypes, self.context)
        if reads_whole := not self.whole.isdisjoint(proto.input):
            categories.check_reader(node)
        node.left_out = next((self.softmaxed[x] for x in proto.input if x in self.softmaxed), None)
        softmax.lift_mask(node)
        results = handler(node)
        if node.unread:
            raise Unsupported(
                f"Its attribute {next(iter(node.unread))} is not supported. Export it without that."
            )
        if any(isinstance(each, View) and each.source for each in _listed(results)):
            self._note_reals(proto.input)
        for name, value in zip_longest(proto.output, _listed(results)):
            if value is None:
                self.left_out.add(name)
            elif name:
                self._define(name, value, node)
                if reads_whole and isinstance(value, View) and categories.stays_whole(node):
                    self.whole.add(name)
                if isinstance(value, View) and proto.op_type == "QuantizeLinear":
                    self.whole.add(name)
                if node.left_out and isinstance(value, View):
                    self.softmaxed[name] = node.left_out

    def _define(self, name: str, value: Value, node: OnnxNode) -> None:
        if name in self.values or self._is_stored(name):
            raise ValueError(f"{name!r} is defined twice")
        if isinstance(value, View):
            self.builder.budget.reserve(value.shape)
        elif node.inputs:
            self.builder.budget.spend(math.prod(value.shape))
        if isinstance(value, Reals) and name in self.deciding:
            value = reals(value.value.astype(node.dtype))
        self.values[name] = np.asarray(value) if isinstance(value, np.generic) else value
        self.dtypes[name] = node.dtype if isinstance(value, View | Reals) else None

    def _output(self, names: list[str]) -> View:
        parts = [real(self._value(name)) for name in names]
        if not any(isinstance(part, View) for part in parts):
            raise Unsupported("No floating-point output depends on the input. Export its scores.")
        self.builder.budget.reserve([sum(math.prod(part.shape) for part in parts)])
        return self.builder.join(parts)

    @contextmanager
    def _blaming(self, place: str) -> Iterator[None]:
        """Shapes and attributes that do not fit together surface as numpy's own errors."""
        start = f"{self.file.source}: cannot import {place}."
        try:
            yield
        except Unsupported as error:
            raise InputError(f"{start} {error}") from None
        except ZeroDivisionError:
            raise InputError(f"{start} It divides by zero. Check its constants.") from None
        except (ValueError, IndexError, TypeError, AttributeError, OverflowError) as error:
            cause = str(error).strip(" .")
            raise InputError(f"{start} It is malformed: {cause}. Export the model again.") from None


def _listed(results: Value | Sequence[Value | None]) -> Sequence[Value | None]:
    return results if isinstance(results, Sequence) else [results]
