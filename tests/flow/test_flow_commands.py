import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from flow.scenes import write_pair

pytest.importorskip("torch")

import oilbird
from oilbird.cli import main
from oilbird.errors import InputError
from oilbird.geometry import se3
from oilbird.models.flow_inference import SceneFlow
from oilbird.odometry.doppler.front_end import DopplerFrontEnd
from oilbird.sensors import PointScan
from oilbird.simulate import point_drive, write_bag
from oilbird.workflows.models import with_models
from oilbird.workflows.train import train

DRIVE = point_drive("4d", route="straight", length_m=40, start_speed=14, traffic=8, crossing=5, trials=False)
SETTINGS = oilbird.Settings(loops=False, imu=False)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flow") / "bag"
    write_bag(DRIVE, folder)
    return folder


@pytest.fixture(scope="module")
def model(bag):
    assert (
        main(["train", "flow", str(bag), "-o", str(bag.parent / "model"), "--steps", "12", "--threads", "1"])
        == 0
    )
    return bag.parent / "model"


@pytest.fixture(scope="module")
def truth():
    return list(DRIVE.scans_with_motion())


def test_run_exports_the_flow_of_each_point_and_localize_takes_the_model(bag, model, truth, tmp_path):
    assert main(["run", str(bag), "--model", str(model), "--labels", "-o", str(tmp_path / "run")]) == 0
    flow, labels = (
        np.loadtxt(tmp_path / "run" / name, delimiter=",", skiprows=1) for name in ("flow.csv", "labels.csv")
    )
    np.testing.assert_array_equal(flow[:, :6], labels[:, :6])
    first, *later = np.split(flow, np.cumsum([len(scan.points) for scan, *_ in truth])[:-1])
    assert np.isnan(first[:, 6:]).all()
    misses, speeds = [], []
    for rows, (before, T_before, _), (scan, T_now, own) in zip(later, truth, truth[1:], strict=False):
        was = se3.transform(T_now, scan.points) - own * (scan.time_ns - before.time_ns) / 1e9
        misses += list(np.linalg.norm(se3.transform(T_before, rows[:, 2:5] - rows[:, 6:9]) - was, axis=1))
        speeds += list(np.linalg.norm(own, axis=1))
    misses, speeds, stands = np.array(misses), np.array(speeds), np.vstack(later)[:, 9] > 0.5
    assert np.median(misses[speeds == 0]) < 0.15 and np.median(misses[speeds > 3]) < 0.3
    gated = labels[len(first) :, 6] == 1
    assert stands[speeds == 0].mean() > 0.95 and stands[gated & (speeds > 3)].mean() < 0.05

    found = oilbird.localize(bag, tmp_path / "run", tmp_path / "found", model=model)
    assert found.summary["tracked"] > 10 and not (tmp_path / "found/flow.csv").exists()


def test_a_model_that_the_job_cannot_use_is_refused_in_a_line(bag, model, tmp_path, capsys):
    other = shutil.copytree(model, tmp_path / "models/occupancy")
    (other / "model.json").write_text((model / "model.json").read_text().replace('"flow"', '"occupancy"'))
    assert main(["run", str(bag), "--model", str(other.parent), "-o", str(tmp_path / "out")]) == 1
    message = capsys.readouterr().err
    assert "no model that this job uses" in message and message.count("\n") == 1
    assert not (tmp_path / "out").exists()
    for radar, cause in (
        (oilbird.PointRadar(10.0), "another range"),
        (oilbird.PointRadar(90, False), "planar"),
    ):
        with pytest.raises(InputError, match=cause):
            with_models(oilbird.Rig({"main": radar}), SETTINGS, model)


def test_broken_points_and_a_reversed_doppler_keep_their_rows(model, truth):
    front = with_models(DRIVE.rig, SETTINGS, model)
    for scan, *_ in truth[:12]:
        front.add(replace(scan, doppler=np.r_[np.nan, -scan.doppler[1:]]))
    assert front.doppler_sign("front") == -1 and len(front.flow) == len(scan.points)
    assert np.isnan(front.flow[0]).all() and np.nanmedian(front.flow[:, 0]) == pytest.approx(-1.4, abs=0.1)
    front.add(scan)  # repeated, and so skipped
    assert np.isnan(front.flow).all()


class Told:
    """An adviser with a fixed opinion."""

    def __init__(self, standing, yaw_rate):
        self.standing, self.pose = standing, se3.from_vector(np.array([0, 0, 0, 0, 0, yaw_rate * 0.1]))

    def add(self, time_s, points, doppler, strengths):
        return SceneFlow(0 * points, self.standing(doppler), self.pose, -0.1)


def test_advice_is_a_prior_on_the_turn_unless_it_mistakes_what_stands():
    points = np.random.default_rng(0).uniform([10, -30, 0], [60, 30, 0], (400, 3))
    doppler = -5 * points[:, 0] / np.linalg.norm(points, axis=1) + 9 * (np.arange(400) < 150)

    def yaw_rate(standing):
        radars = {"main": oilbird.PointRadar(elevation=False)}
        front = DopplerFrontEnd(
            radars, None, SETTINGS.doppler.model_copy(update={"use_map": False, "wheeled": False})
        )
        front.take_advice(lambda: Told(standing, 0.2))
        return [front.add(PointScan(k * 10**8, points, doppler)) for k in range(6)][-1].velocity[5]

    assert yaw_rate(lambda doppler: 1.0 * (doppler < 0)) == pytest.approx(0.2, abs=0.02)
    assert yaw_rate(lambda doppler: 1.0 * (doppler > 0)) == pytest.approx(0, abs=1e-6)


def test_labelled_pairs_are_only_scored_and_another_sensor_helps(tmp_path, bag):
    summaries = []
    for name, error_m in (("true", 0.0), ("false", 5.0)):
        for seed in range(6):
            part = "test" if seed < 2 else "train"
            write_pair(tmp_path / name / part / f"{seed}.json", seed, part == "test", error_m)
        result = train(
            "flow", [tmp_path / name, bag], tmp_path / f"{name}_model", steps=3, threads=1, n_scans=4
        )
        summaries.append(result.summary)
    true, false = (summary["validation"][0] for summary in summaries)
    assert summaries[0]["name"] == summaries[1]["name"]
    assert (summaries[0]["held_out"], summaries[0]["trained_on"]) == ({"scans": 2}, {"scans": 7})
    assert (
        true["decisive"] and true["learned"] < true["baselines"]["Ignores its input"] < 5 < false["learned"]
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda pair: json.dumps(pair)[:900], "not a pair"),
        (lambda pair: json.dumps(pair | {"interval": 0}), "interval"),
        (lambda pair: json.dumps(pair | {"pc2": {}}), "lacks 'car_loc_x'"),
        (lambda pair: json.dumps(pair | {"gt": [[0, 0, 0]]}), "not a pair"),
        (json.dumps, "too few"),
    ],
)
def test_bad_pairs_are_named(tmp_path, change, cause):
    write_pair(path := tmp_path / "pairs/0.json", 0)
    path.write_text(change(json.loads(path.read_text())))
    with pytest.raises(InputError, match=f"pairs.*{cause}"):
        train("flow", path.parent, tmp_path / "model")
