"""Runs a certifier on a network, for a batch of input boxes."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.graph import Affine, Network
from flowcert_engine.network.rewrite import rewrite
from flowcert_engine.numerics.rounding import DYADIC_TERMS, is_dyadic
from flowcert_engine.runtime.bounds import Bounds, Known, LayerBounds
from flowcert_engine.runtime.passes import Pass, Task
from flowcert_engine.runtime.rules.frames import Run, Unbounded
from flowcert_engine.runtime.rules.operations import OPERATIONS
from flowcert_engine.runtime.rules.steps import (
    AffineStep,
    backward_steps,
    forward_steps,
    layer_metadata,
)
from flowcert_engine.runtime.values.affine import AffineForms
from flowcert_engine.runtime.values.space import Grids, Space
from flowcert_language.errors import ProgramError
from flowcert_language.program import Direction, Rule

# One pass takes as many boxes as have this many neurons in all.
PASS_NEURONS = 2**20


def _keep_freed_memory() -> None:
    """Once it has freed one large block, glibc stops handing smaller ones back to the system.

    Otherwise every temporary array is paged in afresh, which can take longer than its arithmetic.
    """
    np.empty(31 * 2**20, np.uint8)


class Analyzer:
    """`network` is the network as rewritten for the certifier, and `rules` those that run on it.

    With `outputs_only`, a neuron on which no output depends is not back-substituted. Its bounds
    are true, though they may be looser than the certifier's.

    Raises ProgramError if the certifier cannot run on the network.
    """

    def __init__(self, certifier: Certifier, network: Network, outputs_only: bool = False) -> None:
        flows = certifier.compiled.flows
        if not flows or flows[0].direction is not Direction.FORWARD:
            program = certifier.program
            raise ProgramError(
                "This certifier can be proved but not run: it does not start with a forward flow. "
                "Add one, such as `flow(forward, n[layer], true, NAME)`.",
                program.flows[0].span if flows else program.shape.span,
            )
        _keep_freed_memory()
        self.certifier = certifier
        self.network = rewrite(network, set(flows[0].rules), certifier.declared)
        self._tasks = tuple(self._schedule(outputs_only))
        sources = (task.rule.source for task in self._tasks)
        self.rules: tuple[Rule, ...] = tuple(dict.fromkeys(filter(None, sources)))
        self._neurons = sum(layer.size for layer in self.network.layers)
        self._grids = Grids(1)
        self._persistent: dict[object, object] = {}
        self._dyadic = self._neurons <= DYADIC_TERMS and all(
            is_dyadic(term.weights.values).all()
            for layer in self.network.layers
            if isinstance(layer, Affine)
            for term in layer.terms
        )

    def affine_forms(self, layer: int) -> AffineForms:
        step = self._tasks[layer - 1].step
        assert isinstance(step, AffineStep)
        return step.affine

    def _schedule(self, outputs_only: bool) -> Iterator[Task]:
        """The first flow sets every layer. A later one leaves those that it has no rule for."""
        layers, flows = self.network.layers, self.certifier.compiled.flows
        forward = list(forward_steps(self.network, outputs_only and len(flows) == 1))
        for step in forward:
            if step.operator not in flows[0].rules:
                transformer = self.certifier.program.flows[0].transformer
                raise ProgramError(
                    f"`{transformer.name}` has no rule for `{step.operator}`, which the model's "
                    f"node '{layers[step.layer].name}' needs. Add one, or use another certifier.",
                    transformer.span,
                )
        sizes = [layer.size for layer in layers]
        for flow in flows:
            steps = forward
            if flow.direction is Direction.BACKWARD:
                steps = [back for step in forward for back in backward_steps(step, sizes)]
                steps.sort(key=lambda step: -step.layer)
            for step in steps:
                if step.operator in flow.rules:
                    metadata = layer_metadata(self.network, step.layer)
                    yield Task(step, flow.rules[step.operator].on_layer(metadata), flow.stop)

    def run(
        self,
        lower: Floats,
        upper: Floats,
        known: Mapping[int, Known] | None = None,
        deadline: float | None = None,
    ) -> Bounds:
        """Bounds for the boxes lower[b] <= x <= upper[b]. `known` is by layer of `network`.

        Raises TimeoutError once `time.monotonic()` passes `deadline`, and ProgramError for a fault
        of the certifier.
        """
        lower, upper = np.asarray(lower, float), np.asarray(upper, float)
        if lower.shape != upper.shape or lower.shape[1:] != (self.network.input_size,):
            raise ValueError(f"boxes must be [count, {self.network.input_size}], not {lower.shape}")
        count, parts = len(lower), []
        usable = np.logical_and.reduce(np.isfinite(lower) & np.isfinite(upper), axis=1).nonzero()[0]
        reason = None if len(usable) == count else "an input has no finite range"
        size = max(1, PASS_NEURONS // self._neurons)
        pending = [usable[start : start + size] for start in range(0, len(usable), size)]
        while pending:
            if not len(boxes := pending.pop()):
                continue
            try:
                parts.append((boxes, self._pass(boxes, lower, upper, known or {}, deadline)[0]))
            except Unbounded as lost:
                reason = lost.reason
                pending.append(np.delete(boxes, lost.boxes))
            except MemoryError:
                if len(boxes) > 1:
                    pending += np.array_split(boxes, 2)
                else:
                    reason = "this certifier needs more memory on this model than the budget allows"
        if len(parts) == 1 and len(parts[0][0]) == count:
            return parts[0][1]
        return self._assembled(parts, count, reason)

    def inspect(
        self, lower: Floats, upper: Floats, known: Mapping[int, Known]
    ) -> tuple[Bounds, Run]:
        """One pass, and the run that holds its fields. Raises Unbounded."""
        return self._pass(np.arange(len(lower)), lower, upper, known, None)

    def _pass(
        self,
        boxes: Indices,
        lower: Floats,
        upper: Floats,
        known: Mapping[int, Known],
        deadline: float | None,
    ) -> tuple[Bounds, Run]:
        if len(boxes) < len(lower):
            known = {layer: each.take(boxes) for layer, each in known.items()}
        compiled, grids = self.certifier.compiled, self._grids
        if grids.boxes != len(boxes):
            grids = self._grids = Grids(len(boxes))
        space = Space(
            self.network, grids, self._dyadic, floored=compiled.magnitude_floor is not None
        )
        with np.errstate(all="ignore"):
            run = Run(space, OPERATIONS, deadline, compiled.start, self._persistent)
            one = Pass(compiled, run, known)
            return one.over(lower[boxes], upper[boxes], self._tasks), run

    def _assembled(
        self, parts: Sequence[tuple[Indices, Bounds]], count: int, reason: str | None
    ) -> Bounds:
        """Boxes that are in no part have no bounds."""
        layers, empty = [], np.zeros(count, bool)
        for k, layer in enumerate(self.network.layers):
            upper = np.full((count, layer.size), math.inf)
            lower = -upper
            for boxes, part in parts:
                lower[boxes], upper[boxes] = part.layers[k].lower, part.layers[k].upper
            layers.append(LayerBounds(lower, upper, sum(p.layers[k].seconds for _, p in parts)))
        for boxes, part in parts:
            empty[boxes], reason = part.empty, reason or part.reason
        return Bounds(tuple(layers), empty, reason)
