"""A spinning radar's drives, each with a lidar map or an overhead image, as material for occupancy."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from oilbird.errors import InputError
from oilbird.formats import Recording
from oilbird.formats.prior_maps import Plan, read_plan
from oilbird.formats.prior_maps.overhead import read_overhead
from oilbird.slam.foreign import ForeignMap
from oilbird.slam.localizer import Localizer
from oilbird.workflows.config import Config
from oilbird.workflows.progress import progress_bar
from oilbird.workflows.trainable import Material, Prepared, Source
from oilbird.workflows.trainable._drives import Drives

if TYPE_CHECKING:
    from oilbird.training.tracks import Track

Teacher = TypeVar("Teacher")


def from_lidar(
    sources: Sequence[Source], maps: Sequence[Path], config: Config, reference: bool, adversarial: bool
) -> Material:
    drives = Drives(sources, config, reference)
    drives.require_spinning()
    read = {path: read_plan(path) for path in dict.fromkeys(maps)}
    plans = [read[path] for path in maps]

    def prepare(progress: bool) -> Prepared:
        from oilbird.training.occupancy_scans import ScanTask

        if reference:
            tracks = drives.tracks(progress)
        else:
            tracks = [
                _localized(*each, drives.config, progress)
                for each in zip(drives.recordings, plans, maps, strict=True)
            ]
        training, held, data = _split(drives, tracks, plans)
        task = ScanTask(training, held, drives.config, adversarial, independent=reference)
        return task, data | ({"reference": True} if reference else {})

    return _with_maps(drives.material(prepare), maps, reference)


def from_overhead(
    sources: Sequence[Source], paths: Sequence[Path], config: Config, adversarial: bool
) -> Material:
    drives = Drives(sources, config, reference=True)
    drives.require_spinning()
    read = {path: read_overhead(path) for path in dict.fromkeys(paths)}

    def prepare(progress: bool) -> Prepared:
        from oilbird.training.occupancy_overhead import OverheadTask

        training, held, data = _split(drives, drives.tracks(progress), [read[path] for path in paths])
        return OverheadTask(training, held, drives.config, adversarial), data | {"reference": True}

    return _with_maps(drives.material(prepare), paths, True)


def _localized(recording: Recording, plan: Plan, path: Path, config: Config, progress: bool) -> "Track":
    """With the poses that the default localizer finds in the map."""
    from oilbird.training.tracks import follow

    localizer = Localizer(recording.rig, ForeignMap(plan), config, config.near)
    with progress_bar("Scans", 2 * recording.scan_count, progress) as advance:
        for measurement in recording:
            if localizer.add(measurement):
                advance()
        if len(poses := localizer.trajectory()) < 2:
            raise InputError(f"{recording.path} was not found in {path}; check the map, or add --reference")
        return follow(recording, config, reference=poses, on_scan=advance)


def _split(
    drives: Drives, tracks: "list[Track]", teachers: Sequence[Teacher]
) -> "tuple[list[tuple[Track, Teacher]], list[tuple[Track, Teacher]], dict[str, Any]]":
    teacher_of = {id(track.source): teacher for track, teacher in zip(tracks, teachers, strict=True)}
    *parts, data = drives.split(tracks)
    training, held = ([(track, teacher_of[id(track.source)]) for track in part] for part in parts)
    return training, held, data


def _with_maps(material: Material, maps: Sequence[Path], reference: bool) -> Material:
    stamps = [reference, *(path.stat().st_size for path in maps)]
    return replace(
        material,
        paths=[*material.paths, *dict.fromkeys(maps)],
        fingerprint=material.fingerprint + str(stamps).encode(),
    )
