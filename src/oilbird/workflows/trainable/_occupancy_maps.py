"""Folders of range-azimuth images, and raw captures, as material for a learned detector."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oilbird.chirp import AdcFrame, AntennaArray
from oilbird.errors import InputError
from oilbird.fmcw import Detector
from oilbird.fmcw.spectra import FEWEST_DOPPLER_LOOPS, total_power
from oilbird.formats import Request
from oilbird.formats.image_pairs import paired_images
from oilbird.formats.ti import AdcCapture
from oilbird.geometry import Array
from oilbird.models.saved import Sensor, mismatch
from oilbird.workflows.capture import open_source
from oilbird.workflows.config import Config
from oilbird.workflows.occupancy import MapImages, sensor_of_capture
from oilbird.workflows.progress import progress_bar
from oilbird.workflows.trainable import Material, Prepared

if TYPE_CHECKING:
    from oilbird.training.occupancy_maps import Run

MOST_BYTES, AZIMUTH_FRAME_BYTES = 2 * 10**9, 25_000
ADDED_NOISE_DB = (3.0, 6.0, 10.0)  # by how much the floor rises, in each copy of a capture
HANN_NOISE_GAIN = 1.5
Extent = tuple[float, float]
"""The range in metres, and the field of view in degrees."""


class _Capture(NamedTuple):
    source: AdcCapture
    array: AntennaArray
    selection: slice

    @property
    def length(self) -> int:
        return len(self.source.numbers[self.selection])

    def frames(self, advance: Callable[[], None]) -> Iterator[AdcFrame]:
        for number in self.source.numbers[self.selection]:
            yield self.source.frame(number)
            advance()


def from_images(
    folders: Sequence[Path], lidars: Sequence[Path], config: Config, extent: Extent, adversarial: bool
) -> Material:
    notes: list[str] = []
    pairs = []
    for folder, lidar in zip(folders, lidars, strict=True):
        if folder.resolve() == lidar.resolve():
            raise InputError(f"{folder} is given as both the radar and the lidar; give two folders")
        files = paired_images(folder, lidar, notes)
        own, theirs = zip(*files[_selection(folder, len(files), config)], strict=True)
        pairs.append((MapImages(folder, list(own)), MapImages(lidar, list(theirs))))
    count = _fitting(folders[0], sum(len(radar) for radar, _ in pairs), AZIMUTH_FRAME_BYTES)

    def prepare(progress: bool) -> Prepared:
        from oilbird.models.occupancy_maps import AZIMUTHS, resized
        from oilbird.training.occupancy_maps import Run

        runs = []
        with progress_bar("Images", count, progress) as advance:
            for radar, lidar in pairs:
                for numbers in radar.runs():
                    maps = np.array([resized(image, AZIMUTHS) for image in radar.read(numbers, advance)])
                    runs.append(Run(maps, _teachers(lidar, numbers)))
        return _azimuth_task(runs, extent, adversarial, notes)

    sensor = _one_sensor(folders, [radar.sensor for radar, _ in pairs])
    return Material(
        [*folders, *lidars], sensor, b"".join(side.stamp for pair in pairs for side in pair), prepare
    )


def from_captures_and_lidar(
    paths: Sequence[Path], lidars: Sequence[Path], config: Config, extent: Extent, adversarial: bool
) -> Material:
    captures, folders = _captures(paths, config), [MapImages.in_folder(lidar) for lidar in lidars]
    for (source, _, _), images in zip(captures, folders, strict=True):
        if len(images) != (frames := source.numbers[-1] + 1):
            raise InputError(
                f"{images.path} has {len(images)} images, and {source.path} has {frames} frames; "
                "give one image for each frame"
            )
    count = _fitting(paths[0], sum(capture.length for capture in captures), AZIMUTH_FRAME_BYTES)

    def prepare(progress: bool) -> Prepared:
        from oilbird.models.occupancy_maps import Sector
        from oilbird.training.occupancy_maps import Run

        runs = []
        with progress_bar("Frames", count, progress) as advance:
            for capture, images in zip(captures, folders, strict=True):
                detector = Detector(capture.source.chirp, capture.array, keep_static=True)
                maps = np.array(
                    [Sector(*extent).map_of(detector, frame) for frame in capture.frames(advance)]
                )
                runs.append(Run(maps, _teachers(images, capture.source.numbers[capture.selection])))
        return _azimuth_task(runs, extent, adversarial, _notes(captures))

    material = _material(captures, prepare)
    stamps = b"".join(images.stamp for images in folders)
    return replace(material, paths=[*paths, *lidars], fingerprint=material.fingerprint + stamps)


def from_captures(paths: Sequence[Path], config: Config, keep_static: bool, adversarial: bool) -> Material:
    captures = _captures(paths, config)
    chirp = captures[0].source.chirp
    if chirp.loops < FEWEST_DOPPLER_LOOPS:
        raise InputError(
            f"{paths[0]} has too few loops for a range-Doppler map; give --lidar IMAGES to learn from"
        )
    frame_bytes = chirp.loops * chirp.range_bins * (len(ADDED_NOISE_DB) + 1)
    count = _fitting(paths[0], sum(capture.length for capture in captures), frame_bytes)

    def prepare(progress: bool) -> Prepared:
        from oilbird.training.occupancy_maps import DopplerTask, split

        rng = np.random.default_rng(0)
        with progress_bar("Frames", count, progress) as advance:
            copies = [_noisy_copies(capture, keep_static, rng, advance) for capture in captures]
        splits = [split(runs) for runs in zip(*copies, strict=True)]
        training, held = ([run for part in parts for run in part] for parts in zip(*splits, strict=True))
        task = DopplerTask(training, held, chirp.channels, keep_static, adversarial)
        return task, _data(*splits[0], _notes(captures))

    return _material(captures, prepare)


def _noisy_copies(
    capture: _Capture, keep_static: bool, rng: np.random.Generator, advance: Callable[[], None]
) -> "list[Run]":
    """What CFAR finds in a frame is the teacher for the same frame as a weaker radar would have taken it."""
    from oilbird.models.occupancy_maps import doppler_map
    from oilbird.training.occupancy_maps import Run

    chirp = capture.source.chirp
    detector, shape = Detector(chirp, capture.array, keep_static=keep_static), (chirp.loops, chirp.range_bins)
    maps = np.zeros((len(ADDED_NOISE_DB), capture.length, *shape), np.uint8)
    teachers = np.zeros(maps.shape[1:], bool)
    for k, frame in enumerate(capture.frames(advance)):
        power = total_power(detector.cube(frame))
        teachers[k][detector.peaks(power)[:2]] = True
        variance = np.median(power) / chirp.channels * chirp.loops * chirp.samples / HANN_NOISE_GAIN**2
        for copy, decibels in zip(maps, ADDED_NOISE_DB, strict=True):
            noise = rng.standard_normal((*chirp.shape, 2), np.float32).view(np.complex64)[..., 0]
            noise *= np.sqrt(variance * (10 ** (decibels / 10) - 1) / 2)
            copy[k] = doppler_map(total_power(detector.cube(replace(frame, samples=frame.samples + noise))))
    return [Run(copy, teachers) for copy in maps]


def _teachers(images: MapImages, numbers: Sequence[int] | Array) -> Array:
    from oilbird.models.occupancy_maps import FINE_AZIMUTHS, resized

    teachers = np.array([resized(image, FINE_AZIMUTHS) > 0 for image in images.read(numbers)])
    if teachers.mean() > 0.6:
        raise InputError(
            f"{images.path} makes {teachers.mean():.0%} of its cells occupied; save free space as 0, in PNG"
        )
    return teachers


def _azimuth_task(runs: "list[Run]", extent: Extent, adversarial: bool, notes: list[str]) -> Prepared:
    from oilbird.models.occupancy_maps import Sector
    from oilbird.training.occupancy_maps import AzimuthTask, split

    training, held = split(runs)
    note = "The images were read as {:g} m down their rows, and {:g}° from right to left.".format(*extent)
    return AzimuthTask(training, held, Sector(*extent), adversarial), _data(training, held, [note, *notes])


def _data(training: "list[Run]", held: "list[Run]", notes: list[str]) -> dict[str, Any]:
    parts = {"trained_on": training, "held_out": held}
    return {name: {"scans": sum(len(run.maps) for run in runs)} for name, runs in parts.items()} | {
        "notes": notes
    }


def _captures(paths: Sequence[Path], config: Config) -> list[_Capture]:
    captures = []
    for path in paths:
        source, array = open_source(path, config.chirp, config.board)
        if not isinstance(source, AdcCapture) or array is None:
            raise InputError(f"{path} holds points already; give raw samples")
        captures.append(_Capture(source, array, _selection(path, len(source), config)))
    return captures


def _material(captures: Sequence[_Capture], prepare: Callable[[bool], Prepared]) -> Material:
    paths = [capture.source.path for capture in captures]
    sensor = _one_sensor(paths, [sensor_of_capture(each.source.chirp, each.array) for each in captures])
    firsts = (
        each.source.frame(each.source.numbers[0]).samples.tobytes() + b"%d" % each.length for each in captures
    )
    return Material(paths, sensor, b"".join(firsts), prepare)


def _notes(captures: Sequence[_Capture]) -> list[str]:
    return list(dict.fromkeys(note for capture in captures for note in capture.source.notes))


def _selection(path: Path, available: int, config: Config) -> slice:
    return Request(jump=config.jump, n_scans=config.n_scans).selection(path, available)


def _one_sensor(paths: Sequence[Path], sensors: Sequence[Sensor]) -> Sensor:
    for path, sensor in zip(paths, sensors, strict=True):
        if difference := mismatch(sensors[0], sensor):
            raise InputError(
                f"{path} is from another sensor than {paths[0]}, with {difference}; train two models"
            )
    return sensors[0]


def _fitting(path: Path, frames: int, frame_bytes: int) -> int:
    if frames * frame_bytes > MOST_BYTES:
        raise InputError(
            f"{path}: at most {MOST_BYTES // frame_bytes:,} such frames are held; choose some with -n"
        )
    return frames
