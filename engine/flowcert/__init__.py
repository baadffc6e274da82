"""Flowcert's Python API, and the only way into the engine: one function for each job.

A certifier is a `.cf` path or a bundled name. A file that cannot be used raises `InputError`, and
a fault in a certifier raises `ProgramError`.

`__init__.pyi` lists the names. Each is imported at its first use, so `--help` and `check` stay
quick and the language server never loads numpy.
"""

import ast
from importlib import import_module
from pathlib import Path

_HOMES = {
    each.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    for each in statement.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'flowcert' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
