"""A MEMS gyro and accelerometer, mounted at the radar and aligned with it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oilbird.geometry import se2
from oilbird.sensors import ImuSample
from oilbird.simulate.randomness import stream
from oilbird.simulate.route import Route

_STEP_NS = 10_000_000
_STEP_S = _STEP_NS / 1e9
_BATCH = 1000
_GRAVITY = 9.80665
_ACCELEROMETER_SIGMA = 0.02


@dataclass(frozen=True)
class ImuModel:
    gyro_noise_density: float = 1e-4
    """rad/s/√Hz."""
    gyro_bias: float = 1e-3
    """rad/s. Each axis starts within 30 % of this, with either sign."""
    gyro_bias_walk: float = 2e-6
    """rad/s/√s."""
    clock_offset_s: float = 0.0
    """How far the IMU's clock is ahead of the radar's."""


def imu_samples(model: ImuModel, route: Route, start_ns: int, seed: int) -> Iterator[ImuSample]:
    rng = stream("imu", seed)
    bias = model.gyro_bias * rng.uniform(0.7, 1.3, 3) * rng.choice([-1, 1], 3)
    first_stamp_ns = start_ns + round(model.clock_offset_s * 1e9)
    total = int(route.duration_s / _STEP_S) + 1
    for first in range(0, total, _BATCH):
        ticks = np.arange(first, min(first + _BATCH, total))
        times, shape = ticks * _STEP_S, (len(ticks), 3)
        biases = bias + rng.normal(0, model.gyro_bias_walk * _STEP_S**0.5, shape).cumsum(axis=0)
        bias = biases[-1]
        rates = biases + rng.normal(0, model.gyro_noise_density / _STEP_S**0.5, shape)
        rates[:, 2] += route.pose(times, 1)[:, 2]
        forces = rng.normal([0, 0, _GRAVITY], _ACCELEROMETER_SIGMA, shape)
        forces[:, :2] += se2.rotate(-route.pose(times)[:, 2], route.pose(times, 2))
        for tick, rate, force in zip(ticks.tolist(), rates, forces, strict=True):
            yield ImuSample(first_stamp_ns + tick * _STEP_NS, rate, force)
