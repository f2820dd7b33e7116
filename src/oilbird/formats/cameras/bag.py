"""An image topic of a bag, with the camera_info beside it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.formats.cameras.calibration import StatedCamera, checked_camera
from oilbird.formats.cameras.recording import FrameSource, decode
from oilbird.formats.frames import as_bytes
from oilbird.formats.limits import check_pixels
from oilbird.formats.recording import Request
from oilbird.formats.ros.bag import Bag
from oilbird.formats.ros.stamps import Clock, Stamps
from oilbird.geometry import Array
from oilbird.sensors import Camera

IMAGE_TYPES = ("Image", "CompressedImage")
# Each encoding's channels, and its conversion to grey. OpenCV names a mosaic after its second row.
_ENCODINGS = {
    **dict.fromkeys(["mono8", "mono16", "8uc1", "16uc1"], (1, None)),
    **dict.fromkeys(["bgr8", "bgr16", "8uc3", "16uc3"], (3, cv2.COLOR_BGR2GRAY)),
    **dict.fromkeys(["rgb8", "rgb16"], (3, cv2.COLOR_RGB2GRAY)),
    **dict.fromkeys(["yuv422", "uyvy"], (2, cv2.COLOR_YUV2GRAY_UYVY)),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], (2, cv2.COLOR_YUV2GRAY_YUY2)),
    **dict.fromkeys(["bgra8", "bgra16", "8uc4", "16uc4"], (4, cv2.COLOR_BGRA2GRAY)),
    **dict.fromkeys(["rgba8", "rgba16"], (4, cv2.COLOR_RGBA2GRAY)),
    **{
        f"bayer_{mosaic}{bits}": (1, getattr(cv2, f"COLOR_Bayer{mosaic[:1:-1].upper()}2GRAY"))
        for mosaic in ("rggb", "bggr", "gbrg", "grbg")
        for bits in (8, 16)
    },
}


def image_topics(bag: Bag) -> list[str]:
    return bag.topics(*IMAGE_TYPES)


class BagFrames(FrameSource):
    def __init__(self, bag: Bag, request: Request) -> None:
        self.path, self.format, self.notes, self._bag = bag.path, f"ROS {1 if bag.ros1 else 2} bag", [], bag
        stated = StatedCamera.find(request, self.folder, [])
        in_rig = (stated.table.topic,) if stated.table and stated.table.topic else ()
        self._topic = self._choose(request.topics or in_rig)
        stamps = Stamps(self._topic)
        for message in bag.messages([self._topic]):
            stamps.add(*bag.header(message), message.received_ns)
        self.times_ns = Clock([stamps], [], self.notes).times_ns(stamps)
        self.notes.append(f"The camera is {self._topic}.")
        self.camera = self._camera_info()

    def frames(self, numbers: range) -> Iterator[Array | str]:
        for message in islice(self._bag.messages([self._topic]), numbers.start, numbers.stop):
            try:
                image = self._bag.decode(message)
                compressed = self._bag.types[self._topic] == "CompressedImage"
                yield (
                    decode(image.data.tobytes(), f"a message on {self._topic}")
                    if compressed
                    else _grey(image)
                )
            except (InputError, ValueError, cv2.error) as error:
                yield f"an image on {self._topic} cannot be used: {error}"

    def _choose(self, asked: tuple[str, ...]) -> str:
        topics = image_topics(self._bag)
        chosen = [topic for topic in topics if topic.strip("/") in (name.strip("/") for name in asked)]
        chosen = chosen if asked else [topic for topic in topics if "depth" not in topic.lower()]
        if len(chosen) != 1:
            choices = " or ".join(f"-t {topic}" for topic in topics) or "it has none"
            raise InputError(f"choose one image topic of {self.path}: {choices}")
        return chosen[0]

    def _camera_info(self) -> Camera | None:
        beside = [
            t for t in self._bag.topics("CameraInfo") if self._topic.startswith(t.rpartition("/")[0] + "/")
        ]
        if not beside:
            return None
        topic = max(beside, key=lambda name: name.count("/"))
        info = {k.lower(): v for k, v in vars(self._bag.decode(next(self._bag.messages([topic])))).items()}
        try:
            size = info["width"], info["height"]
            if "rect" in self._topic.removeprefix(topic.rpartition("/")[0]):
                camera = checked_camera(size, info["p"][[0, 5, 2, 6]], (), "")
            else:
                camera = checked_camera(size, info["k"][[0, 4, 2, 5]], info["d"], info["distortion_model"])
            return _cropped(camera, info["roi"])
        except ValueError as error:
            self.notes.append(f"{topic} is left out: {error}.")
            return None


def _cropped(camera: Camera, roi: Any) -> Camera:
    """A calibration is for the whole sensor. A window that does not fit in it was calibrated as it is."""
    left, top = roi.x_offset, roi.y_offset
    if not (0 < roi.width <= camera.width - left and 0 < roi.height <= camera.height - top):
        return camera
    return replace(camera, width=roi.width, height=roi.height, cx=camera.cx - left, cy=camera.cy - top)


def _grey(image: Any) -> Array:
    encoding = image.encoding.lower()
    if encoding not in _ENCODINGS:
        raise ValueError(f"the encoding {image.encoding} is not supported")
    check_pixels("it", image.width, image.height)
    channels, conversion = _ENCODINGS[encoding]
    kind = np.dtype((">u2" if image.is_bigendian else "<u2") if "16" in encoding else "u1")
    rows = image.data.view(kind).reshape(image.height, -1)[:, : image.width * channels]
    pixels = rows.reshape(image.height, image.width, channels).astype(kind.newbyteorder("="))
    return as_bytes(pixels[:, :, 0] if conversion is None else cv2.cvtColor(pixels, conversion))
