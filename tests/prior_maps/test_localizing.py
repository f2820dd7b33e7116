import json
from functools import cache
from itertools import islice

import numpy as np
import pymap3d
import pytest

import oilbird
from oilbird.cli import main
from oilbird.errors import InputError
from oilbird.formats.prior_maps import Plan
from oilbird.geometry import se2
from oilbird.protocols import Submap
from oilbird.simulate import Town, town_drive, write_boreas
from oilbird.slam.foreign import ForeignMap, correlation
from oilbird.slam.foreign.structure import Structure, visibility
from oilbird.workflows.localize import load_map

FIRST, SCANS = 60, 16
CORNERS = (-100, -150), (300, 150)


@cache
def stretch(identical_blocks=False, first=FIRST):
    drive = town_drive(Town(0, identical_blocks=identical_blocks), seed=1)
    truth = se2.from_matrix(drive.reference().T_world_body[first : first + SCANS])
    return drive.rig, list(islice(drive.scans(first=first), SCANS)), truth


def walls(town, corners=CORNERS):
    return town.occupancy(*corners).points()


def follow(prior, rig, scans, near=None):
    localizer = oilbird.Localizer(rig, prior, near=near)
    estimates = [localizer.add(scan) for scan in scans]
    poses = se2.from_matrix(np.array([estimate.T_world_body for estimate in estimates]))
    return poses, np.array([estimate.placed for estimate in estimates])


def assert_follows(poses, placed, truth):
    errors = se2.between(truth, poses)[placed]
    assert placed[5:].all()
    assert np.hypot(errors[:, 0], errors[:, 1]).max() < 0.2
    assert np.degrees(abs(se2.wrap(errors[:, 2]))).max() < 0.4


def test_a_wall_hides_what_is_behind_it_and_nothing_else():
    along = np.arange(-5, 5, 0.25)
    wall = np.vstack([np.column_stack([np.full(len(along), x), along]) for x in np.arange(10, 12, 0.25)])
    behind, beside, before, opposite = visibility(np.vstack([[[30, 0], [30, 20], [5, 1], [-30, 0]], wall]))[
        :4
    ]
    assert behind < 0.05
    assert beside == before == opposite == 1


def test_a_square_holds_exactly_the_points_inside_it():
    structure = Structure(np.random.default_rng(0).uniform(-200, 200, (5000, 2)))
    for centre in np.array([[0, 0], [-190, 75], [900, 0]]):
        offsets = structure.points - centre
        assert np.array_equal(structure.within(centre, 60), offsets[abs(offsets).max(axis=1) < 60])


@pytest.mark.parametrize("scale", [1.0, 1.014, 0.985])
def test_found_with_no_hint_in_a_turned_utm_map_despite_a_range_error(scale):
    rig, scans, truth = stretch()
    frame = np.array([620_000.0, 5_735_000.0, 2.0])
    prior = ForeignMap(Plan(se2.transform(frame, scale * walls(Town(0)))))
    assert_follows(*follow(prior, rig, scans), se2.compose(frame, truth * [scale, scale, 1]))
    assert 1 + prior.range_error.values[0] == pytest.approx(scale, abs=0.003)


def test_a_map_used_again_gives_the_same_poses():
    rig, scans, _ = stretch()
    prior = ForeignMap(Plan(walls(Town(0))))
    assert np.array_equal(follow(prior, rig, scans)[0], follow(prior, rig, scans)[0])


@pytest.mark.parametrize("mirror", [False, True])
def test_another_town_gives_no_pose(mirror):
    points = walls(Town(0)) * [1, -1] if mirror else walls(Town(1))
    assert not follow(ForeignMap(Plan(points)), *stretch()[:2])[1].any()


def test_identical_blocks_give_no_pose_without_a_hint():
    rig, scans, truth = stretch(identical_blocks=True)
    prior = ForeignMap(Plan(walls(Town(0, identical_blocks=True))))
    assert not follow(prior, rig, scans)[1].any()
    assert_follows(*follow(prior, rig, scans, near=truth[0, :2] + [-20, 25]), truth)


def test_found_again_after_a_kidnapping():
    rig, scans, _ = stretch()
    _, later, truth = stretch(first=120)
    poses, placed = follow(ForeignMap(Plan(walls(Town(0)))), rig, scans + later)
    assert placed[SCANS - 1] and placed[-1]
    assert np.hypot(*(poses[SCANS:] - truth)[placed[SCANS:], :2].T).max() < 0.5


def test_searches_grow_rare_off_the_map(monkeypatch):
    searched = []
    monkeypatch.setattr(correlation, "likely_poses", lambda *given: searched.append(len(given[3])) or [])
    prior = ForeignMap(Plan(np.random.default_rng(0).uniform(0, 2000, (5000, 2))))
    for scan in range(4000):
        prior.find(Submap(scan, np.zeros((0, 3)), np.zeros(0)), None)
    assert 4000 / 8 < sum(searched) < 4000 / 2


def test_a_huge_map_needs_a_hint():
    rig, scans, truth = stretch()
    far = np.random.default_rng(0).uniform(1000, 50_000, (2000, 2))
    prior = ForeignMap(Plan(np.vstack([walls(Town(0)), far])))
    with pytest.raises(InputError, match="--near X Y"):
        follow(prior, rig, scans)
    with pytest.raises(InputError, match="nothing around"):
        follow(prior, rig, scans, near=(-5000, 0))
    assert_follows(*follow(prior, rig, scans, near=truth[0, :2] + [35, -35]), truth)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    drive, folder = town_drive(Town(2), seed=1, length_m=60, start_speed=10), tmp_path_factory.mktemp("drive")
    write_boreas(drive, folder / "drive")
    return folder / "drive", drive.reference()


def geodetic(points):
    return np.column_stack(pymap3d.enu2geodetic(*points.T, 0, -33.9, -70.7, 0)[1::-1])


@pytest.mark.parametrize("town", [2, 3])
def test_the_command_with_outlines_in_degrees(tmp_path, recorded, town):
    drive, truth = recorded
    outlines = [[geodetic(outline).tolist()] for outline in Town(town).outlines(*CORNERS)]
    path, out = tmp_path / "town.geojson", tmp_path / "out"
    path.write_text(json.dumps({"type": "MultiPolygon", "coordinates": outlines}))
    assert (
        main(["localize", str(drive), "--map", str(path), "-o", str(out), "--near", "-70.7002", "-33.9"]) == 0
    )
    summary = json.loads((out / "summary.json").read_text())
    assert (out / "map.png").is_file() and not (out / "map").exists()
    assert "town.geojson has" in (out / "report.html").read_text()
    if town != 2:
        assert summary["first_fix"] is None and not (out / "poses_tum.txt").read_text()
        return
    track = json.loads((out / "track.geojson").read_text())["features"][0]["geometry"]["coordinates"]
    assert np.array(track) == pytest.approx(geodetic(truth.positions[summary["first_fix"] :, :2]), abs=3e-6)


def test_real_radar_in_the_exports_of_an_earlier_stretch(tmp_path, data):
    """The second stretch drives back along the first, so only the map ties the two together."""
    oilbird.run(data / "radiate_1549", tmp_path, jump=350, n_scans=90, threads=1)
    recording = oilbird.open(data / "radiate_1549", jump=550, n_scans=SCANS, imu=False)
    scans = list(recording)
    in_own_map, placed = follow(load_map(tmp_path), recording.rig, scans)
    assert placed[5:].all()
    for name in ("map.png", "map.ply"):
        poses, placed_here = follow(load_map(tmp_path / name), recording.rig, scans)
        assert placed_here[5:].all()
        assert np.hypot(*(poses - in_own_map)[5:, :2].T).max() < 0.4
