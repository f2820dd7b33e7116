"""Loop closure. A false loop is far worse than a missed one, so each must pass four tests.

It lies within the drift that odometry could have gathered; it registers sharply; no other place fits
as well; and a second loop nearby says the same.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from oilbird.geometry import Array, se3
from oilbird.slam.graph import Edge
from oilbird.slam.recognition import Places, Sighting, are_close, has_rival


@dataclass(frozen=True, eq=False)
class Loop:
    edge: Edge
    """From the earlier submap to the later."""
    evidence: dict[str, float]


REACH = 2.0  # submap lengths between two submaps that still overlap well
MIN_LOOP = 6  # submaps; nearer ones are the odometry's business
WITNESS_WITHIN = 4  # submaps
AGREE_SHARE, AGREE_RAD = 0.05, 0.03  # of a submap length
BASE_SLACK_SHARE, BASE_SLACK_RAD = 0.2, 0.1
SLACK_RAD_PER_LENGTH = 0.075


class LoopCloser:
    def __init__(self, places: Places, submap_length: float) -> None:
        self._places, self._length = places, submap_length
        self._slack = np.zeros(0)  # how far each node may truly be from where the newest one expects it
        self._links: list[tuple[int, int, float]] = []
        self._unconfirmed: list[Loop] = []
        self._last_accepted: Loop | None = None

    def add(self, poses: Array, slack_m: float) -> list[Loop]:
        """Look for loops to the newest place. `slack_m` bounds the odometry's error since the one before."""
        newest = len(poses) - 1
        self._slack = np.append(self._slack + slack_m, 0.0)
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
        gated = old[distances <= REACH * self._length + self._slack[old]]
        if not len(gated):
            return None
        nearest, base_slack = int(distances.argmin()), BASE_SLACK_SHARE * self._length
        if distances[nearest] <= REACH * self._length and self._slack[nearest] < base_slack / 2:
            match = places.target(nearest).refine(source, np.linalg.solve(poses[nearest], expected))
            sightings = [Sighting(nearest, match, poses[nearest] @ match.T_target_source)] if match else []
        else:
            descriptor = places.index.descriptors[newest]
            sightings = places.sightings(source, places.index.search(descriptor, 2, gated)[0], poses)
        if not sightings:
            return None

        best, slack = sightings[0], self._slack[sightings[0].node]
        slack_rad = BASE_SLACK_RAD + SLACK_RAD_PER_LENGTH * slack / self._length
        if not are_close(expected, best.T_world_source, base_slack + slack, slack_rad):
            return None
        if slack > self._length / 2 and self._is_aliased(best, sightings[1:], poses):
            return None
        return best

    def _is_aliased(self, best: Sighting, others: list[Sighting], poses: Array) -> bool:
        """Whether the scene repeats. A twin anywhere shows that, even one that the drift rules out."""
        places, newest = self._places, len(poses) - 1
        apart = np.linalg.norm(poses[:, None, :3, 3] - poses[[best.node, newest], :3, 3], axis=2).min(axis=1)
        elsewhere = np.flatnonzero(apart > 2 * REACH * self._length)
        twins, _ = places.index.search(places.index.descriptors[newest], 2, elsewhere)
        return has_rival(best, others + places.sightings(places.submaps[newest], twins, poses))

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
