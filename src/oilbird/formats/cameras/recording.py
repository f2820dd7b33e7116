"""A recording of one camera. Every camera format ends up here."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.formats.cameras.calibration import StatedCamera
from oilbird.formats.frames import as_bytes, decode_image
from oilbird.formats.logs import first_of_each_stamp, in_order
from oilbird.formats.recording import Recording, Request, noting_damage
from oilbird.formats.trajectories import read_trajectory
from oilbird.geometry import Array, Trajectory
from oilbird.sensors import Camera, Image, Rig, UnreadableScan

FRAMES_AHEAD, LOOK_AT = 8, 20


class FrameSource(ABC):
    """What a format's module finds, before the rig file and the selection apply."""

    format: str
    path: Path
    times_ns: Array
    notes: list[str]
    camera: Camera | None = None
    reference_file: Path | None = None
    reference_rows: Array | None = None
    """For a reference without times, the row of each frame, where they differ."""
    T_reference_camera = np.eye(4)
    """For a reference that follows another frame of the rig."""

    @abstractmethod
    def frames(self, numbers: range) -> Iterator[Array | str]:
        """Each one's grey pixels, or why it cannot be read."""

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        for frame in self.frames(range(len(self.times_ns))[:LOOK_AT]):
            if not isinstance(frame, str):
                return frame.shape[1], frame.shape[0]
        raise InputError(f"the first frames of {self.path} cannot be read: {frame}")


class ImageSource(FrameSource):
    def __init__(self, format: str, path: Path, files: list[Path], times_ns: Array, notes: list[str]) -> None:
        if not files:
            raise InputError(f"no images were found in {path}")
        self.format, self.path, self.files, self.times_ns, self.notes = format, path, files, times_ns, notes

    def frames(self, numbers: range) -> Iterator[Array | str]:
        for file in (self.files[number] for number in numbers):
            try:
                yield decode(file.read_bytes(), str(file))
            except OSError as error:
                yield f"{file} cannot be read: {error.strerror}"


def decode(content: bytes, name: str) -> Array | str:
    try:
        return as_bytes(decode_image(content, name, cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH))
    except InputError as error:
        return str(error)


class CameraRecording(Recording):
    def __init__(self, source: FrameSource, request: Request) -> None:
        self.path, self.format, self.notes, self.source = source.path, source.format, source.notes, source
        if request.topics and "bag" not in self.format:
            raise InputError(f"{self.path} holds one camera's images and no topics; leave out --topic")
        stated = StatedCamera.find(request, source.folder, self.notes)
        self.rig = Rig(camera=stated.complete(source.camera, source.size, self.path, self.notes))
        self._numbers = range(len(source.times_ns))[request.selection(self.path, len(source.times_ns))]
        times_ns = source.times_ns[self._numbers]
        self._sound = np.isin(np.arange(len(times_ns)), first_of_each_stamp(times_ns, in_order(times_ns)))
        self.scan_times_ns = np.maximum.accumulate(np.where(self._sound, times_ns, times_ns[self._sound][0]))
        if not source.reference_file:
            self.notes.append("No reference was found, so the trajectory cannot be scored.")

    def stream(self, threads: int = 1) -> Iterator[Image | UnreadableScan]:
        frames, (width, height) = self.source.frames(self._numbers), self.source.size
        frames = _read_ahead(frames) if threads > 1 else frames
        for number, time_ns, sound, frame in zip(
            self._numbers, self.scan_times_ns.tolist(), self._sound, frames, strict=False
        ):
            if isinstance(frame, str):
                yield UnreadableScan(time_ns, frame)
            elif not sound:
                yield UnreadableScan(time_ns, f"frame {number} repeats a time, or is out of order")
            elif frame.shape != (height, width):
                yield UnreadableScan(time_ns, f"frame {number} is not {width} x {height}, as the others are")
            else:
                yield Image(time_ns, frame)

    def reference(self) -> Trajectory | None:
        source = self.source
        with noting_damage(self.notes, "reference"):
            if source.reference_file:
                reference = read_trajectory(source.reference_file)
                poses = reference.T_world_body @ source.T_reference_camera
                if reference.timed:
                    return Trajectory(reference.times_ns, poses, reference.oriented)
                if source.reference_rows is not None:
                    poses = poses[source.reference_rows[source.reference_rows < len(poses)]]
                if len(poses) != len(source.times_ns):
                    raise InputError(f"{source.reference_file} has no times, and not one pose for each frame")
                times_ns, rows = np.unique(source.times_ns, return_index=True)
                return Trajectory(times_ns, poses[rows], reference.oriented)
        return None


def _read_ahead(frames: Iterator[Array | str]) -> Iterator[Array | str]:
    def step() -> list[Array | str]:
        return list(islice(frames, 1))

    with ThreadPoolExecutor(1, "oilbird-decode") as pool:
        ahead = deque(pool.submit(step) for _ in range(FRAMES_AHEAD))
        while next_frame := ahead.popleft().result():
            ahead.append(pool.submit(step))
            yield from next_frame
