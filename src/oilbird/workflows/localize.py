"""From a recording and an earlier map to poses in that map."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats import Recording
from oilbird.formats.map_exports import FREE, UNKNOWN, Grid, occupancy_grid, write_geojson_track, write_grid
from oilbird.formats.prior_maps import read_plan
from oilbird.geometry import Array
from oilbird.report.drive import write_drive_report
from oilbird.sensors import Rig, SpinningRadar
from oilbird.slam.foreign import ForeignMap
from oilbird.slam.localizer import Localizer
from oilbird.slam.map import MANIFEST, Map
from oilbird.slam.settings import Settings
from oilbird.workflows import drive
from oilbird.workflows.config import Config, resolve
from oilbird.workflows.maps import write_map
from oilbird.workflows.models import Models, holds_models, with_models
from oilbird.workflows.occupancy import overhead_plan
from oilbird.workflows.results import ResultFolder

if TYPE_CHECKING:
    from oilbird.models.occupancy import OccupancyNet

MARGIN_M, UNPLACED_HALF_WIDTH_M = 100.0, 1000.0
VIEWPOINT_M = 10.0


def load_map(path: StrPath, model: StrPath | None = None) -> Map | ForeignMap:
    """Whatever `--map` takes, ready for `Localizer`. An overhead image needs the model that reads it."""
    path = Path(path)
    if (network := _occupancy(model)) and network.reads == "overhead":
        return ForeignMap(overhead_plan(network, path))
    if path.name == MANIFEST and any(path.parent.glob("arrays-*.npz")):
        return Map.load(path.parent)
    return Map.load(path) if path.is_dir() else ForeignMap(read_plan(path))


def localizer_for(
    rig: Rig,
    prior: Map | ForeignMap,
    settings: Settings | None = None,
    model: StrPath | None = None,
    near: tuple[float, float] | None = None,
) -> Localizer:
    """With every model in the folder that has a use here."""
    settings = settings or Settings()
    front = with_models(rig, settings, model)
    if isinstance(prior, ForeignMap) and (network := _occupancy(model)) and network.reads == "scan":
        from oilbird.models.occupancy_scans import translated

        assert not isinstance(front, Rig)
        front = translated(front, network)
    return Localizer(front, prior, settings, near)


def localize(
    recording: StrPath | Recording,
    map: StrPath,
    output: StrPath | None = None,
    *,
    config: StrPath | Config | None = None,
    progress: bool = False,
    **settings: Any,
) -> drive.Result:
    """What `oilbird localize` does. Keywords such as `near=(x, y)` beat the config."""
    config = resolve(config, **settings)
    recording = drive.opened(recording, config)
    if config.model and holds_models(config.model):
        Models(config.model, recording.rig)  # refuses another sensor's before an image is translated
    prior = load_map(map, config.model)
    if isinstance(prior, ForeignMap):
        if not all(isinstance(radar, SpinningRadar) for radar in recording.rig.radars.values()):
            raise InputError(f"only a spinning radar can be found in {map}; give a map from `oilbird run`")
        prior.check(config.near)
    elif _occupancy(config.model):
        recording.notes.append("The occupancy model was not used, as this map is a radar's own.")
    localizer = localizer_for(recording.rig, prior, config, config.model, config.near)
    folder = ResultFolder(output, recording.name, inputs=[map])
    config.save(folder.draft / "config.toml")

    fed = drive.feed(recording, localizer, folder, config, progress)
    estimates = localizer.estimates()
    trajectory = drive.write_scans(estimates, folder.draft)
    if isinstance(prior, Map):
        grid = write_map(prior, folder.draft)
    else:
        grid = _picture(prior, trajectory.positions[:, :2], config.near)
        write_grid(grid, folder.draft / "map.png")
    if prior.origin and len(trajectory) > 1:
        write_geojson_track(trajectory.positions, prior.origin, folder.draft / "track.geojson")
    evaluation = drive.score(trajectory, recording) if len(trajectory) else None
    first_fix = next((scan for scan, estimate in enumerate(estimates) if estimate.placed), None)
    summary = drive.summarise(recording, estimates, fed, evaluation)
    summary |= {"loops": 0, "first_fix": first_fix, "origin": prior.origin, **localizer.findings()}
    if isinstance(prior, ForeignMap):
        scale, offset_m = prior.range_error.values.tolist()
        summary["range_to_map"] = {"scale": 1 + scale, "offset_m": offset_m} if len(trajectory) else None
        summary["notes"] = [*prior.plan.notes, *summary["notes"]]
    summary = folder.write_summary(summary)
    write_drive_report(folder.draft / "report.html", summary, estimates, fed.milliseconds, grid, evaluation)
    drive.conclude(folder, fed)
    return drive.Result(folder.path, summary, trajectory, evaluation)


def _occupancy(folder: StrPath | None) -> "OccupancyNet | None":
    if folder is None or not holds_models(folder) or "occupancy" not in (models := Models(folder)):
        return None
    return models.load("occupancy")[0]


def _picture(prior: ForeignMap, track: Array, near: tuple[float, float] | None) -> Grid:
    """The part of the map around the track or, without one, around where it was sought."""
    points = prior.structure.points
    if len(track):
        points = points[((points > track.min(0) - MARGIN_M) & (points < track.max(0) + MARGIN_M)).all(axis=1)]
        viewpoints = track[np.unique(np.floor(track / VIEWPOINT_M), axis=0, return_index=True)[1]]
        return occupancy_grid(points, np.ones(len(points)), viewpoints)
    middle = prior.plan.position(*near) if near else points[len(points) // 2]
    points = middle + prior.structure.within(middle, UNPLACED_HALF_WIDTH_M)
    grid = occupancy_grid(points, np.ones(len(points)), middle[None])
    grid.pixels[grid.pixels == FREE] = UNKNOWN
    return grid
