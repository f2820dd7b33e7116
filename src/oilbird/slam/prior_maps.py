"""What a localizer needs from a map, and how a saved map provides it."""

from functools import lru_cache
from typing import Protocol

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array, se3
from oilbird.protocols import FrontEnd, Submap, Target
from oilbird.slam.map import Map
from oilbird.slam.recognition import Places

TRIES = 6
REACH = 4.0  # submap lengths from the nearest submap, beyond which the vehicle is off the map
NEIGHBOURS = 3
NEAR_M = 50.0
HASTE = 2.0  # how much faster than the map's own drive a later one may leave its start


class PriorMap(Protocol):
    def find(self, view: Submap, near: Array | None) -> Array | None:
        """The pose of a view in the map, if exactly one place fits.

        `near` is the x and y of scan 0, to within NEAR_M. The vehicle may have driven on since.
        """

    def around(self, T_world_body: Array) -> tuple[Target, Array] | None:
        """What can be seen from about this pose, and `T_world_target`. None off the map."""


class SavedMap:
    def __init__(self, map_: Map, front: FrontEnd) -> None:
        if (map_.kind, map_.descriptor) != (front.kind, front.describer.name):
            raise InputError(
                f"the map is of a {map_.kind} sensor with the descriptor {map_.descriptor}, but this is "
                f"a {front.kind} sensor with {front.describer.name}; make the map again with this sensor"
            )
        if not map_.submaps:
            raise InputError("the map is empty, as no scan of its drive was tracked")
        self._poses, self._front = map_.T_world_submap, front
        self._places = Places(front.describer, front.registrar, len(map_.submaps))
        self._places.extend(map_.submaps, map_.descriptors)
        self._lengths = np.array([front.drift.at(submap).submap_length for submap in map_.submaps])
        self._lengths *= se3.scale(self._poses) if map_.group == "Sim3" else 1
        self._stride = HASTE * _usual_stride(map_)
        self._neighbourhood = lru_cache(maxsize=2)(self._gather)

    def find(self, view: Submap, near: Array | None) -> Array | None:
        among = None
        if near is not None:
            distances = np.linalg.norm(self._poses[:, :2, 3] - near, axis=1)
            among = np.flatnonzero(distances <= NEAR_M + self._lengths + self._stride * view.scan)
        sighting = self._places.recognise(view, self._poses, TRIES, among)
        return sighting.T_world_source if sighting else None

    def around(self, T_world_body: Array) -> tuple[Target, Array] | None:
        distances = self._distances(T_world_body)
        nearest = int(distances.argmin())
        return (self._neighbourhood(nearest), self._poses[nearest]) if distances[nearest] <= REACH else None

    def _gather(self, node: int) -> Target:
        distances = self._distances(self._poses[node])
        nodes = [k for k in np.argsort(distances)[:NEIGHBOURS] if distances[k] <= REACH / 2]
        parts = [self._places.submaps[k] for k in nodes]
        offsets = np.linalg.solve(self._poses[node], self._poses[nodes])
        points = np.vstack(
            [se3.transform(offset, part.points) for offset, part in zip(offsets, parts, strict=True)]
        )
        weights = np.hstack([part.weights for part in parts]) / len(parts)
        extras = {name: np.concatenate([part.extras[name] for part in parts]) for name in parts[0].extras}
        return self._front.registrar.prepare(
            Submap(parts[0].scan, points.astype(np.float32), weights, extras)
        )

    def _distances(self, pose: Array) -> Array:
        return np.linalg.norm(self._poses[:, :3, 3] - pose[:3, 3], axis=1) / self._lengths


def _usual_stride(map_: Map) -> float:
    """The distance from one scan to the next, which holds for the sensor's rate and in the map's unit."""
    steps = np.linalg.norm(np.diff(map_.T_world_submap[:, :3, 3], axis=0), axis=1)
    scans = np.diff([submap.scan for submap in map_.submaps])
    return float(np.median(steps[scans > 0] / scans[scans > 0])) if (scans > 0).any() else 0.0
