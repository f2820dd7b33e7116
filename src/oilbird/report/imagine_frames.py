"""Synthesized views as files. None leaves here without its mark."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from oilbird.errors import OutputError
from oilbird.geometry import Array

MARK = "SYNTHESIZED"
HEIGHT = 256
FULL_SCALE = 64.0  # grey levels of uncertainty
_MARK_COLOUR = 190, 0, 110


def enlarged(picture: Array, aspect: float = 1.0) -> Array:
    """The width is even, as video needs."""
    width = 2 * round(HEIGHT * min(max(aspect, 0.5), 4) / 2)
    return cv2.resize(picture, (width, HEIGHT), interpolation=cv2.INTER_LINEAR)


def marked(picture: Array, aspect: float) -> Array:
    return _labelled(enlarged(picture, aspect), MARK, _MARK_COLOUR)


def heat_map(uncertainty: Array, aspect: float) -> Array:
    levels = enlarged(cv2.convertScaleAbs(uncertainty, alpha=255 / FULL_SCALE), aspect)
    return _labelled(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)[..., ::-1].copy(), "UNCERTAINTY")


def side_by_side(
    radar: Array, picture: Array, uncertainty: Array, camera: Array | None, aspect: float
) -> Array:
    true = _labelled(enlarged(0 * picture, aspect), "NO CAMERA")
    if camera is not None:
        true = _labelled(enlarged(camera, aspect), "TRUE CAMERA")
    return np.hstack(
        [_labelled(enlarged(radar), "RADAR"), marked(picture, aspect), true, heat_map(uncertainty, aspect)]
    )


def save_view(folder: Path, name: str, picture: Array, uncertainty: Array, aspect: float) -> None:
    """The uncertainty is grey, so that a program can read its values."""
    levels = enlarged(cv2.convertScaleAbs(uncertainty), aspect)
    stated = PngInfo()
    stated.add_text("Comment", "Synthesized from radar by Oilbird. This is not a photograph.")
    for part, pixels in (("frames", marked(picture, aspect)), ("uncertainty", _labelled(levels, MARK))):
        (folder / part).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / part / name, pnginfo=stated, compress_level=1)


@contextmanager
def video(path: Path, rate_hz: float) -> Iterator[Callable[[Array], None]]:
    """Yields the function that adds a frame."""
    writer = cv2.VideoWriter()

    def add(frame: Array) -> None:
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), (frame.shape[1], frame.shape[0])
        if not writer.isOpened() and not writer.open(str(path.absolute()), codec, round(rate_hz, 2), size):
            raise OutputError(f"OpenCV cannot write {path}; install opencv-python-headless from PyPI")
        writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))

    try:
        yield add
    finally:
        writer.release()


def _labelled(picture: Array, text: str, colour: tuple[int, int, int] = (0, 0, 0)) -> Array:
    label = _label(text, colour)
    picture[: label.shape[0], : label.shape[1]] = label if picture.ndim == 3 else label[..., 1]
    return picture


@cache
def _label(text: str, colour: tuple[int, int, int]) -> Array:
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1)
    label = np.full((18, width + 8, 3), colour, np.uint8)
    return cv2.putText(label, text, (4, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA)
