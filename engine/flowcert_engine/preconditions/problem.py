"""What a precondition is derived from, and how the user's words and files become that."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from flowcert_engine.arrays import Floats
from flowcert_engine.data.columns import Columns
from flowcert_engine.data.schema import Schema
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.graph import Network
from flowcert_engine.network.heads import on_scores
from flowcert_engine.network.load import load_network
from flowcert_engine.network.path import require_piecewise_linear
from flowcert_engine.numerics.rationals import Fractions, to_fractions
from flowcert_engine.preconditions.inputs import names_for, read_inputs
from flowcert_engine.preconditions.postconditions import (
    safe_side,
    winning_class,
)
from flowcert_engine.preconditions.precondition import Precondition
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.signs import SignRegion
from flowcert_engine.properties.boxes import outer_bounds
from flowcert_engine.properties.classes import vocabulary_of
from flowcert_engine.properties.condition import Condition, conjunction
from flowcert_engine.properties.fit import check_fits
from flowcert_engine.properties.property import Box, Property, Region
from flowcert_engine.properties.scores import condition_on_scores
from flowcert_engine.properties.typed import parse_condition
from flowcert_engine.properties.vnnlib import load_property
from flowcert_engine.typography import printable
from flowcert_language.errors import InputError

# Far past any real input, and small enough that the solver still takes a range as finite.
LARGEST_INPUT = 1e12


@dataclass(frozen=True, eq=False)
class Problem:
    """`input` is the test input, and `box` the lower and upper ends of the inputs considered.

    Where the user gave numbers that floats only approach, `written` is the test input itself, and
    `stated_box` is the box that `box` encloses. `columns` tells how a table was read.
    The network and the postcondition end at the scores, if a Softmax or Sigmoid is `left_out`.
    """

    network: Network
    input: Floats | None
    postcondition: Condition
    box: tuple[Floats, Floats] | None
    names: tuple[str, ...]
    written: Fractions | None = None
    stated_box: Box | None = None
    columns: Columns | None = None
    left_out: str | None = None

    def precondition(self, regions: Iterable[Polytope | SignRegion]) -> Precondition:
        shape, outputs = self.network.input_shape, self.network.output_size
        clauses = tuple(tuple(row.stated for row in each) for each in self.postcondition.clauses)
        stated = replace(self.postcondition, clauses=clauses)
        return Precondition(tuple(regions), stated, self.names, shape, outputs)

    def required_input(self) -> Floats:
        if self.input is None:
            raise InputError("A test input is needed. Give one with --input 1,2 or --input FILE.")
        return self.input

    def exact_input(self) -> Fractions:
        """The test input as it was written, with 0.1 as one tenth."""
        return to_fractions(self.required_input()) if self.written is None else self.written

    def required_box(self, job: str) -> tuple[Floats, Floats]:
        if self.box is None:
            raise InputError(f"{job} needs a box of inputs. Add --within PROPERTY or --epsilon E.")
        return self.box


def load_problem(
    model: str | Path | Network,
    test_input: str | Path | ArrayLike | None = None,
    post: Sequence[str] = (),
    within: Path | None = None,
    *,
    epsilon: float | None = None,
    names: Sequence[str] | None = None,
    folder: Path = Path(),
) -> Problem:
    """A text `test_input` is a list of numbers, or the name of a file in `folder`.

    With no `post`, it is the safe side of `within` if that speaks of outputs, or else the winner.
    """
    network = model if isinstance(model, Network) else load_network(Path(model))
    scores = on_scores(network)
    require_piecewise_linear(scores)
    schema = Schema.of(network, names)
    named, x, written, columns = names_for(schema.names, network.input_size), None, None, None
    if test_input is not None:
        table = read_inputs(test_input, schema, folder)
        x = _only_input(table.inputs, test_input)
        written = np.array(table.exact_row(0)) if table.decimal else None
        named, columns = names_for(schema.names or table.names, network.input_size), table.columns
    safe, stated_box = None, None
    if within is not None:
        stated = load_property(within)
        check_fits(stated, network)
        region = _region_at(stated, x, within)
        safe, stated_box = safe_side(stated, region, printable(within.name)), region.box
    if epsilon is not None:
        stated_box = _around(x if written is None else written, epsilon, stated_box)
    box = None if stated_box is None else outer_bounds(stated_box)
    if box is not None and np.abs(box).max() > LARGEST_INPUT:
        raise InputError(f"The box reaches past the limit of {LARGEST_INPUT:g}. Narrow it.")
    has_outputs = safe and any(row.outputs for row in safe.rows)
    texts = [post] if isinstance(post, str) else post or ["safe" if has_outputs else "winner"]
    postcondition = conjunction([_postcondition(text, network, named, x, safe) for text in texts])
    postcondition = condition_on_scores(postcondition, network)
    final = next((x.final.value for x in network.heads if x not in scores.heads), None)
    return Problem(scores, x, postcondition, box, named, written, stated_box, columns, final)


def _only_input(points: Floats, given: object) -> Floats:
    if len(points) != 1:
        source = given if isinstance(given, str | Path) else "The array"
        raise InputError(f"{source} holds {len(points)} inputs. Give one test input.")
    x: Floats = points[0]
    for i in np.flatnonzero(~(np.abs(x) <= LARGEST_INPUT)):
        raise InputError(f"X_{i} of the input is {x[i]}. Give a number within ±{LARGEST_INPUT:g}.")
    return x


def _region_at(stated: Property, x: Floats | None, path: Path) -> Region:
    if x is None or not stated.regions:
        if len(stated.regions) != 1:
            raise InputError(
                f"{path} has {len(stated.regions)} input boxes. "
                "Choose one with an --input inside it."
            )
        return stated.regions[0]
    for region in stated.regions:
        lower, upper = outer_bounds(region.box)
        outside = np.flatnonzero((x < lower) | (x > upper))
        if not len(outside):
            return region
    i = outside[0]
    raise InputError(
        f"The test input is outside the box of {path}: X_{i} is {x[i]}, and the range is "
        f"{float(region.box.lower[i])} to {float(region.box.upper[i])}. Choose an input inside it."
    )


def _around(x: Floats | Fractions | None, epsilon: float, box: Box | None) -> Box:
    if x is None or not 0 < epsilon < math.inf:
        raise InputError("--epsilon is a distance from --input. Give both, with a number above 0.")
    centre, distance = to_fractions(x), Fraction(str(epsilon))
    lower, upper = centre - distance, centre + distance
    if box is not None:
        lower, upper = np.clip([lower, upper], np.array(box.lower), np.array(box.upper))
    return Box(tuple(lower), tuple(upper))


def _postcondition(
    text: str, network: Network, names: tuple[str, ...], x: Floats | None, safe: Condition | None
) -> Condition:
    word = text.strip().lower()
    if word == "safe":
        if safe is None:
            raise InputError("The postcondition 'safe' needs a property. Add --within PROPERTY.")
        return safe
    if word == "winner":
        if x is None:
            raise InputError("The winning class is that of a test input. Give --input, or --post.")
        with np.errstate(over="ignore", invalid="ignore"):
            return winning_class(network, evaluate(network, x[None]))
    return parse_condition(text, vocabulary_of(network, names), "postcondition")
