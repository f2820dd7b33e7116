"""Tracking and local mapping, after ORB-SLAM (Mur-Artal et al., 2015), with features on keyframes only."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from oilbird.estimate import Status
from oilbird.geometry import Array, se3
from oilbird.odometry.visual import tracks as tracking
from oilbird.odometry.visual import two_view
from oilbird.odometry.visual.adjustment import NEARNESS, ROBUST_SIGMAS, locate, rays
from oilbird.odometry.visual.exposure import Picture
from oilbird.odometry.visual.lens import Lens, corrected
from oilbird.odometry.visual.local_map import OUTLIER_SIGMAS, Keyframe, LocalMap
from oilbird.odometry.visual.matching import as_vectors, match_near
from oilbird.odometry.visual.resection import resect
from oilbird.odometry.visual.settings import VisualSettings
from oilbird.odometry.visual.tracks import NO_TRACKS, Tracks
from oilbird.protocols import FeatureExtractor, Features

MIN_TRACKS = 20
KEYFRAME_SHARE, KEYFRAME_BASELINE = 0.7, 0.05  # of the last one's tracks; of the distance to the scene
COARSE_TO_FINE = (100.0, 30.0, 10.0, 4.0, 2.0, ROBUST_SIGMAS, ROBUST_SIGMAS)
USUAL_SIGMAS, MOST_DOUBT = 1.0, 4.0  # blur and a rolling shutter raise the errors that count as usual
SEARCH_PX, SAME_POINT_PX = 8.0, 2.5
MOST_KEYFRAMES, HELD_KEYFRAMES, CALIBRATE_EVERY = 60, 3, 15
LENS_TRUST = 0.05  # the errors of neighbouring observations are far from independent
MOST_UNSETTLED = 300  # frames
RELOCALIZE_AMONG = 4  # keyframes
RELOCALIZE_SIGMA_RAD, MOST_COAST_S = 0.02, 1.0
LOST_REACH = 10.0  # times the distance to the scene: how far a lost camera may have gone


@dataclass(eq=False)
class Frame:
    time_s: float
    status: Status
    keyframe: Keyframe | None
    relative: Array
    """Its pose in the keyframe's frame or, without one, in the odom frame."""
    covariance: Array
    points: int
    seen: tuple[Array, Array] | None = None
    """Ids and sights, until its landmarks have settled."""
    segment: int = 0

    @property
    def pose(self) -> Array:
        return self.keyframe.pose @ self.relative if self.keyframe else self.relative


class _Loss(NamedTuple):
    """How things stood at the last frame that was tracked."""

    map: LocalMap
    tracks: Tracks
    picture: Picture
    frame: Frame
    velocity: Array


class Tracker:
    def __init__(self, lens: Lens, extractor: FeatureExtractor, settings: VisualSettings) -> None:
        self._lens, self._extractor, self._settings = lens, extractor, settings
        self._random = np.random.default_rng(settings.seed)
        self.frames: list[Frame] = []
        self.map = LocalMap()
        self.tracks = NO_TRACKS
        self.settled: list[tuple[Keyframe, LocalMap]] = []
        """Keyframes that will move no more, for the caller to take."""
        self.keyframe_count = self.segments = self.relocalizations = 0
        self.busy = False
        """Whether the last frame took the long step of adjusting the whole local map."""
        self._loss: _Loss | None = None
        self._unsettled: deque[Frame] = deque()
        self._window: deque[Keyframe] = deque()
        self._picture: Picture | None = None
        self._features: Features | None = None
        self._velocity, self._doubt = np.zeros(6), 1.0

    def add(self, time_s: float, picture: Picture) -> Frame:
        self.busy = False
        picture = picture._replace(doubt=max(picture.doubt, self._doubt))
        before, self._picture, self._features = self._picture or picture, picture, None
        last = self.frames[-1] if self.frames else Frame(time_s, Status.LOST, None, np.eye(4), np.eye(6), 0)
        elapsed_s = time_s - last.time_s
        expected = last.pose @ se3.from_vector(self._velocity * min(elapsed_s, MOST_COAST_S))

        frame = self._track(time_s, before, expected, last.pose)
        if frame is None:
            self._give_up_map(before, last)
        if self._loss:
            frame = self._relocalize(time_s, self._loss) or frame
        frame = frame or self._start_segment(time_s, expected)
        frame.segment = last.segment + (frame.status is Status.LOST)
        self.frames.append(frame)
        if frame.status is Status.LOST:
            self._velocity *= np.exp(-elapsed_s)
        else:
            self._extend_map(frame)
            if last.status is not Status.LOST:
                self._velocity = se3.as_vector(np.linalg.solve(last.pose, frame.pose))[:6] / elapsed_s
        return frame

    def finish(self) -> None:
        self.busy = False
        if len(self.map.keyframes) > self._settings.window:
            self._adjust_all()
        self._settle(0)
        while self._unsettled:
            self._resolve(self._unsettled.popleft())

    @property
    def features(self) -> Features:
        assert self._picture
        self._features = self._features or self._extractor.extract(self._picture.grey)
        return self._features

    def _track(self, time_s: float, before: Picture, expected: Array, last: Array) -> Frame | None:
        """By constant velocity or, if that finds little, from where the camera was."""
        assert self._picture
        best: tuple[Tracks, Array, Array] | None = None
        for guess in (expected, last):
            tracks = tracking.follow(self.tracks, before, self._picture, guess, self.map, self._lens)
            pose, covariance, errors = self._locate(guess, tracks.ids, tracks.sights, COARSE_TO_FINE)
            if (measured := self.map.measured(tracks.ids)).sum() >= MIN_TRACKS:
                excess = min(np.median(errors[measured]) / USUAL_SIGMAS, 2.0)
                self._doubt = min(self._picture.doubt * excess**0.3, MOST_DOUBT)
            # Without depths, parallax would count as error.
            tracks = tracks.take(errors < (OUTLIER_SIGMAS if self.map.nearness else 500))
            if best is None or len(tracks.ids) > len(best[0].ids):
                best = tracks, pose, covariance
            if len(tracks.ids) > len(self.tracks.ids) / 2:
                break
        assert best
        if len(best[0].ids) < MIN_TRACKS:
            return None
        self.tracks = best[0]
        tracking.remember(self.tracks, self._picture, self.map)
        return self._frame(time_s, *best[1:])

    def _locate(
        self, guess: Array, ids: Array, sights: Array, widths: tuple[float, ...]
    ) -> tuple[Array, ...]:
        if not self.map.nearness:
            widths = tuple(max(width, 10.0) for width in widths)
        return locate(guess, self.map.landmarks[ids], self.map.spreads[ids], sights, widths)

    def _frame(self, time_s: float, pose: Array, covariance: Array) -> Frame:
        keyframe, ids = self.map.keyframes[-1], self.tracks.ids
        status = Status.TRACKED if self.map.measured(ids).sum() >= MIN_TRACKS / 2 else Status.DEGENERATE
        if not self.map.nearness:
            covariance[:3, :3] = np.eye(3) * (two_view.SCENE_DEPTH * self._lens.pixel_rad) ** 2
        relative = np.linalg.solve(keyframe.pose, pose)
        return Frame(time_s, status, keyframe, relative, covariance, len(ids), (ids, self.tracks.sights))

    def _extend_map(self, frame: Frame) -> None:
        self._unsettled.append(frame)
        if len(self._unsettled) > MOST_UNSETTLED:
            self._resolve(self._unsettled.popleft())
        started = not self.map.nearness and self._initialise(frame)
        share = len(self.tracks.ids) / max(len(self.map.keyframes[-1].ids), 1)
        baseline = np.linalg.norm(frame.relative[:3, 3]) * self.map.nearness
        if (
            started
            or share < (KEYFRAME_SHARE if self.map.nearness else 0.3)
            or len(self.tracks.ids) < 2.5 * MIN_TRACKS
            or baseline > KEYFRAME_BASELINE
            or (self._features and self.map.nearness)
        ):
            self._add_keyframe(frame, len(self.frames) - 1)

    def _initialise(self, frame: Frame) -> bool:
        first, map_ = self.map.keyframes[-1], self.map
        since = [other for other in self._unsettled if other.keyframe is first and other.seen]
        if len(since) < 2:
            return False
        views = [since[k] for k in np.unique(np.linspace(0, len(since) - 1, 4).round().astype(int))]
        ids, table, sights = self.tracks.ids, np.empty((len(map_.spreads), 3, 3)), []
        for seen in [(first.ids, first.sights), *(view.seen for view in views if view.seen)]:
            table[seen[0]] = seen[1]
            sights.append(table[ids])
        turns = np.array([np.eye(3), *(view.relative[:3, :3] for view in views)])
        start = two_view.initialise(np.array(sights), turns, self._lens.pixel_rad)
        if start is None:
            return False

        # After a loss, the best guess is that the scene is as far away as it was.
        nearness = self._loss.map.nearness if self._loss else 1 / two_view.SCENE_DEPTH
        scale = 1 / (nearness * two_view.SCENE_DEPTH)
        start.T_first_last[:3, 3] *= scale
        map_.nearness, map_.keyframes, self._loss = nearness, [first], None
        map_.landmarks[ids, :3] = first.pose[:3, 3]
        map_.landmarks[ids, 3:6] = start.landmarks[:, 3:6] @ first.pose[:3, :3].T
        map_.landmarks[ids, NEARNESS], map_.spreads[ids] = (
            start.landmarks[:, 6] / scale,
            start.spreads / scale,
        )
        self.tracks = self.tracks.take(start.errors < OUTLIER_SIGMAS)
        first.keep(np.isin(first.ids, self.tracks.ids))
        self._window, self._unsettled = deque([first]), deque(since)
        pose = first.pose @ start.T_first_last
        for other in since[::-1]:
            assert other.seen
            known = np.isin(other.seen[0], first.ids)
            other.seen, other.status = (other.seen[0][known], other.seen[1][known]), Status.TRACKED
            pose, other.covariance, _ = self._locate(pose, *other.seen, COARSE_TO_FINE)
            other.relative = np.linalg.solve(first.pose, pose)
        if self.frames[first.frame].status is Status.DEGENERATE:
            self.frames[first.frame].status = Status.TRACKED
        self.segments += 1
        return True

    def _add_keyframe(self, frame: Frame, number: int) -> None:
        map_, pose, features = self.map, frame.pose, self.features
        if not map_.descriptors.size:
            map_.descriptors = features.descriptors[:0]
        if map_.nearness:
            self._search_local_map(pose)
        distances, nearest = KDTree(features.pixels).query(
            self.tracks.pixels, distance_upper_bound=SAME_POINT_PX
        )
        same = np.isfinite(distances)
        map_.descriptors[self.tracks.ids[same]] = features.descriptors[nearest[same]]
        ids = self.tracks.ids
        keyframe = Keyframe(number, pose, ids, self.tracks.sights, map_.descriptors[ids])
        frame.keyframe, frame.relative, frame.seen = keyframe, np.eye(4), None
        map_.keyframes.append(keyframe)
        if map_.nearness:
            self._window.append(keyframe)
            map_.adjust(self._settings.window)
            if self.keyframe_count % CALIBRATE_EVERY == 0 and len(map_.keyframes) > self._settings.window:
                self._adjust_all()
                self.busy = True
            self.tracks = self.tracks.take(np.isin(ids, keyframe.ids))
            self._settle(self._settings.window)
        else:
            del map_.keyframes[:-1]
            self._unsettled.clear()
        self._seed_tracks(keyframe)
        self.keyframe_count += 1

    def _adjust_all(self) -> None:
        """The whole local map, and with it the lens."""
        lens, keyframes = self._lens, self.map.keyframes
        prior = lens.information / LENS_TRUST if self._settings.self_calibrate else None
        result = self.map.adjust(MOST_KEYFRAMES - HELD_KEYFRAMES, prior)
        if result is None or prior is None:
            return
        lens.correction = lens.correction + result.lens_change
        lens.information += LENS_TRUST * result.lens_information * min(CALIBRATE_EVERY / len(keyframes), 1)
        for keyframe in keyframes:
            keyframe.sights = corrected(keyframe.sights, result.lens_change)
        for frame in self._unsettled:
            frame.seen = frame.seen and (frame.seen[0], corrected(frame.seen[1], result.lens_change))
        self.tracks = self.tracks._replace(sights=corrected(self.tracks.sights, result.lens_change))

    def _search_local_map(self, pose: Array) -> None:
        """Take up again the landmarks that should be in view."""
        assert self._picture
        map_, features = self.map, self.features
        ids = map_.around(self.tracks.ids)
        pixels = self._lens.project(rays(map_.landmarks[ids], pose))
        inside = ((pixels > 0) & (pixels < self._picture.grey.shape[::-1])).all(axis=1)
        ids, pixels = ids[inside], pixels[inside]
        vectors = as_vectors(map_.descriptors[ids]), as_vectors(features.descriptors)
        rows, _ = match_near(*vectors, pixels, features.pixels, SEARCH_PX)
        rows = rows[tracking.apart(pixels[rows], self.tracks.pixels, 2 * SAME_POINT_PX)]
        found = tracking.find(ids[rows], pixels[rows], self._picture, map_, self._lens)
        found = found.take(self._locate(pose, found.ids, found.sights, (1.0,))[2] < OUTLIER_SIGMAS / 2)
        tracking.remember(found, self._picture, map_)
        self.tracks = self.tracks.join(found)

    def _seed_tracks(self, keyframe: Keyframe) -> None:
        assert self._picture
        features, wanted = self.features, self._settings.tracks
        spacing = 0.45 * np.sqrt(self._picture.grey.size / wanted)
        order = np.argsort(
            np.arange(len(features.pixels)) * self._random.uniform(0.7, 1.3, len(features.pixels))
        )
        rows = order[tracking.apart(features.pixels[order], self.tracks.pixels, spacing)]
        rows = rows[: max(wanted - len(self.tracks.ids), 0)]
        pixels = features.pixels[rows].round()
        ids = self.map.create(keyframe.pose, self._lens.directions(pixels), self._unsettled_ids())
        self.map.descriptors[ids] = features.descriptors[rows]
        new = tracking.begin(ids, pixels, self._picture, self.map, self._lens)
        self.tracks = self.tracks.join(new)
        keyframe.ids, keyframe.sights = self.tracks.ids, self.tracks.sights
        keyframe.descriptors = self.map.descriptors[keyframe.ids]

    def _unsettled_ids(self) -> Array:
        return np.concatenate([self.tracks.ids, *(frame.seen[0] for frame in self._unsettled if frame.seen)])

    def _settle(self, window: int) -> None:
        """Keyframes leave the window, and later the map. Then the frames after them are placed once more."""
        while len(self._window) > window:
            self.settled.append((self._window.popleft(), self.map))
        while len(self.map.keyframes) > MOST_KEYFRAMES:
            oldest = self.map.keyframes.pop(0)
            while self._unsettled and self._unsettled[0].keyframe is oldest:
                self._resolve(self._unsettled.popleft())
            oldest.keep(np.empty(0, int))
            oldest.points = None

    def _resolve(self, frame: Frame) -> None:
        if frame.seen and frame.keyframe and self.map.nearness:
            pose, _, _ = self._locate(frame.pose, *frame.seen, COARSE_TO_FINE[-3:])
            frame.relative = np.linalg.solve(frame.keyframe.pose, pose)
        frame.seen = None

    def _give_up_map(self, picture: Picture, frame: Frame) -> None:
        self.finish()
        if self.map.nearness:
            self._loss = _Loss(self.map, self.tracks, picture, frame, self._velocity.copy())
        self.map, self.tracks = LocalMap(), NO_TRACKS

    def _start_segment(self, time_s: float, pose: Array) -> Frame:
        first = self.keyframe_count == 0 and len(self.features.pixels) >= MIN_TRACKS
        reach = LOST_REACH * (1 / self._loss.map.nearness if self._loss else two_view.SCENE_DEPTH)
        frame = Frame(time_s, Status.LOST, None, pose, np.diag([reach**2] * 3 + [1.0] * 3), 0)
        if len(self.features.pixels) >= MIN_TRACKS:
            self._add_keyframe(frame, len(self.frames))
        if first:
            frame.status, frame.covariance = Status.DEGENERATE, np.zeros((6, 6))
        return frame

    def _relocalize(self, time_s: float, loss: _Loss) -> Frame | None:
        """Among the landmarks of the map that was lost. Older places are the back end's business."""
        assert self._picture
        found = self._follow_across(time_s, loss) or self._recognise(loss.map)
        if found is None:
            return None
        self.map, self.tracks, self._loss = loss.map, found[0], None
        tracking.remember(self.tracks, self._picture, self.map)
        self._unsettled.clear()
        self.relocalizations += 1
        return self._frame(time_s, *found[1:])

    def _follow_across(self, time_s: float, loss: _Loss) -> tuple[Tracks, Array, Array] | None:
        """After a short blindness, the old patches are about where the old velocity puts them."""
        assert self._picture
        elapsed_s, map_ = time_s - loss.frame.time_s, loss.map
        if elapsed_s > MOST_COAST_S:
            return None
        guess, tracks = loss.frame.pose @ se3.from_vector(loss.velocity * elapsed_s), loss.tracks
        tracks = tracks.take(map_.measured(tracks.ids))
        tracks = tracking.follow(tracks, loss.picture, self._picture, guess, map_, self._lens)
        known = map_.landmarks[tracks.ids], map_.spreads[tracks.ids]
        pose, covariance, errors = locate(guess, *known, tracks.sights, COARSE_TO_FINE)
        tracks = tracks.take(errors < OUTLIER_SIGMAS)
        return (tracks, pose, covariance) if len(tracks.ids) >= MIN_TRACKS else None

    def _recognise(self, map_: LocalMap) -> tuple[Tracks, Array, Array] | None:
        assert self._picture
        features = self.features
        turn = len(self.frames) * RELOCALIZE_AMONG  # the newest always, and the others in turn
        chosen = [-2, -1, *(turn + np.arange(RELOCALIZE_AMONG))]
        ids = np.unique(np.concatenate([map_.keyframes[k % len(map_.keyframes)].ids for k in chosen]))
        ids = ids[map_.measured(ids)]
        directions = self._lens.directions(features.pixels)
        usable = np.flatnonzero(np.isfinite(directions[:, 0]))
        found = resect(
            map_.points(ids, np.eye(4)),
            as_vectors(map_.descriptors[ids]),
            directions[usable],
            as_vectors(features.descriptors[usable]),
            self._lens.pixel_rad,
        )
        # Matches in one corner of the image can be right and still leave the pose open.
        if found is None or found.covariance.diagonal()[3:].max() > RELOCALIZE_SIGMA_RAD**2:
            return None
        pixels = features.pixels[usable[found.seen]]
        tracks = tracking.begin(ids[found.known], pixels, self._picture, map_, self._lens)
        return tracks, found.pose, found.covariance
