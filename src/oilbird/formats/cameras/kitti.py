"""KITTI odometry: sequences/NN with image_0 or image_2, calib.txt and times.txt, and poses/NN.txt."""

from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.cameras.calibration import checked_camera
from oilbird.formats.cameras.recording import CameraRecording, ImageSource
from oilbird.formats.folders import first_existing, note_absent
from oilbird.formats.frames import IMAGE_SUFFIXES
from oilbird.formats.recording import Recording, Request
from oilbird.formats.table import read_table
from oilbird.geometry import Array
from oilbird.sensors import Camera

_CAMERAS = ("image_0", "image_2", "image_1", "image_3")


def recognises(path: Path) -> bool:
    return bool(_image_folders(path))


def read(path: Path, request: Request) -> Recording:
    folder, *others = _image_folders(path)
    if others:
        raise InputError(f"{path} holds {1 + len(others)} sequences; give one, such as {folder.parent}")
    root, notes = folder.parent, [f"The camera is {folder.name}."]
    times_ns = read_table(root / "times.txt").times_ns(unit="s")
    images = (file for file in folder.iterdir() if file.suffix.lower() in IMAGE_SUFFIXES)
    present = {int(file.stem): file for file in sorted(images) if file.stem.isdecimal()}
    numbers = np.array(sorted(number for number in present if number < len(times_ns)), int)
    note_absent(notes, root / "times.txt", len(times_ns) - len(numbers))
    if unlisted := len(present) - len(numbers):
        notes.append(f"Images without a time in times.txt are ignored: {unlisted}.")

    source = ImageSource("KITTI", root, [present[number] for number in numbers], times_ns[numbers], notes)
    source.reference_file = first_existing(root, "poses.txt", f"../../poses/{root.name}.txt")
    source.reference_rows = numbers
    if (root / "calib.txt").is_file():
        key = f"P{folder.name[-1]}"
        source.camera, source.T_reference_camera = _camera(root / "calib.txt", key, source.size)
    return CameraRecording(source, request)


def _image_folders(path: Path) -> list[Path]:
    if path.name in _CAMERAS and (path.parent / "times.txt").is_file():
        return [path]
    roots = [path, *sorted(path.glob("sequences/*")), *sorted(path.glob("[0-9][0-9]"))]
    folders = (first_existing(root, *_CAMERAS) for root in roots if (root / "times.txt").is_file())
    return list(filter(None, folders))


def _camera(path: Path, key: str, size: tuple[int, int]) -> tuple[Camera, Array]:
    """With its pose in the frame of camera 0, which the reference follows."""
    try:
        lines = (line.partition(":") for line in path.read_text(encoding="utf-8-sig").splitlines())
        stated = {name.strip(): values.split() for name, _, values in lines}[key]
        projection, T_first_camera = np.array(stated, float).reshape(3, 4), np.eye(4)
        camera = checked_camera(size, projection.ravel()[[0, 5, 2, 6]], (), "")
        T_first_camera[:3, 3] = -np.linalg.solve(projection[:, :3], projection[:, 3])
        return camera, T_first_camera
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} has no line '{key}:' with a projection matrix; restore it") from error
