import itertools
from dataclasses import replace
from fractions import Fraction as F

import pytest

from flowcert_engine.properties.typed import parse_condition
from flowcert_engine.properties.vocabulary import Vocabulary
from flowcert_language.errors import InputError

UNNAMED = Vocabulary(("X_0", "X_1"), ("",) * 3)
COLUMNS = "bmi", "bmi in 2020", "petal width (cm)", "hours-per-week", "CO₂", "7", "class", "x_1"
NAMED = Vocabulary(COLUMNS, ("",) * 3, ("low risk", ">50K", "2"), probabilities=True)


def rows_of(text, words=UNNAMED):
    clauses = parse_condition(text, words).clauses
    return [[(row.inputs, row.outputs, row.bound, row.strict) for row in each] for each in clauses]


@pytest.mark.parametrize(
    "text",
    [
        "-0.1 < Y_0 <= 7",
        "\N{MINUS SIGN}0.1\N{NO-BREAK SPACE}< Y_0 ≤ 7",
        "\N{LEFT DOUBLE QUOTATION MARK}-1e-1<y0<=7.\N{RIGHT DOUBLE QUOTATION MARK}",
        "Y[0] > -1/10 AND 7 >= Y_0",
        "(Y_0 > -0.1) && (y₀ ⩽ 7)",
        "Y_0 > -0.1, Y_0 <= 7",
        "Y_0 ∈ (-0.1, 7]",
    ],
)
def test_a_range_as_people_type_it(text):
    assert rows_of(text) == [[({}, {0: -1}, F(1, 10), True)], [({}, {0: 1}, 7, False)]]


def test_linear_terms_and_alternatives():
    assert rows_of("2*Y_1 - X_0 + 1 <= 0.5 Y_2 - -3") == [
        [({0: -1}, {1: 2, 2: F(-1, 2)}, 2, False)]
    ]
    either = parse_condition("Y_0 = 1 or Y_1 > Y_2", UNNAMED)
    outputs = ([1, 0, 0], [2, 1, 0], [2, 0, 0], [0, 0, 0])
    assert [either.is_met([0, 0], y) for y in outputs] == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("Y_0 > 0 or Y_1 > 0 and Y_2 > 0", lambda a, b, c: a or (b and c)),
        ("(Y_0 > 0 || Y_1 > 0) and Y_2 > 0", lambda a, b, c: (a or b) and c),
        ("Y_0 > 0 or Y_1 > 0; Y_2 > 0", lambda a, b, c: (a or b) and c),
        ("((Y_0 > 0) & (Y_1 <= 0)) | (Y_2 in [1, 2))", lambda a, b, c: (a and not b) or c),
    ],
)
def test_connectives_and_brackets(text, meaning):
    postcondition = parse_condition(text, UNNAMED)
    for y in itertools.product((0, 1), repeat=3):
        assert postcondition.is_met([0, 0], y) == bool(meaning(*y))


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("BMI <= 3", {0: 1}),
        ("bmi in 2020 - bmi <= 3", {1: 1, 0: -1}),
        ("2 Petal_Width_(cm) <= 3", {2: 2}),
        ("(hours-per-week-bmi) / 2 <= 3", {3: F(1, 2), 0: F(-1, 2)}),
        ("co2 + 'CO₂' <= 3", {4: 2}),
        ('7 * "7" + `class` <= 3', {5: 7, 6: 1}),
        ("x_1 + 2 X[1] <= 3", {7: 1, 1: 2}),
    ],
)
def test_names_may_hold_any_character(text, terms):
    assert rows_of(text, NAMED) == [[(terms, {}, 3, False)]]


def test_a_set_of_values():
    condition = parse_condition("bmi in {4,1, 2} and bmi != 2", NAMED)
    assert [x / 2 for x in range(10) if condition.is_met([x / 2], [])] == [1, 4]


@pytest.mark.parametrize(
    ("text", "winners"),
    [
        ("class = low risk", {0}),
        ("Class == '>50K'", {1}),
        ("class != 2", {0, 1}),
        ("class in {2, low_risk}", {0, 2}),
        ("class = 2 or class=>50K", {1, 2}),
    ],
)
def test_classes_go_by_their_labels(text, winners):
    condition = parse_condition(text, NAMED)
    for y in itertools.permutations(range(3)):
        assert condition.is_met([], y) == (y.index(2) in winners)
    assert not condition.is_met([], [1, 1, 1])


def test_two_classes_on_one_output():
    words = Vocabulary(("a",), ("",), ("no", "yes"), probabilities=True)
    assert rows_of("P(no) > 0.9", words) == [[({}, {0: 1}, F(1, 10), True)]]
    assert rows_of("p(class = yes) <= 0.9", words) == [[({}, {0: 1}, F(9, 10), False)]]
    for each, edge in ((words, 0.5), (replace(words, probabilities=False), 0)):
        condition = parse_condition("class = yes", each)
        assert [condition.is_met([], [edge + d]) for d in (-0.1, 0, 0.1)] == [False, False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(Y_0 > 1", "never closed"),
        ("Y_0 > 1 and", "ends too soon"),
        ("", "ends too soon"),
        ("Y_3 > 0", "Y_0 to Y_2, not Y_3"),
        ("Y_0", "has no <"),
        ("(Y_0 > 1) + 2 > 0", "where a number should"),
        ("Y_0 < 1,5 < Y_1", "has a comma"),
        ("Y_0 * Y_1 < 1", "multiplies two variables"),
        ("Y_0 < 1 000", "`000` cannot stand there"),
        ("Y_0 < 1/0", "divides by zero"),
        ("Y_0 < 1e999999999", "past the limit"),
        (" or ".join(["0 < Y_0 < 1"] * 40), "clauses"),
        ("18 <= bim <= 40", "no name `bim`"),
        ("2 petal widht (cm) > 1", r"Did you mean `petal width \(cm\)`"),
        ("petal > 1", r"Did you mean `petal width \(cm\)`"),
        ("class = low rsik", "Did you mean `low risk`"),
        ("P(unheard) > 0.5", "no class `unheard`. Use `low risk`, `>50K` or `2`"),
        ("class = 2.5", "no class `2.5`"),
        ("X_1 > 0", "a position or the name `x_1`"),
    ],
)
def test_a_bad_condition_names_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_condition(text, NAMED)


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        ("Y_0 > 1", Vocabulary(("a",)), "inputs only"),
        ("class = 1", Vocabulary(("a",)), "inputs only"),
        ("class = 1", UNNAMED, "has no classes"),
        ("P(2) > 0.5", replace(NAMED, probabilities=False), "not probabilities"),
        ("AGE > 1", Vocabulary(("age", "Age")), "more than one name"),
    ],
)
def test_what_a_vocabulary_lacks_is_refused(text, words, cause):
    with pytest.raises(InputError, match=cause):
        parse_condition(text, words)
