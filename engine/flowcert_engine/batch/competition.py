"""A verdict in the result format of VNN-COMP."""

from decimal import Decimal

from flowcert_engine.search.results import Result, Verdict

WORDS = {
    Verdict.HOLDS: "unsat",
    Verdict.VIOLATED: "sat",
    Verdict.UNKNOWN: "unknown",
    Verdict.TIMEOUT: "timeout",
}


def result_text(result: Result) -> str:
    """A witness has every digit, so that cast to the model's type it is the confirmed input."""
    lines = [WORDS[result.verdict]]
    if found := result.counterexample:
        pairs = [
            f"({name}_{number} {Decimal(repr(float(value))):f})"
            for name, values in (("X", found.input), ("Y", found.output))
            for number, value in enumerate(values)
        ]
        lines.append("(" + "\n ".join(pairs) + ")")
    return "\n".join([*lines, ""])
