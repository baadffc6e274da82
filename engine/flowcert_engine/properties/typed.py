"""Reading a condition as users type it, such as `18 <= bmi <= 40` or `P(benign) > 0.9`."""

import re
from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction
from functools import reduce
from itertools import pairwise, product
from pathlib import Path

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken, v_args
from lark.lexer import PatternRE, TerminalDef

from flowcert_engine.properties import linear
from flowcert_engine.properties.condition import Clauses, Condition
from flowcert_engine.properties.linear import ONE, Linear, at_most
from flowcert_engine.properties.syntax import Malformed, read_number
from flowcert_engine.properties.vocabulary import (
    QUOTES,
    Vocabulary,
    pattern_of,
    plain,
    position_of,
    unknown_name,
)
from flowcert_language.errors import InputError
from flowcert_language.spelling import quote

MOST_CLAUSES = 10_000
EXAMPLE = 'Write linear comparisons, such as "5 < Y_0 < 7" or "X_0 >= 2*X_1 + 0.5".'
NO_CLASSES = "The model has no classes. Compare its outputs, as in Y_0 < 5."

_INDEXED = re.compile(r"[XY]_\d+")
# Where a misspelt name is taken to start and end.
_BETWEEN_NAMES = re.compile(r"[<>=!+*;,&|{}]| - |\b(?:and|or|in)\b|\bp ?\(", re.IGNORECASE)

Phrase = Linear | Clauses


def parse_condition(text: str, vocabulary: Vocabulary, what: str = "condition") -> Condition:
    """`what` stands for the text in messages. Rows speak of the outputs that `vocabulary` has."""
    typed = plain(text)
    if re.fullmatch(rf"([{QUOTES}])[^{QUOTES}]*\1", typed):
        typed = typed[1:-1].strip()
    reader = _Reader(typed, vocabulary)
    try:
        return Condition(_clauses(reader.parser().parse(typed)), typed)
    except UnexpectedInput as error:
        cause = reader.explain(error)
    except Malformed as error:
        cause = str(error)
    raise InputError(
        f"Cannot read {what if what[0] == '-' else 'the ' + what} {text[:200]!r}. {cause}"
    )


@v_args(inline=True)
class _Reader(Transformer[Token, Phrase]):
    """A method for each rule of condition.lark."""

    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self._text, self._words = text, vocabulary
        # A name that only repeats its own index is left to the rule for indices.
        self._names = [
            "" if name == f"{letter}_{k}" else name
            for letter, side in (("X", vocabulary.inputs), ("Y", vocabulary.outputs))
            for k, name in enumerate(side)
        ]

    def parser(self) -> Lark:
        reserved = r"[-+]?[\d.]+(e[-+]?\d+)?|and|or|in" + "|class" * bool(self._words.classes)
        texts = self._words.texts
        named = pattern_of((self._words.inputs[i] for i in texts), reserved)
        patterns = {
            "TEXT": rf"{named}(?= ?(?:[!=]?=|(?i:in) ?\{{))",
            "VALUE": pattern_of(value for values in texts.values() for value in values),
            "NAME": pattern_of(filter(None, self._names), reserved),
            "LABEL": pattern_of(self._words.classes),
        }

        def fill(terminal: TerminalDef) -> None:
            if terminal.name in patterns:
                terminal.pattern = PatternRE(patterns[terminal.name])

        grammar = Path(__file__).with_name("condition.lark").read_text(encoding="utf-8")
        return Lark(grammar, parser="lalr", transformer=self, edit_terminals=fill)

    def listed(self, left: Phrase, separator: Token, right: Phrase) -> Clauses:
        at = separator.start_pos or 0
        if re.fullmatch(r"\d,\d", self._text[at - 1 : at + 2]):
            raise Malformed(None, "A number has a comma. Write it with a decimal point alone.")
        return self.both(left, right)

    def both(self, left: Phrase, right: Phrase) -> Clauses:
        _check_size(len(left) + len(right))
        return _clauses(left) + _clauses(right)

    def either(self, left: Phrase, right: Phrase) -> Clauses:
        _check_size(len(left) * len(right))
        return tuple(a + b for a, b in product(_clauses(left), _clauses(right)))

    def chain(self, *items: Phrase | Token) -> Clauses:
        pairs = zip(pairwise(map(_sum, items[::2])), map(str, items[1::2]), strict=True)
        return tuple(c for (a, b), relation in pairs for c in _compared(a, relation, b))

    def interval(
        self, value: Phrase, opening: Token, low: Phrase, _: Token, high: Phrase, closing: Token
    ) -> Clauses:
        above = at_most(_sum(low), _sum(value), opening == "(")
        return (above,), (at_most(_sum(value), _sum(high), closing == ")"),)

    def one_of(self, value: Phrase, *items: Phrase | Token) -> Clauses:
        numbers = [linear.constant(_sum(each)) for each in items[::2]]
        if None in numbers:
            raise Malformed(None, "A set may hold numbers only, as in {1, 2}.")
        return _one_of(_sum(value), (n for n in numbers if n is not None))

    def class_is(self, relation: Token, label: Token) -> Clauses:
        """A tie for first place meets neither `=` nor `!=`, since runtimes break ties freely."""
        words = self._words
        own = position_of(label, words.classes)
        rivals = [words.score(k) for k in range(len(words.classes)) if k != own]
        if relation == "!=":
            return (tuple(at_most(words.score(own), rival, True) for rival in rivals),)
        return tuple((at_most(rival, words.score(own), True),) for rival in rivals)

    def class_in(self, *items: Token) -> Clauses:
        """Each other class is beaten by one of these."""
        words = self._words
        chosen = sorted({position_of(label, words.classes) for label in items[::2]})
        others = (words.score(k) for k in range(len(words.classes)) if k not in chosen)
        return tuple(tuple(at_most(o, words.score(k), True) for k in chosen) for o in others)

    def text_is(self, name: Token, relation: Token, value: Token) -> Clauses:
        return self._holding(name, [value], relation == "!=")

    def text_in(self, name: Token, *items: Token) -> Clauses:
        return self._holding(name, items[::2], False)

    def _holding(self, name: Token, typed: Sequence[Token], negated: bool) -> Clauses:
        """An input of text holds its value's position."""
        values = self._words.texts[i := position_of(name, self._words.inputs)]
        for each in typed:
            if not re.fullmatch(pattern_of(values), each):
                raise Malformed(None, unknown_name(each.strip(QUOTES), "value", values))
        x: Linear = {(False, i): ONE}
        places = [Fraction(position_of(each, values)) for each in typed]
        return _compared(x, "!=", {None: places[0]}) if negated else _one_of(x, places)

    def add(self, left: Phrase, sign: str, right: Phrase) -> Linear:
        linear.add_to(total := _sum(left), _sum(right), sign == "-")
        return total

    def signed(self, sign: Token, value: Phrase) -> Linear:
        return self.add({}, sign, value)

    def multiply(self, *factors: Phrase) -> Linear:
        return reduce(linear.multiply, map(_sum, factors))

    def divide(self, left: Phrase, right: Phrase) -> Linear:
        return linear.divide(_sum(left), _sum(right))

    def bracketed(self, _opening: Token, inner: Phrase, _closing: Token) -> Phrase:
        return inner

    def number(self, word: Token) -> Linear:
        value = read_number(word, None)
        assert value is not None
        return {None: value}

    def named(self, word: Token) -> Linear:
        place, inputs = position_of(word, self._names), len(self._words.inputs)
        if _INDEXED.fullmatch(word) and self._names[place] != word:
            raise Malformed(
                None,
                f"{quote(word)} could be a position or the name {quote(self._names[place])}. "
                f"Write that name as it is spelt, or {word[0]}[{word[2:]}].",
            )
        if values := self._words.texts.get(place):
            raise Malformed(
                None,
                f"{quote(word)} holds text, which has no order. Write it as in "
                f"{quote(f'{word} = {values[0]}')}, or with != or in {{...}}.",
            )
        return {(False, place) if place < inputs else (True, place - inputs): ONE}

    def indexed(self, word: Token) -> Linear:
        letter, index = word[0].upper(), int(word[1:].strip("_[]"))
        size = len(self._words.inputs if letter == "X" else self._words.outputs)
        if not size:
            raise Malformed(None, f"{quote(word)} is an output. Speak of inputs only here.")
        if index >= size:
            raise Malformed(
                None, f"The model has {letter}_0 to {letter}_{size - 1}, not {letter}_{index}."
            )
        return {(letter == "Y", index): ONE}

    def probability(self, label: Token, _closing: Token) -> Linear:
        if not self._words.probabilities:
            raise Malformed(
                None, "The model gives scores, not probabilities. Use `class = ...`, or Y_j."
            )
        return self._words.score(position_of(label, self._words.classes))

    def explain(self, error: UnexpectedInput) -> str:
        text, at = self._text, error.pos_in_stream or 0
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            unpaired = text.count("(") > text.count(")")
            return "A bracket is never closed." if unpaired else f"It ends too soon. {EXAMPLE}"
        cuts = [0, *(end for cut in _BETWEEN_NAMES.finditer(text) for end in cut.span()), len(text)]
        phrase = text[max(c for c in cuts if c <= at) : min(c for c in cuts if c > at)]
        phrase = phrase.rstrip(" )" if phrase.count(")") > phrase.count("(") else " ")
        expected: Collection[str] = getattr(error, "expected", None) or getattr(
            error, "allowed", ()
        )
        if "VALUE" in expected:
            values = dict.fromkeys(x for each in self._words.texts.values() for x in each)
            return unknown_name(phrase.strip(f" {QUOTES}"), "value", list(values))
        if "LABEL" in expected:
            if self._words.classes:
                return unknown_name(phrase.strip(f" {QUOTES}"), "class", self._words.classes)
            if self._words.outputs:
                return self._words.no_class or NO_CLASSES
            return "A class is an output. Speak of inputs only here."
        if not text[at].isalpha():
            return f"{quote(text[at:])} cannot stand there. {EXAMPLE}"
        names = [*filter(None, self._names), "X_0", *["Y_0"] * bool(self._words.outputs)]
        names += ["class"] * bool(self._words.classes)
        return unknown_name(re.sub(r"^[-(\s]*([\d.]+ )?", "", phrase).strip(QUOTES), "name", names)


def _compared(left: Linear, relation: str, right: Linear) -> Clauses:
    if relation == "!=":
        return ((at_most(left, right, True), at_most(right, left, True)),)
    below = () if relation[0] == ">" else ((at_most(left, right, relation == "<"),),)
    above = () if relation[0] == "<" else ((at_most(right, left, relation == ">"),),)
    return below + above


def _one_of(x: Linear, numbers: Iterable[Fraction]) -> Clauses:
    """It lies between the least and the greatest, and in no gap between two."""
    ends: list[Linear] = [{None: n} for n in sorted(set(numbers))]
    gaps = ((at_most(x, a, False), at_most(b, x, False)) for a, b in pairwise(ends))
    return (at_most(ends[0], x, False),), (at_most(x, ends[-1], False),), *gaps


def _sum(phrase: object) -> Linear:
    if not isinstance(phrase, dict):
        raise Malformed(None, "A comparison stands where a number should. Check the brackets.")
    return phrase


def _clauses(phrase: object) -> Clauses:
    if not isinstance(phrase, tuple):
        raise Malformed(None, f"A part has no <, <=, =, >= or >. {EXAMPLE}")
    return phrase


def _check_size(clauses: int) -> None:
    if clauses > MOST_CLAUSES:
        raise Malformed(None, f"It expands to more than {MOST_CLAUSES:,} clauses. Simplify it.")
