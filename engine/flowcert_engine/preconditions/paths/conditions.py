"""A path and a postcondition as rows over the inputs, rounded both ways."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.exact import Irrational
from flowcert_engine.network.forms import ExactForms, Forms
from flowcert_engine.network.graph import Affine, Network
from flowcert_engine.network.path import ActivationPath, trace_exact_path, trace_path
from flowcert_engine.numerics.rounding import add_down, add_up
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import Extent, extent_of
from flowcert_engine.preconditions.regions.redundancy import cuts_box
from flowcert_engine.properties.condition import Condition
from flowcert_engine.search.wording import describe_case
from flowcert_language.errors import InputError

# Up to this many products a path is worked out exactly and rounded once, so that a row which
# floats can hold is never moved.
CHEAP_PRODUCTS = 300_000
MOST_EXACT_PRODUCTS = 10**9
POSTCONDITION = "postcondition"


@dataclass(frozen=True, eq=False)
class Conditions:
    """Rows that imply the true ones (`inner`), and rows that those imply (`outer`), on the box."""

    inner: Polytope
    outer: Polytope

    def __len__(self) -> int:
        return len(self.inner)

    def __and__(self, other: "Conditions") -> "Conditions":
        return Conditions(self.inner & other.inner, self.outer & other.outer)

    def __invert__(self) -> "Conditions":
        return Conditions(~self.outer, ~self.inner)

    def take(self, rows: Indices | Mask | slice | list[int]) -> "Conditions":
        return Conditions(self.inner.take(rows), self.outer.take(rows))

    def within(self, lower: Floats, upper: Floats) -> "Conditions":
        return Conditions(self.inner.within(lower, upper), self.outer.within(lower, upper))

    def cutting(self) -> "Conditions":
        return self.take(cuts_box(self.inner))


@dataclass(frozen=True, eq=False)
class PathConditions:
    """`guards` follow the rows of `path`, and `clauses` those of the postcondition.

    `needs_box` tells that a coefficient was rounded, so that the rows mean nothing off the box.
    """

    path: ActivationPath[Any]
    guards: Conditions
    clauses: tuple[Conditions, ...]
    needs_box: bool


class Part(NamedTuple):
    """A convex part of a path, on all of which the postcondition is met or on all broken."""

    conditions: Conditions
    extent: Extent
    point: Floats | None
    safe: bool


def products(network: Network) -> int:
    """About how many multiplications a path takes."""
    terms = [
        (t, layer.size)
        for layer in network.layers
        if isinstance(layer, Affine)
        for t in layer.terms
    ]
    neurons = sum(layer.size for layer in network.layers)
    weights = sum(size * term.weights.fan_in for term, size in terms if term.source)
    return (weights + 8 * neurons) * (network.input_size + 1)


def path_conditions(
    network: Network,
    x: Floats,
    postcondition: Condition,
    box: tuple[Floats, Floats],
    exact: bool = False,
    forced: Mapping[int, Indices] | None = None,
) -> PathConditions:
    magnitude = np.maximum(-box[0], box[1])
    path = _trace(network, x, magnitude, exact, forced)
    rows = [row for clause in postcondition.clauses for row in clause]
    weights = np.zeros((len(rows), network.output_size), object)
    added = np.zeros((len(rows), network.input_size + 1), object)
    for k, row in enumerate(rows):
        weights[k, list(row.outputs)] = list(row.outputs.values())
        added[k, [*row.inputs, -1]] = [*row.inputs.values(), -row.bound]
    guards, demands = path.guards, path.output.combined(weights, added)
    if isinstance(guards, ExactForms) and not exact:
        guards, demands = guards.rounded(magnitude), demands.rounded(magnitude)
    places = zip(path.layers.tolist(), path.neurons.tolist(), path.states, strict=True)
    neurons = [f"{network.layers[layer].name}[{i}] {state}" for layer, i, state in places]
    origins = [f"{POSTCONDITION} {describe_case([row])}" for row in rows]
    demanded = _conditions(demands, np.array([row.strict for row in rows], bool), origins, box)
    spans = pairwise(accumulate(map(len, postcondition.clauses), initial=0))
    return PathConditions(
        path,
        _conditions(guards, path.strict, neurons, box),
        tuple(demanded.take(slice(*span)) for span in spans),
        not exact and any(forms.errors[:, 0].any() for forms in (guards, demands)),
    )


def _trace(
    network: Network,
    x: Floats,
    magnitude: Floats,
    exact: bool,
    forced: Mapping[int, Indices] | None,
) -> ActivationPath[Any]:
    cost = products(network)
    if exact and cost > MOST_EXACT_PRODUCTS:
        raise InputError(
            f"A path of this model takes about {cost:,} products, past the limit of "
            f"{MOST_EXACT_PRODUCTS:,} for fractions. Leave out --exact: rounding goes inward."
        )
    if exact or cost <= CHEAP_PRODUCTS:
        try:
            path = trace_exact_path(network, x, forced)
            if all(forms.fits_floats() for forms in (path.guards, path.output)):
                return path
            problem = "its coefficients pass the range of float64"
        except Irrational:
            problem = "a weight is irrational"
        if exact:
            raise InputError(
                f"Cannot work in fractions on this model: {problem}. Leave out --exact."
            )
    return trace_path(network, x, magnitude, forced)


def _conditions(
    forms: Forms | ExactForms, strict: Mask, origins: list[str], box: tuple[Floats, Floats]
) -> Conditions:
    matrix, names = forms.matrix, np.array(origins, object)
    coefficients, bounds = matrix[:, :-1], 0 - matrix[:, -1]
    if isinstance(forms, ExactForms):
        rows = Polytope(*box, coefficients, bounds, strict, names)
        return Conditions(rows, rows)
    moved = add_down(bounds, -forms.error) + 0.0, add_up(bounds, forms.error)
    return Conditions(*(Polytope(*box, coefficients, each, strict, names) for each in moved))


def parts_of(
    path: Conditions,
    clauses: Sequence[Conditions],
    hint: Floats,
    deadline: float | None,
    broken: bool = False,
) -> Iterator[Part]:
    """The disjoint parts of a path that meet the clauses and, if `broken`, the others too.

    Part i of a clause has its row i true and its earlier rows false. The rows that are truest at
    `hint` go first, so a hint that meets the postcondition is in the first part.
    """
    open_clauses = [_truest_first(each, hint) for each in clauses if cuts_box(each.inner).all()]
    if not broken:
        for clause in open_clauses:
            path = path & clause if len(clause) == 1 else path
        open_clauses = [clause for clause in open_clauses if len(clause) != 1]
    stack = [(path, 0, True)]
    while stack:
        conditions, done, safe = stack.pop()
        extent, point = extent_of(conditions.inner, conditions.outer, hint, deadline)
        if extent is Extent.EMPTY:
            continue
        if done == len(open_clauses):
            yield Part(conditions, extent, point, safe)
            continue
        clause = open_clauses[done]
        if broken:
            stack.append((conditions & ~clause, len(open_clauses), False))
        for row in reversed(range(len(clause))):
            chosen = clause.take([row]) & ~clause.take(slice(row))
            stack.append((conditions & chosen, done + 1, True))


def _truest_first(clause: Conditions, x: Floats) -> Conditions:
    coefficients, bounds = clause.inner.floats
    norms = np.abs(coefficients).sum(axis=1)
    distance = (coefficients @ x - bounds) / np.where(norms > 0, norms, 1)
    false = [not clause.inner.take([row]).contains(x[None])[0] for row in range(len(clause))]
    return clause.take(np.lexsort(np.array([distance, false])))
