"""Writes a state's values as a certifier's author would."""

from collections.abc import Iterator
from decimal import MAX_EMAX, MIN_EMIN, Context
from fractions import Fraction
from itertools import count, groupby

from flowcert_language.interpreter import values as v
from flowcert_language.interpreter.curves import CURVE_TERMS
from flowcert_language.interpreter.reals import Irrational, Real, enclosure, is_zero
from flowcert_language.interpreter.state import State
from flowcert_language.interpreter.values import Neuron, Value, Variable

SIMPLE = 10**4
LONGEST_RUN = 3
EXACT_DIGITS, ROUNDED_DIGITS, MOST_DIGITS = 15, 6, 24


def show_number(x: Real, digits: int = ROUNDED_DIGITS) -> str:
    """A simple fraction, a short decimal, or failing those `~` and the leading digits."""
    if isinstance(x, Fraction):
        if x.denominator < SIMPLE and abs(x.numerator) < SIMPLE**3:
            return str(x)
        low, high = enclosure(x, EXACT_DIGITS)
        if low == high:
            return f"{low.normalize():g}"
    rounded = Context(digits, Emin=MIN_EMIN, Emax=MAX_EMAX)
    return f"~{rounded.plus(enclosure(x, 120)[1]):g}"


def show_apart(left: Real, right: Real) -> tuple[str, str]:
    """Two numbers, with enough digits to tell which is greater."""
    digits = ROUNDED_DIGITS
    if not is_zero(left - right):
        size, gap = (enclosure(each, 120)[1].adjusted() for each in (left, left - right))
        digits = min(max(digits, size - gap + 2), MOST_DIGITS)
    return show_number(left, digits), show_number(right, digits)


class Notation:
    """Operands keep their names. Then come neurons n1, stored symbols e1 and fresh ones eps1."""

    def __init__(self, state: State) -> None:
        self._names: dict[Variable, str] = {state.curr: "curr"}
        self._serials = {prefix: count(1) for prefix in ("n", "e", "eps")}
        self._aliases: list[tuple[str, str]] = []
        for name, operand in state.operands.items():
            places = enumerate(operand) if isinstance(operand, tuple) else [(None, operand)]
            for position, neuron in places:
                label = name if position is None else f"{name}[{position}]"
                if self._names.setdefault(neuron, label) != label:
                    self._aliases.append((label, self._names[neuron]))
        for each in state.variables():
            self.name(each)

    def aliases(self) -> Iterator[tuple[str, str]]:
        """The operands that repeat a neuron. Those that repeat one in a row share a line."""
        for name, run in groupby(self._aliases, key=lambda pair: pair[1]):
            labels = [label for label, _ in run]
            if len(labels) > LONGEST_RUN:
                labels = [f"{labels[0]}, ..., {labels[-1]}"]
            yield from ((label, name) for label in labels)

    def name(self, variable: Variable) -> str:
        if variable not in self._names:
            fresh = variable.value is None
            prefix = "n" if isinstance(variable, Neuron) else "eps" if fresh else "e"
            self._names[variable] = f"{prefix}{next(self._serials[prefix])}"
        return self._names[variable]

    def show(self, value: Value) -> str:
        match value:
            case bool():
                return str(value).lower()
            case Fraction() | Irrational():
                return show_number(value)
            case v.Infinite():
                return "infinity" if value.sign > 0 else "-infinity"
            case tuple():
                return f"[{', '.join(map(self.show, value))}]"
            case v.Comparison():
                return f"{self.show(value.left)} {value.symbol} {self.show(value.right)}"
            case v.Compound():
                parts = [f"({self.show(each)})" for each in value.parts]
                return f"!{parts[0]}" if len(parts) == 1 else f" {value.connective} ".join(parts)
        return self._sum(v.linear(value))

    def curve(self, factors: tuple[Value, ...]) -> str:
        """The function that stands for `f` in an `Elementwise` rule."""
        pairs = ((self.show(each), term) for each, term in zip(factors, CURVE_TERMS, strict=True))
        terms = [
            {"1": "", "-1": "-"}.get(text, f"{text} * ") + term if term else text
            for text, term in pairs
            if text != "0"
        ]
        return " + ".join(terms).replace("+ -", "- ") or "0"

    def _sum(self, form: v.Linear) -> str:
        terms = [self._term(*each) for each in form.terms.items()]
        if not terms or form.constant != 0:
            terms.append(show_number(form.constant))
        return " + ".join(terms).replace("+ -", "- ").replace("+ ~-", "- ~")

    def _term(self, variable: Variable, factor: Real) -> str:
        text = show_number(factor)
        return {"1": "", "-1": "-"}.get(text, f"{text} * ") + self.name(variable)
