"""Output bounds, and where their precision goes."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import NamedTuple

from flowcert_engine.precision.results import Losses, NeuronView
from flowcert_engine.reports.model import (
    INK,
    Bar,
    Chart,
    Picture,
    Report,
    Section,
    Table,
    Tone,
    data_uri,
    interval,
    own_fields,
)
from flowcert_engine.reports.precision import (
    loss_charts,
    loss_tables,
    neuron_plot,
    neuron_sections,
    neuron_title,
    share_text,
)
from flowcert_engine.reports.terminal import shortened
from flowcert_engine.search.results import LayerSummary, OutputBounds

MOST_ROWS = 40
DIGITS, TABLE_DIGITS = 4, 7
NAME_WIDTH = 20


class Inside(NamedTuple):
    """What was asked of the pass, beside its bounds."""

    layers: bool
    losses: Losses | None
    neuron: NeuronView | None
    probabilities: Mapping[int, tuple[float, float]]


def bounds_report(bounds: OutputBounds, softmax: bool, inside: Inside) -> Report:
    """`softmax` tells that the bounds are those of the scores before a final Softmax."""
    ends = enumerate(zip(bounds.lower, bounds.upper, strict=True))
    rows = tuple((f"Y_{j}", *outward(lower, upper, TABLE_DIGITS)) for j, (lower, upper) in ends)
    outputs = Table("Output bounds", "", ("output", "lower", "upper"), rows, "<8>16>16")
    status = (
        "Guaranteed: every rule that ran is proved." if bounds.guaranteed else "Not guaranteed."
    )
    paragraphs = [
        f"{status} The pass took {1000 * bounds.seconds:.1f} ms.",
        _gain(bounds),
        "The outputs' bounds are on the scores before the model's final Softmax." * softmax,
        bounds.reason,
    ]
    sections: list[Section] = [outputs, *_probabilities(inside)]
    if inside.layers:
        sections[:0] = _layers(bounds.layers, inside.losses), *loss_tables(inside.losses)
    if inside.neuron:
        sections += neuron_sections(inside.neuron)
    more = {"losses": inside.losses, "neuron": inside.neuron}
    return Report(
        "Guaranteed bounds" if bounds.guaranteed else "Bounds that are not guaranteed",
        Tone.GOOD if bounds.guaranteed else Tone.OPEN,
        paragraphs=tuple(filter(None, paragraphs)),
        sections=tuple(sections),
        data=lambda: (
            own_fields(OutputBounds, bounds)
            | {"before_softmax": softmax}
            | {
                "probabilities": [
                    {"output": j, "lower": lower, "upper": upper}
                    for j, (lower, upper) in inside.probabilities.items()
                ]
            }
            | {k: x and asdict(x) for k, x in more.items()}
        ),
    )


def detailed_bounds(
    bounds: OutputBounds, softmax: bool, inside: Inside, previous: OutputBounds | None
) -> Report:
    sections: list[Section] = []
    if view := inside.neuron:
        picture = data_uri("image/svg+xml", neuron_plot(view, "svg", INK, None))
        sections += Picture(neuron_title(view), "", picture), *neuron_sections(view)
    if inside.losses:
        sections += loss_charts(inside.losses, bounds.layers)
    return replace(
        bounds_report(bounds, softmax, inside),
        paragraphs=tuple(filter(None, [_gain(bounds), bounds.reason])),
        sections=(
            *sections,
            _outputs(bounds, previous, softmax),
            *_probabilities(inside),
            _widths(bounds, previous),
        ),
    )


def _probabilities(inside: Inside) -> list[Table]:
    rows = tuple((f"Y_{j}", *outward(*x, TABLE_DIGITS)) for j, x in inside.probabilities.items())
    header = ("probability", "lower", "upper")
    return [Table("After the Softmax", "", header, rows, "<12>12>16")] if rows else []


def _gain(bounds: OutputBounds) -> str:
    if (gain := bounds.gain) is None:
        return ""
    old, new = (
        sum(map(operator.sub, each.upper, each.lower)) / len(each.lower) for each in (gain, bounds)
    )
    change = _growth(new, old)
    if not (change or gain.has_parameters):
        return (
            "There was nothing to optimise: that needs a `free` in a line that the shape puts "
            "under or over the neuron, as in `tuned`."
        )
    return (
        f"{gain.steps} steps of optimising took the mean width from {old:.{DIGITS}g} to "
        f"{new:.{DIGITS}g}: {change or 'no'} {'than one plain pass' if change else 'gain'}."
    )


def _layers(layers: Sequence[LayerSummary], losses: Losses | None) -> Table:
    shares = dict(enumerate(losses.layers if losses else ()))
    header = ("layer", "node", "operator", "neurons", "mean width", "unstable", "ms", "lost")
    rows = tuple(
        (
            str(number),
            shortened(layer.name, NAME_WIDTH),
            layer.operator,
            str(layer.size),
            f"{layer.mean_width:.4g}",
            "" if layer.unstable is None else str(layer.unstable),
            f"{1000 * layer.seconds:.1f}",
            share_text(shares[number]) if number and shares else "",
        )
        for number, layer in enumerate(layers)
    )
    return Table("Layers", "", header, rows, f">5 <{NAME_WIDTH} <11 >7 >10 >8 >6 >6")


def _outputs(bounds: OutputBounds, previous: OutputBounds | None, softmax: bool) -> Chart:
    ranges = list(zip(bounds.lower, bounds.upper, strict=True))
    before = () if previous is None else zip(previous.lower, previous.upper, strict=True)
    earlier = dict(enumerate(before))
    bars = []
    for j, (lower, upper) in enumerate(ranges[:MOST_ROWS]):
        old = earlier.get(j)
        bars.append(
            Bar(
                f"Y_{j}",
                interval(lower, upper),
                shown_range(lower, upper),
                previous=interval(*old) if old else None,
                change=_growth(upper - lower, old[1] - old[0]) if old else "",
            )
        )
    note = "Over the whole region" + ", before the final Softmax" * softmax + "."
    notes = [note, caveats(bounds.guaranteed, False), cut(len(ranges), "first")]
    return Chart("Output bounds", " ".join(filter(None, notes)), tuple(bars))


def _widths(bounds: OutputBounds, previous: OutputBounds | None) -> Chart:
    old_layers = enumerate(() if previous is None else previous.layers)
    earlier = {(number, layer.name): layer.mean_width for number, layer in old_layers}
    bars = []
    for number, layer in enumerate(bounds.layers):
        old = earlier.get((number, layer.name))
        unstable = "" if layer.unstable is None else f"{layer.unstable}/{layer.size} unstable, "
        bars.append(
            Bar(
                f"{number} {layer.operator}",
                interval(0, layer.mean_width),
                f"{unstable}{layer.mean_width:.{DIGITS}g}",
                previous=None if old is None else interval(0, old),
                change="" if old is None else _growth(layer.mean_width, old),
            )
        )
    note = "The mean distance between a neuron's bounds."
    return Chart("Width by layer", note, tuple(bars))


def shown_range(lower: float, upper: float) -> str:
    return "[{}, {}]".format(*outward(lower, upper, DIGITS))


def _growth(width: float, old: float) -> str:
    if math.isclose(width, old, rel_tol=5e-4):
        return ""
    share = f"{abs(width / old - 1):.1%} " if 0 < old < math.inf and width < math.inf else ""
    return share + ("wider" if width > old else "tighter")


def caveats(guaranteed: bool, compared: bool) -> str:
    return (
        "Not guaranteed. " * (not guaranteed) + "Thin lines are the previous run." * compared
    ).strip()


def cut(total: int, which: str) -> str:
    return f"These are the {which} {MOST_ROWS} of {total:,}." if total > MOST_ROWS else ""


def outward(lower: float, upper: float, digits: int) -> tuple[str, str]:
    """Two bounds, rounded so that the printed ones are still bounds."""
    return _rounded(lower, Context(digits, ROUND_FLOOR)), _rounded(
        upper, Context(digits, ROUND_CEILING)
    )


def _rounded(value: float, context: Context) -> str:
    rounded = context.create_decimal_from_float(value + 0.0)
    return f"{rounded:g}" if rounded.is_finite() else str(value)
