"""A tiny model and property on which a refuted rule gives a wrong bound.

The inputs take the ranges of a counterexample's operands, and the rule's operator follows. A wrong
linear bound shows only in a later layer, so one may be added that subtracts the bound's slopes.
A candidate counts only if the engine, run on the written files, really is wrong on it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain, islice, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import Certifier
from flowcert_engine.compiler.compiled import compile_program
from flowcert_engine.network.evaluate import POOLS, evaluate
from flowcert_engine.network.load import load_network
from flowcert_engine.properties.property import Box, Property, Region, Row
from flowcert_engine.properties.write import to_vnnlib
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.files import refuse_overwriting, write_atomically
from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.curves import CURVE
from flowcert_language.interpreter.evaluator import Evaluator
from flowcert_language.interpreter.reals import Undecided
from flowcert_language.interpreter.shape import conjuncts
from flowcert_language.interpreter.state import State
from flowcert_language.operators import ANY_FUNCTION
from flowcert_language.program import Program, Rule
from flowcert_language.soundness.findings import attempt
from flowcert_language.soundness.ranges import bounds_in, moved, value_at, value_range
from flowcert_language.soundness.replay import replay
from flowcert_language.soundness.sampling import states
from flowcert_language.soundness.verdicts import Counterexample

OPSET, IR_VERSION = 20, 9
# Of the node that stands for an operator that the certifier declares.
OWN_DOMAIN = "flowcert.declared"
SAMPLED_STATES, TRIED_STATES = 600, 25
CORNER_INPUTS = 4
# An output must escape by more than the rounding of its own evaluation.
MARGIN = 1e-13
# The operators that ONNX spells otherwise.
ONNX_NAMES = {
    "Neuron_add": "Add",
    "Neuron_mult": "Mul",
    "Neuron_max": "Max",
    "Neuron_min": "Min",
}


@dataclass(frozen=True)
class Witness:
    """`effect` is a sentence on what `flowcert bounds` shows."""

    model: Path
    property: Path
    effect: str

    def to_json(self) -> dict[str, str]:
        return {"model": str(self.model), "property": str(self.property), "effect": self.effect}


@dataclass(frozen=True)
class _Candidate:
    """`point` is the counterexample's input."""

    model: bytes
    lower: Floats
    upper: Floats
    point: Floats


@dataclass(frozen=True)
class _Failure:
    """`unsafe` holds of outputs beyond the wrong bound. It is None if the run gave no bounds."""

    candidate: _Candidate
    effect: str
    unsafe: Row | None = None


def write_witness(
    program: Program,
    rule: Rule,
    refuted: Mapping[Rule, Counterexample],
    stem: Path,
    inputs: Collection[Path] = (),
) -> Witness | None:
    """Writes `stem` as .onnx and .vnnlib. None if no tiny network was found to reach the fault.

    No other of the `refuted` rules runs on the model, so the wrong bound is this rule's.
    """
    if rule.operator.reverses:
        return None
    failure = _search(program, rule, refuted)
    if failure is None:
        return None
    found = failure.candidate
    box = Box(*(tuple(map(Fraction, side.tolist())) for side in (found.lower, found.upper)))
    unsafe = failure.unsafe or Row({}, {0: Fraction(1)}, Fraction(0))
    text = to_vnnlib(Property(len(box.lower), 1, (Region(box, ((unsafe,),)),)), failure.effect)
    paths = [stem.with_name(stem.name + suffix) for suffix in (".onnx", ".vnnlib")]
    for path, content in zip(paths, (found.model, text.encode()), strict=True):
        refuse_overwriting(path, inputs)
        write_atomically(path, content)
    return Witness(paths[0], paths[1], failure.effect)


def _search(
    program: Program, rule: Rule, refuted: Mapping[Rule, Counterexample]
) -> _Failure | None:
    """A wrong bound if there is one, and else a run that the rule stops."""
    try:
        certifier = Certifier(rule.transformer, program, compile_program(program))
    except ProgramError:
        return None
    sampled = (
        replay(program, rule, each) for each in islice(states(program, rule), SAMPLED_STATES)
    )
    stopped = None
    with TemporaryDirectory() as folder:
        for found in islice(chain([refuted[rule]], filter(None, sampled)), TRIED_STATES):
            with suppress(OverflowError, Undecided, ProgramError):
                for candidate in _candidates(program, rule, found.state):
                    failure = _failure(certifier, rule, refuted, candidate, Path(folder))
                    if failure and (failure.unsafe or not found.computed):
                        return failure
                    stopped = stopped or failure
    return stopped


def _failure(
    certifier: Certifier, rule: Rule, refuted: Collection[Rule], candidate: _Candidate, folder: Path
) -> _Failure | None:
    (path := folder / "candidate.onnx").write_bytes(candidate.model)
    try:
        network = load_network(path, lambda: certifier.declared)
        analyzer = Analyzer(certifier, network)
    except (InputError, ProgramError):
        return None
    if [each for each in analyzer.rules if each in refuted] != [rule]:
        return None
    try:
        bounds = analyzer.run(candidate.lower[None], candidate.upper[None])
    except ProgramError as error:
        return _Failure(candidate, f"The run stops: {error}")
    points = _points(candidate)
    for point, output in zip(points, evaluate(network, points)[:, 0].tolist(), strict=True):
        for side, name, bound in ((-1, "lower", bounds.lower), (1, "upper", bounds.upper)):
            if side * (output - (end := float(bound[0, 0]) + 0.0)) > MARGIN * (1 + abs(output)):
                place = ", ".join(f"X_{i} = {x:.10g}" for i, x in enumerate(point))
                effect = f"At {place}, Y_0 is {output:.10g}, but its {name} bound is {end:.10g}."
                halfway = Fraction(repr((output + end) / 2))
                return _Failure(candidate, effect, Row({}, {0: Fraction(-side)}, -side * halfway))
    return _Failure(candidate, f"There are no bounds: {bounds.reason}.") if bounds.reason else None


def _points(candidate: _Candidate) -> Floats:
    ends = list(zip(candidate.lower, candidate.upper, strict=True))
    corners = product(*ends) if len(ends) <= CORNER_INPUTS else (candidate.lower, candidate.upper)
    return np.array([candidate.point, *corners])


def _candidates(program: Program, rule: Rule, state: State) -> Iterator[_Candidate]:
    """Each with the operands as inputs, then as sums of two inputs, which gives them history."""
    neurons = list(dict.fromkeys(n for each in state.operands.values() for n in _flat(each)))
    lower, upper = np.array([value_range(program.shape, each) for each in neurons]).T
    point = np.array([float(each.value) for each in neurons])
    tails = [None, *_slopes(program, rule, state, neurons)]
    for copies, slopes in product((1, 2), tails):
        graph = _Graph(len(neurons), copies, [each.name for each in program.operators])
        model = graph.model(rule.operator.name, state, neurons, slopes)
        yield _Candidate(model, *(np.tile(each, copies) for each in (lower, upper, point)))


def _slopes(
    program: Program, rule: Rule, state: State, neurons: list[v.Neuron]
) -> Iterator[Floats]:
    """For each bound that the rule gives, how steeply it rises with each operand."""
    shape = program.shape
    if not (fields := attempt(shape, rule, state).fields):
        return
    output = v.Neuron("curr", fields=fields, layer=state.curr.layer)

    def slope(bound: v.Linear, neuron: v.Neuron) -> float:
        low, high = value_range(shape, neuron)
        start, end = (value_at(bound, moved(shape, neuron, x)) for x in (low, high))
        return (end - start) / (high - low) if low < high else 0.0

    for part in conjuncts(shape, output, Evaluator()):
        for bound, _ in bounds_in(part, output):
            yield np.array([slope(bound, each) for each in neurons])


class _Graph:
    """An ONNX graph in float64, whose `size` operands are each the mean of `copies` inputs."""

    def __init__(self, size: int, copies: int, declared: Collection[str]) -> None:
        self._size, self._copies, self._declared = size, copies, declared
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def model(
        self, operator: str, state: State, neurons: list[v.Neuron], slopes: Floats | None
    ) -> bytes:
        x = "X"
        if self._copies > 1:
            x = self._times(x, np.tile(np.eye(self._size), (self._copies, 1)) / self._copies)
        places = [[neurons.index(n) for n in _flat(each)] for each in state.operands.values()]
        operands = [self._picked(x, each) for each in places]
        if operator in POOLS:
            y = self._pool(operator, operands[0], len(places[0]))
        else:
            y = self._operator(operator, state.curr, operands)
        if slopes is not None:
            y = self._node("Sub", y, self._times(x, slopes[:, None]))
        inputs = helper.make_tensor_value_info(
            "X", TensorProto.DOUBLE, [1, self._size * self._copies]
        )
        outputs = helper.make_tensor_value_info(y, TensorProto.DOUBLE, [1, 1])
        graph = helper.make_graph(self._nodes, "witness", [inputs], [outputs], self._constants)
        opsets = [helper.make_opsetid("", OPSET)]
        opsets += [helper.make_opsetid(OWN_DOMAIN, 1)] * (operator in self._declared)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return bytes(model.SerializeToString())

    def _operator(self, name: str, curr: v.Neuron, operands: Sequence[str]) -> str:
        numbers = {
            key: np.array([float(v.number(each)) for each in v.items(value)])
            for key, value in curr.metadata.items()
        }
        match name:
            case _ if name in self._declared:
                return self._node(name, *operands, domain=OWN_DOMAIN)
            case _ if name == ANY_FUNCTION:
                return self._curve(operands[0], numbers[CURVE])
            case "Affine":
                weighted = self._times(operands[0], numbers["weight"][:, None])
                return self._node("Add", weighted, self._constant(numbers["bias"]))
            case "LeakyRelu":
                return self._node("PRelu", *operands, self._constant(numbers["slope"]))
            case "Relu6" | "HardTanh":
                ends = (0.0, 6.0) if name == "Relu6" else (-1.0, 1.0)
                return self._node("Clip", *operands, *(self._constant(np.array(e)) for e in ends))
            case "HardSigmoid":
                return self._node(name, *operands, alpha=0.5, beta=0.5)
        return self._node(ONNX_NAMES.get(name, name), *operands)

    def _pool(self, name: str, x: str, size: int) -> str:
        """Unlike a reduction, a pool of one entry is imported as a layer."""
        if name == "Minpool":
            return self._node("Neg", self._pool("Maxpool", self._node("Neg", x), size))
        image = self._node("Unsqueeze", x, self._constant(np.array([0], np.int64)))
        pool = "MaxPool" if name == "Maxpool" else "AveragePool"
        return self._node("Flatten", self._node(pool, image, kernel_shape=[size]))

    def _curve(self, x: str, factors: Floats) -> str:
        """a + b x + c x^2 + d |x|. Pow has no rule, so the whole becomes one function."""
        a, b, c, d = (self._constant(np.array(each)) for each in factors)
        terms = x, self._node("Pow", x, self._constant(np.array(2.0))), self._node("Abs", x)
        return self._node("Sum", a, *map(partial(self._node, "Mul"), terms, (b, c, d)))

    def _picked(self, x: str, places: list[int]) -> str:
        if places == list(range(self._size)):
            return x
        return self._node("Gather", x, self._constant(np.array(places, np.int64)), axis=1)

    def _times(self, x: str, matrix: Floats) -> str:
        return self._node("MatMul", x, self._constant(matrix))

    def _constant(self, array: NDArray[np.generic]) -> str:
        self._constants.append(numpy_helper.from_array(array, f"constant{len(self._constants)}"))
        return str(self._constants[-1].name)

    def _node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name


def _flat(operand: v.Neuron | tuple[v.Neuron, ...]) -> tuple[v.Neuron, ...]:
    return operand if isinstance(operand, tuple) else (operand,)
