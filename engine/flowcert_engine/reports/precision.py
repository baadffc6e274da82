"""Where a margin was lost, and one neuron from close by."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

from flowcert_engine.figures import INK, PAPER, render
from flowcert_engine.precision.results import Losses, NeuronState, NeuronView
from flowcert_engine.reports.model import Bar, Chart, Line, Section, Statements, Table
from flowcert_engine.search.results import LayerSummary

MOST_NEURONS = 5
PLAIN, OPTIMISED = "#d9822b", "#2b9ad9"


def share_text(share: float) -> str:
    return f"{share:.1%}"


def loss_note(losses: Losses | None) -> str:
    if losses is None:
        return (
            "No lost margin is charged: that needs a condition on the outputs, and finite bounds "
            "on every layer."
        )
    margin = f"The smallest margin, from {losses.condition}, is {losses.bound:.4g} in a plain pass"
    if not losses.rules:
        return f"{margin}. An input reaches that, so nothing is lost."
    return (
        f"{margin}. The least found at an input is {losses.reached:.4g}, so up to "
        f"{losses.reached - losses.bound:.4g} is lost."
    )


def loss_tables(losses: Losses | None) -> Iterator[Section]:
    if not (losses and losses.rules):
        yield Table("Lost margin", loss_note(losses), (), ())
        return
    rules = tuple((x.operator, x.transformer, share_text(x.share)) for x in losses.rules)
    header = ("rule", "transformer", "lost")
    yield Table("Lost margin", loss_note(losses), header, rules, "<  <  >")
    costliest = losses.neurons[:MOST_NEURONS]
    neurons = tuple((f"{x.layer}:{x.index}", x.operator, share_text(x.share)) for x in costliest)
    if neurons:
        yield Table("Costliest neurons", "", ("neuron", "rule", "lost"), neurons, "<  <  >")


def loss_charts(losses: Losses, layers: Sequence[LayerSummary]) -> Iterator[Chart]:
    """A layer's bar stands for its costliest neuron, and a rule's for that of all its layers."""
    if not losses.rules:
        return

    def bar(label: str, share: float, among: Any) -> Bar:
        named = (f"{x.layer}:{x.index}" for x in among)
        return Bar(label, (0, share), share_text(share), neuron=next(named, ""))

    neurons = losses.neurons
    by_rule = (
        bar(rule.operator, rule.share, (x for x in neurons if x.operator == rule.operator))
        for rule in losses.rules
    )
    yield Chart("Lost margin by rule", loss_note(losses), tuple(by_rule))
    by_layer = (
        bar(f"{k} {layer.operator}", share, (x for x in neurons if x.layer == k))
        for k, (layer, share) in enumerate(zip(layers, losses.layers, strict=True))
        if share >= 5e-4
    )
    yield Chart("Lost margin by layer", "", tuple(by_layer))
    costliest = (
        bar(f"{x.layer}:{x.index} {x.operator}", x.share, [x]) for x in neurons[:MOST_NEURONS]
    )
    if neurons:
        yield Chart("Costliest neurons", "", tuple(costliest))


def neuron_title(view: NeuronView) -> str:
    return f"Neuron {view.layer}:{view.index}, {view.operator} of '{view.node}'"


def neuron_sections(view: NeuronView) -> Iterator[Section]:
    reached = (f"values found at inputs: {_span(view.reached)}", "")
    yield Statements(neuron_title(view), (*_state(view, view.plain), reached))
    if view.optimised:
        yield Statements(
            "After optimising, with the lines for the smallest margin",
            tuple(_state(view, view.optimised)),
        )


def _state(view: NeuronView, state: NeuronState) -> Iterator[Line]:
    yield f"range: {_span(state.range)}", ""
    yield from ((f"{name} = {text}", "") for name, text in state.fields)
    if state.operand:
        yield f"with x = n({view.operand}) in {_span(state.operand)}:", ""
    for line in state.lines:
        terms = (
            f"{line.slope + 0:.6g} x {'-' if line.intercept < 0 else '+'} {abs(line.intercept):.6g}"
        )
        yield f"  line {line.name}: {terms}", ""


def _span(ends: tuple[float, float]) -> str:
    return "[{:.6g}, {:.6g}]".format(*(0 if abs(end) < 1e-100 else end for end in ends))


def neuron_plot(
    view: NeuronView, format: str, foreground: str = INK, background: str | None = PAPER
) -> bytes:
    states = [("one pass", PLAIN, view.plain)]
    states += [("optimised", OPTIMISED, view.optimised)] if view.optimised else []

    def draw(figure: Any) -> None:
        widths = [3, 1] if view.curve else [1]
        *curves, ranges = figure.subplots(
            1, len(widths), sharey=True, width_ratios=widths, squeeze=False
        )[0]
        for axes in curves:
            axes.plot(
                *zip(*view.curve, strict=True), color=foreground, label=view.operator, zorder=3
            )
            for label, colour, state in states:
                _draw_lines(axes, label, colour, state)
            axes.set_xlabel(f"neuron {view.operand}")
            axes.legend(frameon=False)
        spans = [(label, colour, state.range) for label, colour, state in states]
        for place, (_, colour, ends) in enumerate(
            spans := [*spans, ("found", foreground, view.reached)]
        ):
            ranges.plot(
                [place, place],
                ends,
                color=colour,
                linewidth=4,
                marker="_",
                markersize=14,
                solid_capstyle="butt",
            )
        ranges.set_xticks(
            range(len(spans)), [label for label, *_ in spans], rotation=45 * bool(curves)
        )
        ranges.set_xlim(-0.6, len(spans) - 0.4)
        figure.suptitle(f"Neuron {view.layer}:{view.index}")

    return render(draw, (6 if view.curve else 3.5, 3.6), format, foreground, background)


def _draw_lines(axes: Any, label: str, colour: str, state: NeuronState) -> None:
    if state.operand is None:
        return
    heights = [[line.slope * x + line.intercept for x in state.operand] for line in state.lines]
    for line, ends, style in zip(state.lines, heights, cycle(("--", "-", ":", "-.")), strict=False):
        axes.plot(state.operand, ends, style, color=colour, label=f"{line.name}, {label}")
    if not heights:  # The range is then all that the certifier knows.
        heights = [[end, end] for end in state.range]
    axes.fill_between(state.operand, heights[0], heights[-1], color=colour, alpha=0.15, linewidth=0)
