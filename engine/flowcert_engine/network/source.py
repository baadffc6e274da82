"""Where a model comes from, a file or memory, and what identifies it."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from flowcert_engine.network.limits import MODEL_BYTES
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE, read_bytes


@dataclass(frozen=True)
class ModelBytes:
    """A serialised model that has no file, and so no external data."""

    content: bytes = field(repr=False)

    def __str__(self) -> str:
        return "the model"


class Serialisable(Protocol):
    """An `onnx.ModelProto`, without importing onnx."""

    def SerializeToString(self) -> bytes: ...


Model = Path | ModelBytes
ModelLike = str | os.PathLike[str] | bytes | Serialisable | ModelBytes


def as_model(given: object) -> Model:
    """From a path, an `onnx.ModelProto` or its bytes."""
    if isinstance(given, ModelBytes):
        return given
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if type(given).__name__ == "ModelProto" and hasattr(given, "SerializeToString"):
        given = given.SerializeToString()
    if not isinstance(given, bytes | bytearray | memoryview):
        raise InputError(
            f"A model is a path, an onnx.ModelProto or its bytes, not a {type(given).__name__}. "
            "Export it to ONNX."
        )
    if len(given) > MODEL_BYTES:
        raise InputError(
            f"The model is larger than the limit of {MODEL_BYTES // MEGABYTE} MB. "
            "Use a smaller model."
        )
    return ModelBytes(bytes(given))


def listed_models(text: str, located: Callable[[str], Path]) -> dict[str, Path]:
    """VNN-COMP gives the models of several networks as `[('f', 'a.onnx'), ('g', 'b.onnx')]`."""
    pair = r"""[(\[]\s*['"]([^'"]+)['"]\s*,\s*['"]([^'"]+)['"]\s*[)\]]"""
    if not re.fullmatch(rf"\[(?:\s*{pair}\s*,?)+\s*\]", text):
        return {}
    return {name: located(path) for name, path in re.findall(pair, text)}


def model_content(model: Model) -> bytes:
    return read_bytes(model, MODEL_BYTES) if isinstance(model, Path) else model.content


def model_files(model: Model) -> list[Path]:
    """Its own file and those that it names for external data, whether or not they can be read."""
    if not isinstance(model, Path):
        return []
    with suppress(InputError):
        return [model, *_data_files(model, model_content(model))]
    return [model]


def model_digest(model: Model) -> str:
    """SHA-256 of the unpacked model and its external data. It raises if the model is unreadable.

    A data file may be absent where no needed weight is in it. Its place is then marked.
    """
    digest = hashlib.sha256(content := model_content(model))
    for data in _data_files(model, content):
        digest.update(read_bytes(data, MODEL_BYTES) if data.is_file() else b"\0absent\0")
    return digest.hexdigest()


def _data_files(model: Model, content: bytes) -> list[Path]:
    if b"location" not in content:  # The key under which a tensor names its file.
        return []
    from flowcert_engine.network.importer.model_file import ModelFile

    return ModelFile(model, content).data_files()
