"""The verdict on one property."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from types import MappingProxyType
from typing import Any

from flowcert_cli.terminal import Status, wrapped
from flowcert_engine.search.results import Result, Verdict

STATUSES: Mapping[Verdict, Status] = MappingProxyType(
    {
        Verdict.HOLDS: Status.DONE,
        Verdict.VIOLATED: Status.FAILED,
        Verdict.UNKNOWN: Status.UNDECIDED,
        Verdict.TIMEOUT: Status.UNDECIDED,
    }
)
SHOWN_VALUES = 12


def result_json(result: Result) -> dict[str, Any]:
    return {
        "verdict": result.verdict.value,
        "seconds": result.seconds,
        "counterexample": result.counterexample and asdict(result.counterexample),
        "reason": result.reason,
        "guaranteed": result.guaranteed,
        "decided": result.decided,
        "boxes": result.boxes,
        "margins": [asdict(margin) for margin in result.margins],
    }


def result_text(result: Result) -> str:
    boxes = f", {result.boxes:,} boxes" if result.boxes > 1 else ""
    lines = [f"{result.verdict.value} ({result.seconds:.2f} s{boxes})", wrapped(result.reason)]
    if found := result.counterexample:
        lines += ["", "Counterexample, confirmed by onnxruntime:"]
        lines += _values("X", found.input) + _values("Y", found.output)
    return "\n".join(lines)


def _values(letter: str, values: Sequence[float]) -> list[str]:
    lines = [f"  {letter}_{i} = {value!r}" for i, value in enumerate(values)]
    if len(lines) > SHOWN_VALUES:
        shown = SHOWN_VALUES // 3
        return [*lines[:shown], f"  ... and {len(lines) - shown} more, which --json gives"]
    return lines
