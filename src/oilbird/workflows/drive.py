"""What `run` and `localize` share: feed a recording to an estimator, and write what came of it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from oilbird import metrics
from oilbird.errors import InputError
from oilbird.estimate import Estimate, Status, as_trajectory
from oilbird.files import StrPath, write_text
from oilbird.formats import Recording
from oilbird.geometry import Trajectory, format_time
from oilbird.sensors import Image, Measurement, UnreadableScan
from oilbird.slam.localizer import Localizer
from oilbird.slam.system import Slam
from oilbird.workflows.config import Config
from oilbird.workflows.opening import open_recording
from oilbird.workflows.progress import Stopwatch, deferred_interrupt, progress_bar
from oilbird.workflows.results import ResultFolder
from oilbird.workflows.viewing import drive_view

POSES = "poses_tum.txt"
JOURNAL_EVERY_NS = 2 * 10**9  # of the recording
SCAN_COLUMNS = "time,status,vx,vy,vz,wx,wy,wz,sigma_x,sigma_y,sigma_z,sigma_roll,sigma_pitch,sigma_yaw,points"


@dataclass(frozen=True, eq=False)
class Result:
    folder: Path
    summary: dict[str, Any]
    """As in summary.json."""
    trajectory: Trajectory
    evaluation: metrics.Evaluation | None
    """Against the recording's reference, if it has one."""


class Feed(NamedTuple):
    milliseconds: list[float]
    """The estimator's CPU time for each scan, with the IMU samples that came before it."""
    unreadable: list[str]
    interrupted: bool


def opened(recording: StrPath | Recording, config: Config) -> Recording:
    if isinstance(recording, Recording):
        if config.jump or config.n_scans or config.rig:
            raise InputError("the recording is open already, so give jump, n_scans and rig to oilbird.open")
        return recording
    return open_recording(
        recording,
        rig=config.rig,
        jump=config.jump,
        n_scans=config.n_scans,
        imu=config.imu,
        camera=config.camera,
        topic=config.topic,
        chirp=config.chirp,
        board=config.board,
    )


def feed(
    recording: Recording,
    estimator: Slam | Localizer,
    folder: ResultFolder,
    config: Config,
    progress: bool,
    on_scan: Callable[[Measurement, Estimate], None] | None = None,
) -> Feed:
    """Poses go to disk as they come, so that even a crash leaves the trajectory so far."""
    unwritten: list[Estimate] = []
    milliseconds, unreadable, stopwatch, spent_ms = [], [], Stopwatch(), 0.0
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # its pool only adds delay on images this small
    with (
        folder.journal(POSES).open("w", encoding="utf-8") as journal,
        deferred_interrupt() as interrupted,
        progress_bar("Scans", recording.scan_count, progress) as advance,
        drive_view(recording, estimator, config, folder.draft) as show,
    ):

        def write_poses() -> None:
            journal.writelines(f"{row}\n" for row in as_trajectory(unwritten).tum_rows())
            journal.flush()
            unwritten.clear()

        try:
            for measurement in recording.stream(config.threads):
                if isinstance(measurement, Image) and config.gamma != 1:
                    measurement = exposed(measurement, config.gamma)
                estimate = stopwatch.call(estimator.add, measurement)
                spent_ms += stopwatch.last_ms
                if show:
                    show(measurement, estimate)
                if isinstance(measurement, UnreadableScan):
                    unreadable.append(measurement.reason)
                if estimate is not None:
                    milliseconds.append(spent_ms)
                    unwritten.append(estimate)
                    spent_ms = 0.0
                    if on_scan:
                        on_scan(measurement, estimate)
                    advance()
                    if interrupted.is_set():
                        break
                if unwritten and unwritten[-1].time_ns - unwritten[0].time_ns >= JOURNAL_EVERY_NS:
                    write_poses()
        finally:
            cv2.setNumThreads(opencv_threads)
            write_poses()
    return Feed(milliseconds, unreadable, interrupted.is_set())


def exposed(image: Image, gamma: float) -> Image:
    curve = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    return Image(image.time_ns, cv2.LUT(image.pixels, curve))


def write_scans(estimates: list[Estimate], folder: Path) -> Trajectory:
    trajectory = as_trajectory(estimates)
    trajectory.save(folder / POSES)
    trajectory.save(folder / "poses_kitti.txt", "kitti")
    write_text(folder / "scans.csv", "\n".join([SCAN_COLUMNS, *map(_scan_row, estimates), ""]))
    return trajectory


def _scan_row(estimate: Estimate) -> str:
    values = [*estimate.velocity, *np.sqrt(np.abs(estimate.covariance.diagonal()))]
    cells = [f"{value + 0.0:.6g}" if estimate.placed else "" for value in values]
    return ",".join([format_time(estimate.time_ns), estimate.status, *cells, str(estimate.points)])


def score(trajectory: Trajectory, recording: Recording) -> metrics.Evaluation | None:
    reference = recording.reference()
    try:
        if reference and not recording.rig.radars:
            return _score_camera(trajectory, reference)
        return metrics.evaluate(trajectory, reference, clock_offset="auto") if reference else None
    except InputError as error:
        recording.notes.append(f"The reference could not be used: {error}")
        return None


def _score_camera(trajectory: Trajectory, reference: Trajectory) -> metrics.Evaluation:
    if not len(trajectory) or not np.ptp(trajectory.positions, axis=0).any():
        raise InputError("no translation was measured, so there is no path to compare with it")
    return metrics.evaluate(trajectory, reference, scale=True)


def summarise(
    recording: Recording, estimates: list[Estimate], fed: Feed, evaluation: metrics.Evaluation | None
) -> dict[str, Any]:
    counts = Counter(estimate.status for estimate in estimates)
    used_ms = [
        ms for ms, e in zip(fed.milliseconds, estimates, strict=True) if e.status is not Status.SKIPPED
    ]
    steps = [
        np.linalg.norm(b.T_world_body[:3, 3] - a.T_world_body[:3, 3])
        for a, b in _neighbours([e for e in estimates if e.status is not Status.SKIPPED])
    ]
    return {
        "recording": recording.name,
        "format": recording.format,
        "scans": len(estimates),
        **{status.value: counts[status] for status in Status},
        "distance_m": float(sum(steps)),
        "duration_s": (estimates[-1].time_ns - estimates[0].time_ns) / 1e9,
        "estimator_ms": float(np.mean(used_ms or [0.0])),
        "slowest_ms": max(used_ms, default=0.0),
        "interrupted": fed.interrupted,
        "evaluation": evaluation and evaluation.as_dict(),
        "notes": recording.notes + [f"Skipped: {reason}" for reason in fed.unreadable[:10]],
    }


def _neighbours(estimates: list[Estimate]) -> list[tuple[Estimate, Estimate]]:
    return [(a, b) for a, b in pairwise(estimates) if a.placed and b.placed]


def conclude(folder: ResultFolder, fed: Feed) -> None:
    """Half a result never replaces a whole one."""
    keep_apart = fed.interrupted and folder.holds_earlier_result
    if not keep_apart:
        folder.publish()
    if fed.interrupted:
        raise KeyboardInterrupt(f"the results so far are in {folder.draft if keep_apart else folder.path}")
