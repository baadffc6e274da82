"""Verdicts in plain words."""

import math
from collections.abc import Sequence

from flowcert_engine.search.first_pass import FirstPass
from flowcert_engine.search.results import Counterexample
from flowcert_engine.search.search import Search

HOLDS = "The property's asserts describe what is unsafe, and no input of its region gets there."
NOTHING_UNSAFE = (
    "The property's asserts describe what is unsafe, and nothing can meet them whatever the model "
    "does. Check its input ranges, if that is not what you meant."
)


def violated(first: Counterexample) -> str:
    return (
        "The property's asserts describe what is unsafe, and an input of its region gets there: "
        f"the model gives {first.condition}."
    )


def pole(node: str) -> str:
    return (
        f"The region holds inputs at which node {node!r} has a pole or leaves its domain, so there "
        "is no bound. Narrow the region to keep clear of them."
    )


def timeout(decided: float, passes: Sequence[FirstPass] = ()) -> str:
    share = math.floor(1000 * decided) / 10
    return (
        f"The time ran out with {min(share, 99.9):g}% of the region shown safe and no "
        "counterexample found. Allow more time, or try a tighter certifier."
    ) + "".join(f" The first pass gave no finite bound: {each}." for each in _unbounded(passes))


def _unbounded(passes: Sequence[FirstPass]) -> list[str]:
    """The first reason, if there is one."""
    return [each.reason.rstrip(".") for each in passes if len(each.open) and each.reason][:1]


def unknown(
    search: Search, passes: Sequence[FirstPass], crash: Exception | None, split: bool
) -> str:
    if crash:
        return f"The search was cut short: {crash}. Check that the machine has memory to spare."
    if search.failures:
        return (
            "Some inputs seem unsafe over the real numbers, but none is once it is cast to the "
            "model's type and run. Either rounding decides the property, or the region holds no "
            "such input of that type. Widen the region or move the threshold a little."
        )
    if search.out_of_memory:
        return "The open parts of the region outgrew the memory budget. Try a tighter certifier."
    if unbounded := _unbounded(passes):
        return f"The certifier gives no finite bound: {unbounded[0]}."
    if split:
        return (
            "Parts of the region are too close to the unsafe set to be told from it, and cannot be "
            "split further. Move the threshold a little."
        )
    margins = [margin for each in passes for margin in each.margins if not margin.ruled_out]
    worst = min(margins, key=lambda margin: margin.lower)
    others = f" and {len(margins) - 1} more" * (len(margins) > 1)
    return (
        f"One pass does not rule out the unsafe case ({worst.condition}){others}. "
        "A full search or a tighter certifier may settle it."
    )
