"""The network operators that a transformer can have rules for.

The element-wise ones are declared in prelude.cf. The table here has their names alone, which the
lexer needs. `checker/operators.py` adds their functions.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from flowcert_language.builtins import METADATA
from flowcert_language.types import ListType, Scalar, Type

if TYPE_CHECKING:
    from flowcert_language.program import Function

Operands = tuple[tuple[str, Type], ...]

PRELUDE = Path(__file__).with_name("prelude.cf")
ANY_FUNCTION = "Elementwise"
NEURONS = ListType(Scalar.NEURON)
ONE: Operands = (("prev", Scalar.NEURON),)
MANY: Operands = (("prev", NEURONS),)
TWO: Operands = (("prev_0", Scalar.NEURON), ("prev_1", Scalar.NEURON))
TWO_LISTS: Operands = (("prev_0", NEURONS), ("prev_1", NEURONS))
# The engine builds networks from these, so no program may declare them. It may hide any other.
RESERVED_OPERATORS = frozenset(
    {"Affine", "Maxpool", "Minpool", "Avgpool", "Neuron_list_mult", ANY_FUNCTION}
    | {"Relu", "LeakyRelu", "Relu6", "Abs", "HardTanh", "HardSigmoid", "HardSwish"}
    | {"Sigmoid", "Tanh", "Neuron_add", "Neuron_mult", "Neuron_max", "Neuron_min"}
)
# Each is linear wherever its operand's sign is known.
STRAIGHT_OPERATORS = frozenset({"Affine", "Avgpool", "Neuron_add", "Relu", "LeakyRelu", "Abs"})


@dataclass(frozen=True)
class Operator:
    """`operands` are the names that a rule binds besides `curr`; `fact` is how they relate.

    A backward operator tightens an input of the operator that it `reverses`. A declared one has
    its `function`, of the inputs and then of any metadata.
    """

    name: str
    operands: Operands
    fact: str
    reverses: str | None = None
    function: "Function | None" = None

    @property
    def has_lists(self) -> bool:
        return any(isinstance(kind, ListType) for _, kind in self.operands)


def curved_layers(layers: Sequence[tuple[Collection[str], Collection[int]]]) -> set[int]:
    """Those whose `curved` is 1, given each layer's operators and the layers that it reads."""
    found: set[int] = set()
    for number, (operators, sources) in reversed(list(enumerate(layers))):
        passed_on = number in found and "Affine" not in operators
        if passed_on or not STRAIGHT_OPERATORS.issuperset(operators):
            found.update(sources)
    return found


def reversed_inputs(operator: str, count: int) -> range:
    """The positions of the inputs that its `rev_` rule tightens.

    The rule is proved for the first. The reserved operators are symmetric, so it serves for all.
    """
    return range(count if operator in RESERVED_OPERATORS else 1)


def metadata_of(operator: str) -> list[str]:
    """What only the `curr` of this operator's rules has."""
    return [each.name for each in METADATA.values() if each.operator == operator]


def declared(
    name: str, parameters: Sequence[str], body: str, function: "Function | None" = None
) -> Iterator[Operator]:
    """What `operator name(parameters) = body;` declares: the operator, and its reverse."""
    metadata = {each: f"curr[{each}]" for each in metadata_of(name)}
    inputs = [each for each in parameters if each not in metadata]
    operands = ONE if len(inputs) == 1 else TWO
    first, *others = (operand for operand, _ in operands)

    def applied(*arguments: str) -> str:
        names = dict(zip(inputs, arguments, strict=False)) | metadata
        return re.sub(r"[^\W\d][\w']*", lambda word: names.get(word[0], word[0]), body)

    yield Operator(name, operands, f"curr = {applied(first, *others)}", function=function)
    if not metadata:  # That would belong to the output, and a backward rule's `curr` is an input.
        fact = f"{first} = {applied('curr', *others)}"
        yield Operator(f"rev_{name}", operands, fact, name, function)


def _prelude() -> Iterator[Operator]:
    text = PRELUDE.read_text(encoding="utf-8")
    for name, parameters, body in re.findall(r"^operator (\w+)\((.*?)\) = (.*);$", text, re.M):
        yield from declared(name, parameters.split(", "), body)


_ALL = (
    Operator("Affine", MANY, "curr = prev.dot(curr[weight]) + curr[bias]"),
    Operator("rev_Affine", MANY, "curr equals every entry of curr[equations]", "Affine"),
    *_prelude(),
    Operator(ANY_FUNCTION, ONE, "curr = f(prev), for any function f that has no rule of its own"),
    Operator("Maxpool", MANY, "curr = max(prev)"),
    Operator(
        "rev_Maxpool",
        (*MANY, ("curr_list", NEURONS)),
        "each of prev = max(curr, max(curr_list)), where curr_list is the rest of the window",
        "Maxpool",
    ),
    Operator("Minpool", MANY, "curr = min(prev)"),
    Operator("Avgpool", MANY, "curr = avg(prev)"),
    Operator("Neuron_list_mult", TWO_LISTS, "curr = the inner product of prev_0 and prev_1"),
)

OPERATORS: Mapping[str, Operator] = MappingProxyType({each.name: each for each in _ALL})
