"""Balls of inputs: from VNN-LIB's sums of squares or of magnitudes, and as floats."""

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache

import numpy as np

from flowcert_engine.numerics.balls import FloatBall
from flowcert_engine.numerics.rationals import round_up
from flowcert_engine.properties.formulas import Formulas
from flowcert_engine.properties.linear import ONE, ZERO, Linear, add_to, constant
from flowcert_engine.properties.property import Ball, Row
from flowcert_engine.properties.syntax import Form, Malformed, in_range

NOT_A_BALL = (
    "This is neither linear nor a ball. Bound from above a sum of squares, such as "
    "`(* (- X_0 0.5) (- X_0 0.5))`, or a sum of `(abs (- X_0 0.5))`, each of one input."
)


def float_ball(ball: Ball, size: int) -> FloatBall:
    """It encloses the ball."""
    centre, radii = np.zeros(size), np.full(size, np.inf)
    radius_at = cache(lambda weight: _radius(ball, weight))
    for i, weight in ball.weights.items():
        centre[i], radii[i] = ball.centre[i], radius_at(weight)
    return FloatBall(centre, np.spacing(np.abs(centre)), radii, ball.power)


def enclosing_rows(ball: Ball) -> list[Row]:
    """The bounds on each input that follow from it."""
    return [
        Row(
            {i: sign},
            {},
            sign * ball.centre[i] + Fraction(_radius(ball, weight)) * bool(ball.bound),
        )
        for i, weight in ball.weights.items()
        for sign in (ONE, -ONE)
    ]


def _radius(ball: Ball, weight: Fraction) -> float:
    """At least the true one, and above 0."""
    limit = ball.bound / weight
    radius = max(round_up(limit), 2.0**-400)
    if ball.power == 2:
        radius = math.sqrt(radius)
        while Fraction(radius) ** 2 < limit:
            radius = math.nextafter(radius, math.inf)
    return radius


def read_ball(form: Form | str, formulas: Formulas) -> Ball | None:
    """The ball that a comparison states, or None if it has no square or magnitude."""
    if isinstance(form, str) or len(form) != 3 or form[0] not in ("<=", "<", ">=", ">"):
        return None
    total = _Sum(formulas, form)
    if not any(map(total.is_curved, form[1:])):
        return None
    small, large = form[1:] if form[0] in ("<=", "<") else form[:0:-1]
    total.add(small, ONE)
    total.add(large, -ONE)
    return total.ball(strict=len(form[0]) == 1)


class _Sum:
    """linear + sum of squares[i] * X_i^2 + sum of weight * |X_i - centre| over `magnitudes`."""

    def __init__(self, formulas: Formulas, form: Form) -> None:
        self._formulas, self._form = formulas, form
        self.linear: Linear = {}
        self.squares: dict[int, Fraction] = {}
        self.magnitudes: dict[int, tuple[Fraction, Fraction]] = {}

    def is_curved(self, item: Form | str) -> bool:
        if isinstance(item, str) or not item:
            return False
        if item[0] == "abs" or any(map(self.is_curved, item[1:])):
            return True
        return item[0] == "*" and sum(constant(x) is None for x in self._linears(item[1:])) > 1

    def add(self, item: Form | str, factor: Fraction) -> None:
        """Adds factor * item."""
        if isinstance(item, str) or not self.is_curved(item):
            self._add_linear(self._formulas.linear(item, self._form), factor)
        elif item[0] in ("+", "-"):
            for k, part in enumerate(item[1:]):
                negated = item[0] == "-" and (k > 0 or len(item) == 2)
                self.add(part, -factor if negated else factor)
        elif item[0] == "*":
            self._add_product(item[1:], factor)
        elif item[0] == "/" and len(item) == 3 and (by := constant(*self._linears(item[2:]))):
            self.add(item[1], in_range(factor / by, self._form))
        elif item[0] == "abs" and len(item) == 2:
            i, slope, shift = self._of_one_input(*self._linears(item[1:]))
            if i in self.magnitudes:
                raise Malformed(self._form, NOT_A_BALL)
            self.magnitudes[i] = factor * abs(slope), -shift / slope
        else:
            raise Malformed(self._form, NOT_A_BALL)

    def _add_product(self, items: list[Form | str], factor: Fraction) -> None:
        curved = [item for item in items if self.is_curved(item)]
        varying = []
        for linear in self._linears([item for item in items if item not in curved]):
            if (value := constant(linear)) is None:
                varying.append(self._of_one_input(linear))
            else:
                factor = in_range(factor * value, self._form)
        if len(curved) == 1 and not varying:
            self.add(curved[0], factor)
        elif not curved and len(varying) == 2 and varying[0][0] == varying[1][0]:
            (i, a, b), (_, c, d) = varying
            self.squares[i] = in_range(self.squares.get(i, ZERO) + factor * a * c, self._form)
            self._add_linear({(False, i): a * d + b * c, None: b * d}, factor)
        else:
            raise Malformed(self._form, NOT_A_BALL)

    def _add_linear(self, linear: Linear, factor: Fraction) -> None:
        add_to(self.linear, {key: factor * x for key, x in linear.items()}, False, self._form)

    def _linears(self, items: list[Form | str]) -> Iterator[Linear]:
        return (self._formulas.linear(item, self._form) for item in items)

    def _of_one_input(self, linear: Linear) -> tuple[int, Fraction, Fraction]:
        """i, a and b of a * X_i + b."""
        read = [key for key, value in linear.items() if key and value]
        if len(read) != 1 or read[0][0]:
            raise Malformed(self._form, NOT_A_BALL)
        return read[0][1], linear[read[0]], linear.get(None, ZERO)

    def ball(self, strict: bool) -> Ball:
        """Where the sum is at most 0. Each square is completed with its input's linear term."""
        rest, terms = dict(self.linear), dict(self.magnitudes)
        bound = -rest.pop(None, ZERO)
        for i, weight in self.squares.items():
            centre = -rest.pop((False, i), ZERO) / (2 * weight) if weight else ZERO
            terms[i], bound = (weight, centre), bound + weight * centre**2
        weights, centres = ({i: term[k] for i, term in terms.items()} for k in (0, 1))
        if any(rest.values()) or min(weights.values()) <= 0 or (self.squares and self.magnitudes):
            raise Malformed(self._form, NOT_A_BALL)
        if bound < 0 or (strict and not bound):
            raise Malformed(self._form, "No input is in this ball, so any model would pass.")
        for i, weight in weights.items():
            in_range(bound / weight, self._form)
            in_range(centres[i], self._form)
        return Ball(centres, weights, bound, 2 if self.squares else 1, strict)
