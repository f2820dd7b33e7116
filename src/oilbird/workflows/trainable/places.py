from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from oilbird.errors import InputError
from oilbird.slam.front_ends import front_end_for
from oilbird.workflows.config import Config
from oilbird.workflows.trainable import Material, Prepared, Source
from oilbird.workflows.trainable._drives import DriveOptions, Drives


class Options(DriveOptions):
    loss: Literal["contrastive", "triplet"] = "contrastive"
    lidar: Path | None = None


def material(sources: Sequence[Source], config: Config, options: Options) -> Material:
    if options.lidar and not options.reference:
        raise InputError("--lidar needs poses in the map's frame; add --reference")
    drives = Drives(sources, config, options.reference)

    def prepare(progress: bool) -> Prepared:
        from oilbird.formats.prior_maps import read_plan
        from oilbird.slam.foreign.structure import Structure
        from oilbird.training.places import PlacesTask, with_lidar

        structure = Structure(read_plan(options.lidar).points) if options.lidar else None
        tracks = [with_lidar(track, structure) if structure else track for track in drives.tracks(progress)]
        training, held, data = drives.split(tracks)
        default = front_end_for(drives.recordings[0].rig, drives.config).describer
        return PlacesTask(training, held, default, options.loss), data

    return drives.material(prepare)
