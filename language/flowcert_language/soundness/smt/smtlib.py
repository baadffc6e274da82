"""Formulas as SMT-LIB text, which is both what Z3 is given and what `--smt2` saves."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from flowcert_language.soundness.symbolic.terms import ARITHMETIC, Term
from flowcert_language.soundness.symbolic.values import Unsupported

MAX_BITS = 10_000


@dataclass(frozen=True)
class Script:
    """Declarations and assertions. Every symbol is generated, so no user's name is ever code."""

    text: str
    variables: dict[str, Term]

    def standalone(self, title: str, status: str) -> str:
        """A whole file, with comments that say what each variable stands for."""
        comments = [title, *(f"{name}: {_describe(leaf)}" for name, leaf in self.variables.items())]
        header = "".join(f"; {each.encode('unicode_escape').decode()}\n" for each in comments)
        return (
            f"{header}(set-logic QF_NRA)\n(set-info :status {status})\n{self.text}\n(check-sat)\n"
        )


def script(formulas: Sequence[Term]) -> Script:
    uses: Counter[bytes] = Counter()
    pending = list(formulas)
    while pending:
        term = pending.pop()
        uses[term.key] += 1
        if uses[term.key] == 1 and term.op in ARITHMETIC:
            pending.extend(term.args)
    lines: list[str] = []
    variables: dict[str, Term] = {}
    written: dict[bytes, str] = {}

    def write(term: Term) -> str:
        if term.key in written:
            return written[term.key]
        if term.op == "const":
            text = _literal(term.data)
        elif term.op not in ARITHMETIC:
            text = f"x{len(variables)}"
            variables[text] = term
            lines.append(f"(declare-const {text} {term.sort.value})")
        else:
            text = f"({term.op} {' '.join([write(each) for each in term.args])})"
            if uses[term.key] > 1:
                name = f"t{len(lines)}"
                lines.append(f"(define-fun {name} () {term.sort.value} {text})")
                text = name
        written[term.key] = text
        return text

    for formula in formulas:
        lines.append(f"(assert {write(formula)})")
    return Script("\n".join(lines), variables)


def _literal(value: Fraction | bool) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    top, bottom = abs(value.numerator), value.denominator
    if max(top, bottom).bit_length() > MAX_BITS:
        raise Unsupported("it computes a constant of thousands of digits")
    text = f"{top}.0" if bottom == 1 else f"(/ {top}.0 {bottom}.0)"
    return f"(- {text})" if value.numerator < 0 else text


def _describe(term: Term, depth: int = 3) -> str:
    if term.op in ("index", "witness", "picked"):
        return f"{term.op}_{term.key[:2].hex()}"
    name = str(term.data) if term.op in ("unknown", "const") else term.op
    if not term.args:
        return name
    inner = ", ".join(_describe(each, depth - 1) for each in term.args[:3]) if depth else "..."
    return f"{name}({inner})"
