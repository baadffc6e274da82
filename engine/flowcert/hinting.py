"""Hints on a certifier's speed and precision, for a front end that has checked its text."""

from flowcert_engine.compiler import hints as compiler
from flowcert_language.diagnostics import Diagnostic
from flowcert_language.program import Program


def hints(program: Program) -> tuple[Diagnostic, ...]:
    """The notes that `check` adds to its diagnostics. It runs no solver and loads no numpy."""
    return compiler.hints(program)
