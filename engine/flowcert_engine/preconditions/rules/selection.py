"""Choosing rules by greedy set cover: each admits as many as it can of the rows that are left."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from flowcert_engine.arrays import Floats, Indices
from flowcert_engine.data.tables import Table
from flowcert_engine.network.evaluate import evaluate
from flowcert_engine.network.fold import with_outputs
from flowcert_engine.network.rewrite import rewrite
from flowcert_engine.numerics.rationals import floats_below
from flowcert_engine.numerics.rounding import add_down
from flowcert_engine.preconditions.paths.conditions import POSTCONDITION, parts_of, path_conditions
from flowcert_engine.preconditions.precondition import Precondition
from flowcert_engine.preconditions.problem import Problem
from flowcert_engine.preconditions.regions.polytope import Polytope
from flowcert_engine.preconditions.regions.redundancy import cuts_box, minimal_rows
from flowcert_engine.preconditions.results import DEFAULT_SECONDS, Admission, Rules
from flowcert_engine.preconditions.rules.decimals import in_decimals
from flowcert_engine.preconditions.rules.fitting import Fit, Units
from flowcert_engine.preconditions.rules.relaxed_path import relu_layers

# A rule is fitted to rows that are moved by up to this share of the difference of two others, so
# that it also admits rows that it has not seen.
JITTER = 0.5
SAMPLES, SAMPLED_VALUES = 4_000, 2**22
# The first few rules admit most rows, so each is the best of several long fits.
FIRST_RULES, STARTS = 5, 3
LONG_FIT, SHORT_FIT = 600, 200
# A fit holds a coefficient for each pair of neurons. Past this, each row gets its own path.
MOST_FITTED_NEURONS = 2_048


def cover_rows(
    problem: Problem,
    data: Table,
    holdout: Table | None = None,
    *,
    most: int | None = None,
    timeout: float = DEFAULT_SECONDS,
    progress: Callable[[float], None] | None = None,
) -> Rules:
    """It stops at `most` rules, at the time limit or at Ctrl-C, and returns what it has by then."""
    started, found, stopped = time.monotonic(), list[Polytope](), True
    wanted = data.inputs[problem.is_considered(data.inputs) & problem.is_met(data.inputs)]
    with suppress(KeyboardInterrupt, TimeoutError):
        proposer = _Proposer(problem, data.inputs, wanted, started + timeout)
        for rule in itertools.islice(proposer.rules(), most):
            found.append(rule)
            if progress:
                progress(1 - float(proposer.left.mean()))
        stopped = False
    precondition = problem.precondition(_by_rows_added(found, wanted))
    own = _admission(problem, precondition, data)
    other = None if holdout is None else _admission(problem, precondition, holdout)
    first = wanted[precondition.locate_positions(wanted) == 0] if found else data.inputs
    seconds = time.monotonic() - started
    return Rules(problem, precondition, own, other, first.mean(axis=0), most, stopped, seconds)


def _by_rows_added(rules: list[Polytope], rows: Floats) -> Iterator[Polytope]:
    admits = np.array([rule.contains(rows) for rule in rules])
    while admits.any():
        best = int(admits.sum(axis=1).argmax())
        yield rules[best]
        admits &= ~admits[best]


def _admission(problem: Problem, precondition: Precondition, table: Table) -> Admission:
    first, met = precondition.locate_written(table), problem.is_met(table.inputs)
    added = np.bincount(first[first >= 0], minlength=len(precondition.regions))
    outside = met & ~problem.is_considered(table.inputs)
    return Admission(len(first), int(met.sum()), int(outside.sum()), tuple(added.tolist()))


class _Proposer:
    """Rules for the `wanted` rows of the data. Those that no rule admits yet are `left`."""

    def __init__(self, problem: Problem, data: Floats, wanted: Floats, deadline: float) -> None:
        self._problem, self._wanted, self._deadline = problem, wanted, deadline
        self._box, self._rng = problem.required_box("--cover"), np.random.default_rng(0)
        rows = problem.member_condition.rows
        self._network = with_outputs(rewrite(problem.network, {"Affine", "Relu"}), rows)
        self._limits = floats_below(row.bound for row in rows)
        self._clauses = np.cumsum([0, *map(len, problem.member_condition.clauses)])
        neurons = sum(self._network.layers[k].size for k in relu_layers(self._network))
        self._count = min(SAMPLES, SAMPLED_VALUES // (neurons + data.shape[1]))
        can_fit = bool(rows) and neurons <= MOST_FITTED_NEURONS and data.size > 0
        some = self._rng.permutation(data)[: self._count]
        self._units = Units.of(self._network, some) if can_fit else None
        self._found: list[Polytope] = []
        self.left = np.ones(len(wanted), bool)

    def rules(self) -> Iterator[Polytope]:
        """Raises TimeoutError at the deadline."""
        untried = self.left.copy()
        while len(seeds := np.flatnonzero(self.left & untried)):
            if time.monotonic() > self._deadline:
                raise TimeoutError
            seed = self._rng.choice(seeds)
            rule = max(self._fitted(seed), key=self._gain, default=None)
            if rule is None or not self._gain(rule):
                rule, untried[seed] = self._own_path(self._wanted[seed]), False
            if rule is not None:
                soon = time.monotonic() + (self._deadline - time.monotonic()) / 16
                admitted = rule.contains(self._wanted)
                needed, _ = minimal_rows(rule, self._wanted[admitted].mean(axis=0), soon)
                self._found.append(rule.take(needed))
                self.left &= ~admitted
                yield self._found[-1]

    def _gain(self, rule: Polytope) -> int:
        return int(rule.contains(self._wanted[self.left]).sum())

    def _fitted(self, seed: int) -> Iterator[Polytope]:
        """From all the rows that are left, and from fewer and fewer of those nearest the seed,
        which share its encoded categories."""
        if self._units is None:
            return
        outputs, is_first = self._truest_rows(self._wanted[seed]), len(self._found) < FIRST_RULES
        rows = self._wanted[self.left]
        offsets = (rows - self._wanted[seed]) @ self._units.whitening[:-1, :-1].T
        rows = rows[np.argsort(np.square(offsets).sum(axis=1))]
        encoded = list(self._problem.network.categories)
        alike = rows[(rows == self._wanted[seed])[:, encoded].all(axis=1)]
        nested = [rows] * (len(alike) < len(rows))
        nested += [alike[: 1 + len(alike) // 4**k] for k in range(STARTS - len(nested))]
        for near in nested:
            samples = self._samples(near, outputs)
            fit = Fit(
                self._network, outputs, self._limits[outputs], self._units, near[: self._count]
            )
            seconds = (self._deadline - time.monotonic()) / (2 * STARTS)
            fit.ascend(samples, self._rng, LONG_FIT if is_first else SHORT_FIT, max(seconds, 1e-3))
            yield (rule := self._proved(fit))
            if len(near) == 1 or (not is_first and self._gain(rule)):
                return

    def _truest_rows(self, x: Floats) -> Indices:
        """A convex rule proves one row of each clause."""
        excess = evaluate(self._network, x[None])[0] - self._limits
        spans = itertools.pairwise(self._clauses)
        return np.array([start + excess[start:end].argmin() for start, end in spans])

    def _samples(self, near: Floats, outputs: Indices) -> Floats:
        """The rows, and points around them that meet the postcondition and have no rule yet."""
        x, a, b = (self._rng.choice(each, self._count) for each in (near, *[self._wanted] * 2))
        moves = self._rng.uniform(0, JITTER, (self._count, 1)) * (a - b)
        moves[:, list(self._problem.categories)] = 0
        x = np.clip(x + moves, *self._box)
        useful = np.asarray((evaluate(self._network, x) < self._limits)[:, outputs].all(axis=1))
        for rule in self._found:
            useful[useful] = ~rule.contains(x[useful])
        return np.vstack([self._rng.choice(near, self._count // 8), x[useful]])

    def _proved(self, fit: Fit) -> Polytope:
        rows, errors = fit.path.proved_rows(fit.envelopes, np.abs(self._box).max(axis=0))
        bounds, count = add_down(-rows[:, -1], -errors), len(fit.path.outputs)
        origins = np.array([POSTCONDITION] * count + ["neurons"] * (len(rows) - count), object)
        if not (np.isfinite(rows).all() and np.isfinite(bounds).all()):
            rows, bounds = np.zeros_like(rows), np.full(len(rows), -1.0)  # No input meets these.
        strict = np.zeros(len(rows), bool)
        return self._tidied(Polytope(*self._box, rows[:, :-1], bounds, strict, origins))

    def _tidied(self, rule: Polytope) -> Polytope:
        """In short decimals, and with no category of which it admits no row."""
        if len(admitted := self._wanted[rule.contains(self._wanted)]):
            rule = rule.within(*self._problem.box_of_codes(admitted))
        return in_decimals(rule.take(cuts_box(rule)))

    def _own_path(self, x: Floats) -> Polytope | None:
        """None for an input that is within rounding of the postcondition's edge, or its path's."""
        found = path_conditions(self._problem.network, x, self._problem.member_condition, self._box)
        part = next(parts_of(found.guards.cutting(), found.clauses, x, self._deadline), None)
        rules = (self._tidied(part.conditions.inner), part.conditions.inner) if part else ()
        return next((rule for rule in rules if rule.contains(x[None])[0]), None)
