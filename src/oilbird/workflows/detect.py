"""From a raw capture to points, maps and a report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TextIO

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from threadpoolctl import threadpool_limits

from oilbird.chirp import AdcFrame, AntennaArray
from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.fmcw import Detector, Maps, cluster
from oilbird.formats import Request
from oilbird.formats.ti import AdcCapture, UartLog
from oilbird.geometry import Array
from oilbird.report.detect import write_detect_report
from oilbird.sensors import PointScan
from oilbird.workflows.capture import calibration_notes, open_source
from oilbird.workflows.config import read_settings
from oilbird.workflows.occupancy import MapImages, detector_network, learned_detector
from oilbird.workflows.progress import Stopwatch, deferred_interrupt, progress_bar
from oilbird.workflows.results import ResultFolder
from oilbird.workflows.viewing import canvas

_PLOTTED_POINTS = 30_000


@dataclass(frozen=True)
class Detections:
    folder: Path
    summary: dict[str, Any]


def detect(
    capture: StrPath,
    output: StrPath | None = None,
    *,
    chirp: StrPath | None = None,
    board: StrPath | AntennaArray | None = None,
    jump: int = 0,
    n_scans: int | None = None,
    lanes: int | None = None,
    q_first: bool | None = None,
    model: StrPath | None = None,
    config: StrPath | None = None,
    threads: int | None = None,
    visualize: bool = False,
    rrd: bool = False,
    progress: bool = False,
    announce: Callable[[str], None] = lambda line: None,
    **settings: Any,
) -> Detections:
    """What `oilbird detect` does. `settings` are the `Detector`'s; `announce` hears what was assumed."""
    request = Request(jump=jump, n_scans=n_scans)
    settings = _stated(config) | {name: value for name, value in settings.items() if value is not None}
    if not (chirp or board) and Path(capture).exists() and MapImages.recognises(Path(capture)):
        job = _of_images(MapImages.in_folder(Path(capture)), request, model)
    else:
        job = _of_capture(
            *open_source(capture, chirp, board, lanes=lanes, q_first=q_first), request, model, settings
        )
    for line in [*job.limits, *job.facts["notes"]]:
        announce(line)

    folder = ResultFolder(output, job.path.stem, inputs=filter(None, [capture, chirp, model]))
    count = len(job.numbers)
    tally = _Tally(count, job.facts["timed"])
    with (
        (folder.draft / "points.csv").open("w", encoding="utf-8") as points,
        (folder.draft / "clusters.csv").open("w", encoding="utf-8") as clusters,
        progress_bar("Detecting", count, progress) as advance,
        deferred_interrupt() as interrupted,
        threadpool_limits(threads),
        canvas(visualize, rrd, folder.draft, job.facts["notes"], ["radar"]) as view,
    ):
        points.write("frame,time,x,y,z,doppler,snr\n")
        clusters.write("frame,time,cluster,points,x,y,z,doppler\n")
        for number, scan in zip(job.numbers, job.scans(tally), strict=True):
            tally.write(int(number), scan, points, clusters)
            if view:
                view.detections(number, scan, job.maps)
            advance()
            if interrupted.is_set():
                break

    summary = folder.write_summary({"capture": job.path.name} | job.facts | tally.summary())
    if maps := job.maps(tally.busiest[0]):
        np.savez(folder.draft / "maps.npz", frame=tally.busiest[0], **vars(maps))
    write_detect_report(folder.draft / "report.html", summary, np.vstack(tally.plotted), tally.busiest, maps)
    folder.publish()
    if interrupted.is_set():
        raise KeyboardInterrupt(f"the first {tally.frames} frames are in {folder.path}")
    return Detections(folder.path, summary)


class _Stated(BaseModel):
    """What a config file may hold."""

    model_config = ConfigDict(extra="forbid")

    keep_static: bool = False
    cfar: Literal["os", "ca"] = "os"
    false_alarm_rate: float = 1e-6
    angles: Literal["fft", "capon", "music"] = "fft"


def _stated(config: StrPath | None) -> dict[str, Any]:
    try:
        return _Stated.model_validate(read_settings(Path(config)) if config else {}).model_dump()
    except ValidationError as error:
        key, problem = error.errors()[0]["loc"][0], error.errors()[0]["msg"]
        raise InputError(
            f"{config}: {key}: {problem}; the keys are {', '.join(_Stated.model_fields)}"
        ) from None


class _Job(NamedTuple):
    path: Path
    facts: dict[str, Any]
    numbers: Array
    scans: Callable[["_Tally"], Iterator[PointScan]]
    maps: Callable[[int], Maps | None] = lambda number: None
    limits: tuple[str, ...] = ()


def _of_capture(
    source: AdcCapture | UartLog,
    array: AntennaArray | None,
    request: Request,
    model: StrPath | None,
    settings: dict[str, Any],
) -> _Job:
    selection = request.selection(source.path, len(source))
    numbers = source.numbers[selection]
    facts: dict[str, Any] = {"format": source.format, "notes": source.notes, "timed": True}
    if isinstance(source, UartLog):
        if model:
            raise InputError(
                f"{source.path} holds points already, so there is nothing to detect; drop --model"
            )
        return _Job(source.path, facts, numbers, lambda _: islice(source, selection.start, selection.stop))

    assert array, "raw samples are opened only with a board"
    detector = (partial(learned_detector, model) if model else Detector)(source.chirp, array, **settings)
    facts |= {"board": array.name, "settings": settings | {"keep_static": detector.keep_static}}
    limits = "range_resolution_m", "max_range_m", "velocity_resolution", "max_velocity"
    facts |= {name: getattr(source.chirp, name) for name in limits}
    source.notes += calibration_notes(source.chirp)
    if model:
        facts["model"] = str(model)
        source.notes.append(f"The model {model} detects in place of CFAR.")
    if not detector.keep_static:
        source.notes.append(
            f"Static objects are removed; {'training with ' if model else ''}--keep-static keeps them."
        )
    return _Job(
        source.path,
        facts,
        numbers,
        lambda tally: (tally.detected(detector, number, source.frame(number)) for number in numbers),
        lambda number: detector.maps(source.frame(number)),
        (source.chirp.limits(),),
    )


def _of_images(images: MapImages, request: Request, model: StrPath | None) -> _Job:
    if not model:
        raise InputError(f"{images.path} holds images, which need --model from `oilbird train occupancy`")
    network, selection = detector_network(model, images.sensor), request.selection(images.path, len(images))
    from oilbird.models.occupancy_maps import ImageDetector

    def scans(tally: _Tally) -> Iterator[PointScan]:
        for run in images.runs(selection):
            detector = ImageDetector(network)
            yield from (tally.timed(detector.detect, image) for image in images.read(run))

    notes = ["Images have no clock, Doppler or noise level, so time, doppler and snr are left empty."]
    facts = {"format": images.format, "notes": notes, "timed": False, "model": str(model)}
    return _Job(images.path, facts, np.arange(len(images))[selection], scans)


class _Tally:
    """Writes each frame's rows, and keeps a bounded sample of them for the report."""

    def __init__(self, expected: int, has_clock: bool) -> None:
        self._has_clock = has_clock
        self.frames, self._points, self._clusters, self._jammed, self._milliseconds = 0, 0, 0, 0, 0.0
        self._incomplete: list[int] = []
        self.plotted: list[Array] = []
        self.busiest = -1, PointScan(0, np.empty((0, 3)), np.empty(0))
        self._stride = 1 + expected // 1000
        self._plotted_per_frame = _PLOTTED_POINTS * self._stride // expected
        self._stopwatch = Stopwatch()

    def detected(self, detector: Detector, number: int, frame: AdcFrame) -> PointScan:
        scan = self.timed(detector.detect, frame)
        self._jammed += detector.blanked > 0
        if frame.lost is not None:
            self._incomplete.append(int(number))
        return scan

    def write(self, number: int, scan: PointScan, points: TextIO, clusters: TextIO) -> None:
        has_doppler = not np.isnan(scan.doppler).any()
        labels = self.timed(
            cluster, scan if has_doppler else replace(scan, doppler=np.zeros(len(scan.points)))
        )
        seconds, values = scan.time_ns / 1e9, np.column_stack([scan.points, scan.doppler]) + 0.0
        stamp = f"{number},{seconds:.6f}" if self._has_clock else f"{number},"
        snr = [""] * len(values) if scan.strength_db is None else [f"{db:.1f}" for db in scan.strength_db]
        row = ",{:.4f}" * 3 + (",{:.4f}" if has_doppler else ",")
        points.writelines(
            f"{stamp}{row.format(*v)},{db}\n" for v, db in zip(values.tolist(), snr, strict=True)
        )
        for label in range(labels.max(initial=-1) + 1):
            members = values[labels == label]
            clusters.write(f"{stamp},{label},{len(members)}{row.format(*members.mean(axis=0))}\n")
            self._clusters += 1

        if self.frames % self._stride == 0:
            shown = values[:: 1 + len(values) // self._plotted_per_frame]
            self.plotted.append(
                np.column_stack([np.full(len(shown), seconds if self._has_clock else number), shown])
            )
        if self.busiest[0] < 0 or len(values) > len(self.busiest[1].points):
            self.busiest = number, scan
        self.frames += 1
        self._points += len(values)

    def summary(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            "points": self._points,
            "clusters": self._clusters,
            "estimator_ms": self._milliseconds / self.frames,
            "frames_with_interference": self._jammed,
            "incomplete_frames": self._incomplete,
        }

    def timed(self, function: Callable[[Any], Any], argument: Any) -> Any:
        result = self._stopwatch.call(function, argument)
        self._milliseconds += self._stopwatch.last_ms
        return result
