"""RADIATE: numbered polar images, one small file for each GPS/IMU sample, and an index of times for each."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.cameras.calibration import reading_calibration
from oilbird.formats.cameras.recording import FrameSource, ImageSource
from oilbird.formats.folders import drive_root, note_absent, scan_images
from oilbird.formats.logs import ImuLog, track_from_fixes
from oilbird.formats.png import last_number
from oilbird.formats.polar_image import PolarLayout
from oilbird.formats.polar_recording import PolarRecording, PolarSource
from oilbird.formats.recording import Recording, Request
from oilbird.geometry import Array
from oilbird.sensors import LOOKING_FORWARD, Camera, GnssTrack, SpinningRadar

# The bin size is the data set's. The next three are where self-calibration settles, from the radar alone.
RADAR = SpinningRadar(
    metres_per_bin=0.173611,
    range_offset_m=-0.39,
    doppler_beta_s=0.049,
    encoder_error_rad=(-0.0013, -0.003, -0.001, 0.0012),
    period_s=0.24982,
)
LAYOUT = PolarLayout(beams="columns")

_SCANS = "Navtech_Polar"
_CAMERA, _CALIBRATION = "zed_left", "default-calib.yaml"
_LENS_KEYS = ("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3")
_SAMPLES = "GPS_IMU_Twist"
# The digits after the point count nanoseconds and have no leading zeros: 7.15000 is 7.000015 s.
_INDEX_LINE = re.compile(r"frame:\s*(\d+)\s+time:\s*(\d{1,10})\.(\d{1,9})\b", re.IGNORECASE)
# A sample file starts with a fix (3 numbers), its covariance (9), a quaternion (4) and the gyro (3).
_FIX, _VARIANCES, _GYRO = slice(0, 3), [3, 7], slice(16, 19)
_Z_DOWN_TO_Z_UP = np.array([1.0, -1.0, -1.0])


def recognises(path: Path) -> bool:
    return drive_root(path, _SCANS) is not None


def read(path: Path, request: Request) -> Recording:
    root = drive_root(path, _SCANS) or path
    notes: list[str] = []
    images, stamps_ns = _indexed_scans(root, notes)
    folder = root / _SAMPLES
    samples = cache(lambda: _read_samples(folder, notes))

    def read_imu() -> ImuLog:
        # The accelerations have had gravity removed, so they are not raw measurements.
        times_ns, values = samples()
        return ImuLog(folder, times_ns, values[:, _GYRO] * _Z_DOWN_TO_Z_UP)

    def read_gnss() -> GnssTrack:
        times_ns, values = samples()
        return track_from_fixes(folder, times_ns, values[:, _FIX], values[:, _VARIANCES])

    logs = (read_imu, read_gnss) if folder.is_dir() else (None, None)
    return PolarRecording(
        PolarSource("RADIATE", root, images, stamps_ns, RADAR, LAYOUT, notes, *logs), request
    )


def camera_frames(root: Path, notes: list[str]) -> FrameSource | None:
    """The left camera, if the SDK's calibration file has been put in the drive's folder."""
    if not (root / _CAMERA).is_dir():
        return None
    source = ImageSource("RADIATE", root, *_indexed_scans(root, notes, _CAMERA), notes)
    if (root / _CALIBRATION).is_file():
        with reading_calibration(root / _CALIBRATION) as stated:
            source.camera = _camera(stated["left_cam_calib"])
    return source


def _camera(values: dict[str, Any]) -> Camera:
    """It stands by, as its clock is not the radar's."""
    from scipy.spatial.transform import Rotation

    mount = LOOKING_FORWARD.copy()
    mount[:3, :3] = (
        mount[:3, :3] @ Rotation.from_euler("XYZ", -np.array(values["R"]), degrees=True).as_matrix()
    )
    mount[:3, 3] = mount[:3, :3] @ values["T"]
    fx, fy, cx, cy, *distortion = (float(values[key]) for key in _LENS_KEYS)
    width, height = values["res"]
    return Camera(width, height, fx, fy, cx, cy, distortion, T_body_sensor=mount, standby=True)


def _read_index(path: Path) -> dict[int, int]:
    """Nanoseconds by frame number, in the order of the frames."""
    try:
        lines = _INDEX_LINE.findall(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} holds the times and cannot be read ({error}); restore it") from error
    if not lines:
        raise InputError(f"{path} has no lines of the form 'Frame: N Time: S.NS'; restore it")
    return dict(sorted((int(frame), int(seconds) * 10**9 + int(ns)) for frame, seconds, ns in lines))


def _indexed_scans(root: Path, notes: list[str], name: str = _SCANS) -> tuple[list[Path], Array]:
    present = {float(last_number(image) or -1): image for image in scan_images(root / name, notes)}
    index_file = root / f"{name}.txt"
    index = _read_index(index_file)
    frames = [frame for frame in index if frame in present]
    if not frames:
        raise InputError(f"no scans were found in {root / name} that {index_file.name} lists")
    note_absent(notes, index_file, len(index) - len(frames))
    if unlisted := len(present) - len(frames):
        notes.append(f"Images without a time in {index_file.name} are ignored: {unlisted}.")
    return [present[frame] for frame in frames], np.array([index[frame] for frame in frames])


def _read_samples(folder: Path, notes: list[str]) -> tuple[Array, Array]:
    samples: dict[int, list[float]] = {}
    unusable = set()
    for frame, time_ns in _read_index(folder.with_suffix(".txt")).items():
        if time_ns in samples:  # most samples are stored twice
            continue
        try:
            cells = (folder / f"{frame:06d}.txt").read_text(encoding="utf-8-sig").replace(",", " ").split()
            values = [float(cell) for cell in cells[: _GYRO.stop + 1]]
        except (OSError, ValueError):
            values = []
        # A number after the gyro's shows that the file was not cut off inside them.
        if len(values) > _GYRO.stop and np.isfinite(values[_GYRO]).all():
            samples[time_ns] = values
        else:
            unusable.add(time_ns)
    if not samples:
        raise InputError(f"{folder} holds no readable samples")
    if lost := len(unusable - samples.keys()):
        notes.append(f"Samples in {folder.name} are missing or damaged: {lost}.")
    return np.array(list(samples)), np.array(list(samples.values()))
