"""A certifier's word on boxes: the postcondition holds on all of one, or on none of it."""

from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Elementwise
from flowcert_engine.network.rewrite import rewrite
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.properties.property import Property, Region, Row
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.search.bounding import bound
from flowcert_engine.search.boxes import Boxes
from flowcert_engine.search.chords import Range
from flowcert_engine.search.goal import as_rows, goals_of
from flowcert_engine.search.proofs import doubt, prove_certifier
from flowcert_engine.search.splitting import aims

# Keeping stable neurons' ranges must leave the outputs' at most this much wider.
TOLERATED_WIDTH = 1.02


class Judge:
    """`plain` is the model in `Affine` and `Relu` layers, and `network` is what the certifier runs.

    `switches` are the layers of `network` that a `Relu` reads. Unless `doubt` is None, a rule that
    runs is not proved, and no judgement may be used.
    """

    def __init__(self, problem: Problem, certifier: Certifier, box: Range, deadline: float) -> None:
        self._deadline = deadline
        self.plain = rewrite(problem.network, {"Affine", "Relu"})
        never = ((Row({}, {}, Fraction(-1)),),)
        region = Region(
            Polytope.of_box(*box).exact_box(), problem.postcondition.unsafe_cases() or never
        )
        (self._goal,) = goals_of(Property(self.plain.input_size, self.plain.output_size, (region,)))
        # A goal leaves out rows that only cut a face off the box, so a case may fail on those.
        self._faces = np.zeros((len(region.cases), self.plain.input_size), bool)
        for number, case in enumerate(region.cases):
            if len(self._goal.rows_of(number)) < len(case) or len(case) == 1:
                self._faces[number, [i for row in case if not row.outputs for i in row.inputs]] = (
                    True
                )
        self._analyzer = Analyzer(certifier, with_outputs(self.plain, as_rows(self._goal.sides)))
        self.network = self._analyzer.network
        relus = (layer for layer in self.network.layers if isinstance(layer, Elementwise))
        self.switches = sorted({layer.sources[0] for layer in relus})
        rules = self._analyzer.rules
        self.doubt = doubt(rules, prove_certifier(certifier, rules))

    def whole_box(self) -> Boxes:
        return Boxes.of_regions(self._goal)

    def bound(self, boxes: Boxes, keep_stable: bool = False) -> Boxes:
        if not len(boxes):
            return boxes
        return bound(self._analyzer, self._goal, boxes, self._deadline, keep_stable)[0]

    def can_keep_stable(self, halves: Boxes) -> bool:
        """Whether this certifier loses little if stable neurons are not bounded again."""
        few = halves.take(np.arange(min(len(halves), 32)))
        kept, fresh = (
            np.ptp(self.bound(few, keep).outputs, axis=0).sum() for keep in (True, False)
        )
        return bool(kept <= TOLERATED_WIDTH * fresh)

    def safe(self, boxes: Boxes) -> Mask:
        return np.asarray(~boxes.open.any(axis=1))

    def broken(self, boxes: Boxes) -> Mask:
        """Where every row of some unsafe case is true on the whole box."""
        goal = self._goal
        true = boxes.outputs[1][:, goal.columns] <= goal.limits[boxes.regions]
        on_face = (boxes.lower == goal.lower) | (boxes.upper == goal.upper)
        met = np.logical_and.reduceat(true, goal.starts, axis=1) & ~(on_face @ self._faces.T)
        return np.asarray(met.any(axis=1))

    def unstable(self, boxes: Boxes) -> Mask:
        """[B, neurons of the switches]"""
        ranges = map(boxes.range_of, self.switches)
        return np.hstack([boxes.open[:, :0], *((low < 0) & (high > 0) for low, high in ranges)])

    def aims(self, boxes: Boxes) -> Floats:
        return aims(self._goal, boxes)
