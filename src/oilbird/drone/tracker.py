"""Following one drone from frame to frame, and knowing when there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from oilbird.drone.radar import Observation
from oilbird.fmcw.angles import DirectionFinder, steering
from oilbird.geometry import Array

if TYPE_CHECKING:
    from oilbird.drone.calibration import Calibration

ROTOR_THRESHOLD = 1.6

_ACCELERATION = 1.0  # m/s²/√Hz
_DOPPLER_SIGMA = 0.06
_GATE = 25.0
_GHOST_GAP_M, _GHOST_VELOCITY, _GHOST_SHARE = 0.07, 0.3, 0.05
_FAINTEST_SHARE = 0.05
_CONFIRMING_HITS = 3
_LONGEST_COAST_S, _LONGEST_SILENCE_S, _LONGEST_RIVALRY_S = 0.5, 4.0, 0.4


@dataclass(frozen=True, eq=False)
class Fix:
    time_ns: int
    state: Array
    """Position and velocity in the camera's frame."""
    state_covariance: Array
    lasting_covariance: Array
    """(3, 3) of the calibration's own error here."""
    echo: int | None
    """Which of the observation's echoes was the drone. None while coasting."""
    has_rotors: bool
    """Whether that echo came with micro-Doppler."""
    track: int
    """Rises each time the drone is found anew."""

    @property
    def position(self) -> Array:
        return self.state[:3]

    @property
    def covariance(self) -> Array:
        """Of the position."""
        return self.state_covariance[:3, :3] + self.lasting_covariance


def locate_echoes(snapshots: Array, finder: DirectionFinder, positions: Array) -> tuple[Array, Array]:
    """Unit vectors, and the share of each echo's power that one plane wave does not explain."""
    directions = finder.find(snapshots[:, None])[0]
    explained = abs((snapshots * steering(positions, directions[:, 1:]).conj()).sum(axis=1)) ** 2
    return directions, 1 - explained / (len(positions) * (abs(snapshots) ** 2).sum(axis=1))


class Tracker:
    """A constant-velocity Kalman filter on position and Doppler. Only micro-Doppler starts a track."""

    def __init__(self, calibration: "Calibration") -> None:
        self._calibration, self._finder = calibration, DirectionFinder(calibration.positions)
        self._fix: Fix | None = None
        self._tracks, self._hits, self._power = 0, 0, 0.0
        self._seen_ns = self._heard_ns = self._unrivalled_ns = 0

    def add(self, observation: Observation) -> Fix | None:
        """None means no target."""
        points, noise = self._measure(observation)
        if self._fix:
            self._fix = self._follow(self._fix, observation, points, noise)
        if not self._fix and observation.rotors.max(initial=0) > ROTOR_THRESHOLD:
            self._fix = self._start(observation, points, noise)
        return self._fix if self._hits >= _CONFIRMING_HITS else None

    def _measure(self, observation: Observation) -> tuple[Array, Array]:
        calibration, snapshots = self._calibration, observation.snapshots / self._calibration.gains
        directions, misfits = locate_echoes(snapshots, self._finder, calibration.positions)
        points = calibration.mapping.apply(observation.ranges[:, None] * directions)
        # Noise, multipath and glint all bend the wavefront, so its misfit says how far to trust an echo.
        doubt = np.clip(misfits / calibration.usual_misfit, 0.5, 10)
        return points, calibration.mapping.noise(points)[0] * doubt[:, None, None]

    def _start(self, observation: Observation, points: Array, noise: Array) -> Fix:
        """At the strongest echo near the loudest rotors."""
        is_direct = ~_are_ghosts(observation)
        loudest = observation.ranges[(observation.rotors * is_direct).argmax()]
        echo = int((is_direct & (abs(observation.ranges - loudest) < 0.15)).argmax())
        covariance = np.eye(6)
        covariance[:3, :3] = 2 * noise[echo]
        self._tracks, self._hits, self._power = self._tracks + 1, 1, observation.power[echo]
        self._seen_ns = self._heard_ns = self._unrivalled_ns = observation.time_ns
        return self._make_fix(observation, np.append(points[echo], np.zeros(3)), covariance, echo)

    def _follow(self, last: Fix, observation: Observation, points: Array, noise: Array) -> Fix | None:
        now = observation.time_ns
        state, covariance, _ = _predict(last, now)
        sight = state[:3] - self._calibration.mapping.T_camera_radar[:3, 3]
        H = np.eye(4, 6)
        H[3, 3:] = sight / np.linalg.norm(sight)
        innovations = np.column_stack([points, observation.velocities]) - H @ state
        limit = self._calibration.max_velocity
        innovations[:, 3] = (innovations[:, 3] + limit) % (2 * limit) - limit
        S = H @ covariance @ H.T + np.diag([0, 0, 0, _DOPPLER_SIGMA**2]) + np.zeros((len(points), 1, 1))
        S[:, :3, :3] += noise
        distances = (innovations * np.linalg.solve(S, innovations[..., None])[..., 0]).sum(axis=1)

        # A drone that has gone leaves a faint imprint in the background, which must not keep its track alive.
        is_loud = (observation.rotors > ROTOR_THRESHOLD) | (observation.power > _FAINTEST_SHARE * self._power)
        plausible = (distances < _GATE) & is_loud & ~_are_ghosts(observation)
        echo = int(plausible.argmax()) if plausible.any() else None
        rotors = 0.0 if echo is None else observation.rotors[echo]
        if echo is not None:
            gain = np.linalg.solve(S[echo], H @ covariance).T
            state, covariance = state + gain @ innovations[echo], covariance - gain @ S[echo] @ gain.T
            self._seen_ns, self._power = now, 0.9 * self._power + 0.1 * observation.power[echo]
        if rotors > ROTOR_THRESHOLD:
            self._heard_ns, self._hits = now, self._hits + 1
        if observation.rotors.max(initial=0) < max(2 * rotors * (rotors > ROTOR_THRESHOLD), ROTOR_THRESHOLD):
            self._unrivalled_ns = now
        is_lost = (
            now - self._seen_ns > 1e9 * _LONGEST_COAST_S
            or now - self._heard_ns > 1e9 * _LONGEST_SILENCE_S
            or now - self._unrivalled_ns > 1e9 * _LONGEST_RIVALRY_S
            or (self._hits < _CONFIRMING_HITS and self._heard_ns < now)
        )
        return None if is_lost else self._make_fix(observation, state, covariance, echo)

    def _make_fix(self, observation: Observation, state: Array, covariance: Array, echo: int | None) -> Fix:
        lasting = self._calibration.mapping.noise(state[None, :3])[1][0]
        now = observation.time_ns
        return Fix(now, state, covariance, lasting, echo, self._heard_ns == now, self._tracks)


def _are_ghosts(observation: Observation) -> Array:
    """An echo by way of the floor can outshine the direct one, but always lies behind it."""
    ranges, velocities, power = observation.ranges, observation.velocities, observation.power
    return (
        (ranges < ranges[:, None] - _GHOST_GAP_M)
        & (abs(velocities - velocities[:, None]) < _GHOST_VELOCITY)
        & (power > _GHOST_SHARE * power[:, None])
        & (observation.rotors > ROTOR_THRESHOLD)
    ).sum(axis=1) > 0


def smooth(fixes: Sequence[Fix | None]) -> list[Fix | None]:
    """Hindsight: a Rauch-Tung-Striebel pass over each track, up to the last sign of rotors."""
    smoothed: list[Fix | None] = []
    later = None
    for fix in reversed(fixes):
        if fix and later and fix.track == later.track:
            state, covariance, motion = _predict(fix, later.time_ns)
            gain = np.linalg.solve(covariance, motion @ fix.state_covariance).T
            later = replace(
                fix,
                state=fix.state + gain @ (later.state - state),
                state_covariance=fix.state_covariance + gain @ (later.state_covariance - covariance) @ gain.T,
            )
        else:
            later = fix if fix and fix.has_rotors else None
        smoothed.append(later)
    return smoothed[::-1]


def _predict(fix: Fix, time_ns: int) -> tuple[Array, Array, Array]:
    dt = (time_ns - fix.time_ns) / 1e9
    motion = np.eye(6) + dt * np.eye(6, k=3)
    noise = np.kron(_ACCELERATION**2 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]]), np.eye(3))
    return motion @ fix.state, motion @ fix.state_covariance @ motion.T + noise, motion
