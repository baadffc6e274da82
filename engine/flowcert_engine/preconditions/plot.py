"""Pictures of a result: the region or a slice of it, and heat maps where the input is an image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.figures import INK, PAPER, render
from flowcert_engine.preconditions.precondition import Region
from flowcert_engine.preconditions.regions.geometry import slice_of
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.programs import centre_of
from flowcert_engine.preconditions.results import Cover, Derivation, Rules, Widening
from flowcert_engine.typography import percent

SAFE, INNER, VIOLATING = "#2e9bd6", "#1b6ca8", "#e8743b"
SMALLEST_IMAGE = 7
RASTER = 160

Drawable = Derivation | Cover | Rules | Widening


def plot(
    result: Drawable,
    format: str = "svg",
    foreground: str = INK,
    background: str | None = PAPER,
) -> bytes:
    """`format` is svg, png or pdf. With no `background` the picture is transparent."""
    images = _images(result) if isinstance(result, Derivation) else []

    def draw(figure: Any) -> None:
        *panels, last = figure.subplots(*(2, 2) if images else (1, 1), squeeze=False).flat
        for panel, (title, values, options) in zip(panels, images, strict=True):
            shown = panel.imshow(values, interpolation="nearest", **options)
            panel.set(title=title, xticks=[], yticks=[])
            if values.ndim == 2:
                figure.colorbar(shown, panel.inset_axes((1.04, 0, 0.05, 1)))
        if images:
            last.set_box_aspect(1)
            figure.get_layout_engine().set(wspace=0.08, hspace=0.05)
        _draw_slice(last, result, foreground)

    return render(draw, (8, 6.8) if images else (6, 4.8), format, foreground, background)


def as_image(values: Floats, input_shape: Sequence[int]) -> Floats | None:
    """[height, width, channels], if the model's input looks like an image, even a flattened one."""
    shape = [size for size in input_shape if size > 1]
    if len(shape) == 1 and math.isqrt(len(values)) ** 2 == len(values):
        shape = [math.isqrt(len(values))] * 2
    if len(shape) not in (2, 3):
        return None
    image = np.atleast_3d(values.reshape(shape))
    image = np.moveaxis(image, 0, 2) if image.shape[0] < image.shape[2] else image
    flattened = sum(size > 1 for size in input_shape) == 1
    return None if flattened and shape[0] < SMALLEST_IMAGE else image


def _images(result: Derivation) -> list[tuple[str, Floats, dict[str, Any]]]:
    x, shape = result.problem.required_input(), result.problem.network.input_shape
    lower, upper = result.inner_box or (x, x)
    picture, pull, room = (as_image(v, shape) for v in (x, -result.influence, upper - lower))
    if picture is None or pull is None or room is None:
        return []
    if picture.shape[2] == 3:
        picture = (picture - picture.min()) / (np.ptp(picture) or 1)
    else:
        picture = picture.mean(axis=2)
    pull, room = 100 * pull.sum(axis=2), room.min(axis=2)
    strongest, widest = np.abs(pull).max() or 1, np.percentile(room, 95) or 1
    return [
        ("Test input", picture, {"cmap": "gray"}),
        (
            "Influence in % (blue: higher is safer)",
            pull,
            {"cmap": "RdBu", "vmin": -strongest, "vmax": strongest},
        ),
        ("Room to move, in a box of members", room, {"cmap": "viridis", "vmin": 0, "vmax": widest}),
    ]


def _draw_slice(panel: Any, result: Drawable, foreground: str) -> None:
    from matplotlib.patches import Patch, Rectangle

    problem, keys = result.problem, []
    axes, through = _view(result)
    lower, upper = _window(result, axes, through)
    for label, colour, group in _groups(result):
        keys.append(Patch(color=colour, alpha=0.45, label=label))
        _draw_regions(panel, group, axes, through, lower, upper, colour)
    if isinstance(result, Cover) and result.open:
        keys.append(Patch(fill=False, color=foreground, label=f"open, {percent(result.open)}"))
    if isinstance(result, Derivation) and result.inner_box and len(problem.names) == 2:
        low, high = result.inner_box
        patch = Rectangle((low[0], low[1]), *(high - low), color=INNER, alpha=0.6, linewidth=0)
        patch.set(label="a box of members")
        keys.append(panel.add_patch(patch))
    if problem.input is not None:
        at = _padded(problem.input)[axes]
        keys += panel.plot(
            *at, "o", color=foreground, markersize=5, label="test input", clip_on=False
        )
    names = [name if len(name) <= 40 else name[:39] + "…" for name in (*problem.names, "")]
    panel.set(
        xlabel=names[axes[0]],
        ylabel=names[axes[1]],
        xlim=(lower[0], upper[0]),
        ylim=(lower[1], upper[1]),
    )
    panel.set_title(_title(result, len(problem.names) > 2))
    panel.locator_params(nbins=5)
    if len(problem.names) == 1:
        panel.set_yticks([])
    panel.figure.legend(handles=keys, loc="outside lower center", ncols=4, frameon=False)


def _groups(result: Drawable) -> list[tuple[str, str, Sequence[Region]]]:
    """The regions of each kind that there is, with a label and a colour."""
    groups: list[tuple[str, str, Sequence[Region]]]
    groups = [("precondition", SAFE, result.precondition.regions)]
    if isinstance(result, Cover):
        groups = [
            (f"safe, {percent(result.safe)}", SAFE, result.precondition.regions),
            (f"violating, {percent(result.violating)}", VIOLATING, result.violating_regions),
        ]
    return [group for group in groups if group[2]]


def _title(result: Drawable, sliced: bool) -> str:
    if not result.precondition.regions and not isinstance(result, Cover):
        return "No region"
    point = "the centre" if result.problem.input is None else "the test input"
    point = "the mean of the first rule's rows" if isinstance(result, Rules) else point
    title = f"A slice through {point}" if sliced else "The precondition"
    if isinstance(result, Cover):
        return title + ", with shares of the whole box"
    return title + " (dashed edges are open)" * (isinstance(result, Derivation) and not sliced)


def _padded(x: Floats, value: float = 0.0) -> Floats:
    """One input is drawn against a second that nothing depends on."""
    return np.append(x, value) if len(x) == 1 else x


def _view(result: Drawable) -> tuple[list[int], Floats]:
    """The two inputs to draw, and the point at which the others are held."""
    problem = result.problem
    through = (
        np.mean(problem.required_box("A plot"), axis=0) if problem.input is None else problem.input
    )
    weights = np.ones(len(through)) if problem.box is None else problem.box[1] - problem.box[0]
    if isinstance(result, Derivation):
        weights = np.abs(result.influence) + 1e-12 * (weights > 0)
    if isinstance(result, Rules):
        through = result.centre
        for rule in result.precondition.regions[:1]:
            assert isinstance(rule, Polytope)
            weights = weights * (np.abs(rule.floats[0][:1]).sum(axis=0) + 1e-12)
    if isinstance(result, Cover):
        # Just off the faces that boxes share, on which they would be drawn twice.
        through = through + 1e-9 * (problem.required_box("A plot")[1] - through)
    axes = sorted(np.argsort(-_padded(weights), kind="stable")[:2].tolist())
    return axes, _padded(through)


def _window(result: Drawable, axes: list[int], through: Floats) -> Floats:
    """The box, or for one path what is seen of its regions near the test input."""
    problem, x = result.problem, through[axes]
    reach = 4 * max(1, np.abs(x).max())
    if problem.box is None:
        ends = np.array([x - reach, x + reach])
    else:
        ends = np.array([_padded(problem.box[0], -1), _padded(problem.box[1], 1)])[:, axes]
    if isinstance(result, Derivation) and result.precondition.regions:
        region = _two_inputs(result.region)
        seen = slice_of(region, axes, through, *ends)
        if not seen and (point := centre_of(region).point) is not None:
            far = np.array([point[axes] - reach, point[axes] + reach])
            seen = slice_of(region, axes, through, *far)
        points = np.array([x, *seen])
        margin = 0.12 * np.ptp(points, axis=0)
        near = np.array([points.min(axis=0) - margin, points.max(axis=0) + margin])
        # An unbounded region runs off the picture, with no false edge where it was cut.
        cut = (points[:, None] == ends).any(axis=0) & (problem.box is None)
        ends = np.where(cut | (margin == 0), ends, near)
    return np.asarray(ends + np.array([[-0.5], [0.5]]) * (ends[1] - ends[0] < 1e-12))


def _two_inputs(region: Polytope) -> Polytope:
    if len(region.lower) > 1:
        return region
    coefficients = np.column_stack([region.floats[0], np.zeros(len(region))])
    box = _padded(region.lower, -np.inf), _padded(region.upper, np.inf)
    return Polytope(*box, coefficients, region.floats[1], region.strict, region.origins)


def _draw_regions(
    panel: Any,
    regions: Sequence[Region],
    axes: list[int],
    through: Floats,
    lower: Floats,
    upper: Floats,
    colour: str,
) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba

    polytopes = [_two_inputs(each) for each in regions if isinstance(each, Polytope)]
    slices = [(each, slice_of(each, axes, through, lower, upper)) for each in polytopes]
    polygons = [polygon for _, polygon in slices if polygon]
    few = len(regions) <= 8
    edges = to_rgba(colour, 0 if few else 0.8)
    panel.add_collection(
        PolyCollection(polygons, facecolors=to_rgba(colour, 0.4), edgecolors=edges, linewidths=0.3)
    )
    for polytope, polygon in slices if few else ():
        _draw_edges(panel, polytope, np.array(polygon).reshape(-1, 2), axes, through, colour)
    for region in regions:
        if not isinstance(region, Polytope):
            ends = _padded(region.lower, lower[1])[axes], _padded(region.upper, upper[1])[axes]
            grid = np.stack(np.meshgrid(*np.linspace(*ends, RASTER).T), axis=-1)
            points, inside = np.tile(through, (RASTER, 1)), np.zeros((RASTER, RASTER), bool)
            for line in range(RASTER):
                points[:, axes] = grid[line]
                inside[line] = region.contains(points[:, : len(region.lower)])
            panel.contourf(
                *np.moveaxis(grid, 2, 0), 1.0 * inside, [0.5, 1.5], colors=[colour], alpha=0.4
            )


def _draw_edges(
    panel: Any, polytope: Polytope, polygon: Floats, axes: list[int], through: Floats, colour: str
) -> None:
    coefficients, bounds = polytope.floats
    for edge in np.stack([polygon, np.roll(polygon, -1, axis=0)], axis=1):
        middle = through.copy()
        middle[axes] = edge.mean(axis=0)
        size = np.abs(coefficients) @ np.abs(middle) + np.abs(bounds)
        on = np.abs(coefficients @ middle - bounds) <= 1e-12 * size
        style = "--" if (on & polytope.strict).any() else "-"
        panel.plot(
            *edge.T, style, color=colour, linewidth=1.6, marker="." if len(polygon) == 1 else ""
        )
        if len(polygon) == 2:
            break
