"""From a recording and an earlier map to poses in that map."""

from pathlib import Path
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats import Recording
from oilbird.formats.map_exports import FREE, UNKNOWN, Grid, occupancy_grid, write_geojson_track, write_grid
from oilbird.formats.prior_maps import read_plan
from oilbird.geometry import Array
from oilbird.report.drive import write_drive_report
from oilbird.sensors import SpinningRadar
from oilbird.slam.foreign import ForeignMap
from oilbird.slam.localizer import Localizer
from oilbird.slam.map import MANIFEST, Map
from oilbird.workflows import drive
from oilbird.workflows.config import Config, resolve
from oilbird.workflows.maps import write_map
from oilbird.workflows.models import with_models
from oilbird.workflows.results import ResultFolder

MARGIN_M, UNPLACED_HALF_WIDTH_M = 100.0, 1000.0
VIEWPOINT_M = 10.0


def load_map(path: StrPath) -> Map | ForeignMap:
    """Whatever `--map` takes, ready for `Localizer`."""
    path = Path(path)
    if path.name == MANIFEST and any(path.parent.glob("arrays-*.npz")):
        return Map.load(path.parent)
    return Map.load(path) if path.is_dir() else ForeignMap(read_plan(path))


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
    recording, prior = drive.opened(recording, config), load_map(map)
    if isinstance(prior, ForeignMap):
        if not all(isinstance(radar, SpinningRadar) for radar in recording.rig.radars.values()):
            raise InputError(f"only a spinning radar can be found in {map}; give a map from `oilbird run`")
        prior.check(config.near)
    localizer = Localizer(with_models(recording.rig, config, config.model), prior, config, config.near)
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
