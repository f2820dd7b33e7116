import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

import oilbird
from oilbird.errors import InputError
from oilbird.estimate import Estimate, Status
from oilbird.geometry import se3
from oilbird.odometry.fused.blend import Blend, CameraStep
from oilbird.odometry.spinning.front_end import SpinningFrontEnd
from oilbird.sensors import Image, Rig
from oilbird.simulate import town_drive
from oilbird.simulate.camera_drive import CAMERA, CameraDrive, write_with_radar
from oilbird.workflows.info import describe

STEP = np.array([2.5, 0, 0, 0, 0, 0.002])


def blended(radar_error, camera_error=lambda k: 0.0, status=lambda k: Status.TRACKED, standby=False):
    """The final errors in metres and radians, of the radar alone and of the blend, after 80 steps."""
    blend, mount = (
        Blend(Rig(camera=replace(CAMERA, standby=standby)), SpinningFrontEnd.drift),
        CAMERA.T_body_sensor,
    )
    truth = radar = np.eye(4)
    for k in range(80):
        seen = np.linalg.solve(mount, se3.from_vector(STEP + camera_error(k)) @ mount)
        seen[:3, 3] *= 0.37
        estimate = Estimate(k * 250_000_000, status(k), radar, radar, np.zeros(6), np.eye(6), 100)
        fused = blend.add(estimate, CameraStep(seen, 500, 0))
        errors = [np.array(se3.size(np.linalg.solve(truth, pose))) for pose in (radar, fused.T_odom_body)]
        truth, radar = truth @ se3.from_vector(STEP), radar @ se3.from_vector(STEP + radar_error(k + 1))
    return errors


def drifting(_):
    return np.array([0, 0, 0, 0, 0, 2e-4])


def test_the_camera_steadies_the_heading_unless_it_stands_by():
    alone, fused = blended(drifting)
    assert (fused < 0.4 * alone).all()
    np.testing.assert_array_equal(*blended(drifting, standby=True))


def test_a_camera_that_disagrees_is_ignored():
    np.testing.assert_array_equal(*blended(drifting, lambda k: np.array([0, 0, 0, 0, 0, 0.03])))
    np.testing.assert_array_equal(*blended(drifting, lambda k: np.array([2.0 * (k % 2), 0, 0, 0, 0, 0])))


def test_the_camera_carries_a_blind_radar_in_metres():
    alone, fused = blended(
        lambda k: np.array([0.5 * (30 <= k < 60), 0, 0, 0, 0, 0]),
        status=lambda k: Status.DEGENERATE if 30 <= k < 60 else Status.TRACKED,
    )
    assert alone[0] > 14 and fused[0] < 0.01


def test_a_drive_through_a_blackout_keeps_its_scale(tmp_path):
    drive = CameraDrive(town_drive(route="straight", length_m=120, start_speed=12.0), blackout_s=1.0)
    write_with_radar(drive, tmp_path / "drive")
    assert 'images = "camera"' in describe(tmp_path / "drive")
    np.testing.assert_allclose(
        oilbird.open(tmp_path / "drive").rig.camera.T_body_sensor, CAMERA.T_body_sensor
    )
    summary = oilbird.run(tmp_path / "drive", tmp_path / "out", imu=False).summary
    assert summary["scans"] == summary["tracked"] == len(drive.drive)
    assert (
        0 < summary["fusion"]["healthy_scans"] < summary["scans"] - 8 and summary["camera"]["segments"] == 2
    )
    assert summary["evaluation"]["fitted_scale"] == pytest.approx(1, abs=0.01)
    assert summary["evaluation"]["ate_m"] < 0.2


def test_radiates_camera_needs_its_calibration_and_leaves_tracked_scans_alone(data, hall, tmp_path):
    drive = shutil.copytree(data / "radiate_fog", tmp_path / "drive", copy_function=shutil.copyfile)
    drive.chmod(0o755)
    alone = oilbird.open(drive)
    (drive / "zed_left").mkdir()
    times_ns = alone.scan_times_ns[0] + np.arange(20) * 200_000_000
    for k, frame in enumerate(hall.frames[:20]):
        cv2.imwrite(str(drive / f"zed_left/{k:06d}.png"), frame)
    (drive / "zed_left.txt").write_text(
        "".join(f"Frame: {k} Time: {t // 10**9}.{t % 10**9}\n" for k, t in enumerate(times_ns))
    )
    assert "default-calib.yaml" in " ".join(oilbird.open(drive).notes)
    with pytest.raises(InputError, match="has no camera"):
        oilbird.run(drive, tmp_path / "out", gamma=2)

    lens = "fx: 220, fy: 222, cx: 161, cy: 98, k1: -0.15, k2: 0.03, k3: 0, p1: 0, p2: 0, res: [320, 200]"
    (drive / "default-calib.yaml").write_text(
        f"left_cam_calib: {{T: [0.3, -0.1, 0.2], R: [0, 0, 0], {lens}}}"
    )
    both, poses = oilbird.open(drive), []
    assert both.rig.camera.T_body_sensor[:3, 3].tolist() == [0.2, -0.3, 0.1]
    assert sum(isinstance(measurement, Image) for measurement in both) == 20
    assert oilbird.open(drive, camera=False).rig.camera is None
    for recording in (alone, both):
        slam = oilbird.Slam(recording.rig)
        for measurement in recording:
            slam.add(measurement)
        poses.append(slam.trajectory().T_world_body)
    np.testing.assert_array_equal(*poses)
