"""From a raw capture to points, maps and a report."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from oilbird.chirp import AntennaArray
from oilbird.files import StrPath
from oilbird.fmcw import Detector, cluster
from oilbird.formats import Request
from oilbird.formats.ti import AdcCapture, UartLog
from oilbird.geometry import Array
from oilbird.report.detect import write_detect_report
from oilbird.sensors import PointScan
from oilbird.workflows.capture import calibration_notes, open_source
from oilbird.workflows.progress import Stopwatch, deferred_interrupt, progress_bar
from oilbird.workflows.results import ResultFolder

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
    progress: bool = False,
    announce: Callable[[str], None] = lambda line: None,
    **settings: Any,
) -> Detections:
    """What `oilbird detect` does. `settings` are the `Detector`'s; `announce` hears what was assumed."""
    source, array = open_source(capture, chirp, board, lanes=lanes, q_first=q_first)
    selection = Request(jump=jump, n_scans=n_scans).selection(source.path, len(source))
    facts: dict[str, Any] = {"capture": source.path.name, "format": source.format, "notes": source.notes}
    detector = None
    if isinstance(source, AdcCapture) and array:
        detector = Detector(source.chirp, array, **settings)
        facts |= {"board": array.name, "settings": settings | {"keep_static": detector.keep_static}}
        limits = "range_resolution_m", "max_range_m", "velocity_resolution", "max_velocity"
        facts |= {name: getattr(source.chirp, name) for name in limits}
        announce(source.chirp.limits())
        source.notes += calibration_notes(source.chirp)
        if not detector.keep_static:
            source.notes.append("Static objects are removed; --keep-static keeps them.")
    for note in source.notes:
        announce(note)

    folder = ResultFolder(output, source.path.stem, inputs=filter(None, [capture, chirp]))
    count = len(source.numbers[selection])
    tally = _Tally(count)
    with (
        (folder.draft / "points.csv").open("w", encoding="utf-8") as points,
        (folder.draft / "clusters.csv").open("w", encoding="utf-8") as clusters,
        progress_bar("Detecting", count, progress) as advance,
        deferred_interrupt() as interrupted,
    ):
        points.write("frame,time,x,y,z,doppler,snr\n")
        clusters.write("frame,time,cluster,points,x,y,z,doppler\n")
        for number, scan in zip(
            source.numbers[selection], tally.scans(source, selection, detector), strict=True
        ):
            tally.write(int(number), scan, points, clusters)
            advance()
            if interrupted.is_set():
                break

    summary = folder.write_summary(facts | tally.summary())
    maps = None
    if isinstance(source, AdcCapture) and detector:
        maps = detector.maps(source.frame(tally.busiest[0]))
        np.savez(folder.draft / "maps.npz", frame=tally.busiest[0], **vars(maps))
    write_detect_report(folder.draft / "report.html", summary, np.vstack(tally.plotted), tally.busiest, maps)
    folder.publish()
    if interrupted.is_set():
        raise KeyboardInterrupt(f"the first {tally.frames} frames are in {folder.path}")
    return Detections(folder.path, summary)


class _Tally:
    """Writes each frame's rows, and keeps a bounded sample of them for the report."""

    def __init__(self, expected: int) -> None:
        self.frames, self._points, self._clusters, self._jammed, self._milliseconds = 0, 0, 0, 0, 0.0
        self._incomplete: list[int] = []
        self.plotted: list[Array] = []
        self.busiest = -1, PointScan(0, np.empty((0, 3)), np.empty(0))
        self._stride = 1 + expected // 1000
        self._plotted_per_frame = _PLOTTED_POINTS * self._stride // expected
        self._stopwatch = Stopwatch()

    def scans(
        self, source: AdcCapture | UartLog, selection: slice, detector: Detector | None
    ) -> Iterator[PointScan]:
        if isinstance(source, UartLog):
            yield from islice(source, selection.start, selection.stop)
        elif detector:
            for number in source.numbers[selection]:
                frame = source.frame(number)
                scan = self._timed(detector.detect, frame)
                self._jammed += detector.blanked > 0
                if frame.lost is not None:
                    self._incomplete.append(int(number))
                yield scan

    def write(self, number: int, scan: PointScan, points: TextIO, clusters: TextIO) -> None:
        labels = self._timed(cluster, scan)
        seconds, values = scan.time_ns / 1e9, np.column_stack([scan.points, scan.doppler]) + 0.0
        stamp = f"{number},{seconds:.6f}"
        snr = [""] * len(values) if scan.strength_db is None else [f"{db:.1f}" for db in scan.strength_db]
        row = ",{:.4f}" * 4
        points.writelines(
            f"{stamp}{row.format(*v)},{db}\n" for v, db in zip(values.tolist(), snr, strict=True)
        )
        for label in range(labels.max(initial=-1) + 1):
            members = values[labels == label]
            clusters.write(f"{stamp},{label},{len(members)}{row.format(*members.mean(axis=0))}\n")
            self._clusters += 1

        if self.frames % self._stride == 0:
            shown = values[:: 1 + len(values) // self._plotted_per_frame]
            self.plotted.append(np.column_stack([np.full(len(shown), seconds), shown]))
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

    def _timed(self, function: Callable[[Any], Any], argument: Any) -> Any:
        result = self._stopwatch.call(function, argument)
        self._milliseconds += self._stopwatch.last_ms
        return result
