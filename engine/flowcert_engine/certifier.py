"""A certifier that is ready to run: its typed program, and that program compiled."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from flowcert_engine.compiler.cache import entry_path, read_entry, write_entry
from flowcert_engine.compiler.compiled import Compiled, compile_program
from flowcert_language.constants import NO_CONSTANTS, Constants, exact_settings
from flowcert_language.files import read_text
from flowcert_language.library import certifier_path, read_certifier
from flowcert_language.limits import MAX_BYTES
from flowcert_language.program import Program
from flowcert_language.soundness.keys import outline
from flowcert_language.soundness.service import Prover

if TYPE_CHECKING:
    from flowcert_engine.network.functions.declared import Declared

# A slower compilation may have had a query time out, and is not kept for later runs.
PROMPT_SECONDS = 2.0


@dataclass(frozen=True, eq=False)
class Certifier:
    name: str
    program: Program
    compiled: Compiled

    @cached_property
    def declared(self) -> "Declared":
        """The functions of its own operators, by which a model's nodes are read and matched."""
        from flowcert_engine.network.functions.declared import declared_in  # It loads numpy.

        return declared_in(self.program)

    @cached_property
    def digest(self) -> str:
        """Changes with the prover and with all that the flows run, wherever that is written.

        An operator counts even with no rule, since it may define a model's node.
        """
        program = self.program
        return outline(program.shape, *program.flows, *program.operators).key


def certifier_from_text(
    text: str,
    name: str,
    path: Path | None = None,
    buffers: Mapping[Path, str] = MappingProxyType({}),
    constants: Constants = NO_CONSTANTS,
) -> Certifier:
    """Raises ProgramError for the first error. `buffers` are unsaved files, by real path."""
    return _compile(text, name, path, constants, partial(read_certifier, buffers=buffers))


def load_certifier(name_or_path: str | Path, constants: Constants = NO_CONSTANTS) -> Certifier:
    """A bundled certifier, or a `.cf` file."""
    file = _read(name_or_path)
    return _stored(*file, constants) or _compile_and_store(*file, constants)


def start_loading(
    name_or_path: str | Path, prover: Prover, constants: Constants = NO_CONSTANTS
) -> Callable[[], Certifier]:
    """A function that waits for the certifier. A new one is compiled in the prover's worker.

    That keeps Z3 out of this process, which can load a model meanwhile.
    """
    file = _read(name_or_path)
    if stored := _stored(*file, constants):
        return lambda: stored
    return prover.submit(_compile_and_store, *file, dict(constants)).result


def _read(name_or_path: str | Path) -> tuple[str, Path]:
    path = certifier_path(str(name_or_path))
    return read_text(path, MAX_BYTES), path


def _stored(text: str, path: Path, constants: Constants) -> Certifier | None:
    entry = read_entry(entry_path(text, path, exact_settings(constants)))
    return Certifier(path.stem, *entry[:2]) if entry else None


def _compile(
    text: str, name: str, path: Path | None, constants: Constants, read: Callable[[Path], str]
) -> Certifier:
    # The parser loads slowly, and a certifier that is stored or sent never needs it.
    from flowcert_language.checker.analysis import load_program

    program = load_program(text, path, constants, read)
    return Certifier(name, program, compile_program(program))


def _compile_and_store(text: str, path: Path, constants: Constants) -> Certifier:
    started, imported = time.monotonic(), dict[Path, str]()

    def read(file: Path) -> str:
        return imported.setdefault(file, read_certifier(file))

    certifier = _compile(text, path.stem, path, constants, read)
    if time.monotonic() - started < PROMPT_SECONDS:
        entry = certifier.program, certifier.compiled, imported
        write_entry(entry_path(text, path, exact_settings(constants)), entry)
    return certifier
