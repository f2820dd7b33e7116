"""The examples in the docs, run as they are written."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from driving import short_drive

import oilbird
from oilbird.cli import application, main
from oilbird.simulate import RadarModel, write_boreas

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_examples(*pages, **names):
    """`names` are those that the examples take for granted. Returns all that they leave."""
    for page in pages:
        examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL)
        assert examples
        for example in examples:
            exec(example.replace("length_m=5000", "length_m=20"), names)
    return names


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    write_boreas(short_drive(radar=RadarModel(bins=1000), start_speed=10, length_m=270), folder / "drive")
    return folder


@pytest.fixture(autouse=True)
def beside_a_drive(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_running_and_localizing():
    names = run_examples("odometry", "maps")
    assert (names["x"], names["y"]) == pytest.approx(names["result"].trajectory.positions[-1, :2], abs=0.2)


def test_reading_and_adding_a_reader(tmp_path):
    names = run_examples("formats")
    assert names["recording"].scan_times_ns[0] == oilbird.open("drive").scan_times_ns[10]
    np.save(tmp_path / "7.npy", np.zeros((400, 100), np.uint8))
    assert [scan.time_ns for scan in names["read"](tmp_path, names["Request"]())] == [7]


def test_watching():
    pytest.importorskip("rerun")
    run_examples("live")
    assert Path("view.rrd").stat().st_size > 10**5


def test_a_batch(capsys):
    pytest.importorskip("distributed")
    for day in ("monday", "tuesday"):
        Path(day).symlink_to("drive")
    rows = run_examples("batch", __name__="__main__")["result"].rows
    assert rows[0]["ate_m"] == rows[1]["ate_m"] < 0.3


def test_simulating():
    route = np.column_stack([np.arange(10, 40, 2.0), np.full(15, 25), np.zeros(15)])
    names = run_examples(
        "simulator", occupied=np.eye(200, dtype=bool), x=0, y=0, yaw=0, rows_of_x_y_yaw=route
    )
    assert names["drive"].reference().length_m == pytest.approx(28, abs=5)


def test_feeding_a_point_radar():
    points = np.random.default_rng(0).uniform((5, -20, -2), (50, 20, 2), (60, 3))
    doppler = -3 * points[:, 0] / np.linalg.norm(points, axis=1)
    imu = {"angular_velocity": np.zeros(3), "acceleration": np.array([0, 0, 9.81])}
    names = run_examples("point-radars", time_ns=0, points=points, doppler=doppler, strength_db=None, **imu)
    assert names["estimate"].velocity[:3] == pytest.approx([3, 0, 0], abs=0.1)


def test_feeding_a_camera():
    run_examples("cameras", time_ns=0, pixels=np.random.default_rng(0).integers(0, 256, (480, 752), np.uint8))
    assert np.loadtxt("poses_tum.txt").tolist() == [0] * 7 + [1]


def test_detecting():
    assert main(["simulate", "drone", "flight", "--seconds", "4"]) == 0
    shutil.copytree("flight", ".", dirs_exist_ok=True)
    names = run_examples("detect")
    assert names["maps"].range_doppler.shape == (
        names["capture"].chirp.range_bins,
        names["capture"].chirp.loops,
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    text, app = page.read_text(), application()
    for block in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
        for command in re.findall(
            r"^(?:.* && )?oilbird (.*)", block[1] * (block[0] != "python"), re.MULTILINE
        ):
            app.parse_args(shlex.split(command.partition(" > ")[0], comments=True), exit_on_error=False)
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
