"""Camera frames: a folder of images in natural order, or a video."""

import os
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from hashlib import file_digest
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.limits import MAX_PIXELS, check_pixels
from oilbird.geometry import Array

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
VIDEO_SUFFIXES = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"}
_NUMBER = re.compile(r"(\d+)")
_TIME = re.compile(r"(\d+\.\d+)")


class Frames(ABC):
    """Images as (rows, columns, 3) uint8, blue first, or (rows, columns) if `grey`. Read one at a time."""

    path: Path
    names: list[str]
    """A file's name, or a video frame's number."""
    rate_hz: float | None = None
    """What a video states."""

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[Array]:
        return self.read(range(len(self)))

    @abstractmethod
    def read(self, numbers: Iterable[int], grey: bool = False) -> Iterator[Array]:
        """The frames with these numbers, which must increase."""

    @abstractmethod
    def fingerprints(self) -> Iterator[str]:
        """For each frame, a text that depends only on its content."""


def decode_image(content: bytes, name: object, mode: int) -> Array:
    """`mode` is OpenCV's. It cannot tell an image's size without decoding it, so Pillow reads the header."""
    from PIL import Image

    damaged = InputError(f"{name} is damaged or not an image; remove it")
    try:
        with warnings.catch_warnings(action="ignore"):
            check_pixels(name, *Image.open(BytesIO(content)).size)
    except Image.DecompressionBombError:
        raise InputError(f"{name} is past the limit of {MAX_PIXELS:,} pixels; crop or shrink it") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise damaged from error
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), mode)
    cv2.utils.logging.setLogLevel(level)
    if pixels is None:
        raise damaged
    return pixels


def as_bytes(pixels: Array) -> Array:
    """Many sensors fill only the low bits of 16, so the range in use is kept."""
    return (
        pixels if pixels.dtype == np.uint8 else cv2.convertScaleAbs(pixels, alpha=255 / (pixels.max() or 1))
    )


def open_frames(path: StrPath) -> Frames:
    """A folder of images, one image, or a video."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a folder of images or a video")
    if path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES:
        return Video(path)
    files = natural_order(filter(_is_image, path.iterdir() if path.is_dir() else [path]))
    if not files:
        inner = next((p for p in sorted(path.glob("*/*")) if _is_image(p)), None)
        advice = f"did you mean {inner.parent}?" if inner else "give a folder of images or a video"
        raise InputError(f"no images were found in {path}; {advice}")
    return ImageFiles(path, files)


def natural_order(files: Iterable[Path]) -> list[Path]:
    """frame2 comes before frame10. Names that are times, such as 12.25 and 12.5, sort as times."""
    files = sorted(files)
    if all(_TIME.fullmatch(file.stem) for file in files):
        return sorted(files, key=lambda file: float(file.stem))
    parts = {file: _NUMBER.split(file.stem.casefold()) for file in files}
    return sorted(
        files, key=lambda file: [int(part) if k % 2 else part for k, part in enumerate(parts[file])]
    )


class ImageFiles(Frames):
    def __init__(self, path: Path, files: list[Path]) -> None:
        self.path, self.files, self.names = path, files, [file.name for file in files]

    def read(self, numbers: Iterable[int], grey: bool = False) -> Iterator[Array]:
        for file in (self.files[number] for number in numbers):
            mode = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR
            yield as_bytes(decode_image(file.read_bytes(), file, mode | cv2.IMREAD_ANYDEPTH))

    def fingerprints(self) -> Iterator[str]:
        return map(_fingerprint, self.files)


class Video(Frames):
    def __init__(self, path: Path) -> None:
        self.path = path
        capture = self._open()
        check_pixels(
            path, *(int(capture.get(side)) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        )
        self.rate_hz = capture.get(cv2.CAP_PROP_FPS) or None
        # The count in a header is often wrong. Counting packets needs no decoding.
        capture.set(cv2.CAP_PROP_FORMAT, -1)
        self.names = [str(number) for number, _ in enumerate(iter(capture.grab, False))]
        if not self.names:
            raise InputError(f"{path} is damaged or not a video; convert it, or give a folder of images")

    def read(self, numbers: Iterable[int], grey: bool = False) -> Iterator[Array]:
        capture, position = self._open(), 0
        for number in numbers:
            while position < number and capture.grab():  # seeking is inexact in most codecs
                position += 1
            decoded, image = capture.read()
            if not decoded:
                raise InputError(f"{self.path} is damaged at frame {position}; cut it there, or convert it")
            position += 1
            yield cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) if grey else image

    def fingerprints(self) -> Iterator[str]:
        whole = _fingerprint(self.path)
        return (f"{whole}-{name}" for name in self.names)

    def _open(self) -> cv2.VideoCapture:
        # FFmpeg and OpenCV would each report a damaged file on stderr, before our own message.
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        cv2.utils.logging.setLogLevel(level)
        return capture


def _is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and path.is_file()


def _fingerprint(file: Path) -> str:
    with file.open("rb") as content:
        return file_digest(content, "sha256").hexdigest()[:32]
