"""SLAM: a front end's odometry, straightened by loops."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from oilbird.errors import InputError
from oilbird.estimate import Estimate, Status, as_trajectory, in_order
from oilbird.geometry import Array, Trajectory, se3
from oilbird.protocols import FrontEnd, Submap
from oilbird.sensors import GnssTrack, Measurement, Rig
from oilbird.slam.front_ends import front_end_for
from oilbird.slam.georeference import Georeference, tie_to_gnss
from oilbird.slam.graph import Edge, LiveGraph, optimise
from oilbird.slam.loops import Loop, LoopCloser
from oilbird.slam.map import Map
from oilbird.slam.recognition import Places
from oilbird.slam.settings import Settings

WORTH_SOLVING = 0.01  # of a submap length; a smaller correction can wait for a larger one


@dataclass(frozen=True, eq=False)
class Solution:
    """The drive so far, with hindsight."""

    estimates: list[Estimate]
    """One per scan given, skipped ones included."""
    map: Map
    loops: list[Loop]
    georeference: Georeference | None


class Outline(NamedTuple):
    """The map as a live caller has it, at no cost. It changes as the drive goes on."""

    submaps: list[Submap]
    T_odom_submap: list[Array]
    T_world_submap: Array
    loops: list[Loop]


class Slam:
    """Feed it measurements in time order. IMU samples may be up to 0.1 s out of order; scans may not."""

    def __init__(self, rig: Rig | FrontEnd, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self._front = front = front_end_for(rig, settings) if isinstance(rig, Rig) else rig
        self._places = Places(front.describer, front.registrar)
        self._graph = LiveGraph(front.group)
        self._closer = LoopCloser(self._places, front.drift) if settings.loops else None
        self._live: list[Estimate] = []
        self._skipped: list[tuple[int, Estimate]] = []
        self._loops: list[Loop] = []
        self._T_odom_submap: list[Array] = []
        self._T_world_odom = np.eye(4)
        self._gnss: GnssTrack | None = None
        self._solution: Solution | None = None
        self._finished = False

    def add(self, measurement: Measurement) -> Estimate | None:
        """The pose at a scan, or None for a measurement that is not one."""
        self._solution, self._finished = None, False
        estimate = self._front.add(measurement)
        if estimate is None:
            return None
        if estimate.status is Status.SKIPPED:
            self._skipped.append((len(self._live), estimate))
        else:
            self._live.append(estimate)
        for submap in self._front.take_submaps():
            self._add_submap(submap)
        return estimate.moved_to(self._T_world_odom @ estimate.T_odom_body)

    def finish(self, gnss: GnssTrack | None = None) -> Solution:
        """End the drive. With a GNSS track, the world frame becomes east, north and up."""
        if not self._finished:
            self._front.finish()
        self._finished = True
        for submap in self._front.take_submaps():
            self._add_submap(submap)
        self._gnss, self._solution = gnss, None
        return self.solution()

    def trajectory(self) -> Trajectory:
        return as_trajectory(self.solution().estimates)

    def map(self) -> Map:
        return self.solution().map

    def view(self) -> Submap | None:
        """What the last scan saw, in the body frame."""
        return self._front.view(wide=False)

    def outline(self) -> Outline:
        return Outline(self._places.submaps, self._T_odom_submap, self._graph.poses, self._loops)

    def findings(self) -> dict[str, Any]:
        """What the front end learned about the sensors and their clocks."""
        georeference, findings = self.solution().georeference, self._front.findings()
        if georeference and georeference.clock_offset_s is None:
            warning = (
                "The drive is too short or steady to check GPS's clock, so it was taken to agree with the "
                "sensor's. Any offset between them shifts the results along the road."
            )
            findings["findings"] = [*findings.get("findings", []), warning]
        return findings

    def solution(self) -> Solution:
        self._solution = self._solution or self._solve()
        return self._solution

    def _add_submap(self, submap: Submap) -> None:
        self._places.extend([submap], self._front.describer.describe(submap))
        T_odom_submap, node = self._live[submap.scan].T_odom_body, len(self._places.submaps) - 1
        self._T_odom_submap.append(T_odom_submap)
        edge, slack_m = self._odometry_edge(self._live, node) if node else (None, 0.0)
        self._graph.add_node(self._T_world_odom @ T_odom_submap, edge)
        if self._closer is None:
            return
        loops = self._closer.add(self._graph.poses, slack_m)
        self._loops += loops
        for loop in loops:
            self._graph.add_loop(loop.edge)
        worth_solving = WORTH_SOLVING * self._front.drift.at(submap).submap_length
        if any(loop.evidence["correction_m"] > worth_solving for loop in loops):
            self._graph.solve()
            self._T_world_odom = self._graph.poses[-1] @ np.linalg.inv(T_odom_submap)

    def _odometry_edge(self, history: list[Estimate], node: int) -> tuple[Edge, float]:
        """From the node before, and a bound on its error in position."""
        submaps = self._places.submaps
        drift = self._front.drift.at(submaps[node])
        stretch = history[submaps[node - 1].scan : submaps[node].scan + 1]
        metres = sum(
            np.linalg.norm(b.T_odom_body[:3, 3] - a.T_odom_body[:3, 3]) for a, b in pairwise(stretch)
        )
        covariance = np.diag(drift.sigmas**2) * max(metres, 0.1 * drift.submap_length)
        # Tracked scans err about the local map, which does not add up. The others each add their own.
        blind = sum((e.covariance for e in stretch[1:] if e.status is not Status.TRACKED), np.zeros((6, 6)))
        covariance[:6, :6] += blind * sum(e.status is not Status.TRACKED for e in stretch[1:])
        if any(estimate.status is Status.LOST for estimate in stretch[1:]):
            covariance[6:, 6:] += 1.0  # a camera that starts again has a new scale
        slack_m = max(drift.worst_share * metres, 3 * np.sqrt(covariance[0, 0] + covariance[1, 1]))
        motion = np.linalg.solve(stretch[0].T_odom_body, stretch[-1].T_odom_body)
        return Edge(node - 1, node, motion, covariance), float(slack_m)

    def _solve(self) -> Solution:
        front, submaps, history = self._front, self._places.submaps, self._front.history()
        in_odom = np.array([estimate.T_odom_body for estimate in history]).reshape(-1, 4, 4)
        anchors = np.array([submap.scan for submap in submaps], int)
        odometry = [self._odometry_edge(history, node)[0] for node in range(1, len(submaps))]
        breaks = np.array([front.group == "Sim3" and e.status is Status.LOST for e in history])

        nodes, in_world, loops, georeference = in_odom[anchors], in_odom, self._loops, None
        if loops:
            start = nodes[0] @ np.linalg.solve(self._graph.poses[0], self._graph.poses)
            nodes, kept = optimise(front.group, start, odometry, [loop.edge for loop in loops])
            loops = [loop for loop, keep in zip(loops, kept, strict=True) if keep]
            in_world = _carry(in_odom, anchors, nodes, breaks)
        edges = [loop.edge for loop in loops]
        if self._gnss:
            if not len(nodes):
                raise InputError("no scan was tracked, so there is nothing to georeference")
            placed = as_trajectory(list(map(Estimate.moved_to, history, in_world)))
            georeference = tie_to_gnss(placed, np.array([history[k].time_ns for k in anchors]), self._gnss)
            nodes, _ = optimise(
                front.group, georeference.T_enu_world @ nodes, odometry, edges, georeference.fixes
            )
            in_world = _carry(in_odom, anchors, nodes, breaks)

        descriptors = self._places.index.descriptors.copy()
        map_ = Map(
            front.kind, front.group, front.describer.name, list(submaps), nodes, descriptors, odometry, edges
        )
        if georeference:
            map_ = replace(map_, fixes=georeference.fixes, origin=georeference.origin)
        estimates = in_order(list(map(Estimate.moved_to, history, in_world)), self._skipped)
        return Solution(estimates, map_, loops, georeference)


def _carry(in_odom: Array, anchors: Array, nodes: Array, breaks: Array) -> Array:
    """Move every scan with the nodes on either side of it, in proportion to the distance driven.

    A camera starts afresh at each break, so a node on the far side of one has no say.
    """
    corrections = nodes @ np.linalg.inv(in_odom[anchors])
    steps = np.linalg.norm(np.diff(in_odom[:, :3, 3], axis=0, prepend=in_odom[:1, :3, 3]), axis=1)
    driven = np.cumsum(steps + 1e-6 + 1e4 * steps.sum() * breaks)
    place = np.interp(driven, driven[anchors], np.arange(len(anchors)))
    before, after = np.floor(place).astype(int), np.ceil(place).astype(int)
    return se3.blend(corrections[before] @ in_odom, corrections[after] @ in_odom, place - before)
