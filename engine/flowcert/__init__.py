"""Flowcert's Python API: the jobs of the `flowcert` command, as functions.

A certifier is a `.cf` path or a bundled name. A file that cannot be used raises `InputError`, and
a fault in a certifier raises `ProgramError`.
"""

from flowcert.jobs import (
    bounds,
    certify,
    check,
    cover,
    load_precondition,
    precondition,
    repair,
    save_precondition,
    widen,
)
from flowcert_engine.preconditions.precondition import Precondition
from flowcert_engine.preconditions.results import Cover, Derivation, Widening
from flowcert_engine.repair.results import Repair, RepairVerdict
from flowcert_engine.search.results import OutputBounds, Result, Verdict
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.soundness.check import Check
from flowcert_language.soundness.verdicts import Verdict as RuleVerdict

__all__ = [
    "Check",
    "Cover",
    "Derivation",
    "InputError",
    "OutputBounds",
    "Precondition",
    "ProgramError",
    "Repair",
    "RepairVerdict",
    "Result",
    "RuleVerdict",
    "Verdict",
    "Widening",
    "bounds",
    "certify",
    "check",
    "cover",
    "load_precondition",
    "precondition",
    "repair",
    "save_precondition",
    "widen",
]
