"""What a result rests on, so that someone else can check that they have the same, and repeat it."""

import json
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class Fingerprint:
    """`role` is the argument that gave the input. A pipe, which is read once, has no hash."""

    role: str
    name: str
    sha256: str | None


@dataclass(frozen=True)
class Evidence:
    """`command` repeats the run. `options` has every setting, defaults included."""

    version: str
    command: str
    inputs: tuple[Fingerprint, ...]
    options: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"inputs": [*map(asdict, self.inputs)]}


def checked(stored: dict[str, Any] | None) -> dict[str, Any] | None:
    """Raises LookupError or TypeError where stored evidence is damaged."""
    if stored is None:
        return None
    inputs = tuple(Fingerprint(x["role"], x["name"], x["sha256"]) for x in stored["inputs"])
    return Evidence(stored["version"], stored["command"], inputs, stored["options"]).to_json()


def fingerprint(evidence: dict[str, Any] | None, role: str) -> Fingerprint | None:
    inputs = evidence["inputs"] if evidence else ()
    return next((Fingerprint(**each) for each in inputs if each["role"] == role), None)


SIGNATURE = "; Written by Flowcert "


def as_comments(evidence: dict[str, Any]) -> str:
    """For VNN-LIB and SMT-LIB. All of it is JSON, so that no text can leave its comment."""
    lines = [f"{key}: {json.dumps(evidence.get(key))}" for key in ("command", "options")]
    lines += [f"input: {json.dumps(each)}" for each in evidence.get("inputs", ())]
    signed = SIGNATURE + json.dumps(evidence.get("version"))
    return "".join([f"{signed}\n", *(f"; {line}\n" for line in lines)])
