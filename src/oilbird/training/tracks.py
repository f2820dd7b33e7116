"""Training data without labels: what the front end saw of each scan, and where SLAM put it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial import KDTree

from oilbird.errors import InputError
from oilbird.estimate import Status
from oilbird.geometry import Array, Trajectory, se2
from oilbird.metrics.association import GAP_PERIODS, period, spanned
from oilbird.models.layers import cloud_of, submap_of
from oilbird.models.mask import patches
from oilbird.odometry.planar.registrar import PlanarRegistrar
from oilbird.odometry.spinning.front_end import SpinningFrontEnd
from oilbird.places.spectrum import SpectrumDescriber
from oilbird.sensors import Measurement, PolarScan, Rig, SpinningRadar
from oilbird.slam.front_ends import front_end_for
from oilbird.slam.settings import Settings
from oilbird.slam.system import Slam
from oilbird.weighing import Echoes

MIN_STEP_M = 0.8  # a standing vehicle would fill the data with one place
HELD_OUT = 0.2  # of each drive's length
BUFFER_M = 25.0
MIN_FRAMES = 10
PROBE_EVERY = 5


class Source(Protocol):
    """A recording, or a simulated drive."""

    @property
    def rig(self) -> Rig: ...

    def __iter__(self) -> Iterator[Measurement]: ...

    def reference(self) -> Trajectory | None: ...


class Sweep(NamedTuple):
    """One row for each return of a spinning scan."""

    measured: Array
    """The cloud that a weigher is given."""
    patches: Array
    undistorted: Array
    """(N, 2) in the body frame."""


class Frame(NamedTuple):
    scan: int
    time_ns: int
    single: Array
    wide: Array
    """These two clouds are in the body frame: the scan alone, and with the few before it."""
    sweep: Sweep | None = None
    lidar: Array | None = None


@dataclass(frozen=True, eq=False)
class Track:
    source: Source
    frames: list[Frame]
    poses: Array
    """(frames, 3) x, y and heading."""

    def __len__(self) -> int:
        return len(self.frames)

    def where(self, chosen: Array) -> "Track":
        return Track(self.source, [self.frames[k] for k in np.flatnonzero(chosen)], self.poses[chosen])

    def near(self, frame: int, radius_m: float) -> list[int]:
        return self._tree.query_ball_point(self.poses[frame, :2], radius_m, return_sorted=True)

    def distances_to(self, positions: Array) -> Array:
        return self._tree.query(positions[:, :2])[0]

    @cached_property
    def driven_m(self) -> Array:
        """Up to each frame. A jump to another stretch counts as little."""
        steps = np.hypot(*np.diff(self.poses[:, :2], axis=0, prepend=self.poses[:1, :2]).T)
        return np.cumsum(np.where(steps < BUFFER_M, steps, 0))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.poses[:, :2])


def follow(
    source: Source,
    settings: Settings,
    *,
    reference: Trajectory | None = None,
    sweeps: bool = False,
    on_scan: Callable[[], None] = lambda: None,
) -> Track:
    """Run SLAM, and keep the tracked scans. A `reference` replaces SLAM's poses."""
    front, radar = front_end_for(source.rig, settings), next(iter(source.rig.radars.values()))
    witness = _Witness()
    if sweeps:
        front = SpinningFrontEnd(
            source.rig if settings.imu else replace(source.rig, imu=None), settings.spinning, witness
        )
    slam, frames, scan, last = Slam(front, settings), [], -1, np.full(3, np.inf)
    for measurement in source:
        witness.seen.clear()
        if (estimate := slam.add(measurement)) is None:
            continue
        scan += 1
        on_scan()
        position = estimate.T_odom_body[:3, 3]
        if estimate.status is not Status.TRACKED or np.linalg.norm(position - last) < MIN_STEP_M:
            continue
        if (single := front.view(wide=False)) and (wide := front.view(wide=True)):
            sweep = None
            if sweeps and isinstance(front, SpinningFrontEnd) and isinstance(radar, SpinningRadar):
                raw, echoes = witness.seen[0]
                measured = np.column_stack([echoes.points, echoes.weights]).astype(np.float32)
                sweep = Sweep(
                    measured,
                    patches(raw, echoes, radar.metres_per_bin),
                    np.array(front.undistorted(), np.float32),
                )
            frames.append(Frame(scan, estimate.time_ns, cloud_of(single), cloud_of(wide), sweep))
            last = position
    estimates = slam.finish().estimates
    poses = se2.from_matrix(
        np.array([estimates[frame.scan].T_world_body for frame in frames]).reshape(-1, 4, 4)
    )
    track = Track(source, frames, poses)
    return _on_reference(track, reference) if reference and frames else track


def split(tracks: Sequence[Track]) -> tuple[list[Track], list[Track]]:
    """For training and for validation. No pass over the held-out road, in any recording, is trained on."""
    ends = [
        track.where(track.driven_m > (1 - HELD_OUT) * track.driven_m[-1]) for track in tracks if len(track)
    ]
    held = [end for end in ends if len(end) >= MIN_FRAMES]
    training = []
    for track, end in zip(filter(len, tracks), ends, strict=True):
        others = [other for other in held if other is not end]
        clear = end.distances_to(track.poses) > BUFFER_M if end in held else np.ones(len(track), bool)
        if others and (shared := _on_the_same_road(track, others)).any():
            clear &= track.where(shared).distances_to(track.poses) > BUFFER_M
        if clear.sum() >= MIN_FRAMES:
            training.append(track.where(clear))
    if not (training and held):
        raise InputError(
            f"only {sum(map(len, tracks))} scans were tracked while moving, which leaves too little road to "
            "train on and to validate on; give a longer drive, of 200 m or more"
        )
    return training, held


def pick(tracks: Sequence[Track], rng: np.random.Generator) -> tuple[int, int]:
    """The numbers of a track and of one of its frames, with every frame as likely."""
    counts = np.array([len(track) for track in tracks])
    number = rng.choice(len(tracks), p=counts / counts.sum())
    return int(number), int(rng.integers(counts[number]))


def seen_from(pose: Array, cloud: Array) -> Array:
    """The cloud in the frame of a pose that is given in its own."""
    return np.column_stack([se2.transform(se2.inverse(pose), cloud[:, :2]), cloud[:, 2]]).astype(np.float32)


def weathered(cloud: Array, rng: np.random.Generator) -> Array:
    """The cloud on a worse day: with distant returns lost, and clutter scattered round the sensor."""
    ranges = np.hypot(cloud[:, 0], cloud[:, 1])
    if not len(cloud) or rng.random() < 0.4:
        return cloud
    reach = np.quantile(ranges, 0.9)
    kept = cloud[rng.random(len(cloud)) < np.exp(-rng.uniform(0, 1) * ranges / reach)]
    clutter = cloud[rng.integers(len(cloud), size=int(rng.uniform(0, 0.4) * len(cloud)))]
    bearings = rng.uniform(-np.pi, np.pi, len(clutter))
    clutter[:, :2] = rng.rayleigh(rng.uniform(0.08, 0.25) * reach, (len(clutter), 1)) * np.column_stack(
        [np.cos(bearings), np.sin(bearings)]
    )
    clutter[:, 2] *= rng.uniform(0.4, 1)
    return np.vstack([kept, clutter])


class _Witness:
    """A weigher that only watches."""

    def __init__(self) -> None:
        self.seen: list[tuple[PolarScan, Echoes]] = []

    def weigh(self, scan: PolarScan, echoes: Echoes) -> Array:
        self.seen.append((scan, echoes))
        return np.maximum(echoes.weights, 1e-12)


def _on_reference(track: Track, reference: Trajectory) -> Track:
    times, known = np.array([frame.time_ns for frame in track.frames]), reference.times_ns
    planar = se2.from_matrix(reference.T_world_body)
    planar[:, 2] = np.unwrap(planar[:, 2])
    poses = np.column_stack([np.interp(times - known[0], known - known[0], column) for column in planar.T])
    return replace(track, poses=poses).where(spanned(known, times, GAP_PERIODS * period(known)))


def _on_the_same_road(track: Track, others: Sequence[Track]) -> Array:
    """Recordings share no frame, so this takes place recognition."""
    describer, registrar = SpectrumDescriber(), PlanarRegistrar()
    places = [submap_of(frame.wide) for other in others for frame in other.frames[::PROBE_EVERY]]
    descriptors, shared = (
        np.array([describer.describe(place) for place in places]),
        np.zeros(len(track), bool),
    )
    for number in range(0, len(track), PROBE_EVERY):
        view = submap_of(track.frames[number].wide)
        match = registrar.prepare(places[(descriptors @ describer.describe(view)).argmax()]).locate(view)
        shared[number] = match is not None and np.linalg.norm(match.T_target_source[:2, 3]) < BUFFER_M
    return shared
