"""The outputs that a model declares: which hold numbers, and which name the class with the most."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from flowcert_engine.network.importer.model_file import FLOAT_CODES, ModelFile
from flowcert_engine.network.importer.topology import Topology, operator_of
from flowcert_engine.network.signature import Label

ZIP_MAP, CLASSIFIER = "ai.onnx.ml.ZipMap", "ai.onnx.ml.LinearClassifier"
NORMALIZER = "ai.onnx.ml.Normalizer"
RESHAPING = frozenset({"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
# After these, the largest entry is still in the same place.
KEEP_ORDER = RESHAPING | {"Softmax", "LogSoftmax", "Sigmoid", NORMALIZER}


@dataclass(frozen=True)
class Output:
    """`tensor` holds its numbers. It is the output itself, or the scores before an ArgMax."""

    name: str
    tensor: str
    labels: tuple[Label, ...] | None
    has_argmax: bool


def find_outputs(file: ModelFile, topology: Topology) -> list[Output]:
    """Those of floats, then each ArgMax whose scores have nothing to do with them."""
    declared = file.model.graph.output
    floats = [str(each.name) for each in declared if _holds_floats(each.type)]
    choices = [_choice(each.name, file, topology) for each in declared if each.name not in floats]
    by_scores = {topology.chain(x.tensor, KEEP_ORDER)[-1]: x for x in choices if x is not None}
    outputs = []
    for name in floats:
        scores = topology.chain(name, KEEP_ORDER | {ZIP_MAP})[-1]
        choice = by_scores.get(scores)
        labels = _zipped_labels(name, topology) or (choice.labels if choice else None)
        outputs.append(Output(name, name, labels, choice is not None))
    behind = topology.ancestors(floats)
    return outputs + [
        choice
        for scores, choice in by_scores.items()
        if scores not in behind and topology.ancestors([scores]).isdisjoint(floats)
    ]


def final_tensors(outputs: Iterable[Output], topology: Topology, needed: Iterable[Any]) -> set[str]:
    """Those that reach the outputs only through nodes that leave probabilities as they are."""
    passing = RESHAPING | {ZIP_MAP, NORMALIZER}
    final = {name for each in outputs for name in topology.chain(each.tensor, passing)}
    for node in reversed(list(needed)):
        keeps = all(each.i in FLOAT_CODES for each in node.attribute if each.name == "to")
        passes = operator_of(node) in passing and keeps and node.output[0] in final
        if not passes and operator_of(node) not in ("Shape", "Size"):
            final.difference_update(node.input)
    return final


def _holds_floats(declared: Any) -> bool:
    return bool(declared.HasField("sequence_type") or declared.tensor_type.elem_type in FLOAT_CODES)


def _choice(name: str, file: ModelFile, topology: Topology) -> Output | None:
    """An ArgMax, which may index a table of labels, or a linear classifier's own label."""
    node, labels = topology.producer(topology.chain(name, RESHAPING)[-1]), None
    if node is None:
        return None
    if operator_of(node) == CLASSIFIER and len(node.output) == 2:
        return Output(str(name), node.output[1], _class_labels(node), True)
    if node.op_type in ("Gather", "ArrayFeatureExtractor") and len(node.input) == 2:
        labels = _table(node.input[0], file, topology)
        node = topology.producer(topology.chain(node.input[1], RESHAPING)[-1]) if labels else None
    if node is None or operator_of(node) != "ArgMax":
        return None
    return Output(str(name), node.input[0], labels, True)


def _table(name: str, file: ModelFile, topology: Topology) -> tuple[Label, ...] | None:
    name = topology.chain(name, {"Identity"})[-1]
    tensors = [each for each in file.model.graph.initializer if each.name == name]
    if (node := topology.producer(name)) and node.op_type == "Constant":
        tensors = [each.t for each in node.attribute if each.name == "value"]
    if not tensors or (table := file.array(tensors[0])).dtype.kind == "f":
        return None
    return tuple(table.ravel().tolist())


def _zipped_labels(name: str, topology: Topology) -> tuple[Label, ...] | None:
    node = topology.producer(topology.chain(name, {"Identity"})[-1])
    return tuple(sorted(_class_labels(node))) if node and operator_of(node) == ZIP_MAP else None


def _class_labels(node: Any) -> tuple[Label, ...]:
    lists = [each for each in node.attribute if each.name.startswith("classlabels")]
    return tuple(x for each in lists for x in (*each.ints, *map(bytes.decode, each.strings)))
