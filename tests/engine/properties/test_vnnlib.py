import gzip
import itertools
import random
import tarfile
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.network.graph import Network
from flowcert_engine.network.signature import Head, InputTensor
from flowcert_engine.properties.boxes import inner_bounds, outer_bounds
from flowcert_engine.properties.fit import check_fits
from flowcert_engine.properties.vnnlib import load_property, parse_property
from flowcert_engine.properties.write import to_vnnlib
from flowcert_language.errors import InputError
from tests.engine.networks import dense_network

NAMES = ["X_0", "X_1", "Y_0", "Y_1"]
DECLARED = "".join(f"(declare-const {name} Real)" for name in NAMES) + "\n"
BOXED = DECLARED + "(assert (<= -1 X_0 1)) (assert (<= -1 X_1 1))\n"
POINTS = list(itertools.product([-1, 0, Fraction(1, 2), 2], [-1, 0, 1], [-1, 0, 1], [0, 1]))


def is_unsafe(property, x, y):
    def meets(row):
        left = sum(c * x[i] for i, c in row.inputs.items())
        left += sum(c * y[j] for j, c in row.outputs.items())
        return left < row.bound if row.strict else left <= row.bound

    return any(
        all(
            low <= v <= high for low, v, high in zip(each.box.lower, x, each.box.upper, strict=True)
        )
        and any(all(map(meets, case)) for case in each.cases)
        for each in property.regions
    )


def random_term(rng, depth):
    if depth == 0 or rng.random() < 0.5:
        return rng.choice([*NAMES, "0.0", "1.0", "0.5", "(- 1.0)"])
    a, b = random_term(rng, depth - 1), random_term(rng, depth - 1)
    return rng.choice(
        [f"(+ {a} {b})", f"(- {a} {b} 1.0)", f"(- {a})", f"(* 2.0 {a})", f"(/ {a} 3.0)"]
    )


def random_formula(rng, depth):
    if depth == 0:
        sides = " ".join(random_term(rng, 2) for _ in range(rng.choice([2, 2, 2, 3])))
        return f"({rng.choice(['<=', '<', '>=', '>', '=', 'distinct'])} {sides})"
    a, b = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice([f"(and {a} {b})", f"(or {a} {b} false)", f"(not {a})", f"(=> {a} {b})"])


@pytest.mark.parametrize("seed", range(40))
def test_a_formula_means_what_it_does_in_z3_and_survives_writing(seed):
    import z3

    text = BOXED + f"(assert (or (>= Y_0 9) {random_formula(random.Random(seed), 3)}))"
    formula, property = z3.And(*z3.parse_smt2_string(text)), parse_property(text)
    again = parse_property(to_vnnlib(property, "two\nlines"))
    for point in POINTS:
        values = [
            (z3.Real(name), z3.RealVal(value)) for name, value in zip(NAMES, point, strict=True)
        ]
        expected = z3.is_true(z3.simplify(z3.substitute(formula, *values)))
        assert is_unsafe(property, point[:2], point[2:]) == expected
        assert is_unsafe(again, point[:2], point[2:]) == expected


def test_a_conjunction_inside_a_disjunct():
    text = BOXED + "(assert (or (and (<= Y_0 0) (<= Y_1 Y_0)) (and (>= Y_1 2))))"
    (region,) = parse_property(text).regions
    assert list(map(len, region.cases)) == [2, 1]


def test_two_boxes_with_strict_comparisons():
    boxes = "(or (and (> X_0 0) (<= X_0 1)) (and (>= X_0 2) (<= X_0 3)))"
    text = DECLARED + f"(assert (= X_1 0)) (assert {boxes}) (assert (or (> Y_0 0) (> Y_1 0)))"
    property = parse_property(text)
    assert [each.box.lower[0] for each in property.regions] == [0, 2]
    assert [is_unsafe(property, (x, 0), (1, 0)) for x in (0, 1, 1.5, 2)] == [
        False,
        True,
        False,
        True,
    ]
    assert not is_unsafe(property, (1, 0), (0, 0))


def test_a_constraint_between_inputs_is_a_row():
    (region,) = parse_property(BOXED + "(assert (<= X_0 X_1))").regions
    assert [row.inputs for row in region.cases[0]] == [{0: 1, 1: -1}]


def test_decimals_are_exact_and_round_outward():
    (region,) = parse_property(
        DECLARED + "(assert (<= 1e-1 X_0 .3)) (assert (<= -2. X_1 +2E1))"
    ).regions
    assert (region.box.lower, region.box.upper) == ((Fraction(1, 10), -2), (Fraction(3, 10), 20))
    (below, above), (low, high) = outer_bounds(region.box), inner_bounds(region.box)
    assert below[0] < Fraction(1, 10) < low[0] and high[0] < Fraction(3, 10) < above[0]
    assert below[1] == low[1] == -2


def test_a_file_as_people_save_it(tmp_path):
    clean = "; first\n" + BOXED + "(assert (>= Y_0 -0.5)) ; why\n(check-sat)\n"
    saved = clean.replace("\n", "\r\n").replace(" -", "\N{NO-BREAK SPACE}\N{MINUS SIGN}")
    (path := tmp_path / "p.vnnlib.gz").write_bytes(gzip.compress(saved.encode("utf-8-sig")))
    assert to_vnnlib(load_property(path)) == to_vnnlib(parse_property(clean))


VERSION_2 = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [2,3]) (declare-output Y real []))
""" + "".join(f"(assert (<= 0.0 X[{i // 3}, {i % 3}] {i}.5))" for i in range(6))


def test_version_2_numbers_entries_in_row_major_order():
    property = parse_property(VERSION_2 + "(assert (!= Y X[1,0])) (assert (== Y[] 1.0))")
    (region,) = property.regions
    assert list(region.box.upper) == [i + 0.5 for i in range(6)]
    assert is_unsafe(property, [0] * 6, [1]) and not is_unsafe(property, [0, 0, 0, 1, 0, 0], [1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "declares no inputs"),
        ("a,b\n1,2", r"1:1: .*VNN-LIB file"),
        (BOXED + "(assert ((<= Y_0 1)))", "3:9: .*extra brackets"),
        (BOXED + "(assert (<= (Y_0) 1))", "3:13: .*extra brackets"),
        (BOXED + "(assert (<= Y_0 1)))", "3:20: .*closes nothing"),
        (BOXED + "  (assert (<= Y_0 1", "3:3: .*never closed"),
        (BOXED + "(assert (<= Y_0 1) (<= Y_1 1))", "one formula"),
        (BOXED + "(assert (<= Y_2 1))", "`Y_2` is neither a number nor declared"),
        (BOXED + "(assert (<= Y_0 0,5))", "decimal point"),
        (BOXED + "(assert (<= Y_0 1\N{NO-BREAK SPACE}000))", "`1 000` looks like one number"),
        (BOXED + "(assert (<= Y_0 inf))", "not a real number"),
        (BOXED + "(assert (Y_0 <= 1))", "Start with one of"),
        (BOXED + "(assert (<= (* X_0 Y_0) 1))", "neither linear nor a ball"),
        (BOXED + "(assert (<= (/ X_0 0) 1))", "divides by zero"),
        (BOXED + "(check-sat) (assert false)", "follows `check-sat`"),
        (BOXED + "(push 1)", "`push` is not supported"),
        (BOXED + "(declare-const Z Real)", "not an input or an output"),
        (BOXED + "(declare-const X_2 Int)", "Only real"),
        (BOXED + "(assert (>= X_1 2))", "lower bound of X_1 is above"),
        (DECLARED + "(assert (<= 0 X_0 1)) (assert (<= 0 X_1))", "X_1 has no upper bound"),
        (VERSION_2.replace("X real", "X float32"), "over the reals"),
        (VERSION_2 + "(assert (<= X[0,3] 1.0))", r"outside the shape \[2, 3\]"),
        (VERSION_2.replace("0.0 X[1, 0]", "X[1, 0]"), r"X\[1,0\] has no lower bound"),
        (VERSION_2 + "(declare-network g)", "needs an input and an output"),
        (VERSION_2.replace("2.0", "3.0"), "version is not supported"),
        (VERSION_2.replace("[2,3]", "[99999,99999]"), "limit"),
        (BOXED + "(declare-const X_999999999 Real)", "limit"),
        (BOXED + "(assert (<= Y_0 1e999999999))", "exponent"),
        (BOXED + "(assert (<= Y_0 1e309))", "too large"),
        (BOXED + f"(assert (<= Y_0 {'1' * 5000}))", "limit"),
        (BOXED + f"(assert (<= Y_0 (* {'1e-300 ' * 5000})))", "limit"),
        (BOXED + "(assert " + "(not " * 10_000, "nest past the limit"),
        (BOXED + "(assert (or (<= Y_0 1) (<= Y_1 1)))" * 60, "limit of 100,000 cases"),
        (
            BOXED + "(assert (or (<= Y_0 1) (<= Y_1 1)))" * 12 + "(assert (<= Y_0 Y_1))" * 3000,
            "limit",
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_property(text)


def test_a_comparison_that_is_repeated_keeps_its_sense_in_each_place():
    text = "(assert (or (and (<= Y_0 0) (<= Y_1 0)) (and (not (<= Y_0 0)) (>= Y_1 0) (>= Y_1 0))))"
    (region,) = parse_property(BOXED + text).regions
    for y in itertools.product([-1, 0, 1], repeat=2):
        unsafe = any(all(row.is_met([0, 0], y) for row in case) for case in region.cases)
        assert unsafe == (y[1] <= 0 if y[0] <= 0 else y[1] >= 0)


def test_the_deepest_nesting_allowed_is_read():
    text = BOXED + "(assert " + "(not " * 198 + "(<= Y_0 1)" + ")" * 199
    assert is_unsafe(parse_property(text), (0, 0), (1, 0))


def test_a_tar_inside_gzip_is_named(tmp_path):
    (inner := tmp_path / "p.vnnlib").write_text(BOXED)
    with tarfile.open(path := tmp_path / "p.vnnlib.gz", "w:gz") as archive:
        archive.add(inner, "p.vnnlib")
    with pytest.raises(InputError, match="tar archive"):
        load_property(path)


def test_mangled_text_gives_a_property_or_a_message():
    rng, read = random.Random(0), 0
    pieces = ["(", ")", "()", " ", "[", "]", '"', ";", "-", "and ", "X_0 ", "e", ""]
    for base in (BOXED + "(assert (or (<= (* 2 Y_0) Y_1) (not (> X_0 0))))", VERSION_2):
        for _ in range(1000):
            start = rng.randrange(len(base))
            try:
                parse_property(base[:start] + rng.choice(pieces) + base[start + rng.randrange(9) :])
                read += 1
            except InputError:
                pass
    assert 0 < read < 1000


def test_a_property_must_fit_the_model():
    with pytest.raises(InputError, match="2 inputs and the model has 3"):
        check_fits(parse_property(BOXED), dense_network(0))
    with pytest.raises(InputError, match=r"shape \[2, 3\] and the model's \[1, 3, 2\]"):
        check_fits(parse_property(VERSION_2), Network(dense_network(0, (6, 1)).layers, (1, 3, 2)))


def test_declared_tensors_must_be_laid_out_as_the_models():
    def check(inputs, output):
        declared = [f"(declare-input X{i} real {shape})" for i, shape in enumerate(inputs)]
        text = f"(declare-network f {' '.join(declared)} (declare-output Y real {output}))"
        bounds = [f"(<= 0 X{i}[{j}] 1)" for i, (size,) in enumerate(inputs) for j in range(size)]
        check_fits(parse_property(f"{text} (assert (and {' '.join(bounds)}))"), network)

    floats = np.dtype(np.float32)
    inputs = InputTensor("a", (1, 2), 0, floats), InputTensor("b", (1, 3), 2, floats)
    network = replace(dense_network(0, (5, 6)), inputs=inputs, heads=(Head("y", (1, 2, 3), 0),))
    check([[2], [3]], [2, 3])
    check([[5]], [6])
    with pytest.raises(InputError, match=r"input has shape \[3\] then \[2\]"):
        check([[3], [2]], [2, 3])
    with pytest.raises(InputError, match=r"output has shape \[3, 2\]"):
        check([[2], [3]], [3, 2])


def test_a_competition_property_with_two_boxes(vnncomp):
    property = load_property(vnncomp / "acasxu" / "prop_6.vnnlib")
    assert [len(region.cases) for region in property.regions] == [4, 4]
