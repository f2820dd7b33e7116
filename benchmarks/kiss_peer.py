"""KISS-ICP as a radar odometry, for comparison: `pip install kiss-icp`."""

from time import process_time

import numpy as np
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP

from oilbird.geometry import Trajectory
from oilbird.odometry.spinning.extraction import Extractor
from oilbird.odometry.spinning.settings import SpinningSettings


def our_points(radar):
    """The returns that Oilbird itself uses, as ranges, azimuths and shares of the sweep."""
    extractor = Extractor(radar, SpinningSettings())

    def extract(scan):
        returns = extractor(scan)
        return returns.ranges, returns.azimuths, returns.times / radar.period_s + 0.5

    return extract


def plain_points(radar):
    """Each beam's three strongest peaks over its mean plus two standard deviations, from 4 to 100 m."""

    def extract(scan):
        power = scan.power[:, : int(100 / radar.metres_per_bin)].astype(np.float32)
        inner, threshold = power[:, 1:-1], power.mean(axis=1) + 2 * power.std(axis=1)
        peaks = inner * ((inner > threshold[:, None]) & (inner > power[:, :-2]) & (inner >= power[:, 2:]))
        peaks[:, : int(4 / radar.metres_per_bin)] = 0
        bins, beams = np.argpartition(-peaks, 3)[:, :3].ravel(), np.repeat(np.arange(len(power)), 3)
        bins, beams = bins[peaks[beams, bins] > 0], beams[peaks[beams, bins] > 0]
        return (bins + 1) * radar.metres_per_bin, scan.azimuths[beams], beams / (len(power) - 1)

    return extract


class Kiss:
    def __init__(self, radar, points=our_points):
        config = load_config(None)
        config.data.min_range, config.data.max_range, config.data.deskew = 3.0, 100.0, True
        config.mapping.voxel_size, config.registration.max_num_threads = 1.0, 1
        self._icp, self._radar, self._extract = KissICP(config), radar, points(radar)
        self._poses, self.milliseconds = [], []

    def add(self, scan):
        start = process_time()
        ranges, azimuths, shares = self._extract(scan)
        rays = np.column_stack([np.cos(azimuths), np.sin(azimuths), np.zeros(len(ranges))])
        self._icp.register_frame(rays * (ranges + self._radar.range_offset_m)[:, None], shares)
        self.milliseconds.append(1e3 * (process_time() - start))
        self._poses.append(self._icp.last_pose)

    def trajectory(self, times_ns):
        """KISS-ICP deskews to the end of the sweep."""
        return Trajectory(np.asarray(times_ns) + round(self._radar.period_s * 5e8), np.array(self._poses))
