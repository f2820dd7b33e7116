import numpy as np
import pytest

from oilbird import Imu
from oilbird.odometry.gyro import GyroLog, Headings, Verdict, heading_errors

TIMES = np.arange(1200) * 0.25
IMU = Imu(gyro_noise_density=1e-4, gyro_bias_walk=2e-6)


def heading(t):
    moving = np.maximum(t - 30, 0)
    return np.sin(moving / 7) ** 2 + 0.4 * np.sin(moving / 3.1) ** 2


def fuse(rate=lambda t, true: true, lag=0.0, keep=lambda t: t == t, shuffle=False):
    """A radar that drifts 0.1° in 100 m, and a gyro whose rate `rate` may spoil."""
    rng, t, log = np.random.default_rng(0), np.arange(-5, 305, 0.02), GyroLog()
    rates = rate(t, np.gradient(heading(t), t)) + rng.normal(0, 7e-4, len(t))
    order = np.argsort(t + shuffle * rng.uniform(0, 0.09, len(t)))
    for count, k in enumerate(order[keep(t[order])]):
        log.add(t[k] + lag, rates[k])
        if count % 12 == 0:
            log.settle()
    distances = 2.5 * (TIMES > 30)
    drift = 1.7e-5 * np.cumsum(distances)
    front = Headings(TIMES, heading(TIMES) + drift + rng.normal(0, 5e-4, 1200), distances, np.zeros(1200))
    errors, report = heading_errors(front, log, IMU)
    return np.abs(errors - drift).max() / drift.max(), report


@pytest.mark.parametrize("lag", [0.0, 1.72, -3.1])
def test_bias_scale_and_clock_offset_are_found_and_the_drift_removed(lag):
    remaining, report = fuse(lambda t, true: 1.01 * true + 0.004, lag)
    assert report.clock_offset_s == pytest.approx(lag, abs=0.01)
    assert report.bias_rad_s == pytest.approx(0.004, abs=1e-4)
    assert report.scale_error == pytest.approx(0.01, abs=0.002)
    assert remaining < 0.3


@pytest.mark.parametrize("factor", [-1, 0, 57.3, 0.5], ids=["reversed", "dead", "degrees", "tilted"])
def test_a_wrong_gyro_is_left_out(factor):
    remaining, report = fuse(lambda t, true: factor * true)
    assert (report.verdict, remaining) == (Verdict.DISAGREES, 1.0)


def test_a_gyro_whose_log_lies_elsewhere_in_time_is_left_out():
    assert fuse(lag=1000.0)[1].verdict is Verdict.UNTESTED


def test_a_gyro_at_ten_hertz_is_used():
    assert fuse(keep=lambda t: np.rint(t * 50) % 5 == 0)[1].verdict is Verdict.USED


def test_dropouts_and_slight_disorder_do_no_harm():
    assert fuse(keep=lambda t: t % 50 > 2, shuffle=True)[0] < 0.3
