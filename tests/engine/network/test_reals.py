"""Constant arithmetic against fractions."""

import operator
from fractions import Fraction

import numpy as np
import pytest

from flowcert_engine.network.reals import Irrational, from_fractions, reals
from flowcert_engine.network.weights import apply_term, dense_term
from flowcert_engine.numerics.rationals import round_down, round_up, to_fractions

OPERATIONS = [operator.add, operator.sub, operator.mul, operator.truediv]


def awkward(rng, shape, exponents):
    """Short and long significands, at sizes that cancel, absorb and underflow."""
    whole = rng.choice([-3, -1, 1, 2, 5], shape)
    return np.ldexp(
        np.where(rng.random(shape) < 0.5, whole, rng.normal(size=shape)),
        rng.choice(exponents, shape),
    )


def encloses(numbers, truth):
    return (np.abs(truth - to_fractions(numbers.value)) <= to_fractions(numbers.slack)).all()


@pytest.mark.parametrize("first", OPERATIONS)
@pytest.mark.parametrize("second", OPERATIONS)
def test_two_operations_enclose_the_true_value(first, second):
    rng = np.random.default_rng(0)
    a, b, c, d = (awkward(rng, 150, [-200, -60, 0, 0, 1, 60, 200]) for _ in range(4))
    usable = first(c, d) != 0
    a, b, c, d = (each[usable] for each in (a, b, c, d))
    result = second(first(reals(a), reals(b)), first(reals(c), reals(d)))
    a, b, c, d = map(to_fractions, (a, b, c, d))
    truth = second(first(a, b), first(c, d))
    assert encloses(result, truth)
    assert (result.exact() == truth).all()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_radius_appears_just_where_an_operation_rounds(operation):
    rng = np.random.default_rng(1)
    a, b = (awkward(rng, 500, [-60, 0, 1, 60]) for _ in range(2))
    result = operation(reals(a), reals(b))
    rounded = operation(to_fractions(a), to_fractions(b)) != to_fractions(result.value)
    assert rounded.any() and not rounded.all()
    assert ((result.slack > 0) == rounded).all()


def test_a_product_that_spans_several_blocks():
    rng = np.random.default_rng(3)
    matrix, factors = awkward(rng, (3, 9000), [0]), awkward(rng, (3, 1), [0])
    product = reals(matrix) * (reals(factors) / reals(3))
    assert encloses(product, to_fractions(matrix) * to_fractions(factors) / 3)


def test_underflow_is_covered():
    rng = np.random.default_rng(2)
    a, b = awkward(rng, 300, [-1070, -1030, -540]), awkward(rng, 300, [-540, -500, -3, 0])
    a[a == 0] = 5e-324
    exact_a, exact_b = to_fractions(a), to_fractions(b)
    tiny = reals(a) * reals(b)
    assert encloses(tiny, exact_a * exact_b)
    assert encloses(tiny / reals(b), exact_a)
    assert encloses(reals(a) / (reals(1) / reals(b)), exact_a * exact_b)


def test_square_roots_are_enclosed_and_have_no_fraction():
    root = (reals([2.0, 1e-300, 7.0]) / reals(3)).sqrt()
    squares = to_fractions([2.0, 1e-300, 7.0]) / 3
    value, radius = to_fractions(root.value), to_fractions(root.radius)
    assert (((value - radius) ** 2 <= squares) & (squares <= (value + radius) ** 2)).all()
    with pytest.raises(Irrational):
        root.exact()
    assert reals(6.25).sqrt().equals(2.5)


@pytest.mark.parametrize("seed", range(5))
def test_matrix_times_vector(seed):
    rng = np.random.default_rng(seed)
    matrix, x = awkward(rng, (6, 9), [-60, 0, 60]), awkward(rng, 9, [-540, 0, 60])
    truth = to_fractions(matrix) @ to_fractions(x)
    assert encloses(apply_term(dense_term(0, reals(matrix)), reals(x)), truth)
    assert encloses(
        apply_term(dense_term(0, reals(matrix) / reals(3)), reals(x) / reals(7)), truth / 21
    )
    assert apply_term(dense_term(0, reals([[0.5, -3]])), reals([4, 0.25])).equals(1.25)


@pytest.mark.parametrize("value", ["1/10", "-1/3", "1/4", "0", "1e-400", "-1e-400"])
def test_rounding_a_fraction_gives_its_neighbours(value):
    value = Fraction(value)
    below, above = round_down(value), round_up(value)
    assert below <= value <= above
    assert above == (below if below == value else np.nextafter(below, np.inf))
    assert encloses(from_fractions([value]), value)


def test_rounding_past_the_largest_float():
    assert (round_down(Fraction(10**400)), round_up(Fraction(10**400))) == (
        np.finfo(float).max,
        np.inf,
    )
