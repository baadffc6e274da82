"""Making plans from a certifier's rules, for given ranges and for the parts that splits leave."""

from dataclasses import replace
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from flowcert_engine.arrays import Floats, Indices, Mask
from flowcert_engine.network.graph import Affine, Input
from flowcert_engine.network.layout import cone_of_influence
from flowcert_engine.network.local import operands_of
from flowcert_engine.numerics.rounding import NEGLIGIBLE
from flowcert_engine.plan.lines import Lines, envelope, joined
from flowcert_engine.plan.plan import Envelopes, Plan, Range, Ranges, Relaxation
from flowcert_engine.plan.subproblems import Batch, Narrowed, Splits
from flowcert_engine.runtime.analyzer import Analyzer
from flowcert_engine.runtime.rules.frames import Unbounded
from flowcert_engine.runtime.sampling import Sampler

KNOTS = 13
# Two lines that differ by less than this share of their size leave a neuron no room.
MEETING = 1e-10
# A layer keeps the lines of so many split neurons, and the relaxations for so many sets of ranges.
MOST_ENTRIES = 2**14
KEPT_RELAXATIONS = 3
# Weights and operands in all. A plan writes each of them out.
MOST_TERMS = 2**27


def has_plans(analyzer: Analyzer) -> bool:
    """Whether the shape puts a `PolyExp` on each side of a neuron, and a plan would fit."""
    layers = analyzer.network.layers[1:]
    terms = [term.weights for each in layers if isinstance(each, Affine) for term in each.terms]
    sizes = [each.shape[0] * each.fan_in for each in terms]
    sizes += [p.size for e in layers if not isinstance(e, Affine) for _, p in operands_of(e)]
    return bool(terms) and all(analyzer.certifier.compiled.line_fields) and sum(sizes) <= MOST_TERMS


class Planner:
    """For an analyzer that `has_plans`. Its methods raise Unbounded where a rule gives no line."""

    def __init__(self, analyzer: Analyzer) -> None:
        self.network, compiled = analyzer.network, analyzer.certifier.compiled
        self._samplers = {
            number: Sampler(compiled, self.network, number, compiled.flows[0].rules[each.operator])
            for number, each in enumerate(self.network.layers)
            if not isinstance(each, Affine | Input)
        }
        self._relaxed = lru_cache(KEPT_RELAXATIONS * len(self._samplers))(self._relax)
        self._tables: WeakKeyDictionary[Relaxation, _Table] = WeakKeyDictionary()

    def plan(self, ranges: Ranges, last: int | None = None) -> Plan:
        """For objectives on the layers up to `last`."""
        relaxations = {}
        for number in self._samplers:
            if last is None or number <= last:
                read = self.network.layers[number].sources
                ends = (end.tobytes() for layer in read for end in ranges[layer])
                relaxations[number] = self._relaxed(number, *ends)
        return Plan(self.network, ranges, relaxations)

    def _relax(self, number: int, *stored: bytes) -> Relaxation:
        read = _pairs([np.frombuffer(each) for each in stored])
        groups, sampler = operands_of(self.network.layers[number]), self._samplers[number]
        lower, upper = (
            np.concatenate(
                [ends[k][places] for ends, (_, places) in zip(read, groups, strict=True)]
            )
            for k in (0, 1)
        )
        with np.errstate(all="ignore"):
            plain = _finite(sampler.plain(np.arange(lower.shape[1]), (lower, upper)))
            matters = cone_of_influence(self.network)[number]
            meet = _meet(*plain, (lower, upper)) & matters
            relaxed = np.flatnonzero(matters & ~meet)
            ends = lower[:, relaxed], upper[:, relaxed]
            lines = plain[0].take(relaxed), plain[1].take(relaxed)
            if len(relaxed) and sampler.parameters:
                lines = _finite(sampler.every(relaxed, ends))
            envelopes, start = _envelopes(lines, ends)
        # A neuron that no output depends on gets constants, which keeps it out of every product.
        reach = [2 * each.sizes(np.maximum(-lower, upper)) * ~matters for each in plain]
        below, above = (
            Lines.of(each.slopes[:1] * meet, each.intercepts[:1] * meet + constant)
            for each, constant in zip(plain, (-reach[0], reach[1]), strict=True)
        )
        return Relaxation(
            number,
            tuple(source for source, places in groups for _ in places),
            np.concatenate([places for _, places in groups]),
            (below, above),
            relaxed,
            envelopes,
            start,
        )

    def narrowed(self, plan: Plan, batch: Batch) -> Batch:
        """The batch with the lines that the rules give its split neurons on what is left."""
        narrowed = {}
        for layer in np.unique(batch.splits["layer"]).tolist():
            own, relaxation = batch.splits["layer"] == layer, plan.relaxations[layer]
            table = self._tables.get(relaxation)
            if table is None or len(table.entries) > MOST_ENTRIES:
                table = self._tables[relaxation] = _Table(relaxation.envelopes)
            neurons, columns, ends = _split_ranges(relaxation, batch.splits[own], batch.owners[own])
            entries = self._entries(relaxation, table, neurons, ends)
            narrowed[layer] = Narrowed(neurons, columns, entries, table.envelopes)
        return replace(batch, narrowed=narrowed)

    def _entries(
        self, relaxation: Relaxation, table: "_Table", neurons: Indices, ends: Range
    ) -> Indices:
        rows = np.column_stack([neurons, ends[0].T, ends[1].T])
        keys = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel().tolist()
        missing = {key: k for k, key in enumerate(keys) if key not in table.entries}
        if missing:
            picked, known = np.array(list(missing.values())), table.envelopes
            cells, ends = (
                relaxation.relaxed[neurons[picked]],
                (ends[0][:, picked], ends[1][:, picked]),
            )
            with np.errstate(all="ignore"):
                sampled = self._samplers[relaxation.layer].every(cells, ends)
                lines = _finite(sampled, relaxation.envelopes.take(neurons[picked]).sides)
                added, _ = _envelopes(lines, ends, (known.below.knots, known.above.knots))
            table.add(list(missing), added)
        return np.array([table.entries[key] for key in keys])


class _Table:
    """A layer's relaxed neurons, and after them each narrower range that one has been given."""

    def __init__(self, envelopes: Envelopes) -> None:
        self.envelopes = envelopes
        self.entries: dict[bytes, int] = {}

    def add(self, keys: list[bytes], added: Envelopes) -> None:
        old = self.envelopes
        self.entries.update({key: len(old.below.last) + k for k, key in enumerate(keys)})
        lower, upper = (np.hstack(pair) for pair in zip(old.ends, added.ends, strict=True))
        below, above = (joined(pair) for pair in zip(old.sides, added.sides, strict=True))
        self.envelopes = Envelopes(below, above, (lower, upper))


def _pairs(ends: list[Floats]) -> list[Range]:
    return list(zip(ends[::2], ends[1::2], strict=True))


def _split_ranges(
    relaxation: Relaxation, splits: Splits, owners: Indices
) -> tuple[Indices, Indices, Range]:
    """Each neuron that a column has split, that column, and what is left of its ranges."""
    count = len(relaxation.relaxed)
    cells, own = np.unique(owners * count + splits["neuron"], return_inverse=True)
    columns, neurons = np.divmod(cells, count)
    lower, upper = (end[:, neurons] for end in relaxation.envelopes.ends)
    places, above = (splits["operand"], own), splits["side"] > 0
    np.maximum.at(lower, places, np.where(above, splits["point"], -np.inf))
    np.minimum.at(upper, places, np.where(above, np.inf, splits["point"]))
    # Any line serves where no input is left, but rules are proved only for ranges in order.
    return neurons, columns, (lower, np.maximum(lower, upper))


def _finite(
    sides: tuple[Lines, Lines], spares: tuple[Lines, Lines] | None = None
) -> tuple[Lines, Lines]:
    """The first of the `spares`, or else of the lines, stands in for one that overflowed."""
    mended = []
    for lines, spare in zip(sides, spares or sides, strict=True):
        finite = np.isfinite(lines.intercepts + lines.slopes.sum(axis=1))
        slopes = np.where(finite[:, None], lines.slopes, spare.slopes[0])
        mended.append(Lines.of(slopes, np.where(finite, lines.intercepts, spare.intercepts[0])))
        if not np.isfinite(mended[-1].sizes(np.ones(slopes.shape[1:]))).all():
            raise Unbounded(np.zeros(1, np.intp), "a rule gives a line that is not finite")
    return mended[0], mended[1]


def _meet(below: Lines, above: Lines, ends: Range) -> Mask:
    """Whether the first line on each side is all but the same."""
    magnitudes = np.maximum(-ends[0], ends[1])
    gap = Lines.of(above.slopes[:1] - below.slopes[:1], above.intercepts[:1] - below.intercepts[:1])
    return gap.sizes(magnitudes) <= MEETING * above.first(1).sizes(magnitudes) + NEGLIGIBLE


def _envelopes(
    lines: tuple[Lines, Lines], ends: Range, knots: tuple[int, int] | None = None
) -> tuple[Envelopes, tuple[Floats, Floats]]:
    """With so many knots on each side, or else with as many as some neuron has use for."""
    sides, starts = [], []
    for side, candidates in enumerate(lines):
        count = knots[side] if knots else KNOTS if candidates.knots > 1 else 1
        found, start = envelope(candidates.negated() if side else candidates, *ends, count)
        found = found if knots else found.first(found.last.max(initial=0) + 1)
        sides.append(found.negated() if side else found)
        starts.append(start)
    return Envelopes(sides[0], sides[1], ends), (starts[0], starts[1])
