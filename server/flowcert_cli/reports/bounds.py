"""Output bounds, and where their precision goes."""

from collections.abc import Sequence

from flowcert_cli.terminal import wrapped
from flowcert_engine.search.results import LayerSummary, OutputBounds
from flowcert_engine.search.wording import outward

DIGITS = 7
NAME_WIDTH = 22


def bounds_text(bounds: OutputBounds, before_softmax: bool) -> str:
    lines = [f"{'output':<8}{'lower':>16}{'upper':>16}"]
    for j, (lower, upper) in enumerate(zip(bounds.lower, bounds.upper, strict=True)):
        ends = outward(lower, upper, DIGITS)
        lines.append(f"{f'Y_{j}':<8}{ends[0]:>16}{ends[1]:>16}")
    status = (
        "Guaranteed: every rule that ran is proved." if bounds.guaranteed else "Not guaranteed."
    )
    lines += ["", f"{status} The pass took {1000 * bounds.seconds:.1f} ms."]
    if before_softmax:
        lines.append("These are the scores before the model's final Softmax.")
    if bounds.reason:
        lines.append(wrapped(bounds.reason))
    return "\n".join(lines)


def layers_text(layers: Sequence[LayerSummary]) -> str:
    row = f"{{:>5}} {{:<{NAME_WIDTH}}} {{:<11}} {{:>8}} {{:>10}} {{:>8}} {{:>8}}".format
    lines = [row("layer", "node", "operator", "neurons", "mean width", "unstable", "ms")]
    for number, layer in enumerate(layers):
        name = "".join(each if each.isprintable() else "?" for each in layer.name)
        lines.append(
            row(
                number,
                name if len(name) <= NAME_WIDTH else "..." + name[3 - NAME_WIDTH :],
                layer.operator,
                layer.size,
                f"{layer.mean_width:.4g}",
                "" if layer.unstable is None else layer.unstable,
                f"{1000 * layer.seconds:.1f}",
            )
        )
    return "\n".join(lines)
