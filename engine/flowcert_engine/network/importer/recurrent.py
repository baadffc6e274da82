"""LSTM, GRU and RNN, unrolled over their sequence. All steps share the weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType

import numpy as np

from flowcert_engine.network.builder import constant_view
from flowcert_engine.network.importer.moves import combine, rearrange
from flowcert_engine.network.importer.node import Handler, OnnxNode, Value, positions, real
from flowcert_engine.network.importer.products import matrix_product
from flowcert_engine.network.limits import Unsupported
from flowcert_engine.network.reals import Reals, reals
from flowcert_engine.network.views import View

Tensor = View | Reals
Activation = Callable[[View], View]


@dataclass(frozen=True)
class Cell:
    """One direction's weights by gate, each [in, hidden], and biases and peepholes [hidden].

    A state is [batch, hidden].
    """

    node: OnnxNode
    on_input: Sequence[Reals]
    on_state: Sequence[Reals]
    biases: Sequence[Reals]
    peepholes: Sequence[Reals]
    activations: Sequence[Activation]
    variant: bool

    def total(self, *parts: Tensor) -> Tensor:
        constant = sum((x for x in parts if isinstance(x, Reals)), reals(0))
        views = [x for x in parts if isinstance(x, View)]
        if not views:
            return constant
        return (views[0] if len(views) == 1 else self.node.builder.add(views)) + constant

    def times(self, a: Tensor, b: Tensor) -> Tensor:
        if isinstance(a, Reals):
            return a if a.equals(0) else b * a
        if isinstance(b, Reals):
            return self.times(b, a)
        return self.node.builder.elementwise("Neuron_mult", a, b)

    def recurrent(self, gate: int, h: Tensor) -> Tensor:
        product = matrix_product(self.node, h, self.on_state[gate])
        return product + self.biases[len(self.on_state) + gate]

    def gate(self, gate: int, activation: int, x: Tensor, *others: Tensor) -> View:
        direct = matrix_product(self.node, x, self.on_input[gate]) + self.biases[gate]
        return self.activate(activation, self.total(direct, *others))

    def activate(self, activation: int, x: Tensor) -> View:
        return self.activations[activation](x if isinstance(x, View) else constant_view(x))


def _rnn(cell: Cell, x: Tensor, h: Tensor) -> list[Tensor]:
    return [cell.gate(0, 0, x, cell.recurrent(0, h))]


def _gru(cell: Cell, x: Tensor, h: Tensor) -> list[Tensor]:
    """The variant resets after the product. (1 - z) n + z h is n + z (h - n), with one product."""
    z, r = (cell.gate(gate, 0, x, cell.recurrent(gate, h)) for gate in (0, 1))
    kept = (
        cell.times(r, cell.recurrent(2, h)) if cell.variant else cell.recurrent(2, cell.times(r, h))
    )
    n = cell.gate(2, 1, x, kept)
    return [cell.total(n, cell.times(z, cell.total(h, -n)))]


def _lstm(cell: Cell, x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
    """The gates are input, output, forget and cell. The variant forgets what it does not admit."""

    def gate(number: int, seen: Tensor) -> View:
        peephole = cell.times(cell.peepholes[number], seen)
        return cell.gate(number, 0, x, cell.recurrent(number, h), peephole)

    admit = gate(0, c)
    keep = -admit + reals(1) if cell.variant else gate(2, c)
    c = cell.total(cell.times(keep, c), cell.times(admit, cell.gate(3, 1, x, cell.recurrent(3, h))))
    c = cell.node.builder.settle(c) if isinstance(c, View) else c
    return [cell.times(gate(1, c), cell.activate(2, c)), c]


@dataclass(frozen=True)
class Kind:
    step: Callable[..., list[Tensor]]
    gates: int
    states: int
    activations: tuple[str, ...]
    variant: str = ""


def unrolled(kind: Kind, node: OnnxNode) -> list[Value]:
    batch_first = node.attribute("layout", 0)

    def swapped(value: Value) -> Tensor:
        return real(rearrange(value, lambda x: x.swapaxes(0, 1)) if batch_first else value)

    x = swapped(node.value(0))
    steps, batch, width = x.shape
    direction = node.attribute("direction", "forward")
    orders = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}.get(direction)
    hidden = node.value(2).shape[-1]
    if orders is None or node.attribute("hidden_size", hidden) != hidden or not steps:
        raise ValueError("its direction, hidden size or length is out of range")
    if node.has(4) and (node.array(4) != steps).any():
        raise Unsupported("Its sequences differ in length. Export it for one fixed length.")
    node.builder.budget.unroll(steps * len(orders), batch * kind.gates * hidden * (width + hidden))
    shape = (len(orders), batch, hidden)
    starts = [
        swapped(node.value(5 + k)) if node.has(5 + k) else reals(np.zeros(shape))
        for k in range(kind.states)
    ]
    if any(each.shape != shape for each in starts):
        raise ValueError(f"its initial state does not have the shape {list(shape)}")
    outputs, ends = [], []
    for way, cell in enumerate(_cells(kind, node, len(orders))):
        state, seen = [_part(each, way) for each in starts], []
        for t in range(steps)[:: orders[way]]:
            state = kind.step(cell, _own_layer(node, _part(x, t)), *state)
            state[0] = _own_layer(node, state[0])
            seen.append(state[0])
        outputs += seen[:: orders[way]]
        ends.append(state)
    last = (_stacked(node, [each[k] for each in ends]) for k in range(kind.states))
    sequence = rearrange(
        _stacked(node, outputs), lambda y: y.reshape(len(orders), steps, batch, hidden)
    )
    order = (2, 1, 0, 3) if batch_first else (1, 0, 2, 3)
    results = [rearrange(sequence, lambda y: y.transpose(order)), *map(swapped, last)]
    return results[: node.output_count]


def _part(x: Tensor, position: int) -> Tensor:
    size = int(np.prod(x.shape[1:]))
    return x.take(positions(x.shape[1:], position * size))


def _own_layer(node: OnnxNode, x: Tensor) -> Tensor:
    """Every gate then reads one whole layer in order, and so shares its matrix among the steps."""
    if isinstance(x, Reals):
        return x
    return node.builder.whole(node.builder.in_order(x)).reshape(*x.shape)


def _stacked(node: OnnxNode, parts: Sequence[Tensor]) -> Value:
    return combine(node, parts, lambda *arrays: np.stack(arrays))


def _cells(kind: Kind, node: OnnxNode, count: int) -> list[Cell]:
    hidden, width = node.value(2).shape[-1], node.value(0).shape[-1]
    activations = _activations(node, node.attribute("activations", kind.activations * count))
    each = len(kind.activations)
    if len(activations) < each * count:
        raise ValueError("it has too few activations")
    variant = bool(kind.variant and node.attribute(kind.variant, 0))

    def by_gate(position: int, way: int, gates: int, *shape: int) -> list[Reals]:
        if not node.has(position) and not shape:
            return [reals(0)] * gates
        whole = node.constant(position).reshape(count * gates, hidden, *shape)
        parts = (_part(whole, way * gates + gate) for gate in range(gates))
        turned = (rearrange(part, np.transpose) for part in parts)
        return [part for part in turned if isinstance(part, Reals)]

    return [
        Cell(
            node,
            by_gate(1, way, kind.gates, width),
            by_gate(2, way, kind.gates, hidden),
            by_gate(3, way, 2 * kind.gates),
            by_gate(7, way, 3),
            activations[way * each :][:each],
            variant,
        )
        for way in range(count)
    ]


def _activations(node: OnnxNode, names: Sequence[str]) -> list[Activation]:
    """Those that take a parameter use up the node's lists of them in turn."""
    alphas, betas = (iter(node.attribute(f"activation_{x}", [])) for x in ("alpha", "beta"))
    layer = node.builder.elementwise

    def made(name: str) -> Activation:
        if name in ("Relu", "Sigmoid", "Tanh"):
            return partial(layer, name)
        if name != "Hardsigmoid":
            raise Unsupported(f"Its activation {name!r} is not supported. Export it with another.")
        alpha, beta = (reals(np.float32(next(*x))) for x in ((alphas, 0.2), (betas, 0.5)))
        return lambda x: layer("HardSigmoid", (x * alpha + beta) * reals(2) - reals(1))

    return [made(name.capitalize()) for name in names]


KINDS = MappingProxyType(
    {
        "RNN": Kind(_rnn, 1, 1, ("Tanh",)),
        "GRU": Kind(_gru, 3, 1, ("Sigmoid", "Tanh"), "linear_before_reset"),
        "LSTM": Kind(_lstm, 4, 2, ("Sigmoid", "Tanh", "Tanh"), "input_forget"),
    }
)
HANDLERS: Mapping[str, Handler] = MappingProxyType(
    {name: partial(unrolled, kind) for name, kind in KINDS.items()}
)
