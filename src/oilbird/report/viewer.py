"""The live view, drawn by Rerun."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import rerun as rr
import rerun.blueprint as layout

from oilbird.errors import OutputError
from oilbird.fmcw import Maps
from oilbird.geometry import Array
from oilbird.sensors import PointScan

PICTURE_WIDTH = 640
MAPS_EVERY = 5  # frames
TRAIL = 200  # positions
BLUE, ORANGE, GREEN, GREY = (60, 140, 255), (255, 170, 0), (40, 220, 130), (170, 170, 170)
Colour = tuple[int, int, int]


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


class Canvas:
    """A 3D scene under `world`, beside pictures, plots and a log."""

    def __init__(self, stream: rr.RecordingStream) -> None:
        self._stream, self._log = stream, stream.log
        self._trail: deque[Array] = deque(maxlen=TRAIL)

    def at(self, time_ns: int) -> None:
        self._stream.set_time("time", timestamp=np.datetime64(int(time_ns), "ns"))

    def points(self, name: str, points: Array, colour: Colour = ORANGE, pixels: float = 1.0) -> None:
        self._log(f"world/{name}", rr.Points3D(points, colors=colour, radii=rr.Radius.ui_points(pixels)))

    def lines(self, name: str, strips: Sequence[Array], colour: Colour = BLUE) -> None:
        self._log(f"world/{name}", rr.LineStrips3D(strips, colors=colour, radii=rr.Radius.ui_points(1.5)))

    def place(self, name: str, pose: Array) -> None:
        self._log(f"world/{name}", rr.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3]))

    def say(self, text: str, level: str = "INFO") -> None:
        self._log("status", rr.TextLog(text, level=level))

    def target(self, time_ns: int, position: Array | None) -> None:
        """One that is followed from the origin, with its trail."""
        self.at(time_ns)
        self.points("target", np.empty((0, 3)) if position is None else position[None], pixels=6)
        if (position is None) == bool(self._trail):
            self.say("no target" if position is None else "tracked")
        if position is None:
            self._trail.clear()
            return
        self._trail.append(position)
        self.lines("trail", [np.array(self._trail)])
        self.plot("range", float(np.linalg.norm(position)))

    def detections(self, number: int, scan: PointScan, maps_of: Callable[[int], Maps | None]) -> None:
        """Maps cost far more than points, so only some frames get one."""
        self.at(scan.time_ns or number)
        self.points("detections", scan.points, pixels=3)
        self.plot("points", len(scan.points))
        if number % MAPS_EVERY == 0 and (maps := maps_of(number)):
            over_noise_db = maps.range_doppler[::-1] - np.median(maps.range_doppler)
            self.picture("radar", (over_noise_db * 6).clip(0, 255).astype(np.uint8))

    def plot(self, name: str, value: float) -> None:
        self._log(f"plots/{name}", rr.Scalars(value))

    def picture(self, name: str, pixels: Array, keep_rows: bool = False) -> None:
        rows, columns = pixels.shape[:2]
        width = min(columns, PICTURE_WIDTH)
        size = width, rows if keep_rows else max(rows * width // columns, 1)
        _, jpeg = cv2.imencode(
            ".jpg", cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), [cv2.IMWRITE_JPEG_QUALITY, 70]
        )
        self._log(name, rr.EncodedImage(contents=jpeg.tobytes(), media_type="image/jpeg"))


@contextmanager
def canvas_on(
    window: bool, file: Path | None, pictures: Sequence[str], optical: bool = False
) -> Iterator[Canvas]:
    """A window, a file or both. Each of the `pictures` gets a panel."""
    panels = [layout.Spatial2DView(origin=name) for name in pictures]
    scene = layout.Spatial3DView(origin="world", background=(14, 17, 23), line_grid=False)
    blueprint = layout.Blueprint(
        layout.Horizontal(
            layout.Vertical(scene, layout.TextLogView(origin="status"), row_shares=[4, 1]),
            layout.Vertical(*panels, layout.TimeSeriesView(origin="plots")),
            column_shares=[2, 1],
        ),
        collapse_panels=True,
    )
    stream = rr.RecordingStream("oilbird")
    sinks: list[rr.GrpcSink | rr.FileSink] = [rr.FileSink(file)] if file else []
    if window:
        try:
            stream.spawn(connect=False, hide_welcome_screen=True)
        except RuntimeError as error:
            raise OutputError(f"the viewer did not start ({error}); save the view with --rrd") from error
        sinks.append(rr.GrpcSink())
    stream.set_sinks(*sinks, default_blueprint=blueprint)
    stream.log("world", rr.ViewCoordinates.RDF if optical else rr.ViewCoordinates.FLU, static=True)
    try:
        yield Canvas(stream)
    finally:
        stream.disconnect()
