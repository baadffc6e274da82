from fractions import Fraction as F
from functools import cache
from itertools import product
from random import Random

import pytest

from flowcert_language.checker.analysis import load_program
from flowcert_language.errors import ProgramError
from flowcert_language.interpreter.network import Assignment, Network
from flowcert_language.interpreter.run import run
from flowcert_language.library import bundled_names, certifier_path
from flowcert_language.operators import OPERATORS
from flowcert_language.soundness.roles import shape_roles
from flowcert_language.types import ListType
from tests.language.interpreter.snippets import BOX, program_of

RULES = """transformer t {
    Affine -> (affine(prev, curr).map(least), affine(prev, curr).map(most));
    Relu -> (max(prev[l], 0), max(prev[u], 0));
}"""


def dense(source, *rows):
    """Each row holds weights, then the bias."""
    places = tuple((source, i) for i in range(len(rows[0]) - 1))
    return tuple(
        Assignment("Affine", (places,), tuple(map(F, row[:-1])), F(row[-1])) for row in rows
    )


def relu(source, size):
    return tuple(Assignment("Relu", (((source, i),),)) for i in range(size))


@cache
def bundled(name):
    program = load_program(certifier_path(name).read_text())
    return program, shape_roles(program)


def bounds(name, network, lower, upper):
    program, roles = bundled(name)
    return run(program, network, list(map(F, lower)), list(map(F, upper)), roles).bounds


# relu(x + y) + relu(x - y) on [-1, 1]^2, whose true range is [0, 2].
DIAMOND = Network((dense(0, (1, 1, 0), (1, -1, 0)), relu(1, 2), dense(2, (1, 1, 0))), 2)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("interval", (0, 4)),
        ("deeppoly", (0, 3)),
        ("deepz", (-1, 3)),
        ("hybrid", (-1, 3)),
        ("product", (0, 3)),
    ],
)
def test_a_network_worked_by_hand(name, expected):
    assert bounds(name, DIAMOND, [-1, -1], [1, 1])[-1] == [expected]


def test_linear_programs_see_what_intervals_miss():
    absolute = Network((dense(0, (1, 0), (-1, 0)), relu(1, 2), dense(2, (1, 1, 0))), 1)
    assert bounds("interval", absolute, [-1], [1])[-1] == [(0, 2)]
    assert bounds("refine", absolute, [-1], [1])[-1] == [(0, 1)]


def test_the_depth_limit_forgets_early_layers():
    copies = tuple(dense(k, (1, 0, 0), (0, 1, 0)) for k in range(1, 5))
    network = Network((dense(0, (1, 0), (1, 0)), *copies, dense(5, (1, -1, 0))), 1)
    assert bounds("deeppoly", network, [0], [1])[-1] == [(0, 0)]
    assert bounds("shallow", network, [0], [1])[-1] == [(-1, 1)]


def random_node(random, operator, source):
    def places(kind):
        return tuple((source, random.randrange(2)) for _ in range(1 + isinstance(kind, ListType)))

    operands = tuple(places(kind) for _, kind in OPERATORS[operator].operands)
    slope, *curve = (F(random.randint(-4, 4), 2) for _ in range(5))
    return Assignment(operator, operands, slope=slope, curve=tuple(curve))


@pytest.mark.parametrize("name", bundled_names())
def test_bundled_bounds_hold_the_true_values(name):
    random, rules = Random(0), bundled(name)[0].flows[0].transformer.rules
    for operator in {rule.operator.name: None for rule in rules if rule.operator.name != "Affine"}:
        layers = []
        for k in (0, 2):
            layers.append(dense(k, *([random.randint(-3, 3) for _ in range(3)] for _ in range(2))))
            layers.append(tuple(random_node(random, operator, k + 1) for _ in range(2)))
        network = Network((*layers, dense(4, (1, -2, 1))), 2)
        found = bounds(name, network, [-1, 0], [1, 2])
        for point in product((F(-1), F(1, 3), F(1)), (F(0), F(1, 2), F(2))):
            for values, intervals in zip(network.values(point), found, strict=True):
                for value, (low, high) in zip(values, intervals, strict=True):
                    assert float(value - low) > -1e-20 < float(high - value), operator


def test_a_backward_flow_solves_each_equation_for_its_input():
    # The second flow vouches for a tighter output, and the third carries that back.
    text = f"""{BOX}{RULES}
    func floor(PolyExp e) = e.map(least);
    transformer cut {{ Affine -> (curr[last_layer] == 1 ? 3.5 : curr[l], curr[u]); }}
    transformer back {{
        rev_Affine -> (max(curr[l], max(curr[equations].map_list(floor))), curr[u]);
        rev_Relu -> (prev[l] > 0 ? prev[l] : curr[l], curr[u]);
    }}
    flow(forward, 0, false, t); flow(forward, 0, false, cut); flow(backward, 0, false, back);"""
    found = run(load_program(text), DIAMOND, [F(-1)] * 2, [F(1)] * 2).bounds
    assert found[1] == found[2] == [(F(3, 2), 2)] * 2
    assert found[0][0] == (F(1, 2), 1)


def test_a_stop_leaves_what_follows_without_bounds():
    program = load_program(f"{BOX}{RULES} flow(forward, 0, n[layer] == 2, t);")
    outcome = run(program, DIAMOND, [F(-1)] * 2, [F(1)] * 2)
    assert outcome.bounds[1] == [(-2, 2)] * 2
    assert outcome.lower == outcome.upper == [None]


@pytest.mark.parametrize(
    ("rules", "message"),
    [("Relu -> (0, 1)", "no rule for `Affine`"), ("rev_Relu -> (0, 1)", "forward flow")],
)
def test_a_certifier_that_cannot_run_says_why(rules, message):
    with pytest.raises(ProgramError, match=message):
        run(program_of(BOX, rules), DIAMOND, [F(0)] * 2, [F(1)] * 2)
