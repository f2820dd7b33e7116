"""The installed command and its result folders."""

import csv
import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from driving import scans, short_drive, town_loop, truth_from_start

import oilbird
from oilbird.cli import main
from oilbird.formats.trajectories import read_trajectory
from oilbird.geometry import se2
from oilbird.simulate import RadarModel, write_boreas

COMMAND = Path(sys.executable).with_name("oilbird")
FILES = {
    "poses_tum.txt",
    "poses_kitti.txt",
    "scans.csv",
    "map",
    "map.png",
    "map.ply",
    "report.html",
    "summary.json",
}


def call(*arguments):
    return main([str(argument) for argument in arguments])


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.name[0] != "."}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in") / "<b>café drive"
    write_boreas(short_drive(radar=RadarModel(bins=1200), start_speed=10, length_m=150), folder)
    return folder


@pytest.fixture(scope="module")
def result(recording, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    subprocess.run([COMMAND, "run", recording, "-o", folder, "-j", "2"], check=True)
    return folder


def test_run_writes_every_file_and_they_agree(recording, result):
    assert {path.name for path in result.iterdir()} >= FILES
    tum, kitti = (read_trajectory(result / name) for name in ("poses_tum.txt", "poses_kitti.txt"))
    rows, facts = list(csv.DictReader((result / "scans.csv").read_text().splitlines())), summary(result)
    assert tum.T_world_body == pytest.approx(kitti.T_world_body, abs=1e-9)
    assert (tum.times_ns == oilbird.open(recording).scan_times_ns[2:]).all()
    assert facts["scans"] == facts["tracked"] == len(rows) == len(tum)
    assert facts["distance_m"] == pytest.approx(tum.length_m)
    assert facts["evaluation"]["ate_m"] < 0.1
    assert 0.3 < facts["estimator_ms"] < 100
    page = (result / "report.html").read_text()
    assert "&lt;b&gt;café" in page and "<b>café" not in page and "http" not in page.split("base64")[0]


def test_the_exports_place_the_map_alike(result):
    header, body = (result / "map.ply").read_bytes().split(b"end_header\n")
    cloud = np.frombuffer(body, "<f4").reshape(-1, 4)
    assert f"element vertex {len(cloud)}".encode() in header
    solid, image = cloud[cloud[:, 3] > 1], cv2.imread(str(result / "map.png"), cv2.IMREAD_GRAYSCALE)
    cell, _, _, down, left, top = np.loadtxt(result / "map.pgw")
    columns, rows = np.rint([(solid[:, 0] - left) / cell, (solid[:, 1] - top) / down]).astype(int)
    assert (image[rows, columns] == 0).mean() > 0.98
    ros = yaml.safe_load((result / "map.yaml").read_text())
    assert ros["origin"][:2] == pytest.approx([left - cell / 2, top + down * (len(image) - 0.5)])
    assert image[round(-top / down), round((20 - left) / cell)] == 254  # the road ahead is free


def test_the_saved_config_repeats_the_run_and_flags_beat_it(recording, result, tmp_path):
    assert call("run", recording, "-o", tmp_path, "--config", result / "config.toml", "--threads", 1) == 0
    assert (tmp_path / "poses_tum.txt").read_text() == (result / "poses_tum.txt").read_text()
    assert (
        call("run", recording, "-o", tmp_path, "--config", result / "config.toml", "-n", 5, "--no-imu") == 0
    )
    assert (summary(tmp_path)["scans"], summary(tmp_path)["gyro"]) == (5, None)


def test_the_reference_changes_no_pose(recording, result, tmp_path):
    blind = shutil.copytree(recording, tmp_path / "boreas-blind")
    (blind / "applanix/radar_poses.csv").unlink()
    outcome = oilbird.run(blind, tmp_path / "out", jump=2)
    assert outcome.evaluation is None
    assert (tmp_path / "out/poses_tum.txt").read_text() == (result / "poses_tum.txt").read_text()


def test_a_truncated_image_is_skipped_and_counted(recording, tmp_path):
    damaged = shutil.copytree(recording, tmp_path / "boreas-damaged")
    image = sorted((damaged / "radar").iterdir())[10]
    image.write_bytes(image.read_bytes()[:5000])
    facts = oilbird.run(damaged, tmp_path / "out", n_scans=20).summary
    assert (facts["skipped"], facts["tracked"], facts["gaps"]) == (1, 19, [])
    assert any(image.name in note for note in facts["notes"])


@pytest.mark.parametrize("clockwise", [True, False])
@pytest.mark.parametrize("beams", ["rows", "columns"])
def test_a_left_turn_is_a_left_turn_however_the_images_are_stored(tmp_path, clockwise, beams):
    drive, measurements = town_loop()
    heading = se2.wrap(np.diff(truth_from_start(drive)[:, 2]))
    turn = int(np.abs(heading).argmax())
    for k, scan in enumerate(scans(measurements)[turn - 5 : turn + 5]):
        cv2.imwrite(str(tmp_path / f"{k}.png"), scan.power if beams == "rows" else scan.power.T)
    rig = f'metres_per_bin = 0.0596\nperiod_s = 0.25\nbeams = "{beams}"\nclockwise = {str(clockwise).lower()}'
    (tmp_path / "rig.toml").write_text(f"[radar.top]\n{rig}\n")
    recording = oilbird.open(tmp_path)
    slam = oilbird.Slam(recording.rig)
    turned = se2.from_matrix([slam.add(scan) for scan in recording][-1].T_world_body)[2]
    # Read as counter-clockwise, the same images are the mirror world, in which the turn is the other way.
    assert turned == pytest.approx(heading[turn - 5 : turn + 4].sum() * (1 if clockwise else -1), abs=0.02)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "nowhere"], 1, "nowhere"),
        (["run", "{recording}", "--config", "bad.toml"], 1, "spinning.max_rang: unknown key"),
        (["run", "{recording}", "-o", "mine"], 1, "summary.json, which is not an earlier result"),
        (["run", "{recording}", "--gnss"], 1, "no usable GPS"),
        (["run", "{recording}", "-n", "0"], 2, "-n"),
        (["localize", "{recording}", "--map", "mine"], 1, "mine"),
        (
            ["localize", "{recording}", "--map", "{result}/map", "-o", "{result}"],
            1,
            "would replace the input",
        ),
        (["merge", "{result}/map", "-o", "new"], 1, "at least two"),
    ],
)
def test_an_expected_failure_is_one_line(
    recording, result, tmp_path, monkeypatch, capsys, arguments, status, message
):
    monkeypatch.chdir(tmp_path)
    Path("bad.toml").write_text("[spinning]\nmax_rang = 3")
    Path("mine").mkdir()
    Path("mine/summary.json").write_text("mine")
    assert call(*(each.format(recording=recording, result=result) for each in arguments)) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(path.name for path in Path().rglob("*")) == ["bad.toml", "mine", "summary.json"]


def test_localize_and_merge_use_a_saved_map(recording, result, tmp_path):
    assert (
        call(
            "localize",
            recording,
            "--map",
            result / "map",
            "-j",
            20,
            "-o",
            tmp_path / "found",
            "--near",
            40,
            -10,
        )
        == 0
    )
    found, mapped = (read_trajectory(folder / "poses_tum.txt") for folder in (tmp_path / "found", result))
    statuses = [
        row["status"] for row in csv.DictReader((tmp_path / "found/scans.csv").read_text().splitlines())
    ]
    assert statuses[:3] == ["lost", "lost", "tracked"]
    assert found.positions == pytest.approx(mapped.positions[20:], abs=0.1)

    assert call("run", recording, "-j", 15, "-o", tmp_path / "later") == 0
    assert call("merge", result / "map", tmp_path / "later", "-o", tmp_path / "both") == 0
    assert len(oilbird.Map.load(tmp_path / "both").submaps) == sum(summary(tmp_path / "both")["submaps"])


def test_gnss_georeferences_the_results(data, tmp_path):
    outcome = oilbird.run(data / "radiate_1549", tmp_path, jump=230, gnss=True)
    (feature,) = json.loads((tmp_path / "track.geojson").read_text())["features"]
    fixes = oilbird.open(data / "radiate_1549").gnss().latitude_longitude_altitude[:, 1::-1]
    metres = (np.array(feature["geometry"]["coordinates"])[:, None] - fixes) * [62_400, 111_300]
    assert np.median(np.linalg.norm(metres, axis=2).min(axis=1)) < 1.5
    assert oilbird.Map.load(tmp_path).origin == tuple(outcome.summary["origin"])
    assert "no longer an independent reference" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("earlier", [False, True])
def test_stopping_leaves_the_trajectory_so_far_and_earlier_results(data, result, tmp_path, stop, earlier):
    folder = shutil.copytree(result, tmp_path / "out") if earlier else tmp_path / "out"
    before, poses = contents(folder) if earlier else {}, folder / ("unfinished" * earlier) / "poses_tum.txt"
    job = subprocess.Popen(
        [COMMAND, "run", data / "radiate_1549", "-o", folder],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while job.poll() is None and not (poses.exists() and poses.stat().st_size):
        time.sleep(0.01)
    job.send_signal(stop)
    message = job.communicate()[1]
    assert 8 <= len(read_trajectory(poses)) < 707
    assert contents(folder) == before or not earlier
    if stop == signal.SIGINT:
        assert (job.returncode, b"results so far" in message, summary(poses.parent)["interrupted"]) == (
            130,
            True,
            True,
        )
    assert call("run", data / "oxford_clip", "-o", folder) == 0
    assert not (folder / "unfinished").exists()


def test_a_full_disk_is_one_line_and_spares_the_earlier_result(
    recording, result, tmp_path, monkeypatch, capsys
):
    folder = shutil.copytree(result, tmp_path / "out")
    before = contents(folder)

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", full)
    assert call("run", recording, "-o", folder, "-n", 9) == 1
    assert "No space left" in capsys.readouterr().err
    assert (contents(folder), len(read_trajectory(folder / "unfinished/poses_tum.txt"))) == (before, 9)


def test_the_demo_closes_a_loop_and_finds_the_second_drive(tmp_path):
    assert call("demo", "-o", tmp_path) == 0
    first, second = summary(tmp_path), summary(tmp_path / "second_drive")
    assert (first["loops"] > 0, first["evaluation"]["ate_m"] < 0.3) == (True, True)
    assert second["tracked"] > 0.9 * second["scans"]


def test_help_imports_nothing_heavy():
    script = "import sys; from oilbird.cli import main; main(['--help']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only names in UTF-8")
def test_a_name_in_a_foreign_encoding_and_full_of_wildcards_is_no_obstacle(recording, tmp_path):
    drive = shutil.copytree(recording, tmp_path / "[a]* caf\udce9")
    subprocess.run([COMMAND, "run", drive, "-n", "9", "-o", drive.with_suffix(".out")], check=True)
    assert summary(drive.with_suffix(".out"))["tracked"] == 9


def test_kernels_are_cached_where_neither_the_install_nor_home_can_be_written(tmp_path):
    """A file in a folder's place stops even root from writing."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(oilbird.__file__).parent, tmp_path / "oilbird", ignore=ignored)
    for path in (package / "__pycache__", package / "odometry/planar/__pycache__", tmp_path / "home"):
        path.touch()
    script = "import numba, oilbird.odometry.planar.field; print(numba.config.CACHE_DIR)"
    environment = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True)
    assert Path(done.stdout.decode().strip()).parent == tmp_path, done.stderr
