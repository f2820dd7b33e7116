"""Find the truth for a job: frame numbers, a list of pairs, files of poses, or a recording's own."""

from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats import Recording
from oilbird.formats.place_files import read_pairs
from oilbird.formats.trajectories import local_trajectory, read_gnss, read_trajectory
from oilbird.geometry import Array, Trajectory
from oilbird.metrics.places_truth import PairTruth, PoseTruth, Truth
from oilbird.sensors import GnssTrack
from oilbird.workflows.places_config import PlacesConfig

NEAREST_POSE_S = 1.0


def find_truth(
    config: PlacesConfig, counts: list[int], recordings: list[Recording | None], notes: list[str]
) -> Truth | None:
    """`counts` and `recordings` are of the database and the queries, or of the one set that is both."""
    size, queries = counts[0], counts[-1]
    if config.pairs or config.tolerance is not None:
        config.refuse_unused("the truth is in frame numbers", "radius", "angle")
    if config.pairs:
        pairs = read_pairs(config.pairs, queries, size)
        if len(counts) == 1:  # the later frame is the query
            pairs = np.unique(np.sort(pairs)[:, ::-1], axis=0)
        return PairTruth(pairs=pairs, tolerance=config.tolerance or 0, ignore=config.ignore)
    if config.tolerance is not None and len(counts) == 1:
        notes.append(
            "Nothing was scored, as frame numbers cannot say where one set revisits itself. Give --pairs or "
            "--poses, or --similarity if the input is a similarity matrix."
        )
        return None
    if config.tolerance is not None:
        if size != queries:
            notes.append(f"Query n is taken to show frame n, though there are {queries} and {size} of them.")
        return Truth(tolerance=config.tolerance, ignore=config.ignore)

    if config.poses and len(config.poses) != len(counts):
        raise InputError("give --poses once for the database, and once more for the queries if there are any")
    tracks = _stated(config.poses) if config.poses else _recorded([r for r in recordings if r], len(counts))
    if not tracks:
        config.refuse_unused("there is no truth without --poses", "radius", "angle", "ignore")
        return None
    if config.angle and not all(track.oriented for track in tracks):
        raise InputError("--angle needs poses with orientations, and these have only positions; drop it")
    poses = [_per_frame(*item, config) for item in zip(tracks, counts, recordings, strict=True)]
    return PoseTruth(
        tolerance=config.radius,
        ignore=config.ignore,
        T_world_database=poses[0],
        T_world_query=poses[-1],
        angle_deg=config.angle,
        driven_m=_driven(poses[0][:, :3, 3], config.radius / 5) if len(poses) == 1 else None,
    )


def _stated(files: list[Path]) -> list[Trajectory]:
    try:
        return _about_one_origin([read_gnss(file) for file in files])
    except InputError:
        return [read_trajectory(file) for file in files]


def _recorded(recordings: list[Recording], needed: int) -> list[Trajectory]:
    """Two references that start at the origin are each in a frame of their own, and cannot be compared."""
    references = [track for recording in recordings if (track := recording.reference())]
    if len(references) == needed and (needed == 1 or all(track.positions[0].any() for track in references)):
        return references
    fixes = [gnss for recording in recordings if (gnss := recording.gnss())]
    return _about_one_origin(fixes) if len(fixes) == needed else []


def _about_one_origin(tracks: list[GnssTrack]) -> list[Trajectory]:
    fixes = np.vstack([track.latitude_longitude_altitude for track in tracks])
    joined = local_trajectory(GnssTrack(np.arange(len(fixes)), fixes)).T_world_body
    parts = np.split(joined, np.cumsum([len(track.times_ns) for track in tracks])[:-1])
    return [
        Trajectory(track.times_ns, part, oriented=False) for track, part in zip(tracks, parts, strict=True)
    ]


def _per_frame(track: Trajectory, count: int, recording: Recording | None, config: PlacesConfig) -> Array:
    """By time for a recording, and otherwise by row."""
    if recording and track.timed:
        times = recording.scan_times_ns
        rows = np.interp(times, track.times_ns, np.arange(len(track))).round().astype(int)
        near = abs(track.times_ns[rows] - times) <= NEAREST_POSE_S * 1e9
        return np.where(near[:, None, None], track.T_world_body[rows], np.nan)
    poses = track.T_world_body[config.jump :][: config.n_scans]
    if len(poses) != count:
        raise InputError(f"--poses has {len(poses)} poses for {count} frames; give one row for each frame")
    return poses


def _driven(positions: Array, step_m: float) -> Array:
    """Counted in long steps, so that the wander of a parked receiver adds nothing."""
    driven, anchor, total = np.zeros(len(positions)), None, 0.0
    for frame in np.flatnonzero(np.isfinite(positions).all(axis=1)):
        anchor = positions[frame] if anchor is None else anchor
        if (moved := float(np.linalg.norm(positions[frame] - anchor))) >= step_m:
            anchor, total = positions[frame], total + moved
        driven[frame] = total
    return driven
