"""Adds to a query what is true of its leaves.

Every fact holds in every valid state, for a suitable choice of the witnesses. So leaving a fact
out can lose a proof, and can never make one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from flowcert_language.builtins import FLAGS
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.obligations import Assumption
from flowcert_language.soundness.symbolic.terms import ONE, TRUE, ZERO, Sort, Term

# Whether making a part true helps or hinders the query's formulas to hold.
POSITIVE, NEGATIVE, BOTH = 1, 2, 3
_FLIPPED = (0, NEGATIVE, POSITIVE, BOTH)
_HOLE = Term("hole", Sort.OTHER)


def local_facts(leaf: Term) -> Iterator[Term]:
    """What defines a leaf, without regard to other leaves."""
    match leaf.op, leaf.args:
        case "/", (top, bottom):
            yield t.equal(bottom, ZERO) | t.equal(leaf * bottom, top)
        case "sqrt", (square,):
            yield (leaf >= ZERO) & ((square < ZERO) | t.equal(leaf * leaf, square))
        case "free", (lower, upper):
            yield (upper < lower) | ((lower <= leaf) & (leaf <= upper))
        case "lowest", (lower, x, upper, at_x, _):
            yield ((lower <= x) & (x <= upper)) >> (leaf <= at_x)
        case "lp", (objective, feasible, *_):
            # The actual values are one point of the region, if they are feasible at all.
            yield feasible >> (leaf <= objective)
        case "unknown", _ if leaf.data == "free slope":
            yield t.within(leaf, ONE)
        case "unknown", (variable,) if leaf.data == "value" and variable.sort is Sort.NOISE:
            yield t.within(leaf, ONE)
        case "unknown", _ if leaf.data == "coefficient":
            yield ~t.equal(leaf, ZERO)
        case "unknown", _ if leaf.data in FLAGS:
            yield t.equal(leaf, ZERO) | t.equal(leaf, ONE)
        case "unknown", _ if leaf.data == "layer":
            yield t.equal(leaf, ZERO) | (leaf >= ONE)


def witness(binder: Term, *purpose: Term) -> Term:
    """The index that settles a binder: a counterexample, a maximum or a member, if there is one."""
    return Term("witness", Sort.OTHER, (binder.args[0], binder, *purpose))


def _member(binder: Term, index: Term) -> tuple[Term, Term]:
    member, body = t.instance(binder, index)
    return t.inside(index) & member, body


def count_of(binder: Term) -> Term:
    """How many members a binder has."""
    index = t.index_of(binder.args[0], "counted")
    return t.total(index, t.instance(binder, index)[0], ONE)


def _is_count(leaf: Term) -> bool:
    return leaf.op == "sum" and leaf.args[2] == ONE


def _witnessed(binder: Term) -> Term:
    """What holds of the witness of a maximum or a count, unless the binder has no member."""
    member, body = _member(binder, witness(binder))
    return member & (t.equal(binder, body) if binder.op == "max" else binder >= ONE)


def _always_filled(binder: Term) -> bool:
    return t.is_nonempty(binder.args[0]) and binder.args[1] == TRUE


def _instantiate(binder: Term, index: Term) -> Term:
    member, body = _member(binder, index)
    if binder.op == "forall":
        return (binder & member) >> body
    return member >> (body <= binder if binder.op == "max" else binder >= ONE)


class Facts:
    """A query's formulas, closed under the facts of their leaves.

    Universal facts are instantiated at the indices that occur. An instance may name new witnesses,
    so the caller decides how many rounds of that to add.
    """

    def __init__(
        self, about: Callable[[Term], Term], assumptions: Sequence[Assumption] = ()
    ) -> None:
        """`about` gives what is known of a neuron."""
        self.formulas: dict[Term, None] = {}
        self.leaves: list[Term] = []
        self.indices: dict[Term, list[Term]] = defaultdict(list)
        self._about = about
        self._assumptions = assumptions
        self._polarities: dict[bytes, int] = {}
        self._mentioned: set[Term] = set()
        self._universals: list[Term] = []
        self._instances: set[tuple[Term, Term]] = set()
        self._pending: list[Term] = []
        self._compared: dict[tuple[Term, Term], Term] = {}

    def add(self, formulas: Iterable[Term]) -> None:
        self._pending += formulas
        while self._pending:
            formula = self._pending.pop()
            if formula != TRUE and formula not in self.formulas:
                self.formulas[formula] = None
                self._visit(formula, POSITIVE)

    def instances(self) -> Iterator[Term]:
        """The universal facts so far at the indices so far, where that is new."""
        pairs = [
            (binder, index)
            for binder in self._universals
            for index in self.indices[binder.args[0]]
            if (binder, index) not in self._instances
        ]
        self._instances.update(pairs)
        # A list that is never empty has an entry to speak of, even if nothing names one.
        bare = [each.args[0] for each in self._universals if not self.indices[each.args[0]]]
        yield from (t.inside(t.index_of(each, "some")) for each in bare if t.is_nonempty(each))
        yield from (_instantiate(binder, index) for binder, index in pairs)

    def congruences(self) -> Iterator[Term]:
        """Where two indices or two neurons are the same, so is all that is computed from them."""
        attributes = [
            each for each in self.leaves if each.op != "forall" and each.data != "identity"
        ]

        @cache
        def uses(subject: Term) -> dict[Term, Term]:
            abstract = t.replacer(subject, _HOLE)
            return {abstract(leaf): leaf for leaf in attributes}

        for (first, second), test in list(self._compared.items()):
            twins = ((leaf, uses(second).get(pattern)) for pattern, leaf in uses(first).items())
            yield test >> t.all_of(t.equal(a, b) for a, b in twins if b and a is not b)

    def _visit(self, root: Term, polarity: int) -> None:
        stack = [(root, polarity)]
        while stack:
            term, polarity = stack.pop()
            old = self._polarities.get(term.key, 0)
            polarity &= ~old
            if not polarity:
                continue
            self._polarities[term.key] = old | polarity
            if term.op in ("and", "or"):
                stack.extend([(each, polarity) for each in term.args])
            elif term.op == "not":
                stack.append((term.args[0], _FLIPPED[polarity]))
            elif term.op in t.ARITHMETIC:
                stack.extend([(each, BOTH) for each in term.args])
                if term.op == "=" and all(each.data == "identity" for each in term.args):
                    self._compared[term.args[0].args[0], term.args[1].args[0]] = term
            else:
                if not old:
                    self._add_leaf(term)
                if term.op == "forall":
                    self._add_forall(term, polarity)

    def _add_forall(self, leaf: Term, polarity: int) -> None:
        if polarity & POSITIVE:
            self._universals.append(leaf)
        if polarity & NEGATIVE:
            member, body = _member(leaf, witness(leaf))
            self._pending.append(leaf | (member & ~body))

    def _add_leaf(self, leaf: Term) -> None:
        self.leaves.append(leaf)
        self._pending.extend(local_facts(leaf))
        if leaf.op == "unknown":
            self._mention(leaf.args)
        elif leaf.op == "max" or _is_count(leaf):
            self._universals.append(leaf)
            if _always_filled(leaf):
                self._pending.append(_witnessed(leaf))
            else:
                self._pending.append(t.equal(count_of(leaf), ZERO) | _witnessed(leaf))
            if leaf.op == "sum":
                whole = [t.equal(leaf, t.number(each)) for each in range(4)]
                self._pending.append(t.any_of((*whole, leaf >= t.number(4))))

    def _mention(self, subjects: Iterable[Term]) -> None:
        for subject in subjects:
            if subject in self._mentioned:
                continue
            self._mentioned.add(subject)
            self._pending.extend(each.fact for each in self._assumptions if each.trigger == subject)
            if subject.op in ("index", "witness", "picked"):
                self.indices[subject.args[0]].append(subject)
            elif subject.sort is Sort.NEURON:
                self._pending.append(self._about(subject))
            if subject.op in ("unknown", "eps", "picked"):
                self._mention(subject.args)
