"""The lines that a certifier's rule gives for some neurons, at many values of its parameters.

The rule runs as it always does, with its rounding accounted for, on a small network whose inputs
are the neurons' operands. Each box of that run is one choice of the parameters. Every field that
the shape puts under or over the neuron is then a sound line in those operands.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.compiler.compiled import Compiled, CompiledRule
from flowcert_engine.compiler.ir import IRNode
from flowcert_engine.network.graph import Network
from flowcert_engine.network.local import Local, local
from flowcert_engine.numerics.rounding import TINY, add_down, add_up, gamma
from flowcert_engine.plan.lines import Lines
from flowcert_engine.plan.plan import Range
from flowcert_engine.runtime.blocks.kinds import Diagonal
from flowcert_engine.runtime.bounds import Known
from flowcert_engine.runtime.passes import Pass, Task
from flowcert_engine.runtime.rules.frames import Run
from flowcert_engine.runtime.rules.operations import OPERATIONS
from flowcert_engine.runtime.rules.steps import forward_step
from flowcert_engine.runtime.values.forms import Form
from flowcert_engine.runtime.values.kinds import as_form
from flowcert_engine.runtime.values.space import Grids, Space

# Parameters that move together take so many values. Several also take so many that differ.
TOGETHER = 17
APART = 48
CELLS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class Sampler:
    """For one layer of a network, with the rules of the certifier's first flow."""

    compiled: Compiled
    network: Network
    layer: int
    rule: CompiledRule

    @cached_property
    def parameters(self) -> tuple[IRNode, ...]:
        """A parameter of the affine rule may reach a line through a field of the operand."""
        return (*self._lines_alone.parameters, *self._affine.parameters)

    @property
    def _affine(self) -> CompiledRule:
        return self.compiled.flows[0].rules["Affine"]

    @cached_property
    def _lines_alone(self) -> CompiledRule:
        """The rule with a line in place of each other field, which would be wasted work."""
        fields, lines = self.rule.fields, [k for side in self.compiled.line_fields for k in side]
        kept = (field if k in lines else fields[lines[0]] for k, field in enumerate(fields))
        return CompiledRule(self.rule.source, tuple(kept))

    @cached_property
    def _choices(self) -> Floats:
        """Parameters need values that differ only if some line reads several."""
        own = max(len(CompiledRule(None, (e,)).parameters) for e in self._lines_alone.fields)
        return _choices(len(self.parameters), own + len(self._affine.parameters) > 1)

    def plain(self, neurons: Indices, ends: Range) -> tuple[Lines, Lines]:
        """The lines of a plain pass. `ends` bound the operands, [operands, neurons]."""
        return self._lines(neurons, ends, self._choices[:1])

    def every(self, neurons: Indices, ends: Range) -> tuple[Lines, Lines]:
        """Lower and upper lines for many values of the parameters, the plain pass's first."""
        return self._lines(neurons, ends, self._choices)

    def _lines(self, neurons: Indices, ends: Range, choices: Floats) -> tuple[Lines, Lines]:
        small = local(self.network, self.layer, neurons)
        size = max(1, CELLS_AT_ONCE // ends[0].size)
        with np.errstate(all="ignore"):
            parts = [
                self._run(small, ends, choices[start : start + size])
                for start in range(0, len(choices), size)
            ]
        below, above = (_stacked([each for part in parts for each in part[k]]) for k in (0, 1))
        return below, above

    def _run(self, small: Local, ends: Range, choices: Floats) -> list[list[Lines]]:
        compiled, layers = self.compiled, small.network.layers
        lower, upper = (np.tile(end.ravel(), (len(choices), 1)) for end in ends)
        space = Space(
            small.network, Grids(len(choices)), False, compiled.magnitude_floor is not None
        )
        run = Run(space, OPERATIONS, None, compiled.start, {})
        run.parameters = dict(zip(self.parameters, choices.T, strict=True))
        known = {}
        for copy, start in small.copies.items():
            own = slice(start, start + layers[copy].size)
            known[copy] = Known(lower[:, own], upper[:, own], np.ones(lower[:, own].shape, bool))
        one = Pass(compiled, run, known)
        one.start(lower, upper)
        for copy in small.copies:
            one.apply(Task(forward_step(copy, layers[copy]), self._affine))
        fields = one.fields(Task(forward_step(small.layer, layers[small.layer]), self._lines_alone))
        magnitudes = np.maximum(-ends[0], ends[1])
        starts = {0: 0, **small.copies}
        return [
            [_read(as_form(fields[k], space), starts, magnitudes, space, side) for k in positions]
            for side, positions in enumerate(compiled.line_fields)
        ]


@cache
def _choices(parameters: int, apart: bool) -> Floats:
    """[choices, parameters]: shares of each parameter's range. NaN stands for its `start`."""
    parts = [np.full((1, parameters), np.nan)]
    if parameters:
        parts.append(np.linspace(0, 1, TOGETHER)[:, None].repeat(parameters, axis=1))
    if apart:
        # Half are at the corners, where a line that is linear in each parameter is at its best.
        spread = np.random.default_rng(0).uniform(0, 1, (APART, parameters))
        spread[: APART // 2] = spread[: APART // 2].round()
        parts.append(np.unique(spread, axis=0))
    return np.concatenate(parts)


def _read(
    form: Form, starts: Mapping[int, int], magnitudes: Floats, space: Space, side: int
) -> Lines:
    """A field's lines, with a knot for each box. One that reads more than its operands is NaN.

    An operand stands both in the inputs and in a copy, and adding its two slopes is rounded.
    """
    (operands, count), boxes = magnitudes.shape, space.boxes
    number = form.constant.spread(boxes * count)
    intercepts = (number.upper() if side else number.lower()).copy()
    slopes = np.zeros((operands, boxes * count))
    for source, block in form.blocks.items():
        terms = block.explicit()
        rows = np.arange(len(intercepts))
        if not isinstance(terms, Diagonal):
            terms = terms.to_sparse()
            rows = terms.rows
        if source not in starts:  # The neuron itself, as in `L = curr`.
            intercepts[rows[terms.values != 0]] = np.nan
            continue
        operand, neuron = np.divmod(terms.columns + starts[source], count)
        slopes[operand, rows] += terms.values
        intercepts[rows[(neuron != rows % count) & (terms.values != 0)]] = np.nan
    lines = Lines.of(
        slopes.reshape(operands, boxes, count).swapaxes(0, 1), intercepts.reshape(boxes, -1)
    )
    if len(form.blocks) < 2:
        return lines
    error = gamma(operands + 2) * np.einsum("kwn,wn->kn", np.abs(lines.slopes), magnitudes) + TINY
    moved = add_up(lines.intercepts, error) if side else add_down(lines.intercepts, -error)
    return Lines.of(lines.slopes, moved)


def _stacked(parts: Sequence[Lines]) -> Lines:
    slopes = np.concatenate([each.slopes for each in parts])
    return Lines.of(slopes, np.concatenate([each.intercepts for each in parts]))
