"""What scene flow learns from: runs of consecutive scans of one radar."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.interpolate import interp1d
from scipy.spatial.transform import Rotation

from oilbird.estimate import Status
from oilbird.formats.flow_pairs import ScanPair
from oilbird.geometry import Array, Trajectory
from oilbird.metrics.association import GAP_PERIODS, period, spanned
from oilbird.models.flow_geometry import as_rows, thinned
from oilbird.models.flow_inference import comparable
from oilbird.odometry.doppler.front_end import DopplerFrontEnd, usable_columns
from oilbird.sensors import PointScan
from oilbird.slam.front_ends import front_end_for
from oilbird.slam.settings import Settings
from oilbird.training.tracks import Source

KEPT_POINTS = 700  # of each scan of a drive


class Pair(NamedTuple):
    """At a car's scale."""

    first: Array
    second: Array
    dt_s: float
    T_second_first: Array | None
    """By odometry, where there is any."""
    flow: Array | None = None
    """Labels, which are never trained on."""
    time_ns: int = 0


Clip = list[Pair]
"""Each pair starts with the scan that the one before ends with."""


def clips_of_pairs(pairs: Iterable[ScanPair]) -> list[Clip]:
    def converted(pair: ScanPair) -> Pair:
        first, second = (as_rows(scan.points, scan.doppler, scan.strength_db, 1.0) for scan in pair[:2])
        pose = None if pair.T_first_second is None else np.linalg.pinv(pair.T_first_second)
        return Pair(first, second, (pair.second.time_ns - pair.first.time_ns) / 1e9, pose, pair.flow)

    return _chained(map(converted, pairs))


def clips_of_drive(
    source: Source,
    settings: Settings,
    scale: float,
    reference: Trajectory | None = None,
    on_scan: Callable[[], None] = lambda: None,
) -> list[Clip]:
    """Poses are the Doppler front end's, where it tracked, unless a `reference` is given."""
    front, scans = front_end_for(source.rig, settings), []
    assert isinstance(front, DopplerFrontEnd)
    for measurement in source:
        if (estimate := front.add(measurement)) is None:
            continue
        on_scan()
        front.take_submaps()
        if isinstance(measurement, PointScan) and estimate.status is not Status.SKIPPED:
            rows = as_rows(*usable_columns(measurement)[0], scale)
            scans.append((measurement.radar, measurement.time_ns, thinned(rows, KEPT_POINTS)))
    front.finish()
    poses = [each.T_odom_body if each.status is Status.TRACKED else None for each in front.history()]
    if reference and scans:
        poses = _poses_at(reference, np.array([time_ns for _, time_ns, _ in scans]))

    by_radar, radars = defaultdict(list), source.rig.radars
    for (name, time_ns, rows), pose in zip(scans, poses, strict=True):
        name = name if name in radars else next(iter(radars))
        rows[:, 3] *= front.doppler_sign(name)
        if pose is not None:
            pose = pose @ radars[name].T_body_sensor
            pose[:3, 3] /= scale
        by_radar[name].append((time_ns, rows, pose))
    return _chained(
        Pair(first, second, (end - start) / 1e9, _step(before, after), time_ns=start)
        for each in by_radar.values()
        for (start, first, before), (end, second, after) in pairwise(each)
    )


def where(clips: Sequence[Clip], keep: Callable[[Pair], bool]) -> list[Clip]:
    return _chained(pair for clip in clips for pair in clip if keep(pair))


def _chained(pairs: Iterable[Pair]) -> list[Clip]:
    clips: list[Clip] = []
    for pair in pairs:
        if comparable(pair.first, pair.second, pair.dt_s):
            if not (clips and np.array_equal(clips[-1][-1].second, pair.first)):
                clips.append([])
            clips[-1].append(pair)
    return clips


def _step(T_world_first: Array | None, T_world_second: Array | None) -> Array | None:
    if T_world_first is None or T_world_second is None:
        return None
    return np.linalg.solve(T_world_second, T_world_first)


def _poses_at(reference: Trajectory, times_ns: Array) -> list[Array | None]:
    known = reference.times_ns
    covered = spanned(known, times_ns, GAP_PERIODS * period(known))
    poses = interp1d(known - known[0], reference.T_world_body, axis=0)(
        (times_ns - known[0]).clip(0, known[-1] - known[0])
    )
    poses[:, :3, :3] = Rotation.from_matrix(poses[:, :3, :3]).as_matrix()
    return [pose if inside else None for pose, inside in zip(poses, covered, strict=True)]
