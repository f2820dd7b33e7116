"""Monocular odometry: images in, poses of the camera and submaps out, in an arbitrary unit of length."""

from bisect import bisect_left
from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.estimate import Estimate, Status, skipped
from oilbird.geometry import Array, se3
from oilbird.odometry.visual.exposure import Exposure
from oilbird.odometry.visual.lens import Lens
from oilbird.odometry.visual.local_map import LocalMap
from oilbird.odometry.visual.recognition import DRIFT, LandmarkRegistrar, VladDescriber
from oilbird.odometry.visual.resection import MIN_MATCHES
from oilbird.odometry.visual.settings import VisualSettings
from oilbird.odometry.visual.tracker import Tracker
from oilbird.protocols import FeatureExtractor, Group, PlaceDescriber, Registrar, Submap
from oilbird.sensors import Camera, Image, ImuSample, Measurement, UnreadableScan

MOST_PIXELS = 700_000  # larger images are shrunk by a whole factor
SUBMAP_OVERLAP = 0.5  # a keyframe becomes a submap once it shares less than this with the last one
MAX_GAP_NS = 300_000_000


class Instant(NamedTuple):
    pose: Array
    points: int
    segment: int


class VisualFrontEnd:
    kind = "camera"
    group: Group = "Sim3"
    drift = DRIFT

    def __init__(self, camera: Camera, extractor: FeatureExtractor, settings: VisualSettings) -> None:
        self._camera, self._extractor = camera, extractor
        self._shrink = int(np.ceil(np.sqrt(camera.width * camera.height / MOST_PIXELS)))
        lens = Lens(camera, self._shrink)
        self.describer: PlaceDescriber = VladDescriber(extractor)
        self.registrar: Registrar = LandmarkRegistrar(lens.pixel_rad)
        self._exposure, self._tracker = Exposure(), Tracker(lens, extractor, settings)
        self._times_ns: list[int] = []
        self._latest: Estimate | None = None
        self._submaps: list[Submap] = []
        self._last_submap: tuple[LocalMap | None, Array] = None, np.empty(0, int)

    def add(self, measurement: Measurement) -> Estimate | None:
        match measurement:
            case ImuSample():
                return None
            case UnreadableScan():
                return skipped(measurement.time_ns, self._latest)
            case Image():
                return self._add_image(measurement)
        raise InputError(f"a camera's odometry cannot use a {type(measurement).__name__}")

    def _add_image(self, image: Image) -> Estimate:
        if self._times_ns and image.time_ns <= self._times_ns[-1]:
            return skipped(image.time_ns, self._latest)
        picture = self._exposure(self._grey(image.pixels))
        self._times_ns.append(image.time_ns)
        self._tracker.add((image.time_ns - self._times_ns[0]) / 1e9, picture)
        self._collect_submaps()
        estimate, frames = self._estimate(len(self._times_ns) - 1), self._tracker.frames
        if self._latest:  # only the step counts, so that adjusting the past makes no jump
            pose = self._latest.T_odom_body @ np.linalg.solve(frames[-2].pose, frames[-1].pose)
            estimate = replace(estimate, T_odom_body=pose, T_world_body=pose)
        self._latest = estimate
        return estimate

    def take_submaps(self) -> list[Submap]:
        if self._tracker.busy:  # a loop's work can wait for the next frame
            return []
        submaps, self._submaps = self._submaps, []
        return submaps

    def view(self, wide: bool) -> Submap | None:
        tracker = self._tracker
        ids, number = tracker.tracks.ids, len(tracker.frames) - 1
        return _submap(number, tracker.frames[-1].pose, ids, tracker.map.descriptors[ids], tracker.map)

    def finish(self) -> None:
        self._tracker.finish()
        self._collect_submaps()

    def history(self) -> list[Estimate]:
        return [self._estimate(number) for number in range(len(self._times_ns))]

    def findings(self) -> dict[str, Any]:
        counts = {
            "features": self._extractor.name,
            "keyframes": self._tracker.keyframe_count,
            "segments": self._tracker.segments,
            "relocalizations": self._tracker.relocalizations,
        }
        return {"scale": "arbitrary", "camera": counts}

    def at(self, time_ns: int) -> Instant | None:
        """Between two tracked frames, or at most one interval after the last."""
        after = min(max(bisect_left(self._times_ns, time_ns), 1), len(self._times_ns) - 1)
        if after < 1:
            return None
        (a, b), (start_ns, end_ns) = (
            self._tracker.frames[after - 1 : after + 1],
            self._times_ns[after - 1 : after + 1],
        )
        share = (time_ns - start_ns) / (end_ns - start_ns)
        if not (
            a.status is b.status is Status.TRACKED and 0 <= share <= 2 and end_ns - start_ns < MAX_GAP_NS
        ):
            return None
        pose = a.pose @ se3.from_vector(share * se3.as_vector(np.linalg.solve(a.pose, b.pose)))
        return Instant(pose, min(a.points, b.points), b.segment)

    def _estimate(self, number: int) -> Estimate:
        """Of one frame in the history, as it is known now."""
        frame, before = self._tracker.frames[number], self._tracker.frames[max(number - 1, 0)]
        pose, velocity = frame.pose, np.zeros(6)
        if number and Status.LOST not in (frame.status, before.status):
            velocity = se3.as_vector(np.linalg.solve(before.pose, pose))[:6] / (frame.time_s - before.time_s)
        return Estimate(
            self._times_ns[number], frame.status, pose, pose, velocity, frame.covariance, frame.points
        )

    def _grey(self, pixels: Array) -> Array:
        size, shrink = (self._camera.height, self._camera.width), self._shrink
        if pixels.dtype != np.uint8 or pixels.shape not in (size, (*size, 3)):
            raise InputError(
                f"an image is {pixels.dtype} of shape {pixels.shape}, but the camera's calibration is for "
                f"uint8 of shape {size}, grey or with 3 colours"
            )
        grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if pixels.ndim == 3 else pixels
        rows, columns = size[0] // shrink, size[1] // shrink
        return cv2.resize(
            grey[: rows * shrink, : columns * shrink], (columns, rows), interpolation=cv2.INTER_AREA
        )

    def _collect_submaps(self) -> None:
        for keyframe, map_ in self._tracker.settled:
            last_map, last_ids = self._last_submap
            if map_ is last_map and np.isin(last_ids, keyframe.ids).mean() > SUBMAP_OVERLAP:
                continue
            if submap := _submap(keyframe.frame, keyframe.pose, keyframe.ids, keyframe.descriptors, map_):
                self._submaps.append(submap)
                keyframe.points = submap.points
                self._last_submap = map_, keyframe.ids[map_.measured(keyframe.ids)]
        self._tracker.settled.clear()


def _submap(frame: int, pose: Array, ids: Array, descriptors: Array, map_: LocalMap) -> Submap | None:
    measured = map_.measured(ids)
    if measured.sum() < MIN_MATCHES:
        return None
    points = map_.points(ids[measured], pose).astype(np.float32)
    return Submap(frame, points, np.ones(len(points), np.float32), {"descriptors": descriptors[measured]})
