"""Local features by name: ORB, the ALIKE family, or any ONNX extractor."""

from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.geometry import Array
from oilbird.protocols import FeatureExtractor, Features

MOST_FEATURES = 2000
CELL_PX = 32
NETWORK_PIXELS = 160_000  # larger images are shrunk, as a network only has to say where to put a patch
ALIKES = {"alike": "alike-t", "aliked": "aliked-t16"} | {n: n for n in ("alike-t", "alike-n", "aliked-t16")}


def open_features(name: str, model: StrPath | None = None) -> FeatureExtractor:
    """`model` is the folder of the weights."""
    if name.lower() == "orb":
        return Orb()
    onnx = name.lower().endswith(".onnx")
    if not onnx and name.lower() not in ALIKES:
        raise InputError(
            f"there are no features named {name}; use orb, alike-t, alike-n, aliked-t16 or an ONNX file"
        )
    if find_spec(package := "onnxruntime" if onnx else "torch") is None:
        raise InputError(f"{name} needs {package}: pip install 'oilbird[learn]', or use --features orb")
    if onnx:
        return Onnx(Path(name))

    from oilbird.models.alike import Alike

    return Alike(ALIKES[name.lower()], model)


class Orb:
    """Rublee et al., 2011. Corners are taken from every part of the image, not only the busiest."""

    name = "orb"

    def __init__(self) -> None:
        self._orb = cv2.ORB.create(4 * MOST_FEATURES, 1.4, 3, edgeThreshold=16, fastThreshold=10)

    def extract(self, grey: Array) -> Features:
        corners = self._orb.detect(grey)
        if corners:
            order = spread(_pixels(corners), np.array([corner.response for corner in corners]))
            for rank, row in enumerate(order.tolist()):
                corners[row].class_id = rank  # OpenCV regroups them by octave
            corners, descriptors = self._orb.compute(grey, [corners[row] for row in order])
        if not corners:
            return Features(np.empty((0, 2)), np.empty((0, 32), np.uint8))
        order = np.argsort([corner.class_id for corner in corners])
        return Features(_pixels(corners)[order], descriptors[order])


def _pixels(corners: Any) -> Array:
    return np.array(cv2.KeyPoint.convert(corners), np.float64)


class Onnx:
    """A network from one (1, 1 or 3, rows, columns) image in 0..1 to its features.

    It gives keypoints (N, 2), descriptors (N, D) and perhaps scores (N), or else a map of scores at the
    image's size and a map of descriptors at any size. Outputs are told apart by their shapes.
    """

    def __init__(self, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level, self._path = 1, 4, path
        try:
            content = path.read_bytes()
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
            (self._input,) = self._session.get_inputs()
            _, self._channels, *self._size = self._input.shape
        except Exception as error:  # the runtime's errors share no base class
            raise self._unusable(error) from None
        self.name = f"onnx-{sha256(content).hexdigest()[:12]}"

    def extract(self, grey: Array) -> Features:
        fixed = all(isinstance(side, int) for side in self._size)
        image = for_network(grey, (self._size[1], self._size[0]) if fixed else None)
        batch = np.repeat(image[None, None], 3 if self._channels == 3 else 1, axis=1)
        try:
            outputs = [
                output[0] if output.shape[:1] == (1,) and output.ndim > 1 else output
                for output in self._session.run(None, {self._input.name: batch})
            ]
            pixels, scores, descriptors = _sparse(outputs, image) or _dense(outputs, image)
        except Exception as error:
            raise self._unusable(error) from None
        order = spread(pixels := to_image(pixels, image, grey), scores)
        kind = np.uint8 if descriptors.dtype == np.uint8 else np.float16
        return Features(pixels[order], descriptors[order].astype(kind))

    def _unusable(self, error: Exception) -> InputError:
        cause = " ".join(str(error).split())[:200]
        return InputError(
            f"{self._path} is not a usable extractor ({cause}); it must take one image and give keypoints "
            "and descriptors, or maps of scores and descriptors"
        )


def _sparse(outputs: list[Array], image: Array) -> tuple[Array, Array, Array] | None:
    pixels = next((output for output in outputs if output.ndim == 2 and output.shape[1] == 2), None)
    if pixels is None:
        return None
    rest = [output for output in outputs if output is not pixels and len(pixels) in output.shape]
    *others, descriptors = sorted(rest, key=lambda output: sum(output.shape))
    scores = others[0].ravel() if others else np.zeros(len(pixels))
    if np.abs(pixels).max(initial=0) <= 1:  # from -1 to 1 across the image
        pixels = (pixels + 1) / 2 * (np.array(image.shape[::-1]) - 1)
    return pixels, scores, descriptors if len(descriptors) == len(pixels) else descriptors.T


def _dense(outputs: list[Array], image: Array) -> tuple[Array, Array, Array]:
    scores, descriptors = sorted(outputs, key=lambda output: output.squeeze().ndim)
    pixels, strengths = peaks(scores.reshape(image.shape))
    column, row = ((pixels + 0.5) * descriptors.shape[:0:-1] / image.shape[::-1]).astype(int).T
    return pixels, strengths, descriptors[:, row, column].T


def for_network(grey: Array, size: Any = None) -> Array:
    """float32 in 0..1, with sides that are multiples of 32 unless a width and height are given."""
    shrink = max(np.sqrt(grey.size / NETWORK_PIXELS), 1)
    size = size or [32 * max(round(side / shrink / 32), 1) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA) / np.float32(255)


def to_image(pixels: Array, small: Array, grey: Array) -> Array:
    return (pixels + 0.5) * grey.shape[::-1] / small.shape[::-1] - 0.5


def peaks(scores: Array) -> tuple[Array, Array]:
    """The highest local maxima that stand above the mean, to a fraction of a pixel, and their scores."""
    found = (scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))) & (scores > scores.mean() + 1e-3)
    row, column = np.add(np.nonzero(found[4:-4, 4:-4]), 4)
    best = np.argsort(-scores[row, column], kind="stable")[:MOST_FEATURES]
    row, column = row[best], column[best]
    top, pixels = scores[row, column], np.column_stack([column, row]).astype(float)
    for axis, (right, down) in enumerate([(1, 0), (0, 1)]):
        before, after = scores[row - down, column - right], scores[row + down, column + right]
        pixels[:, axis] += (after - before) / (4 * top - 2 * before - 2 * after + 1e-9)
    return pixels, top


def spread(pixels: Array, scores: Array) -> Array:
    """Rows in the order of their use: the best of each cell, then the second best of each, and so on."""
    cells = (pixels // CELL_PX).astype(int) @ [1, 10_000]
    order = np.lexsort([-scores, cells])
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    return order[np.lexsort([-scores[order], ranks])][:MOST_FEATURES]
