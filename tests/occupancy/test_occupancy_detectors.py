"""The network, its losses, and the detectors from `train` to `detect`."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from oilbird.chirp import AdcFrame, Chirp  # noqa: E402
from oilbird.cli import main  # noqa: E402
from oilbird.fmcw import Detector  # noqa: E402
from oilbird.formats.ti import BOARDS  # noqa: E402
from oilbird.models.occupancy import OccupancyNet  # noqa: E402
from oilbird.models.occupancy_maps import Sector, picture_of, resized  # noqa: E402
from oilbird.simulate import adc  # noqa: E402
from oilbird.training.occupancy import BLIND, chamfer, picture_losses  # noqa: E402
from oilbird.training.occupancy_maps import Run, split  # noqa: E402

CHIRP = Chirp(
    start_hz=77e9, slope_hz_per_s=60e12, idle_s=30e-6, adc_start_s=5e-6, ramp_s=60e-6, sample_rate_hz=2.5e6,
    samples=64, loops=32, frame_period_s=0.05, transmitters=(0, 2),
)  # fmt: skip
BOARD = BOARDS["awr1843boost"]
FRAMES = 40


def run(*arguments):
    return main(list(map(str, arguments)))


def train(*arguments, steps=1):
    return run("train", "occupancy", *arguments, "--steps", steps, "--threads", 1, "--device", "cpu")


def rows(folder):
    with (folder / "points.csv").open() as table:
        return list(csv.DictReader(table))


def validation(folder):
    return json.loads((folder / "summary.json").read_text())["validation"][0]


def wall_row(frame):
    return 10 + 17 * frame % 44


def mover(frame):
    """Its position and velocity: 20 degrees to the left, and receding."""
    ray = np.array([[np.cos(0.35), np.sin(0.35), 0]])
    return (1.5 + 0.08 * frame) * ray, 1.6 * ray


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    """The radar shows a wall on the left, and a ghost of it on the right, which the lidar does not."""
    folder = tmp_path_factory.mktemp("pairs")
    for name in ("radar", "lidar"):
        (folder / name).mkdir()
    for frame in range(FRAMES):
        radar, lidar = np.zeros((64, 32), np.uint8), np.zeros((64, 128), np.uint8)
        radar[wall_row(frame), 20:28], radar[wall_row(frame + 1), 4:12] = 200, 200
        lidar[wall_row(frame), 80:112] = 3
        cv2.imwrite(str(folder / f"radar/R_1_{frame}.png"), radar)
        cv2.imwrite(str(folder / f"lidar/L_1_{frame}.png"), lidar)
    return folder


@pytest.fixture(scope="module")
def image_model(pairs):
    assert (
        train(
            pairs / "radar", "--lidar", pairs / "lidar", "--max-range", 6.4, "-o", pairs / "model", steps=60
        )
        == 0
    )
    return pairs / "model"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    folder, rng, renderer = (
        tmp_path_factory.mktemp("raw"),
        np.random.default_rng(0),
        adc.AdcRenderer(CHIRP, BOARD),
    )
    frames = (adc.digitise(renderer.render(*mover(k), np.array([40.0])), 50, rng) for k in range(FRAMES))
    (folder / "adc.bin").write_bytes(b"".join(map(adc.dca1000_bytes, frames)))
    adc.write_cfg(CHIRP, folder / "profile.cfg")
    return folder / "adc.bin", "--chirp", folder / "profile.cfg", "--board", BOARD.name


def test_chamfer_averages_both_directions():
    assert chamfer(np.array([[0.0, 0]]), np.array([[3.0, 4], [0, 1]])) == pytest.approx((1 + 3) / 2)


def test_a_thin_wall_keeps_its_place_at_any_size():
    for shape in ((300, 500), (50, 20)):
        image = np.zeros(shape, np.uint8)
        image[shape[0] // 2, shape[1] * 3 // 4] = 1
        assert Sector(10, 180).points(resized(image, 128)).mean(axis=0) == pytest.approx(
            [3.54, 3.54], abs=0.4
        )


def test_a_picture_holds_the_means_of_ever_older_maps():
    newest_first = [np.full((2, 2), 64 * level, np.uint8) for level in (3, 2, 1)]
    assert picture_of(newest_first, "range-Doppler")[:, 0, 0] == pytest.approx([3, 2, 1])


def test_held_out_frames_are_apart_from_the_others():
    frames = np.arange(100)
    (training,), (held,) = split([Run(frames, frames)])
    assert held.maps.tolist() == list(range(80, 100)) and training.maps.max() < 70


def test_each_player_is_moved_only_by_its_own_loss():
    torch.manual_seed(0)
    network, pictures = OccupancyNet("range-Doppler", adversarial=True), torch.rand(2, 3, 21, 30)
    logits, _ = network(pictures)
    losses = picture_losses(network, pictures, logits, (torch.rand(2, 21, 30) > 0.9).float())
    weights = network.unet.last.weight, network.critic[0].weight
    for name, moved in (("adversarial", [True, False]), ("critic", [False, True])):
        gradients = torch.autograd.grad(losses[name], weights, retain_graph=True, allow_unused=True)
        assert [each is not None and bool(each.any()) for each in gradients] == moved


def test_from_images_it_learns_to_drop_a_ghost(pairs, image_model, tmp_path):
    row = validation(image_model)
    assert row["learned"] < 0.5 * min(row["default"], row["baselines"][BLIND])
    assert run("detect", pairs / "radar", "--model", image_model, "-j", 30, "-o", tmp_path) == 0
    last = [row for row in rows(tmp_path) if row["frame"] == "39"]
    x, y = np.median([[float(row["x"]), float(row["y"])] for row in last], axis=0)
    assert np.hypot(x, y) == pytest.approx(0.1 * (wall_row(39) + 0.5), abs=0.15)
    assert np.degrees(np.arctan2(y, x)) == pytest.approx(45, abs=8)
    assert {row["time"] + row["doppler"] + row["snr"] for row in last} == {""}


def test_from_a_capture_alone_it_finds_the_mover(capture, tmp_path, capsys):
    assert train(*capture, "--adversarial", "-o", tmp_path / "model", steps=120) == 0
    assert validation(tmp_path / "model")["learned"] > 70
    assert run("detect", *capture, "--model", tmp_path / "model", "-o", tmp_path / "out") == 0
    found = np.array(
        [[float(row[name]) for name in ("frame", "x", "y", "doppler")] for row in rows(tmp_path / "out")]
    )
    truth = np.array([[*mover(frame)[0][0, :2], 1.6] for frame in found[:, 0]])
    right = abs(found[:, 1:] - truth).max(axis=1) < 0.25
    assert right.sum() >= FRAMES - 2 and right.mean() > 0.8
    assert (
        run("detect", *capture, "--model", tmp_path / "model", "--keep-static", "-o", tmp_path / "out") == 1
    )
    assert "learned without static objects" in capsys.readouterr().err


def test_a_capture_s_map_is_laid_out_as_a_lidar_s_image():
    samples = adc.AdcRenderer(CHIRP, BOARD).render(*mover(10), np.array([40.0]))
    frame, sector = AdcFrame(0, adc.digitise(samples, 50, np.random.default_rng(0))), Sector(8, 120)
    image = sector.map_of(Detector(CHIRP, BOARD, keep_static=True), frame)
    assert sector.points(image == image.max()).mean(axis=0) == pytest.approx(mover(10)[0][0, :2], abs=0.12)


def test_a_capture_learns_from_a_lidar_s_images(capture, pairs, tmp_path):
    assert train(*capture, "--lidar", pairs / "lidar", "--max-range", 6.4, "-o", tmp_path / "model") == 0
    assert run("detect", *capture, "--model", tmp_path / "model", "-n", 3, "-o", tmp_path / "out") == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["frames"] == 3 and summary["settings"]["keep_static"]


def test_mistakes_get_one_line(capture, pairs, image_model, tmp_path, capsys):
    radar, lidar, out = pairs / "radar", ("--lidar", pairs / "lidar"), ("-o", tmp_path / "out")
    odd = shutil.copytree(radar, tmp_path / "odd")
    cv2.imwrite(str(odd / "R_1_7.png"), np.zeros((8, 8), np.uint8))
    for command, arguments, message in [
        (train, [radar], "nothing says what to learn"),
        (train, [radar, *lidar], "need --max-range"),
        (train, [radar, *lidar, "--max-range", 5, "--reference"], "--reference does not apply"),
        (train, [radar, *lidar, "--max-range", 5, "-n", 3], "too few frames"),
        (train, [odd, *lidar, "--max-range", 5], "R_1_7.png is not of the size"),
        (train, [radar, "--overhead", radar / "R_1_0.png"], "add --reference"),
        (run, ["detect", radar], "need --model"),
        (run, ["detect", pairs / "lidar", "--model", image_model], "columns 128 instead of 32"),
        (run, ["detect", *capture, "--model", image_model], "another sensor"),
    ]:
        assert command(*arguments, *out) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
