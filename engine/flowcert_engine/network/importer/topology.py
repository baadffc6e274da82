"""Which node of an ONNX graph computes each tensor, and an order in which to import them."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any

from flowcert_engine.network.limits import NODES, Unsupported, disputed

RUNTIME_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")


def operator_of(node: Any) -> str:
    """With its domain, unless that is ONNX's own."""
    return f"{node.op_type}" if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def check_functions(model: Any) -> None:
    """Counts the nodes that inlining would make, which can grow exponentially with the file."""
    bodies = {(each.domain, each.name, each.overload): each.node for each in model.functions}
    if any(domain in RUNTIME_DOMAINS for domain, _, _ in bodies):
        raise disputed("a function in the domain of built-in operators", "another domain")

    @cache
    def size(key: tuple[str, str, str]) -> int:
        return count(bodies[key]) if key in bodies else 1

    def count(nodes: Sequence[Any]) -> int:
        inner = sum(count(each.g.node) for node in nodes for each in node.attribute)
        return inner + sum(size((node.domain, node.op_type, node.overload)) for node in nodes)

    try:
        _check_count(count(model.graph.node))
    except RecursionError:
        raise ValueError("its functions call themselves") from None


def _check_count(nodes: int) -> None:
    if nodes > NODES:
        raise Unsupported(f"It has more nodes than the limit of {NODES:,}. Use a smaller model.")


class Topology:
    def __init__(self, nodes: Sequence[Any]) -> None:
        _check_count(len(nodes))
        self._nodes = list(nodes)
        self._producers: dict[str, int] = {}
        self._readers: defaultdict[str, list[int]] = defaultdict(list)
        for position, node in enumerate(self._nodes):
            for name in filter(None, node.output):
                if self._producers.setdefault(name, position) != position:
                    raise ValueError(f"{name!r} is defined twice")
            for name in filter(None, node.input):
                self._readers[name].append(position)

    def producer(self, name: str) -> Any:
        """None for an input or a stored tensor."""
        return self._nodes[self._producers[name]] if name in self._producers else None

    def readers(self, name: str) -> list[Any]:
        return [self._nodes[position] for position in self._readers.get(name, ())]

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """These tensors, and all that they are computed from."""
        found = set(pending := list(names))
        while pending:
            node = self.producer(pending.pop())
            new = set(filter(None, node.input)) - found if node else set()
            found |= new
            pending += new
        return found

    def chain(self, name: str, through: Collection[str]) -> list[str]:
        """The tensor, then the first input of its node for as long as that is one of `through`."""
        names = [name]
        while (node := self.producer(names[-1])) and node.input and operator_of(node) in through:
            if len(names) > len(self._nodes):
                raise ValueError(f"{name!r} is computed from itself")
            names.append(node.input[0])
        return names

    def needed_for(self, names: Iterable[str]) -> list[Any]:
        """Each node after those that it reads, and otherwise in the file's order.

        ONNX asks for such an order, but onnxruntime does not, and its converters do not keep it.
        """
        needed = {self._producers[x] for x in self.ancestors(names) if x in self._producers}
        waits = {p: sum(x in self._producers for x in self._nodes[p].input) for p in needed}
        ready, order = sorted(p for p in needed if not waits[p]), []
        while ready:
            order.append(node := self._nodes[heapq.heappop(ready)])
            for reader in (p for x in set(node.output) for p in self._readers.get(x, ())):
                if reader in needed:
                    waits[reader] -= 1
                    if not waits[reader]:
                        heapq.heappush(ready, reader)
        if len(order) < len(needed):
            raise ValueError("its nodes form a cycle")
        return order
