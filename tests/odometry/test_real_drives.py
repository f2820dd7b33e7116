import numpy as np
import pytest
from driving import ODOMETRY, planar, referee, scans, slam_of

import oilbird
from oilbird import Status
from oilbird.geometry import se2


@pytest.fixture(scope="module")
def drive(data):
    recording = oilbird.open(data / "radiate_1549")
    return recording.rig, list(recording)


@pytest.fixture(scope="module")
def full(drive):
    return slam_of(*drive, ODOMETRY.model_copy(update={"imu": False}))


def test_radiate_is_tracked_within_its_bounds_with_and_without_the_gyro(shared, drive, full, tmp_path):
    aided, _ = slam_of(*drive)
    radar_only, with_gyro = (
        referee(shared, slam.trajectory(), "radiate_1549.tum", tmp_path, max_shift=0.3)["ate_m"]
        for slam in (full[0], aided)
    )
    assert radar_only < 1.9
    assert with_gyro < radar_only + 0.3
    assert aided.findings()["gyro"]["clock_offset_s"] == pytest.approx(1.7, abs=0.05)
    assert {estimate.status for estimate in full[1]} == {Status.TRACKED}


def test_its_late_stamps_are_repaired_and_make_no_gap(full):
    findings = full[0].findings()
    assert (findings["gaps"], findings["late_stamps"] > 160) == ([], True)
    assert np.diff(full[0].trajectory().times_ns) / 1e9 == pytest.approx(0.2498, abs=0.02)


def test_it_stands_still_while_parked(full):
    assert np.ptp(planar(full[1][120:205]), axis=0) == pytest.approx(0, abs=0.06)


@pytest.mark.parametrize("start", [260, 300, 450, 550, 564, 580])  # the last two are just before a stall
def test_a_start_at_speed_locks_on_by_the_third_scan(drive, full, start):
    slam, live = slam_of(drive[0], scans(drive[1])[start : start + 20])
    speeds = [
        [np.linalg.norm(e.velocity[:3]) for e in run[2:]] for run in (live, full[1][start : start + 20])
    ]
    assert speeds[0] == pytest.approx(speeds[1], abs=0.5)
    assert slam.findings()["gaps"] == []


@pytest.mark.parametrize("missing", [1, 3, 6])
@pytest.mark.parametrize("at", [60, 320, 512, 600], ids=["parked", "speeding up", "turning", "late"])
def test_deleted_scans_are_found_and_bridged(drive, full, at, missing):
    kept = [k for k in range(at - 16, at + 26) if not at <= k < at + missing]
    slam, live = slam_of(drive[0], [scans(drive[1])[k] for k in kept])
    assert [gap["missing"] for gap in slam.findings()["gaps"]] == [missing]
    expected, found = planar([full[1][k] for k in kept]), planar(live)
    assert se2.between(found[10], found[-1])[:2] == pytest.approx(
        se2.between(expected[10], expected[-1])[:2], abs=0.3
    )


@pytest.mark.parametrize(("at", "missing"), [(660, 8), (600, 22), (525, 22), (560, 10)])
def test_a_long_dropout_is_bridged_or_lost_but_never_silently_wrong(drive, full, at, missing):
    kept = [*range(at - 25, at), *range(at + missing, at + missing + 25)]
    slam, live = slam_of(drive[0], [scans(drive[1])[k] for k in kept])
    expected, found = planar([full[1][k] for k in kept]), planar(live)
    error = np.abs(se2.between(found[10], found[-1]) - se2.between(expected[10], expected[-1]))[:2].max()
    assert error < 2 or live[25].status is Status.LOST
    assert sum(gap["missing"] for gap in slam.findings()["gaps"]) == pytest.approx(missing, rel=0.25)


@pytest.mark.parametrize(("start", "stride"), [(260, 2), (301, 2), (250, 1)])
def test_every_second_scan_will_do_and_so_will_a_first_scan_that_lost_beams(drive, full, start, stride):
    part = slice(start, start + 180, stride)
    slam, _ = slam_of(drive[0], scans(drive[1])[part])
    expected = planar(full[1][part])
    assert planar(slam.solution().estimates)[-1, :2] == pytest.approx(
        se2.between(expected[0], expected[-1])[:2], abs=4
    )


@pytest.mark.parametrize("start", [340, 520, 560])
def test_a_short_stretch_does_not_blame_the_gyro(data, start):
    recording = oilbird.open(data / "radiate_1549", jump=start, n_scans=60)
    assert "disagrees" not in slam_of(recording.rig, recording)[0].findings()["gyro"]["verdict"]


def test_oxford_steps_match_the_reference(shared, data, tmp_path):
    recording = oilbird.open(data / "oxford_clip")
    slam, _ = slam_of(recording.rig, recording)
    scores = referee(shared, slam.trajectory(), "oxford_clip.tum", tmp_path)
    assert (scores["step_m"] < 0.08, scores["rot_deg"] < 0.3) == (True, True)


def test_fog_is_tracked_at_a_steady_speed(data):
    recording = oilbird.open(data / "radiate_fog")
    _, live = slam_of(recording.rig, recording)
    assert {estimate.status for estimate in live} == {Status.TRACKED}
    assert [estimate.velocity[0] for estimate in live[1:]] == pytest.approx([10] * 17, abs=2)
