"""From a recording and an earlier map to poses in that map."""

from typing import Any

from oilbird.files import StrPath
from oilbird.formats import Recording
from oilbird.formats.map_exports import write_geojson_track
from oilbird.report.drive import write_drive_report
from oilbird.slam.localizer import Localizer
from oilbird.slam.map import Map
from oilbird.workflows import drive
from oilbird.workflows.config import Config, resolve
from oilbird.workflows.maps import write_map
from oilbird.workflows.results import ResultFolder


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
    recording, prior = drive.opened(recording, config), Map.load(map)
    localizer = Localizer(recording.rig, prior, config, config.near)
    folder = ResultFolder(output, recording.name, inputs=[map])
    config.save(folder.draft / "config.toml")

    fed = drive.feed(recording, localizer.add, folder, config, progress)
    estimates = localizer.estimates()
    trajectory = drive.write_scans(estimates, folder.draft)
    grid = write_map(prior, folder.draft)
    if prior.origin and len(trajectory) > 1:
        write_geojson_track(trajectory.positions, prior.origin, folder.draft / "track.geojson")
    evaluation = drive.score(trajectory, recording) if len(trajectory) else None
    first_fix = next((scan for scan, estimate in enumerate(estimates) if estimate.placed), None)
    summary = drive.summarise(recording, estimates, fed, evaluation)
    summary |= {"loops": 0, "first_fix": first_fix, "origin": prior.origin, **localizer.findings()}
    summary = folder.write_summary(summary)
    write_drive_report(folder.draft / "report.html", summary, estimates, fed.milliseconds, grid, evaluation)
    drive.conclude(folder, fed)
    return drive.Result(folder.path, summary, trajectory, evaluation)
