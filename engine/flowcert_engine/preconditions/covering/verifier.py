"""Deciding the postcondition on boxes: by one pass of a certifier, or by the whole search."""

import time
from dataclasses import replace
from fractions import Fraction

import numpy as np

from flowcert_engine.arrays import Floats, Mask
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.graph import Elementwise, Network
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
from flowcert_engine.search.results import Verdict
from flowcert_engine.search.splitting import aims
from flowcert_engine.search.verifier import Verifier
from flowcert_language.workers import available_cores

# Keeping stable neurons' ranges must leave the outputs' at most this much wider.
TOLERATED_WIDTH = 1.02


class BoxVerifier:
    """`relu_network` is the model in `Affine` and `Relu` layers, and the certifier runs `network`.

    `preactivations` are the layers of `network` that a `Relu` reads. Unless `doubt` is None, a rule
    that runs is not proved, and no answer may be used.
    """

    def __init__(self, problem: Problem, certifier: Certifier, box: Range, deadline: float) -> None:
        self._deadline = deadline
        self.relu_network = rewrite(problem.network, {"Affine", "Relu"})
        cases = problem.postcondition.unsafe_cases() or ((Row({}, {}, Fraction(-1)),),)
        self._cases = tuple(tuple(replace(row, origin=None) for row in case) for case in cases)
        (self._goal,) = goals_of(self._property(box))
        # A goal leaves out rows that only cut a face off the box, so a case may fail on those.
        self._faces = np.zeros((len(cases), self.relu_network.input_size), bool)
        for number, case in enumerate(cases):
            if len(self._goal.rows_of(number)) < len(case) or len(case) == 1:
                self._faces[number, [i for row in case if not row.outputs for i in row.inputs]] = (
                    True
                )
        self._analyzer = Analyzer(
            certifier, with_outputs(self.relu_network, as_rows(self._goal.sides))
        )
        self.network = self._analyzer.network
        relus = (layer for layer in self.network.layers if isinstance(layer, Elementwise))
        self.preactivations = sorted({layer.sources[0] for layer in relus})
        rules = self._analyzer.rules
        proofs = prove_certifier(certifier, rules)
        self.doubt = doubt(rules, proofs)
        # A region is a set of real inputs. A counterexample is never shown, and needs no replay.
        real = Network(self.relu_network.layers, self.relu_network.input_shape)
        self._search = Verifier(certifier, real, lambda x: evaluate(real, x[None])[0], proofs)

    def _property(self, box: Range) -> Property:
        region = Region(Polytope.of_box(*box).exact_box(), self._cases)
        return Property(self.relu_network.input_size, self.relu_network.output_size, (region,))

    def proves(self, box: Range, share: float) -> bool:
        """By branch and bound, in this share of the time that is left."""
        seconds = share * max(self._deadline - time.monotonic(), 0)
        found = self._search.decide(self._property(box), timeout=seconds, cores=available_cores())
        return found.verdict is Verdict.HOLDS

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
        """[B, neurons of the preactivations]"""
        ranges = map(boxes.range_of, self.preactivations)
        return np.hstack([boxes.open[:, :0], *((low < 0) & (high > 0) for low, high in ranges)])

    def aims(self, boxes: Boxes) -> Floats:
        return aims(self._goal, boxes)
