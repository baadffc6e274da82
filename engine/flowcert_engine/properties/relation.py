"""A property of several runs, of one model or of several."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from flowcert_engine.properties.property import Box, Property, Region, Row
from flowcert_language.errors import InputError


@dataclass(frozen=True, eq=False)
class Relation:
    """Run r gives the variables `places[r]` to the model `models[r]`.

    The property's inputs are those variables, and its outputs are the runs', one after another.
    If `on_scores`, they are taken before a final Sigmoid or Softmax.
    """

    property: Property
    places: tuple[tuple[int, ...], ...]
    models: tuple[int, ...]
    on_scores: bool = False


def relation_of(property: Property) -> Relation:
    """From VNN-LIB. Inputs that every case sets equal become one variable."""
    cases = [case for region in property.regions for case in region.cases]
    groups = {i: {i} for i in range(property.input_size)}
    for i, j in set.intersection(*map(equal_pairs, cases)) if cases else ():
        merged = groups[i] | groups[j]
        groups.update(dict.fromkeys(merged, merged))
    firsts = {first: k for k, first in enumerate(sorted({min(each) for each in groups.values()}))}
    variables = [firsts[min(groups[i])] for i in groups]
    regions = tuple(_on_variables(region, variables) for region in property.regions)
    runs, places, start = property.networks, [], 0
    for run in runs:
        places.append(tuple(variables[start : (start := start + run.input_size)]))
    files = [run.name for run in runs if run.equal_to is None]
    models = tuple(files.index(run.equal_to or run.name) for run in runs)
    return Relation(Property(len(firsts), property.output_size, regions), tuple(places), models)


def gap_of(row: Row) -> tuple[int, int, Fraction] | None:
    """(i, j, c) for a row that says X_i - X_j <= c."""
    if row.outputs or len(row.inputs) != 2 or sum(row.inputs.values()) != 0:
        return None
    (j, _), (i, factor) = sorted(row.inputs.items(), key=lambda term: term[1])
    return (i, j, row.bound / factor) if factor else None


def ties_inputs(property: Property) -> bool:
    """Whether it bounds the difference of two inputs, as a property of two copies does."""
    return any(gap_of(row) for each in property.regions for case in each.cases for row in case)


def equal_pairs(case: Sequence[Row]) -> set[tuple[int, int]]:
    ordered = {gap[:2] for gap in map(gap_of, case) if gap and gap[2] == 0}
    return {(i, j) for i, j in ordered if i < j and (j, i) in ordered}


def summed(terms: Mapping[int, Fraction], places: Sequence[int]) -> dict[int, Fraction]:
    """With `places[k]` for each k, and without what then cancels."""
    total: defaultdict[int, Fraction] = defaultdict(Fraction)
    for k, factor in terms.items():
        total[places[k]] += factor
    return {k: factor for k, factor in total.items() if factor}


def _on_variables(region: Region, variables: Sequence[int]) -> Region:
    def ends(side: Iterable[Fraction], tightest: object) -> tuple[Fraction, ...]:
        ordered = sorted(zip(side, variables, strict=True), reverse=tightest is min)
        found = {variable: end for end, variable in ordered}
        return tuple(found[k] for k in range(len(found)))

    if ball := region.box.ball:
        centre = {variables[i]: value for i, value in ball.centre.items()}
        if len(centre) < len(ball.centre):
            raise InputError("The ball has two inputs that are set equal. Name one of them in it.")
        ball = replace(ball, centre=centre, weights=summed(ball.weights, variables))
    rows = {id(row): row for case in region.cases for row in case}
    moved = {key: replace(x, inputs=summed(x.inputs, variables)) for key, x in rows.items()}
    kept = {key: x for key, x in moved.items() if x.inputs or x.outputs or not x.is_met([], [])}
    cases = tuple(tuple(kept[id(x)] for x in case if id(x) in kept) for case in region.cases)
    return Region(Box(ends(region.box.lower, max), ends(region.box.upper, min), ball=ball), cases)
