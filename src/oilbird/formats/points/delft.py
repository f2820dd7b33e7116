"""View-of-Delft: one 4D radar in KITTI's layout, without times."""

import json
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.folders import first_existing
from oilbird.formats.points.columns import Columns
from oilbird.formats.points.recording import Channel, PointRecording, PointSource
from oilbird.formats.recording import Recording, Request
from oilbird.geometry import Trajectory

PERIOD_S = 0.1
_FIELDS = ("x", "y", "z", "rcs", "v_r", "v_r_compensated", "time")


def recognises(path: Path) -> bool:
    return _scan_folder(path) is not None


def read(path: Path, request: Request) -> Recording:
    return PointRecording(_Frames(path, request))


def _scan_folder(path: Path) -> Path | None:
    """KITTI's lidar folders look the same, so a folder above must be named for the radar."""
    folder = (
        path
        if path.name == "velodyne"
        else first_existing(path, "radar/training/velodyne", "training/velodyne", "velodyne")
    )
    return folder if folder and folder.parent.parent.name.startswith("radar") else None


class _Frames(PointSource):
    format = "View-of-Delft"

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        folder = _scan_folder(path) or path
        self._files = sorted(file for file in folder.glob("*.bin") if file.stem.isdecimal())
        period_s = next((table.period_s for table in self.stated.radar.values() if table.period_s), PERIOD_S)
        times_ns = np.array([round(int(file.stem) * period_s * 1e9) for file in self._files], np.int64)
        self.channels = [Channel("radar", times_ns)]
        self.notes.append(
            f"The frames have no times, and are assumed to be {period_s:g} s apart (period_s). "
            "The data set joins many clips end to end; pick one with -j and -n."
        )

    def load(self, channel: Channel, row: int) -> Columns:
        file = self._files[row]
        if file.stat().st_size % (4 * len(_FIELDS)):
            raise InputError(f"{file} does not hold whole points of seven float32")
        values = np.fromfile(file, "<f4").reshape(-1, len(_FIELDS))
        # The folders of accumulated scans repeat earlier points, moved by the reference.
        return dict(zip(_FIELDS[:5], values[values[:, -1] == 0].T, strict=False))

    def reference(self) -> Trajectory | None:
        root, times_ns, poses = self._files[0].parent.parent, [], []
        for file, time_ns in zip(self._files, self.channels[0].times_ns, strict=True):
            pose, calibration = root / "pose" / f"{file.stem}.json", root / "calib" / f"{file.stem}.txt"
            if pose.is_file() and calibration.is_file():
                try:
                    T_odom_camera = json.loads(pose.read_bytes().splitlines()[0])["odomToCamera"]
                    T_camera_radar = [
                        *map(float, calibration.read_bytes().splitlines()[5].split()[1:]),
                        0,
                        0,
                        0,
                        1,
                    ]
                    poses.append(np.reshape(T_odom_camera, (4, 4)) @ np.reshape(T_camera_radar, (4, 4)))
                except (ValueError, LookupError, TypeError) as error:
                    raise InputError(f"{pose} or {calibration} is damaged") from error
                times_ns.append(time_ns)
        return Trajectory(np.array(times_ns), np.array(poses)) if poses else None
