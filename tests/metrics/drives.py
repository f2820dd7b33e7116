"""Trajectories with known answers."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.geometry import Trajectory, se2

START_NS = 1_600_000_000 * 10**9


def integrate(speed, turn_rate, period_s=0.25):
    heading = np.cumsum(turn_rate) * period_s
    x, y = np.cumsum(speed * [np.cos(heading), np.sin(heading)], axis=1) * period_s
    times_ns = START_NS + round(period_s * 1e9) * np.arange(len(x))
    return Trajectory(times_ns, se2.as_matrix(np.column_stack([x, y, heading])))


def town(count=600, period_s=0.25, stretch=1.0, gyro_bias=0.0, parked_s=0.0):
    time = (np.arange(count) * period_s - parked_s).clip(0)
    speed = (8 + 4 * np.sin(time / 3) + 2 * np.sin(time / 1.3)) * (time / 5).clip(max=1)
    return integrate(stretch * speed, 0.2 * np.sin(time / 7) ** 3 + gyro_bias, period_s)


def straight(count=600, speed=10.0):
    return integrate(np.full(count, speed), np.zeros(count))


def rows(trajectory, selection):
    return replace(
        trajectory, times_ns=trajectory.times_ns[selection], T_world_body=trajectory.T_world_body[selection]
    )


def later(trajectory, seconds):
    return replace(trajectory, times_ns=trajectory.times_ns + round(seconds * 1e9))


def moved(trajectory, rotation_vector, shift=(30, -7, 0)):
    transform = np.eye(4)
    transform[:3, :3], transform[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), shift
    return replace(trajectory, T_world_body=transform @ trajectory.T_world_body)


def as_gps(trajectory, sigma_m=0.0, seed=0):
    poses = np.tile(np.eye(4), (len(trajectory), 1, 1))
    noise = np.random.default_rng(seed).normal(0, sigma_m, (len(poses), 2))
    poses[:, :2, 3] = trajectory.positions[:, :2] + noise
    return Trajectory(trajectory.times_ns, poses, oriented=False)
