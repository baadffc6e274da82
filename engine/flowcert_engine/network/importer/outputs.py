"""The outputs that a model declares: which hold numbers, and which name the class with the most."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flowcert_engine.network.importer.model_file import FLOAT_CODES, ModelFile
from flowcert_engine.network.importer.topology import Topology, operator_of
from flowcert_engine.network.signature import Label

ZIP_MAP, CLASSIFIER = "ai.onnx.ml.ZipMap", "ai.onnx.ml.LinearClassifier"
NORMALIZER, BINARIZER = "ai.onnx.ml.Normalizer", "ai.onnx.ml.Binarizer"
RESHAPING = frozenset({"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"})
# After these, the largest entry is still in the same place.
KEEP_ORDER = RESHAPING | {"Softmax", "LogSoftmax", "Sigmoid", NORMALIZER}


@dataclass(frozen=True)
class Output:
    """`tensor` holds its numbers. It is the output itself, or the scores before an ArgMax.

    `decided_by` is the model's own label, where it has one. If `is_cut`, that sets each entry
    against a binary classifier's usual threshold.
    """

    name: str
    tensor: str
    labels: tuple[Label, ...] | None
    has_argmax: bool
    decided_by: str | None = None
    is_cut: bool = False
    ties_last: bool = False

    def other_label(self, shape: tuple[int, ...]) -> str | None:
        """The model's label, unless that is known to be the class with the highest score."""
        axes = sum(size > 1 for size in shape)
        is_highest = axes <= 1 if self.has_argmax else self.is_cut and not axes
        return None if is_highest else self.decided_by


def find_outputs(file: ModelFile, topology: Topology) -> list[Output]:
    """Those of floats, then each ArgMax whose scores have nothing to do with them."""
    declared = file.model.graph.output
    floats = [str(each.name) for each in declared if _holds_floats(each.type)]
    choices = {x.name: _choice(x.name, file, topology) for x in declared if x.name not in floats}
    by_scores = {topology.chain(x.tensor, KEEP_ORDER)[-1]: x for x in choices.values() if x}
    behind = topology.ancestors(floats)
    alone = [
        choice
        for scores, choice in by_scores.items()
        if scores not in behind and topology.ancestors([scores]).isdisjoint(floats)
    ]
    ends = {name: topology.chain(name, KEEP_ORDER | {ZIP_MAP})[-1] for name in floats}
    read = [*alone, *map(by_scores.get, ends.values())]
    others = [name for name, choice in choices.items() if not choice or choice not in read]
    others = [name for name in others if _may_be_label(name, topology)]
    outputs = []
    for name, scores in ends.items():
        cuts = [_cut(label, scores, file, topology) for label in others]
        cuts.append(_second_score(scores, by_scores, file, topology))
        unread = Output(name, name, None, False, next(iter(others), None))
        own = by_scores.get(scores) or next(filter(None, cuts), unread)
        labels = _zipped_labels(name, topology) or own.labels
        outputs.append(replace(own, name=name, tensor=name, labels=labels))
    return outputs + alone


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
        return Output(str(name), node.output[1], _class_labels(node), True, str(name))
    if node.op_type in ("Gather", "ArrayFeatureExtractor") and len(node.input) == 2:
        labels = _table(node.input[0], file, topology)
        node = topology.producer(topology.chain(node.input[1], RESHAPING)[-1]) if labels else None
    if node is None or operator_of(node) != "ArgMax":
        return None
    ties_last = any(each.name == "select_last_index" and each.i for each in node.attribute)
    return Output(str(name), node.input[0], labels, True, str(name), ties_last=ties_last)


def _may_be_label(name: str, topology: Topology) -> bool:
    """An input that is handed back is none, nor is a shape."""
    node = topology.producer(topology.chain(name, RESHAPING)[-1])
    return node is not None and operator_of(node) not in ("Constant", "Shape", "Size")


def _cut(name: str, scores: str, file: ModelFile, topology: Topology) -> Output | None:
    """A label that is true where these scores pass 0, or their Sigmoid 1/2."""
    node, threshold = topology.producer(topology.chain(name, RESHAPING)[-1]), None
    kind = operator_of(node)
    if kind in ("Greater", "GreaterOrEqual") and len(node.input) == 2:
        threshold = _constant(node.input[1], file, topology)
    elif kind == BINARIZER:
        threshold = np.array(sum(each.f for each in node.attribute if each.name == "threshold"))
    elif kind == "Round":
        threshold = np.array(0.5)
    if threshold is None or not node.input:
        return None
    linear = topology.chain(node.input[0], RESHAPING)[-1]
    before = topology.producer(linear)
    is_sigmoid = before is not None and operator_of(before) == "Sigmoid"
    is_usual = np.all(threshold == is_sigmoid / 2)
    if not is_usual or topology.chain(linear, KEEP_ORDER)[-1] != scores:
        return None
    return Output(name, scores, None, False, name, True, kind == "GreaterOrEqual")


def _second_score(
    name: str, by_scores: Mapping[str, Output], file: ModelFile, topology: Topology
) -> Output | None:
    """Of a linear classifier whose scores are -z and z, scikit-learn gives z alone."""
    pick = topology.producer(name)
    if not pick or pick.op_type != "ArrayFeatureExtractor" or len(pick.input) != 2:
        return None
    node, choice = topology.producer(pick.input[0]), by_scores.get(pick.input[0])
    if not node or not choice or operator_of(node) != CLASSIFIER or len(choice.labels or ()) != 2:
        return None
    is_plain = all(x.s == b"NONE" for x in node.attribute if x.name == "post_transform")
    lists = [np.array(x.floats) for x in node.attribute if x.floats]
    is_opposed = all(np.array_equal(x[: len(x) // 2], -x[len(x) // 2 :]) for x in lists)
    if is_plain and is_opposed and _table(pick.input[1], file, topology) == (1,):
        return replace(choice, has_argmax=False, is_cut=True)
    return None


def _table(name: str, file: ModelFile, topology: Topology) -> tuple[Label, ...] | None:
    if (table := _constant(name, file, topology)) is None or table.dtype.kind == "f":
        return None
    return tuple(table.ravel().tolist())


def _constant(name: str, file: ModelFile, topology: Topology) -> np.ndarray | None:
    name = topology.chain(name, {"Identity"})[-1]
    tensors = [each for each in file.model.graph.initializer if each.name == name]
    if (node := topology.producer(name)) and node.op_type == "Constant":
        tensors = [each.t for each in node.attribute if each.name == "value"]
    return file.array(tensors[0]) if tensors else None


def _zipped_labels(name: str, topology: Topology) -> tuple[Label, ...] | None:
    node = topology.producer(topology.chain(name, {"Identity"})[-1])
    return tuple(sorted(_class_labels(node))) if node and operator_of(node) == ZIP_MAP else None


def _class_labels(node: Any) -> tuple[Label, ...]:
    lists = [each for each in node.attribute if each.name.startswith("classlabels")]
    return tuple(x for each in lists for x in (*each.ints, *map(bytes.decode, each.strings)))
