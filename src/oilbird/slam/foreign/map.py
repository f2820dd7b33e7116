"""A foreign map as the localizer sees it: search, verification, and what is visible from a pose."""

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.prior_maps import Plan
from oilbird.geometry import Array, se2
from oilbird.protocols import Submap, Target
from oilbird.slam.foreign import correlation
from oilbird.slam.foreign.structure import Structure
from oilbird.slam.foreign.target import REACH_M, ForeignTarget, RangeError, planar
from oilbird.slam.prior_maps import NEAR_M
from oilbird.slam.recognition import SAME_POSE_M, SAME_POSE_RAD, are_close

MAX_TILES, NEARBY_TILES = 500, 25
TRIES = 8
# The best of millions of poses is judged, so weak evidence of one kind needs strong evidence of another.
ENOUGH = [  # the least sharpness, the least coverage, and the most that a rival may have of the overlap
    (7.0, 0.6, 0.6),
    (4.5, 0.7, 0.6),  # a blurred map
    (7.0, 0.0, 0.25),  # hedges or changes hide much of the map
]
ENOUGH_IF_GUESSED = [*ENOUGH, (6.5, 0.45, 0.5)]  # some of its walls were never there
STRIDE_M = 8.0  # how far from its start the vehicle may get with each scan
REDRAW_M = 3.0
EAGER_SEARCHES, PAUSE_SCANS, PAUSE_SCANS_PER_TILE = 4, 12, 4
TRACKED_SCANS = 20  # so long without a call to search means that the last find held


class ForeignMap:
    """A `PriorMap` for one localizer at a time: it learns that radar's range error, and paces its search."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.origin = plan, plan.origin
        self.structure = Structure(plan.points)
        self._tiles = correlation.tile_centres(self.structure.points)
        self._forget()

    def _forget(self) -> None:
        self.range_error = RangeError()
        self._viewpoint: Array | None = None
        self._last_scan, self._next_search, self._searches = -1, 0.0, 0

    def check(self, near: Array | tuple[float, float] | None) -> None:
        """Refuse a search that would take too long, or that cannot succeed."""
        if near is None:
            if len(self._tiles) > MAX_TILES:
                area, limit = np.array([len(self._tiles), MAX_TILES]) * correlation.TILE_M**2 / 1e6
                raise InputError(
                    f"the map covers {area:.0f} km², and at most {limit:.0f} km² are searched whole; "
                    "say where the drive starts with --near X Y"
                )
        elif not self.reaches(near):
            lower, upper = self.structure.points.min(axis=0), self.structure.points.max(axis=0)
            raise InputError(
                f"the map shows nothing around --near {near[0]} {near[1]}; its x runs from {lower[0]:.0f} "
                f"to {upper[0]:.0f} m, and its y from {lower[1]:.0f} to {upper[1]:.0f} m"
            )

    def reaches(self, near: Array | tuple[float, float]) -> bool:
        """Whether a drive that starts about there could see anything of it."""
        if not np.isfinite(near).all():
            return False
        return len(self.structure.within(self.plan.position(*near), NEAR_M + REACH_M)) > 0

    def find(self, view: Submap, near: Array | None) -> Array | None:
        if view.scan <= self._last_scan:
            self._forget()
        if self._last_scan < 0:
            self.check(near)
        if view.scan > self._last_scan + TRACKED_SCANS:
            self._searches = 0
        self._last_scan = view.scan
        if self._searches and view.scan < self._next_search:
            return None

        centres, circle = self._search_area(near, view.scan)
        pause = 2 ** min(self._searches + 1 - EAGER_SEARCHES, 20)
        self._next_search = view.scan + min(pause, PAUSE_SCANS + PAUSE_SCANS_PER_TILE * len(centres))
        self._searches += 1
        guesses = correlation.likely_poses(*planar(view), self.structure, centres, circle, TRIES)
        return self._only_fit(view, guesses)

    def around(self, T_world_body: Array) -> tuple[Target, Array] | None:
        position = T_world_body[:2, 3]
        if self._viewpoint is None or np.hypot(*(position - self._viewpoint)) > REDRAW_M:
            if not len(points := self.structure.within(position, REACH_M)):
                return None
            self._viewpoint = position.copy()
            self._target = ForeignTarget(points, self.range_error, self.plan.guessed)
        return self._target, se2.as_matrix(np.append(self._viewpoint, 0))

    def _search_area(self, near: Array | None, scan: int) -> tuple[Array, Array]:
        """The centres of the tiles, and a circle. Of a huge map, those closest to where it was last seen."""
        if near is None:
            middle, radius_m = np.zeros(2) if self._viewpoint is None else self._viewpoint, np.inf
        else:
            middle, radius_m = self.plan.position(*near), NEAR_M + STRIDE_M * (scan + 1)
        circle = np.append(middle, radius_m)
        if radius_m <= correlation.TILE_M / 2:
            return middle[None], circle
        distances = np.hypot(*(self._tiles - middle).T)
        closest = np.argsort(distances)[: NEARBY_TILES if len(self._tiles) > MAX_TILES else None]
        return self._tiles[closest[distances[closest] < radius_m + correlation.TILE_M / np.sqrt(2)]], circle

    def _only_fit(self, view: Submap, guesses: Array) -> Array | None:
        trials = []
        for guess in guesses:
            target = ForeignTarget(self.structure.within(guess[:2], REACH_M), RangeError())
            if fit := target.fit(view, target.nearby(view, guess[2])):
                trials.append((fit, target, se2.as_matrix(fit.state[:3] + np.append(guess[:2], 0))))
        if not trials:
            return None
        best, target, pose = max(trials, key=lambda trial: trial[0].sharpness.overlap)
        rivals = [fit for fit, _, other in trials if not are_close(other, pose, SAME_POSE_M, SAME_POSE_RAD)]
        rival = max((fit.sharpness.overlap for fit in rivals), default=0.0)
        coverage = target.coverage(view, best)
        is_enough = any(
            best.sharpness.least >= sharp and coverage >= covered and rival < share * best.sharpness.overlap
            for sharp, covered, share in (ENOUGH_IF_GUESSED if self.plan.guessed else ENOUGH)
        )
        return pose if is_enough else None
