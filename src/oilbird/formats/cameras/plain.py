"""A folder of a camera's images, or a video."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.cameras.calibration import YAML_SUFFIXES, StatedCamera, calibration_files, calibration_in
from oilbird.formats.cameras.recording import CameraRecording, FrameSource, ImageSource
from oilbird.formats.folders import REFERENCE_TABLES, TIME_TABLES, find_table, times_in_names
from oilbird.formats.frames import IMAGE_SUFFIXES, VIDEO_SUFFIXES, ImageFiles, Video, open_frames
from oilbird.formats.recording import Recording, Request
from oilbird.formats.rig_file import CameraTable, stated_rig
from oilbird.formats.table import read_table
from oilbird.geometry import Array
from oilbird.sensors import Rig

USUAL_RATE_HZ = 10.0
_IMAGE_FOLDERS = (".", "images", "frames", "rgb", "camera")


def recognises(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() in VIDEO_SUFFIXES
    return image_folder(path) is not None or ((path / "rig.toml").is_file() and is_a_camera(path, Request()))


def read(path: Path, request: Request) -> Recording:
    root = root_of(path)
    stated = StatedCamera.find(request, root, [])
    table = stated.table or CameraTable()
    images = path if path.is_file() else root / table.images if table.images else image_folder(path)
    source = frame_source(root, images or path, table)
    source.reference_file = find_table(root, REFERENCE_TABLES)
    if not (stated.camera or table.fx):
        source.camera = calibration_in(root, source.notes)
    return CameraRecording(source, request)


def is_a_camera(path: Path, request: Request) -> bool:
    """Whether a calibration shows that these images are not a radar's."""
    if isinstance(request.rig, Rig):
        return not request.rig.radars
    if Path(request.rig or "").suffix.lower() in YAML_SUFFIXES:
        return True
    root = root_of(path)
    stated = stated_rig(request.rig, [], root)
    return not stated.radar and bool(stated.camera or calibration_files(root))


def root_of(path: Path) -> Path:
    """The folder that holds the rig file, the times and the reference."""
    inner = (
        path.name in _IMAGE_FOLDERS
        and (path.parent / "rig.toml").exists()
        and not (path / "rig.toml").exists()
    )
    return path.parent if path.is_file() or inner else path


def image_folder(path: Path) -> Path | None:
    counts = {
        path / name: sum(file.suffix.lower() in IMAGE_SUFFIXES for file in (path / name).glob("[!.]*"))
        for name in _IMAGE_FOLDERS
    }
    return max(counts, key=counts.__getitem__) if max(counts.values()) > 1 else None


def frame_source(root: Path, images: Path, table: CameraTable, beside_radar: bool = False) -> FrameSource:
    frames, notes = open_frames(images), list[str]()
    index = find_table(images, TIME_TABLES) if images.is_dir() else None
    index = index or (None if beside_radar else find_table(root, TIME_TABLES))
    if index:
        times = read_table(index)
        times_ns: Array | None = times.times_ns(times.find_time() or 0)
        if len(times) != len(frames):
            raise InputError(f"{index} has {len(times)} times for {len(frames)} frames; give one for each")
    else:
        times_ns = times_in_names(frames.files) if isinstance(frames, ImageFiles) else None
    if times_ns is None:
        if beside_radar:
            raise InputError(f"{images} has no times on the radar's clock; name each image after its time")
        rate_hz = table.rate_hz or frames.rate_hz or USUAL_RATE_HZ
        notes.append(f"The frames have no times, so they are counted from 0 at {rate_hz:g} Hz (rate_hz).")
        times_ns = np.rint(np.arange(len(frames)) * 1e9 / rate_hz).astype(np.int64)
    if isinstance(frames, Video):
        return VideoSource(frames, times_ns, notes)
    assert isinstance(frames, ImageFiles)
    return ImageSource("Camera images", root, frames.files, times_ns, notes)


class VideoSource(FrameSource):
    format = "Video"

    def __init__(self, video: Video, times_ns: Array, notes: list[str]) -> None:
        self.path, self.times_ns, self.notes, self._video = video.path, times_ns, notes, video

    def frames(self, numbers: range) -> Iterator[Array | str]:
        try:
            yield from self._video.read(numbers, grey=True)
        except InputError as error:
            yield str(error)
