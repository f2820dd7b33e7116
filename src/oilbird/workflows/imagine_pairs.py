"""A recording as radar pictures, each with the camera's picture of that moment where there is one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats import Recording, Request
from oilbird.formats.drone_recording import DroneRecording
from oilbird.formats.frames import ImageFiles, open_frames
from oilbird.formats.image_pairs import paired_images
from oilbird.formats.paired_recording import (
    SETUP,
    TimedCamera,
    camera_beside,
    colour_images,
    radar_images,
    read_setup,
)
from oilbird.formats.ti import AdcCapture
from oilbird.geometry import Array
from oilbird.models.saved import Sensor, sensor_of
from oilbird.sensors import PolarScan, SpinningRadar, UnreadableScan
from oilbird.workflows import drive
from oilbird.workflows.capture import open_source
from oilbird.workflows.config import Config
from oilbird.workflows.imagine_pictures import AdcPictures, polar_picture, square

MOST_APART_NS = 10**8
_USUAL_RATE_HZ = 5.0


class Pair(NamedTuple):
    """Pictures are (size, size, 3) uint8, red first."""

    number: int
    radar: Array
    camera: Array | None


@dataclass
class PairSource:
    path: Path
    sensor: Sensor
    notes: list[str]
    names: list[str]
    """Of each scan: its time in seconds, or its file."""
    radar: Callable[[Sequence[int], int], Iterator[Array | None]]
    """Pictures of the scans with these numbers, for this size. None is a scan that cannot be read."""
    partners: Array
    """For each scan, the number of its camera frame, or -1."""
    camera: Callable[[Sequence[int]], Iterator[Array]] = lambda numbers: iter(())
    rate_hz: float = _USUAL_RATE_HZ

    def __len__(self) -> int:
        return len(self.names)

    @property
    def paired(self) -> list[int]:
        return np.flatnonzero(self.partners >= 0).tolist()

    def aspect(self) -> float:
        """The camera's width over its height."""
        height, width = next(self.camera([self.partners[self.paired[0]]])).shape[:2]
        return width / height

    def read(self, numbers: Sequence[int], size: int) -> Iterator[Pair]:
        """The numbers must increase."""
        partners = self.partners[list(numbers)]
        frames = self.camera(partners[partners >= 0].tolist())
        for number, partner, radar in zip(numbers, partners, self.radar(numbers, size), strict=False):
            camera = square(next(frames), size) if partner >= 0 else None
            if radar is not None:
                yield Pair(number, square(radar, size), camera)
            elif (note := "Scans that cannot be read are left out.") not in self.notes:
                self.notes.append(note)


def open_pairs(recording: StrPath | Recording, config: Config, camera: Path | None = None) -> PairSource:
    """`camera` is a folder of images or a video, where the recording does not hold its own."""
    if isinstance(recording, Recording):
        return _polar(drive.opened(recording, config), camera)
    path = Path(recording)
    for each in (path, camera):
        if each and not each.exists():
            raise InputError(f"{each} does not exist; check the path")
    files = path.glob("[!.]*") if path.is_dir() else [path]
    suffixes = {file.suffix.lower() for file in files}
    if config.chirp or config.board or (suffixes & {".bin", ".npy"} and not radar_images(path)):
        return _raw(path, config, camera or camera_beside(path))
    if not config.rig and (images := radar_images(path)):
        return _images(path, images, config, camera or camera_beside(path))
    return _polar(drive.opened(path, config), camera)


def _images(path: Path, folder: Path, config: Config, camera: Path | None) -> PairSource:
    frames, notes = open_frames(folder), list[str]()
    assert isinstance(frames, ImageFiles)
    files = frames.files[Request(None, config.jump, config.n_scans).selection(path, len(frames))]
    partner_of = dict(paired_images(folder, camera, notes)) if camera else {}
    return PairSource(
        path,
        {"kind": "radar images"},
        notes,
        [file.name for file in files],
        lambda numbers, _: colour_images([files[k] for k in numbers]),
        np.array([k if file in partner_of else -1 for k, file in enumerate(files)]),
        lambda numbers: colour_images([partner_of[files[k]] for k in numbers]),
    )


def _raw(path: Path, config: Config, camera: Path | None) -> PairSource:
    files = DroneRecording(path)  # a capture's folder is laid out the same for any target
    board = config.board or read_setup(files.folder).board
    if not board:
        raise InputError(f"name the radar with --board NAME, or with 'board' in {files.folder / SETUP}")
    beside = files.folder / board
    capture, array = open_source(
        files.capture(), config.chirp or files.chirp_file(), beside if beside.is_file() else board
    )
    if not isinstance(capture, AdcCapture) or not array:
        raise InputError(f"{path} holds points, not raw samples; record with a DCA1000")
    chirp, selection = capture.chirp, Request(None, config.jump, config.n_scans).selection(path, len(capture))
    pictures, frames = AdcPictures(chirp, array), capture.numbers[selection]
    sensor: Sensor = {
        "kind": "raw samples",
        "max_range_m": round(chirp.max_range_m, 1),
        "max_velocity": round(chirp.max_velocity, 1),
        "channels": chirp.channels,
    }
    return _timed(
        path,
        sensor,
        capture.notes,
        capture.times_ns[selection],
        lambda numbers, size: (pictures.picture(capture.frame(frames[k]), size) for k in numbers),
        TimedCamera.at(camera, capture.notes) if camera else None,
    )


def _polar(recording: Recording, camera: Path | None) -> PairSource:
    radar = next(iter(recording.rig.radars.values()), None)
    if not isinstance(radar, SpinningRadar):
        raise InputError(
            f"{recording.path} has no radar pictures; give raw samples, polar scans, or a folder with "
            "radar/ and camera/ images"
        )

    def pictures(numbers: Sequence[int], _: int) -> Iterator[Array | None]:
        chosen, stream = set(numbers), getattr(recording, "radar", recording)
        scans = (each for each in stream if isinstance(each, PolarScan | UnreadableScan))
        for scan in (each for k, each in enumerate(scans) if k in chosen):
            yield polar_picture(scan, radar) if isinstance(scan, PolarScan) else None

    notes: list[str] = []
    frames = None if camera else TimedCamera.of(recording)
    if not frames and (camera := camera or camera_beside(recording.path)):
        frames = TimedCamera.at(camera, notes)
    return _timed(recording.path, sensor_of(recording.rig), notes, recording.scan_times_ns, pictures, frames)


def _timed(
    path: Path,
    sensor: Sensor,
    notes: list[str],
    times_ns: Array,
    radar: Callable[[Sequence[int], int], Iterator[Array | None]],
    camera: TimedCamera | None,
) -> PairSource:
    names = [f"{time_ns // 10**9}.{time_ns % 10**9 // 1000:06d}" for time_ns in times_ns.tolist()]
    source = PairSource(path, sensor, notes, names, radar, np.full(len(times_ns), -1))
    if len(times_ns) > 1:
        source.rate_hz = float(np.clip(1e9 / max(np.median(np.diff(times_ns)), 1), 1, 60))
    if camera:
        setup = (path if path.is_dir() else path.parent) / SETUP
        lead_ns = round(1e9 * read_setup(setup.parent).camera_lead_s)
        source.camera, source.partners = camera.read, matched(times_ns, camera.times_ns - lead_ns)
        if not source.paired:
            raise InputError(
                f"no camera frame of {camera.path} is within {MOST_APART_NS / 1e9:g} s of a scan, and the "
                f"first is {(int(camera.times_ns[0]) - int(times_ns[0])) / 1e9:+.3f} s from the first scan; "
                f"state the camera's clock less the radar's as camera_lead_s in {setup}"
            )
        if alone := len(source) - len(source.paired):
            notes.append(f"Scans of {path.name} without a camera frame of their own: {alone}.")
    return source


def matched(scans_ns: Array, frames_ns: Array) -> Array:
    """Each scan's frame, or -1. The two must be close, and each other's nearest."""
    frames_ns = np.maximum.accumulate(frames_ns)
    frames, scans = _nearest(frames_ns, scans_ns), _nearest(scans_ns, frames_ns)
    mutual = scans[frames] == np.arange(len(scans_ns))
    return np.where(mutual & (abs(frames_ns[frames] - scans_ns) <= MOST_APART_NS), frames, -1)


def _nearest(among: Array, wanted: Array) -> Array:
    return np.searchsorted(among[:-1] + np.diff(among) // 2, wanted)
