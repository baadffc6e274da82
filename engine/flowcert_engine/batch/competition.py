"""A verdict in the result format of VNN-COMP."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import islice

from flowcert_engine.properties.property import Tensor
from flowcert_engine.search.results import Counterexample, Result, Verdict

WORDS = {
    Verdict.HOLDS: "unsat",
    Verdict.VIOLATED: "sat",
    Verdict.UNKNOWN: "unknown",
    Verdict.TIMEOUT: "timeout",
}


def result_text(result: Result, tensors: Sequence[Tensor] = ()) -> str:
    """A witness has every digit, so that cast to the model's type it is the confirmed input."""
    lines = [WORDS[result.verdict]]
    if (found := result.counterexample) and tensors:
        lines += _assignment(found, tensors)
    elif found:
        pairs = [
            f"({name}_{number} {_decimal(value)})"
            for name, values in (("X", found.input), ("Y", found.output))
            for number, value in enumerate(values)
        ]
        lines.append("(" + "\n ".join(pairs) + ")")
    return "\n".join([*lines, ""])


def _assignment(found: Counterexample, tensors: Sequence[Tensor]) -> Iterator[str]:
    """As VNN-LIB 2.0 has it: each tensor's declaration, and then a value a line."""
    values = iter(found.input), iter(found.output)
    for tensor in tensors:
        yield f"{tensor.name} real [{','.join(map(str, tensor.shape))}]"
        yield from map(_decimal, islice(values[tensor.is_output], math.prod(tensor.shape)))


def _decimal(value: float) -> str:
    return f"{Decimal(repr(float(value))):f}"
