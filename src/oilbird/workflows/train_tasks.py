"""The kinds of model that `train` knows, and how each gets from recordings to a task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oilbird.errors import InputError
from oilbird.formats import Recording
from oilbird.sensors import SpinningRadar
from oilbird.slam.front_ends import front_end_for
from oilbird.workflows.config import Config
from oilbird.workflows.progress import progress_bar

if TYPE_CHECKING:
    from oilbird.training.task import Task
    from oilbird.training.tracks import Track

Prepared = tuple["Task", dict[str, Any]]
"""With what the summary should say of its data."""


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    steps: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    reference: bool = False
    unsupervised: bool = False
    loss: Literal["contrastive", "triplet"] | None = None
    lidar: Path | None = None

    @classmethod
    def resolve(cls, model: str, flags: dict[str, Any]) -> Self:
        if model not in KINDS:
            raise InputError(f"there is no model '{model}'; choose {', '.join(KINDS)}")
        try:
            options = cls.model_validate({name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise InputError("; ".join(f"--{e['loc'][0]}: {e['msg']}" for e in error.errors())) from None
        for name in options.model_dump(exclude_defaults=True).keys() - {"steps", "seed", *KINDS[model].flags}:
            raise InputError(f"--{name} does not apply to the {model} model; drop it")
        if options.lidar and not options.reference:
            raise InputError("--lidar needs poses in the map's frame; add --reference")
        return options


class Kind(NamedTuple):
    prepare: Callable[[Sequence[Recording], Config, Options, bool], Prepared]
    flags: tuple[str, ...]
    spinning_only: bool = True

    def check(self, recordings: Sequence[Recording], options: Options) -> None:
        """What can be refused before any work."""
        for recording in recordings:
            if self.spinning_only and not all(
                isinstance(r, SpinningRadar) for r in recording.rig.radars.values()
            ):
                raise InputError(
                    f"{recording.path} is not from a spinning radar; only `places` learns from it"
                )
            if options.reference and not (
                (known := recording.reference()) and known.oriented and known.timed
            ):
                raise InputError(
                    f"{recording.path} has no reference with times and headings; drop --reference"
                )


def _mask(recordings: Sequence[Recording], config: Config, options: Options, progress: bool) -> Prepared:
    from oilbird.training.mask import MaskTask

    training, held, data = _split(_tracks(recordings, config, options, progress, sweeps=True))
    return MaskTask(training, held, config), data


def _keypoints(recordings: Sequence[Recording], config: Config, options: Options, progress: bool) -> Prepared:
    from oilbird.training.keypoints import KeypointsTask

    training, held, data = _split(_tracks(recordings, config, options, progress))
    return KeypointsTask(training, held, options.unsupervised), data


def _places(recordings: Sequence[Recording], config: Config, options: Options, progress: bool) -> Prepared:
    from oilbird.formats.prior_maps import read_plan
    from oilbird.slam.foreign.structure import Structure
    from oilbird.training.places import PlacesTask, with_lidar

    structure = Structure(read_plan(options.lidar).points) if options.lidar else None
    tracks = _tracks(recordings, config, options, progress)
    training, held, data = _split([with_lidar(track, structure) for track in tracks] if structure else tracks)
    default = front_end_for(recordings[0].rig, config).describer
    return PlacesTask(training, held, default, options.loss or "contrastive"), data


def _tracks(
    recordings: Sequence[Recording], config: Config, options: Options, progress: bool, sweeps: bool = False
) -> "list[Track]":
    from oilbird.training.tracks import follow

    with progress_bar("Scans", sum(recording.scan_count for recording in recordings), progress) as advance:
        return [
            follow(
                each,
                config,
                reference=each.reference() if options.reference else None,
                sweeps=sweeps,
                on_scan=advance,
            )
            for each in recordings
        ]


def _split(tracks: "list[Track]") -> "tuple[list[Track], list[Track], dict[str, Any]]":
    from oilbird.training.tracks import split

    training, held = split(tracks)
    data = {
        name: {"scans": sum(map(len, part)), "distance_m": float(sum(track.driven_m[-1] for track in part))}
        for name, part in (("trained_on", training), ("held_out", held))
    }
    return training, held, data


KINDS = {
    "mask": Kind(_mask, ("reference",)),
    "keypoints": Kind(_keypoints, ("reference", "unsupervised")),
    "places": Kind(_places, ("reference", "loss", "lidar"), spinning_only=False),
}
