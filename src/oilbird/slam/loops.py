"""Loop closure. A false loop is far worse than a missed one, so each must pass four tests.

It lies within the drift that odometry could have gathered; it registers sharply; no other place fits
as well; and a second loop nearby says the same.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from oilbird.geometry import Array, se3
from oilbird.protocols import Drift
from oilbird.slam.graph import Edge
from oilbird.slam.recognition import Places, Sighting, are_close, has_rival


@dataclass(frozen=True, eq=False)
class Loop:
    edge: Edge
    """From the earlier submap to the later."""
    evidence: dict[str, float]


REACH = 2.0  # submap lengths between two submaps that still overlap well
MIN_LOOP = 6  # submaps; nearer ones are the odometry's business
DETOUR = 2.0  # the path between the ends of a camera's loop, over their distance
WITNESS_WITHIN = 4  # submaps
AGREE_SHARE, AGREE_RAD = 0.05, 0.03  # of a submap length
BASE_SLACK_SHARE, BASE_SLACK_RAD = 0.2, 0.1
SLACK_RAD_PER_LENGTH = 0.075
SURE_SHARE = 0.1  # with less slack than this, the expected pose is a good enough guess
TWIN_SIMILARITY = 0.6
REPEATS_WITHIN = 20  # submap lengths of a twin, where only a tight gate can tell places apart


class LoopCloser:
    def __init__(self, places: Places, drift: Drift) -> None:
        self._places, self._drift, self._length = places, drift, drift.submap_length
        self._slack = np.zeros(0)  # how far each node may truly be from where the newest one expects it
        self._gathered = np.zeros(0)  # the odometry's slack from the first node to each
        self._links: list[tuple[int, int, float]] = []
        self._repetitive: list[int] = []
        self._unconfirmed: list[Loop] = []
        self._last_accepted: Loop | None = None

    def add(self, poses: Array, slack_m: float) -> list[Loop]:
        """Look for loops to the newest place. `slack_m` bounds the odometry's error since the one before."""
        newest = len(poses) - 1
        self._length = self._drift.at(self._places.submaps[newest]).submap_length
        self._slack = np.append(self._slack + slack_m, 0.0)
        self._gathered = np.append(self._gathered, self._gathered[-1:].sum() + slack_m)
        if newest:
            self._links.append((newest - 1, newest, slack_m))
        sighting = self._find(newest, poses)
        if sighting is None:
            return []
        loop = self._loop(sighting, newest, poses)

        def agrees(earlier: Loop) -> bool:
            return edges_agree(earlier.edge, loop.edge, poses, self._length)

        self._unconfirmed = [old for old in self._unconfirmed if newest - old.edge.second <= WITNESS_WITHIN]
        witnesses = [old for old in self._unconfirmed if agrees(old)]
        last = self._last_accepted
        continues = last and newest - last.edge.second <= WITNESS_WITHIN and agrees(last)
        if not (witnesses or continues):
            self._unconfirmed.append(loop)
            return []
        self._unconfirmed, self._last_accepted = [], loop
        self._shorten_paths([*witnesses, loop])
        return [*witnesses, loop]

    def _find(self, newest: int, poses: Array) -> Sighting | None:
        places, source, expected = self._places, self._places.submaps[newest], poses[newest]
        old = np.arange(max(newest - MIN_LOOP, 0))
        distances = np.linalg.norm(poses[old, :3, 3] - expected[:3, 3], axis=1)
        in_gate = distances <= REACH * self._length + self._slack[old]
        self._look_for_twin(old[~in_gate], poses)
        if self._drift.scene_depth:  # a camera sees far down a straight road, but that is no loop
            in_gate &= self._gathered[-1] - self._gathered[old] > DETOUR * self._drift.worst_share * distances
        if not in_gate.any():
            return None
        nearest = int(distances.argmin())
        if distances[nearest] <= REACH * self._length and self._slack[nearest] < SURE_SHARE * self._length:
            match = places.target(nearest).refine(source, np.linalg.solve(poses[nearest], expected))
            sightings = [Sighting(nearest, match, poses[nearest] @ match.T_target_source)] if match else []
        else:
            nodes, _ = places.index.search(places.index.descriptors[newest], 2, old[in_gate])
            sightings = places.sightings(source, nodes, poses)
        if not (sightings and self._within_drift(sightings[0], expected)):
            return None
        best = sightings[0]
        if self._slack[best.node] > self._length and self._is_ambiguous(best, sightings[1:], poses):
            return None
        return best

    def _within_drift(self, sighting: Sighting, expected: Array) -> bool:
        slack = self._slack[sighting.node]
        slack_rad = BASE_SLACK_RAD + SLACK_RAD_PER_LENGTH * slack / self._length
        return are_close(
            expected, sighting.T_world_source, BASE_SLACK_SHARE * self._length + slack, slack_rad
        )

    def _look_for_twin(self, out_of_reach: Array, poses: Array) -> None:
        """A match to a place that this cannot be shows that the scenery repeats hereabouts."""
        places, newest = self._places, len(poses) - 1
        similarities = (places.index.descriptors @ places.index.descriptors[newest])[out_of_reach]
        if similarities.max(initial=0) > TWIN_SIMILARITY:
            for twin in places.sightings(
                places.submaps[newest], [out_of_reach[similarities.argmax()]], poses
            ):
                if not self._within_drift(twin, poses[newest]):
                    self._repetitive += [twin.node, newest]

    def _is_ambiguous(self, best: Sighting, others: list[Sighting], poses: Array) -> bool:
        places, newest = self._places, len(poses) - 1
        apart = np.linalg.norm(poses[:, None, :3, 3] - poses[[best.node, newest], :3, 3], axis=2).min(axis=1)
        if (apart[self._repetitive] < REPEATS_WITHIN * self._length).any():
            return True
        elsewhere = np.flatnonzero(apart > 2 * REACH * self._length)
        rivals, _ = places.index.search(places.index.descriptors[newest], 2, elsewhere)
        return has_rival(best, others + places.sightings(places.submaps[newest], rivals, poses))

    def _loop(self, sighting: Sighting, newest: int, poses: Array) -> Loop:
        match, descriptors = sighting.registration, self._places.index.descriptors
        metres, radians = se3.size(np.linalg.solve(poses[newest], sighting.T_world_source))
        evidence = {
            "similarity": float(descriptors[sighting.node] @ descriptors[newest]),
            "correction_m": float(metres),
            "correction_deg": float(np.degrees(radians)),
        }
        return Loop(
            Edge(sighting.node, newest, match.T_target_source, match.covariance), evidence | match.evidence
        )

    def _shorten_paths(self, loops: list[Loop]) -> None:
        self._links += [(loop.edge.first, loop.edge.second, 1e-3) for loop in loops]
        first, second, slack = np.array(self._links).T
        count = len(self._slack)
        links = coo_array((slack + 1e-9, (first.astype(np.int32), second.astype(np.int32))), (count, count))
        self._slack = dijkstra(links, directed=False, indices=count - 1)


def edges_agree(a: Edge, b: Edge, poses: Array, submap_length: float) -> bool:
    """Whether a loop and a slightly later one close the same gap, given the paths between their ends."""
    by_a = poses[a.first] @ a.T_first_second @ np.linalg.solve(poses[a.second], poses[b.second])
    tolerance = AGREE_SHARE * submap_length * np.sqrt(b.second - a.second)
    return are_close(by_a, poses[b.first] @ b.T_first_second, tolerance, AGREE_RAD)
