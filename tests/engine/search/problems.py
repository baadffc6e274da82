"""Small problems, and their true verdicts from an encoding that shares nothing with the search."""

from fractions import Fraction
from functools import cache, reduce

import numpy as np
import z3

from flowcert_engine.certifier import load_certifier
from flowcert_engine.network.graph import Affine
from flowcert_engine.properties.property import Box, Property, Region
from flowcert_engine.properties.vnnlib import parse_property
from flowcert_engine.search.proofs import prove_certifier
from flowcert_engine.search.verifier import Verifier
from tests.engine.networks import write_dense

IDENTITY = ([[1]], [0])

INTERVALS = """
def Shape as (Float l, Float u) {[curr[l] <= curr, curr <= curr[u]]};
func least(Neuron n, Float c) = c >= 0 ? c * n[l] : c * n[u];
func most(Neuron n, Float c) = c >= 0 ? c * n[u] : c * n[l];
func sum_of(Neuron List xs, Neuron y) = xs.dot(y[weight]) + y[bias];
transformer box {
    Affine -> (sum_of(prev, curr).map(least), sum_of(prev, curr).map(most));
    Relu -> (max(prev[l], 0), max(prev[u], 0));
}
flow(forward, n[layer], true, box);
"""


@cache
def bundled(name):
    certifier = load_certifier(name)
    rules = [rule for rule in certifier.program.rules if rule.operator.name in ("Affine", "Relu")]
    return certifier, prove_certifier(certifier, rules)


def verifier_of(model, name="deeppoly"):
    certifier, proofs = bundled(name)
    return Verifier.for_model(certifier, model, proofs)


def dense_verifier(folder, *parameters, name="deeppoly", **options):
    return verifier_of(write_dense(folder / "model.onnx", *parameters, **options), name)


def property_of(ranges, *asserts, outputs=1):
    lines = [f"(declare-const X_{i} Real)" for i in range(len(ranges))]
    lines += [f"(declare-const Y_{j} Real)" for j in range(outputs)]
    for i, (low, high) in enumerate(ranges):
        lines += [f"(assert (>= X_{i} {low}))", f"(assert (<= X_{i} {high}))"]
    return parse_property("\n".join(lines + [f"(assert {each})" for each in asserts]))


def region_property(lower, upper, outputs, *cases):
    box = Box(tuple(map(Fraction, lower)), tuple(map(Fraction, upper)))
    return Property(len(lower), outputs, (Region(box, tuple(map(tuple, cases))),))


def larger(a, b):
    return z3.If(a > b, a, b)


PIECEWISE = {
    "Relu": lambda x: larger(x, 0),
    "LeakyRelu": lambda x: larger(x, x / 8),
    "Abs": lambda x: larger(x, -x),
    "HardTanh": lambda x: -larger(-larger(x, -1), -1),
    "Neuron_add": lambda x, y: x + y,
    "Neuron_max": larger,
    "Neuron_min": lambda x, y: -larger(-x, -y),
}


def encode(network, box):
    """A piecewise-linear network in Z3: its inputs, its outputs and the box's constraints."""
    values = [z3.RealVector("x", network.input_size)]
    for layer in network.layers[1:]:
        if isinstance(layer, Affine):
            total = np.array([z3.RealVal(Fraction(b)) for b in layer.bias])
            for term in layer.terms:
                for (i, j), weight in np.ndenumerate(term.weights.to_dense()):
                    if weight:
                        total[i] += z3.RealVal(Fraction(weight)) * values[term.source][j]
            values.append(total)
        elif layer.operator == "Maxpool":
            values.append([reduce(larger, values[layer.source][each]) for each in layer.windows])
        else:
            operands = (values[source] for source in layer.sources)
            values.append(np.array(list(map(PIECEWISE[layer.operator], *operands))))
    ends = zip(values[0], box.lower, box.upper, strict=True)
    inside = [z3.And(x >= z3.RealVal(low), x <= z3.RealVal(high)) for x, low, high in ends]
    return values[0], values[-1], inside


def is_violated(network, property):
    def holds(row, x, y):
        terms = [z3.RealVal(c) * x[i] for i, c in row.inputs.items()]
        left = z3.Sum(terms + [z3.RealVal(c) * y[j] for j, c in row.outputs.items()])
        return left < z3.RealVal(row.bound) if row.strict else left <= z3.RealVal(row.bound)

    def reaches(region):
        x, y, inside = encode(network, region.box)
        unsafe = z3.Or([z3.And([holds(row, x, y) for row in case]) for case in region.cases])
        return z3.Solver().check(*inside, unsafe) == z3.sat

    return any(map(reaches, property.regions))


def least_output(network, box, output=0, sign=1):
    """The exact minimum of the first output."""
    _, y, inside = encode(network, box)
    optimizer = z3.Optimize()
    optimizer.add(inside)
    goal = optimizer.minimize(sign * y[output])
    assert optimizer.check() == z3.sat
    return Fraction(goal.value().as_string())
