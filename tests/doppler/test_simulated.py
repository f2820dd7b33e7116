from dataclasses import replace

import numpy as np
import pytest
from doppler.runs import ate_m, said, simulated, track, with_imu, with_scans
from scipy.spatial.transform import Rotation

import oilbird
from oilbird.cli import main
from oilbird.errors import InputError
from oilbird.estimate import Status
from oilbird.geometry import se2, se3
from oilbird.sensors import Imu, PointScan, Rig
from oilbird.simulate import write_bag
from oilbird.simulate.car import SPARSE_S, START_NS, TRUCK_S
from oilbird.slam.merge import merge


def loop():
    return simulated("4d", length_m=850)


def highway():
    return simulated("car", length_m=150, route="straight", start_speed=25, traffic=5)


def seconds(scan):
    return (scan.time_ns - START_NS) / 1e9


@pytest.fixture(scope="module")
def looped():
    return track(loop()[0].rig, loop()[1], loops=True)


def test_the_simulated_doppler_is_the_rate_of_range_and_the_imu_follows_the_truth():
    drive, measurements = highway()
    scan, still = next(drive.labelled_scans())
    along = scan.points @ drive.true_mounts[scan.radar][0, :3] / np.linalg.norm(scan.points, axis=1)
    assert np.median(np.abs(scan.doppler + 25 * along)[still]) < 0.3

    drive, measurements = loop()
    turned = sum(m.angular_velocity[2] for m in measurements if not isinstance(m, PointScan)) * 0.005
    headings = np.unwrap(se2.from_matrix(drive.reference().T_world_body)[:, 2])
    assert turned == pytest.approx(headings[-1] - headings[0], abs=0.15) and turned > 6


def test_a_loop_in_space_through_a_truck_and_a_sparse_stretch(looped):
    (drive, measurements), (slam, live) = loop(), looped
    scans = [each for each in measurements if isinstance(each, PointScan)]
    assert {len(s.points) for s in scans if SPARSE_S[0] < seconds(s) < SPARSE_S[1]} == {8}
    blocked = [scan for scan in scans if TRUCK_S[0] < seconds(scan) < TRUCK_S[1]]
    assert np.median([np.mean(np.linalg.norm(scan.points, axis=1) < 8) for scan in blocked]) > 0.8
    assert any(e.status is Status.COASTING for e in live if TRUCK_S[0] < seconds(e) < TRUCK_S[1])
    assert ate_m(slam, drive.reference()) < 0.7 and len(slam.solution().loops) >= 3
    assert "found again" not in said(slam)


def test_clutter_that_fits_by_chance_does_not_steer_a_blocked_radar(looped):
    blocked = [e for e in looped[1] if TRUCK_S[0] < seconds(e) < TRUCK_S[1]]
    assert not any(0 < estimate.points < 8 for estimate in blocked)


@pytest.mark.parametrize("speed", [0.0, 0.8])
def test_slow_movers_inside_the_gate_do_not_drag_the_velocity(speed):
    """Nearly half of the points are of people, who recede on the right and approach on the left."""
    rng, scans = np.random.default_rng(0), []
    world = rng.uniform([2, -3, 0], [8, 3, 0], (30, 3))
    for k in range(15):
        people = rng.uniform([1.5, 0.5, 0], [5, 3, 0], (26, 3)) * np.repeat([[1, 1, 1], [1, -1, 1]], 13, 0)
        points = np.vstack([world - [speed * k / 20, 0, 0], people])
        own = np.r_[np.zeros(30), -np.sign(people[:, 1]) * rng.uniform(0.25, 0.9, 26)]
        doppler = own - speed * points[:, 0] / np.linalg.norm(points, axis=1) + rng.normal(0, 0.02, 56)
        scans.append(PointScan(k * 50_000_000, points, doppler))
    _, live = track(Rig({"main": oilbird.PointRadar(10, elevation=False)}), scans)
    assert np.abs([estimate.velocity[:2] - [speed, 0] for estimate in live]).max() < 0.1


def test_each_loop_is_true_in_all_six_axes(looped):
    truth, map_ = loop()[0].reference().T_world_body, looped[0].map()
    for first, second, T_first_second, _ in map_.loops:
        expected = np.linalg.solve(truth[map_.submaps[first].scan], truth[map_.submaps[second].scan])
        metres, radians = se3.size(np.linalg.solve(expected, T_first_second))
        assert metres < 0.6 and radians < np.radians(1)


def test_gravity_levels_even_the_first_pose_of_a_car_that_starts_by_accelerating(looped):
    ups = looped[0].trajectory().T_world_body[:, 2, :3], loop()[0].reference().T_world_body[:, 2, :3]
    assert np.degrees(np.linalg.norm(ups[0] - ups[1], axis=1)).max() < 1


def test_another_drive_is_found_in_the_map_and_merges_with_it(looped):
    drive, measurements = simulated("4d", length_m=130, seed=5, lane="outer", start_speed=10)
    localizer = oilbird.Localizer(drive.rig, looped[0].map())
    estimates = [estimate for estimate in map(localizer.add, measurements) if estimate]
    T_map_world = looped[0].trajectory().T_world_body[0] @ np.linalg.inv(
        loop()[0].reference().T_world_body[0]
    )
    truth = (T_map_world @ drive.reference().T_world_body)[:, :3, 3]
    misses = [
        np.linalg.norm(e.T_world_body[:3, 3] - at) for e, at in zip(estimates, truth, strict=True) if e.placed
    ]
    assert len(misses) > 0.8 * len(estimates) and np.median(misses) < 1
    assert merge([looped[0].map(), track(drive.rig, measurements)[0].map()]).joined == [0, 1]


def test_an_imu_with_no_mount_is_placed_by_a_cars_turns():
    drive, measurements = loop()
    turn = Rotation.from_rotvec([1, 2, 0.5]).as_matrix()
    slam, live = track(replace(drive.rig, imu=Imu(mount_known=False)), with_imu(measurements, turn, turn))
    assert "estimated from the motion" in said(slam) and ate_m(slam, drive.reference()) < 1
    steps = np.linalg.norm(np.diff([estimate.T_odom_body[:3, 3] for estimate in live[:330]], axis=0), axis=1)
    assert steps.max() < 1.7  # 14 m/s; tracking the start again must not make the live pose jump


def test_a_mirrored_gyro_is_not_mistaken_for_an_imu_upside_down():
    drive, measurements = loop()
    slam, _ = track(drive.rig, with_imu(measurements, np.diag([1.0, 1, -1]), np.eye(3)))
    assert not slam.findings()["imu_used"] and "mirrored axis" in said(slam)


def test_labels_and_velocity_from_a_start_at_speed():
    drive, measurements = highway()
    slam, live = track(drive.rig, measurements)
    assert np.abs([estimate.velocity[0] - 25 for estimate in live[4:]]).max() < 0.3
    moving, still = (
        np.hstack([e.moving for e in live]),
        np.hstack([still for _, still in drive.labelled_scans()]),
    )
    assert moving[still].mean() < 0.1 and moving[~still].mean() > 0.9
    points, _ = slam.map().cloud()
    on_the_road = (points[:, 1] > -1) & (points[:, 1] < 5) & (points[:, 0] > 0)
    assert on_the_road.mean() < 0.01


def test_a_mounting_yaw_that_is_stated_wrongly_is_refined():
    drive, measurements = simulated("car", length_m=300, route="straight", start_speed=25)
    error = se2.as_matrix(np.array([0, 0, np.radians(1.5)]))
    radars = {
        name: replace(r, T_body_sensor=drive.true_mounts[name] @ error)
        for name, r in drive.rig.radars.items()
    }
    turns = track(Rig(radars), measurements)[0].findings()["refined"]["mount_turns_deg"]
    np.testing.assert_allclose([turn[2] for turn in turns.values()], -1.5, atol=0.4)


@pytest.mark.parametrize("kind", ["car", "4d"])
def test_no_drift_while_parked(kind):
    drive, measurements = simulated(kind, length_m=5, parked_s=15.0 if kind == "4d" else 6.0)
    parked = [each for each in measurements if seconds(each) < drive.route.duration_s - 4]
    poses = track(drive.rig, parked)[0].trajectory().T_world_body
    metres, radians = se3.size(np.linalg.solve(poses[10], poses[-1]))
    assert metres < 0.05 and radians < np.radians(0.2)


def test_late_simultaneous_repeated_empty_and_broken_scans():
    drive, measurements = highway()
    expected = track(drive.rig, measurements)[0].trajectory().positions[-1]
    scans = list(measurements)
    scans[50], scans[51] = scans[51], scans[50]
    scans[60] = replace(scans[60], points=np.zeros((0, 3)), doppler=np.zeros(0), strength_db=None)
    scans[70] = replace(scans[70], doppler=np.r_[np.nan, np.inf, scans[70].doppler[2:]])
    scans[81] = replace(scans[81], time_ns=scans[80].time_ns)
    scans.insert(91, scans[90])
    slam, live = track(drive.rig, scans)
    assert [live[k].status for k in (51, 60, 70, 81, 91)] == [
        "tracked",
        "coasting",
        "tracked",
        "tracked",
        "skipped",
    ]
    assert live[70].moving[:2].all() and len(live[70].moving) == len(scans[70].points)
    assert (np.diff(slam.trajectory().times_ns) > 0).all()
    assert np.linalg.norm(slam.trajectory().positions[-1] - expected) < 0.5
    with pytest.raises(InputError, match="no radar called roof"):
        slam.add(replace(scans[-1], radar="roof"))


def test_a_long_silence_is_lost_and_a_wrong_velocity_is_recovered():
    drive, measurements = highway()
    later = with_scans(measurements[100:], lambda scan: replace(scan, time_ns=scan.time_ns + 3600 * 10**9))
    _, live = track(drive.rig, measurements[:100] + later)
    assert live[100].status is Status.LOST and live[-1].velocity[0] == pytest.approx(25, abs=0.3)

    standing = with_scans(measurements[:20], lambda scan: replace(scan, doppler=0 * scan.doppler))
    slam, live = track(drive.rig, standing + measurements[20:])
    assert "found again" in said(slam) and live[120].velocity[0] == pytest.approx(25, abs=0.3)


def test_a_bag_holds_the_drive_and_its_odometry_topic_changes_no_pose(tmp_path):
    assert main(["simulate", "4d", str(tmp_path / "true"), "--length", "20"]) == 0
    assert main(["simulate", "car", str(tmp_path / "true")]) == 1
    drive, _ = simulated("4d", length_m=20)

    class Misreported(type(drive)):
        def reference(self):
            return replace(drive.reference(), T_world_body=drive.reference().T_world_body[::-1])

    fields = {name: getattr(drive, name) for name in drive.__dataclass_fields__}
    write_bag(Misreported(**fields), tmp_path / "false")
    true, false = (oilbird.run(tmp_path / name, tmp_path / f"{name}_out") for name in ("true", "false"))
    np.testing.assert_array_equal(true.trajectory.T_world_body, false.trajectory.T_world_body)
    assert true.evaluation.ate_m < 0.1 < 1 < false.evaluation.ate_m
