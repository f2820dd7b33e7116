"""Recognise a place: retrieve by descriptor, register, and refuse if a second place fits as well."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oilbird.geometry import Array, se3
from oilbird.places.index import Index
from oilbird.protocols import PlaceDescriber, Registrar, Registration, Submap

RIVAL_QUALITY = 0.7
MOST_EXACT = 20_000  # places; an exact search of more takes over a millisecond
SAME_POSE_M, SAME_POSE_RAD = 3.0, 0.1


class Sighting(NamedTuple):
    node: int
    registration: Registration
    T_world_source: Array


class Places:
    """The submaps of a map, searchable."""

    def __init__(self, describer: PlaceDescriber, registrar: Registrar, expected: int = 0) -> None:
        self.submaps: list[Submap] = []
        self.index = Index(approximate=expected > MOST_EXACT)
        self.describer = describer
        self.target = lru_cache(maxsize=4)(lambda node: registrar.prepare(self.submaps[node]))

    def extend(self, submaps: Sequence[Submap], descriptors: Array) -> None:
        self.submaps += submaps
        self.index.add(descriptors)

    def sightings(self, source: Submap, nodes: Iterable[int], poses: Array) -> list[Sighting]:
        """The nodes that `source` registers to from any heading, best first."""
        found = ((int(node), self.target(node).locate(source)) for node in nodes)
        sightings = [
            Sighting(node, match, poses[node] @ match.T_target_source) for node, match in found if match
        ]
        return sorted(sightings, key=lambda sighting: -sighting.registration.quality)

    def recognise(
        self, source: Submap, poses: Array, tries: int, among: Array | None = None
    ) -> Sighting | None:
        nodes, _ = self.index.search(self.describer.describe(source), tries, among)
        sightings = self.sightings(source, nodes, poses)
        return sightings[0] if sightings and not has_rival(sightings[0], sightings[1:]) else None


def has_rival(best: Sighting, others: Iterable[Sighting]) -> bool:
    metres = SAME_POSE_M * best.registration.unit
    return any(
        other.registration.quality > RIVAL_QUALITY * best.registration.quality
        and not are_close(other.T_world_source, best.T_world_source, metres, SAME_POSE_RAD)
        for other in others
    )


def are_close(a: Array, b: Array, metres: float, radians: float) -> bool:
    distance, angle = se3.size(np.linalg.solve(a, b))
    return bool(distance <= metres and angle <= radians)
