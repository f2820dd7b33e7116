"""Calibrating a radar against a depth camera, and then tracking a drone with the radar alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from threadpoolctl import threadpool_limits

from oilbird import drone
from oilbird.drone.clock import interpolate
from oilbird.drone.spherical import covariances, to_points, to_spherical
from oilbird.errors import InputError
from oilbird.files import StrPath, write_text
from oilbird.formats import Request
from oilbird.formats.drone_calibration import read_calibration, write_calibration
from oilbird.formats.drone_recording import DepthImages, DroneRecording
from oilbird.formats.recording import noting_damage
from oilbird.formats.ti import AdcCapture
from oilbird.geometry import Array, se3
from oilbird.report.drone import write_calibration_report, write_track_report
from oilbird.workflows.capture import open_source
from oilbird.workflows.progress import Stopwatch, deferred_interrupt, progress_bar
from oilbird.workflows.results import ResultFolder
from oilbird.workflows.viewing import canvas

_BACKGROUND_IMAGES = 25


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: dict[str, Any]


def load_calibration(path: StrPath) -> drone.Calibration:
    return drone.Calibration.from_dict(read_calibration(path))


def calibrate(
    recording: StrPath,
    output: StrPath,
    *,
    chirp: StrPath | None = None,
    board: StrPath | None = None,
    jump: int = 0,
    n_scans: int | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Result:
    """What `oilbird drone calibrate` does."""
    flight = _Flight(recording, chirp, board, Request(jump=jump, n_scans=n_scans))
    images = flight.files.depth()
    folder = ResultFolder(output, "calibration", inputs=[recording])
    camera_s, camera_points = _camera_track(images, flight.capture.notes, progress)
    observations = list(flight.observations(progress))
    try:
        with threadpool_limits(threads):
            result = drone.calibrate(
                flight.capture.chirp, flight.array, observations, camera_s, camera_points
            )
    except InputError as error:
        raise InputError(f"{recording}: {error}") from None
    write_calibration(result.calibration.as_dict(), folder.draft)
    T_camera_radar = result.calibration.mapping.T_camera_radar
    summary = folder.write_summary(
        flight.facts(len(observations))
        | {
            "depth_images": len(images),
            "depth_detections": len(camera_s),
            "pairs": len(result.times_s),
            "camera_lead_s": result.camera_lead_s,
            "T_camera_radar": T_camera_radar.tolist(),
            "misalignment_deg": float(np.degrees(se3.size(T_camera_radar)[1])),
            "before": _rmse(result.raw_points, result.camera_points),
            "after": _rmse(result.fitted_points, result.camera_points),
        }
    )
    write_calibration_report(folder.draft / "report.html", summary, result)
    folder.publish()
    return Result(folder.path, summary)


def track(
    recording: StrPath,
    calibration: StrPath,
    output: StrPath | None = None,
    *,
    method: Literal["tracker", "paper"] = "tracker",
    chirp: StrPath | None = None,
    board: StrPath | None = None,
    jump: int = 0,
    n_scans: int | None = None,
    threads: int | None = None,
    visualize: bool = False,
    rrd: bool = False,
    progress: bool = False,
) -> Result:
    """What `oilbird drone track` does."""
    flight = _Flight(recording, chirp, board, Request(jump=jump, n_scans=n_scans))
    saved = load_calibration(calibration)
    try:
        tracker = drone.Tracker(saved.for_radar(flight.capture.chirp, flight.array))
    except InputError as error:
        raise InputError(f"{calibration} does not fit {recording}: {error}") from None
    folder = ResultFolder(output, flight.name, inputs=[recording, calibration])

    times, fixes, regressed = [], [], []
    with (
        deferred_interrupt() as interrupted,
        threadpool_limits(threads),
        canvas(visualize, rrd, folder.draft, flight.capture.notes) as view,
    ):
        for observation in flight.observations(progress):
            times.append(observation.time_ns / 1e9)
            fixes.append(flight.timed(tracker.add, observation))
            if view:
                view.target(observation.time_ns, fixes[-1].state[:3] if fixes[-1] else None)
            if method == "paper":
                regressed.append(flight.timed(saved.paper.predict, [observation])[0])
            if interrupted.is_set():
                break
    fixes = drone.smooth(fixes)

    # Columns: position, velocity, and the position's standard deviations.
    rows = np.array(
        [[*fix.state, *np.sqrt(fix.covariance.diagonal())] if fix else [np.nan] * 9 for fix in fixes]
    )
    found, times_s = np.isfinite(rows[:, 0]), np.array(times)
    if method == "paper":
        spherical = np.array(regressed)[found]
        spread = covariances(spherical, np.array([process.noise for process in saved.paper.processes]))
        rows[found] = np.hstack([to_points(spherical), np.nan * spherical, np.sqrt(spread.diagonal(0, 1, 2))])
    statuses = ["no target" if not fix else "coasting" if fix.echo is None else "tracked" for fix in fixes]
    _write_positions(folder.draft / "positions.csv", flight.numbers, times_s, statuses, rows)

    truth = error_rms = None
    with noting_damage(flight.capture.notes, "truth"):
        truth = flight.files.truth()
    if truth and len(truth[0]) > 1:
        expected, known = interpolate(times_s, *truth)
        error_rms = _rmse(rows[known & found, :3], expected[known & found]) if (known & found).any() else None
    counts = {
        status.replace(" ", "_"): statuses.count(status) for status in ("tracked", "coasting", "no target")
    }
    summary = folder.write_summary(flight.facts(len(fixes)) | counts | {"method": method, "rmse": error_rms})
    write_track_report(folder.draft / "report.html", summary, times_s, rows, truth)
    folder.publish()
    if interrupted.is_set():
        raise KeyboardInterrupt(f"the first {len(fixes)} frames are in {folder.path}")
    return Result(folder.path, summary)


class _Flight:
    def __init__(self, path: StrPath, chirp: StrPath | None, board: StrPath | None, request: Request) -> None:
        self.files, self.name = DroneRecording(Path(path)), Path(path).resolve().name
        capture, array = open_source(
            self.files.capture(), chirp or self.files.chirp_file(), board or self.files.board()
        )
        if not isinstance(capture, AdcCapture) or not array:
            raise InputError(f"{path} holds points, but positioning needs raw samples; record with a DCA1000")
        self.capture, self.array, self._radar = capture, array, drone.DroneRadar(capture.chirp, array)
        self.numbers = capture.numbers[request.selection(capture.path, len(capture))]
        self._stopwatch, self._milliseconds = Stopwatch(), 0.0

    def observations(self, progress: bool) -> Iterator[drone.Observation]:
        with progress_bar("Radar", len(self.numbers), progress) as advance:
            for number in self.numbers:
                yield self.timed(self._radar.observe, self.capture.frame(number))
                advance()

    def timed(self, function: Any, argument: Any) -> Any:
        result = self._stopwatch.call(function, argument)
        self._milliseconds += self._stopwatch.last_ms
        return result

    def facts(self, frames: int) -> dict[str, Any]:
        return {
            "recording": self.name,
            "board": self.array.name,
            "notes": self.capture.notes,
            "frames": frames,
            "estimator_ms": self._milliseconds / frames,
        }


def _camera_track(images: DepthImages, notes: list[str], progress: bool) -> tuple[Array, Array]:
    spread = np.unique(np.linspace(0, len(images) - 1, _BACKGROUND_IMAGES).astype(int))
    samples = [image for image in map(images.read, spread) if image is not None]
    if not samples:
        raise InputError(f"the images in {images.folder} cannot be read; save them again as 16-bit PNG files")
    camera = images.camera
    detector = drone.DepthDetector((camera.fx, camera.fy, camera.cx, camera.cy), images.drone_span_m, samples)
    rows, damaged = [], 0
    with progress_bar("Camera", len(images), progress) as advance:
        for index, time_s in enumerate(images.times_s):
            if (image := images.read(index)) is None:
                damaged += 1
            elif (point := detector.locate(image)) is not None:
                rows.append([time_s, *point])
            advance()
    if damaged:
        notes.append(f"Damaged depth images left out: {damaged}.")
    table = np.reshape(rows, (-1, 4))
    return table[:, 0], table[:, 1:]


def _rmse(points: Array, expected: Array) -> dict[str, float]:
    distance, azimuth, elevation = np.sqrt(
        ((to_spherical(points) - to_spherical(expected)) ** 2).mean(axis=0)
    )
    return {
        "position_m": float(np.sqrt(((points - expected) ** 2).sum(axis=1).mean())),
        "range_m": float(distance),
        "azimuth_deg": float(np.degrees(azimuth)),
        "elevation_deg": float(np.degrees(elevation)),
    }


def _write_positions(path: Path, numbers: Array, times_s: Array, statuses: list[str], rows: Array) -> None:
    lines = ["frame,time,status,x,y,z,vx,vy,vz,sigma_x,sigma_y,sigma_z\n"]
    for number, time_s, status, row in zip(numbers, times_s, statuses, rows, strict=False):
        cells = ",".join("" if np.isnan(value) else f"{value:.4f}" for value in row)
        lines.append(f"{number},{time_s:.6f},{status},{cells}\n")
    write_text(path, "".join(lines))
