"""The geometry under the odometry, against known answers and finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oilbird.geometry import se2, se3
from oilbird.odometry.clouds import condense
from oilbird.odometry.planar.field import Field
from oilbird.odometry.planar.search import search
from oilbird.odometry.spinning import motion
from oilbird.odometry.spinning.extraction import Returns
from oilbird.odometry.spinning.sweep import place

STATE = np.array([3.0, -2.0, 0.7, 12.0, 0.4, 0.3, 1.5, -0.5, 0.2])
poses = st.tuples(*[st.floats(-50, 50)] * 3).map(np.array)


def differences(function, x, step=1e-6):
    return np.stack(
        [(function(x + h) - function(x - h)) / (2 * step) for h in step * np.eye(len(x))], axis=-1
    )


def one_return(range_m, azimuth, time=0.0, sign=1.0):
    return Returns(*(np.array([value]) for value in (range_m, azimuth, time, sign, 1.0)))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(poses, poses)
def test_planar_poses_compose_as_their_matrices_do(a, b):
    assert se2.as_matrix(se2.compose(a, b)) == pytest.approx(se2.as_matrix(a) @ se2.as_matrix(b), abs=1e-9)
    assert se2.compose(a, se2.between(a, b)) == pytest.approx(b, abs=1e-9)


def test_a_similarity_survives_the_trip_through_its_vector():
    vector = np.array([1, 2, 3, 0.3, -0.2, 0.5, np.log(2)])
    pose = se3.from_vector(vector)
    assert se3.as_vector(pose) == pytest.approx(vector)
    assert se3.size(pose) == pytest.approx((np.sqrt(14), np.linalg.norm(vector[3:6])))


def test_the_sweep_jacobian_matches_finite_differences():
    rng = np.random.default_rng(0)
    columns = rng.uniform([3, -3, -0.125], [100, 3, 0.125], (40, 3)).T.copy()
    returns = Returns(*columns, rng.choice([-1.0, 1.0], 40), np.ones(40))
    calibration = np.array([0.05, -0.3, 0.002, -0.001, 0.001, 0.003])
    numeric = differences(lambda state: place(returns, state, calibration).points, STATE)
    assert place(returns, STATE, calibration).jacobian == pytest.approx(numeric, abs=1e-6)


@pytest.mark.parametrize(("azimuth", "sign", "expected"), [(0, 1, 20.7), (np.pi, 1, -18.7), (0, -1, 18.7)])
def test_doppler_and_offset_move_a_return_along_its_beam(azimuth, sign, expected):
    driving = np.array([0, 0, 0, 20.0, 0, 0, 0, 0, 0])
    placed = place(
        one_return(20.0, float(azimuth), sign=float(sign)), driving, np.array([0.05, -0.3, 0, 0, 0, 0])
    )
    assert placed.points[0] == pytest.approx([expected, 0], abs=1e-9)


def test_a_late_beam_starts_from_where_the_sensor_then_was():
    driving = np.array([0, 0, np.pi / 2, 20.0, 0, 0, 0, 0, 0])
    placed = place(one_return(10.0, np.pi / 2, time=0.1), driving, np.zeros(6))
    assert placed.points[0] == pytest.approx([-10, 2])


def test_the_motion_jacobian_matches_finite_differences():
    numeric = differences(lambda state: motion.advance(state, 0.25)[0], STATE)
    assert motion.advance(STATE, 0.25)[1] == pytest.approx(numeric, abs=1e-6)


def test_the_field_gradient_matches_finite_differences():
    rng = np.random.default_rng(1)
    points, field = rng.uniform(-10, 10, (300, 2)), Field(0.25, 15, np.zeros(2), floor=0.05)
    field.draw(points, np.ones(300), np.zeros(2))
    near = points + rng.normal(0, 0.1, points.shape)
    numeric = differences(lambda shift: field.sample(near + shift, np.ones(300)).scores, np.zeros(2))
    samples = field.sample(near, np.ones(300))
    assert samples.gradients == pytest.approx(numeric, abs=1e-4)
    assert np.linalg.eigvalsh(samples.curvatures).min() > -1e-9


@pytest.mark.parametrize(("centre", "kept"), [([7.3, -4.1], 0.5), ([500.0, 0.0], 0.0), ([0.0, -500.0], 0.0)])
def test_scrolling_a_field_fades_it_and_moves_nothing(centre, kept):
    point, field = np.array([[3.1, 2.2]]), Field(0.25, 20, np.zeros(2), floor=1.0)
    field.draw(point, np.ones(1), np.zeros(2))
    before = np.expm1(field.sample(point, np.ones(1)).scores)
    field.recentre(np.array(centre), fade=0.5)
    assert np.expm1(field.sample(point, np.ones(1)).scores) == pytest.approx(kept * before)


def test_the_search_finds_a_pose_far_from_the_guess():
    world, pose = np.random.default_rng(2).uniform(-60, 60, (300, 2)), np.array([8.0, -5.0, 0.2])
    field = Field(1.0, 80, np.zeros(2), floor=0.15)
    field.draw(world, np.ones(300), np.zeros(2))
    (found,) = search(se2.transform(se2.inverse(pose), world), np.ones(300), field, np.zeros(3), 12, 0.3)
    assert found == pytest.approx(pose, abs=0.02)


def test_condensing_keeps_the_heaviest_voxels_at_their_centroids():
    points = np.array([[0.1, 0.1], [0.4, 0.1], [5.0, 5.0], [-3.2, 1.0]])
    centroids, weights = condense(points, np.array([1.0, 2.0, 0.1, 1.0]), 1.0, most=2)
    assert centroids == pytest.approx(np.array([[-3.2, 1.0], [0.3, 0.1]]))
    assert weights == pytest.approx([1, 3])
