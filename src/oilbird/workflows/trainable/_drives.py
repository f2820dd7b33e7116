"""Recordings as training material, with poses from SLAM or from their references."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from oilbird.errors import InputError
from oilbird.models.saved import mismatch, sensor_of
from oilbird.sensors import SpinningRadar
from oilbird.workflows import drive
from oilbird.workflows.config import Config
from oilbird.workflows.progress import progress_bar
from oilbird.workflows.trainable import CommonOptions, Material, Prepared, Source

if TYPE_CHECKING:
    from oilbird.training.tracks import Track


class DriveOptions(CommonOptions):
    reference: bool = False


class Drives:
    """Radar recordings from one sensor, without their cameras."""

    def __init__(self, sources: Sequence[Source], config: Config, reference: bool) -> None:
        self.config, self._reference = config.model_copy(update={"camera": False}), reference
        self.recordings = first, *others = [drive.opened(source, self.config) for source in sources]
        self.sensor = sensor_of(first.rig)
        for recording in others:
            if difference := mismatch(self.sensor, sensor_of(recording.rig)):
                raise InputError(
                    f"{recording.path} is from another sensor than {first.path}, with {difference}; "
                    "train one model for each sensor"
                )
        for recording in self.recordings if reference else []:
            if not ((known := recording.reference()) and known.oriented and known.timed):
                raise InputError(
                    f"{recording.path} has no reference with times and headings; drop --reference"
                )

    def require_spinning(self) -> None:
        for recording in self.recordings:
            if not all(isinstance(radar, SpinningRadar) for radar in recording.rig.radars.values()):
                raise InputError(f"{recording.path} is not from a spinning radar, which this model is for")

    def material(self, prepare: Callable[[bool], Prepared]) -> Material:
        fingerprint = b"".join(each.name.encode() + each.scan_times_ns.tobytes() for each in self.recordings)
        return Material([each.path for each in self.recordings], self.sensor, fingerprint, prepare)

    def tracks(self, progress: bool, sweeps: bool = False) -> "list[Track]":
        from oilbird.training.tracks import follow

        with progress_bar("Scans", sum(each.scan_count for each in self.recordings), progress) as advance:
            return [
                follow(
                    each,
                    self.config,
                    reference=each.reference() if self._reference else None,
                    sweeps=sweeps,
                    on_scan=advance,
                )
                for each in self.recordings
            ]

    def split(self, tracks: "list[Track]") -> "tuple[list[Track], list[Track], dict[str, Any]]":
        from oilbird.training.tracks import split

        training, held = split(tracks)
        data = {
            name: {"scans": sum(map(len, part)), "distance_m": float(sum(t.driven_m[-1] for t in part))}
            for name, part in (("trained_on", training), ("held_out", held))
        }
        return training, held, data | {"notes": self.notes()}

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for each in self.recordings for note in each.notes))
