"""A camera's calibration: from its data set, a YAML file or the rig file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from oilbird.errors import InputError
from oilbird.formats.recording import IncompleteRigError, Request
from oilbird.formats.rig_file import CameraTable, stated_rig
from oilbird.sensors import Camera, Rig

YAML_SUFFIXES = (".yaml", ".yml")
FISHEYES = ("equidistant", "equi", "fisheye", "kannala_brandt")
PINHOLES = ("plumb_bob", "rational_polynomial", "radtan", "radial-tangential", "none", "")
_CALIBRATION = re.compile(rb"^\s*(camera_matrix|intrinsics|[kK]):", re.MULTILINE)


class StatedCamera(NamedTuple):
    """What the user says of a camera."""

    table: CameraTable | None
    camera: Camera | None

    @classmethod
    def find(cls, request: Request, folder: Path, notes: list[str]) -> "StatedCamera":
        if isinstance(request.rig, Rig):
            return cls(cls.find(replace(request, rig=None), folder, notes).table, request.rig.camera)
        file, table = Path(request.rig or ""), None
        if file.suffix.lower() not in YAML_SUFFIXES:
            table = next(iter(stated_rig(request.rig, notes, folder).camera.values()), None)
            if not (table and table.calibration):
                return cls(table, None)
            file = folder / table.calibration
        notes.append(f"The camera's calibration is {file}.")
        topics = (table.topic,) if table and table.topic else ()
        return cls(table, read_calibration(file, request.topics + topics))

    def complete(self, own: Camera | None, size: tuple[int, int], path: Path, notes: list[str]) -> Camera:
        """`own` is what the recording says, and `size` the width and height of its images."""
        (width, height), table = size, self.table or CameraTable()
        camera = self.camera or own
        if camera is None and table.fx:
            width, height = table.width or width, table.height or height
            camera = Camera(width, height, table.fx, table.fx, (width - 1) / 2, (height - 1) / 2)
        if camera is None:
            unknown = dict.fromkeys(["fx", "fy", "cx", "cy", "distortion"])
            raise IncompleteRigError(
                f"{path} holds a camera's images, but no calibration; give a ROS camera_info YAML file with "
                "--rig, or fx, fy, cx, cy and distortion in a rig file, which `oilbird info` prints",
                {"camera.main": {"width": width, "height": height, "model": "pinhole"} | unknown},
                notes,
            )
        camera = table.override(camera)
        if camera.model == "fisheye" and any(camera.distortion[4:]):
            raise InputError(f"the calibration of {path} gives a fisheye more than its four coefficients")
        return _resized(camera, *size, path, notes)


def calibration_in(folder: Path, notes: list[str]) -> Camera | None:
    files = calibration_files(folder)
    if len(files) > 1:
        raise InputError(
            f"{folder} holds several calibrations, such as {files[0].name}; choose one with --rig"
        )
    notes += [f"The camera's calibration is {file}." for file in files]
    return read_calibration(files[0]) if files else None


def calibration_files(folder: Path) -> list[Path]:
    files = (file for file in folder.glob("[!.]*") if file.suffix.lower() in YAML_SUFFIXES and file.is_file())
    return sorted(file for file in files if _CALIBRATION.search(file.read_bytes()))


def read_calibration(path: Path, topics: tuple[str, ...] = ()) -> Camera:
    """A camera_info file or message, OpenCV's own, Kalibr's camchain, or EuRoC's sensor.yaml."""
    with reading_calibration(path) as stated:
        stated = {key.lower(): value for key, value in _in_chain(stated, topics).items()}

        def first(*keys: str) -> Any:
            value = stated[next((key for key in keys if key in stated), keys[0])]
            return value["data"] if isinstance(value, dict) else value

        if stated.get("camera_model", "pinhole") != "pinhole":
            raise ValueError(f"the camera model {stated['camera_model']} is not supported")
        if "intrinsics" in stated:
            (fx, fy, cx, cy), size = stated["intrinsics"], stated["resolution"]
        else:
            fx, _, cx, _, fy, cy, *_ = np.ravel(first("camera_matrix", "k"))
            size = first("image_width", "width"), first("image_height", "height")
        distortion = first("distortion_coefficients", "distortion_coeffs", "d")
        return checked_camera(
            size, (fx, fy, cx, cy), np.ravel(distortion), stated.get("distortion_model", "")
        )


def _in_chain(stated: dict[str, Any], topics: tuple[str, ...]) -> dict[str, Any]:
    """The camera of a Kalibr chain that is on one of these topics, else its first. Other files hold one."""
    cameras = [camera for camera in stated.values() if isinstance(camera, dict) and "rostopic" in camera]
    by_topic = {camera["rostopic"].strip("/"): camera for camera in cameras}
    names = (topic.strip("/").removesuffix("/compressed") for topic in topics)
    return next((by_topic[name] for name in names if name in by_topic), stated.get("cam0", stated))


def checked_camera(size: Any, intrinsics: Any, distortion: Any, model: str) -> Camera:
    """Raises ValueError."""
    (fx, fy, cx, cy), coefficients = map(float, intrinsics), [float(value) for value in distortion]
    if model.lower() not in FISHEYES + PINHOLES or any(coefficients[8:]):
        raise ValueError(f"the distortion model {model} with {len(coefficients)} values is not supported")
    if not (np.isfinite([fx, fy, cx, cy, *coefficients]).all() and min(fx, fy, *map(int, size)) > 0):
        raise ValueError("its focal length or size is zero, or a value is not a number")
    camera = Camera(int(size[0]), int(size[1]), fx, fy, cx, cy, coefficients[:8])
    return replace(camera, model="fisheye") if model.lower() in FISHEYES else camera


@contextmanager
def reading_calibration(path: Path) -> Iterator[Any]:
    """Yields the YAML file's content, and explains what is missing from it."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        yield next(yaml.safe_load_all(re.sub(r"^%YAML.*|!!opencv-matrix", "", text)))
    except KeyError as error:
        raise InputError(f"{path} has no {error.args[0]}; give a ROS camera_info YAML file") from error
    except OSError as error:
        raise InputError(f"the calibration {path} cannot be read: {error.strerror}") from error
    except (ValueError, TypeError, AttributeError, StopIteration, yaml.YAMLError) as error:
        cause = " ".join(str(error).split()) or "it is empty"
        raise InputError(
            f"{path} is not a usable calibration ({cause}); give a ROS camera_info file"
        ) from error


def _resized(camera: Camera, width: int, height: int, path: Path, notes: list[str]) -> Camera:
    if (camera.width, camera.height) == (width, height):
        return camera
    x, y = width / camera.width, height / camera.height
    sizes = f"The images are {width} x {height}, and the calibration is for {camera.width} x {camera.height}"
    if abs(x / y - 1) > 0.01:
        raise InputError(f"{path}: {sizes}; give the calibration of these images")
    notes.append(f"{sizes}. They are assumed to be resized, not cropped.")
    cx, cy = (camera.cx + 0.5) * x - 0.5, (camera.cy + 0.5) * y - 0.5
    return replace(camera, width=width, height=height, fx=camera.fx * x, fy=camera.fy * y, cx=cx, cy=cy)
