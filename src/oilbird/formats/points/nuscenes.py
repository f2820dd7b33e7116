"""nuScenes: the radar sweeps of one scene, found through the data set's tables."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.errors import InputError
from oilbird.formats.logs import ImuLog
from oilbird.formats.points.columns import Columns
from oilbird.formats.points.pcd import read_pcd
from oilbird.formats.points.recording import Channel, PointRecording, PointSource
from oilbird.formats.recording import Recording, Request
from oilbird.geometry import Array, Trajectory

_USABLE_STATES = {
    "invalid_state": (0x00, 0x04, 0x08, 0x09, 0x0A, 0x0B, 0x0C, 0x0F, 0x10, 0x11),
    "ambig_state": (2, 3, 4),  # 0 and 1 mark a Doppler that is invalid or ambiguous
}
_MEASURED = ("x", "y", "z", "vx", "vy", "rcs")


def recognises(path: Path) -> bool:
    return bool(_versions(path))


def read(path: Path, request: Request) -> Recording:
    try:
        return PointRecording(_Scene(path, request))
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"the nuScenes tables in {path} are not whole ({error!r}); copy them again"
        ) from error


def _versions(path: Path) -> list[Path]:
    return sorted(
        file.parent for name in ("sample_data.json", "v1.0*/sample_data.json") for file in path.glob(name)
    )


def _pose(record: dict[str, Any]) -> Array:
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_quat(record["rotation"], scalar_first=True).as_matrix()
    pose[:3, 3] = record["translation"]
    return pose


class _Scene(PointSource):
    format = "nuScenes"

    def __init__(self, path: Path, request: Request) -> None:
        scenes = {
            s["name"]: (folder, s) for folder in _versions(path) for s in self._read(folder / "scene.json")
        }
        chosen = [name for name in request.topics if name in scenes] or list(scenes)
        if len(chosen) != 1:
            choices = " or ".join(f"-t {name}" for name in sorted(scenes)[:10])
            raise InputError(f"{path} holds {len(scenes)} scenes; choose one, as with {choices}")
        self._scene, (self._tables, scene) = chosen[0], scenes[chosen[0]]
        super().__init__(
            self._tables.parent, replace(request, topics=tuple(t for t in request.topics if t not in scenes))
        )

        samples = {s["token"] for s in self._table("sample", "scene_token", {scene["token"]})}
        sweeps = sorted(self._table("sample_data", "sample_token", samples), key=lambda s: s["timestamp"])
        radars = {s["token"]: s["channel"] for s in self._table("sensor", "modality", {"radar"})}
        mounts = {m["token"]: m for m in self._table("calibrated_sensor", "sensor_token", set(radars))}
        sweeps = [sweep for sweep in sweeps if sweep["calibrated_sensor_token"] in mounts]
        self._pose_tokens = {sweep["ego_pose_token"] for sweep in sweeps}
        present = [sweep for sweep in sweeps if (self.path / sweep["filename"]).is_file()]
        if absent := len(sweeps) - len(present):
            self.notes.append(
                f"Scans that sample_data.json lists are missing: {absent}. Those present are used."
            )
        self.channels, self._files = [], {}
        for token in sorted({sweep["calibrated_sensor_token"] for sweep in present}):
            own = [sweep for sweep in present if sweep["calibrated_sensor_token"] == token]
            name = radars[mounts[token]["sensor_token"]]
            self._files[name] = [self.path / sweep["filename"] for sweep in own]
            self.channels.append(
                Channel(name, np.array([s["timestamp"] * 1000 for s in own]), _pose(mounts[token]))
            )

    def load(self, channel: Channel, row: int) -> Columns:
        columns = read_pcd(self._files[channel.topic][row])
        tests = [np.isin(columns[name], states) for name, states in _USABLE_STATES.items() if name in columns]
        valid = np.all(tests, axis=0) if tests else slice(None)
        return {name: values[valid] for name, values in columns.items() if name in _MEASURED}

    def imu(self) -> ImuLog | None:
        file = self.path / "can_bus" / f"{self._scene}_ms_imu.json"
        if not file.is_file():
            return None
        try:
            rows = self._read(file)
            times_us, rates, forces = (
                np.array([r[key] for r in rows]) for key in ("utime", "rotation_rate", "linear_accel")
            )
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{file} is damaged") from error
        return ImuLog(file, times_us * 1000, rates, forces) if rows else None

    def reference(self) -> Trajectory | None:
        try:
            poses = {p["timestamp"]: _pose(p) for p in self._table("ego_pose", "token", self._pose_tokens)}
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{self._tables / 'ego_pose.json'} is damaged") from error
        times_us = sorted(poses)
        return Trajectory(np.array(times_us, np.int64) * 1000, np.array([poses[time] for time in times_us]))

    def _table(self, name: str, key: str, wanted: set[str]) -> list[dict[str, Any]]:
        """Other records are dropped as they are parsed, since the full tables have millions."""
        text = (self._tables / f"{name}.json").read_bytes()
        return list(filter(None, json.loads(text, object_hook=lambda r: r if r.get(key) in wanted else None)))

    @staticmethod
    def _read(file: Path) -> list[dict[str, Any]]:
        return json.loads(file.read_bytes())
