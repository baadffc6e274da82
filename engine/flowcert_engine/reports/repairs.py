"""A repair: what was written, and how far the model moved."""

from flowcert_engine.repair.results import Repair, RepairVerdict
from flowcert_engine.reports.model import Json, Report, Status, Tone, own_fields

STATUSES = {RepairVerdict.HOLDS: Status.DONE, RepairVerdict.CONFLICT: Status.FAILED}


def repair_report(repair: Repair) -> Report:
    holds, verdict = repair.verdict is RepairVerdict.HOLDS, repair.verdict.value
    return Report(
        "Repaired: the new model holds" if holds else f"Not repaired: {verdict}",
        Tone.GOOD if holds else Tone.OPEN,
        paragraphs=tuple(_paragraphs(repair)),
        headline=f"{verdict} ({repair.seconds:.2f} s)",
        status=STATUSES.get(repair.verdict, Status.UNDECIDED),
        data=lambda: _data(repair),
    )


def _data(repair: Repair) -> Json:
    written = repair.output and str(repair.output)
    return own_fields(Repair, repair) | {"verdict": repair.verdict.value, "output": written}


def _paragraphs(repair: Repair) -> list[str]:
    change, agreement = repair.change, repair.agreement
    if not change or not agreement:
        return [repair.reason, "Nothing was written."]
    lines = [repair.reason, f"Wrote {repair.output}."]
    if not change.changed:
        return lines
    lines += [
        f"Changed {change.changed:,} of {change.total:,} weights, in {', '.join(change.layers)}: "
        f"by at most {change.largest:.3g}, and by {100 * change.relative:.3g}% in L2 norm.",
        f"On {agreement.inputs:,} unused inputs from {agreement.drawn_from}:",
        f"  outputs moved by {agreement.mean_difference:.3g} on average, "
        f"and by at most {agreement.largest_difference:.3g}",
    ]
    shares = {"largest": agreement.same_largest, "smallest": agreement.same_smallest}
    accuracies = {"rows": repair.accuracy, "unused rows": repair.held_out_accuracy}
    lines += [
        f"  the {which} output is the same one on {share:.2%}"
        for which, share in shares.items()
        if share is not None
    ]
    return lines + [
        f"Accuracy on the {each.rows:,} {rows}: {each.before:.1%} before, {each.after:.1%} after."
        for rows, each in accuracies.items()
        if each is not None
    ]
