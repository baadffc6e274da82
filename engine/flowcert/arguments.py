"""From what callers give to what the engine takes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowcert_language.constants import Constants, parse_settings
from flowcert_language.errors import InputError, ProgramError
from flowcert_language.library import bundled_names, certifier_path

if TYPE_CHECKING:
    from flowcert_engine.certifier import Certifier


@dataclass(frozen=True)
class CertifierText:
    """A certifier that is not in a file, or not as it is there.

    Its imports count from `path`. `buffers` has the text of any that are unsaved, by real path.
    """

    text: str
    name: str = "untitled"
    path: Path | None = None
    buffers: Mapping[Path, str] = field(default_factory=dict, hash=False)


MOST_STEPS = 10_000

File = str | os.PathLike[str]
CertifierLike = File | CertifierText
Number = str | float | Fraction
Numbers = Number | Sequence[Number]
Texts = str | Sequence[str]
# Values for a certifier's constants: {"k": 0.3}, or texts such as "k=0.3".
Settings = Constants | Texts
# A file, a folder of images, an array, a DataFrame, or a mapping from names to columns.
TableLike = Any


def optional_path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def starts_with_certifier(operands: Sequence[object], most: int) -> bool:
    """Whether a certifier stands before the model, where a job takes at `most` so many others."""
    first, second, *_ = [*map(_suffixes, operands), None, None]
    if len(operands) > most or (operands and isinstance(operands[0], CertifierText)):
        return True
    if first is None or ".onnx" in first:
        return False
    is_model = len(operands) > 1 and (second is None or ".onnx" in second)
    return ".cf" in first or str(operands[0]) in bundled_names() or is_model


def _suffixes(operand: object) -> list[str] | None:
    if not isinstance(operand, str | os.PathLike):
        return None
    return [each.lower() for each in Path(operand).suffixes[-2:]]


def constants_of(settings: Settings) -> Constants:
    return dict(settings) if isinstance(settings, Mapping) else parse_settings(texts(settings))


def shared_out(settings: Settings, certifiers: Sequence[CertifierLike]) -> list[Settings]:
    """Each certifier takes the constants that it has. A text, from an editor, takes them all."""
    if not (constants := constants_of(settings)):
        return [()] * len(certifiers)
    from flowcert_language.checker.analysis import share_out

    if any(isinstance(each, CertifierText) for each in certifiers):
        return [constants if isinstance(each, CertifierText) else () for each in certifiers]
    return [*share_out(constants, [certifier_path(str(each)) for each in certifiers])]


def load_certifier(certifier: CertifierLike, settings: Settings = ()) -> "Certifier":
    from flowcert_engine import certifier as loading

    constants = constants_of(settings)
    if isinstance(certifier, CertifierText):
        text, name = certifier.text, certifier.name
        return loading.certifier_from_text(text, name, certifier.path, certifier.buffers, constants)
    return loading.load_certifier(os.fspath(certifier), constants)


@contextmanager
def placing_faults(certifier: CertifierLike) -> Iterator[None]:
    """Start the message of a ProgramError with the file, line and column.

    The caller who gives a text has the error's span to place it with.
    """
    try:
        yield
    except ProgramError as error:
        if isinstance(certifier, CertifierText):
            raise
        place = os.fspath(certifier)
        if error.span:
            from flowcert_language.checker.analysis import analyze_file

            source = analyze_file(certifier_path(place)).source
            place = source.imported_name(error.span.start) or place
            place += ":{}:{}".format(*source.position(error.span.start))
        raise ProgramError(f"{place}: {error}", error.span) from None


def steps(count: int) -> int:
    if not 0 <= count <= MOST_STEPS:
        raise InputError(f"--optimise takes from 0 to {MOST_STEPS} steps, not {count}.")
    return count


def positive_seconds(timeout: float | None) -> None:
    if timeout is not None and not timeout > 0:
        raise InputError(f"--timeout is {timeout:g}. Give a number of seconds above 0.")


def source(table: TableLike) -> TableLike:
    return Path(table) if isinstance(table, str | os.PathLike) else table


def texts(given: Texts | None) -> tuple[str, ...]:
    return () if given is None else (given,) if isinstance(given, str) else tuple(given)


def names_of(names: Texts | None) -> list[str] | None:
    if not isinstance(names, str):
        return None if names is None else list(map(str, names))
    from flowcert_engine.preconditions.inputs import read_names

    return read_names(names)


def named_models(given: Texts | Mapping[str, File]) -> dict[str, Path]:
    """From `NAME=FILE`, a list of such texts, or a mapping."""
    if isinstance(given, Mapping):
        return {name: Path(file) for name, file in given.items()}
    named: dict[str, Path] = {}
    for name, _, file in (text.partition("=") for text in texts(given)):
        if not file or name in named:
            raise InputError(f"--network has {name!r}. Write NAME=FILE, once for each name.")
        named[name] = Path(file)
    return named
