"""Reading and writing users' files, with errors that name the file and the cause."""

import gzip
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from flowcert_language.errors import InputError

MEGABYTE = 2**20


def read_bytes(path: Path, limit: int) -> bytes:
    """The content of a file, unpacked if its name ends in `.gz`, of at most `limit` bytes."""
    is_packed = path.suffix.lower() == ".gz"
    try:
        with gzip.open(path) if is_packed else path.open("rb") as file:
            refuse_past(limit, path.stat().st_size, path)
            if is_packed:  # Measured first, so that one past the limit takes no memory.
                for _ in _chunks(file, limit, path):
                    pass
                file.seek(0)
            return b"".join(_chunks(file, limit, path))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _chunks(file: BufferedIOBase, limit: int, path: Path) -> Iterator[bytes]:
    size = 0
    while chunk := file.read(MEGABYTE):
        size += len(chunk)
        refuse_past(limit, size, path)
        yield chunk


def refuse_past(limit: int, size: int, path: Path) -> None:
    if size > limit:
        raise InputError(
            f"{path} is larger than the limit of {limit / MEGABYTE:g} MB for this kind of file. "
            "Check that it is the right file."
        )


def read_text(path: Path, limit: int) -> str:
    """The text of a UTF-8 file, without its byte-order mark and with its own line endings."""
    content = read_bytes(path, limit)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}:{line}: this is not UTF-8 text. "
            "Check that it is the right file, and save it as UTF-8."
        ) from None


def refuse_overwriting(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output that is one of the inputs, under any name."""
    # Resolved as `write_atomically` resolves it: `absent/../model.onnx` is the model.
    target = Path(os.path.realpath(output))
    for path in filter(None, inputs):
        with suppress(OSError):
            if target == Path(os.path.realpath(path)) or target.samefile(path):
                raise InputError(f"Writing {output} would overwrite an input. Choose another path.")


def refuse_unwritable(output: Path) -> None:
    target = Path(os.path.realpath(output))
    folder = next(filter(os.path.exists, target.parents), target)
    if os.path.isdir(target) or not (folder.is_dir() and os.access(folder, os.W_OK)):  # noqa: PTH112
        raise InputError(f"Cannot write {output}. Name a file in a folder that you may write to.")


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that it is either whole or as it was. Its folder is made if missing."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}.part"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is not a plain file. Choose another path.")
        draft.write_bytes(content)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
    finally:
        with suppress(OSError):
            draft.unlink()
