"""Running the user's own model, in onnxruntime or else in ONNX's reference evaluator."""

import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flowcert_engine.arrays import Floats
from flowcert_engine.network.functions.declared import Declared
from flowcert_engine.network.functions.formula import Formula
from flowcert_engine.network.importer.inputs import find_inputs, float_type
from flowcert_engine.network.importer.model_file import EXTERNAL, ModelFile
from flowcert_engine.network.importer.outputs import find_outputs
from flowcert_engine.network.importer.topology import Topology, operator_of
from flowcert_engine.network.load import HANDLERS, load_network
from flowcert_engine.network.signature import InputTensor
from flowcert_engine.network.source import Model
from flowcert_language.errors import InputError

ONNXRUNTIME, REFERENCE = "onnxruntime", "the ONNX reference evaluator"

Session = Callable[[dict[str, NDArray[Any]]], list[Any]]


class Runner:
    """A `Replay` that starts only if there is a suspect to confirm."""

    def __init__(self, model: Model, declared: Declared | None = None) -> None:
        self._model, self._declared = model, declared

    def __reduce__(self) -> tuple[Any, ...]:
        return Runner, (self._model, self._declared)

    @cached_property
    def replay(self) -> "Replay":
        return Replay(self._model, self._declared)

    def __call__(self, x: Floats) -> Floats:
        return self.replay.run(x)


class Replay:
    """Inputs and outputs are numbered as in `load_network`, but a final Softmax is applied.

    `runtime` names what runs the model. onnxruntime lacks the newest opsets and most operators in
    float64, and the reference evaluator, which shares no code with the importer, then stands in.
    A node that neither knows is what the certifier has `declared` it to be.
    """

    def __init__(self, model: Model, declared: Declared | None = None) -> None:
        self._declared = dict(declared or {})
        self._file = file = ModelFile(model)
        file.inline_functions()
        graph = file.model.graph
        self._inputs = find_inputs(graph)
        self._outputs = [each.tensor for each in find_outputs(file, Topology(graph.node))]
        listed = {each.name for each in graph.output}
        for name in self._outputs:
            if name not in listed:  # The scores before an ArgMax.
                graph.output.add(name=name)
        self.dtype = float_type(self._inputs)
        has_strings = any(each.dtype.kind == "O" for each in self._inputs)
        self._categories = (
            load_network(model, self._declared.copy).categories if has_strings else {}
        )
        self.runtime = ONNXRUNTIME
        self._session: Session | None = None
        self._failures: list[str] = []

    def run(self, x: ArrayLike) -> Floats:
        """The outputs [m] at an input [n], or [B, m] at [B, n], once cast to the model's types."""
        points = np.asarray(x)
        if points.ndim == 1:
            return self._run_one(points)
        return np.array([self._run_one(point) for point in points])

    def _run_one(self, point: NDArray[Any]) -> Floats:
        feed = {each.name: self._tensor(each, point) for each in self._inputs}
        return np.concatenate([_flat(output) for output in self._call(feed)], dtype=np.float64)

    def _tensor(self, declared: InputTensor, point: NDArray[Any]) -> NDArray[Any]:
        numbers = point[declared.start : declared.start + declared.size].reshape(declared.shape)
        if declared.dtype.kind == "f":
            return numbers.astype(declared.dtype)
        with np.errstate(invalid="ignore"):
            whole = numbers.astype(np.uint32 if declared.dtype.kind == "O" else declared.dtype)
        if (whole != numbers).any():
            raise ValueError(f"the input {declared.name!r} cannot hold {numbers}")
        if declared.dtype.kind != "O":
            return whole
        pairs = zip(declared.entries, whole.flat, strict=True)
        return np.array([self._categories[i][k] for i, k in pairs], object).reshape(whole.shape)

    def _call(self, feed: dict[str, NDArray[Any]]) -> list[Any]:
        try:
            if self._session is None:
                self._session = self._native() if self.runtime == ONNXRUNTIME else self._reference()
            return self._session(feed)
        except InputError:
            raise
        except Exception as error:  # The errors of neither share a base class.
            self._failures.append(" ".join(str(error).split()))
        if self.runtime == REFERENCE:
            raise InputError(
                f"Neither onnxruntime nor {REFERENCE} can run {self._file.source}, so no "
                f"counterexample can be confirmed. onnxruntime says: {self._failures[0]} "
                "Export the model again."
            )
        self.runtime, self._session = REFERENCE, None
        return self._call(feed)

    def _native(self) -> Session:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        if isinstance(self._file.source, Path):
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path",
                str(self._file.path.absolute().parent),
            )
        content = self._file.model.SerializeToString()
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        return lambda feed: list(session.run(self._outputs, feed))

    def _reference(self) -> Session:
        """It gets the needed nodes in order, with their weights inside."""
        import onnx
        from onnx.reference import ReferenceEvaluator

        model = onnx.ModelProto.FromString(self._file.model.SerializeToString())
        graph, topology = model.graph, Topology(model.graph.node)
        nodes, used = topology.needed_for(self._outputs), topology.ancestors(self._outputs)
        weights = [each for each in graph.initializer if each.name in used]
        for tensor in (*weights, *(each.t for node in nodes for each in node.attribute)):
            if tensor.data_location == EXTERNAL:
                tensor.CopyFrom(onnx.numpy_helper.from_array(self._file.array(tensor), tensor.name))
        outputs = [onnx.ValueInfoProto(name=name) for name in self._outputs]
        needed = onnx.helper.make_graph(
            nodes, "", graph.input, outputs, weights, sparse_initializer=graph.sparse_initializer
        )
        opsets = {each.domain: 1 for each in nodes}
        opsets |= {each.domain: each.version for each in model.opset_import}
        own = [
            _declared_node(domain, name, self._declared[name][0])
            for domain, name in {
                (e.domain, e.op_type) for e in nodes if operator_of(e) not in HANDLERS
            }
            if name in self._declared and not onnx.defs.has(name, domain)
        ]
        evaluator = ReferenceEvaluator(needed, opsets, new_ops=[_zip_map(), *own])

        def run(feed: dict[str, NDArray[Any]]) -> list[Any]:
            with warnings.catch_warnings(action="ignore"):
                return list(evaluator.run(None, feed))

        return run


def _declared_node(domain: str, name: str, function: Formula) -> Any:
    from onnx.reference.op_run import OpRun

    def run(_: Any, *inputs: NDArray[Any]) -> tuple[NDArray[Any]]:
        operands = (each.astype(np.float64) for each in np.broadcast_arrays(*inputs))
        return (function(*operands).astype(inputs[0].dtype),)

    return type(name, (OpRun,), {"op_domain": domain, "_run": run})


def _zip_map() -> Any:
    """The reference evaluator lacks this last node of scikit-learn's classifiers."""
    from onnx.reference.op_run import OpRun

    class ZipMap(OpRun):
        op_domain = "ai.onnx.ml"

        def _run(self, scores: NDArray[Any], **labels: Any) -> tuple[NDArray[Any]]:
            names = labels["classlabels_int64s"] or labels["classlabels_strings"]
            return (scores[..., np.argsort(names)],)

    return ZipMap


def _flat(output: Any) -> Any:
    if isinstance(output, list):  # A classifier's scores by label.
        return np.array([scores[label] for scores in output for label in sorted(scores)])
    return np.ravel(output)
