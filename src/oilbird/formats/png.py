"""Finding and decoding PNG images. An unusable image raises InputError and prints nothing."""

import os
import re
import struct
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.limits import check_pixels
from oilbird.geometry import Array

_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")


def numbered_images(folder: Path) -> list[Path]:
    """The largest family of PNG files whose names differ only in their numbers, in natural order.

    That leaves out previews, copies and the hidden files that operating systems add.
    """
    names = sorted(os.listdir(folder)) if folder.is_dir() else []  # noqa: PTH208
    parts = {
        name: _NUMBER.split(name.lower())
        for name in names
        if name.lower().endswith(".png") and not name.startswith(".")
    }
    families = Counter(tuple(split[::2]) for split in parts.values())
    family = max(families, key=lambda words: (families[words], len(words) > 1), default=None)
    members = [name for name, split in parts.items() if tuple(split[::2]) == family]
    members.sort(key=lambda name: [float(number) for number in parts[name][1::2]])
    return [folder / name for name in members]


def last_number(image: Path) -> str:
    """The counter or time in a file's name; empty where it has none."""
    return "".join(_NUMBER.findall(image.stem)[-1:])


def read_grey(path: Path, one_of_many: bool = False) -> Array:
    """(rows, columns) uint8 or uint16. For many images, a faster decoder is worth loading."""
    import cv2

    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    data = _image_data(path, content)
    if one_of_many:
        from oilbird.formats.png_fast import decode_differences

        if (image := decode_differences(content[len(_START) : 32], data)) is not None:
            return image
    image = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if image is None:
        raise InputError(f"{path} is damaged")
    if image.ndim == 2:
        return image
    if (image[..., 1:3] != image[..., :1]).any():
        raise InputError(f"{path} is in false colour, which hides the power; save the scans in grey")
    return image[..., 0]


def _image_data(path: Path, content: bytes) -> bytes:
    """Find damage before libpng does, because it complains on stderr."""
    if not content.startswith(_START):
        raise InputError(f"{path} is not a PNG image")
    view, start, parts = memoryview(content), 8, []
    while (end := start + 8 + int.from_bytes(view[start : start + 4])) + 4 <= len(view):
        if zlib.crc32(view[start + 4 : end]) != int.from_bytes(view[end : end + 4]):
            raise InputError(f"{path} is damaged")
        if view[start + 4 : start + 8] == b"IEND":
            break
        if view[start + 4 : start + 8] == b"IDAT":
            parts.append(view[start + 8 : end])
        start = end + 4
    else:
        raise InputError(f"{path} is cut short")
    check_pixels(path, *struct.unpack_from(">II", content, len(_START)))
    return b"".join(parts)
