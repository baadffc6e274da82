"""Finds traversals and maps that are mirror images, as a lower and an upper bound usually are.

If h(n, c) = -g(n, -c), then traversing and mapping e with h gives minus what -e gives with g. So
both can be rows of one back-substitution, which halves the number of array calls.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import permutations

from flowcert_engine.compiler.ir import IRNode, Lambda, Op, Traversal
from flowcert_language.soundness.role_types import Move

# The tests, and their outcomes, that lead to a node.
Path = tuple[tuple[IRNode, bool], ...]


def find_mirrors(fields: Iterable[IRNode]) -> dict[IRNode, IRNode]:
    """Maps of traversals, each with its mirror image where the same rows need both."""
    paths: dict[IRNode, set[Path]] = defaultdict(set)
    pending: list[tuple[IRNode, Path]] = [(field, ()) for field in fields]
    while pending:
        node, path = pending.pop()
        if node.impure and path not in paths[node]:
            paths[node].add(path)
            if node.op is Op.SELECT:
                test, then, otherwise = node.args
                pending += [(test, path), (then, (*path, (test, True)))]
                pending.append((otherwise, (*path, (test, False))))
            else:
                pending += [(argument, path) for argument in node.args]
    alike = defaultdict(list)
    for node, reached in paths.items():
        if node.op is Op.MAP and node.args[0].op is Op.TRAVERSE:
            alike[node.args[0].args[0], frozenset(reached)].append(node)
    return {a: b for nodes in alike.values() for a, b in permutations(nodes, 2) if _mirrors(a, b)}


def find_opposites(nodes: Iterable[IRNode]) -> dict[IRNode, IRNode]:
    """Pure maps, each with its mirror image on the same expression, as in interval arithmetic."""
    alike = defaultdict(list)
    for node in nodes:
        if node.op is Op.MAP and not node.impure:
            alike[node.args[0]].append(node)
    pairs = (pair for maps in alike.values() for pair in permutations(maps, 2))
    return {a: b for a, b in pairs if _swapped(a.data, b.data)}


def _mirrors(a: IRNode, b: IRNode) -> bool:
    first: Traversal = a.args[0].data
    second: Traversal = b.args[0].data
    return (
        {first.move, second.move} == {Move.DOWN, Move.UP}
        and _swapped(a.data, b.data)
        and _swapped(first.replace, second.replace)
        and _same_by_neuron(first.priority, second.priority)
        and _same_by_neuron(first.stop, second.stop)
    )


def _swapped(g: Lambda, h: Lambda) -> bool:
    if g.split is None or h.split is None:
        return False
    return g.split.positive is h.split.negative and g.split.negative is h.split.positive


def _same_by_neuron(f: Lambda | None, g: Lambda | None) -> bool:
    if f is None or g is None:
        return f is g
    return f.body is g.body and f.is_tabular and g.is_tabular
