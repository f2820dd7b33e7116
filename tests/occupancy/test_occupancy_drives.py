"""Scans against a lidar map, and overhead images, from `train` to `localize`."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from oilbird.errors import InputError  # noqa: E402
from oilbird.formats import Recording  # noqa: E402
from oilbird.formats.map_exports import write_ply  # noqa: E402
from oilbird.formats.prior_maps import read_plan  # noqa: E402
from oilbird.formats.prior_maps.overhead import CELL_M, read_overhead  # noqa: E402
from oilbird.geometry import se2  # noqa: E402
from oilbird.models.occupancy_overhead import structure  # noqa: E402
from oilbird.simulate import Conditions, RadarModel, Town, town_drive  # noqa: E402
from oilbird.simulate.overhead import photograph  # noqa: E402
from oilbird.training.occupancy import BLIND  # noqa: E402
from oilbird.training.occupancy_scans import LEVER_M, pose_errors  # noqa: E402
from oilbird.workflows.localize import load_map, localize  # noqa: E402
from oilbird.workflows.train import train  # noqa: E402

TOWN, CORNERS = Town(2), ((-10, -60), (250, 60))
DRIVE = town_drive(
    TOWN,
    route="straight",
    length_m=180,
    start_speed=13,
    conditions=Conditions(0.2, 1, RadarModel(1200), None),
)


class InMemory(Recording):
    path, format, rig = Path("drive"), "simulated", DRIVE.rig

    def __init__(self, scans):
        self._scans, self.notes, self.scan_times_ns = scans, [], np.array([scan.time_ns for scan in scans])

    def stream(self, threads=1):
        return iter(self._scans)

    def reference(self):
        return DRIVE.reference()


@pytest.fixture(scope="module")
def scans():
    return list(DRIVE)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    photograph(TOWN, *CORNERS).save(path := tmp_path_factory.mktemp("overhead") / "town.jpg")
    return path


def errors(result):
    truth = DRIVE.reference()
    scans = abs(truth.times_ns - result.trajectory.times_ns[:, None]).argmin(axis=1)
    return np.linalg.norm(result.trajectory.positions - truth.positions[scans], axis=1)


@pytest.mark.parametrize(("pixel_m", "turn"), [(0.5, 0.0), (0.11, 0.7), (1.0, -2.0)])
def test_a_spot_lands_where_the_world_file_puts_it(tmp_path, pixel_m, turn):
    side, steps = int(120 / pixel_m), se2.rotate(turn, np.diag([pixel_m, -pixel_m]))
    pixels, pixel, first = np.zeros((side, side), np.uint8), np.array([side // 3, side // 4]), [6e5, 5.7e6]
    cv2.imwrite(str(tmp_path / "spot.png"), cv2.circle(pixels, pixel.tolist(), round(3 / pixel_m), 255, -1))
    np.savetxt(tmp_path / "spot.pgw", np.append(steps, first))
    overhead, spot = read_overhead(tmp_path / "spot.png"), first + pixel @ steps

    pose = np.array([*spot + np.array([5, -8]), 1.0])
    window = overhead.window(pose, 64)[0][0].clip(0)
    middle = (np.indices(window.shape) * window).sum(axis=(1, 2)) / window.sum()
    assert se2.transform(pose, (middle - 31.5) * CELL_M) == pytest.approx(spot, abs=0.05)
    assert structure(lambda picture: picture[0].clip(0, 1), overhead).mean(axis=0) == pytest.approx(
        spot, abs=0.15
    )


def test_the_photograph_has_a_crooked_street_in_its_place_and_is_the_same_each_time():
    first, again = (photograph(TOWN, (-30, 70), (150, 170), seed=3) for _ in range(2))
    assert np.array_equal(first.pixels, again.pixels)
    start, end = TOWN.junction(0, 1), TOWN.junction(1, 1)
    street, sides = np.append(start, np.arctan2(*(end - start)[::-1])), np.arange(6, 13, 0.1)
    for sign in (-1, 1):
        places = se2.transform(street, np.stack(np.meshgrid(np.arange(20, 70), sign * sides), -1))
        columns, rows = ((places - first.top_left) / [0.5, -0.5]).astype(int).T
        pavement = sides[np.median(first.pixels[rows, columns, 2], axis=0).argmax()]
        assert 8.9 < pavement < 10.5


def test_a_photograph_without_a_model_is_pointed_out(image):
    assert "needs --model" in read_plan(image).notes[0]


def test_the_pose_loss_is_the_step_that_a_fit_would_take():
    points = torch.from_numpy(np.random.default_rng(0).uniform(-30, 30, (1, 500, 2)))
    pose = np.array([0.1, -0.05, 0.002])
    pulls = torch.from_numpy(se2.transform(pose, points.numpy())) - points
    inputs = torch.eye(2).double().expand(1, 500, 2, 2)
    for shifts, expected in ((0 * pulls, pose * [1, 1, LEVER_M]), (pulls, np.zeros(3))):
        assert pose_errors(points, torch.ones(1, 500), shifts, pulls, inputs)[0] == pytest.approx(
            expected, abs=1e-3
        )


def test_scans_learn_from_a_lidar_map_with_no_reference(scans, tmp_path):
    points = TOWN.occupancy(*CORNERS).points()
    write_ply(np.pad(points, ((0, 0), (0, 1))), np.ones(len(points)), lidar := tmp_path / "town.ply")
    summary = train(
        "occupancy", InMemory(scans), tmp_path / "model", lidar=lidar, steps=20, threads=1, device="cpu"
    ).summary
    assert BLIND in summary["validation"][0]["baselines"] and not summary["validation"][0]["decisive"]
    default, learned = (
        errors(localize(InMemory(scans[:10]), lidar, tmp_path / "out", model=model, near=(40, 0)))
        for model in (None, tmp_path / "model")
    )
    assert len(learned) >= 5 and learned.max() < 0.3 and not np.array_equal(default, learned)


def test_found_in_an_overhead_image_from_20_m_off(scans, image, tmp_path):
    model = tmp_path / "model"
    train(
        "occupancy",
        InMemory(scans),
        model,
        overhead=image,
        reference=True,
        steps=150,
        threads=1,
        device="cpu",
    )
    near = DRIVE.reference().positions[0, :2] + [12, 16]
    result = localize(InMemory(scans[:16]), image, tmp_path / "out", model=model, near=tuple(near))
    assert len(result.trajectory) >= 8 and errors(result).max() < 1
    assert "overhead image" in json.loads((tmp_path / "out/summary.json").read_text())["notes"][0]
    with pytest.raises(InputError, match="not an overhead image"):
        load_map(model / "model.json", model)
