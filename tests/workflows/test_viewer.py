"""What is sent to Rerun, read back from the saved view."""

import subprocess
import sys

import numpy as np
import pytest
from driving import short_drive, town_loop
from viewing import logged

import oilbird
from oilbird.cli import main
from oilbird.simulate import RadarModel, write_boreas

pytest.importorskip("rerun")
from oilbird.report.drive_view import DriveViewer
from oilbird.report.viewer import canvas_on


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setattr("oilbird.report.viewer.has_display", lambda: False)


def test_a_loop_moves_the_map_that_was_sent_before_it(tmp_path):
    drive, measurements = town_loop()
    slam = oilbird.Slam(drive.rig, oilbird.Settings(imu=False))
    with canvas_on(False, tmp_path / "view.rrd", ["radar"]) as canvas:
        viewer = DriveViewer(canvas, slam)
        for measurement in measurements:
            viewer.show(measurement, slam.add(measurement))
    entities, outline = logged(tmp_path / "view.rrd"), slam.outline()
    places = [entities[f"/world/map/{node}"] for node in range(len(outline.submaps))]
    shown = np.array([rows[-1]["Transform3D:translation"][0] for rows in places])
    assert shown == pytest.approx(outline.T_world_submap[:, :3, 3], abs=0.011)
    assert max(map(len, places)) > 1
    assert len(entities["/world/map/20/points"]) == 1
    assert sum(name.startswith("/world/loops/") for name in entities) == len(outline.loops) > 0


@pytest.mark.parametrize(
    ("kind", "flags", "picture"),
    [
        ("spinning", ["--length", "40"], "/radar"),
        ("camera", ["--length", "20"], "/camera"),
        ("4d", ["--length", "40"], "/plots/speed"),
    ],
)
def test_every_sensor_is_shown_and_its_poses_do_not_change(tmp_path, monkeypatch, kind, flags, picture):
    monkeypatch.chdir(tmp_path)
    assert main(["simulate", kind, "drive", *flags]) == 0
    assert main(["run", "drive", "-o", "plain"]) == main(["run", "drive", "-o", "shown", "-v"]) == 0
    for name in ("poses_tum.txt", "config.toml"):
        assert (tmp_path / "plain" / name).read_text() == (tmp_path / "shown" / name).read_text()
    assert main(["localize", "drive", "--map", "plain", "-o", "found", "--rrd"]) == 0
    for folder in ("shown", "found"):
        entities = logged(tmp_path / folder / "view.rrd")
        assert {picture, "/status", "/world/body", "/world/map/0/points", "/world/path/latest"} <= set(
            entities
        )
        assert len(entities["/world/body/scan"][-1]["Points3D:positions"]) > 20


def test_without_the_flag_rerun_is_not_needed_and_with_it_there_is_a_hint(tmp_path):
    write_boreas(short_drive(radar=RadarModel(bins=600), start_speed=10, length_m=20), tmp_path / "drive")
    script = """
import sys
sys.modules["rerun"] = sys.modules["distributed"] = None
from oilbird.cli import main
assert main(["run", "drive"]) == 0
assert main(["run", "drive", "-v"]) == main(["batch", "drive", "-o", "many"]) == 1"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert [line.rpartition("oilbird")[2] for line in done.stderr.splitlines()[-2:]] == [
        "[viewer]'",
        "[cluster]'",
    ]
