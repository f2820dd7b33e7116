"""The geometry gives the right answer before any training, and training improves on it."""

import numpy as np
import pytest
from flow.scenes import CAR, DT_S, STANDING, street

torch = pytest.importorskip("torch")

from oilbird.geometry import se3  # noqa: E402
from oilbird.models.flow import MOST_POINTS, FlowNet  # noqa: E402
from oilbird.models.flow_geometry import Cloud, stacked  # noqa: E402
from oilbird.models.flow_inference import FlowEstimator  # noqa: E402
from oilbird.models.flow_motion import Motion  # noqa: E402
from oilbird.simulate import point_drive  # noqa: E402
from oilbird.training.flow import FlowTask  # noqa: E402
from oilbird.training.flow_baselines import ICP_SETTINGS, rigid_icp, standing  # noqa: E402
from oilbird.training.flow_clips import Pair  # noqa: E402
from oilbird.training.trainer import Trainer, Worker  # noqa: E402


@pytest.fixture
def network():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    return FlowNet()


@pytest.fixture(scope="module")
def trained():
    """With no labels and no odometry, on other streets than the tests use."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    rng, clips = np.random.default_rng(0), []
    for seed in range(1, 13):
        scans = street(rng.uniform(5, 14), rng.uniform(-0.5, 0.5), (0, rng.uniform(4, 10), 0), seed)[:2]
        scans = [(rows + rng.normal(0, 0.03, rows.shape)).astype(np.float32) for rows in scans]
        clips.append([Pair(*scans, DT_S, None)])
    task = FlowTask([clips], 1.0, None)
    list(Trainer(task, Worker(torch.device("cpu")), 60, 0).fit(None, "", lambda: False))
    return task.network


def errors(found, truth):
    return np.linalg.norm(found - truth, axis=1)


def test_a_crossing_car_gets_its_sideways_flow(network):
    first, second, _, flow = street(yaw_rate=0)
    found = FlowEstimator(network).between(first, second, DT_S)
    assert errors(found.flow, flow)[STANDING].mean() < 0.05
    assert np.median(errors(found.flow, flow)[CAR]) < 0.15  # it travels 0.8 m


def test_training_finds_the_car_where_its_doppler_is_blind(trained):
    first, second, *_ = street(yaw_rate=0)
    found = FlowEstimator(trained).between(first, second, DT_S)
    assert standing(first, 0.3)[1][CAR].sum() >= 5
    assert (found.standing[STANDING] > 0.5).all() and (found.standing[CAR] < 0.5).sum() >= 37


@pytest.mark.parametrize("backward", [False, True])
def test_the_remembered_turn_settles_on_the_true_one(network, backward):
    first, second, pose, _ = street(yaw_rate=0.6, car_velocity=(0, 0, 0))
    arguments = (second, first, -DT_S) if backward else (first, second, DT_S)
    estimator, undo = FlowEstimator(network), pose if backward else np.linalg.inv(pose)
    misses = [se3.size(undo @ estimator.between(*arguments).T_other_scan) for _ in range(4)]
    assert misses[-1][0] < 0.02 and misses[-1][1] < min(misses[0][1] / 2, 0.003)


def test_neither_padding_nor_its_neighbours_in_a_batch_change_an_answer(network):
    first, second, *_ = street()
    longer = np.vstack([first, street(seed=1)[0][:60]])

    def answer(sources, targets):
        source, target, dt = (
            Cloud.of(stacked(sources)),
            Cloud.of(stacked(targets)),
            torch.full((len(sources), 1), DT_S),
        )
        found = network(
            source, target, source, dt, Motion.unknown(dt), torch.zeros(len(dt), dtype=torch.long)
        )
        return found.carried(source.points, dt)[-1, : len(first)].detach()

    np.testing.assert_allclose(
        answer([longer, first], [longer, second]), answer([first], [second]), atol=2e-3
    )


def test_flat_dense_tiny_and_degenerate_scans(network):
    first, second, *_ = street()
    flat = np.array([1, 1, 0, 1, 1], np.float32)
    assert not FlowEstimator(network).between(first * flat, second * flat, DT_S).flow[:, 2].any()

    dense = np.vstack([street(seed=seed)[0] for seed in range(4)])
    assert len(FlowEstimator(network).between(dense, dense, DT_S).flow) == len(dense) > MOST_POINTS
    for rows in (first[:5], np.zeros((20, 5), np.float32), np.tile(first[:1], (30, 1))):
        assert np.isfinite(FlowEstimator(network).between(rows, rows, DT_S).flow).all()

    estimator = FlowEstimator(network)
    scans = (0.0, first), (0.1, second), (5.0, first), (5.1, second[:2]), (5.2, first)
    answered = [estimator.add(time_s, rows[:, :3], rows[:, 3], None) is not None for time_s, rows in scans]
    assert answered == [False, True, False, False, False]


def test_a_small_radar_sees_the_same_scene_at_its_own_scale(network):
    small = FlowNet(scale=0.25)
    small.load_state_dict(network.state_dict())
    found = []
    for each in (network, small):
        estimator = FlowEstimator(each)
        for time_s, rows in zip((0, DT_S), street()[:2], strict=True):
            advice = estimator.add(time_s, each.scale * rows[:, :3], each.scale * rows[:, 3], rows[:, 4])
        found.append(np.vstack([advice.flow, advice.T_other_scan[:3, 3]]) / each.scale)
    np.testing.assert_allclose(*found, atol=1e-4)


def test_the_scans_alone_teach_every_weight():
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    scans = [(rows + rng.normal(0, 0.03, rows.shape)).astype(np.float32) for rows in street()[:2]]
    task = FlowTask([[[Pair(*scans, DT_S, None), Pair(*scans[::-1], -DT_S, None)] * 3]], 1.0, None)
    batch = task.batch(rng)
    before = task.losses(batch)
    sum(before.values()).backward()
    assert before["odometry"] == 0
    for name, weights in task.network.named_parameters():
        assert weights.grad.isfinite().all() and weights.grad.any(), name


@pytest.mark.parametrize("settings", ICP_SETTINGS)
def test_the_baseline_registers_a_standing_street(settings):
    first, second, pose, _ = street(car_velocity=(0, 0, 0))
    np.testing.assert_allclose(rigid_icp(Pair(first, second, DT_S, None), *settings), pose, atol=1e-3)


def test_simulated_crossing_vehicles_move_as_their_doppler_says():
    drive = point_drive(
        "4d", route="straight", length_m=40, start_speed=14, traffic=0, crossing=10, trials=False
    )
    rows = []
    for scan, T_world_radar, own in drive.scans_with_motion():
        rays = scan.points @ T_world_radar[:3, :3].T / np.linalg.norm(scan.points, axis=1, keepdims=True)
        misfits = scan.doppler - ((own - 14 * T_world_radar[:3, 0]) * rays).sum(axis=1)
        rows.append(np.column_stack([own, misfits])[np.linalg.norm(own, axis=1) > 0])
    vx, vy, _, misfits = np.abs(np.vstack(rows)).T
    assert len(vx) > 200 and (vx < 0.2 * vy).all() and np.median(misfits) < 0.15
