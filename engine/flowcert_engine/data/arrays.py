"""Samples and labels in numpy's formats."""

import io
import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from flowcert_engine.arrays import Floats
from flowcert_engine.data.schema import INDEX_NAMES, LABEL_NAMES
from flowcert_engine.typography import name_key
from flowcert_language.errors import InputError
from flowcert_language.files import MEGABYTE, read_bytes, refuse_past

DATA_BYTES = 1024 * MEGABYTE  # Unpacked.
MOST_VALUES = 2**28
# The usual names of the arrays in an archive. Where it has both, the test set comes first.
INPUT_ARRAYS = ("xtest", "testx", "testimages", "x", "inputs", "images", "data", "features")
LABEL_ARRAYS = ("ytest", "testy", "testlabels", "y", *LABEL_NAMES)
DAMAGE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


def read_arrays(path: Path) -> dict[str, NDArray[Any]] | None:
    """The arrays of a `.npy` or `.npz` file, or None for a file of another kind."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".xlsx", ".ods", ".parquet", ".pt", ".pkl", ".mat", ".h5"):
        raise InputError(f"{path} is not .csv, .npy or .npz. Save it as one of those.")
    if suffix not in (".npy", ".npz"):
        return None
    content = io.BytesIO(read_bytes(path, DATA_BYTES))
    try:
        if content.getvalue().startswith(np.lib.format.MAGIC_PREFIX):
            return {path.stem: _array(path, content, DATA_BYTES)}
        with zipfile.ZipFile(content) as archive:
            members = [each for each in archive.infolist() if each.filename.endswith(".npy")]
            refuse_past(DATA_BYTES, sum(each.file_size for each in members), path)
            return {
                each.filename.removesuffix(".npy"): _array(path, archive.open(each), each.file_size)
                for each in members
            }
    except DAMAGE as error:
        raise InputError(
            f"{path} is not a whole {suffix} file ({error}). Save it again with numpy."
        ) from None


def _array(path: Path, file: IO[bytes], most_bytes: int) -> NDArray[Any]:
    npy = np.lib.format
    is_old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled objects, and loading those could run code. Save numeric arrays."
        )
    refuse_many(path, math.prod(shape))
    if math.prod(shape) * dtype.itemsize > most_bytes:
        raise ValueError("it is shorter than its header says")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def refuse_many(path: Path, values: int) -> None:
    if values > MOST_VALUES:
        raise InputError(f"{path} has more values than the limit of {MOST_VALUES:,}. Split it.")


def input_array(path: object, arrays: dict[str, NDArray[Any]], width: int) -> str:
    if len(arrays) == 1:
        return next(iter(arrays))
    keys = {name_key(name): name for name in arrays}
    fitting = [name for name, x in arrays.items() if width in (x.size, math.prod(x.shape[1:]))]
    named = [keys[key] for key in INPUT_ARRAYS if key in keys][:1]
    for candidates in (named, fitting):
        if len(candidates) == 1:
            return candidates[0]
    listed = ", ".join(f"{name} {list(array.shape)}" for name, array in arrays.items())
    raise InputError(
        f"Cannot tell which array of {path} has the samples for a model of {width} inputs: "
        f"{listed or 'it has none'}. Name the samples x and the labels y."
    )


def label_array(arrays: dict[str, NDArray[Any]], inputs: str) -> str | None:
    is_test = "test" in name_key(inputs)
    keys = {name_key(x): x for x in arrays if x != inputs and ("test" in name_key(x)) == is_test}
    names = [keys[key] for key in LABEL_ARRAYS if key in keys][:1]
    others = [name for key, name in keys.items() if key not in INDEX_NAMES]
    names = names or [name for name in others if arrays[name].shape[:1] == arrays[inputs].shape[:1]]
    return names[0] if len(names) == 1 else None


def in_layout(source: object, array: Floats, shape: tuple[int, ...]) -> Floats:
    """Images with their channels at the other end are turned to the model's order."""
    saved, wanted = ([size for size in each if size != 1] for each in (array.shape[1:], shape))
    flat = min(len(saved), len(wanted)) <= 1
    if saved == wanted or (flat and math.prod(saved) == math.prod(wanted)):
        return array.reshape(len(array), -1)
    for order in ((2, 0, 1), (1, 2, 0)) if len(saved) == 3 else ():
        if [saved[axis] for axis in order] == wanted:
            images = array.reshape(-1, *saved).transpose(0, *(axis + 1 for axis in order))
            return images.reshape(len(array), -1)
    raise InputError(
        f"{source} has samples of shape {list(array.shape[1:])}, and the model takes "
        f"{list(shape)}. Check that they belong together."
    )
