"""From an asserted formula to a disjunction of cases, each a conjunction of linear rows."""

import math
import re
from collections.abc import Sequence
from itertools import chain, combinations, pairwise, product

from flowcert_engine.properties.linear import ONE, Linear, add_to, at_most, divide, multiply
from flowcert_engine.properties.property import Row
from flowcert_engine.properties.syntax import Form, Malformed, quoted, read_number
from flowcert_engine.properties.variables import Variables

MOST_CASES = 100_000
MOST_ROWS = 10_000_000  # Over all the cases made on the way.

Cases = list[tuple[Row, ...]]

NEVER = Row({}, {}, -ONE)
OPPOSITE = {"<=": ">", "<": ">=", ">=": "<", ">": "<=", "=": "!=", "!=": "="}
SPELLINGS = {"==": "=", "distinct": "!=", "≤": "<=", "≥": ">=", "≠": "!="}


class Formulas:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._rows = 0
        # A file of many boxes repeats a few bounds millions of times, so each is read once.
        self._compared: dict[tuple[object, ...], Cases] = {}

    def cases(self, item: Form | str, around: Form, negated: bool = False) -> Cases:
        if item in ("true", "false"):
            return [()] if (item == "true") != negated else [(NEVER,)]
        if isinstance(item, str):
            raise Malformed(around, f"Expected a comparison, and found {quoted(item)}. {EXAMPLE}")
        head, operands = operator_of(item), item[1:]
        head = SPELLINGS.get(head, head)
        if head in OPPOSITE and len(operands) >= 2:
            if len(operands) > 2 or Form in map(type, operands):
                return self._comparison(item, head, negated)
            if (key := (head, negated, *operands)) not in self._compared:
                self._compared[key] = self._comparison(item, head, negated)
            return self._compared[key]
        if head == "not" and len(operands) == 1:
            return self.cases(operands[0], item, not negated)
        if head not in ("and", "or", "=>") or len(operands) < (2 if head == "=>" else 1):
            raise Malformed(
                item, _misuse(head, len(operands), {"and", "or", "not", "=>", *OPPOSITE})
            )
        premises = len(operands) - 1 if head == "=>" else 0
        parts = [
            self.cases(each, item, negated != (i < premises)) for i, each in enumerate(operands)
        ]
        return self.all_of(parts, item) if (head == "and") != negated else self._any_of(parts, item)

    def all_of(self, parts: Sequence[Cases], form: Form | None) -> Cases:
        if len(parts) == 1:
            return parts[0]
        count = 1
        for part in parts:
            count *= len(part)
            _check_cases(count, form)
        sizes = (count // len(part) * max(sum(map(len, part)), len(part)) for part in parts)
        self.spend(sum(sizes), form)
        return [tuple(chain.from_iterable(choice)) for choice in product(*parts)]

    def _any_of(self, parts: Sequence[Cases], form: Form) -> Cases:
        _check_cases(sum(map(len, parts)), form)
        return list(chain.from_iterable(parts))

    def spend(self, rows: int, form: Form | None) -> None:
        self._rows += rows
        if self._rows > MOST_ROWS:
            raise Malformed(
                form,
                f"Multiplied out, the property passes the limit of {MOST_ROWS:,} comparisons. "
                "Split it into several files.",
            )

    def _comparison(self, form: Form, relation: str, negated: bool) -> Cases:
        sides = [self.linear(each, form) for each in form[1:]]
        if len(sides) > 2:
            _check_whole_numbers(form)
        if relation == "!=":
            _check_cases(math.comb(len(sides), 2), form)
            self.spend(len(sides) * sum(map(len, sides)), form)
        pairs = combinations(sides, 2) if relation == "!=" else pairwise(sides)
        parts = [
            _compare(OPPOSITE[relation] if negated else relation, *pair, form) for pair in pairs
        ]
        return self._any_of(parts, form) if negated else self.all_of(parts, form)

    def linear(self, item: Form | str, around: Form) -> Linear:
        if isinstance(item, str):
            if variable := self._variables.find(item, around):
                return {variable: ONE}
            if (number := read_number(item, around)) is None:
                raise Malformed(around, _unknown_word(item))
            return {None: number}
        head = operator_of(item)
        if head not in ("+", "-", "*", "/") or len(item) < (3 if head == "/" else 2):
            raise Malformed(item, _misuse(head, len(item) - 1, {"+", "-", "*", "/"}))
        total, *rest = (self.linear(each, item) for each in item[1:])
        if head == "-" and not rest:
            total, rest = {}, [total]
        for operand in rest:
            if head in "+-":
                add_to(total, operand, head == "-", item)
            else:
                total = (
                    multiply(total, operand, item) if head == "*" else divide(total, operand, item)
                )
                self.spend(len(total), item)
        return total


EXAMPLE = "Write it as in `(<= X_0 0.5)`."


def operator_of(form: Form) -> str:
    if not form:
        raise Malformed(form, "These brackets are empty. Remove them.")
    if isinstance(form[0], Form):
        raise Malformed(form, "Expected an operator after this bracket. Remove the extra brackets.")
    return form[0]


def _misuse(head: str, operands: int, known: set[str]) -> str:
    if head in known:
        return f"`{head}` cannot take {operands} operand{'' if operands == 1 else 's'}. {EXAMPLE}"
    if not operands:
        return f"{quoted(head)} stands alone in brackets. Remove the extra brackets."
    return f"{quoted(head)} is not supported here. Start with one of: {' '.join(sorted(known))}"


def _unknown_word(word: str) -> str:
    if re.fullmatch(r"[-+]?\d[\d.]*,[\d,.eE+-]+", word):
        return f"{quoted(word)} has a comma. Write numbers with a decimal point and nothing else."
    if word.lower().lstrip("+-") in ("inf", "infinity", "nan"):
        return f"{quoted(word)} is not a real number. Give a finite one."
    return f"{quoted(word)} is neither a number nor declared. Declare it first, or check it."


def _check_whole_numbers(chain: Form) -> None:
    """As a chain, `(<= Y_0 1 000)` would be false everywhere, and the property would hold."""
    for pair in pairwise(chain[1:]):
        text = " ".join(each for each in pair if isinstance(each, str))
        if re.fullmatch(r"[-+]?\d{1,3} \d{3}(\.\d*)?", text):
            raise Malformed(
                chain, f"{quoted(text)} looks like one number. Write it without the space."
            )


def _check_cases(count: int, form: Form | None) -> None:
    if count > MOST_CASES:
        raise Malformed(
            form,
            f"Multiplied out, the property passes the limit of {MOST_CASES:,} cases. "
            "Split it into several files.",
        )


def _compare(relation: str, left: Linear, right: Linear, form: Form) -> Cases:
    if relation == "=":
        return [(at_most(left, right, False, form), at_most(right, left, False, form))]
    if relation == "!=":
        return [(at_most(left, right, True, form),), (at_most(right, left, True, form),)]
    small, large = (left, right) if relation[0] == "<" else (right, left)
    return [(at_most(small, large, len(relation) == 1, form),)]
