"""A region and a property in the user's terms: a table's ranges, `--where` and `--post`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from flowcert_engine.data.categories import encoded_categories, enumerated, split_by_category
from flowcert_engine.data.columns import Columns
from flowcert_engine.data.schema import Schema
from flowcert_engine.data.tables import Table, read_table
from flowcert_engine.data.terms import Statement, Terms
from flowcert_engine.network.graph import Network
from flowcert_engine.network.signature import Final
from flowcert_engine.properties.classes import heads_of, vocabulary_of
from flowcert_engine.properties.condition import Clauses, Condition, conjunction
from flowcert_engine.properties.fit import check_fits
from flowcert_engine.properties.implied import has_no_input
from flowcert_engine.properties.narrowing import Part, narrowed
from flowcert_engine.properties.property import Box, Property, Region
from flowcert_engine.properties.typed import parse_condition
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.properties.vocabulary import Vocabulary, plain
from flowcert_engine.properties.write import to_vnnlib
from flowcert_language.errors import InputError
from flowcert_language.spelling import listing, quote


@dataclass(frozen=True, eq=False)
class Domain:
    """Each region's cases hold what its box cannot express, and whatever a property file states.

    An input with `categories` takes those values alone. `values` has those of every categorical
    input, even where there are too many combinations to give each a region.
    """

    regions: tuple[Region, ...]
    vocabulary: Vocabulary
    categories: dict[int, tuple[int, ...]]
    columns: Columns | None = None
    where: str = ""
    condition: Condition = field(default_factory=lambda: conjunction([]))
    values: dict[int, tuple[int, ...]] = field(default_factory=dict)


def read_property(
    terms: Terms, network: Network, needs_post: bool = True
) -> tuple[Property, Statement | None]:
    """A property file that stands alone has no statement."""
    if terms.property is not None and not terms.is_typed():
        return load_property(terms.property), None
    domain = read_domain(terms, network)
    is_asked = terms.post or (needs_post and terms.property is None)
    post = read_postcondition(terms, domain) if is_asked else None
    return property_on(domain, post, network), statement_of(terms, domain, post, network)


def statement_of(
    terms: Terms, domain: Domain, post: Condition | None, network: Network
) -> Statement:
    words = domain.vocabulary
    outputs = [name or f"Y_{j}" for j, name in enumerate(words.outputs)]
    for head in heads_of(network):
        if (
            words.classes
            and head.start == words.first_class
            and head.final is not Final.LOG_SOFTMAX
        ):
            for j, label in zip(head.outputs, words.classes[-head.size :], strict=True):
                outputs[j] = f"{'P' if words.probabilities else 'score'}({label})"
    source = terms.property or terms.domain
    title = source.name if isinstance(source, Path) else "the table"
    parts = [f"in the ranges of {title}"] * (source is not None)
    parts += [f"with {domain.where}"] * bool(domain.where)
    texts = {i: x for i, x in network.categories.items() if isinstance(x[0], str)}
    categories = {words.inputs[i]: texts.get(i, values) for i, values in domain.categories.items()}
    text = post.text if post else ""
    return Statement(
        " ".join(parts), text, words.inputs, tuple(outputs), texts, categories, domain.columns
    )


def property_text(property: Property, statement: Statement | None) -> str:
    """As VNN-LIB, under a comment that says what it asks and what each variable stands for."""
    lines = []
    if statement:
        breaking = f" that breaks {statement.post}" if statement.post else ""
        lines.append(f"The asserts describe an input {statement.region}{breaking}.")
        for letter, names in (("X", statement.inputs), ("Y", statement.outputs)):
            lines += [f"{letter}_{k} is {x}" for k, x in enumerate(names) if x != f"{letter}_{k}"]
    return to_vnnlib(property, "\n".join(lines))


def read_domain(terms: Terms, network: Network) -> Domain:
    """It is never empty or unbounded."""
    if terms.property is not None and terms.domain is not None:
        raise InputError("PROPERTY and --domain each give the region. Leave out one of them.")
    if terms.label_column and terms.domain is None:
        raise InputError("--label-column is about a table, and there is none. Add --domain FILE.")
    schema, table = Schema.of(network, terms.names), None
    if terms.domain is not None:
        table = read_table(terms.domain, schema, terms.label_column, labelled=False)
    words = vocabulary_of(network, table.names if table else schema.names, terms.head)
    if table and table.columns and table.columns.label and not (words.classes or words.no_class):
        words = _with_target(words, table.columns.label)
    inputs = replace(words, outputs=(), classes=())
    where = conjunction([parse_condition(text, inputs, "--where") for text in terms.where])
    if table:
        _require_encoded(table, network, where, words.inputs)
    categories = (table.categories() if table else {}) | encoded_categories(network)
    starts = _starts(terms, network, table)
    regions, taken = [], dict(categories)
    for start, cases in starts:
        for box, rows in narrowed(start, where.clauses, words.inputs):
            own = tuple((*rows, *case) for case in cases)
            regions += [Region(each, own) for each in split_by_category(box, categories)]
            taken = {i: taken[i] for i in taken.keys() & enumerated(box, categories).keys()}
    if not (found := tuple(region for region in regions if not has_no_input(region))):
        raise _empty(where, [start for start, _ in starts], words.inputs, categories)
    text = " and ".join(map(plain, terms.where))
    columns = table.columns if table else None
    return Domain(found, words, dict(sorted(taken.items())), columns, text, where, categories)


def read_postcondition(terms: Terms, domain: Domain) -> Condition:
    if any(row.outputs for region in domain.regions for case in region.cases for row in case):
        raise InputError(
            f"{terms.property} and --post each say what the outputs must meet. Leave out one."
        )
    if not terms.post:
        raise InputError('Nothing says what must hold. Add --post, as in --post "Y_0 < 300".')
    return conjunction([parse_condition(x, domain.vocabulary, "postcondition") for x in terms.post])


def property_on(domain: Domain, post: Condition | None, network: Network) -> Property:
    """Unsafe where the postcondition fails. Without one, the regions' cases stand as they are."""
    unsafe = post.unsafe_cases() if post else ((),)
    regions = tuple(
        replace(region, cases=tuple((*own, *case) for own in region.cases for case in unsafe))
        for region in domain.regions
    )
    return Property(network.input_size, network.output_size, regions)


def _starts(terms: Terms, network: Network, table: Table | None) -> list[tuple[Part, Clauses]]:
    if terms.property is not None:
        check_fits(stated := load_property(terms.property), network)
        return [(Part.of(region.box), region.cases) for region in stated.regions]
    if table is None:
        values = encoded_categories(network).items()
        lower, upper = ({i: Fraction(end(x)) for i, x in values} for end in (min, max))
        return [(Part(lower, upper), ((),))]
    ends = table.inputs.min(axis=0), table.inputs.max(axis=0)
    return [(Part.of(Box(*(tuple(map(table.exact, side)) for side in ends))), ((),))]


def _with_target(words: Vocabulary, title: str) -> Vocabulary:
    """A regressor's one output also goes by the name of its column."""
    is_name = len(words.outputs) == 1 and not re.fullmatch(r"column \d+", title)
    return replace(words, outputs=(title,)) if is_name else words


def _require_encoded(
    table: Table, network: Network, where: Condition, names: Sequence[str]
) -> None:
    """A region that left out one of the table's own rows would not be the table's."""
    for i, values in encoded_categories(network).items():
        for row in np.flatnonzero(~np.isin(table.inputs[:, i], values)).tolist():
            if where.is_met(table.exact_row(row), []):
                raise InputError(
                    f"The table has {names[i]} = {table.inputs[row, i]:g}, which is not among the "
                    f"values that the model encodes: {listing(map(str, values[:12]))}. "
                    "Remove such rows, or rule them out with --where."
                )


def _empty(
    where: Condition,
    starts: Sequence[Part],
    names: Sequence[str],
    categories: dict[int, tuple[int, ...]],
) -> InputError:
    """With the ranges of the inputs that the condition speaks of."""
    facts = []
    for i in sorted({i for row in where.rows for i in row.inputs})[:6]:
        if i in categories:
            facts.append(f"{quote(names[i])} is one of {', '.join(map(str, categories[i]))}")
        elif i in starts[0].lower:
            low, high = min(x.lower[i] for x in starts), max(x.upper[i] for x in starts)
            facts.append(f"{quote(names[i])} runs from {float(low):g} to {float(high):g}")
    return InputError(
        f"No input meets {where.text!r}{', where ' * bool(facts)}{' and '.join(facts)}, "
        "so any model would pass. Check --where."
    )
