"""A folder with a folder of images for each class."""

import math
import warnings
from pathlib import Path

import numpy as np

from flowcert_engine.arrays import Floats
from flowcert_engine.data.arrays import in_layout, refuse_many
from flowcert_engine.data.schema import Schema
from flowcert_language.errors import InputError
from flowcert_language.spelling import listing

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM", "GIF")
MODES: dict[float, str] = {1: "L", 3: "RGB", 4: "RGBA"}  # By the number of channels.
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm", ".gif")


def image_files(folder: Path) -> dict[str, list[Path]]:
    """By class, both in the order of their names."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*/**/*")):
        parts = path.relative_to(folder).parts
        if path.suffix.lower() in SUFFIXES and not any(x.startswith((".", "__")) for x in parts):
            found.setdefault(parts[0], []).append(path)
    if not found:
        raise InputError(f"{folder} has no images by class. Lay them out as CLASS/NAME.png.")
    return found


def folder_classes(folder: Path, names: list[str], schema: Schema) -> list[int]:
    """By the model's own labels. Without those, sorted names are its outputs, as in torchvision."""
    positions = [schema.class_of(name) for name in names]
    if min(positions) >= 0:
        return positions
    is_unnamed = list(schema.classes) == list(range(len(schema.classes)))
    if is_unnamed and len(names) == len(schema.classes):
        return list(range(len(names)))
    raise InputError(
        f"{folder} has the folder {names[positions.index(-1)]!r}, and the model's classes are "
        f"{listing(map(str, schema.classes[:12]))}{', ...' * (len(schema.classes) > 12)}. "
        f"Name each folder as its class{', or give one for every class' * is_unnamed}."
    )


def read_images(folder: Path, paths: list[Path], schema: Schema) -> Floats:
    """Pixels from 0 to 255, in the model's layout."""
    refuse_many(folder, len(paths) * schema.width)
    return np.concatenate(
        [in_layout(x, _pixels(x, schema.width)[None], schema.shape) for x in paths]
    )


def _pixels(path: Path, width: int) -> Floats:
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            mode = MODES.get(width / math.prod(image.size))
            if mode is None or image.mode.startswith(("I", "F")):
                raise InputError(
                    f"{path} has {image.width} x {image.height} pixels of mode {image.mode}, and "
                    f"the model has {width} inputs. Save it in the model's size, at 8 bits."
                )
            return np.asarray(image.convert(mode), float)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Cannot read the image {path}: {error}. Remove it.") from None
