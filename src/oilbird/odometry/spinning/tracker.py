"""Scan-to-map tracking with the radar alone, in the radar's frame."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oilbird.estimate import Status
from oilbird.geometry import Array, se2
from oilbird.odometry.planar.fitting import Sharpness, sharpness
from oilbird.odometry.planar.search import search
from oilbird.odometry.spinning import motion
from oilbird.odometry.spinning.calibration import Calibrator
from oilbird.odometry.spinning.extraction import Returns
from oilbird.odometry.spinning.local_map import MAX_SHARE_M, LocalMap
from oilbird.odometry.spinning.motion import POSE, VELOCITY, Belief, Prediction
from oilbird.odometry.spinning.registration import Fit, register
from oilbird.odometry.spinning.settings import SpinningSettings
from oilbird.odometry.spinning.sweep import place
from oilbird.sensors import SpinningRadar

MIN_RETURNS = 30
SHARP = 4.0  # standard errors; speckle alone reaches about 3
SURE, SURE_AFAR = 6.0, 9.0  # the same, for the best of a search, and of a search after a long gap
MAX_SPEED, MAX_TURN_RATE = 45.0, 1.2
UNKNOWN_MOTION = np.diag(np.array([1e-3, 1e-3, 1e-4, 15, 15, 0.5, 1.5, 1.5, 0.3]) ** 2)
GAP_MARGIN = 1.04  # how much better a start across a gap must fit
PLAUSIBLE = 6.0  # surprise beyond the least
MAX_PREDICTED_TURNS = 24
MAX_BLIND_TURNS = 8
RESTART_EVERY = 2  # scans
STANDING_SPEED = 2.5  # m/s; two scans of a true tunnel match best at about none
MAX_SEARCH_M, MAX_SEARCH_RAD = 25.0, 1.0
KEYFRAME_M = 0.5
TURN_LEVER_M = 10.0  # makes turning on the spot count as travel


@dataclass
class Step:
    """One scan's result. The next scan refines its state once more."""

    state: Array
    status: Status
    covariance: Array
    """(3, 3) of the motion since the scan before, in the sensor's frame."""
    points: int
    turns: int | None = None
    """Since the scan before, if registration could count them."""


class Keyframe(NamedTuple):
    """A scan as it entered the map: undistorted, in the sensor's frame."""

    scan: int
    points: Array
    weights: Array
    travelled_m: float


class Match(NamedTuple):
    fit: Fit
    prior: Prediction
    status: Status
    turns: int | None


class Tracker:
    def __init__(self, radar: SpinningRadar, settings: SpinningSettings) -> None:
        self.steps: list[Step] = []
        self.keyframes: list[Keyframe] = []
        """Those that the latest scan added."""
        self.calibrator = Calibrator(radar)
        self._settings, self._period_s = settings, radar.period_s
        self._belief = Belief(np.zeros(9), UNKNOWN_MOTION)
        self._map: LocalMap | None = None
        self._waiting: Returns | None = None  # the last scan, until the next one fixes its motion
        self._coasted = 0
        self._ever_started = False

    def add(self, returns: Returns, possible_turns: range, period_s: float) -> Step:
        """`possible_turns` holds the numbers of turns since the last scan that the stamps allow."""
        self._period_s, self.keyframes = period_s, []
        starting = self._map is None
        match = self._match(returns, possible_turns)
        if match is None:
            return self._coast(returns, possible_turns[-1])

        fit, prior, status, turns = match
        earlier, step_covariance = motion.smooth(self._belief, prior, fit.belief)
        self.steps[-1].state = earlier
        self._commit_waiting()
        if self._settings.self_calibrate and status is Status.TRACKED and self.keyframes and self._map:
            self.calibrator.update(returns, fit, prior, self._map.coarse)

        self._belief = fit.belief if status is Status.TRACKED else motion.anchored(fit.belief)
        if starting and len(possible_turns) > 1:  # a gap here would have passed for speed
            self._belief = Belief(fit.belief.mean, UNKNOWN_MOTION)
        self._waiting, self._coasted, self._ever_started = returns, 0, True
        self.steps.append(Step(fit.belief.mean, status, step_covariance, len(returns.ranges), turns))
        return self.steps[-1]

    def replace_waiting(self, returns: Returns) -> None:
        """Take a better extraction of the last scan."""
        self._waiting = self._waiting and returns

    def latest(self) -> Keyframe | None:
        """The last scan as it would enter the map, if it was matched."""
        if self._waiting is None or self._map is None:
            return None
        points = self._undistorted(self._waiting, self.steps[-1].state)
        return Keyframe(len(self.steps) - 1, points, self._waiting.weights, MAX_SHARE_M)

    def finish(self) -> None:
        self.keyframes = []
        if self._map is None and self.steps and self.steps[-1].status is Status.TRACKED:  # a lone scan
            self._map = LocalMap(self._settings, np.zeros(2))
        if self.steps:
            self._commit_waiting()

    def _match(self, returns: Returns, possible_turns: range) -> Match | None:
        most_turns, local_map = possible_turns[-1], self._map
        if len(returns.ranges) < MIN_RETURNS:
            return None
        if local_map is None:
            near = most_turns <= MAX_BLIND_TURNS
            return self._start(self._waiting, returns, possible_turns) if self._waiting and near else None
        priors = {turns: self._predict(self._belief, turns) for turns in possible_turns}
        fits = [self._register(returns, local_map, prior) for prior in priors.values()]
        if len(priors) == 1 and most_turns <= 2 and not self._coasted:
            match = self._judge(returns, local_map, fits[0], priors[most_turns], most_turns)
            # Inside a tunnel a search could only find a false match, so it is tried on the way in.
            if match and match.status is Status.TRACKED:
                return match
            if match and match.status is self.steps[-1].status:
                return self._restart(returns, possible_turns) or match
        return self._recover(returns, local_map, priors, fits)

    def _recover(
        self, returns: Returns, local_map: LocalMap, priors: dict[int, Prediction], fits: list[Fit]
    ) -> Match | None:
        """Choose among the fits from each prediction and those from a search."""
        most_turns = max(priors)
        found = self._search(returns, local_map, priors[most_turns], priors[min(priors)])
        # Compare by detail, not by score: the map is densest where the vehicle has just been.
        grades = [_sharpness(fit, returns, local_map) for fit in fits + found]
        near = self._coasted + most_turns <= MAX_BLIND_TURNS
        overlaps = [grade.overlap * (grade.least >= (SURE if near else SURE_AFAR)) for grade in grades]
        if max(overlaps) <= 0:  # nothing to count turns by, so the stamps are believed
            match = self._judge(returns, local_map, fits[-1], priors[most_turns], most_turns)
            return match._replace(turns=None) if match and near else None

        best = next(k for k, overlap in enumerate(overlaps) if overlap >= 0.9 * max(overlaps))
        pose = (fits + found)[best].belief.mean[POSE]
        turns = _count_turns(priors, pose)
        prior = priors[turns] if best < len(fits) else _loosened(priors[turns])
        return self._judge(returns, local_map, self._register(returns, local_map, prior, pose), prior, turns)

    def _restart(self, returns: Returns, possible_turns: range) -> Match | None:
        """A map drawn at a wrong speed is smeared along the road, and would look like a tunnel for good."""
        if self._waiting is None or len(self.steps) % RESTART_EVERY:
            return None
        return self._start(self._waiting, returns, possible_turns, only_if_sure=True)

    def _start(
        self, first: Returns, second: Returns, possible_turns: range, only_if_sure: bool = False
    ) -> Match | None:
        """Find the speed from two raw scans, then redraw the first with it: a bent map holds speed back."""
        pose = self._belief.mean[POSE]
        raw_map = LocalMap(self._settings, pose[:2])
        raw_map.coarse.draw(se2.transform(pose, self._raw_points(first)), first.weights, pose[:2])
        longest_s = possible_turns[-1] * self._period_s
        reach = min(MAX_SPEED * longest_s, MAX_SEARCH_M), min(MAX_TURN_RATE * longest_s, MAX_SEARCH_RAD)
        poses = search(self._raw_points(second), second.weights, raw_map.coarse, pose, *reach)

        def attempt(velocity: Array, turns: int) -> tuple[Fit, Belief, Prediction, LocalMap, int]:
            belief = Belief(np.concatenate([pose, velocity, np.zeros(3)]), UNKNOWN_MOTION)
            local_map = LocalMap(self._settings, pose[:2])
            points = place(first, belief.mean, self.calibrator.values).points
            local_map.add(points, first.weights, pose[:2], KEYFRAME_M)
            prior = self._predict(belief, turns)
            return self._register(second, local_map, prior), belief, prior, local_map, turns

        attempts = (
            attempt(se2.between(pose, found) / (turns * self._period_s), turns)
            for found in poses
            for turns in sorted({possible_turns[0], possible_turns[-1]})
        )
        fit, belief, prior, _, turns = max(
            attempts, key=lambda a: a[0].score / (GAP_MARGIN if a[4] > 1 else 1)
        )
        velocity = motion.smooth(belief, prior, fit.belief)[0][VELOCITY]
        fit, belief, prior, local_map, _ = attempt(velocity, turns)
        moving = np.hypot(*fit.belief.mean[VELOCITY][:2]) > STANDING_SPEED
        if only_if_sure and not (moving and _sharpness(fit, second, local_map).least >= SURE):
            return None
        match = self._judge(second, local_map, fit, prior, turns)
        if match:
            self._belief, self._map = belief, LocalMap(self._settings, pose[:2])
            self.calibrator.viewpoints.clear()
        return match

    def _judge(
        self, returns: Returns, local_map: LocalMap, fit: Fit, prior: Prediction, turns: int
    ) -> Match | None:
        along, across, direction, _ = _sharpness(fit, returns, local_map)
        if across < SHARP:
            return None
        if along >= SHARP:
            return Match(fit, prior, Status.TRACKED, turns)
        # Alternating chirps still show speed where the geometry does not.
        orders = 1 if np.ptp(returns.chirp_signs) else 3
        ignored = motion.directions_along(direction, prior.mean[2])[:orders]
        fit = register(returns, local_map, self.calibrator.values, prior, prior.mean, ignored)
        held = fit.belief.mean - sum(axis * (axis @ (fit.belief.mean - prior.mean)) for axis in ignored)
        return Match(
            fit._replace(belief=Belief(held, fit.belief.covariance)), prior, Status.DEGENERATE, turns
        )

    def _search(self, returns: Returns, local_map: LocalMap, far: Prediction, near: Prediction) -> list[Fit]:
        sigmas = np.sqrt(np.diag(far.covariance))
        middle, half_span = (far.mean + near.mean) / 2, np.abs(far.mean - near.mean) / 2
        reach_m = min(2 + (4 * sigmas + half_span)[:2].max(), MAX_SEARCH_M)
        reach_rad = min(0.05 + (3 * sigmas + half_span)[2], MAX_SEARCH_RAD)
        points = self._undistorted(returns, far.mean)
        poses = search(points, returns.weights, local_map.coarse, middle[POSE], reach_m, reach_rad)
        return [self._register(returns, local_map, _loosened(far), pose) for pose in poses]

    def _coast(self, returns: Returns, turns: int) -> Step:
        """Predict through a scan that matched nothing. After too many, start a new map."""
        covariance = np.zeros((3, 3))
        if self.steps:
            prior = self._predict(self._belief, turns)
            _, covariance = motion.smooth(self._belief, prior, Belief(*prior[:2]))
            covariance *= max(turns / MAX_PREDICTED_TURNS, 1.0) ** 2
            self._commit_waiting()
            self._belief = Belief(*prior[:2])
        self._coasted += turns
        status, usable = Status.COASTING, len(returns.ranges) >= MIN_RETURNS
        if self._map is None or self._coasted > MAX_BLIND_TURNS:
            self._map, self._waiting = None, returns if usable else None
            self._belief = motion.anchored(self._belief)._replace(covariance=UNKNOWN_MOTION)
            status = Status.TRACKED if usable and not self._ever_started else Status.LOST
            if self.steps and not self._ever_started:  # nothing tied the scan before to this one
                self.steps[-1].status = Status.LOST
        self.steps.append(Step(self._belief.mean, status, covariance, len(returns.ranges)))
        return self.steps[-1]

    def _commit_waiting(self) -> None:
        """A standing vehicle adds nothing to the map, and so cannot drift."""
        returns, self._waiting, state = self._waiting, None, self.steps[-1].state
        if returns is None or self._map is None:
            return
        viewpoints = self.calibrator.viewpoints
        moved = state - viewpoints[-1] if viewpoints else np.zeros(9)
        travelled = np.hypot(moved[0], moved[1]) + TURN_LEVER_M * abs(moved[2])
        if len(viewpoints) < 3:
            travelled = max(travelled, KEYFRAME_M, np.hypot(state[3], state[4]) * self._period_s)
        if travelled >= KEYFRAME_M:
            local = self._undistorted(returns, state)
            self._map.add(se2.transform(state[POSE], local), returns.weights, state[:2], travelled)
            self.keyframes.append(Keyframe(len(self.steps) - 1, local, returns.weights, travelled))
            viewpoints.append(state)

    def _register(
        self, returns: Returns, local_map: LocalMap, prior: Prediction, pose: Array | None = None
    ) -> Fit:
        start = prior.mean if pose is None else motion.given_pose(prior, pose)
        return register(returns, local_map, self.calibrator.values, prior, start)

    def _predict(self, belief: Belief, turns: int) -> Prediction:
        return motion.predict(belief, min(turns, MAX_PREDICTED_TURNS), self._period_s, self._settings)

    def _undistorted(self, returns: Returns, state: Array) -> Array:
        return place(returns, np.concatenate([np.zeros(3), state[3:]]), self.calibrator.values).points

    def _raw_points(self, returns: Returns) -> Array:
        return self._undistorted(returns, np.zeros(9))


def _count_turns(priors: dict[int, Prediction], pose: Array) -> int:
    """The likeliest number; but once a gap is proved, the stamps' own count if that is plausible too."""
    surprises = {turns: motion.surprise(prior, pose) for turns, prior in priors.items()}
    likeliest, most = min(surprises, key=surprises.__getitem__), max(priors)
    proved = surprises[min(priors)] > surprises[likeliest] + PLAUSIBLE
    return most if proved and surprises[most] < surprises[likeliest] + PLAUSIBLE else likeliest


def _loosened(prior: Prediction) -> Prediction:
    """For a prediction that has just proved poor."""
    return prior._replace(covariance=prior.covariance * 16)


def _sharpness(fit: Fit, returns: Returns, local_map: LocalMap) -> Sharpness:
    return sharpness(fit.placed.points, returns.weights, fit.samples, local_map.fine)
