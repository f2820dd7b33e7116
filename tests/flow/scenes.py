"""A street with one car that crosses it, seen exactly."""

import json

import numpy as np

from oilbird.geometry import se3

DT_S = 0.1
STANDING, CAR = slice(0, 150), slice(150, None)


def street(speed=10.0, yaw_rate=0.3, car_velocity=(0.0, 8.0, 0.0), seed=0):
    """Two scans as rows of x, y, z, Doppler and strength, `T_second_first`, and the true flow."""
    rng = np.random.default_rng(seed)
    world, car = (
        rng.uniform([20, -30, -1], [70, 30, 4], (150, 3)),
        rng.uniform([12, -2, 0], [13, 2, 1], (40, 3)),
    )
    points, strengths = np.vstack([world, car]), rng.normal(size=190)
    own = np.zeros_like(points)
    own[CAR] = car_velocity
    turn = yaw_rate * DT_S
    pose = np.linalg.inv(
        se3.from_vector(
            np.array([speed * DT_S * np.cos(turn / 2), speed * DT_S * np.sin(turn / 2), 0, 0, 0, turn])
        )
    )
    later = se3.transform(pose, points + own * DT_S)

    def scan(places, velocities):
        doppler = ((velocities - [speed, 0, 0]) * places).sum(axis=1) / np.linalg.norm(places, axis=1)
        return np.column_stack([places, doppler, strengths]).astype(np.float32)

    return scan(points, own), scan(later, own @ pose[:3, :3].T), pose, later - points


def write_pair(path, seed, labelled=False, label_error_m=0.0):
    first, second, pose, flow = street(speed=6 + seed % 5, seed=seed)
    names = "car_loc_x", "car_loc_y", "car_loc_z", "car_vel_r", "rcs"
    pair = {
        "pc1": dict(zip(names, first.T.tolist(), strict=True)),
        "pc2": dict(zip(names, second.T.tolist(), strict=True)),
        "interval": DT_S,
        "trans": np.linalg.inv(pose).tolist(),
        "gt": (flow + label_error_m).tolist() if labelled else [],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(pair))
