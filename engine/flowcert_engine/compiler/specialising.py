"""Decides the tests that read only a layer's metadata, before a rule runs on that layer.

A branch that the layer never takes then hides no structure, such as a pair of mirror images.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from flowcert_engine.compiler.ir import COMPARISONS, IRNode, Op, readers_of

_NEUTRAL = {Op.AND: True, Op.OR: False}


def is_layer_test(node: IRNode) -> bool:
    return node.op is Op.COMPARE and all(each.op in (Op.STEP, Op.CONSTANT) for each in node.args)


def outcome(test: IRNode, metadata: Mapping[str, int]) -> bool:
    sides = (metadata[each.data] if each.op is Op.STEP else each.data for each in test.args)
    return bool(COMPARISONS[test.data](*sides))


def specialised(fields: Sequence[IRNode], outcomes: Mapping[IRNode, bool]) -> tuple[IRNode, ...]:
    """The fields, given the outcomes of some tests. Whatever could meet a fault is still read.

    No node is ever split in two, which would evaluate an impure one twice. So a `free`, which a
    search knows by its identity, and a Lambda stay as they are, with all that they read.
    """
    nodes = readers_of(fields)
    choices = [node for node in nodes if node.op is Op.FREE]
    kept = readers_of([*choices, *(part for n in nodes for part in n.inputs[len(n.args) :])])

    @cache
    def rebuilt(node: IRNode) -> IRNode:
        if node in kept:
            return node
        args = tuple(map(rebuilt, node.args))
        if node.op is Op.SELECT and args[0] in outcomes:
            return args[1] if outcomes[args[0]] else args[2]
        if node.op in _NEUTRAL:
            for side, other in (args, args[::-1]):
                if outcomes.get(side) is _NEUTRAL[node.op]:
                    return other
        return node if args == node.args else replace(node, args=args)

    return tuple(map(rebuilt, fields))
