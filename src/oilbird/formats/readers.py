"""Choosing the reader for a path."""

import os
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.recording import Recording, Request
from oilbird.sensors import Rig

ENTRY_POINT_GROUP = "oilbird.readers"
DATA_SET_READERS = (
    *("radiate", "boreas", "oxford", "mulran"),
    *("points.radarscenes", "points.nuscenes", "points.delft"),
    *("cameras.kitti", "cameras.euroc", "cameras.tum"),
)
GENERAL_READERS = ("ros.radars", "polar_folder", "points.pcd", "points.detections", "cameras.plain")


class Reader(Protocol):
    """Usually a module."""

    def recognises(self, path: Path) -> bool:
        """A quick look at an absolute path that exists."""

    def read(self, path: Path, request: Request) -> Recording: ...


def open_recording(
    path: StrPath,
    *,
    rig: StrPath | Rig | None = None,
    jump: int = 0,
    n_scans: int | None = None,
    imu: bool = True,
    camera: bool = True,
    topic: str | Sequence[str] | None = None,
) -> Recording:
    """Open `n_scans` scans, starting `jump` scans in.

    A rig file overrides the values that it states; a `Rig` replaces the recording's own.
    `topic` chooses among several radars or cameras.
    """
    from oilbird.formats.cameras.beside_radar import with_camera

    topics = (topic,) if isinstance(topic, str) else tuple(topic or ())
    request = Request(rig, jump, n_scans, imu, topics, camera)
    # Links are not resolved: a drive's radar folder is often a link to another disk.
    location = Path(os.path.abspath(path))  # noqa: PTH100
    if not location.exists():
        raise InputError(f"{path} does not exist; give the folder or file of a recording")
    broken_plugins: list[str] = []
    for reader in _readers(broken_plugins):
        if reader.recognises(location):
            recording = reader.read(location, request)
            recording.notes += broken_plugins
            return with_camera(recording, request) if isinstance(recording, Recording) else recording
    advice = (
        "give a ROS bag, one drive of Oxford, Boreas, MulRan, RADIATE, RadarScenes, nuScenes or "
        "View-of-Delft, KITTI, EuRoC or TUM, a folder of polar or camera images or of PCD files, a video, "
        "or a CSV of detections"
    )
    raise InputError(". ".join([f"no scans were found in {path}; {advice}", *broken_plugins]))


def _readers(broken_plugins: list[str]) -> Iterator[Reader]:
    """Plug-ins come before the general readers, which would claim any folder of images."""
    yield from map(_built_in, DATA_SET_READERS)

    from importlib.metadata import entry_points

    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            yield entry.load()
        except Exception as error:  # another package's fault must not disable the other readers
            broken_plugins.append(f"The reader plug-in '{entry.name}' cannot be loaded: {error}")
    yield from map(_built_in, GENERAL_READERS)


def _built_in(name: str) -> Reader:
    return cast(Reader, import_module(f"oilbird.formats.{name}"))
