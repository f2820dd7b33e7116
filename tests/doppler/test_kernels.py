from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from oilbird.odometry.doppler import algebra, model, propagation, state, update, velocity
from oilbird.odometry.doppler.places import PointRegistrar
from oilbird.protocols import Submap
from oilbird.sensors import Imu, PointRadar

SIZE = state.MOUNTS + 3
RADAR = model.radar_model(PointRadar(), -np.array([3.0, 0.5, 0.4]), True)


def some_state():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 0.1, SIZE)
    values[state.VELOCITY] = 10
    return values, Rotation.random(3, rng=rng).as_matrix()


def nudged(axis, step):
    values, rotations = some_state()
    state.correct(values, rotations, np.eye(SIZE)[axis] * step)
    return values, rotations


def pose_change(before, after, frame):
    R, rows = before[1][frame], slice(6 * frame, 6 * frame + 3)
    return np.r_[
        R.T @ (after[0][rows] - before[0][rows]), Rotation.from_matrix(R.T @ after[1][frame]).as_rotvec()
    ]


def test_rotation_and_solve_agree_with_scipy_and_numpy():
    np.testing.assert_allclose(
        algebra.rotation((0.3, -2.0, 1.0)), Rotation.from_rotvec([0.3, -2, 1]).as_matrix()
    )
    matrix, right = np.random.default_rng(1).normal(size=(2, 9, 9))
    matrix[0, 0] = 0
    expected = np.linalg.solve(matrix, right)
    algebra.solve(matrix, right)
    np.testing.assert_allclose(right, expected)


def test_the_measurement_jacobian_matches_finite_differences():
    def seen(values, rotations):
        place = values[state.MAP : state.MAP + 3] + rotations[1] @ RADAR["position"][0]
        return rotations[2].T @ update.radar_velocity(values, RADAR), place, rotations[1] @ rotations[2]

    values, rotations = some_state()
    jacobian, base = update.sensitivity(values, RADAR, 0, (0.0, 0.0, 0.0)), seen(values, rotations)
    for axis in range(SIZE):
        moved = seen(*nudged(axis, 1e-6))
        turn = Rotation.from_matrix(moved[2] @ base[2].T).as_rotvec()
        change = np.r_[
            rotations[2] @ (moved[0] - base[0]), rotations[1].T @ (moved[1] - base[1]), rotations[1].T @ turn
        ]
        np.testing.assert_allclose(jacobian[:, axis], change / 1e-6, atol=1e-4)


@pytest.mark.parametrize("axis", [*range(state.RATE), *range(state.GYRO_BIAS, state.LAG)])
def test_the_covariance_follows_the_inertial_motion(axis):
    motion = model.motion_model(model.AUTOMOTIVE, True, Imu(), True)
    samples = np.column_stack([np.arange(11) * 1e-3, np.tile([0.1, -0.2, 0.5, 1, 2, 9], (11, 1))])
    covariance, plain, moved = np.zeros((SIZE, SIZE)), some_state(), nudged(axis, 1e-6)
    covariance[axis, axis] = covariance[state.LAG, axis] = covariance[axis, state.LAG] = (
        1  # the lag stays put
    )
    for each, P in ((plain, covariance), (moved, np.zeros((SIZE, SIZE)))):
        propagation.propagate(*each, P, motion, samples, 0.0, 0.01)
    change = np.r_[
        pose_change(plain, moved, 0),
        pose_change(plain, moved, 1),
        (moved[0] - plain[0])[state.VELOCITY : state.RATE],
    ]
    tied = slice(0, 6) if axis < state.VELOCITY else slice(0)  # the odom pose is tied to the map on purpose
    error = np.abs(covariance[: state.RATE, state.LAG] - change / 1e-6)
    assert error[tied].max(initial=0) < 0.006 and error[tied.stop :].max() < 3e-4


def test_the_vote_prefers_a_deep_scene_to_a_larger_vehicle():
    rng = np.random.default_rng(2)
    points = np.vstack(
        [rng.uniform((10, -30, -3), (80, 30, 5), (40, 3)), rng.uniform((4, -1, 0), (5, 1, 2), (60, 3))]
    )
    doppler = -points @ [12, 1, 0] / np.linalg.norm(points, axis=1) * (np.arange(100) < 40)
    found, votes = velocity.consensus(velocity.as_rays(points, doppler, np.eye(3)), RADAR)
    np.testing.assert_allclose(found, [12, 1, 0], atol=0.01)
    assert votes.tolist() == [True] * 40 + [False] * 60


@pytest.mark.parametrize("scale", [1.0, 0.25])
def test_tilted_submaps_register_from_any_heading_and_strength_ranks_them(scale):
    rng = np.random.default_rng(3)
    world, strengths = scale * rng.uniform((-60, -60, 0), (60, 60, 5), (600, 3)), rng.normal(0, 6, 600)
    world[:300, 1] = np.round(world[:300, 1] / (30 * scale)) * 30 * scale

    def seen_from(angles, position):
        pose = np.eye(4)
        pose[:3, :3], pose[:3, 3] = (
            Rotation.from_euler("xyz", angles).as_matrix(),
            np.multiply(position, scale),
        )
        extras = {"strength_db": strengths, "up": np.tile(pose[2, :3], (600, 1))}
        return pose, Submap(0, (world - pose[:3, 3]) @ pose[:3, :3], np.ones(600), extras)

    (a, first), (b, second) = seen_from([3.0, 0.2, 0.4], [0, 0, 0]), seen_from([0.1, -0.3, 2.0], [8, -5, 1.5])
    target = PointRegistrar(scale, True).prepare(first)
    match = target.locate(second)
    np.testing.assert_allclose(match.T_target_source, np.linalg.solve(a, b), atol=0.05 * scale)
    other = target.locate(replace(second, extras=second.extras | {"strength_db": strengths + 15}))
    assert other.quality < match.quality / 2
