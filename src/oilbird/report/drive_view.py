"""Show a drive on a canvas as it is estimated."""

import numpy as np

from oilbird.estimate import Estimate, Status
from oilbird.geometry import Array, se3
from oilbird.protocols import Submap
from oilbird.report.viewer import BLUE, GREEN, GREY, Canvas
from oilbird.sensors import Image, Measurement, PolarScan, Rig, SpinningRadar
from oilbird.slam.foreign import ForeignMap
from oilbird.slam.localizer import Localizer
from oilbird.slam.map import Map
from oilbird.slam.system import Outline, Slam

PICTURE_EVERY_NS = 90_000_000  # a faster sensor would only fill the viewer's memory
PATH_PIECE = 50  # poses
MAX_PRIOR_POINTS = 2_000_000
VISIBLE = 0.01  # metres
LEVELS = {Status.TRACKED: "INFO", Status.LOST: "ERROR"}


def pictures_of(rig: Rig) -> list[str]:
    spinning = any(isinstance(radar, SpinningRadar) for radar in rig.radars.values())
    return ["radar"] * spinning + ["camera"] * bool(rig.camera)


class DriveViewer:
    """Each submap is sent once, with the path that led to it. A loop only moves them."""

    def __init__(self, canvas: Canvas, estimator: Slam | Localizer) -> None:
        self._canvas, self._estimator = canvas, estimator
        self._pictured_ns: dict[type, int] = {}
        self._status: Status | None = None
        self._tail: list[list[Estimate]] = [[]]  # the path since the last piece, broken where it was lost
        self._pieces = self._loops = 0
        self._T_world_submap = np.empty((0, 4, 4))  # as last sent

    def show(self, measurement: Measurement, estimate: Estimate | None) -> None:
        if not (estimate or isinstance(measurement, Image)):
            return
        self._canvas.at(measurement.time_ns)
        if abs(measurement.time_ns - self._pictured_ns.get(type(measurement), -(2**62))) >= PICTURE_EVERY_NS:
            self._pictured_ns[type(measurement)] = measurement.time_ns
            self._show_measurement(measurement, estimate)
        if estimate is None:
            return
        if isinstance(self._estimator, Slam):
            if len((outline := self._estimator.outline()).submaps) > len(self._T_world_submap):
                self._show_outline(outline)
        elif self._status is None:
            self._show_prior(self._estimator.map)
        elif sum(map(len, self._tail)) >= PATH_PIECE:
            self._canvas.lines(f"path/{self._pieces}", self._tail_in_world())
            self._pieces, self._tail = self._pieces + 1, [self._tail[-1][-1:]]
        if estimate.status is not self._status:
            self._status = estimate.status
            self._canvas.say(self._status.value, LEVELS.get(self._status, "WARN"))
            self._tail += [[]] * (self._status is Status.LOST)

    def finish(self) -> None:
        """End the drive, and show its map with hindsight."""
        if isinstance(slam := self._estimator, Slam) and (map_ := slam.finish().map).submaps:
            self._show_outline(slam.outline()._replace(T_world_submap=map_.T_world_submap))

    def _show_outline(self, outline: Outline) -> None:
        known, poses = len(self._T_world_submap), outline.T_world_submap
        for node in range(known, len(outline.submaps)):
            self._show_submap(node, outline.submaps[node], poses[node])
            T_submap_odom = np.linalg.inv(outline.T_odom_submap[node])
            strips = [np.array([e.T_odom_body[:3, 3] for e in strip]) for strip in self._tail if strip]
            self._canvas.lines(f"map/{node}/path", [se3.transform(T_submap_odom, strip) for strip in strips])
            self._tail = [self._tail[-1][-1:]]
        self._T_world_submap = np.concatenate([self._T_world_submap, poses[known:]])
        moved = np.flatnonzero(np.abs(poses - self._T_world_submap).max(axis=(1, 2)) > VISIBLE)
        self._T_world_submap[moved] = poses[moved]
        for node in moved.tolist():
            self._canvas.place(f"map/{node}", poses[node])
        for number, (first, second, *_) in enumerate(loop.edge for loop in outline.loops):
            if number >= self._loops:
                self._canvas.say(f"loop from submap {second} to {first}")
            if number >= self._loops or first in moved or second in moved:
                self._canvas.lines(f"loops/{number}", [poses[[first, second], :3, 3]], GREEN)
        self._loops = len(outline.loops)

    def _show_measurement(self, measurement: Measurement, estimate: Estimate | None) -> None:
        canvas = self._canvas
        if isinstance(measurement, Image):
            canvas.picture("camera", measurement.pixels)
        elif isinstance(measurement, PolarScan):
            canvas.picture("radar", measurement.power, keep_rows=True)
        if estimate is None:
            return
        view = self._estimator.view() if estimate.placed else None
        canvas.points("body/scan", view.points if view else np.empty((0, 3)))
        if not estimate.placed:
            return
        canvas.place("body", estimate.T_world_body)
        canvas.points("body/origin", np.zeros((1, 3)), BLUE, pixels=5)
        canvas.plot("speed", float(np.linalg.norm(estimate.velocity[:3])))
        strip = self._tail[-1]
        if not strip or np.abs(strip[-1].T_world_body - estimate.T_world_body)[:3, 3].max() > VISIBLE:
            strip.append(estimate)
            canvas.lines("path/latest", self._tail_in_world())

    def _tail_in_world(self) -> list[Array]:
        return [np.array([each.T_world_body[:3, 3] for each in strip]) for strip in self._tail if strip]

    def _show_submap(self, node: int, submap: Submap, pose: Array) -> None:
        self._canvas.place(f"map/{node}", pose)
        self._canvas.points(
            f"map/{node}/points", submap.points[submap.weights >= np.median(submap.weights)], GREY, 0.7
        )

    def _show_prior(self, prior: object) -> None:
        if isinstance(prior, Map):
            for node, (submap, pose) in enumerate(zip(prior.submaps, prior.T_world_submap, strict=True)):
                self._show_submap(node, submap, pose)
        elif isinstance(prior, ForeignMap):
            points = prior.structure.points
            self._canvas.points(
                "map", np.pad(points[:: len(points) // MAX_PRIOR_POINTS + 1], ((0, 0), (0, 1))), GREY, 0.7
            )
