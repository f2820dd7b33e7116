"""Real radars."""

import json
import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from doppler.runs import HANDHELD_RIG, ate_m, gap_m, said, track, with_imu, with_scans
from scipy.spatial.transform import Rotation

import oilbird
from oilbird.cli import main
from oilbird.formats.trajectories import read_trajectory
from oilbird.metrics import evaluate


@pytest.fixture(scope="module")
def nuscenes(data):
    recording = oilbird.open(data / "nuscenes_0061")
    return recording.rig, list(recording), read_trajectory(data / "references/nuscenes_0061.tum")


@pytest.fixture(scope="module")
def handheld(data, tmp_path_factory):
    rig = tmp_path_factory.mktemp("rig") / "rig.toml"
    rig.write_text(HANDHELD_RIG)
    recording = oilbird.open(data / "ti_handheld", rig=rig)
    return recording.rig, list(recording)


def test_radarscenes_drifts_little(data):
    recording = oilbird.open(data / "radarscenes")
    slam, _ = track(recording.rig, recording, loops=True)
    assert evaluate(slam.trajectory(), recording.reference()).drift_percent < 1.0
    assert not slam.solution().loops and "reversed" not in said(slam)


@pytest.mark.parametrize("imu", [True, False])
def test_five_radars_on_a_car(nuscenes, imu):
    rig, measurements, reference = nuscenes
    slam, _ = track(rig, measurements, imu=imu)
    assert ate_m(slam, reference) < 0.1 and slam.findings()["imu_used"] == imu


def test_a_handheld_walk_ends_where_it_began(handheld):
    slam, _ = track(*handheld)
    across, height = gap_m(slam)
    assert across < 0.1 and height < 0.15 and slam.trajectory().length_m == pytest.approx(24, rel=0.15)


def test_a_radar_stands_still_while_people_walk_before_it(data):
    recording = oilbird.open(data / "walkers", chirp=data / "walkers/profile.cfg", board="awr1843boost")
    slam, live = track(recording.rig, recording)
    assert np.abs([estimate.velocity for estimate in live]).max() < 0.05
    assert slam.trajectory().length_m < 0.03


def test_with_no_rig_the_imu_is_found_where_its_calibration_says(data, handheld):
    recording = oilbird.open(data / "ti_handheld")
    slam, _ = track(recording.rig, recording)
    found = Rotation.from_euler(
        "xyz", json.loads(said(slam).split("= ")[1].split("]")[0] + "]"), degrees=True
    )
    error = found * Rotation.from_matrix(handheld[0].radars["ti"].T_body_sensor[:3, :3])
    assert np.degrees(error.magnitude()) < 10 and max(gap_m(slam)) < 0.3


def test_a_reversed_doppler_sign_is_found_and_changes_no_pose(nuscenes, handheld):
    for rig, measurements, *_ in (nuscenes, handheld):
        slam, _ = track(rig, with_scans(measurements, lambda scan: replace(scan, doppler=-scan.doppler)))
        assert f"Doppler of {', '.join(rig.radars)} disagrees" in said(slam)
        np.testing.assert_allclose(
            slam.trajectory().positions, track(rig, measurements)[0].trajectory().positions, atol=0.02
        )


def test_one_reversed_side_radar_among_four(data):
    recording = oilbird.open(data / "radarscenes", n_scans=200)
    flipped = with_scans(recording, lambda s: replace(s, doppler=-s.doppler) if s.radar == "radar_4" else s)
    assert "Doppler of radar_4 disagrees" in said(track(recording.rig, flipped)[0])


def test_an_imu_mounted_otherwise_than_stated_is_corrected(nuscenes, handheld):
    upside_down = np.diag([1.0, -1, -1])
    slam, _ = track(handheld[0], with_imu(handheld[1], upside_down, upside_down))
    assert "disagree with its stated mount" in said(slam) and max(gap_m(slam)) < 0.3
    slam, _ = track(nuscenes[0], with_imu(nuscenes[1], upside_down, upside_down))
    assert "disagree with its stated mount" in said(slam) and ate_m(slam, nuscenes[2]) < 0.1


@pytest.mark.parametrize("gyro", [np.diag([1.0, 1, -1]), np.degrees(np.eye(3))], ids=["mirrored", "degrees"])
def test_an_imu_that_no_rotation_explains_is_left_out(handheld, gyro):
    slam, _ = track(handheld[0], with_imu(handheld[1], gyro, np.eye(3)))
    assert "left out" in said(slam)
    alone, _ = track(*handheld, imu=False)
    np.testing.assert_allclose(slam.trajectory().positions, alone.trajectory().positions, atol=1e-9)


def test_an_imu_that_never_moves_cannot_be_placed(data):
    recording = oilbird.open(data / "ti_handheld", n_scans=80)
    slam, _ = track(recording.rig, recording)
    assert "State its mount" in said(slam) and slam.trajectory().length_m < 0.2


def test_what_is_derived_from_the_reference_changes_no_pose(data, tmp_path):
    copy = shutil.copytree(data / "radarscenes", tmp_path / "copy", copy_function=shutil.copyfile)
    with h5py.File(copy / "data/sequence_105/radar_data.h5", "r+") as file:
        for name, columns in (
            ("odometry", ("x_seq", "y_seq", "yaw_seq", "vx", "yaw_rate")),
            ("radar_data", ("vr_compensated", "x_cc", "y_cc", "x_seq", "y_seq", "label_id")),
        ):
            rows = file[name][:40000]
            for column in columns:
                rows[column] = np.random.default_rng(0).uniform(0, 9, len(rows))
            file[name][: len(rows)] = rows
    plain, changed = (oilbird.open(path, n_scans=200) for path in (data / "radarscenes", copy))
    assert changed.reference().length_m != plain.reference().length_m
    np.testing.assert_array_equal(*(track(r.rig, r)[0].trajectory().T_world_body for r in (plain, changed)))


def test_the_command_labels_points_and_other_radars_find_its_map(data, tmp_path, nuscenes):
    bag, first, second = str(data / "nuscenes_0061"), tmp_path / "first", tmp_path / "second"
    assert main(["run", bag, "-o", str(first), "--labels", "-t", "front", "-t", "left", "-t", "right"]) == 0
    labels = np.loadtxt(first / "labels.csv", delimiter=",", skiprows=1)
    scans = [m for m in nuscenes[1] if getattr(m, "radar", "") in ("front", "left", "right")]
    assert len(labels) == sum(len(scan.points) for scan in scans) and 0.02 < labels[:, 6].mean() < 0.4

    assert main(["localize", bag, "--map", str(first), "-o", str(second), "-j", "300", "-n", "200"]) == 0
    mapped, found = (read_trajectory(folder / "poses_tum.txt") for folder in (first, second))
    nearest = np.searchsorted(mapped.times_ns, found.times_ns)
    assert (
        len(found) > 150 and np.linalg.norm(mapped.positions[nearest] - found.positions, axis=1).max() < 0.7
    )
