"""The back end through its interface alone, in every group."""

import numpy as np
import pytest
from driving import feed
from landmark_world import EVERY, FREEDOMS, LAP, LandmarkFrontEnd, true_pose

import oilbird
from oilbird.geometry import se3
from oilbird.slam.graph import Edge, optimise

pytestmark = pytest.mark.parametrize("group", ["SE2", "SE3", "Sim3"])
STEPS = range(LAP + 80)


def truth(group, steps=STEPS):
    return np.linalg.solve(true_pose(group, 0), np.array([true_pose(group, step) for step in steps]))


def lap_gap(poses):
    """How far the second lap lies from the first."""
    return np.linalg.norm(poses[LAP:, :3, 3] - poses[:-LAP, :3, 3], axis=1).max()


def mapped(group, **options):
    slam = oilbird.Slam(LandmarkFrontEnd(group, **options))
    return slam, feed(slam, STEPS), slam.finish()


def test_a_loop_closes_the_ring_live_and_with_hindsight(group):
    slam, live, solution = mapped(group)
    odometry = np.array([estimate.T_odom_body for estimate in live])
    assert lap_gap(odometry) > 1.5
    assert lap_gap(slam.trajectory().T_world_body) < 0.3
    assert np.linalg.norm(live[-1].T_world_body[:3, 3] - slam.trajectory().positions[-1]) < 1.0
    assert se3.scale(slam.trajectory().T_world_body) == pytest.approx(1)
    assert len(solution.loops) > 10


def test_a_registrar_that_lies_every_third_time_gets_no_false_loop_in(group):
    slam, _, solution = mapped(group, lie_every=3)
    anchors = truth(group)[::EVERY]
    assert len(solution.loops) > 5
    for edge in solution.map.loops:
        expected = np.linalg.solve(anchors[edge.first], anchors[edge.second])
        assert edge.T_first_second[:3, 3] == pytest.approx(expected[:3, 3], abs=1.0)
    assert lap_gap(slam.trajectory().T_world_body) < 0.5


def test_the_graph_itself_rejects_injected_false_loops(group):
    map_ = mapped(group)[2].map
    false = [
        Edge(i, j, np.eye(4), map_.loops[0].covariance) for i, j in [(3, 25), (10, 31), (12, 50), (5, 46)]
    ]
    start = [np.eye(4)]
    for edge in map_.odometry:
        start.append(start[-1] @ edge.T_first_second)
    poses, kept = optimise(group, np.array(start), map_.odometry, map_.loops + false)
    assert kept == [True] * len(map_.loops) + [False] * 4
    assert poses[:, :3, 3] == pytest.approx(map_.T_world_submap[:, :3, 3], abs=0.1)


def test_a_saved_map_localizes_a_second_drive(group, tmp_path):
    slam, _, solution = mapped(group)
    solution.map.save(tmp_path)
    localizer = oilbird.Localizer(LandmarkFrontEnd(group), oilbird.Map.load(tmp_path))
    estimates = feed(localizer, range(50, 90))
    assert [estimate.placed for estimate in estimates] == [False] + [True] * 39
    assert localizer.trajectory().positions == pytest.approx(slam.trajectory().positions[51:90], abs=0.4)
    assert np.count_nonzero(estimates[-1].covariance.diagonal()) == sum(FREEDOMS[group][:6])
