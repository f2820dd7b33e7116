from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from driving import (
    ODOMETRY,
    RADAR,
    planar,
    position_errors,
    scans,
    short_drive,
    slam_of,
    town_loop,
    truth_from_start,
)

import oilbird
from oilbird import Status
from oilbird.geometry import se2
from oilbird.simulate import Town

FIXED = ODOMETRY.model_copy(
    update={"spinning": ODOMETRY.spinning.model_copy(update={"self_calibrate": False})}
)


def with_radar(rig, **changes):
    return oilbird.Rig({name: replace(radar, **changes) for name, radar in rig.radars.items()})


def first_part(count=120):
    drive, measurements = town_loop()
    return drive.rig, scans(measurements)[:count], truth_from_start(drive)[:count]


def test_a_kilometre_is_tracked_with_honest_covariances_and_a_smooth_live_pose():
    drive, measurements = town_loop()
    slam, live = slam_of(drive.rig, measurements)
    truth, poses = truth_from_start(drive), planar(slam.solution().estimates)
    assert {estimate.status for estimate in live} == {Status.TRACKED}
    assert position_errors(poses, truth).max() < 1.0
    assert slam.findings()["gyro"]["bias_rad_s"] == pytest.approx(0.001, abs=5e-4)

    errors = se2.between(se2.between(truth[:-1], truth[1:]), se2.between(planar(live)[:-1], planar(live)[1:]))
    errors[:, 2] = se2.wrap(errors[:, 2])
    sigmas = np.sqrt([estimate.covariance.diagonal()[se2.AXES] for estimate in live[1:]])
    assert np.abs(errors[:, :2]).max() < 0.15
    assert np.sqrt(np.mean((errors / sigmas) ** 2, axis=0)) == pytest.approx([1, 1, 1], abs=0.75)


def test_a_start_at_25_metres_a_second_locks_on_and_needs_the_doppler_correction():
    drive = short_drive(route="straight", start_speed=25, length_m=250)
    measurements, truth = scans(drive), truth_from_start(drive)
    slam, live = slam_of(drive.rig, measurements)
    assert [estimate.velocity[0] for estimate in live[1:]] == pytest.approx([25] * (len(live) - 1), abs=0.5)
    error = position_errors(planar(slam.solution().estimates), truth).max()
    blind, _ = slam_of(with_radar(drive.rig, doppler_beta_s=-0.049), measurements, FIXED)
    assert position_errors(planar(blind.solution().estimates), truth).max() > 2 * error


def test_a_parked_vehicle_does_not_drift_in_traffic():
    drive = short_drive(parked_s=60, length_m=50, traffic=3)
    _, live = slam_of(drive.rig, scans(drive)[:235])
    assert np.abs(planar(live)).max(axis=0) == pytest.approx(0, abs=0.04)


def test_an_unknown_radar_calibrates_itself_sign_included():
    drive = short_drive(radar=replace(RADAR, doppler_beta_s=-0.05), start_speed=10, length_m=500)
    skewed = [replace(scan, azimuths=scan.azimuths + 0.003 * np.cos(scan.azimuths)) for scan in scans(drive)]
    slam, _ = slam_of(with_radar(drive.rig, doppler_beta_s=None, range_offset_m=0.0), skewed)
    found = slam.findings()["calibration"]
    assert found["doppler_beta_s"] == pytest.approx(-0.05, abs=0.008)
    assert found["range_offset_m"] == pytest.approx(-0.31, abs=0.08)
    assert found["encoder_error_rad"][0] == pytest.approx(-0.003, abs=0.0012)


@pytest.mark.parametrize("triangular", [False, True])
def test_a_tunnel_is_degenerate_and_crossed_at_the_right_speed_without_a_loop(triangular):
    radar = replace(RADAR, triangular_chirp=triangular)
    drive = short_drive(Town(tunnel_m=480), radar=radar, route="straight", start_speed=25, length_m=900)
    slam, live = slam_of(drive.rig, drive, oilbird.Settings())
    truth = se2.from_matrix(drive.reference().T_world_body)
    inside = [estimate for estimate, pose in zip(live, truth, strict=True) if 360 < pose[0] < 600]
    assert {estimate.status for estimate in inside} == {Status.DEGENERATE}
    assert all(estimate.covariance[0, 0] > 4 * estimate.covariance[1, 1] for estimate in inside)
    assert live[-1].status is Status.TRACKED
    assert position_errors(planar(live), truth_from_start(drive)).max() < 12
    assert not slam.solution().loops


def test_a_wrong_speed_from_a_blizzard_is_not_held_as_if_in_a_tunnel():
    blizzard = {"radar": replace(RADAR, bins=2048), "weather": 1.0, "traffic": 10}
    drive = short_drive(Town(103), seed=103, route="wander", **blizzard)
    _, live = slam_of(replace(drive.rig, imu=None), islice(drive.scans(), 50))
    assert Status.DEGENERATE in {estimate.status for estimate in live}
    assert position_errors(planar(live), truth_from_start(drive)[:50]).max() < 10


@pytest.mark.parametrize("noise", [0, 40], ids=["blank", "noise"])
def test_blind_scans_coast_and_a_long_blindness_is_lost(noise):
    rig, sweeps, truth = first_part()
    rng = np.random.default_rng(0)
    for k in [*range(40, 43), *range(70, 85)]:
        sweeps[k] = replace(
            sweeps[k], power=rng.integers(0, noise + 1, sweeps[k].power.shape, dtype=np.uint8)
        )
    slam, live = slam_of(rig, sweeps)
    statuses = [estimate.status for estimate in live]
    assert statuses[39:44] == [Status.TRACKED, *[Status.COASTING] * 3, Status.TRACKED]
    assert position_errors(planar(live), truth)[43:70].max() < 0.4
    assert statuses[78:86] == [Status.LOST] * 8
    assert set(statuses[86:]) == {Status.TRACKED}
    assert len(slam.trajectory()) == 120 - 8


def test_repeated_stale_and_unreadable_scans_are_skipped_and_change_nothing():
    rig, sweeps, truth = first_part(60)
    unreadable = oilbird.sensors.UnreadableScan(sweeps[45].time_ns, "cut off")
    repeat = replace(sweeps[30], time_ns=sweeps[30].time_ns + 1000)
    slam, live = slam_of(rig, [*sweeps[:31], repeat, sweeps[10], *sweeps[31:45], unreadable, *sweeps[46:]])
    assert [
        k for k, estimate in enumerate(slam.solution().estimates) if estimate.status is Status.SKIPPED
    ] == [31, 32, 47]
    assert position_errors(planar(live[-1:]), truth[-1:]) < 0.3
    assert slam.findings()["gaps"] == []


@pytest.mark.parametrize("upside_down", [False, True])
def test_poses_and_velocities_are_the_bodys_wherever_the_radar_is_mounted(upside_down):
    rig, sweeps, truth = first_part()
    mount = np.array([1.5, -0.4, 2.0])
    T_body_sensor = se2.as_matrix(mount) @ np.diag([1, -1, -1, 1] if upside_down else [1, 1, 1, 1])
    seen = [replace(s, azimuths=(s.azimuths - mount[2]) * (-1 if upside_down else 1)) for s in sweeps]
    slam, live = slam_of(with_radar(rig, T_body_sensor=T_body_sensor), seen)
    lever = np.append(mount[:2], 0)
    expected = se2.compose(lever, se2.compose(truth, se2.inverse(lever)))
    assert abs(se2.wrap(truth[:, 2])).max() > 1
    assert position_errors(planar(slam.solution().estimates), expected).max() < 0.6
    velocities = se2.between(expected[:-2], expected[2:])
    assert np.hypot(*velocities[:, :2].T) / 0.5 == pytest.approx(
        [np.hypot(*e.velocity[:2]) for e in live[1:-1]], abs=0.35
    )


def test_a_run_with_no_scan_or_one_has_that_many_poses():
    rig, sweeps, _ = first_part()
    for count in (0, 1):
        slam, _ = slam_of(rig, sweeps[:count], oilbird.Settings())
        assert (len(slam.trajectory()), len(slam.map().submaps)) == (count, count)


def test_a_malformed_scan_is_named_and_an_empty_one_coasts():
    rig, sweeps, _ = first_part(12)
    slam, last = oilbird.Slam(rig), sweeps[-1]
    for scan in sweeps[:-1]:
        slam.add(scan)
    for change, word in [
        ({"power": last.power.T}, "row"),
        ({"power": last.power / 255}, "uint8"),
        ({"azimuths": np.degrees(last.azimuths)}, "radians"),
        ({"azimuths": last.azimuths * np.nan}, "finite"),
        ({"time_ns": last.time_ns / 1e9}, "nanoseconds"),
    ]:
        with pytest.raises(oilbird.OilbirdError, match=word):
            slam.add(replace(last, **change))
    empty = replace(last, power=last.power[:0], azimuths=last.azimuths[:0])
    assert slam.add(empty).status is Status.COASTING
