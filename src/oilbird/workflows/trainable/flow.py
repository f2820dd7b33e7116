"""Drives and folders of scan pairs as material for scene flow. The first one's radar is the model's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oilbird.errors import InputError
from oilbird.formats import Recording
from oilbird.formats.flow_pairs import pair_files, read_pair
from oilbird.models.saved import sensor_of
from oilbird.odometry.doppler.model import class_of
from oilbird.sensors import PointRadar
from oilbird.workflows.config import Config
from oilbird.workflows.progress import progress_bar
from oilbird.workflows.trainable import Material, Prepared, Source
from oilbird.workflows.trainable._drives import DriveOptions, Drives

if TYPE_CHECKING:
    from oilbird.training.flow_clips import Clip

HELD_OUT = 0.2
LEAST_PAIRS = 4  # to train on


class Options(DriveOptions):
    unsupervised: bool = False


@dataclass(frozen=True)
class _Input:
    path: Path
    kind: str
    scale: float
    fingerprint: bytes
    count: int
    read: "Callable[[Callable[[], None]], list[Clip]]"
    recording: Recording | None = None

    @property
    def sensor(self) -> tuple[str, float, bool]:
        """Inputs that agree in this are taken to be from one radar."""
        return self.kind, self.scale, self.recording is None


def material(sources: Sequence[Source], config: Config, options: Options) -> Material:
    if options.reference and options.unsupervised:
        raise InputError("--unsupervised uses no poses, so drop --reference")
    inputs = [_pairs(source) or _drive(source, config, options.reference) for source in sources]
    own = inputs[0]

    def prepare(progress: bool) -> Prepared:
        from oilbird.training.flow import FlowTask
        from oilbird.training.flow_validation import validate

        by_sensor: dict[tuple[str, float, bool], list[Clip]] = {own.sensor: []}
        held, drives = [], []
        with progress_bar("Scans", sum(each.count for each in inputs), progress) as advance:
            for each in inputs:
                clips = each.read(advance)
                kept: list[Clip] = []
                if each.sensor == own.sensor:
                    clips, kept = _split(clips)
                if each.recording is not None and kept:
                    drives.append((each.recording, min(clip[0].time_ns for clip in kept)))
                held += kept
                by_sensor.setdefault(each.sensor, []).extend(clips)
        training = by_sensor[own.sensor]
        if _count(training) < LEAST_PAIRS or not held:
            raise InputError(
                f"{own.path} has only {_count(training + held)} pairs of scans with enough points and little "
                "time between them, which is too few to train on and to validate on; give a longer recording"
            )
        sensors = [_without_poses(c) if options.unsupervised else c for c in by_sensor.values() if c]
        task = FlowTask(sensors, own.scale, lambda network: validate(network, training, held, drives, config))
        notes = [note for each in inputs if each.recording is not None for note in each.recording.notes]
        if others := [each.path.name for each in inputs if each.sensor != own.sensor]:
            notes.append(f"The model is for the radar of {own.path.name}. {', '.join(others)} only helped.")
        held_out: dict[str, Any] = {"scans": _count(held)}
        if drives:
            held_out["distance_m"] = own.scale * _metres(held) / len(drives[0][0].rig.radars)
        trained_on = {"scans": sum(map(_count, sensors))}
        return task, {"trained_on": trained_on, "held_out": held_out, "notes": list(dict.fromkeys(notes))}

    fingerprint = b"".join(each.fingerprint for each in inputs)
    return Material([each.path for each in inputs], {"kind": own.kind}, fingerprint, prepare)


def _pairs(source: Source) -> _Input | None:
    if isinstance(source, Recording) or not (files := pair_files(path := Path(source).absolute())):
        return None

    def read(advance: Callable[[], None]) -> "list[Clip]":
        from oilbird.training.flow_clips import clips_of_pairs

        pairs = []
        for file in files:
            pairs.append(read_pair(file))
            advance()
        return clips_of_pairs(pairs)

    fingerprint = "".join(f"{file.relative_to(path)}{file.stat().st_size}" for file in files)
    return _Input(path, "4D point", 1.0, fingerprint.encode(errors="replace"), len(files), read)


def _drive(source: Source, config: Config, reference: bool) -> _Input:
    drives = Drives([source], config, reference)
    (recording,) = drives.recordings
    radars = [radar for radar in recording.rig.radars.values() if isinstance(radar, PointRadar)]
    if len(radars) < len(recording.rig.radars):
        raise InputError(f"{recording.path} has no Doppler points, and this model is for those")
    scale = class_of(*radars).scale

    def read(advance: Callable[[], None]) -> "list[Clip]":
        from oilbird.training.flow_clips import clips_of_drive

        poses = recording.reference() if reference else None
        return clips_of_drive(recording, drives.config, scale, poses, advance)

    kind, fingerprint = str(sensor_of(recording.rig)["kind"]), recording.scan_times_ns.tobytes()
    return _Input(
        recording.path,
        kind,
        scale,
        recording.name.encode() + fingerprint,
        recording.scan_count,
        read,
        recording,
    )


def _split(clips: "list[Clip]") -> "tuple[list[Clip], list[Clip]]":
    """For training and for validation. The pairs with labels are held out, or else the last fifth."""
    from oilbird.training.flow_clips import where

    pairs = [pair for clip in clips for pair in clip]
    held = {id(pair) for pair in pairs if pair.flow is not None}
    if len(held) in (0, len(pairs)):
        pairs = sorted(pairs, key=lambda pair: pair.time_ns)
        held = {id(pair) for pair in pairs[int((1 - HELD_OUT) * len(pairs)) :]}
    return where(clips, lambda pair: id(pair) not in held), where(clips, lambda pair: id(pair) in held)


def _without_poses(clips: "list[Clip]") -> "list[Clip]":
    return [[pair._replace(T_second_first=None) for pair in clip] for clip in clips]


def _count(clips: "list[Clip]") -> int:
    return sum(map(len, clips))


def _metres(clips: "list[Clip]") -> float:
    steps = (pair.T_second_first for clip in clips for pair in clip)
    return float(sum(np.linalg.norm(step[:3, 3]) for step in steps if step is not None))
