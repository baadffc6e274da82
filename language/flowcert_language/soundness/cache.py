"""Verdicts on disk, one JSON file for each key. Whatever cannot be read or written is a miss.

A refuted rule is stored as its state, and replayed when read, so it explains the current text.
"""

import json
import os
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE, read_bytes, write_atomically
from flowcert_language.interpreter.stored import state_from_json, state_to_json
from flowcert_language.program import Program, Rule
from flowcert_language.soundness.keys import outline
from flowcert_language.soundness.replay import replay
from flowcert_language.soundness.verdicts import RuleResult, Verdict

FORMAT = 1


def cache_folder() -> Path:
    if folder := os.environ.get("FLOWCERT_CACHE"):
        return Path(folder) / "proofs"
    from platformdirs import user_cache_path

    return user_cache_path("flowcert", appauthor=False) / "proofs"


class Cache:
    """With no `folder`, it holds nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder

    def result(self, program: Program, rule: Rule, seconds: float = 0.0) -> RuleResult | None:
        """A time-out stands for as long as no more `seconds` are offered than it had."""
        known = outline(program.shape, rule)
        if (entry := self._read(known.key)) is None:
            return None
        if (limit := entry["limit"]) is not None and limit < seconds:
            return None
        verdict, span, found = Verdict(entry["verdict"]), None, None
        if verdict is not Verdict.REFUTED:
            span = known.spans[entry["span"]]
        elif (found := replay(program, rule, state_from_json(entry["state"]))) is None:
            return None
        reason = entry["reason"]
        if limit is not None:
            reason += f"; this is remembered, and `check --timeout` above {limit:g} tries again"
        result = RuleResult.of(rule, verdict, reason=reason, counterexample=found, span=span)
        return replace(
            result, seconds=entry["seconds"], transient=limit is not None, cached=True, limit=limit
        )

    def store(self, program: Program, rule: Rule, result: RuleResult) -> None:
        if result.transient and result.limit is None:
            return
        known = outline(program.shape, rule)
        entry: dict[str, Any] = {
            "verdict": result.verdict.value,
            "seconds": result.seconds,
            "reason": result.reason,
            "limit": result.limit,
        }
        with suppress(ValueError):
            if result.counterexample:
                forward = rule.operator.reverses is None
                entry["state"] = state_to_json(result.counterexample.state, forward=forward)
            else:
                entry["span"] = known.spans.index(result.span)
            self._write(known.key, entry)

    def shape_is_met(self, program: Program) -> bool:
        return self._read(outline(program.shape).key) is not None

    def store_met_shape(self, program: Program) -> None:
        self._write(outline(program.shape).key, {"shape": "met"})

    def _read(self, key: str) -> dict[str, Any] | None:
        if self._folder:
            with suppress(InputError, ValueError, LookupError, TypeError, RecursionError):
                stored = json.loads(read_bytes(self._folder / f"{key}.json", MEGABYTE))
                if stored["format"] == FORMAT and stored["check"] == _check(key, stored["entry"]):
                    return dict(stored["entry"])
        return None

    def _write(self, key: str, entry: dict[str, Any]) -> None:
        if self._folder:
            stored = {"format": FORMAT, "check": _check(key, entry), "entry": entry}
            with suppress(InputError):
                write_atomically(self._folder / f"{key}.json", json.dumps(stored).encode())


def _check(key: str, entry: object) -> str:
    """Ties an entry to its key, so that a damaged or misplaced file is never believed."""
    return sha256(json.dumps([key, entry]).encode()).hexdigest()
