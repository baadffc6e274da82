"""`--monotone`, `--ignore` and `--same-as`, as relations between two runs on a region."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import permutations, product
from typing import Any

from flowcert_engine.data.amounts import Amount, amount, input_number
from flowcert_engine.data.domain import Domain, read_domain, statement_of
from flowcert_engine.data.terms import Pairing, Run, Statement, Terms
from flowcert_engine.network.graph import Network
from flowcert_engine.network.signature import Final, Head
from flowcert_engine.properties.classes import class_head, class_heads, heads_of, other_label, wins
from flowcert_engine.properties.condition import Clauses
from flowcert_engine.properties.implied import has_no_input
from flowcert_engine.properties.property import Box, Origin, Property, Region, Row
from flowcert_engine.properties.relation import Relation, summed
from flowcert_engine.properties.typed import parse_condition
from flowcert_engine.properties.vocabulary import folded, plain
from flowcert_language.errors import InputError
from flowcert_language.spelling import listing, quote

MOST_PAIRS = 2**17
ONE, ZERO = Fraction(1), Fraction(0)
TWO_RUNS = ("first run", "second run")
OTHER_CLASSES = "The two models have other classes, or have them in another order."

Sum = Mapping[int, Fraction]
Asked = tuple[Relation, Pairing]


def read_relations(terms: Terms, networks: Sequence[Network], titles: Sequence[str]) -> list[Asked]:
    """One for each input of `--monotone`, and else just one. `networks` has any second model."""
    domain = read_domain(terms, networks[0])
    statement = statement_of(terms, domain, None, networks[0])
    regions = tuple(replace(each, cases=_on_inputs(each.cases)) for each in domain.regions)
    domain = replace(domain, regions=regions)
    tolerance = None if terms.tolerance is None else amount("--tolerance", terms.tolerance)
    asker = _Asker(networks, domain, statement, terms.head, tolerance)
    if terms.monotone:
        return [asker.monotone(*each) for each in _directions(terms.monotone)]
    return [asker.ignoring(terms.ignore) if terms.ignore else asker.same_as(titles)]


def _on_inputs(cases: Clauses) -> Clauses:
    """Of a property file, only the region counts."""
    return tuple(dict.fromkeys(tuple(row for row in case if not row.outputs) for case in cases))


def _directions(texts: Sequence[str]) -> Iterator[tuple[str, int, str | None]]:
    for text in (part for each in texts for part in re.split(r"(?<=:[-+]) ?,", plain(each))):
        if not (match := re.fullmatch(r"(.+?): ?([-+]) ?(?::(.+))?", text)):
            raise InputError(
                f"--monotone has {quote(text)}. Write NAME:+ if the output must never fall as "
                "that input rises, or NAME:- for the reverse."
            )
        yield match[1], 1 if match[2] == "+" else -1, match[3] and match[3].strip()


class _Asker:
    def __init__(
        self,
        networks: Sequence[Network],
        domain: Domain,
        statement: Statement,
        head: str | None,
        tolerance: Amount | None,
    ) -> None:
        self._first, self._second = networks[0], networks[-1]
        self._domain, self._statement, self._head, self._tolerance = (
            domain,
            statement,
            head,
            tolerance,
        )
        self._size = self._first.output_size

    def monotone(self, name: str, sign: int, output: str | None) -> Asked:
        i = input_number(name, self._statement.inputs)
        if i in self._statement.texts:
            raise InputError(f"{quote(name)} holds text, which has no order. Use --ignore for it.")
        output = output or self._only_output(name)
        terms = {j: sign * c for j, c in self._linear(output).items()}
        scores = None if self._tolerance else _in_order_with(terms, self._first)
        case = self._falls(terms)
        if scores is not None:
            case = (replace(self._falls(scores)[0], origin=Origin(case[0])),)
        relation = self._moving([i], (case,), on_scores=scores is not None, ordered=True)
        moves = (
            ("fall" if sign > 0 else "rise")
            + "{}"
            + (f" by more than {self._tolerance}" if self._tolerance else "")
        )
        rises = f"as {self._statement.inputs[i]} rises"
        claims = (
            f"{output} never {moves.format('s')} {rises}",
            f"{output} can {moves.format('')} {rises}",
        )
        return relation, self._pairing(*claims, TWO_RUNS)

    def ignoring(self, texts: Sequence[str]) -> Asked:
        names = self._statement.inputs
        typed = (part for text in texts for part in ([text] if text in names else text.split(",")))
        moved = sorted({input_number(each, names) for each in typed})
        cases, what = self._differing()
        relation = self._moving(moved, cases, on_scores=not self._tolerance, ordered=False)
        subject = f"changing only {' or '.join(names[i] for i in moved)}"
        return relation, self._pairing(
            f"{subject} never changes {what}", f"{subject} can change {what}", TWO_RUNS
        )

    def same_as(self, titles: Sequence[str]) -> Asked:
        _check_alike(self._first, self._second, titles)
        if self._tolerance:
            _check_outputs_match(self._first, self._second, titles)
        cases, what = self._differing()
        regions = tuple(
            replace(region, cases=tuple((*own, *case) for own in region.cases for case in cases))
            for region in self._domain.regions
        )
        inputs = tuple(range(self._first.input_size))
        property = Property(len(inputs), 2 * self._size, regions)
        both = " and ".join(titles)
        claims = f"{both} never differ in {what}", f"{both} can differ in {what}"
        return Relation(property, (inputs, inputs), (0, 1), not self._tolerance), self._pairing(
            *claims, titles
        )

    def _pairing(self, holds: str, broken: str, titles: Sequence[str]) -> Pairing:
        stated = self._statement
        runs = tuple(Run(title, stated.inputs, stated.outputs) for title in titles)
        return Pairing(runs, holds, broken, stated)

    def _only_output(self, name: str) -> str:
        """A binary classifier speaks for its second class, as its single score does."""
        heads = [class_head(self._first, self._head)] if self._head else heads_of(self._first)
        head, outputs = heads[0], self._statement.outputs
        is_binary = head.size == 2 and head.final in (
            Final.SIGMOID,
            Final.SOFTMAX,
            Final.LOG_SOFTMAX,
        )
        if len(heads) == 1 and (head.size == 1 or is_binary):
            return outputs[head.outputs[-1]]
        example = outputs[head.start] if outputs[head.start].startswith("P(") else f"Y_{head.start}"
        raise InputError(
            f"The model has {self._size} outputs. Say which is meant, as in "
            f'--monotone "{name}:+:{example}".'
        )

    def _linear(self, text: str) -> Sum:
        """An output by the name that reports give it, a class, or a sum of outputs."""
        spellings = {folded(x) for x in (text, f"P({text})", f"score({text})")}
        named = [j for j, name in enumerate(self._statement.outputs) if folded(name) in spellings]
        if len(named) == 1:
            return {named[0]: ONE}
        rows = parse_condition(f"{text} <= 0", self._domain.vocabulary, "--monotone").rows
        if len(rows) != 1 or rows[0].inputs or not rows[0].outputs:
            raise InputError(f"--monotone has {quote(text)}. Name an output, or a sum of outputs.")
        return rows[0].outputs

    def _later(self, terms: Sum) -> dict[int, Fraction]:
        return {j + self._size: c for j, c in terms.items()}

    def _falls(self, terms: Sum) -> tuple[Row, ...]:
        """The sum is less in the second run by more than the tolerance. A share is of |first|."""
        limit = self._tolerance or Amount(ZERO)
        scales, bound = (
            ((1 - limit.size, 1 + limit.size), ZERO) if limit.relative else ((ONE,), -limit.size)
        )
        earlier = ({j: -scale * c for j, c in terms.items() if scale} for scale in scales)
        return tuple(Row({}, self._later(terms) | each, bound, strict=True) for each in earlier)

    def _differing(self) -> tuple[Clauses, str]:
        if self._tolerance:
            outputs = (
                class_head(self._first, self._head).outputs if self._head else range(self._size)
            )
            cases = tuple(self._falls({j: sign}) for j in outputs for sign in (ONE, -ONE))
            what = self._statement.outputs[outputs[0]] if len(outputs) == 1 else "an output"
            return cases, f"{what} by more than {self._tolerance}"
        if not self._head and not class_heads(self._first):
            raise InputError(
                other_label(self._first)
                or "The model gives a number, not a class. Say how far it may move, "
                "as in --tolerance 5."
            )
        first, second = (class_head(each, self._head) for each in (self._first, self._second))
        if _differ(first.labels, second.labels) or first.size != second.size:
            raise InputError(OTHER_CLASSES)
        second = replace(second, start=second.start + self._size)
        pairs = permutations(range(len(first.classes)), 2)
        return tuple(_other_class(first, second, a, b) for a, b in pairs), "the class"

    def _moving(
        self, moved: Sequence[int], cases: Clauses, on_scores: bool, ordered: bool
    ) -> Relation:
        """The second run has variables of its own for the `moved` inputs."""
        size, parts = self._first.input_size, self._domain.regions
        places = [size + moved.index(i) if i in moved else i for i in range(size)]
        names = listing(self._statement.inputs[i] for i in moved)
        if any(x.box.ball and not x.box.ball.weights.keys().isdisjoint(moved) for x in parts):
            raise InputError(f"The region's ball limits {names}. Give a range in its place.")
        if len(parts) ** 2 > MOST_PAIRS:
            raise InputError(
                f"The region has more than {MOST_PAIRS:,} pairs of parts. Simplify --where."
            )
        order = (Row({moved[0]: ONE, size: -ONE}, {}, ZERO),) * ordered
        symmetric = not ordered and not (self._tolerance and self._tolerance.relative)
        regions = []
        for (k, first), (other, second) in product(enumerate(parts), repeat=2):
            if (k <= other or not symmetric) and (
                box := _both(first.box, second.box, moved, ordered)
            ):
                later = [
                    [replace(x, inputs=summed(x.inputs, places)) for x in own]
                    for own in second.cases
                ]
                own = tuple((*order, *a, *b, *c) for a, b, c in product(first.cases, later, cases))
                regions.append(Region(box, own))
        if not (found := tuple(each for each in regions if not has_no_input(each))):
            raise InputError(
                f"No two inputs of the region differ in {names} alone, so any model would pass. "
                "Widen the region."
            )
        property = Property(size + len(moved), 2 * self._size, found)
        return Relation(property, (tuple(range(size)), tuple(places)), (0, 0), on_scores)


def _both(first: Box, second: Box, moved: Sequence[int], ordered: bool) -> Box | None:
    """None unless the boxes have two points that differ in the moved inputs alone."""
    differs = (
        first.lower[i] < second.upper[i] or (not ordered and second.lower[i] < first.upper[i])
        for i in moved
    )
    if not any(differs):
        return None
    lower, upper = list(first.lower), list(first.upper)
    for i in set(range(len(lower))).difference(moved):
        lower[i], upper[i] = max(lower[i], second.lower[i]), min(upper[i], second.upper[i])
        if lower[i] > upper[i]:
            return None
    return Box(
        (*lower, *(second.lower[i] for i in moved)),
        (*upper, *(second.upper[i] for i in moved)),
        ball=first.ball,
    )


def _in_order_with(terms: Sum, network: Network) -> Sum | None:
    """A sum of scores that rises exactly where this sum of outputs does, if there is one."""
    final = (x for x in network.heads if x.is_softmax or x.final is Final.SIGMOID)
    heads = [head for head in final if not terms.keys().isdisjoint(head.outputs)]
    if not heads or (len(terms) == 1 and not heads[0].is_softmax):
        return terms
    if len(terms) > 1 or heads[0].size != 2:
        return None
    ((own, factor),) = terms.items()
    return {j: factor if j == own else -factor for j in heads[0].outputs}


def _other_class(first: Head, second: Head, a: int, b: int) -> tuple[Row, ...]:
    """The first run gives class a and the second b. Of classes that tie, ArgMax takes one end.

    The leading row follows from the others, and is the one that a bound on the difference refutes.
    """
    rows = []
    for head, winner in ((first, a), (second, b)):
        pairs = zip(wins(replace(head, final=Final.NONE), winner), wins(head, winner), strict=True)
        for rival, pair in enumerate(pairs):
            on_scores, stated = (
                replace(row, strict=(rival < winner) != head.ties_last) for row in pair
            )
            rows.append(replace(on_scores, origin=Origin(stated)))
    (early, one), (late, other) = first.margin(b, a), second.margin(a, b)
    apart = Row({}, early | late, ZERO, (b < a) != first.ties_last or (a < b) != second.ties_last)
    return (replace(apart, origin=Origin(replace(apart, bound=-one - other))), *rows)


def _differ(one: object, other: object) -> bool:
    """Where both are known."""
    return one is not None and other is not None and one != other


def _check_outputs_match(first: Network, second: Network, titles: Sequence[str]) -> None:
    """A tolerance compares outputs by position, so a name or a class must keep its place."""
    for one, other in product(heads_of(first), heads_of(second)):
        if one.name == other.name and one.outputs != other.outputs:
            raise InputError(
                f"{' and '.join(titles)} have the output {quote(one.name)} in different places. "
                "Export both with the same outputs, in one order."
            )
        if one.start == other.start and _differ(one.labels, other.labels):
            raise InputError(OTHER_CLASSES)


def _check_alike(first: Network, second: Network, titles: Sequence[str]) -> None:
    facts: dict[str, Callable[[Network], Any]] = {
        "number of inputs": lambda x: x.input_size,
        "number of outputs": lambda x: x.output_size,
        "inputs' names": lambda x: x.input_names,
        "inputs' categories": lambda x: dict(x.categories),
        "inputs' shape": lambda x: [n for n in x.input_shape if n != 1],
    }
    for name, fact in facts.items():
        one, other = fact(first), fact(second)
        is_flat = name == "inputs' shape" and min(len(one), len(other)) <= 1
        if _differ(one, other) and not is_flat:
            raise InputError(
                f"{' and '.join(titles)} differ in their {name}: {str(one)[:200]} and "
                f"{str(other)[:200]}. --same-as compares models that take and give the same."
            )
