"""RadarScenes: four radars in one HDF5 table per sequence."""

import json
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.folders import first_existing
from oilbird.formats.limits import check_points
from oilbird.formats.points.columns import Columns
from oilbird.formats.points.recording import Channel, PointRecording, PointSource
from oilbird.formats.recording import Recording, Request
from oilbird.geometry import Trajectory, se2

TABLE = "radar_data.h5"
_MEASURED = {"range_sc": "range", "azimuth_sc": "azimuth", "vr": "doppler", "rcs": "rcs"}
# x, y and yaw, as the SDK assumes them where there is no sensors.json.
_MOUNTS = {
    "radar_1": (3.663, -0.873, -1.48418552),
    "radar_2": (3.86, -0.7, -0.436185662),
    "radar_3": (3.86, 0.7, 0.436),
    "radar_4": (3.663, 0.873, 1.484),
}
_BLOCK_ROWS = 32768


def recognises(path: Path) -> bool:
    return bool(_sequences(path))


def read(path: Path, request: Request) -> Recording:
    sequences = _sequences(path)
    if len(sequences) > 1:
        raise InputError(f"{path} holds {len(sequences)} sequences; give one, such as {sequences[0]}")
    try:
        return PointRecording(_Sequence(sequences[0], request))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{sequences[0]} is not a whole RadarScenes sequence ({error}); copy it again"
        ) from error


def _sequences(path: Path) -> list[Path]:
    if path.name in (TABLE, "scenes.json"):
        path = path.parent
    patterns = (TABLE, f"sequence_*/{TABLE}", f"data/sequence_*/{TABLE}")
    return sorted(file.parent for pattern in patterns for file in path.glob(pattern))


class _Sequence(PointSource):
    format = "RadarScenes"

    def __init__(self, path: Path, request: Request) -> None:
        import h5py

        super().__init__(path, request)
        self._file = h5py.File(path / TABLE, "r")
        self._table = self._file["radar_data"].fields(list(_MEASURED))
        self._block, self._block_start = self._table[:0], 0
        scenes = json.loads((path / "scenes.json").read_bytes())["scenes"]
        rows = np.array(
            sorted([int(t), s["sensor_id"], *s["radar_indices"]] for t, s in scenes.items()), np.int64
        )
        mounts = _MOUNTS
        if sensors := first_existing(path, "sensors.json", "../sensors.json"):
            stated = json.loads(sensors.read_bytes())
            mounts = {name: (m["x"], m["y"], m["yaw"]) for name, m in stated.items() if "radar" in name}
        else:
            self.notes.append("There is no sensors.json, so the mounts are those of the data set's car.")
        self.channels, self._spans = [], {}
        for sensor in np.unique(rows[:, 1]):
            name, own = f"radar_{sensor}", rows[rows[:, 1] == sensor]
            mount = se2.as_matrix(np.array(mounts[name])) if name in mounts else None
            self.channels.append(Channel(name, own[:, 0] * 1000, mount))
            self._spans[name] = own[:, 2:].tolist()

    def load(self, channel: Channel, row: int) -> Columns:
        start, stop = self._spans[channel.topic][row]
        check_points(f"a scan of {self.path}", stop - start)
        if not self._block_start <= start <= stop <= self._block_start + len(self._block):
            onward = 0 <= start - self._block_start <= len(self._block)
            try:
                self._block, self._block_start = self._table[start : stop + onward * _BLOCK_ROWS], start
            except OSError as error:
                raise InputError(f"{self.path / TABLE} is damaged") from error
        rows = self._block[start - self._block_start : stop - self._block_start]
        return {name: rows[field] for field, name in _MEASURED.items()}

    def reference(self) -> Trajectory | None:
        if "odometry" not in self._file:
            return None
        odometry = self._file["odometry"][:]
        times_us, rows = np.unique(odometry["timestamp"].astype(np.int64), return_index=True)
        poses = np.column_stack([odometry[key][rows] for key in ("x_seq", "y_seq", "yaw_seq")])
        return Trajectory(times_us * 1000, se2.as_matrix(poses.astype(float)))
