"""EuRoC's ASL layout: mav0/cam0 with data.csv, data and sensor.yaml."""

from pathlib import Path

import numpy as np

from oilbird.formats.cameras.calibration import read_calibration, reading_calibration
from oilbird.formats.cameras.listed import listed_images
from oilbird.formats.cameras.recording import CameraRecording
from oilbird.formats.folders import first_existing
from oilbird.formats.recording import Recording, Request


def recognises(path: Path) -> bool:
    return _camera_folder(path) is not None


def read(path: Path, request: Request) -> Recording:
    folder = _camera_folder(path) or path
    root = folder.parents[1] if folder.parent.name == "mav0" else path
    source = listed_images("EuRoC", root, folder / "data.csv", folder / "data", "ns")
    source.notes.append(f"The camera is {folder.name}.")
    if (sensor := folder / "sensor.yaml").is_file():
        source.camera = read_calibration(sensor)
        with reading_calibration(sensor) as stated:
            if "T_BS" in stated:
                source.T_reference_camera = np.array(stated["T_BS"]["data"], float).reshape(4, 4)
                source.reference_file = first_existing(folder.parent, "state_groundtruth_estimate0/data.csv")
    return CameraRecording(source, request)


def _camera_folder(path: Path) -> Path | None:
    folders = (path / "mav0/cam0", path / "cam0", path, path.parent if path.name == "data" else path)
    return next((f for f in folders if f.name.startswith("cam") and (f / "data.csv").is_file()), None)
