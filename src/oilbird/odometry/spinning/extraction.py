"""From a polar image to a few thousand returns, each located to a fraction of a bin and of a beam."""

from typing import NamedTuple

import numpy as np
from numba import njit

from oilbird.errors import InputError
from oilbird.geometry import Array, se2
from oilbird.odometry.spinning.lost_beams import LostBeamFinder
from oilbird.odometry.spinning.settings import SpinningSettings
from oilbird.sensors import PolarScan, SpinningRadar
from oilbird.weighing import Echoes, PointWeigher

ECHO_WIDTH_M = 0.17  # finer bins are averaged down to this, which cuts both speckle and time
FLANK_SIGMAS = 0.6  # a peak this far below its neighbouring beam is only the flank of that echo
MIN_SIDE = 16  # beams or bins
STRONG_SIGMAS = 8.0  # a peak this far over the threshold has full weight


class Returns(NamedTuple):
    """One row per return, as measured: no calibration and no motion is applied."""

    ranges: Array
    azimuths: Array
    times: Array
    """Seconds from the middle of the sweep."""
    chirp_signs: Array
    weights: Array

    def every(self, stride: int) -> "Returns":
        return Returns(*(column[::stride].copy() for column in self))


class Extractor:
    def __init__(
        self, radar: SpinningRadar, settings: SpinningSettings, weigher: PointWeigher | None = None
    ) -> None:
        self._radar, self._settings, self._weigher = radar, settings, weigher
        self._lost_beams = LostBeamFinder(radar.metres_per_bin)
        self._way_up = np.sign(radar.T_body_sensor[2, 2])
        self.lost_beam_count = 0

    def __call__(self, scan: PolarScan) -> Returns:
        settings, bin_m = self._settings, self._radar.metres_per_bin
        if min(scan.power.shape) < MIN_SIDE:
            return Returns(*np.empty((5, 0)))
        power, azimuths = self._measured_beams(scan)
        signs = np.ones(len(power)) if scan.chirp_signs is None else scan.chirp_signs[: len(power)] * 1.0
        pooled = max(1, round(ECHO_WIDTH_M / bin_m))
        profiles = _smooth(np.ascontiguousarray(power[:, : int(settings.max_range_m / bin_m)]), pooled)
        # Alternating chirps shift neighbouring beams in opposite directions, so compare like with like.
        stride = 2 if np.count_nonzero(np.diff(signs)) > len(signs) / 2 else 1
        nearest = max(2, int(settings.min_range_m / (bin_m * pooled)))
        peaks = _find_peaks(profiles, nearest, stride, settings.threshold_sigmas)
        if len(peaks) > settings.max_points:
            peaks = peaks[np.sort(np.argpartition(-peaks[:, 3], settings.max_points)[: settings.max_points])]

        beam, beam_fraction, bins, strength = peaks.T
        azimuth = np.interp(beam + beam_fraction, np.arange(len(power)), azimuths)
        middle = azimuths[0] + se2.wrap(np.diff(scan.azimuths)).sum() / 2
        turned = (azimuth - middle) * np.sign(azimuths[-1] - azimuths[0]) / (2 * np.pi)
        returns = Returns(
            ranges=(bins * pooled + (pooled - 1) / 2) * bin_m,
            azimuths=azimuth * self._way_up,
            times=turned * (scan.period_s or self._radar.period_s),
            chirp_signs=signs[beam.astype(int)],
            weights=np.sqrt(np.minimum(strength / STRONG_SIGMAS, 1.0)),
        )
        return _weighed(returns, scan, beam, bin_m, self._weigher) if self._weigher and len(beam) else returns

    def _measured_beams(self, scan: PolarScan) -> tuple[Array, Array]:
        azimuths = np.unwrap(scan.azimuths.astype(float))
        if scan.period_s is not None:  # stamped beams come with their true angles
            return scan.power, azimuths
        places = self._lost_beams.true_indices(scan.power)
        places = places[places < len(places)]
        self.lost_beam_count += len(azimuths) - len(places)
        return scan.power[: len(places)], azimuths[places]


def _weighed(returns: Returns, scan: PolarScan, beams: Array, bin_m: float, weigher: PointWeigher) -> Returns:
    points = returns.ranges[:, None] * np.column_stack([np.cos(returns.azimuths), np.sin(returns.azimuths)])
    echoes = Echoes(points, returns.weights, beams.astype(int), np.rint(returns.ranges / bin_m).astype(int))
    weights = np.asarray(weigher.weigh(scan, echoes), float)
    if weights.shape != beams.shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError(f"a weigher must give each of the {len(beams)} returns a finite weight of 0 or more")
    return Returns(*(column[weights > 0] for column in returns._replace(weights=weights)))


@njit(cache=True, nogil=True, fastmath=True)
def _smooth(power: Array, pooled: int) -> Array:
    """Average each `pooled` bins, then blur along range by [1 2 1]."""
    beams, bins = power.shape[0], power.shape[1] // pooled
    profiles = np.zeros((beams, bins), np.float32)
    sums = np.zeros(bins, np.int32)
    for beam in range(beams):
        row, profile = power[beam], profiles[beam]
        for k in range(bins):
            sums[k] = 0
        for offset in range(pooled):
            for k in range(bins):
                sums[k] += row[np.uint64(k * pooled + offset)]
        for k in range(bins - 2):
            profile[k + 1] = np.float32(sums[k] + 2 * sums[k + 1] + sums[k + 2]) * np.float32(0.25 / pooled)
    return profiles


# Inlined, as separate copies of reordered sums differ between a first and a cached run.
@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _noise(profile: Array) -> tuple[float, float]:
    """The mean and standard deviation of a beam, with its echoes clipped away."""
    ceiling, mean, sigma = np.float32(256), np.float32(0), 0.0
    for _ in range(3):
        count, total, squares = np.float32(1e-6), np.float32(0), np.float32(0)
        for k in range(len(profile)):
            kept = np.float32(profile[k] < ceiling)
            count += kept
            total += kept * profile[k]
            squares += kept * profile[k] * profile[k]
        mean = total / count
        sigma = np.sqrt(max(float(squares / count - mean * mean), 1.0))
        ceiling = np.float32(mean + 2.5 * sigma)
    return float(mean), sigma


@njit(cache=True, nogil=True, fastmath=True)
def _find_peaks(profiles: Array, nearest: int, stride: int, threshold_sigmas: float) -> Array:
    """Rows of (beam, fraction of a beam, bin, sigmas over the threshold), refined by parabolas."""
    beams, bins = profiles.shape
    peaks = np.empty((beams * (bins // 2), 4))
    count = 0
    for beam in range(beams):
        profile = profiles[beam]
        floor, sigma = _noise(profile[nearest : bins - 1])
        threshold = floor + threshold_sigmas * sigma
        for k in range(nearest, bins - 2):
            peak = profile[k]
            if peak <= threshold or peak < profile[k - 1] or peak <= profile[k + 1]:
                continue
            before, after = profiles[(beam - stride) % beams, k], profiles[(beam + stride) % beams, k]
            if max(before, after) > peak + FLANK_SIGMAS * sigma:
                continue
            across = 0.5 * (before - after) / min(before - 2 * peak + after, -sigma)
            along = 0.5 * (profile[k - 1] - profile[k + 1]) / (profile[k - 1] - 2 * peak + profile[k + 1])
            peaks[count, 0] = beam
            peaks[count, 1] = stride * min(max(across, -0.7), 0.7)
            peaks[count, 2] = k + along
            peaks[count, 3] = (peak - threshold) / sigma
            count += 1
    return peaks[:count]
