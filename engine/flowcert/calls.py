"""One call of a job: the files that it reads and writes, and the evidence of it.

All of this follows from the arguments, so that no job can forget it.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from flowcert.arguments import CertifierText, named_models
from flowcert.defaults import OUTPUTS
from flowcert_engine.evidence import SIGNATURE, Evidence, Fingerprint
from flowcert_engine.network.source import ModelBytes, model_digest, model_files
from flowcert_language.errors import InputError
from flowcert_language.files import read_text, refuse_overwriting, refuse_unwritable
from flowcert_language.library import FOLDER, certifier_files, certifier_path
from flowcert_language.limits import MAX_BYTES

# What arguments are, by name. Any other that names a file, or holds an array, is an input.
OUTPUT_FOLDERS = ("smt2", "witness")
MODELS = ("model", "same_as")
CERTIFIERS = ("certifier", "certifiers")
TEXTS = ("post", "where", "vary", "monotone", "ignore", "label_column", "head", "set", "neuron")
# How a VNN-LIB or SMT-LIB file that Flowcert wrote begins, today and in 0.1.0.
OWN_OPENINGS = (SIGNATURE.encode(), b"; A precondition for: ")

CURRENT: ContextVar["Call | None"] = ContextVar("call", default=None)
_INVOCATION: ContextVar[tuple[str, Path | None]] = ContextVar("invocation", default=("", None))


@dataclass(frozen=True, eq=False)
class Call:
    """`read` are the files that it opens, and `page` is where to save its HTML report."""

    job: str
    arguments: Mapping[str, Any] = field(repr=False)
    read: tuple[Path, ...]
    evidence: Evidence
    page: Path | None = None


@contextmanager
def invoked_as(command: str, page: Path | None = None) -> Iterator[None]:
    """For a front end: the command that repeats a job, and where to save its report."""
    token = _INVOCATION.set((command, page))
    try:
        yield
    finally:
        _INVOCATION.reset(token)


def begin(job: str, arguments: Mapping[str, Any], given: Iterable[str]) -> Call:
    """Before the work, and not after it, refuse an output that would cost the user a file."""
    arguments = {name: value for name, value in arguments.items() if not callable(value)}
    command, page = _INVOCATION.get()
    page = None if CURRENT.get() else page
    inputs, read, options = list[Fingerprint](), list[Path](), {}
    for role, value in arguments.items():
        if role in OUTPUTS + OUTPUT_FOLDERS:
            continue
        found = fingerprints(role, value)
        inputs += (fingerprint for fingerprint, _ in found)
        read += (path.absolute() for _, paths in found for path in paths)
        if not found:
            options[role] = _plain(value)
    outputs = [Path(x) for role in OUTPUTS for x in _items(arguments.get(role)) if x is not None]
    for number, output in enumerate(outputs := outputs + ([page_path(page)] if page else [])):
        refuse_losing(output, read)
        if os.path.realpath(output) in map(os.path.realpath, outputs[:number]):
            raise InputError(f"{output} is named for two outputs. Give each its own file.")
    shown = (f"{name}={_written(name, arguments[name])}" for name in given if name in arguments)
    command = command or f"flowcert.{job}({', '.join(shown)})"
    evidence = Evidence(_version(), command, tuple(inputs), options)
    return Call(job, arguments, tuple(read), evidence, page)


def fingerprints(role: str, value: Any) -> list[tuple[Fingerprint, list[Path]]]:
    """Each input that an argument stands for, with the files that reading it opens."""
    return [pair for each in _items(value) for pair in _inputs(role, each)]


def page_path(path: Path) -> Path:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page. End {path} in .html.")
    return path


def with_new_model(call: Call) -> Call:
    """A repair's proof is about the model that it wrote."""
    written, _ = _model("output", Path(call.arguments["output"]))
    return replace(call, evidence=replace(call.evidence, inputs=(*call.evidence.inputs, written)))


def evidence_now() -> dict[str, Any] | None:
    """That of the job under way, for a file that it writes."""
    call = CURRENT.get()
    return call.evidence.to_json() if call else None


def refuse_losing(output: Path, read: Iterable[Path]) -> None:
    refuse_overwriting(output, [*read, *FOLDER.iterdir()])
    refuse_unwritable(output)
    target = Path(os.path.realpath(output))
    if target.is_file() and {output.suffix.lower(), target.suffix.lower()} & {".vnnlib", ".smt2"}:
        opening = b"?"
        with suppress(OSError), target.open("rb") as file:
            opening = file.read(100)
        if opening and not opening.startswith(OWN_OPENINGS):
            raise InputError(
                f"{output} is a property that Flowcert did not write, so it was left alone. "
                "Choose another path."
            )


def _items(value: Any) -> Sequence[Any]:
    several = isinstance(value, list | tuple) and all(
        isinstance(each, str | os.PathLike | CertifierText) for each in value
    )
    return value if several else [value]


def _inputs(role: str, value: Any) -> Iterator[tuple[Fingerprint, list[Path]]]:
    if role in CERTIFIERS:
        yield from _certifiers(value)
    elif role == "network":
        yield from (_model(f"network {name}", x) for name, x in named_models(value).items())
    elif role in MODELS and value is not None:
        yield _model(role, value)
    elif isinstance(value, str | os.PathLike):
        path = Path(os.path.expanduser(value))  # noqa: PTH111
        if role not in TEXTS and value and os.path.lexists(path):
            files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
            listed = _listed(path) if role == "instances" else []
            yield Fingerprint(role, os.fspath(value), _digest(path, files)), [*files, *listed]
    elif role not in TEXTS and (hasattr(value, "shape") or _is_long(value)):
        yield Fingerprint(role, f"({type(value).__name__} in memory)", _data_digest(value)), []


def _model(role: str, model: Path | ModelBytes) -> tuple[Fingerprint, list[Path]]:
    if isinstance(model, ModelBytes):
        return Fingerprint(role, "(model in memory)", model_digest(model)), []
    if not os.path.isfile(model):  # noqa: PTH113
        return Fingerprint(role, str(model), None), [model]
    digest = None
    with suppress(InputError):  # The job says why it cannot be read.
        digest = model_digest(model)
    return Fingerprint(role, str(model), digest), model_files(model)


def _certifiers(certifier: Any) -> Iterator[tuple[Fingerprint, list[Path]]]:
    if isinstance(certifier, CertifierText):
        digest = hashlib.sha256(certifier.text.encode(errors="replace")).hexdigest()
        yield Fingerprint("certifier", certifier.name, digest), [*filter(None, [certifier.path])]
        return
    roots: Sequence[Path] = ()
    with suppress(InputError):  # The job says why there is none.
        roots = certifier_files([certifier_path(os.fspath(certifier))])
    for root in roots:
        for role, path in [("certifier", root), *(("import", each) for each in _imported(root))]:
            name = path.stem if path.parent == FOLDER else str(path)
            yield Fingerprint(role, name, _digest(path, [path])), [path]


def _imported(path: Path) -> Sequence[Path]:
    """The parser loads slowly, so only a file that may import, and is not stored, is parsed."""
    with suppress(InputError):
        if path.is_file() and "import" in (text := read_text(path, MAX_BYTES)):
            from flowcert_engine.compiler.cache import entry_path, read_entry

            if entry := read_entry(entry_path(text, path)):
                return entry[0].source.paths[1:]
            from flowcert_language.checker.analysis import analyze_file

            return analyze_file(path).source.paths[1:]
    return []


def _listed(instances: Path) -> list[Path]:
    from flowcert_engine.batch.instance_list import files_of, read_instances

    return files_of(read_instances(instances)) if instances.is_file() else []


def _digest(path: Path, files: Sequence[Path]) -> str | None:
    """As sha256sum gives it. A folder's is that of its files' names and digests."""
    if path.is_dir():
        listing = [(each.relative_to(path).as_posix(), _digest(each, ())) for each in files]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _data_digest(data: Any) -> str:
    """Of the values and the names, so that equal tables have one digest."""
    import numpy as np

    if hasattr(data, "columns"):
        content = ascii([(x, _data_digest(np.asarray(data[x]))) for x in data.columns]).encode()
    elif hasattr(data, "items"):
        content = ascii([(name, _plain(each)) for name, each in data.items()]).encode()
    elif hasattr(data, "shape") and (array := np.asarray(data)).dtype.kind != "O":
        content = f"{array.dtype}{array.shape}".encode() + array.tobytes()
    else:
        content = ascii(_plain(data)).encode()
    return hashlib.sha256(content).hexdigest()


def _is_long(value: Any) -> bool:
    return isinstance(value, list | tuple | Mapping) and len(ascii(_plain(value))) > 2000


def _plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    finite = isinstance(value, float) and math.isfinite(value)
    if finite or value is None or isinstance(value, int | str):
        return value
    return str(value) if isinstance(value, Real | os.PathLike) else f"({type(value).__name__})"


def _written(name: str, value: Any) -> str:
    """What is only in memory goes by its argument's name."""
    in_memory = hasattr(value, "shape") or _is_long(value) or repr(_plain(value)).startswith("'(")
    return name if in_memory else repr(_plain(value))


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("flowcert")
