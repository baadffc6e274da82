"""Formulas over the reals. Z3's own terms are slow to build from Python, and have no binders.

A term is identified by a digest of its structure, so equal computations give equal terms. Besides
arithmetic there are *leaves*, which the solver sees as variables and `smt.axioms` describes. Every
term denotes a function of what its arguments denote, and of nothing else.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import StrEnum
from fractions import Fraction
from hashlib import blake2b
from typing import Any


class Sort(StrEnum):
    REAL = "Real"
    BOOL = "Bool"
    NEURON = "Neuron"
    NOISE = "Noise"
    OTHER = "Other"  # an index, a domain of indices, or the terms of an expression


ARITHMETIC = frozenset({"const", "+", "*", "ite", "<=", "<", "=", "not", "and", "or"})
BINDERS = frozenset({"sum", "max", "forall", "family"})


class Term:
    """`free` holds the indices that no binder closes; `height` is how deep binders nest."""

    __slots__ = ("args", "data", "free", "height", "key", "op", "sort")

    def __init__(self, op: str, sort: Sort, args: tuple["Term", ...] = (), data: Any = None):
        self.op, self.sort, self.args, self.data = op, sort, args, data
        label = f"{data.numerator:x}/{data.denominator:x}" if op == "const" else repr(data)
        head = f"{op} {sort} {label} {len(args)} ".encode()
        self.key: bytes = blake2b(head + b"".join([a.key for a in args]), digest_size=16).digest()
        self.free: frozenset[bytes] = frozenset()
        self.height: int = data if op in BINDERS else 0
        for each in args:
            if each.free:
                self.free |= each.free
            if each.height > self.height:
                self.height = each.height
        if op in ("index", "bound"):
            self.free |= {self.key}
        elif op in BINDERS:
            self.free -= {_bound(data).key}

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Term) and self.key == other.key

    def __add__(self, other: "Term") -> "Term":
        return add(self, other)

    def __sub__(self, other: "Term") -> "Term":
        return add(self, -other)

    def __neg__(self) -> "Term":
        return multiply(MINUS_ONE, self)

    def __mul__(self, other: "Term") -> "Term":
        return multiply(self, other)

    def __le__(self, other: "Term") -> "Term":
        return compare("<=", self, other)

    def __lt__(self, other: "Term") -> "Term":
        return compare("<", self, other)

    def __invert__(self) -> "Term":
        if self.op == "const":
            return FALSE if self.data else TRUE
        return self.args[0] if self.op == "not" else Term("not", Sort.BOOL, (self,))

    def __and__(self, other: "Term") -> "Term":
        return all_of((self, other))

    def __or__(self, other: "Term") -> "Term":
        return any_of((self, other))

    def __rshift__(self, other: "Term") -> "Term":
        return any_of((~self, other))


def number(value: Fraction | int) -> Term:
    return Term("const", Sort.REAL, (), Fraction(value))


ZERO, ONE, MINUS_ONE = number(0), number(1), number(-1)
TRUE, FALSE = Term("const", Sort.BOOL, (), True), Term("const", Sort.BOOL, (), False)


def unknown(name: str, *args: Term, sort: Sort = Sort.REAL) -> Term:
    """Some function, called `name`, of the arguments."""
    return Term("unknown", sort, args, name)


def _order(term: Term) -> tuple[bool, bytes]:
    return term.op != "const", term.key


def split_factor(term: Term) -> tuple[Fraction, Term]:
    """A term as a constant times the rest."""
    if term.op == "const":
        return term.data, ONE
    if term.op == "*" and term.args[0].op == "const":
        rest = term.args[1:]
        return term.args[0].data, rest[0] if len(rest) == 1 else Term("*", Sort.REAL, rest)
    return Fraction(1), term


def monic(term: Term) -> tuple[Fraction, Term]:
    """A non-zero term as a constant times a rest that all its multiples have in common."""
    if term.op != "+":
        return split_factor(term)
    factor, _ = max(map(split_factor, term.args), key=lambda pair: _order(pair[1]))
    return factor, number(1 / factor) * term


def add(*terms: Term) -> Term:
    terms = tuple(term for term in terms if term.key != ZERO.key)
    if len(terms) < 2:
        return terms[0] if terms else ZERO
    merged: dict[Term, tuple[Fraction, Term | None]] = {}
    for term in terms:
        for each in term.args if term.op == "+" else (term,):
            factor, rest = split_factor(each)
            merged[rest] = (merged[rest][0] + factor, None) if rest in merged else (factor, each)
    parts = [each or number(factor) * rest for rest, (factor, each) in merged.items() if factor]
    if len(parts) < 2:
        return parts[0] if parts else ZERO
    return Term("+", Sort.REAL, tuple(sorted(parts, key=_order)))


def multiply(*terms: Term) -> Term:
    terms = tuple(term for term in terms if term.key != ONE.key)
    if len(terms) < 2:
        return terms[0] if terms else ONE
    constant: Fraction | int = 1
    factors = []
    for term in terms:
        # Small products are flattened. Large ones stay shared, or squaring would double them.
        for each in term.args if term.op == "*" and len(term.args) < 16 else (term,):
            if each.op == "const":
                constant *= each.data
            else:
                factors.append(each)
    if constant == 0 or not factors:
        return number(constant)
    if constant != 1:
        if len(factors) == 1 and factors[0].op == "+":
            return add(*(number(constant) * each for each in factors[0].args))
        factors.append(number(constant))
    if len(factors) == 1:
        return factors[0]
    return Term("*", Sort.REAL, tuple(sorted(factors, key=_order)))


def divide(top: Term, bottom: Term) -> Term:
    """Unspecified where `bottom` is zero, which the evaluator has to rule out."""
    if bottom.op == "const":
        return top * number(1 / bottom.data) if bottom.data else ZERO
    if top == ZERO:
        return ZERO
    (scale, top), (shrink, bottom) = monic(top), monic(bottom)
    return number(scale / shrink) * Term("/", Sort.REAL, (top, bottom))


def compare(op: str, left: Term, right: Term) -> Term:
    if left == right:
        return FALSE if op == "<" else TRUE
    if left.op == right.op == "const":
        return TRUE if op != "=" and left.data < right.data else FALSE
    return Term(op, Sort.BOOL, (left, right))


def equal(left: Term, right: Term) -> Term:
    return compare("=", left, right) if left.key < right.key else compare("=", right, left)


def _junction(op: str, neutral: Term, terms: Iterable[Term]) -> Term:
    parts: dict[Term, None] = {}
    for term in terms:
        if term.op == op:
            parts.update(dict.fromkeys(term.args))
        elif term.op != "const":
            parts[term] = None
        elif term != neutral:
            return term
    if len(parts) < 2:
        return next(iter(parts), neutral)
    return Term(op, Sort.BOOL, tuple(parts))


def all_of(terms: Iterable[Term]) -> Term:
    return _junction("and", TRUE, terms)


def any_of(terms: Iterable[Term]) -> Term:
    return _junction("or", FALSE, terms)


def choose(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition.op == "const":
        return then if condition.data else otherwise
    return then if then == otherwise else Term("ite", then.sort, (condition, then, otherwise))


def larger(left: Term, right: Term) -> Term:
    return choose(right <= left, left, right)


def smaller(left: Term, right: Term) -> Term:
    return choose(left <= right, left, right)


def absolute(term: Term) -> Term:
    return choose(term < ZERO, -term, term)


def within(term: Term, radius: Term) -> Term:
    return (term <= radius) & (-radius <= term)


def rebuild(term: Term, args: tuple[Term, ...]) -> Term:
    """The same operation on other arguments."""
    match term.op:
        case "+":
            return add(*args)
        case "*":
            return multiply(*args)
        case "/":
            return divide(*args)
        case "ite":
            return choose(*args)
        case "=":
            return equal(*args)
        case "<=" | "<":
            return compare(term.op, *args)
        case "not":
            return ~args[0]
        case "and":
            return all_of(args)
        case "or":
            return any_of(args)
    return Term(term.op, term.sort, args, term.data)


def replacer(old: Term, new: Term) -> Callable[[Term], Term]:
    """A function that puts `new` for each free occurrence of `old`."""
    done = {old: new}
    is_index = old.op in ("index", "bound")

    def replace(term: Term) -> Term:
        if not term.args and term not in done:
            return term
        if is_index and old.key not in term.free:
            return term
        if term not in done:
            args = tuple([replace(each) for each in term.args])
            done[term] = term if args == term.args else rebuild(term, args)
        return done[term]

    return replace


def substituter(
    values: Mapping[Term, Term], enters: Callable[[Term], bool] = lambda _: True
) -> Callable[[Term], Term]:
    """A function that puts values for terms, and works out what becomes constant."""
    done = dict(values)

    def substitute(term: Term) -> Term:
        if term not in done:
            args = tuple([substitute(each) for each in term.args]) if enters(term) else term.args
            done[term] = term if args == term.args else rebuild(term, args)
        return done[term]

    return substitute


def subterms(
    terms: Iterable[Term], enters: Callable[[Term], bool] = lambda _: True
) -> Iterator[Term]:
    """Each once, and after some term that holds it."""
    seen, stack = set(), list(terms)
    while stack:
        term = stack.pop()
        if term not in seen:
            seen.add(term)
            yield term
            if enters(term):
                stack.extend(term.args)


def leaves(terms: Iterable[Term]) -> list[Term]:
    """What the solver sees as variables in the terms."""
    parts = subterms(terms, lambda each: each.op in ARITHMETIC)
    return [each for each in parts if each.op not in ARITHMETIC]


# A *domain* is a finite set of indices: the positions of a list, or the terms of an expression.
# An index term may also lie outside its domain, so that naming one never says that there is one.


def positions(name: str, *, nonempty: bool) -> Term:
    return Term("positions", Sort.OTHER, (), (name, nonempty))


def is_nonempty(domain: Term) -> bool:
    return domain.op == "positions" and bool(domain.data[1])


def index_of(domain: Term, serial: object) -> Term:
    return Term("index", Sort.OTHER, (domain,), serial)


def inside(index: Term) -> Term:
    return unknown("inside", index, sort=Sort.BOOL)


def same(left: Term, right: Term) -> Term:
    """Whether two indices, or two neurons, are one and the same."""
    return equal(unknown("identity", left), unknown("identity", right))


def _bound(height: int) -> Term:
    return Term("bound", Sort.OTHER, (), height)


def bind(op: str, sort: Sort, index: Term, member: Term, body: Term) -> Term:
    """`op` of `body` over the indices inside the domain that are a `member`.

    The bound variable is named after the binder's height: no inner binder can capture it, and
    binders that differ only in their index are equal.
    """
    height = 1 + max(member.height, body.height)
    close = replacer(index, _bound(height))
    return Term(op, sort, (index.args[0], close(member), close(body)), height)


def instance(binder: Term, index: Term) -> tuple[Term, Term]:
    """A binder's membership test and body at an index."""
    put = replacer(_bound(binder.data), index)
    return put(binder.args[1]), put(binder.args[2])


def total(index: Term, member: Term, body: Term) -> Term:
    """A sum, with the factors that do not vary taken out of it."""
    factors = body.args if body.op == "*" else (body,)
    fixed = multiply(*(each for each in factors if index.key not in each.free))
    varying = multiply(*(each for each in factors if index.key in each.free))
    return fixed * bind("sum", Sort.REAL, index, member, varying)


def greatest(index: Term, member: Term, body: Term) -> Term:
    """Unspecified if there is no member."""
    return bind("max", Sort.REAL, index, member, body)


def for_all(index: Term, body: Term) -> Term:
    return TRUE if body == TRUE else bind("forall", Sort.BOOL, index, TRUE, body)
