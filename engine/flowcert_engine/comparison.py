"""Several certifiers side by side on one problem."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from flowcert_engine.certifier import Certifier
from flowcert_engine.figures import render
from flowcert_engine.network.source import Model
from flowcert_engine.properties.property import Property
from flowcert_engine.search.bounds import output_bounds
from flowcert_engine.search.results import OutputBounds, Verdict
from flowcert_engine.search.verifier import Verifier

OUTPUTS_DRAWN = 20


@dataclass(frozen=True)
class CertifierPass:
    """One certifier's bounds, and the verdict of its single pass."""

    certifier: str
    verdict: Verdict
    bounds: OutputBounds

    def __bool__(self) -> bool:
        return self.verdict is Verdict.HOLDS

    @property
    def mean_width(self) -> float:
        ends = zip(self.bounds.lower, self.bounds.upper, strict=True)
        return fmean(upper - lower for lower, upper in ends)

    @property
    def unstable(self) -> int:
        return sum(layer.unstable or 0 for layer in self.bounds.layers)


def measure(
    name: str, certifier: Certifier, model: Model, property: Property, steps: int = 0
) -> CertifierPass:
    verifier = Verifier.for_model(certifier, model)
    # The verdict comes first, so that the timed pass is a warm one.
    verdict = verifier.decide(property, attack=False, split=False, optimise=steps).verdict
    return CertifierPass(name, verdict, output_bounds(certifier, verifier.network, property, steps))


def plot_comparison(entries: Sequence[CertifierPass], format: str) -> bytes:
    def draw(figure: Any) -> None:
        widths, outputs = figure.subplots(1, 2)
        lines = [_draw_widths(widths, entry, f"C{i}") for i, entry in enumerate(entries)]
        for i, entry in enumerate(entries):
            _draw_outputs(outputs, entry, 0.8 * ((i + 0.5) / len(entries) - 0.5), f"C{i}")
        labels = [e.certifier + " (not guaranteed)" * (not e.bounds.guaranteed) for e in entries]
        figure.legend(lines, labels, loc="outside lower center", ncols=4, frameon=False)

    return render(draw, (9, 4.2), format)


def _draw_widths(panel: Any, entry: CertifierPass, colour: str) -> Any:
    widths = [layer.mean_width for layer in entry.bounds.layers]
    shown = [width if 0 < width < math.inf else math.nan for width in widths]
    panel.set(title="Mean width by layer", xlabel="layer")
    if not all(map(math.isnan, shown)):
        panel.set_yscale("log")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter("")
    panel.locator_params(axis="x", integer=True)
    return panel.plot(shown, "o-", color=colour, markersize=3)[0]


def _draw_outputs(panel: Any, entry: CertifierPass, shift: float, colour: str) -> None:
    lower, upper = entry.bounds.lower[:OUTPUTS_DRAWN], entry.bounds.upper[:OUTPUTS_DRAWN]
    places = range(len(lower))
    panel.hlines([j + shift for j in places], lower, upper, colors=colour, linewidth=2.5)
    panel.set_yticks(places, [f"Y_{j}" for j in places])
    cut = f", the first {OUTPUTS_DRAWN}" * (len(entry.bounds.lower) > OUTPUTS_DRAWN)
    panel.set(title=f"Output bounds{cut}", ylim=(len(lower) - 0.5, -0.5))
