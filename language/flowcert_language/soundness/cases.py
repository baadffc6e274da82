"""Smaller obligations that together imply one: its cases, and versions that forget a search."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from flowcert_language import program as p
from flowcert_language.soundness.smt.curves import is_curve
from flowcert_language.soundness.symbolic import terms as t
from flowcert_language.soundness.symbolic.obligations import Obligation
from flowcert_language.soundness.symbolic.terms import FALSE, TRUE, Sort, Term

MAX_LEAVES = 32

Forks = Mapping[Term, p.Conditional]


def has_curves(obligation: Obligation) -> bool:
    return any(map(is_curve, t.leaves([obligation.goal])))


def leaves(obligation: Obligation, forks: Forks) -> list[Obligation]:
    """One case for each way through the conditionals that give the goal its values, if any do."""
    if obligation.leaf:
        return []
    pending, found = [(obligation, forks)], list[Obligation]()
    while pending:
        case, forks = pending.pop()
        fork = _outermost(case, forks) if len(found) + len(pending) + 1 < MAX_LEAVES else None
        if fork is None:
            found.append(case)
        else:
            pending += (_side(case, fork, forks, holds=each) for each in (False, True))
    return found if found[0].leaf else []


def _outermost(case: Obligation, forks: Forks) -> Term | None:
    """A test, and a point that was searched for, stay whole."""
    values = t.subterms([case.goal], lambda each: each.op in t.ARITHMETIC and each.op != "ite")
    found = [each for each in values if each in forks]
    searches = set(_searches(case)) if found else set()
    return next((each for each in found if each not in searches), None)


def _side(case: Obligation, fork: Term, forks: Forks, *, holds: bool) -> tuple[Obligation, Forks]:
    """The case with a fork's test decided, and the other forks as they then read."""
    test, branch = fork.args[0], forks[fork].then if holds else forks[fork].otherwise
    assuming = t.substituter({test: TRUE if holds else FALSE}, _is_plain)
    guard = assuming(case.guard) & (test if holds else ~test)
    others = {assuming(term): text for term, text in forks.items() if term.args[0] != test}
    return (
        replace(case, guard=guard, goal=assuming(case.goal), leaf=branch.span),
        {term: text for term, text in others.items() if term.op == "ite"},
    )


def generalisations(obligation: Obligation) -> Iterator[Obligation]:
    """The obligation for any point in place of one that was searched for, and then as it is."""
    points = {each: Term("point", Sort.REAL, (), each.key) for each in _searches(obligation)}
    if points:
        forget = t.substituter(points, _is_plain)
        yield replace(obligation, guard=forget(obligation.guard), goal=forget(obligation.goal))
    yield obligation


def _searches(obligation: Obligation) -> Iterator[Term]:
    """The conditionals in a curve's argument that test a curve themselves."""
    curves = filter(is_curve, t.subterms([obligation.guard, obligation.goal], _is_plain))
    for term in t.subterms((each.args[0] for each in curves), _is_plain):
        is_choice = term.op == "ite" and term.sort is Sort.REAL
        if is_choice and any(map(is_curve, t.leaves(term.args[:1]))):
            yield term


def _is_plain(term: Term) -> bool:
    """Whether all that is known of a term follows from the values of its arguments."""
    return term.op in t.ARITHMETIC or term.op in ("/", "sqrt") or is_curve(term)
