"""Rigid registration of one planar submap to another: for loops, merges and tracking in a saved map."""

from functools import cached_property

import cv2
import numpy as np

from oilbird.geometry import Array, se2
from oilbird.odometry.planar.field import Field, Samples
from oilbird.odometry.planar.fitting import (
    INDEPENDENCE,
    MAX_ITERATIONS,
    gauss_newton_step,
    has_converged,
    normal_equations,
    sharpness,
)
from oilbird.places import spectrum
from oilbird.protocols import Registration, Submap

MAX_HALF_WIDTH_M = 150.0
MIN_POINTS = 30
MIN_PEAK_SIGMAS = 9.0  # of the correlation over all shifts; below this a refinement is a waste of time
MIN_SHARPNESS, MIN_OVERLAP = 7.0, 0.06
SHARED_ERROR = np.diag([0.03, 0.03, 6e-4]) ** 2  # what all the points of a submap have in common
_DAMPING = np.diag(np.array([3.0, 3.0, 0.1]) ** -2)


class PlanarRegistrar:
    def prepare(self, target: Submap) -> "PlanarTarget":
        return PlanarTarget(target)


class PlanarTarget:
    def __init__(self, submap: Submap) -> None:
        self._points, self._weights = _planar(submap)

    def locate(self, source: Submap) -> Registration | None:
        """Heading from the spectra, then position by correlation, then a fit."""
        points, weights = _planar(source)
        own_spectrum = spectrum.polar_spectrum(spectrum.picture(points, weights))
        headings = spectrum.likely_headings(own_spectrum, self._polar_spectrum, most=2)
        shifts = [shift for heading in headings for shift in self._correlate(points, weights, heading)]
        sigmas, pose = max(shifts, key=lambda shift: shift[0], default=(0.0, np.zeros(3)))
        found = self.refine(source, se2.as_matrix(pose)) if sigmas >= MIN_PEAK_SIGMAS else None
        return found and found._replace(evidence=found.evidence | {"correlation": sigmas})

    def refine(self, source: Submap, T_target_source: Array) -> Registration | None:
        points, weights = _planar(source)
        if min(len(points), len(self._points)) < MIN_POINTS:
            return None
        pose, *_ = _fit(points[::3], weights[::3] * 3, self._coarse, se2.from_matrix(T_target_source))
        pose, information, samples = _fit(points, weights, self._fine, pose)
        result = sharpness(se2.transform(pose, points), weights, samples, self._fine)
        if result.least < MIN_SHARPNESS or result.overlap < MIN_OVERLAP:
            return None
        to_own_frame = se2.as_matrix(np.array([0, 0, -pose[2]]))[:3, :3]
        planar = to_own_frame @ np.linalg.inv(information + _DAMPING) @ to_own_frame.T + SHARED_ERROR
        evidence = {"overlap": float(result.overlap), "sharpness": float(result.least)}
        return Registration(se2.as_matrix(pose), se2.spatial_covariance(planar), result.overlap, evidence)

    def _correlate(self, points: Array, weights: Array, heading: float) -> list[tuple[float, Array]]:
        """The best shift, and its height, at a heading and at its opposite."""
        image = spectrum.picture(se2.rotate(heading, points), weights)
        results = []
        for turned, angle in ((image, heading), (cv2.flip(image, -1), heading + np.pi)):
            product = cv2.mulSpectrums(self._transform, cv2.dft(turned), 0, conjB=True)
            scores = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT)
            peak = np.array(np.unravel_index(scores.argmax(), scores.shape))
            shift = (peak + spectrum.SIZE // 2) % spectrum.SIZE - spectrum.SIZE // 2
            results.append(
                (float(scores.max() / (scores.std() + 1e-9)), np.append(shift * spectrum.CELL_M, angle))
            )
        return results

    @cached_property
    def _picture(self) -> Array:
        return spectrum.picture(self._points, self._weights)

    @cached_property
    def _polar_spectrum(self) -> Array:
        return spectrum.polar_spectrum(self._picture)

    @cached_property
    def _transform(self) -> Array:
        return cv2.dft(self._picture)

    @cached_property
    def _coarse(self) -> Field:
        return self._field(cell_m=1.0, floor=0.3)

    @cached_property
    def _fine(self) -> Field:
        return self._field(cell_m=0.3, floor=0.1)

    def _field(self, cell_m: float, floor: float) -> Field:
        half_width = min(np.abs(self._points).max() + 5, MAX_HALF_WIDTH_M)
        field = Field(cell_m, half_width, np.zeros(2), floor)
        field.draw(self._points, self._weights, np.zeros(2))
        return field


def _planar(submap: Submap) -> tuple[Array, Array]:
    return submap.points[:, :2].astype(float, order="C"), submap.weights.astype(float)


def _fit(points: Array, weights: Array, field: Field, pose: Array) -> tuple[Array, Array, Samples]:
    jacobian = np.zeros((len(points), 2, 3))
    jacobian[:, 0, 0] = jacobian[:, 1, 1] = 1
    for _ in range(2 * MAX_ITERATIONS):
        rays = se2.rotate(pose[2], points)
        jacobian[:, 0, 2], jacobian[:, 1, 2] = -rays[:, 1], rays[:, 0]
        samples = field.sample(rays + pose[:2], weights * INDEPENDENCE)
        information, gradient = normal_equations(jacobian, samples.gradients, samples.curvatures)
        step = gauss_newton_step(information, gradient, _DAMPING, np.zeros(3))
        pose = pose + step
        if has_converged(step, field):
            break
    return pose, information, samples
