"""A precondition, a cover, the verdict on a path, and whether inputs are members."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from decimal import ROUND_FLOOR, Context
from itertools import islice
from typing import Any

import numpy as np

from flowcert_engine.data.tables import Table
from flowcert_engine.numerics.rationals import to_fractions
from flowcert_engine.preconditions.precondition import Precondition, Region
from flowcert_engine.preconditions.regions.geometry import area, corners
from flowcert_engine.preconditions.regions.polytope import Polytope, outside
from flowcert_engine.preconditions.regions.programs import Extent
from flowcert_engine.preconditions.results import (
    AnyResult,
    Cover,
    Derivation,
    Rules,
    Verification,
    Widening,
)
from flowcert_engine.reports.formulas import (
    counted,
    inequality,
    linear_sum,
    narrowed,
    number,
    ranges,
)
from flowcert_engine.reports.model import (
    INK,
    Line,
    Picture,
    Report,
    Statements,
    Status,
    Tone,
    data_uri,
)
from flowcert_engine.reports.precondition_data import result_data
from flowcert_engine.reports.rules import rules_report
from flowcert_engine.reports.verdicts import STANDINGS
from flowcert_engine.search.results import Verdict
from flowcert_engine.typography import percent, printable

MOST_ROWS = 24
MOST_ITEMS = 10
MOST_INPUTS = 40
MOST_REGIONS = 5
MOST_EXPLAINED = 20


def precondition_report(
    result: AnyResult, steps: tuple[Statements, ...] = (), detailed: bool = False
) -> Report:
    told = _told(result, detailed)
    sections = list(told.sections)
    if detailed and not isinstance(result, Verification):
        from flowcert_engine.preconditions.plot import plot

        picture = plot(result, "svg", foreground=INK, background=None)
        sections.insert(1, Picture("Plot", "", data_uri("image/svg+xml", picture)))
    return replace(
        told,
        title=told.title[0].upper() + told.title[1:],
        headline=f"{told.title} ({result.seconds:.2f} s)",
        preface=steps,
        sections=tuple(sections),
        data=lambda: result_data(result) | ({"steps": [*map(asdict, steps)]} if steps else {}),
    )


def membership_report(precondition: Precondition, table: Table, regions: Sequence[int]) -> Report:
    """`regions` has each input's region, or -1."""
    members = [region >= 0 for region in regions]
    refused = [sample for sample, member in enumerate(members) if not member]
    if len(members) > 1:
        title = f"{sum(members):,} of {len(members):,} inputs are members"
        notes = [
            f"  input {sample + 1}: {refusal(precondition, table, sample)}"
            for sample in refused[:MOST_EXPLAINED]
        ]
        if len(refused) > MOST_EXPLAINED:
            notes.append(f"  ... and {len(refused) - MOST_EXPLAINED:,} more, which --json lists")
    elif refused:
        title, notes = f"not a member: {refusal(precondition, table, 0)}", []
    else:
        title, notes = (
            f"member: the postcondition holds here ({precondition.postcondition.text})",
            [],
        )
    found = [region if region >= 0 else None for region in regions]
    return replace(
        _report(title, notes, (), Status.FAILED if refused else Status.DONE),
        headline=title,
        data=lambda: {"member": not refused, "members": members, "regions": found},
    )


def _told(result: AnyResult, detailed: bool) -> Report:
    match result:
        case Derivation():
            return _derivation(result)
        case Cover():
            return _cover(result)
        case Rules():
            return rules_report(result, detailed)
        case Widening():
            return _widening(result)
    return _verification(result)


def _report(
    title: str, notes: Iterable[str], sections: Iterable[Statements], status: Status = Status.DONE
) -> Report:
    tone = {Status.DONE: Tone.GOOD, Status.FAILED: Tone.BAD}.get(status, Tone.OPEN)
    return Report(title, tone, "", tuple(notes), tuple(sections), status=status)


def refusal(precondition: Precondition, table: Table, sample: int) -> str:
    """Why an input is not a member."""
    regions, names, x = precondition.regions, precondition.names, table.inputs[sample]
    if not np.isfinite(x).all():
        return "it has a value that is not a finite number"
    for i, values in precondition.categories.items():
        if x[i] not in values:
            everywhere = np.full(len(x), np.inf)
            return f"it breaks {next(ranges(-everywhere, everywhere, precondition, [i]))[0]}"
    if not regions:
        return "the precondition is empty"
    lower, upper = precondition.hull
    region = regions[0]
    readings = {"it": np.array(table.exact_row(sample)), "its nearest float64": to_fractions(x)}
    for subject, point in readings.items():
        for text, _ in ranges(lower, upper, precondition, outside(lower, upper, point)):
            return f"{subject} breaks {text}"
        if len(regions) > 1:
            return f"it is in none of the {counted(len(regions), 'region')}"
        if isinstance(region, Polytope) and (row := region.broken_row(point)) is not None:
            origin = printable(region.origins[row])
            return f"{subject} breaks {inequality(region, row, names)} ({origin})"
    return "a neuron does not keep its sign"


def listed(values: Any, written: Callable[[Any], str] = number) -> str:
    rest = [f"and {len(values) - MOST_ITEMS:,} more"] if len(values) > MOST_ITEMS else []
    return f"({', '.join([*map(written, values[:MOST_ITEMS]), *rest])})"


def row_lines(region: Region, names: Sequence[str]) -> Iterator[Line]:
    for row, origin in enumerate(map(printable, region.origins)):
        yield (
            (inequality(region, row, names), origin)
            if isinstance(region, Polytope)
            else (origin, "")
        )


def _section(title: str, lines: Iterable[Line], total: int, most: int = MOST_ITEMS) -> Statements:
    rest = [(f"... and {total - most:,} more", "")] if total > most else []
    return Statements(title, (*islice(lines, most), *rest))


def _floored(value: float) -> str:
    return number(float(Context(prec=4, rounding=ROUND_FLOOR).create_decimal(value)))


def _derivation(result: Derivation) -> Report:
    problem, regions = result.problem, result.precondition.regions
    names, x, sections = problem.names, problem.required_input(), []
    for place, region in enumerate(regions[:MOST_REGIONS]):
        title = "Or" if place else "Rows" + (", within the box" if problem.box else "")
        encoded = list(problem.network.categories) if problem.box else []
        lines = [*ranges(region.lower, region.upper, result.precondition, encoded)]
        lines += islice(row_lines(region, names), MOST_ROWS)
        shown = lines or [("none: every input is a member", "")]
        sections.append(_section(title, shown, len(encoded) + len(region), MOST_ROWS))
    function = (
        (f"Y_{j} = {linear_sum(row[:-1], names, row[-1])}", "")
        for j, row in enumerate(result.function)
    )
    before = f", before its {problem.left_out}" if problem.left_out else ""
    title = f"On this path the network is{before}"
    sections.append(_section(title, function, len(result.function)))
    if result.extent is Extent.FULL and (polygon := corners(result.region)):
        points = ((f"({_simple(a)}, {_simple(b)})", "") for a, b in polygon)
        sections.append(_section(f"Corners (area {_simple(area(polygon))})", points, len(polygon)))
    if result.member:
        radii = ((_floored(result.radius), "L-infinity"), (_floored(result.radius_l2), "L2"))
        sections.append(Statements("Radius at the test input", radii))
    order = np.argsort(-np.abs(result.influence), kind="stable")
    if result.inner_box is not None:
        listing = order if len(x) > MOST_ITEMS else range(len(x))
        ends = ranges(*result.inner_box, result.precondition, listing)
        title = "A box of members" + ", around the test input" * result.member
        sections.append(_section(title, ends, len(x), MOST_INPUTS))
    pulls = tuple(
        (names[i], f"{abs(share):.1%}, safer when {'lower' if share > 0 else 'higher'}")
        for i in order[:MOST_REGIONS]
        if (share := result.influence[i])
    )
    if pulls:
        sections.append(Statements("Inputs that matter most", pulls))
    headline = "empty: no input on this path meets the postcondition"
    if regions:
        kind = "flat precondition" if result.extent is Extent.FLAT else "precondition"
        headline = f"{kind}: {counted(len(result.region), 'row')}, from {result.rows:,}"
        headline += f", and {counted(len(regions) - 1, 'further region')}" * (len(regions) > 1)
    status = Status.DONE if regions else Status.FAILED
    told = _report(headline, _derivation_notes(result), sections, status)
    return told if regions and result.met else replace(told, tone=Tone.OPEN)


def _simple(value: Any) -> str:
    return number(value if value.denominator < 10_000 else float(value))


def _derivation_notes(result: Derivation) -> Iterator[str]:
    yield f"Postcondition: {result.problem.postcondition.text}."
    before = f" before the {result.problem.left_out}" if result.problem.left_out else ""
    yield f"The test input {listed(result.problem.input)} gives {listed(result.output)}{before}."
    if result.extent is Extent.EMPTY and result.problem.box is not None:
        yield "Only the inputs of the box were considered."
    if not result.met:
        rest = "This is the part of its path that meets it." * (result.extent is not Extent.EMPTY)
        yield f"The test input breaks the postcondition. {rest}".strip()
    elif not result.member:
        yield "It lies on an edge that rounding moved, so it is not a member. --exact keeps it."
    elif result.radius == 0:
        yield "It is a member, on the region's edge."
    if result.extent is Extent.FLAT:
        yield "The region is flat: it has no volume, or is thinner than rounding error."
        if not result.region.in_fractions:
            yield "Rounding inward may have left it no member. --exact does not round."
    elif result.extent is Extent.UNDECIDED:
        yield "Whether the region has any volume was not decided in time. Raise --timeout."
    elif not result.minimal:
        yield "Some rows may be redundant. A longer --timeout or a smaller box removes more."
    if not result.complete:
        yield "Further parts of the path meet the postcondition too. --cover finds them all."
    if result.limit is not None:
        yield (
            f"Only inputs within ±{result.limit:g} are considered, since a rounded coefficient "
            "needs a bounded region. --within or --exact lifts this."
        )


def _cover(result: Cover) -> Report:
    problem, regions = result.problem, result.precondition.regions
    notes = [f"Postcondition: {problem.postcondition.text}."]
    if result.doubt is not None:
        return _report("unknown: nothing was covered", (*notes, result.doubt), (), Status.UNDECIDED)
    if result.finished:
        notes.append("It ran to the end, so this is the weakest precondition in the box.")
    elif result.stopped:
        notes.append("It was stopped before the end. A longer --timeout covers more.")
    else:
        notes.append("It ran to the end, but rounding left a part undecided. Try --exact.")
    shares = (
        (f"{percent(result.safe)} proved safe", counted(len(regions), "region")),
        (
            f"{percent(result.violating)} proved violating",
            counted(len(result.violating_regions), "region"),
        ),
        (f"{percent(result.open)} open", ""),
    )
    sections = [
        Statements(f"Shares of the box ({'exact' if result.measured else 'sampled'})", shares)
    ]
    for place, region in enumerate(regions[:MOST_REGIONS]):
        ends = narrowed(region, problem.required_box("--cover"), result.precondition)
        lines = [*ends, *islice(row_lines(region, problem.names), MOST_ITEMS)]
        title = f"Region {place + 1}: {percent(result.shares[place])}"
        sections.append(_section(title, lines or [("the whole box", "")], len(ends) + len(region)))
    headline = f"precondition: {counted(len(regions), 'region')}, {percent(result.safe)} of the box"
    told = _report(headline, notes, sections)
    return told if regions else replace(told, tone=Tone.OPEN)


def _widening(result: Widening) -> Report:
    notes = [f"Postcondition: {result.problem.postcondition.text}."]
    if result.reason is not None:
        return _report(
            "unknown: no region was proved", (*notes, result.reason), (), Status.UNDECIDED
        )
    (region,) = result.precondition.regions
    notes.append(f"Proved by {printable(result.certifier)}.")
    if result.scale < 1:
        notes.append(
            f"For that, the box was shrunk around the test input to {result.scale:g} of its width."
        )
    size = result.precondition.input_size
    box = _section(
        "Box", ranges(region.lower, region.upper, result.precondition, range(size)), size
    )
    if not len(region):
        return _report("precondition: a box, with every neuron free", notes, (box,))
    notes.append(f"The region keeps {result.share:.1%} of its box (sampled).")
    notes.append("It is a box and some neuron signs, not linear rows, so only JSON can hold it.")
    headline = (
        f"precondition: a box and {len(region):,} of {counted(result.neurons, 'neuron sign')}"
    )
    signs = _section("Neurons that keep their sign", row_lines(region, ()), len(region), MOST_ROWS)
    return _report(headline, notes, (box, signs))


def _verification(result: Verification) -> Report:
    meaning = {
        Verdict.HOLDS: "Every input of the box that takes this path meets the postcondition.",
        Verdict.VIOLATED: "An input of the box takes this path and breaks the postcondition.",
        Verdict.UNKNOWN: "The path may break the postcondition, but by too little to confirm.",
        Verdict.TIMEOUT: "The path was not decided in time. Raise --timeout.",
    }
    sections = []
    if witness := result.counterexample:
        # With every digit, since six may not break the postcondition.
        typed = result.problem.network.input_dtype
        x, y = (listed(each, lambda v: str(typed(v))) for each in (witness.input, witness.output))
        lines = (x, "input"), (y, "output")
        title = f"Counterexample, confirmed in {witness.runtime}"
        sections.append(Statements(title, (*lines, (witness.condition, "what goes wrong"))))
    notes = (f"Postcondition: {result.problem.postcondition.text}.", meaning[result.verdict])
    return _report(result.verdict.value, notes, sections, STANDINGS[result.verdict][2])
