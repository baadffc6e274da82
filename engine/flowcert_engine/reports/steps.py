"""The derivation of a precondition, in the five steps of the DeepTBFV paper."""

import math
from collections.abc import Sequence

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.network.evaluate import layer_values
from flowcert_engine.network.graph import Affine, Elementwise, Network
from flowcert_engine.network.path import pieces_of
from flowcert_engine.preconditions.paths.derive import conditions_of
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.reports.formulas import linear_sum, number
from flowcert_engine.reports.model import Line, Statements
from flowcert_engine.reports.preconditions import listed, row_lines
from flowcert_engine.search.wording import describe_case
from flowcert_engine.typography import printable


def derivation_steps(problem: Problem, exact: bool = False) -> tuple[Statements, ...]:
    network, x = problem.network, problem.required_input()
    found, values = conditions_of(problem, exact)[0], layer_values(network, x[None])
    names = [problem.names] + [
        [f"{printable(layer.name)}[{i}]" for i in range(layer.size)] for layer in network.layers[1:]
    ]
    states: dict[tuple[int, int], list[str]] = {}
    for k, i, state in zip(found.path.layers, found.path.neurons, found.path.states, strict=True):
        states.setdefault((k, i), []).append(state)
    neurons = [
        _neuron(network, names, values, *place, list(dict.fromkeys(words)))
        for place, words in states.items()
    ]
    last = len(network.layers) - 1
    outputs = [(f"Y_{j} = {_formula(network, names, last, j)}", "") for j in range(len(names[-1]))]
    clauses = problem.postcondition.clauses
    outputs += [(" or ".join(describe_case([row]) for row in each), "") for each in clauses]
    rows = list(row_lines(found.guards.inner, problem.names))
    for clause in found.clauses:
        lines = enumerate(row_lines(clause.inner, problem.names))
        rows += [(f"or {text}" if place else text, origin) for place, (text, origin) in lines]
    return (
        Statements("Step 1. The test input", ((listed(x), ""),)),
        Statements("Step 2. The state of each neuron", tuple(state for state, _ in neurons)),
        Statements("Step 3. The conditions of the path", tuple(line for _, line in neurons)),
        Statements("Step 4. The outputs and the postcondition", tuple(outputs)),
        Statements("Step 5. Substituted back to the inputs", tuple(rows)),
    )


def _neuron(
    network: Network,
    names: Sequence[Sequence[str]],
    values: list[Floats],
    number_of_layer: int,
    i: int,
    states: list[str],
) -> tuple[Line, Line]:
    """Its value at the test input, and the condition under which it keeps its state."""
    layer, name = network.layers[number_of_layer], names[number_of_layer][i]
    if not isinstance(layer, Elementwise) or not pieces_of(layer):
        value = number(values[number_of_layer][0, i])
        return (f"{name} = {value}", states[0]), (f"{name} {', '.join(states)}", "")
    operand, pieces = _formula(network, names, layer.sources[0], i), pieces_of(layer)
    value = f"{name} = {layer.operator}({operand} = {number(values[layer.sources[0]][0, i])})"
    place = [piece.state for piece in pieces].index(states[0])
    low, high = (-math.inf, *(piece.end for piece in pieces))[place : place + 2]
    above = (
        f"{operand} > {low:.17g}" if high == math.inf else f"{low:.17g} < {operand} <= {high:.17g}"
    )
    return (value, states[0]), (f"{operand} <= {high:.17g}" if place == 0 else above, name)


def _formula(network: Network, names: Sequence[Sequence[str]], source: int, i: int) -> str:
    """A neuron in terms of those that it reads, if it is affine in them."""
    layer = network.layers[source]
    if not isinstance(layer, Affine) or not layer.terms:
        return names[source][i]
    unit = np.eye(1, layer.size, i)
    weights = np.concatenate([term.weights.apply_transposed(unit)[0] for term in layer.terms])
    operands = [name for term in layer.terms for name in names[term.source]]
    return linear_sum(weights, operands, layer.bias[i])
