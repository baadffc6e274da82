"""Finds the maps that can amplify the error of a coefficient, and what keeps that small.

A form's radius bounds the sum of each coefficient's error times its neuron's magnitude. A map
multiplies such an error by whatever replaces the neuron, so the radius grows by the largest ratio
of a replacement's size to its neuron's magnitude. That ratio has no bound of its own: an inactive
ReLU has magnitude zero and may still have a line that is not. Any larger magnitude is as true, so
magnitudes are raised to a share of the fields that maps read, and each map then amplifies by about
1 / share at most. The runtime measures the ratio itself, so only precision rests on this.
"""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass

from flowcert_engine.compiler.ir import IRNode, Lambda, Op, readers_of
from flowcert_language.soundness.role_types import Move

# What a whole chain of maps may amplify an error by.
CHAIN_AMPLIFICATION = 2.0**12


@dataclass(frozen=True)
class MagnitudeFloor:
    """A neuron's magnitude should be at least `share` times the size of each of these fields."""

    fields: tuple[int, ...]
    share: float


def find_floor(roots: Iterable[IRNode], bounding: Container[int]) -> MagnitudeFloor | None:
    """None is needed if only `bounding` fields replace neurons, as magnitudes cover those."""
    nodes = sorted(readers_of(roots), key=lambda node: node.serial)
    results = [
        result
        for function in filter(None, map(_amplifying, nodes))
        for result in (function.split.sides if function.split else (function.body,))
        if not (result.op is Op.FIELD and result.data in bounding)
    ]
    if not results:
        return None
    fields = {node.data for node in readers_of(results) if node.op is Op.FIELD}
    return MagnitudeFloor(
        tuple(sorted(each for each in fields if each not in bounding)),
        CHAIN_AMPLIFICATION ** (-1 / _longest_chain(nodes)),
    )


def _amplifying(node: IRNode) -> Lambda | None:
    """The function that a node applies to terms, if their coefficients can have an error."""
    function: Lambda | None = None
    if node.op is Op.TRAVERSE and not _is_exact(node):
        function = node.data.replace
    elif node.op is Op.MAP and not _is_exact(node.args[0]):
        function = node.data
    return function


def _is_exact(node: IRNode) -> bool:
    return node.op is Op.WEIGHTED or (node.op is Op.TRAVERSE and node.data.move is not Move.NONE)


def _longest_chain(nodes: Iterable[IRNode]) -> float:
    """How many maps an error can pass through. Each node must come after those that it reads."""
    lengths: dict[IRNode, float] = {}
    for node in nodes:
        steps = 0 if _amplifying(node) is None else 1 if node.op is Op.MAP else math.inf
        lengths[node] = steps + max(map(lengths.__getitem__, node.inputs), default=0)
    return max(lengths.values())
