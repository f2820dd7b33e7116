"""From a recording to a trajectory, a map and a report."""

from typing import Any

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats import Recording
from oilbird.formats.map_exports import write_geojson_track
from oilbird.report.drive import write_drive_report
from oilbird.sensors import PointRadar
from oilbird.slam.system import Slam, Solution
from oilbird.workflows import drive
from oilbird.workflows.config import Config, resolve
from oilbird.workflows.labels import point_writer
from oilbird.workflows.maps import write_map
from oilbird.workflows.models import require_front_end_model, with_models
from oilbird.workflows.progress import Stopwatch
from oilbird.workflows.results import ResultFolder


def run(
    recording: StrPath | Recording,
    output: StrPath | None = None,
    *,
    config: StrPath | Config | None = None,
    progress: bool = False,
    **settings: Any,
) -> drive.Result:
    """What `oilbird run` does. Keywords such as `loops=False` or `jump=100` beat the config."""
    config = resolve(config, **settings)
    recording = drive.opened(recording, config)
    gnss = recording.gnss() if config.gnss else None
    if config.gnss and gnss is None:
        raise InputError(f"{recording.path} has no usable GPS; run it without --gnss")
    if config.labels and not any(isinstance(radar, PointRadar) for radar in recording.rig.radars.values()):
        raise InputError(f"{recording.path} has no Doppler points to label; run it without --labels")
    if (config.features or config.gamma != 1) and not recording.rig.camera:
        raise InputError(f"{recording.path} has no camera; run it without --features and --gamma")
    require_front_end_model(config.model)
    front = with_models(recording.rig, config, config.model)
    slam = Slam(front, config)
    folder = ResultFolder(output, recording.name)
    config.save(folder.draft / "config.toml")

    with point_writer(folder.draft, recording.rig, config.labels, front) as write:
        fed = drive.feed(recording, slam, folder, config, progress, write)
    stopwatch = Stopwatch()
    try:
        solution: Solution = stopwatch.call(slam.finish, gnss)
    except InputError as error:  # the drive is still worth having
        recording.notes.append(f"The results are not georeferenced: {error}.")
        solution = stopwatch.call(slam.finish)

    trajectory = drive.write_scans(solution.estimates, folder.draft)
    grid = write_map(solution.map, folder.draft)
    if solution.map.origin:
        write_geojson_track(trajectory.positions, solution.map.origin, folder.draft / "track.geojson")
    evaluation = drive.score(trajectory, recording)
    summary = drive.summarise(recording, solution.estimates, fed, evaluation)
    summary["estimator_ms"] += stopwatch.last_ms / max(summary["scans"] - summary["skipped"], 1)
    summary |= {"loops": len(solution.loops), "origin": solution.map.origin, **slam.findings()}
    summary = folder.write_summary(summary)
    write_drive_report(
        folder.draft / "report.html",
        summary,
        solution.estimates,
        fed.milliseconds,
        grid,
        evaluation,
        solution,
    )
    drive.conclude(folder, fed)
    return drive.Result(folder.path, summary, trajectory, evaluation)
