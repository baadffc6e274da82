"""What the rows of one unsafe case say about two runs."""

from collections.abc import Sequence
from fractions import Fraction

from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Network
from flowcert_engine.numerics import smt
from flowcert_engine.properties.property import Box, Row
from flowcert_engine.properties.relation import gap_of, summed
from flowcert_engine.relations.derivative import Rise

Case = Sequence[Row]
Places = Sequence[Sequence[int]]
Step = tuple[Fraction, Fraction]


def steps_in(box: Box, case: Case, places: Places) -> list[Step]:
    """For each input of the model, the range of the second run's value less the first's."""
    gaps: dict[tuple[int, int], Fraction] = {}
    for i, j, most in filter(None, map(gap_of, case)):
        gaps[i, j] = min(most, gaps.get((i, j), most))

    def most_of(i: int, j: int) -> Fraction:
        widest = box.upper[i] - box.lower[j] if i != j else Fraction(0)
        return min(widest, gaps.get((i, j), widest))

    return [(-most_of(i, j), most_of(j, i)) for i, j in zip(*places, strict=True)]


def rises_against(network: Network, box: Box, case: Case, places: Places) -> list[Rise] | None:
    """Claims that together rule the case out, if it says that a move one way lowers the outputs.

    The second run is reached from the first one input at a time, within the hull of their boxes.
    """
    output = next(filter(None, (_falling(row, network.output_size) for row in case)), None)
    steps = steps_in(box, case, places)
    if output is None or any(low < 0 < high for low, high in steps):
        return None
    moves = {i: 1 if high > 0 else -1 for i, (low, high) in enumerate(steps) if low or high}
    pairs = list(zip(*places, strict=True))
    hull = Box(
        tuple(min(box.lower[i], box.lower[j]) for i, j in pairs),
        tuple(max(box.upper[i], box.upper[j]) for i, j in pairs),
    )
    both = _rows_of_both(case, places)
    rows = tuple(row for row in both if len(moves) == 1 or moves.keys().isdisjoint(row.inputs))
    folded = with_outputs(network, [output])
    return [Rise(folded, i, sign, hull, rows) for i, sign in moves.items()]


def _falling(row: Row, size: int) -> Row | None:
    """The sum c.Y, if the row needs it to be less in the second run than in the first."""
    second = {j - size: c for j, c in row.outputs.items() if j >= size}
    opposed = row.outputs == {j: -c for j, c in second.items()} | {
        j + size: c for j, c in second.items()
    }
    needs_fall = row.bound < 0 or (row.strict and row.bound == 0)
    return (
        Row({}, second, Fraction(0))
        if second and opposed and needs_fall and not row.inputs
        else None
    )


def _rows_of_both(case: Case, places: Places) -> list[Row]:
    """On the model's inputs. What holds at both ends of a segment holds along it."""
    stated = []
    for own in places:
        inputs = {variable: i for i, variable in enumerate(own)}
        rows = (x for x in case if x.inputs and not x.outputs and x.inputs.keys() <= inputs.keys())
        stated.append(
            {(frozenset((inputs[k], c) for k, c in x.inputs.items()), x.bound) for x in rows}
        )
    return [Row(dict(terms), {}, bound) for terms, bound in sorted(stated[0] & stated[1], key=str)]


def is_contradictory(case: Case, numbers: Sequence[int]) -> bool:
    """Whether no outputs meet the case, given that those with one number are equal."""
    places = {number: k for k, number in enumerate(dict.fromkeys(numbers))}
    if len(places) == len(numbers):
        return False
    equal = [places[number] for number in numbers]
    rows = [(summed(x.outputs, equal), x) for x in case if x.outputs and not x.inputs]
    if any(not terms and not Row({}, {}, x.bound, x.strict).is_met([], []) for terms, x in rows):
        return True
    try:
        solver = smt.LinearSolver(len(places))
        solver.require(
            *(smt.below(smt.products(terms.items()), x.bound, x.strict) for terms, x in rows)
        )
        return not solver.is_possible()
    except smt.Undecided:
        return False
