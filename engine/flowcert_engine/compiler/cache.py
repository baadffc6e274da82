"""Compiled programs on disk, which spares a short run the parser and Z3.

An entry is found by its file and constants, and counts only while all its imports read as they
did. Whatever cannot be read or written is a miss.
"""

import io
import pickle
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from flowcert_engine.compiler.compiled import Compiled
from flowcert_language import program
from flowcert_language.constants import Settings
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE, read_bytes, write_atomically
from flowcert_language.library import read_certifier
from flowcert_language.soundness.cache import cache_folder
from flowcert_language.soundness.keys import prover_version

# The last part is the text of each path that was imported.
Entry = tuple[program.Program, Compiled, dict[Path, str]]

MAX_BYTES = 64 * MEGABYTE
# Modules whose own classes are plain records, which are all that a stored file may ask for.
_RECORDS = frozenset(
    {
        "fractions",
        *(f"flowcert_engine.compiler.{name}" for name in ("ir", "compiled", "amplification")),
    }
    | {f"flowcert_language.{name}" for name in ("program", "source", "types", "operators")}
    | {"flowcert_language.soundness.role_types", type(Path()).__module__}
)


class _RecordReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        found = vars(sys.modules[module]).get(name) if module in _RECORDS else None
        if not (isinstance(found, type) and found.__module__ == module):
            raise pickle.UnpicklingError(f"{module}.{name} is not a record")
        return found


def entry_path(text: str, file: Path, settings: Settings = ()) -> Path:
    """The name changes with these, and with the code that parses, proves or compiles it."""
    digest = sha256(f"{prover_version()} {sys.version_info[:2]}".encode())
    language = Path(program.__file__).parent
    for folder in (language / "syntax", language / "checker", Path(__file__).parent):
        for path in sorted(each for each in folder.iterdir() if each.is_file()):
            digest.update(path.read_bytes())
    digest.update(repr((text, file, file.absolute(), settings)).encode())
    return cache_folder().with_name("compiled") / digest.hexdigest()


def read_entry(path: Path) -> Entry | None:
    with suppress(InputError, pickle.UnpicklingError, RecursionError):
        check, _, content = read_bytes(path, MAX_BYTES).partition(b"\n")
        if check == _check(path, content):
            entry: Entry = _RecordReader(io.BytesIO(content)).load()
            if all(read_certifier(file) == text for file, text in entry[2].items()):
                return entry
    return None


def write_entry(path: Path, entry: Entry) -> None:
    with suppress(InputError, RecursionError):
        content = pickle.dumps(entry)
        write_atomically(path, _check(path, content) + b"\n" + content)


def _check(path: Path, content: bytes) -> bytes:
    """Ties an entry to its name, so that a damaged or misplaced file is never believed."""
    return sha256(path.name.encode() + content).hexdigest().encode()
