"""Fit a radar's view to what a foreign map shows from one place."""

from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from oilbird.geometry import Array, se2
from oilbird.odometry.planar.field import Field, Samples
from oilbird.odometry.planar.fitting import (
    INDEPENDENCE,
    MAX_ITERATIONS,
    PROBE_M,
    Sharpness,
    gauss_newton_step,
    has_converged,
    normal_equations,
    sharpness,
)
from oilbird.odometry.planar.search import search
from oilbird.protocols import Registration, Submap
from oilbird.slam.foreign.structure import visibility

REACH_M = 80.0
CLEAR_M = 2.5  # what a map shows this close to the vehicle is the trace of traffic
HIDDEN_WEIGHT = 0.2  # not 0, as a radar sees through hedges, and a map's obstacle may have driven off
PLAIN_SIGHT_M, ECHO_M, ECHO_WEIGHT = 50.0, 0.6, 0.1
COARSE, FINE = (1.0, 1.0), (0.3, 0.2)  # cell size and floor
MIN_POINTS = 30
PUSH_M = 2.5  # a map of a whole drive has walls a metre thick, so a fit is pushed further to test it
MIN_SHARPNESS, MIN_OVERLAP = 3.5, 0.015
SEARCH_M, SEARCH_RAD = 3.0, 0.05
SHARED_ERROR = np.diag([0.08, 0.08, 1.5e-3]) ** 2  # two sensors never see quite the same surface
GUESSED_ERROR = np.diag([0.7, 0.7, 8e-3]) ** 2  # in a photograph, roofs lean away from their walls
_DAMPING = np.array([3.0, 3.0, 0.1]) ** -2
RANGE_SIGMAS = np.array([0.015, 0.2])
RANGE_MEMORY = 0.9


@dataclass
class RangeError:
    """Range in the map = measured range × (1 + scale) + offset. Between two radar scans these cancel."""

    values: Array = field(default_factory=lambda: np.zeros(2))
    information: Array = field(default_factory=lambda: np.diag(RANGE_SIGMAS**-2))

    def learn(self, values: Array, information: Array) -> None:
        # Successive scans see the same walls, so their evidence must not pile up without end.
        self.values = values
        self.information = RANGE_MEMORY * information + (1 - RANGE_MEMORY) * np.diag(RANGE_SIGMAS**-2)


class Fit(NamedTuple):
    state: Array
    """x, y, heading, range scale and range offset."""
    information: Array
    sharpness: Sharpness

    @property
    def holds(self) -> bool:
        return self.sharpness.least >= MIN_SHARPNESS and self.sharpness.overlap >= MIN_OVERLAP


class ForeignTarget:
    """`points` are relative to the viewpoint, which is the target's origin."""

    def __init__(self, points: Array, range_error: RangeError, guessed: bool = False) -> None:
        ranges = np.hypot(*points.T)
        self._points = points[(ranges > CLEAR_M) & (ranges < REACH_M)]
        self._visibility = visibility(self._points)
        weights = HIDDEN_WEIGHT + (1 - HIDDEN_WEIGHT) * self._visibility
        self._range_error, self._shared_error = range_error, GUESSED_ERROR if guessed else SHARED_ERROR
        self._coarse, self._fine = (Field(cell, REACH_M + 5, np.zeros(2), f) for cell, f in (COARSE, FINE))
        for layer in (self._coarse, self._fine):
            layer.draw(self._points, weights, np.zeros(2))

    def locate(self, source: Submap) -> Registration | None:
        """From any heading, within a few metres of the viewpoint."""
        return self.refine(source, se2.as_matrix(self.nearby(source, 0.0, np.pi)))

    def nearby(self, source: Submap, heading: float, reach_rad: float = SEARCH_RAD) -> Array:
        guess = np.array([0, 0, heading])
        return search(*planar(source), self._coarse, guess, SEARCH_M, reach_rad, most=1)[0]

    def refine(self, source: Submap, T_target_source: Array) -> Registration | None:
        # The coarse field is a last resort, as it can pull an unmapped fence onto the wall behind it.
        fits = (self.fit(source, se2.from_matrix(T_target_source), rough) for rough in (False, True))
        if (fit := next((fit for fit in fits if fit and fit.holds), None)) is None:
            return None
        covariance = np.linalg.inv(fit.information)
        self._range_error.learn(fit.state[3:], np.linalg.inv(covariance[3:, 3:]))
        to_own_frame = se2.as_matrix(np.array([0, 0, -fit.state[2]]))[:3, :3]
        own = se2.spatial_covariance(to_own_frame @ covariance[:3, :3] @ to_own_frame.T + self._shared_error)
        evidence = {"overlap": float(fit.sharpness.overlap), "sharpness": float(fit.sharpness.least)}
        return Registration(se2.as_matrix(fit.state[:3]), own, fit.sharpness.overlap, evidence)

    def fit(self, source: Submap, pose: Array, rough: bool = True) -> Fit | None:
        points, weights = planar(source)
        if len(points) < MIN_POINTS:
            return None
        state = np.append(pose, self._range_error.values)
        if rough:
            state, *_ = self._descend(points[::3], weights[::3] * 3, self._coarse, state)
        state, information, samples, placed = self._descend(points, weights, self._fine, state)
        shrunk, ratio = copy(self._fine), PROBE_M / PUSH_M
        shrunk.cell_m, shrunk.origin = ratio * shrunk.cell_m, ratio * shrunk.origin
        return Fit(state, information, sharpness(ratio * placed, weights, samples, shrunk))

    def pull(self, points: Array) -> Samples:
        """What each point would add to a fit, for a weight of 1."""
        return self._fine.sample(points, np.ones(len(points)))

    def coverage(self, source: Submap, fit: Fit) -> float:
        """The share of the map in plain sight that gave an echo. One street fits another's walls in part."""
        points, weights = planar(source)
        echoes = KDTree(se2.transform(fit.state[:3], points[weights > ECHO_WEIGHT] * (1 + fit.state[3])))
        ranges = np.hypot(*self._points.T)
        shares = self._visibility * (ranges < PLAIN_SIGHT_M) / (ranges + 10)
        return float(shares[echoes.query(self._points)[0] < ECHO_M].sum() / (shares.sum() + 1e-9))

    def _descend(
        self, points: Array, weights: Array, layer: Field, state: Array
    ) -> tuple[Array, Array, Samples, Array]:
        prior = np.diag([*_DAMPING, 0, 0])
        prior[3:, 3:] = self._range_error.information
        inverse_ranges = 1 / np.maximum(np.hypot(*points.T), 1)[:, None]
        jacobian = np.zeros((len(points), 2, 5))
        jacobian[:, 0, 0] = jacobian[:, 1, 1] = 1
        for _ in range(2 * MAX_ITERATIONS):
            measured = se2.rotate(state[2], points)
            rays = measured * (1 + state[3] + state[4] * inverse_ranges)
            jacobian[:, 0, 2], jacobian[:, 1, 2] = -rays[:, 1], rays[:, 0]
            jacobian[..., 3], jacobian[..., 4] = measured, measured * inverse_ranges
            placed = rays + state[:2]
            samples = layer.sample(placed, weights * INDEPENDENCE)
            information, gradient = normal_equations(jacobian, samples.gradients, samples.curvatures)
            from_prior = np.append(np.zeros(3), state[3:] - self._range_error.values)
            step = gauss_newton_step(information, gradient, prior, from_prior)
            state = state + step
            if has_converged(step, layer):
                break
        return state, information + prior, samples, placed


def planar(view: Submap) -> tuple[Array, Array]:
    """The points and weights within reach."""
    points = view.points[:, :2].astype(float)
    close = np.hypot(*points.T) < REACH_M
    return points[close], view.weights[close].astype(float)
