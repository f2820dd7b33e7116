import shutil

import cv2
import numpy as np
import pytest

from oilbird.chirp import AdcFrame
from oilbird.errors import InputError
from oilbird.formats.image_pairs import paired_images
from oilbird.formats.ti import BOARDS
from oilbird.sensors import PolarScan, SpinningRadar
from oilbird.simulate.adc import AdcRenderer, digitise
from oilbird.simulate.paired import CHIRP, PairedScenes, write_scenes
from oilbird.simulate.paired_camera import on_ground, project
from oilbird.workflows.config import Config
from oilbird.workflows.imagine_pairs import matched, open_pairs
from oilbird.workflows.imagine_pictures import AdcPictures, polar_picture, square


def images(folder, names, shape=(8, 8, 3)):
    folder.mkdir(parents=True)
    for level, name in enumerate(names):
        cv2.imencode(".png", np.full(shape, level, np.uint8))[1].tofile(folder / name)
    return folder


def brightest(picture):
    return np.unravel_index(cv2.GaussianBlur(np.float32(picture), (3, 3), 0).argmax(), picture.shape)


def test_names_match_despite_prefix_case_suffix_zeros_and_strays(tmp_path):
    radar = images(tmp_path / "a", ["R_1_10.png", "R_1_2.png", "R_1_3.png", "legend.png"])
    camera = images(tmp_path / "b", ["l_1_002.JPG", "L_1_10.png", "L_1_4.png", "notes.txt", "._L_1_3.png"])
    notes = []
    pairs = [(one.name, other.name) for one, other in paired_images(radar, camera, notes)]
    assert pairs == [("R_1_2.png", "l_1_002.JPG"), ("R_1_10.png", "L_1_10.png")]
    assert "ignored: 3" in notes[0]


@pytest.mark.parametrize(("names", "says"), [(["7.png"], "same name"), (["1.png", "1.jpg"], "remove one")])
def test_names_that_match_nothing_or_twice_are_refused(tmp_path, names, says):
    with pytest.raises(InputError, match=says):
        paired_images(images(tmp_path / "a", ["1.png", "2.png"]), images(tmp_path / "b", names))


def test_a_frame_pairs_with_one_close_scan_only():
    scans, frames = np.array([0, 50, 100, 500, 1000]) * 10**6, np.array([45, 480, 510, 1200]) * 10**6
    assert matched(scans, frames).tolist() == [-1, 0, -1, 2, -1]


@pytest.mark.parametrize("board", ["awr1642boost", "awr1843boost"])
def test_an_echo_is_drawn_at_its_range_bearing_and_speed(board):
    direction = np.array([[np.sqrt(1 - 0.3**2), 0.3, 0]])
    samples = AdcRenderer(CHIRP, BOARDS[board]).render(9 * direction, 3 * direction, np.array([5.0]))
    frame = AdcFrame(0, digitise(samples, 10, np.random.default_rng(0)))
    picture = AdcPictures(CHIRP, BOARDS[board]).picture(frame, 64)
    row = 63 - 9 / CHIRP.range_resolution_m
    assert brightest(picture[:, :16]) == pytest.approx((row, 8 + 8 * 3 / CHIRP.max_velocity), abs=1)
    assert brightest(picture[:, 16:]) == pytest.approx((row, 23.5 - 24 * 0.3 / np.sqrt(0.5)), abs=1)


def test_a_polar_picture_faces_forward_however_the_radar_is_mounted():
    azimuths, power = -np.linspace(0, 2 * np.pi, 400, endpoint=False), np.zeros((400, 80), np.uint8)
    power[50, 30] = 255  # 45° to the right of a radar that faces left
    facing_left = np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    picture = polar_picture(PolarScan(0, power, azimuths), SpinningRadar(1.0, T_body_sensor=facing_left))
    assert picture.shape == (100, 200)
    assert brightest(picture) == pytest.approx((69, 50), abs=1)


def test_the_simulated_radar_camera_and_truth_agree():
    scenes, checked = PairedScenes(3), set()
    pictures, empty = AdcPictures(scenes.chirp, scenes.array), scenes.yard.picture().astype(int)
    for number in (k for k in range(0, 300, 15) if len(scenes.truth(k)) == 1):
        ((kind, (x, y, range_m, *box)),) = scenes.truth(number)
        rows, columns = np.nonzero(abs(scenes.camera(number) - empty).max(axis=2) > 30)
        assert (columns.min(), rows.min(), columns.max(), rows.max()) == pytest.approx(
            np.clip(box, 0, 127), abs=2.5
        )
        feet = on_ground(np.column_stack([columns, rows])[rows > 45].astype(float))
        assert np.linalg.norm(feet, axis=1).min() == pytest.approx(range_m, rel=0.06)
        row, column = brightest(pictures.picture(scenes.radar(number), 64)[8:, 16:])
        slant, sine = (55 - row) * CHIRP.range_resolution_m, (23.5 - column) / 24 * np.sqrt(0.5)
        found = np.sqrt(slant**2 * (1 - sine**2) - 2**2), slant * sine
        assert found == pytest.approx((x, y), abs=2.7 if kind == "car" else 0.7)
        checked.add(kind)
    assert checked == {"car", "pedestrian"}
    assert on_ground(project(np.array([12.0, -3, 0]))) == pytest.approx([12, -3])


@pytest.fixture
def capture(tmp_path):
    write_scenes(PairedScenes(3, seconds=2), tmp_path / "yard")
    return tmp_path / "yard"


def test_a_capture_is_paired_by_time_on_a_stated_clock(capture):
    files = sorted((capture / "camera").iterdir())
    files.pop(4).unlink()
    for file in files:
        file.rename(file.with_name(f"{round((float(file.stem) + 1.7e9 + 0.02) * 1e3)}.jpg"))
    with pytest.raises(InputError, match="camera_lead_s"):
        open_pairs(capture, Config())
    (capture / "paired.toml").write_text("camera_lead_s = 1.7e9")
    with pytest.raises(InputError, match="--board"):
        open_pairs(capture, Config())
    source = open_pairs(capture / "adc_data.bin", Config(jump=3, n_scans=3, board="awr1642"))
    first, second, third = source.read(range(3), 64)
    assert source.names == ["0.600000", "0.800000", "1.000000"]
    assert second.camera is None
    for pair, number in ((first, 3), (third, 5)):
        assert abs(pair.camera - square(PairedScenes(3).camera(number), 64).astype(int)).mean() < 2


def test_a_video_can_be_the_camera(capture):
    shutil.rmtree(capture / "camera")
    writer = cv2.VideoWriter(str(capture / "camera.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 32))
    for number in range(20):
        writer.write(np.full((32, 64, 3), (0, 0, 10 * number), np.uint8))
    writer.release()
    source = open_pairs(capture, Config())
    assert [pair.camera[0, 0, 0] for pair in source.read([1, 7], 32)] == pytest.approx([20, 140], abs=4)
    assert source.aspect() == 2


def test_polar_scans_are_paired_by_time_and_images_without_a_rig_by_name(tmp_path):
    images(tmp_path / "radar", [f"{1700000000000 + 250 * k}.png" for k in range(4)], (400, 600))
    images(tmp_path / "camera", [f"{1700000000000 + 50 * k}.png" for k in range(20)])
    by_name = open_pairs(tmp_path, Config())
    (tmp_path / "rig.toml").write_text("[radar.main]\nmetres_per_bin = 0.2\n")
    by_time = open_pairs(tmp_path, Config())
    assert (by_name.sensor["kind"], by_time.sensor["kind"]) == ("radar images", "spinning")
    for source in (by_name, by_time):
        levels = [(pair.radar.max(), pair.camera.max()) for pair in source.read([1, 3], 32)]
        assert levels == [(1, 5), (3, 15)]
