import json
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from oilbird.cli import main
from oilbird.workflows.imagine import imagine

pytest.importorskip("torch")


def run(*arguments):
    return main([str(each) for each in arguments])


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    work = tmp_path_factory.mktemp("imagine")
    assert run("simulate", "paired", work / "yard", "--seed", 3, "--seconds", 6) == 0
    flags = "--steps", 10, "--categories", 32, "--threads", 1
    assert run("train", "imagine", work / "yard", "-o", work / "model", *flags) == 0
    return work


def test_training_reports_three_baselines_on_the_end_of_the_recording(work):
    summary = json.loads((work / "model" / "summary.json").read_text())
    assert (summary["trained_on"], summary["held_out"]) == ({"scans": 23}, {"scans": 6})
    for row in summary["validation"][:4]:
        assert [summary["default"], *row["baselines"]] == [
            "Mean image",
            "Nearest neighbour",
            "Shuffled radar",
        ]
    assert "of 32 categories" in summary["notes"][0]


def test_imagine_writes_marked_frames_a_video_and_a_report(work, tmp_path):
    flags = "-j", 20, "--samples", 3, "--top-k", 5, "--temporal", "--threads", 1
    assert run("imagine", work / "yard", "--model", work / "model", "-o", tmp_path, *flags) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["frames"], summary["scored_frames"]) == (10, 7)  # three were trained on
    assert "too few" in summary["verdict"]
    assert [len(methods) for methods in summary["scores"].values()] == [4] * 4
    assert (tmp_path / "frames.csv").read_text().splitlines()[1].startswith("000000.png,4.000000,")
    files = sorted(tmp_path.glob("*/*.png"))
    assert [file.parent.name for file in files] == ["frames"] * 10 + ["uncertainty"] * 10
    for file in files:
        with Image.open(file) as image:
            assert "Synthesized" in image.info["Comment"]
            assert image.getpixel((1, 1)) in ((190, 0, 110), 0)
    video = cv2.VideoCapture(str(tmp_path / "video.mp4"))
    assert [video.get(key) for key in (cv2.CAP_PROP_FRAME_COUNT, cv2.CAP_PROP_FPS)] == [10, 5]
    true = cv2.resize(cv2.imread(str(work / "yard" / "camera" / "0004.000.jpg")), (256, 256))
    assert abs(video.read()[1][20:, 512:768] - true[20:].astype(int)).mean() < 8
    report = (tmp_path / "report.html").read_text()
    for view in ("Its tokens", "Layer 3, head 2", "64 tokens", "Temperature 1.5, top 25"):
        assert view in report


def test_the_views_come_from_the_radar_alone(work, tmp_path):
    shutil.copytree(work / "yard", tmp_path / "blind", ignore=shutil.ignore_patterns("camera", "truth.csv"))
    seeing, blind = (
        imagine(path, work / "model", tmp_path / name, jump=27, samples=2, threads=1)
        for path, name in ((work / "yard", "a"), (tmp_path / "blind", "b"))
    )
    assert seeing.summary["scores"]
    assert not blind.summary["scores"]
    for file in seeing.folder.glob("*/*.png"):
        assert file.read_bytes() == (blind.folder / file.relative_to(seeing.folder)).read_bytes()


def test_two_folders_of_images_train_a_model_that_keeps_the_cameras_shape(tmp_path):
    for folder, shape in (("maps", (20, 30)), ("Camera", (24, 48, 3))):
        (tmp_path / folder).mkdir()
        for k in range(12):
            cv2.imwrite(str(tmp_path / folder / f"{folder}_{k}.png"), np.full(shape, 20 * k, np.uint8))
    flags = "-o", tmp_path / "model", "--steps", 10, "--categories", 8, "--threads", 1
    assert run("train", "imagine", tmp_path / "maps", tmp_path / "Camera", *flags) == 0
    result = imagine(tmp_path / "maps", tmp_path / "model", tmp_path / "out", jump=10, samples=1, threads=1)
    assert cv2.imread(str(result.folder / "frames" / "000001.png")).shape == (256, 512, 3)
    assert "\n000001.png,maps_11.png,0.000" in (result.folder / "frames.csv").read_text()


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("imagine yard --model yard", "is not a model"),
        ("imagine yard --model model --top-p 0", "--top-p"),
        ("imagine pictures --model model", "another sensor"),
        ("imagine nowhere --model model", "does not exist"),
        ("train imagine pictures", "has no camera"),
        ("train imagine yard -n 5", "has 5 pairs"),
        ("train imagine yard yard --camera pictures", "one recording"),
    ],
)
def test_bad_input_gets_one_line_and_no_result(work, command, says, monkeypatch, capsys):
    monkeypatch.chdir(work)
    (work / "pictures").mkdir(exist_ok=True)
    cv2.imwrite("pictures/0.png", np.zeros((8, 8), np.uint8))
    assert run(*command.split(), "-o", "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert says in line
    assert not (work / "out").exists()
