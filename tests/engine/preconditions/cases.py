"""The DeepTBFV paper's case study, and Z3 as an independent judge of preconditions."""

from fractions import Fraction
from functools import reduce
from itertools import pairwise

import numpy as np
import z3

from flowcert_engine.network.graph import Affine, Pool
from flowcert_engine.preconditions.formats.export import Format, export
from flowcert_engine.preconditions.reading import load_problem
from tests.engine.networks import network_of

PAPER = (([[-1, 2], [2, -1], [1, 1]], [0, 0, 0]), ([[1, -1, 1], [1, 2, 0.5]], [0, 0]))
RANGES = ("5 < Y_0 < 7", "3 < Y_1 < 5")


def paper_problem(x="1,2", post=RANGES, **options):
    return load_problem(network_of(*PAPER), x, post, **options)


def rough_parameters(seed, sizes):
    """Weights with full mantissas, so that nearly every product is rounded."""
    rng = np.random.default_rng(seed)
    return [(rng.normal(size=(m, n)), rng.normal(size=m) / 2) for n, m in pairwise(sizes)]


def larger(a, b):
    return z3.If(a > b, a, b)


def network_facts(network):
    """Y = network(X), in the variables of an SMT-LIB export."""
    values = [[z3.Real(f"X_{i}") for i in range(network.input_size)]]
    for layer in network.layers[1:]:
        if isinstance(layer, Affine):
            neurons = [z3.RealVal(Fraction(b)) for b in layer.bias]
            for term in layer.terms:
                matrix = term.weights.to_dense()
                for i, j in np.argwhere(matrix):
                    neurons[i] += z3.RealVal(Fraction(matrix[i, j])) * values[term.source][j]
        elif isinstance(layer, Pool):
            assert layer.operator == "Maxpool"
            neurons = [reduce(larger, (values[layer.source][j] for j in w)) for w in layer.windows]
        else:
            function = {
                "Relu": lambda v: larger(v, 0),
                "Abs": lambda v: larger(v, -v),
                "HardTanh": lambda v: -larger(-larger(v, -1), -1),
            }[layer.operator]
            neurons = [function(v) for v in values[layer.sources[0]]]
        values.append(neurons)
    return [z3.Real(f"Y_{j}") == neuron for j, neuron in enumerate(values[-1])]


def is_possible(network, precondition, formula):
    """Whether a formula over `precondition` and `postcondition` is true at some real input."""
    script = export(precondition, Format.SMTLIB).replace(
        "(assert precondition)", f"(assert {formula})"
    )
    solver = z3.Solver()
    solver.from_string(script)
    solver.add(network_facts(network))
    answer = solver.check()
    assert answer != z3.unknown
    return answer == z3.sat


def is_sound(network, precondition):
    return not is_possible(network, precondition, "(and precondition (not postcondition))")


def points_inside(region, start, count, seed=0):
    """A random walk, every other step of which ends next to a face."""
    rng, (rows, bounds), points = np.random.default_rng(seed), region.floats, []
    for _ in range(count // 2):
        target = rng.uniform(region.lower, region.upper)
        speeds = rows @ (target - start)
        reach = ((bounds - rows @ start)[speeds > 0] / speeds[speeds > 0]).min(initial=1)
        points += [start + share * reach * (target - start) for share in (1 - 1e-6, 0.5)]
        start = points[-1]
    return np.array(points)
