import json
import shutil

import cv2
import numpy as np
import pytest
from viewing import logged

from oilbird.cli import main
from oilbird.drone.spherical import to_spherical
from oilbird.formats.drone_recording import DroneRecording
from oilbird.simulate.drone import Flight


def oilbird(*arguments):
    return main([str(argument) for argument in arguments])


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    """A calibration from one flight, and another, wider flight with no depth images."""
    root = tmp_path_factory.mktemp("flights")
    assert oilbird("simulate", "drone", root / "first", "--seconds", 20) == 0
    assert oilbird("simulate", "drone", root / "second", "--seed", 2, "--area", "room", "--seconds", 15) == 0
    shutil.rmtree(root / "second/depth")
    damaged = sorted((root / "first/depth").iterdir())[50]
    damaged.write_bytes(damaged.read_bytes()[:500])
    assert oilbird("drone", "calibrate", root / "first", "-o", root / "calibration") == 0
    yield root
    shutil.rmtree(root)


def track(flights, output, *flags):
    second, calibration = flights / "second", flights / "calibration"
    assert oilbird("drone", "track", second, "--calibration", calibration, "-o", output, *flags) == 0
    return np.genfromtxt(output / "positions.csv", delimiter=",", names=True, dtype=None)


def test_calibration_finds_the_clock_and_reports_damage(flights):
    summary = summary_of(flights / "calibration")
    assert summary["camera_lead_s"] == pytest.approx(Flight().camera_lead_s, abs=0.04, rel=0)
    assert summary["after"]["position_m"] < summary["before"]["position_m"] / 3
    assert summary["notes"] == ["Damaged depth images left out: 1."]


def test_the_view_follows_the_drone(flights, tmp_path):
    pytest.importorskip("rerun")
    last = track(flights, tmp_path, "-n", 80, "--rrd")[-1]
    shown = logged(tmp_path / "view.rrd")["/world/target"][-1]["Points3D:positions"]
    assert shown[0] == pytest.approx([last[axis] for axis in "xyz"], abs=1e-3)


def test_an_unseen_flight_has_half_the_error_of_the_papers_method(flights, tmp_path):
    truth = np.loadtxt(flights / "second/truth.csv", delimiter=",", skiprows=1)[:, 1:]
    inside = (abs(truth[:, 1:] / truth[:, :1]) < [0.6, 0.41]).all(axis=1)
    errors = []
    for method in ("paper", "tracker"):
        table = track(flights, tmp_path, "--method", method)
        points, sigmas = (
            np.column_stack([table[name + axis] for axis in "xyz"])[30:-30] for name in ("", "sigma_")
        )
        squares = (to_spherical(points) - to_spherical(truth)) ** 2
        errors.append(np.sqrt([np.nanmean(squares[where], axis=0) for where in (inside, ~inside)]))
    assert min(inside.sum(), (~inside).sum()) > 60 and (errors[1] < errors[0] / 2).all()
    assert set(table["status"][:30]) | set(table["status"][-30:]) == {"no target"}
    assert (table["status"][30:-30] == "tracked").mean() > 0.9
    assert 0.4 < np.sqrt(np.nanmean(((points - truth) / sigmas) ** 2)) < 1.5
    scored = summary_of(tmp_path)["rmse"]["position_m"]
    assert scored == pytest.approx(np.sqrt(np.nanmean(((points - truth) ** 2).sum(axis=1))), rel=0.05)


@pytest.mark.parametrize("method", ["tracker", "paper"])
def test_an_empty_room_has_no_target(flights, tmp_path, capsys, method):
    assert set(track(flights, tmp_path, "-n", 30, "--method", method)["status"]) == {"no target"}
    assert "No target" in capsys.readouterr().out and "No target" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-100], "damaged"),
        (lambda text: text.replace("0.0", "0.1", 1), "damaged"),
        (lambda text: "[1]", "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer"),
    ],
)
def test_a_bad_calibration_is_refused(flights, tmp_path, capsys, change, message):
    (tmp_path / "calibration.json").write_text(change((flights / "calibration/calibration.json").read_text()))
    assert oilbird("drone", "track", flights / "second", "--calibration", tmp_path) == 1
    assert message in capsys.readouterr().err


def test_refusals_name_their_cause(flights, tmp_path, capsys):
    first, second, calibration = (flights / name for name in ("first", "second", "calibration"))
    for arguments, message in (
        (
            ["track", second, "--calibration", calibration, "--board", "iwr6843aop", "-o", tmp_path],
            "another board",
        ),
        (["track", second, "--calibration", calibration, "-o", calibration], "would replace"),
        (["calibrate", second, "-o", tmp_path], "no depth images"),
        (["calibrate", first, "-n", 25, "-o", tmp_path], "in 0 frames"),
    ):
        assert oilbird("drone", *arguments) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
    assert oilbird("simulate", "drone", first) == 1


@pytest.mark.parametrize(
    ("names", "rate"),
    [
        (["9.95.png", "10.05.png"], ""),
        (["d_9950.PNG", "d_10050.PNG"], ""),
        (["9.png", "10.png"], "rate_hz = 10"),
    ],
)
def test_depth_images_are_timed_by_their_names(tmp_path, names, rate):
    (tmp_path / "depth").mkdir()
    for value, name in enumerate(names, 1):
        cv2.imwrite(str(tmp_path / "depth" / name), np.full((4, 4), 1000 * value, np.uint16))
    (tmp_path / "drone.toml").write_text(
        f"drone_span_m = 0.1\n[camera]\nfx = 9\nfy = 9\ncx = 2\ncy = 2\n{rate}"
    )
    images = DroneRecording(tmp_path).depth()
    assert np.diff(images.times_s) == pytest.approx([0.1]) and images.read(1) == pytest.approx(2)
