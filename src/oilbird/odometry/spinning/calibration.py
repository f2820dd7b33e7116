"""Self-calibration of the Doppler constant, the range offset and the encoder error.

None of them shows in one scan. They show when the same place is seen again from further along, so each
return's sensitivity is taken as the difference between this viewpoint and the one that drew the map.
"""

from collections import deque

import numpy as np

from oilbird.geometry import Array
from oilbird.odometry.planar.field import Field
from oilbird.odometry.planar.fitting import INDEPENDENCE, normal_equations
from oilbird.odometry.spinning.extraction import Returns
from oilbird.odometry.spinning.motion import Prediction
from oilbird.odometry.spinning.registration import Fit
from oilbird.odometry.spinning.sweep import ENCODER
from oilbird.sensors import SpinningRadar

BASELINE_M = 14.0  # how far back the typical viewpoint of the map lies
MIN_BASELINE_M = 4.0
NEAR_M, FAR_M = 18.0, 32.0
KNOWN_SIGMAS = np.array([0.01, 0.1] + [0.0005] * 4)
UNKNOWN_SIGMAS = np.array([0.05, 0.3] + [0.002] * 4)
ENCODER_FLOOR_RAD = 5e-4  # about what a perfect encoder is found to err by
VISIBLE_SHARE = 0.5  # of an error; the poses that drew the map have absorbed the rest
UPDATE_EVERY, MEMORY_UPDATES = 2, 500  # successive scans mostly repeat each other's evidence


class Calibrator:
    def __init__(self, radar: SpinningRadar) -> None:
        self.values = np.array([radar.doppler_beta_s or 0.0, radar.range_offset_m, *radar.encoder_error_rad])
        self._stated, self._estimate = self.values, self.values
        sigmas = UNKNOWN_SIGMAS.copy()
        if radar.doppler_beta_s is not None:
            sigmas[:2] = KNOWN_SIGMAS[:2]
        if any(radar.encoder_error_rad):
            sigmas[2:] = KNOWN_SIGMAS[2:]
        self._prior = np.diag(sigmas**-2)
        self._information = np.zeros((2, 6, 6))  # from all returns, and from the far ones
        self._calls = 0
        self.viewpoints: deque[Array] = deque(maxlen=64)
        """The states from which the map was drawn."""

    def update(self, returns: Returns, fit: Fit, prior: Prediction, coarse: Field) -> None:
        state = fit.belief.mean
        distances = np.array([abs(complex(*(state[:2] - past[:2]))) for past in self.viewpoints])
        self._calls += 1
        if self._calls % UPDATE_EVERY or distances.max(initial=0) < MIN_BASELINE_M:
            return
        past = self.viewpoints[int(np.abs(distances - min(BASELINE_M, distances.max() / 2)).argmin())]
        points, signs = fit.placed.points.view(complex)[:, 0], returns.chirp_signs
        change = _sensitivity(points, state, signs) - _sensitivity(points, past, signs.mean())
        jacobian = np.concatenate([fit.placed.jacobian, np.stack([change.real, change.imag], axis=1)], axis=2)

        information, pull = _evidence(jacobian, fit.samples.gradients, fit.samples.curvatures, state, prior)
        # Two things would pass for an encoder error: near objects, which show another face as they go by,
        # and the pull of the map's better-seen parts.
        far = np.clip((returns.ranges - NEAR_M) / (FAR_M - NEAR_M), 0, 1)[:, None]
        envelope = coarse.sample(fit.placed.points, returns.weights * INDEPENDENCE).gradients
        gradients, curvatures = (
            (fit.samples.gradients - envelope) * far,
            fit.samples.curvatures * far[:, None],
        )
        far_information, far_pull = _evidence(jacobian, gradients, curvatures, state, prior)

        far_pull += VISIBLE_SHARE * far_information @ (self.values - self._estimate)

        self._information *= 1 - 1 / MEMORY_UPDATES
        self._information += VISIBLE_SHARE * np.array([information, far_information])
        step, far_step = np.linalg.solve(
            self._prior + self._information, np.array([pull, far_pull])[..., None]
        )
        step[ENCODER] = far_step[ENCODER]
        self._estimate = self._estimate + step[:, 0]
        self.values = self._estimate.copy()
        self.values[ENCODER] = self._stated[ENCODER] + _beyond_floor((self._estimate - self._stated)[ENCODER])


def _beyond_floor(weights: Array) -> Array:
    """Each harmonic is dropped below the floor, and kept nearly whole well above it (Breiman's garrote)."""
    pairs = weights.reshape(2, 2)
    squares = (pairs**2).sum(axis=1, keepdims=True)
    return (pairs * (1 - ENCODER_FLOOR_RAD**2 / np.maximum(squares, ENCODER_FLOOR_RAD**2))).ravel()


def _evidence(
    jacobian: Array, gradients: Array, curvatures: Array, state: Array, prior: Prediction
) -> tuple[Array, Array]:
    """Normal equations for the calibration alone, with the motion eliminated."""
    information, gradient = normal_equations(jacobian, gradients, curvatures)
    prior_information = np.linalg.inv(prior.covariance)
    gradient[:9] -= prior_information @ (state - prior.mean)
    absorbed = np.linalg.solve(information[:9, :9] + prior_information, information[:9, 9:]).T
    return information[9:, 9:] - absorbed @ information[:9, 9:], gradient[9:] - absorbed @ gradient[:9]


def _sensitivity(points: Array, state: Array, chirp_signs: Array) -> Array:
    """(N, 6): how far each calibration value moves a point seen from `state`. Points are x + iy."""
    ray = points - complex(state[0], state[1])
    direction = ray / (np.abs(ray) + 1e-9)
    beam = direction * np.exp(-1j * state[2])
    doppler = chirp_signs * (state[3] * beam.real + state[4] * beam.imag)
    swing, double = 1j * ray, beam * beam
    harmonics = [swing * wave for wave in (beam.real, beam.imag, double.real, double.imag)]
    return np.stack([doppler * direction, direction, *harmonics], axis=1)
