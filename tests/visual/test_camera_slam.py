from dataclasses import replace

import numpy as np
import pytest

import oilbird
from oilbird.errors import InputError
from oilbird.estimate import Status
from oilbird.geometry import se3
from oilbird.odometry.visual import tracker
from oilbird.sensors import Camera, Image, Rig
from oilbird.slam.merge import merge
from oilbird.workflows.drive import exposed


def statuses(run):
    return [estimate.status for estimate in run.solution.estimates]


def test_a_lap_is_tracked_from_its_first_frame_and_closed(hall, lap):
    assert set(statuses(lap)) == {Status.TRACKED}
    assert hall.scored(lap.slam.trajectory(), hall.poses).ate_m < 0.03  # of 33 m
    assert lap.solution.loops
    submaps = lap.solution.map.submaps
    for edge in lap.solution.map.loops:
        truth = np.linalg.solve(*hall.poses[[submaps[edge.first].scan, submaps[edge.second].scan]])
        assert se3.size(np.linalg.solve(truth, edge.T_first_second))[1] < 0.02


def test_live_odometry_never_jumps(lap):
    steps = np.linalg.norm(np.diff([e.T_odom_body[:3, 3] for e in lap.live[10:]], axis=0), axis=1)
    assert steps.max() < 1.3 * np.median(steps)


def test_runs_repeat_exactly(hall):
    first, second = (hall.mapped(hall.frames[:25]).slam.trajectory() for _ in range(2))
    np.testing.assert_array_equal(first.T_world_body, second.T_world_body)


def test_pure_rotation_is_followed_without_translation_until_the_camera_moves(hall):
    turning = hall.circle(range(-30, 0), radius=0)
    turning[:, :3, 3] = hall.poses[0, :3, 3]
    poses, frames = np.concatenate([turning, hall.poses[:25]]), hall.film(turning) + hall.frames[:25]
    run = hall.mapped(frames)
    assert {estimate.status for estimate in run.live[:30]} == {Status.DEGENERATE}
    assert not any(estimate.T_odom_body[:3, 3].any() for estimate in run.live[:30])
    assert se3.size(np.linalg.solve(np.linalg.solve(poses[0], poses[29]), run.live[29].T_odom_body))[1] < 0.01
    assert run.live[-1].status is Status.TRACKED
    assert hall.scored(run.slam.trajectory(), poses).ate_m < 0.03


def test_turning_on_the_spot_later_invents_no_travel(hall):
    turning = hall.circle(range(20, 45))
    turning[:, :3, 3] = hall.poses[19, :3, 3]
    run = hall.mapped(hall.frames[:20] + hall.film(turning))
    positions = run.slam.trajectory().positions
    assert len(positions) == 45
    assert np.linalg.norm(positions[20:] - positions[19], axis=1).max() < 0.02 * np.linalg.norm(positions[19])


def test_it_relocalizes_after_darkness(hall):
    frames = [0 * frame if 25 <= k < 29 else frame for k, frame in enumerate(hall.frames[:45])]
    run = hall.mapped(frames)
    assert statuses(run)[24:30] == [Status.TRACKED, *[Status.LOST] * 4, Status.TRACKED]
    assert (run.counts["segments"], run.counts["relocalizations"]) == (1, 1)
    assert hall.scored(run.slam.trajectory(), hall.poses[:45]).ate_m < 0.04


def test_a_camera_that_is_carried_back_recognises_the_place(hall):
    order = [*range(40), *range(8, 20)]
    run = hall.mapped([hall.frames[k] for k in order], loops=False)
    assert (run.counts["segments"], run.counts["relocalizations"]) == (1, 1)
    positions = np.array([estimate.T_world_body[:3, 3] for estimate in run.solution.estimates])
    assert np.abs(positions[-8:] - positions[12:20]).max() < 0.1 * np.linalg.norm(
        positions[13] - positions[12]
    )


def test_a_second_segment_is_joined_to_the_first(hall):
    order = [*range(35), *range(62, 120)]
    joined, apart = (hall.mapped([hall.frames[k] for k in order], loops=loops) for loops in (True, False))
    assert joined.counts["segments"] == 2
    assert statuses(joined)[35] is Status.LOST
    assert np.delete(hall.scored(joined.slam.trajectory(), hall.poses[order]).errors_m, 35).max() < 0.15
    assert hall.scored(apart.slam.trajectory(), hall.poses[order]).ate_m > 1


def test_the_local_map_is_bounded(hall, monkeypatch):
    monkeypatch.setattr(tracker, "MOST_KEYFRAMES", 12)
    run = hall.mapped(hall.frames[:70])
    local = run.slam._front._tracker.map
    assert len(local.keyframes) == 12 < run.counts["keyframes"] / 2
    assert len(local.landmarks) < 2500
    assert hall.scored(run.slam.trajectory(), hall.poses[:70]).ate_m < 0.05


@pytest.mark.parametrize("gamma", [0.25, 4])
def test_bad_exposure_is_tracked(hall, gamma):
    run = hall.mapped([exposed(Image(0, frame), gamma).pixels for frame in hall.frames[:30]])
    assert set(statuses(run)) == {Status.TRACKED}
    assert hall.scored(run.slam.trajectory(), hall.poses[:30]).ate_m < 0.03


@pytest.mark.parametrize(
    "camera",
    [
        Camera(320, 240, 150.0, 150.0, 160.0, 120.0, (0.02, -0.005), "fisheye"),
        Camera(1121, 641, 700.0, 700.0, 560.0, 320.0),
    ],
    ids=["fisheye", "large"],
)
def test_other_cameras(hall, camera):
    run = hall.mapped(hall.film(hall.poses[:10], camera), camera)
    scores = hall.scored(run.slam.trajectory(), hall.poses[:10])
    assert set(statuses(run)) == {Status.TRACKED} and scores.ate_m < 0.01


def test_a_saved_map_places_another_path_and_refuses_other_places(hall, lap, tmp_path):
    lap.solution.map.save(tmp_path)
    poses, saved = hall.circle(range(40, 70), radius=4.6), oilbird.Map.load(tmp_path)
    localizer = oilbird.Localizer(Rig(camera=hall.camera), saved)
    estimates = hall.fed(localizer, hall.film(poses))
    assert all(estimate.status is Status.TRACKED for estimate in estimates[12:])
    T_hall_map = hall.scored(lap.slam.trajectory(), hall.poses).T_reference_estimate
    found = se3.transform(T_hall_map, np.array([e.T_world_body[:3, 3] for e in estimates[12:]]))
    assert np.linalg.norm(found - poses[12:, :3, 3], axis=1).max() < 0.15

    mirrored = hall.fed(
        oilbird.Localizer(Rig(camera=hall.camera), saved), [f[:, ::-1] for f in hall.frames[:20]]
    )
    assert not any(estimate.placed for estimate in mirrored)


def test_two_maps_of_different_scales_merge(hall, lap):
    poses = hall.circle(range(20, 75), radius=5)
    other = hall.mapped(hall.film(poses)).solution.map
    merged = merge([lap.solution.map, other])
    T_hall_map = hall.scored(lap.slam.trajectory(), hall.poses).T_reference_estimate
    found = se3.transform(T_hall_map, merged.map.T_world_submap[-len(other.submaps) :, :3, 3])
    assert merged.joined == [0, 1]
    assert np.abs(found - poses[[submap.scan for submap in other.submaps], :3, 3]).max() < 0.15


def test_blank_noisy_repeated_and_wrong_frames(hall):
    noise = np.random.default_rng(0).integers(0, 256, (6, 200, 320), np.uint8)
    run = hall.mapped([0 * noise[0], 0 * noise[0] + 255, *noise])
    assert Status.TRACKED not in statuses(run) and not run.solution.map.submaps
    assert run.slam.add(Image(0, noise[0])).status is Status.SKIPPED
    with pytest.raises(InputError, match="calibration is for"):
        oilbird.Slam(Rig(camera=replace(hall.camera, width=640))).add(Image(0, noise[0]))
