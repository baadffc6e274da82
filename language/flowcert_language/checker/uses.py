"""Reporting the uses of neurons and symbols that the language forbids."""

from flowcert_language.builtins import METADATA
from flowcert_language.checker.context import Context
from flowcert_language.checker.origins import (
    CHOICE,
    EXTREME,
    FIELD,
    MIXING,
    REPEATED_CHOICE,
    REPEATED_EXTREME,
    STORED,
    Place,
    Summary,
)
from flowcert_language.diagnostics import Code, Note
from flowcert_language.operators import ANY_FUNCTION, Operator


def reads_curr(summary: Summary) -> bool:
    return (FIELD, "curr") in summary.uses


def check_uses(context: Context, summary: Summary, operator: Operator | None, unset: bool) -> None:
    """Check a rule, or the shape or a flow, which have no operator."""
    name = operator.name if operator else None
    for (use, origin), place in summary.uses.items():
        if use == FIELD and origin == "curr" and unset:
            message = (
                f"{context.quote(place.inner)} reads a field of `curr`, which is not set until "
                "the first forward flow has run this rule."
            )
            _report(context, Code.UNSET_FIELD, message, place)
        elif use == MIXING and origin == STORED:
            message = (
                f"{context.quote(place.inner)} puts a noise symbol from a field into a `PolyExp`. "
                "Only a new `eps` can go there, as a free slope."
            )
            _report(context, Code.STORED_SYMBOL, message, place)
        elif (use, origin) == CHOICE and operator is None:
            message = "`free` can only stand in a rule, or in a function that a rule calls."
            _report(context, Code.MISPLACED_FREE, message, place)
        elif (use, origin) == REPEATED_CHOICE and operator:
            message = (
                "`free` cannot stand in an invariant, or in a function that a built-in applies. "
                "Choose the number outside, and pass it in as a leading argument."
            )
            _report(context, Code.MISPLACED_FREE, message, place)
        elif (use, origin) == EXTREME and name != ANY_FUNCTION:
            message = f"`lowest` and `highest` can only stand in a rule for `{ANY_FUNCTION}`."
            _report(context, Code.MISPLACED_EXTREME, message, place)
        elif (use, origin) == REPEATED_EXTREME and name == ANY_FUNCTION:
            message = (
                "`lowest` and `highest` cannot stand in an invariant, or in a function that a "
                "built-in applies. Work the number out first, and pass it in as a leading argument."
            )
            _report(context, Code.MISPLACED_EXTREME, message, place)
        elif use in METADATA and (origin, name) != ("curr", METADATA[use].operator):
            message = f"Only `curr` has `{use}`, and only in a rule for `{METADATA[use].operator}`."
            _report(context, Code.MISSING_METADATA, message, place)


def _report(context: Context, code: Code, message: str, place: Place) -> None:
    notes = [Note("It happens here.", place.inner)] if place.inner != place.outer else []
    context.report(code, message, place.outer, *notes)
