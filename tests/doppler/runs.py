"""What the point-radar tests share."""

from dataclasses import replace
from functools import cache

import numpy as np

import oilbird
from oilbird.metrics import evaluate
from oilbird.sensors import ImuSample, PointScan
from oilbird.simulate import point_drive

HANDHELD_RIG = """
[radar.ti]
topic = "/ti_mmwave/radar_scan_pcl"
position = [0.03, 0.03, -0.06]
quaternion_xyzw = [0.91868123, -0.38694684, -0.07175711, -0.03388005]
"""


@cache
def simulated(kind, **options):
    drive = point_drive(kind, **options)
    return drive, list(drive)


def track(rig, measurements, **settings):
    """The finished Slam, and its live estimates."""
    slam = oilbird.Slam(rig, oilbird.Settings(**{"loops": False} | settings))
    live = [estimate for estimate in map(slam.add, measurements) if estimate]
    slam.finish()
    return slam, live


def ate_m(slam, reference):
    return evaluate(slam.trajectory(), reference).ate_m


def said(slam):
    return " ".join(slam.findings()["findings"])


def with_scans(measurements, change):
    return [change(each) if isinstance(each, PointScan) else each for each in measurements]


def with_imu(measurements, gyro, accelerometer):
    return [
        replace(
            each,
            angular_velocity=gyro @ each.angular_velocity,
            acceleration=accelerometer @ each.acceleration,
        )
        if isinstance(each, ImuSample)
        else each
        for each in measurements
    ]


def gap_m(slam):
    """From start to end: across, and in height."""
    first, *_, last = slam.trajectory().positions
    return np.hypot(*(last - first)[:2]), abs(last[2] - first[2])
