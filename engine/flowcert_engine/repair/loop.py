"""Find violations, change the weights, certify: until the saved model is proved."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.certifier import Certifier
from flowcert_engine.network.graph import Network
from flowcert_engine.network.load import load_network
from flowcert_engine.repair.constraints import Conflict
from flowcert_engine.repair.fitting import Fitter
from flowcert_engine.repair.graph import DenseGraph
from flowcert_engine.repair.outputs import dense_part
from flowcert_engine.repair.requirement import Requirement
from flowcert_engine.repair.results import RepairVerdict
from flowcert_engine.repair.violations import attacked_points, with_path_vertices
from flowcert_engine.search.proofs import prove_certifier
from flowcert_engine.search.results import Result, Verdict
from flowcert_engine.search.verifier import Verifier
from flowcert_language.workers import available_cores

# The share of the time left that a proof may take before its margin is raised instead. It doubles
# whenever that happens.
FIRST_PROOF_SHARE, LARGEST_PROOF_SHARE = 1 / 8, 1 / 2
WITNESSES = 8
FURTHER_ATTACKS = 7
# A margin grows a little with each round, so that the rounds end, and more after a failed proof.
GROWTH, GROWTH_AFTER_PROOF, GROWTH_AFTER_TIMEOUT = 1.03, 1.5, 3.0


@dataclass(eq=False)
class RepairLoop:
    """Every search and proof reads `candidate`, the bytes that would be saved."""

    graph: DenseGraph
    requirements: Sequence[Requirement]
    fitter: Fitter
    certifier: Certifier
    rng: np.random.Generator
    deadline: float
    progress: Callable[[str], None]

    def __post_init__(self) -> None:
        self.rounds, self._proof_share = 0, FIRST_PROOF_SHARE
        self.candidate, self.model = self.graph.saved(self.graph.original)
        self._points: Floats = np.empty((0, self.model.prefix.input_size))
        self._proofs = prove_certifier(self.certifier)

    def run(self) -> tuple[RepairVerdict, str]:
        while time.monotonic() < self.deadline:
            network = dense_part(load_network(self.candidate))
            if not self._is_broken(network) and (ending := self._certify(network)):
                return ending
            self.rounds += 1
            self._report("changing the weights")
            try:
                fitted = self.fitter.fit(self.model, self._points, self.deadline)
            except Conflict as conflict:
                return RepairVerdict.CONFLICT, str(conflict)
            self.candidate, self.model = self.graph.saved(fitted)
        return (
            RepairVerdict.TIMEOUT,
            "No repair was proved in time. Allow more, or shrink the property.",
        )

    def _is_broken(self, network: Network) -> bool:
        """An attack is far quicker than a proof that fails, so the main property gets several."""
        self._report("looking for violations")
        for attacked in (self.requirements, *[self.requirements[:1]] * FURTHER_ATTACKS):
            if time.monotonic() < self.deadline and self._attack(network, attacked):
                return True
        return False

    def _attack(self, network: Network, requirements: Sequence[Requirement]) -> bool:
        """Whether it found new points. A model is left alone until it is really unsafe."""
        before = len(self._points)
        for requirement in requirements:
            if requirement.is_stronger and not requirement.violated:
                continue
            margin = requirement.margin / 2 if requirement.violated else 0
            found = attacked_points(network, requirement, margin, self.rng)
            if len(found):
                self._add(network, requirement, found, GROWTH)
        return len(self._points) > before

    def _certify(self, network: Network) -> tuple[RepairVerdict, str] | None:
        """How the repair ends, or None if it goes on with more points or a wider margin."""
        verifier = Verifier.for_model(self.certifier, self.candidate, self._proofs)
        for requirement in self.requirements:
            result = self._decide(verifier, requirement)
            if result.verdict is Verdict.HOLDS:
                continue
            if result.verdict is Verdict.VIOLATED:
                found = np.array([each.input for each in result.counterexamples])
                self._add(network, requirement, found, GROWTH_AFTER_PROOF)
                return None
            near = attacked_points(network, requirement, 2 * requirement.margin, self.rng)
            if result.verdict is Verdict.UNKNOWN and not (result.guaranteed and len(near)):
                return RepairVerdict.UNKNOWN, f"{requirement.name}: {result.reason}"
            self._add(network, requirement, near, GROWTH_AFTER_TIMEOUT)
            self._proof_share = min(2 * self._proof_share, LARGEST_PROOF_SHARE)
            return None
        names = ", ".join(each.name for each in self.requirements)
        state = "repaired model, as saved" if self.rounds else "model, which needed no change"
        return RepairVerdict.HOLDS, f"Proved of the {state}: {names}."

    def _decide(self, verifier: Verifier, requirement: Requirement) -> Result:
        def report(share: float) -> None:
            self._report(f"certifying {requirement.name}, {share:.0%} decided")

        report(0)
        left = self.deadline - time.monotonic()
        return verifier.decide(
            requirement.stated,
            timeout=max(left * self._proof_share if requirement.violated else left, 1e-3),
            progress=lambda status: report(status.decided),
            witnesses=WITNESSES,
            cores=available_cores(),
        )

    def _add(self, network: Network, requirement: Requirement, x: Floats, growth: float) -> None:
        more = with_path_vertices(network, requirement, x, self.deadline)
        self._points = np.unique(np.vstack([self._points, more]), axis=0)
        requirement.latest = np.vstack([x[:1], requirement.latest])
        requirement.raise_margin(growth)

    def _report(self, step: str) -> None:
        self.progress(f"Round {self.rounds}, {len(self._points):,} inputs: {step}")
