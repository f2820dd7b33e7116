import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import Writer

import oilbird
from oilbird.cli import main
from oilbird.errors import InputError
from oilbird.formats.cameras.listed import listed_images
from oilbird.formats.ros.bag import typestore
from oilbird.geometry import Trajectory
from oilbird.sensors import Image, UnreadableScan
from oilbird.workflows.info import describe

START_NS = 1_700_000_000 * 10**9
INFO = """image_width: 320
image_height: 200
camera_matrix: {rows: 3, cols: 3, data: [220, 0, 161, 0, 222, 98, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.15, 0.03, 1e-3, -1e-3, 0]}
"""
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [220, 222, 161, 98]
  distortion_model: equidistant
  distortion_coeffs: [0.1, 0, 0, 0]
  resolution: [320, 200]
"""


def write_images(folder, frames, names=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in zip(names or [f"frame{k}.png" for k in range(len(frames))], frames, strict=False):
        cv2.imwrite(str(folder / name), frame)
    return folder


def check(recording, frames, tolerance=0):
    camera, images = recording.rig.camera, list(recording.stream(threads=2))
    assert (camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy) == (
        320,
        200,
        220,
        222,
        161,
        98,
    )
    assert [image.time_ns for image in images] == recording.scan_times_ns.tolist()
    assert np.abs(np.array([image.pixels for image in images], int) - frames).mean() <= tolerance


@pytest.mark.parametrize(
    "text",
    [
        INFO,
        "\ufeff" + INFO.replace("\n", "\r\n"),
        "%YAML:1.0\n---\n" + INFO.replace("matrix: ", "matrix: !!opencv-matrix "),
        "width: 320\nheight: 200\nK: [220, 0, 161, 0, 222, 98, 0, 0, 1]\nD: []\n---\n",
        KALIBR,
    ],
)
def test_a_folder_with_its_calibration(hall, tmp_path, text):
    write_images(tmp_path, hall.frames[:12])
    (tmp_path / "left.yaml").write_bytes(text.encode())
    recording = oilbird.open(tmp_path, jump=1, n_scans=10)
    check(recording, hall.frames[1:11])
    assert recording.rig.camera.model == ("fisheye" if text == KALIBR else "pinhole")


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_no_calibration_says_what_to_supply(hall, tmp_path, suffix):
    write_images(tmp_path, hall.frames, [f"{k}.{suffix}" for k in range(3)])
    with pytest.raises(InputError, match="camera_info YAML file with --rig"):
        oilbird.open(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("camera_matrix", "matrix", "has no camera_matrix"),
        ("[220,", "[0,", "focal length"),
        ("plumb_bob", "double_sphere", "not supported"),
        ("height: 200", "height: 240", "calibration is for 320 x 240"),
        ("{rows: 3", "{{", "not a usable calibration"),
    ],
)
def test_bad_calibrations_are_explained(hall, tmp_path, old, new, message):
    (tmp_path / "c.yml").write_text(INFO.replace(old, new))
    with pytest.raises(InputError, match=message):
        oilbird.open(write_images(tmp_path / "images", hall.frames[:2]), rig=tmp_path / "c.yml")


def test_resized_images_and_the_rig_file_that_info_prints(hall, tmp_path):
    write_images(tmp_path, [cv2.resize(frame, (160, 100)) for frame in hall.frames[:3]])
    (tmp_path / "c.yaml").write_text(INFO)
    camera, text = oilbird.open(tmp_path).rig.camera, describe(tmp_path)
    assert (camera.fx, camera.cx) == (110, 80.25) and "resized" in text
    (tmp_path / "c.yaml").unlink()
    (tmp_path / "rig.toml").write_text(text[text.index("[camera.") :])
    again = oilbird.open(tmp_path).rig.camera
    np.testing.assert_equal(vars(again), vars(camera))


def test_damaged_odd_and_misdated_frames_are_skipped(hall, tmp_path):
    write_images(tmp_path, [*hall.frames[:4], hall.frames[4][:50], hall.frames[5]])
    (tmp_path / "frame0.png").write_bytes(b"")
    (tmp_path / "times.txt").write_text("0.0\n0.1\n0.2\n0.2\n0.4\n0.5\n")
    (tmp_path / "c.yaml").write_text(INFO)
    kinds = [type(measurement) for measurement in oilbird.open(tmp_path)]
    assert kinds == [UnreadableScan, Image, Image, UnreadableScan, UnreadableScan, Image]


def test_a_video(hall, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "v.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 25, (320, 200), False)
    for frame in hall.frames[:5]:
        video.write(frame)
    video.release()
    with pytest.raises(InputError, match="no calibration"):
        oilbird.open(tmp_path / "v.avi")
    assert "# fx = ?" in describe(tmp_path / "v.avi")
    recording = oilbird.open(tmp_path / "v.avi", rig=oilbird.Rig(camera=hall.camera), jump=2)
    check(recording, hall.frames[2:5], tolerance=4)
    assert recording.scan_times_ns.tolist() == [80_000_000, 120_000_000, 160_000_000]


def test_kitti_with_a_missing_frame(hall, tmp_path):
    root = tmp_path / "sequences/07"
    write_images(root / "image_2", hall.frames[:3], ["000000.png", "000001.png", "000003.png"])
    (root / "times.txt").write_text("".join(f"{k / 10:e}\n" for k in range(5)))
    (root / "calib.txt").write_text("P0: 1 0 1 0 0 1 1 0 0 0 1 0\nP2: 220 0 161 44 0 222 98 0 0 0 1 0\n")
    Trajectory(np.arange(5), hall.poses[:5]).save(tmp_path / "poses/07.txt", "kitti")
    for path in (tmp_path, root, root / "image_2"):
        check(recording := oilbird.open(path), hall.frames[:3])
    assert recording.reference().times_ns.tolist() == [0, 10**8, 3 * 10**8]
    # The poses are camera 0's, and P2 puts this one 44 / 220 m to its left.
    expected = hall.poses[[0, 1, 3]]
    expected[:, :3, 3] -= 0.2 * expected[:, :3, 0]
    np.testing.assert_allclose(recording.reference().T_world_body, expected, atol=1e-9)


def test_tum_knows_its_kinects(tmp_path):
    write_images(tmp_path / "rgb", np.zeros((2, 480, 640), np.uint8), ["1305031229.528748.png", "b.png"])
    lines = "# file: 'rgbd_dataset_freiburg3_x.bag'\n1305031229.528748 rgb/1305031229.528748.png\n"
    (tmp_path / "rgb.txt").write_text(lines + "1305031229.6 rgb/b.png\n1305031229.7 rgb/absent.png\n")
    recording = oilbird.open(tmp_path)
    assert recording.rig.camera.fx == 535.4
    assert recording.scan_times_ns.tolist() == [1305031229528748000, 1305031229600000000]


def write_bag(path, frames, encodings, size=(200, 320), window=(0, 0, 0, 0)):
    store = typestore(False)

    def make(name, *values):
        return store.types[name.replace("/", "/msg/")](*values)

    def message(encoding, k, frame):
        header = make("std_msgs/Header", make("builtin_interfaces/Time", 1_700_000_000, k * 10**8), "camera")
        if encoding == "png":
            return make("sensor_msgs/CompressedImage", header, "png", cv2.imencode(".png", frame)[1].ravel())
        if encoding == "info":
            matrix, region = (
                np.array([220.0, 0, 161, 0, 222, 98, 0, 0, 1]),
                make("sensor_msgs/RegionOfInterest", *window, False),
            )
            lens = "plumb_bob", np.array([-0.15, 0.03, 0, 0, 0]), matrix, np.zeros(9), np.zeros(12)
            return make("sensor_msgs/CameraInfo", header, *size, *lens, 0, 0, region)
        channels = {"rgb8": 3, "8UC4": 4, "rgba16": 4}.get(encoding, 1)
        pixels = frame.astype("<u2") * 257 if "16" in encoding else frame
        rows = np.pad(np.repeat(pixels, channels, axis=1), ((0, 0), (0, 4))).view("u1")
        return make("sensor_msgs/Image", header, 200, 320, encoding, 0, rows.shape[1], rows.ravel())

    with Writer(path, version=8) as writer:
        for topic, encoding in encodings.items():
            kind = message(encoding, 0, frames[0]).__msgtype__
            connection = writer.add_connection(topic, kind, typestore=store)
            for k, frame in enumerate(frames):
                writer.write(
                    connection,
                    START_NS + k * 10**8 + 5,
                    store.serialize_cdr(message(encoding, k, frame), kind),
                )
    return path


@pytest.mark.parametrize("encoding", ["mono8", "rgb8", "png", "bayer_rggb8", "8UC4", "rgba16"])
def test_image_topics(hall, tmp_path, encoding):
    frames = np.array(hall.frames[:4])
    frames[:, 0, :2] = 0, 255  # 16-bit frames are stretched
    bag = write_bag(tmp_path / "bag", frames, {"/cam/image_raw": encoding, "/cam/camera_info": "info"})
    check(recording := oilbird.open(bag, jump=1), frames[1:], tolerance=3 * ("bayer" in encoding))
    assert recording.scan_times_ns[0] == START_NS + 10**8 and recording.rig.camera.distortion[0] == -0.15


def test_a_bag_of_two_cameras_lists_them(hall, tmp_path):
    topics = {"/left/image": "mono8", "/right/image": "mono8", "/left/camera_info": "info"}
    bag = write_bag(tmp_path / "bag", hall.frames[:2], topics)
    with pytest.raises(InputError, match="-t /left/image or -t /right/image"):
        oilbird.open(bag)
    with pytest.raises(InputError, match="no calibration"):
        oilbird.open(bag, topic="/right/image")
    check(oilbird.open(bag, topic="left/image"), hall.frames[:2])


@pytest.mark.parametrize(("size", "centre"), [((400, 640), (121, 68)), ((200, 320), (161, 98))])
def test_a_region_of_interest_moves_the_centre_unless_calibrated_as_it_is(hall, tmp_path, size, centre):
    topics = {"/cam/image_raw": "mono8", "/cam/camera_info": "info"}
    bag = write_bag(tmp_path / "bag", hall.frames[:2], topics, size, window=(40, 30, 200, 320))
    camera = oilbird.open(bag).rig.camera
    assert (camera.fx, camera.cx, camera.cy) == (220, *centre)


def test_kalibrs_chain_gives_each_topic_its_own_camera(hall, tmp_path):
    second = KALIBR.replace("cam0", "cam1").replace("220", "230")
    (chain := tmp_path / "camchain.yaml").write_text(f"{KALIBR}  rostopic: /a\n{second}  rostopic: /b\n")
    bag = write_bag(tmp_path / "bag", hall.frames[:2], {"/a": "mono8", "/b/compressed": "png"})
    for topic, fx in (("a", 220), ("/b/compressed", 230)):
        assert oilbird.open(bag, rig=chain, topic=topic).rig.camera.fx == fx


def test_the_command_from_simulation_to_localization(tmp_path):
    drive, out = tmp_path / "drive", tmp_path / "out"
    assert main(["simulate", "camera", str(drive), "--length", "20"]) == 0
    command = [Path(sys.executable).with_name("oilbird"), "run", drive, "-o", out, "--gamma", "2"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    summary = json.loads((out / "summary.json").read_text())
    assert summary["tracked"] == summary["scans"] and summary["evaluation"]["ate_m"] < 0.05
    assert "scale is arbitrary" in printed and "scale is arbitrary" in (out / "report.html").read_text()
    assert (cv2.imread(str(out / "map.png"), 0) < 128).sum() > 100

    repeated = oilbird.run(drive, tmp_path / "again", config=out / "config.toml", threads=1)
    assert (repeated.folder / "poses_tum.txt").read_text() == (out / "poses_tum.txt").read_text()
    found = oilbird.localize(drive, out, tmp_path / "found", jump=15, n_scans=15)
    assert found.summary["tracked"] >= 8


def test_a_camera_that_never_moves_still_gets_a_report(hall, tmp_path):
    folder = write_images(tmp_path / "still", hall.frames[:1] * 4)
    (folder / "c.yaml").write_text(INFO)
    result = oilbird.run(folder, tmp_path / "out")
    assert result.summary["degenerate"] == 4 and not result.trajectory.positions.any()
    assert "only its rotation" in (result.folder / "report.html").read_text()


def test_an_index_may_have_its_columns_swapped_but_no_damaged_time(tmp_path):
    for name in ("a.png", "b c.PNG"):
        (tmp_path / name).touch()
    (index := tmp_path / "data.csv").write_text('name;time\r\na.png;1.5\r\n\r\n"b c.PNG";2\r\n')
    source = listed_images("", tmp_path, index, tmp_path, "s")
    assert (source.times_ns.tolist(), source.files[1].name) == ([15 * 10**8, 2 * 10**9], "b c.PNG")
    index.write_text("# of a.png\n1.4E+18,a.png\n2,b c.PNG")
    with pytest.raises(InputError, match="line 2"):
        listed_images("", tmp_path, index, tmp_path, "s")
