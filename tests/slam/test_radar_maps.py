"""Loops, localization and merging with a spinning radar."""

from dataclasses import replace

import numpy as np
import pytest
from driving import feed, planar, position_errors, referee, scans, short_drive, slam_of, town_loop

import oilbird
from oilbird import Status
from oilbird.errors import InputError
from oilbird.geometry import se2
from oilbird.places.spectrum import SpectrumDescriber
from oilbird.simulate import Town
from oilbird.slam.merge import merge

SLAM = oilbird.Settings()


def poses_in(drive, first_drive):
    return se2.from_matrix(
        np.linalg.solve(first_drive.reference().T_world_body[0], drive.reference().T_world_body)
    )


def loop_errors(solution, drive):
    anchors = drive.reference().T_world_body[[submap.scan for submap in solution.map.submaps]]
    expected = [np.linalg.solve(anchors[edge.first], anchors[edge.second]) for edge in solution.map.loops]
    return [
        np.abs(edge.T_first_second - pose).max()
        for edge, pose in zip(solution.map.loops, expected, strict=True)
    ]


@pytest.fixture(scope="module")
def town():
    drive, measurements = town_loop()
    return slam_of(drive.rig, measurements, SLAM)[0].solution()


@pytest.fixture(scope="module")
def second():
    drive = short_drive(
        seed=1, route="reverse", lane="outer", start_speed=8, length_m=450, weather=0.8, traffic=2
    )
    return drive, scans(drive)


def test_the_towns_loop_is_closed_truly(town):
    assert len(town.loops) >= 5
    assert max(loop_errors(town, town_loop()[0])) < 0.15


def test_the_descriptor_ignores_heading_and_a_lane_change(town):
    submap = town.map.submaps[20]
    moved = submap.points.copy()
    moved[:, :2] = se2.transform(np.array([1.0, 3.5, 2.0]), moved[:, :2])
    similarities = town.map.descriptors @ SpectrumDescriber().describe(replace(submap, points=moved))
    assert (similarities.argmax(), similarities.max() > 0.8) == (20, True)


def test_identical_blocks_give_no_false_loop_and_no_fix():
    blocks = Town(identical_blocks=True)
    drive = short_drive(blocks, route="wander", start_speed=10, length_m=900)
    sweeps = scans(drive)
    for k in range(150, 165):  # losing track widens the gate to many blocks
        sweeps[k] = replace(sweeps[k], power=np.zeros_like(sweeps[k].power))
    solution = slam_of(drive.rig, sweeps, SLAM)[0].solution()
    assert max(loop_errors(solution, drive), default=0) < 0.5

    straight = short_drive(blocks, route="straight", start_speed=20, length_m=600)
    other = short_drive(blocks, route="straight", start_speed=20, length_m=400, seed=3)
    localizer = oilbird.Localizer(other.rig, slam_of(straight.rig, straight, SLAM)[0].map())
    assert not any(estimate.placed for estimate in feed(localizer, scans(other)[40:]))


def test_a_drive_the_other_way_in_snow_is_localized(town, second):
    drive, sweeps = second
    estimates = feed(oilbird.Localizer(drive.rig, town.map), sweeps)
    assert {estimate.status for estimate in estimates[4:]} == {Status.TRACKED}
    assert position_errors(planar(estimates), poses_in(drive, town_loop()[0]))[4:].max() < 0.7


def test_a_kidnapping_gives_no_wrong_pose_and_is_recovered_from(town, second):
    drive, sweeps = second
    kept = [*range(25), *range(110, 150)]
    spliced = [replace(sweeps[k], time_ns=sweeps[n].time_ns) for n, k in enumerate(kept)]
    estimates = feed(oilbird.Localizer(drive.rig, town.map), spliced)
    placed = np.array([estimate.placed for estimate in estimates])
    assert (placed[24], placed[25], placed[42:].all()) == (True, False, True)
    assert position_errors(planar(estimates), poses_in(drive, town_loop()[0])[kept])[placed].max() < 0.7


def test_a_hint_narrows_the_search(town, second):
    drive, sweeps = second
    start = poses_in(drive, town_loop()[0])[0, :2]
    for near, found in ((start + 20, True), (start + 500, False)):
        assert feed(oilbird.Localizer(drive.rig, town.map, near=near), sweeps[:8])[-1].placed == found


def test_a_map_of_another_sensor_is_refused(town):
    with pytest.raises(InputError, match="descriptor other"):
        oilbird.Localizer(town_loop()[0].rig, replace(town.map, descriptor="other"))


def test_merging_joins_drives_and_names_the_one_from_elsewhere(town, second):
    drive, sweeps = second
    elsewhere = short_drive(Town(seed=5), start_speed=10, length_m=200)
    other, stranger = (
        slam_of(drive.rig, sweeps, SLAM)[0].map(),
        slam_of(elsewhere.rig, elsewhere, SLAM)[0].map(),
    )
    merged = merge([stranger, town.map, other])
    assert (merged.joined, merged.left_out) == ([1, 2], [0])
    found = se2.from_matrix(merged.map.T_world_submap[len(town.map.submaps) :])
    expected = poses_in(drive, town_loop()[0])[[submap.scan for submap in other.submaps]]
    assert position_errors(found, expected).max() < 0.7


@pytest.fixture(scope="module")
def radiate(data):
    recording = oilbird.open(data / "radiate_1549")
    measurements = list(recording)
    return recording.rig, scans(measurements), slam_of(recording.rig, measurements, SLAM)[0]


def test_radiates_opposite_revisit_is_closed(shared, radiate, tmp_path):
    solution = radiate[2].solution()
    assert len(solution.loops) >= 8
    for loop in solution.loops:
        earlier, later = (solution.map.submaps[node].scan for node in loop.edge[:2])
        assert (335 < earlier < 470, 510 < later < 625, loop.evidence["correction_m"] < 1) == (
            True,
            True,
            True,
        )
    assert (
        referee(shared, radiate[2].trajectory(), "radiate_1549.tum", tmp_path, max_shift=0.3)["ate_m"] < 1.9
    )


def test_radiate_localizes_against_the_mapped_direction_and_says_when_it_leaves(radiate):
    rig, sweeps, full = radiate
    map_ = slam_of(rig, sweeps[:470], SLAM)[0].map()
    for start, stop in ((500, 611), (550, 611), (590, 680)):
        estimates = feed(oilbird.Localizer(rig, map_), sweeps[start:stop])
        placed = np.array([estimate.placed for estimate in estimates])
        errors = position_errors(planar(estimates), full.trajectory().positions[start:stop])[placed]
        assert (placed[2 : 611 - start].all(), errors.max() < 0.6) == (True, True)
    assert {estimate.status for estimate in estimates[-20:]} == {Status.LOST}


def test_radiate_gives_no_pose_off_the_map(radiate):
    rig, sweeps, _ = radiate
    localizer = oilbird.Localizer(rig, slam_of(rig, sweeps[:300], SLAM)[0].map())
    feed(localizer, sweeps[440:520])
    assert len(localizer.trajectory()) == 0
