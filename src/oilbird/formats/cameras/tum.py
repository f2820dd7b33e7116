"""TUM RGB-D: rgb.txt, the images that it lists, and groundtruth.txt. Depth is not used."""

import re
from pathlib import Path

from oilbird.formats.cameras.calibration import calibration_in
from oilbird.formats.cameras.listed import listed_images
from oilbird.formats.cameras.recording import CameraRecording
from oilbird.formats.folders import REFERENCE_TABLES, find_table
from oilbird.formats.recording import Recording, Request
from oilbird.sensors import Camera

# The data set publishes these on its web page, not in its folders.
CAMERAS = {
    "1": Camera(640, 480, 517.3, 516.5, 318.6, 255.3, (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": Camera(640, 480, 520.9, 521.0, 325.1, 249.7, (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": Camera(640, 480, 535.4, 539.2, 320.1, 247.6),
}


def recognises(path: Path) -> bool:
    return (_root(path) / "rgb.txt").is_file()


def read(path: Path, request: Request) -> Recording:
    root = _root(path)
    source = listed_images("TUM", root, root / "rgb.txt", root, "s")
    source.reference_file = find_table(root, REFERENCE_TABLES)
    source.camera = None if request.rig else calibration_in(root, source.notes)
    title = (root / "rgb.txt").read_text(encoding="utf-8-sig")[:200]
    if not source.camera and (kinect := re.search(r"(?:freiburg|\bfr|_fr)([123])", f"{title} {root.name}")):
        source.camera = CAMERAS[kinect[1]]
        source.notes.append(f"Unless a rig file states one, the calibration is that of freiburg{kinect[1]}.")
    return CameraRecording(source, request)


def _root(path: Path) -> Path:
    return path.parent if path.name == "rgb" else path
