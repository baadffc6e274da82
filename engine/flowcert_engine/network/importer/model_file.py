"""An ONNX file and the tensors stored in it or beside it."""

import math
import os
import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.network.importer.topology import check_functions
from flowcert_engine.network.limits import MODEL_BYTES, Budget, Unsupported
from flowcert_engine.network.source import Model, model_content
from flowcert_language.errors import InputError
from flowcert_language.files import refuse_past

# ONNX's number for each type that we read: its layout, and the field that lists its values.
TYPES = MappingProxyType(
    {
        1: ("<f4", "float_data"),
        2: ("u1", "int32_data"),
        3: ("i1", "int32_data"),
        4: ("<u2", "int32_data"),
        5: ("<i2", "int32_data"),
        6: ("<i4", "int32_data"),
        7: ("<i8", "int64_data"),
        8: ("O", "string_data"),
        9: ("?", "int32_data"),
        10: ("<f2", "int32_data"),
        11: ("<f8", "double_data"),
        12: ("<u4", "uint64_data"),
        13: ("<u8", "uint64_data"),
    }
)
FLOAT_CODES = (0, 1, 10, 11, 16)  # Undeclared, float32, float16, float64 and bfloat16.
EXTERNAL = 1


@cache
def schema() -> Any:
    """ONNX's protobuf classes. The package around them takes most of a second to import."""
    if "onnx" in sys.modules:
        return sys.modules["onnx"]
    package = find_spec("onnx")
    assert package is not None
    spec = PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations)
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def element_type(code: int) -> np.dtype[Any]:
    if code not in TYPES:
        names = {number: name for name, number in schema().TensorProto.DataType.items()}
        raise Unsupported(
            f"The type {str(names.get(code, code)).lower()} is not supported. "
            "Export the model in float32 or float64."
        )
    return np.dtype(TYPES[code][0])


class ModelFile:
    def __init__(self, source: Model, content: bytes | None = None) -> None:
        from google.protobuf.message import DecodeError

        content = model_content(source) if content is None else content
        self.source = source
        self._bytes = len(content)
        self.model = schema().ModelProto()
        try:
            self.model.ParseFromString(content)
            whole = self.model.graph.output and self.model.opset_import
        except (DecodeError, UnicodeDecodeError):
            whole = False
        if not whole:
            raise InputError(f"{source} is {_what_it_is(content)}")

    @property
    def path(self) -> Path:
        if not isinstance(self.source, Path):
            raise InputError(
                "The model keeps its weights in other files, and was given without its path. "
                "Give its path, or load it with its external data."
            )
        return self.source

    def inline_functions(self) -> None:
        """Puts the body of each of the model's own functions in place of its calls."""
        if self.model.functions:
            from onnx import ModelProto, inliner

            check_functions(self.model)
            try:
                whole = ModelProto.FromString(self.model.SerializeToString())
                self.model = inliner.inline_local_functions(whole)
            except Exception as error:  # Its errors come from C++, and share no base class.
                raise ValueError(f"its functions do not fit their calls: {error}") from None

    def array(self, tensor: Any) -> NDArray[Any]:
        dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
        count = math.prod(shape)
        if dtype.kind == "O":
            flat = np.array([each.decode() for each in tensor.string_data], dtype)
        elif tensor.data_location == EXTERNAL:
            flat = np.frombuffer(self._external(tensor, count * dtype.itemsize), dtype)
        elif tensor.HasField("raw_data"):
            flat = np.frombuffer(tensor.raw_data, dtype)
        else:
            listed = getattr(tensor, TYPES[tensor.data_type][1])
            flat = (
                np.array(listed, "<u2").view(dtype) if dtype == "<f2" else np.array(listed, dtype)
            )
        if len(flat) != count or any(size < 0 for size in shape):
            raise ValueError(f"'{tensor.name}' has {len(flat)} values for the shape {list(shape)}")
        return flat.reshape(shape)

    def data_files(self) -> list[Path]:
        """The files that it names for external data, where it may read them. Some may be absent."""
        graph = self.model.graph
        nodes = [node for body in (graph, *self.model.functions) for node in body.node]
        attributes = [each for node in nodes for each in node.attribute]
        sparse = [*graph.sparse_initializer, *(each.sparse_tensor for each in attributes)]
        tensors = [*graph.initializer, *(each.t for each in attributes)]
        tensors += [part for each in sparse for part in (each.values, each.indices)]
        entries = [entry for tensor in tensors for entry in tensor.external_data]
        names = sorted({entry.value for entry in entries if entry.key == "location"})
        return [data for name in names if (data := self._inside_folder(name))]

    def sparse_array(self, tensor: Any, budget: Budget) -> NDArray[Any]:
        budget.reserve(tensor.dims)
        values, places = self.array(tensor.values), self.array(tensor.indices)
        array = np.zeros(tuple(tensor.dims), values.dtype)
        array.flat[places if places.ndim == 1 else np.ravel_multi_index(places.T, array.shape)] = (
            values
        )
        return array

    def _external(self, tensor: Any, size: int) -> bytes:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location, offset = fields.get("location", ""), int(fields.get("offset", 0))
        if size < 0 or offset < 0 or int(fields.get("length", size)) != size:
            raise ValueError(f"the external data of '{tensor.name}' does not fit its shape")
        self._bytes += size
        refuse_past(MODEL_BYTES, self._bytes, self.path)
        data = self._beside(location)
        try:
            with data.open("rb") as file:
                file.seek(offset)
                content = file.read(size)
        except OSError as error:
            raise InputError(f"Cannot read {data}: {error.strerror}. Check the file.") from None
        if len(content) != size:
            raise InputError(f"{data}, the weights of {self.path}, is cut short. Copy it again.")
        return content

    def _inside_folder(self, location: str) -> Path | None:
        """Links are followed first, so that a model cannot read files from elsewhere."""
        data = self.path.parent / str(location).replace("\0", "")
        folders = Path(os.path.realpath(self.path.parent)), Path(os.path.realpath(self.path)).parent
        return data if any(map(Path(os.path.realpath(data)).is_relative_to, folders)) else None

    def _beside(self, location: str) -> Path:
        if (data := self._inside_folder(location)) is None:
            raise InputError(
                f"{self.path} takes weights from {location!r}, which is outside its folder. "
                "Save the model again with its data beside it."
            )
        if not os.path.isfile(data):  # noqa: PTH113 (unlike Path.is_file, it never raises)
            raise InputError(
                f"{self.path} keeps its weights in {data}, which is missing. "
                "Copy that file beside the model."
            )
        return data


def _what_it_is(content: bytes) -> str:
    if content.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the model itself. Run `git lfs pull`."
    if content.startswith(b"\x1f\x8b"):
        return "packed with gzip. Unpack it, or end its name in .gz."
    if content[257:262] == b"ustar":
        return "a tar archive. Unpack it, and name the model inside."
    if content.startswith((b"PK", b"\x89HDF")):
        return "an archive or a checkpoint, not an ONNX model. Export the model to ONNX."
    return "not an ONNX model, or is cut short. Check the path, or export the model again."
