"""The trainer, the tasks, and their models in the pipelines."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from driving import feed, scans, short_drive
from PIL import Image

torch = pytest.importorskip("torch")

import oilbird  # noqa: E402
from oilbird.cli import main  # noqa: E402
from oilbird.errors import InputError  # noqa: E402
from oilbird.geometry import se2  # noqa: E402
from oilbird.models.layers import submap_of  # noqa: E402
from oilbird.places.spectrum import SpectrumDescriber  # noqa: E402
from oilbird.report.training import verdict  # noqa: E402
from oilbird.simulate import RadarModel, write_boreas  # noqa: E402
from oilbird.slam.foreign.structure import Structure  # noqa: E402
from oilbird.training import tracks, trainer  # noqa: E402
from oilbird.training.keypoints import KeypointsTask, is_right, located  # noqa: E402
from oilbird.training.mask import MaskTask, matchable, matched_steps  # noqa: E402
from oilbird.training.places import PlacesTask, with_lidar  # noqa: E402
from oilbird.training.task import Comparison  # noqa: E402
from oilbird.workflows.models import radar_descriptor, with_models  # noqa: E402
from oilbird.workflows.train import train  # noqa: E402

SETTINGS = oilbird.Settings()
CPU = trainer.Worker(torch.device("cpu"))
DRIVE = short_drive(length_m=170, start_speed=12, weather=0.8, radar=RadarModel(bins=1200))


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    write_boreas(DRIVE, folder := tmp_path_factory.mktemp("training") / "drive")
    return folder


@pytest.fixture(scope="module")
def track(recording):
    return tracks.follow(oilbird.open(recording), SETTINGS, sweeps=True)


@pytest.fixture(scope="module")
def models(recording):
    folder = recording.with_name("models")
    for kind in ("mask", "keypoints", "places"):
        assert (
            main(
                [
                    "train",
                    kind,
                    str(recording),
                    "-o",
                    str(folder / kind),
                    "--steps",
                    "8",
                    "--threads",
                    "1",
                    "--device",
                    "cpu",
                ]
            )
            == 0
        )
    return folder


def fitted(task, steps):
    torch.set_num_threads(1)
    run = trainer.Trainer(task, CPU, steps, seed=0)
    list(run.fit(None, "", lambda: False))
    return run.history


def test_poses_come_from_slam_or_from_the_reference(recording, track):
    truth = se2.from_matrix(DRIVE.reference().T_world_body)[[frame.scan for frame in track.frames]]
    assert se2.between(track.poses[0], track.poses) == pytest.approx(se2.between(truth[0], truth), abs=0.6)
    told = tracks.follow(oilbird.open(recording, n_scans=8), SETTINGS, reference=DRIVE.reference())
    assert len(told) > 4 and told.poses == pytest.approx(truth[: len(told)], abs=0.01)


def test_held_out_road_is_not_trained_on_in_any_recording(track):
    elsewhere = se2.compose(np.array([500, 0, 1.0]), track.poses)  # the same road, in a frame of its own
    again = tracks.Track(track.source, track.frames[12:], elsewhere[12:])
    (first, second), held = tracks.split([track, again])
    by_scan = {frame.scan: pose for frame, pose in zip(track.frames, track.poses, strict=True)}
    used, unused = (
        np.array([by_scan[f.scan][:2] for t in part for f in t.frames]) for part in ((first, second), held)
    )
    assert np.linalg.norm(used[:, None] - unused, axis=2).min() > tracks.BUFFER_M


def test_a_mask_learns_to_help_the_matcher_on_other_road(track):
    torch.manual_seed(0)
    training, (held,) = tracks.split([track])
    task = MaskTask(training, [held], SETTINGS)
    fitted(task, 50)
    truth = se2.between(held.poses[:-1], held.poses[1:])[matchable(held)]
    plain, masked = (
        np.hypot(*(matched_steps(held, net) - truth)[:, :2].T).mean() for net in (None, task.network)
    )
    assert masked < 0.9 * plain


@pytest.mark.parametrize("unsupervised", [False, True])
def test_keypoints_learn(track, unsupervised):
    torch.manual_seed(0)
    blind = replace(track, poses=np.full_like(track.poses, np.nan)) if unsupervised else track
    task = KeypointsTask([blind], [], unsupervised)
    batch = KeypointsTask([track], []).batch(np.random.default_rng(9))
    judge = KeypointsTask([track], [])
    judge.network = task.network
    before = judge.losses(batch)["descriptor"].item()
    fitted(task, 25)
    task.network.train()
    assert judge.losses(batch)["descriptor"].item() < 0.9 * before


@pytest.mark.parametrize("loss", ["contrastive", "triplet"])
def test_every_part_of_the_place_network_learns_with_lidar(track, loss):
    torch.manual_seed(0)
    points = np.vstack(
        [
            se2.transform(pose, f.single[:, :2])
            for f, pose in zip(track.frames[::6], track.poses[::6], strict=True)
        ]
    )
    task = PlacesTask(*tracks.split([with_lidar(track, Structure(points))]), SpectrumDescriber(), loss)
    batch = task.batch(np.random.default_rng(9)) | {"plain": torch.ones(24)}
    before = task.losses(batch)
    sum(before.values()).backward()
    assert [name for name, each in task.network.named_parameters() if not each.grad.abs().sum() > 0] == []
    fitted(task, 10)
    task.network.train()
    assert task.losses(batch)["landmarks"] < 0.95 * before["landmarks"]


def test_a_model_comes_with_its_report(models):
    files = {path.name for path in (models / "mask").glob("[!.]*")}
    assert files == {"model.json", "model.safetensors", "report.html", "summary.json", "config.toml"}
    for kind in ("mask", "keypoints", "places"):
        summary = json.loads((models / kind / "summary.json").read_text())
        decisive = next(row for row in summary["validation"] if row["decisive"])
        assert decisive["measure"] in (models / kind / "report.html").read_text()


@pytest.mark.parametrize(
    ("metres", "default", "learned", "higher", "grade"),
    [
        (500, 90, 95, True, "good"),
        (500, 1.0, 1.5, False, "bad"),
        (500, 1.0, 0.99, False, "mixed"),
        (50, 90, 95, True, "mixed"),
    ],
)
def test_the_verdict_claims_only_what_the_held_out_road_shows(metres, default, learned, higher, grade):
    rows = [Comparison("", default, learned, higher, decisive=True), Comparison("", 9, 1)]
    assert (
        verdict({"validation": [row._asdict() for row in rows], "held_out": {"distance_m": metres}})[0]
        == grade
    )


def test_a_killed_run_resumes_to_the_same_weights(recording, models, tmp_path, monkeypatch):
    shutil.copytree(models / "keypoints", output := tmp_path / "model")  # an earlier result must survive too
    step, options = trainer.Trainer.step, {"steps": 8, "threads": 1, "device": "cpu"}

    def dying(self):
        if len(self.history) == 5:
            raise MemoryError
        step(self)

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(trainer, "CHECKPOINT_EVERY_S", 0)
        patch.setattr(trainer.Trainer, "step", dying)
        train("keypoints", recording, output, **options)
    assert (output / "model.safetensors").is_file()
    with pytest.raises(InputError, match="other recordings or settings"):
        train("keypoints", recording, output, seed=1, **options)
    assert train("keypoints", recording, output, **options).summary["resumed_at"] == 5
    assert (output / "model.safetensors").read_bytes() == (
        models / "keypoints/model.safetensors"
    ).read_bytes()
    assert not list(output.rglob("checkpoint.pt"))


def test_models_plug_into_slam_and_their_map_refuses_another_descriptor(recording, models, track):
    opened = oilbird.open(recording, n_scans=14)
    runs = [oilbird.Slam(with_models(opened.rig, SETTINGS, folder)) for folder in (None, models)]
    plain, learned = (np.array([e.T_odom_body[:2, 3] for e in feed(run, opened)]) for run in runs)
    assert 0 < abs(plain - learned).max() < 0.5
    runs[1].finish()
    descriptor = radar_descriptor(models)
    assert runs[1].map().descriptor == descriptor.name != SpectrumDescriber.name
    with pytest.raises(InputError, match="descriptor"):
        oilbird.Localizer(opened.rig, runs[1].map())
    assert feed(oilbird.Localizer(with_models(opened.rig, SETTINGS, models), runs[1].map()), opened)[
        -1
    ].placed


def test_keypoints_register_what_the_classical_search_does_not(models, track, monkeypatch):
    monkeypatch.setattr("oilbird.odometry.planar.registrar.PlanarTarget.locate", lambda *_: None)
    registrar, turn = with_models(DRIVE.rig, SETTINGS, models / "keypoints").registrar, np.array([0, 0, 2.0])
    found = located(registrar, track.frames[20].wide, tracks.seen_from(turn, track.frames[23].wide))
    assert is_right(found, se2.between(track.poses[20], track.poses[23] + turn))
    assert (
        registrar.prepare(submap_of(track.frames[8].wide)).locate(
            submap_of(track.frames[-1].wide * [1, -1, 1])
        )
        is None
    )


def test_a_wrong_or_damaged_model_is_refused(models, tmp_path):
    with pytest.raises(InputError, match=r"another sensor.*0\.1736 instead of 0\.0596"):
        with_models(oilbird.Rig({"radar": oilbird.SpinningRadar(0.1736)}), SETTINGS, models / "mask")
    with pytest.raises(InputError, match="is not a model"):
        with_models(DRIVE.rig, SETTINGS, tmp_path)
    description = (models / "mask/model.json").read_text()
    for name, content, message in [
        ("model.safetensors", "cut short", "damaged"),
        ("model.json", description[:50], "damaged"),
        ("model.json", description.replace('"format_version": 1', '"format_version": 2'), "upgrade"),
    ]:
        shutil.copytree(models / "mask", tmp_path, dirs_exist_ok=True)
        (tmp_path / name).write_text(content)
        with pytest.raises(InputError, match=message):
            with_models(DRIVE.rig, SETTINGS, tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["mask", "-n", "8"], "longer drive"),
        (["places", "--lidar", "map.ply"], "add --reference"),
    ],
)
def test_bad_requests_get_one_line(recording, tmp_path, capsys, flags, message):
    assert main(["train", flags[0], str(recording), "-o", str(tmp_path / "out"), *flags[1:]]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_labels_weight_returns_by_class(recording, tmp_path):
    opened = oilbird.open(recording, n_scans=5, imu=False)
    labels = np.zeros((100, 60), np.uint8)
    labels[:, :20] = 3  # the nearest third
    for scan in scans(opened)[:4]:
        Image.fromarray(labels).save(tmp_path / f"{scan.time_ns // 1000}.png")
    (tmp_path / "labels.toml").write_text("[weights]\n3 = 0\n")
    front = with_models(opened.rig, SETTINGS, tmp_path)
    feed(front, scans(opened)[:4])
    assert 21 < np.hypot(*front.view(wide=False).points[:, :2].T).min() < 26
    with pytest.raises(InputError, match="no labels for the scan"):
        front.add(scans(opened)[4])


def test_without_torch_the_rest_works_and_training_gives_a_hint(recording, tmp_path):
    script = f"""
import sys
sys.modules["torch"] = None
import oilbird.workflows.localize, oilbird.workflows.models
from oilbird.cli import main
sys.exit(main(["train", "mask", {str(recording)!r}, "-o", {str(tmp_path)!r}]))"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "oilbird: learned models need torch: pip install 'oilbird[learn]'\n",
    )


def test_a_folder_of_models_goes_through_the_commands(recording, models, tmp_path, capsys):
    def call(*arguments):
        return main([*map(str, arguments), "-n", "30"])

    assert call("run", recording, "--model", models, "-o", tmp_path / "run") == 0
    assert oilbird.Map.load(tmp_path / "run").descriptor.startswith("places-1-")
    localize = "localize", recording, "--map", tmp_path / "run", "-o", tmp_path / "found"
    assert (call(*localize, "--model", models), call(*localize)) == (0, 1)
    assert "descriptor" in capsys.readouterr().err
    places = "places", recording, "-o", tmp_path / "places", "--model"
    assert (call(*places, models), call(*places, models / "mask")) == (0, 1)
