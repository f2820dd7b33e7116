"""Describe a camera's submaps for retrieval, and register two of them in Sim(3)."""

from functools import cached_property

import cv2
import numpy as np

from oilbird.geometry import Array, se3
from oilbird.odometry.visual.matching import as_vectors
from oilbird.odometry.visual.resection import MIN_MATCHES, resect
from oilbird.odometry.visual.two_view import SCENE_DEPTH
from oilbird.places.vectors import unit
from oilbird.places.vlad import Vocabulary
from oilbird.protocols import Drift, FeatureExtractor, Registration, Submap

WORDS = 32
DRIFT = Drift(np.array([0.01, 0.01, 0.01, 2e-4, 2e-4, 2e-4, 2e-3]), 0.2, SCENE_DEPTH / 2, SCENE_DEPTH)
USUAL_PIXEL_RAD = 0.002
SAME_SCALE = 0.15  # in the logarithm
CORRELATED = 9.0  # the errors of one submap's points are far from independent


class VladDescriber:
    """Its words are the feature's own, learned on drawn pictures so that every run has the same."""

    def __init__(self, extractor: FeatureExtractor) -> None:
        self.name, self._extractor = f"vlad{WORDS}-{extractor.name}", extractor

    def describe(self, submap: Submap) -> Array:
        return self._vocabulary.describe(as_vectors(submap.extras["descriptors"]))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        descriptors = [self._extractor.extract(_dead_leaves(seed)).descriptors for seed in range(2)]
        return Vocabulary.learn(as_vectors(np.concatenate(descriptors)), WORDS)


def _dead_leaves(seed: int) -> Array:
    """Overlapping boxes of every size, which have the statistics of a photograph (Lee et al., 2001)."""
    random, image, count = np.random.default_rng(seed), np.full((480, 640), 128, np.uint8), 4000
    sizes = (4 / random.uniform(0.001, 1, (count, 1)) ** 0.6) * random.uniform(0.5, 2, (count, 2))
    angles = random.uniform(0, 90, count) * (random.random(count) < 0.5)
    for centre, size, angle in zip(random.random((count, 2)) * (640, 480), sizes, angles, strict=True):
        corners = cv2.boxPoints((tuple(centre), tuple(size), angle))
        cv2.fillConvexPoly(image, corners.astype(np.int32), int(random.integers(256)))
    return cv2.GaussianBlur(image, (5, 5), 0.8)


class LandmarkRegistrar:
    def __init__(self, pixel_rad: float = USUAL_PIXEL_RAD) -> None:
        self._pixel_rad = pixel_rad

    def prepare(self, target: Submap) -> "LandmarkTarget":
        return LandmarkTarget(target, self._pixel_rad)


class LandmarkTarget:
    """The source's directions give its pose among the target's points, and its distances give the scale."""

    def __init__(self, target: Submap, pixel_rad: float) -> None:
        self._points, self._pixel_rad = target.points.astype(np.float64), pixel_rad
        self._vectors = as_vectors(target.extras["descriptors"])

    def locate(self, source: Submap) -> Registration | None:
        return self._register(source, None)

    def refine(self, source: Submap, T_target_source: Array) -> Registration | None:
        return self._register(source, se3.without_scale(T_target_source)) or self.locate(source)

    def _register(self, source: Submap, guess: Array | None) -> Registration | None:
        vectors = as_vectors(source.extras["descriptors"])
        found = resect(self._points, self._vectors, unit(source.points), vectors, self._pixel_rad, guess)
        if found is None:
            return None
        distances = np.linalg.norm(self._points[found.known] - found.pose[:3, 3], axis=1)
        ratios = np.log(distances / np.linalg.norm(source.points[found.seen], axis=1))
        # A picture of the place, or a row of like windows, fits the directions but not the distances.
        agreeing = ratios[np.abs(ratios - np.median(ratios)) < SAME_SCALE]
        if len(agreeing) < max(MIN_MATCHES, 0.6 * len(ratios)):
            return None
        scale = np.exp(np.median(agreeing))
        covariance = np.diag([0.0] * 6 + [agreeing.var() / len(agreeing) + 1e-6])
        units = np.array([1 / scale] * 3 + [1.0] * 3)
        covariance[:6, :6] = found.covariance * np.outer(units, units)
        evidence = {"overlap": len(agreeing) / len(source.points), "matches": len(agreeing), "scale": scale}
        T_target_source = found.pose @ np.diag([scale, scale, scale, 1.0])
        return Registration(
            T_target_source, CORRELATED * covariance, len(agreeing), evidence, source.depth / SCENE_DEPTH
        )
