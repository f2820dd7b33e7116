import json
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from places.routes import route, seen_again, walk, write_images

from oilbird.cli import main
from oilbird.errors import OilbirdError
from oilbird.formats import place_files
from oilbird.geometry import Trajectory, se2
from oilbird.workflows import places
from oilbird.workflows.places import recognise_places


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(places, "write_places_report", lambda *_: None)


def test_the_installed_command_writes_its_files(tmp_path):
    write_images(tmp_path / "day", walk(range(40)))
    write_images(tmp_path / "night", walk(range(40), night=True), "=<b>{}.png")
    command = [Path(sys.executable).with_name("oilbird"), "places", "day", "night", "-o", "out"]
    done = subprocess.run(
        [*command, "--tolerance", "0", "--descriptor", "vlad"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr

    summary = json.loads(Path("out/summary.json").read_text())
    assert min(summary["recall_at_1"], summary["auc"], summary["max_f1"]) > 0.95
    assert {name[0] for name in summary["properties"]} == set("ABCDEFG")
    table, similarity = (
        np.genfromtxt("out/matches.csv", delimiter=",", names=True),
        np.load("out/similarity.npy"),
    )
    assert table.dtype.names == ("query", "match", "score", "accepted")
    assert (table["match"] == similarity.argmax(axis=1)).all()
    assert table["score"] == pytest.approx(similarity.max(axis=1))
    report = Path("out/report.html").read_text()
    assert "data:image/jpeg" in report and "=&lt;b&gt;" in report and "http" not in report.split("base64")[0]
    assert "queries,0,'=<b>0.png" in Path("out/frames.csv").read_text()
    assert len(list(Path("day").iterdir())) == 40


def test_sped_is_scored_as_given_and_its_diagonal_is_not_exploited(data):
    assert main(["places", str(data / "sped_scores" / "netvlad.npy"), "--tolerance", "0", "-o", "out"]) == 0
    assert json.loads(Path("out/summary.json").read_text())["recall_at_1"] == pytest.approx(0.679, abs=5e-4)
    assert (np.load("out/similarity.npy") == np.load(data / "sped_scores" / "netvlad.npy")).all()


def test_radar_scans_are_found_in_their_own_drive(data):
    drive = data / "radiate_1549"
    recognise_places(drive, output="first", save="drive.places", jump=350, n_scans=40)
    result = recognise_places("drive.places", drive, "out", jump=365, n_scans=15, single_frame=True)
    assert abs(result.matches[4:] - np.arange(19, 30)).max() <= 2
    assert result.accepted[4:].mean() > 0.7


def test_single_frames_do_not_depend_on_their_order(no_report):
    queries, order = seen_again(route(200), 3), np.random.default_rng(0).permutation(200)
    for name, vectors in (("map", route(200)), ("straight", queries), ("shuffled", queries[order])):
        np.save(name, vectors)
    straight = recognise_places("map.npy", "straight.npy", "a", single_frame=True)
    shuffled = recognise_places("map.npy", "shuffled.npy", "b")
    assert (straight.matches[order] == shuffled.matches).all()
    assert not shuffled.summary["diagnosis"]["queries"]["ordered"]
    assert (
        recognise_places("map.npy", "straight.npy", "c", config="a/config.toml").scores == straight.scores
    ).all()


def test_a_database_is_saved_extended_and_queried_without_its_images(tmp_path):
    for name, images in (
        ("west", walk(range(15))),
        ("east", walk(range(15, 30))),
        ("night", walk([22, 5], True)),
    ):
        write_images(tmp_path / name, images)
    recognise_places("west", output="a", descriptor="vlad", save="town.places")
    recognise_places("town.places", output="a", add=["east"], save="town.places")
    Path("west").rename("gone")
    assert recognise_places("town.places", "night", "a").matches.tolist() == [22, 5]
    with pytest.raises(OilbirdError, match="made with the descriptor vlad-1"):
        recognise_places("town.places", "night", "a", descriptor="thumbnail")


def test_the_cache_follows_content_and_survives_damage(tmp_path, cache, no_report):
    def extracts():
        return (
            recognise_places("day", output="out", descriptor="thumbnail").summary["extracting_ms"] is not None
        )

    write_images(tmp_path / "day", walk(range(3)))
    assert extracts()
    Path("day/frame0.png").rename("day/renamed.png")
    assert not extracts()
    write_images(tmp_path / "other", walk([9])).joinpath("frame0.png").replace("day/frame1.png")
    assert extracts()
    for file in cache.glob("*/*"):
        file.write_bytes(file.read_bytes()[:300])
    assert extracts()


def test_the_cache_drops_only_what_has_long_been_unused(tmp_path, cache, no_report):
    for name, frames in (("old", [0]), ("used", [1]), ("new", [2])):
        write_images(tmp_path / name, walk(frames))
    recognise_places("old", "used", "out", descriptor="thumbnail")
    for file in cache.glob("*/*"):
        os.utime(file, (0, time.time() - 31 * 86_400))
    recognise_places("used", "new", "out", descriptor="thumbnail")
    assert len(list(cache.glob("*/*"))) == 2
    assert recognise_places("used", "new", "out", descriptor="thumbnail").summary["extracting_ms"] is None


def test_a_cameras_rig_file_does_not_make_its_folder_a_radars(tmp_path, no_report):
    write_images(tmp_path / "day", [*walk(range(3), size=(32, 64)), np.zeros((32, 64), np.uint8)])
    Path("day/rig.toml").write_text("[camera.front]\nfx = 50\nfy = 50\ncx = 32\ncy = 16\n")
    summary = recognise_places("day", output="out").summary
    assert summary["database_frames"] == 4
    assert "blank, and never recognised: 1." in summary["notes"][-1]
    Path("day/images").mkdir()
    for file in Path("day").glob("*.png"):
        file.rename(Path("day/images", file.name))
    with pytest.raises(OilbirdError, match=r"such as day.images"):
        recognise_places("day", output="out")


def test_a_matrix_that_the_filter_improved_says_so(no_report):
    np.save("scores", seen_again(route(200), 1.5) @ route(200).T)
    filtered, given = (
        recognise_places("scores.npy", output="out", tolerance=0, single_frame=single).summary["notes"][-1]
        for single in (False, True)
    )
    assert "after the sequence stage" in filtered and "sequence" not in given
    np.save("symmetric", np.eye(30))
    assert recognise_places("symmetric.npy", output="out", tolerance=0).summary["recall_at_1"] == 1


def test_truth_kept_in_the_result_folder_is_not_replaced(no_report):
    np.save("map", route(20))
    recognise_places("map.npy", "map.npy", "out")
    with pytest.raises(OilbirdError, match="would replace the input"):
        recognise_places("map.npy", "map.npy", "out", pairs="out/matches.csv")


def test_a_saved_database_is_never_taken_to_be_cut(no_report):
    np.save("map", route(20))
    recognise_places("map.npy", output="out", save="map.places")
    with pytest.raises(OilbirdError, match="the truth would shift"):
        recognise_places("map.places", "map.npy", "out", jump=5, tolerance=1)
    with pytest.raises(OilbirdError, match="leave out --n-scans"):
        recognise_places("map.places", output="out", n_scans=5)


def test_tiny_frames_get_thumbnails_and_the_user_is_told(tmp_path, capsys):
    write_images(tmp_path / "tiny", walk([0], size=(32, 64)))
    assert main(["places", "tiny", "-o", "out"]) == 0
    assert "too small for DINOv2" in capsys.readouterr().out


@pytest.mark.parametrize("search", ["exact", "approximate"])
def test_a_loop_is_scored_by_pairs_and_by_poses(search, no_report):
    frames = np.r_[0:150, 30:80]
    np.save("drive", seen_again(route(150)[frames], 0.5))
    Path("pairs.csv").write_text("Database;Query\r\n" + "".join(f"{30 + k};{150 + k}\r\n" for k in range(50)))
    poses = se2.as_matrix(np.column_stack([10.0 * frames, np.ones((200, 2))]))
    Trajectory(np.arange(200) * 10**9, poses).save("poses.txt")
    for truth in (
        {"pairs": "pairs.csv", "tolerance": 1},
        {"poses": ["poses.txt"], "radius": 15, "angle": 20},
    ):
        summary = recognise_places("drive.npy", output="out", search=search, **truth).summary
        assert summary["queries_with_a_match"] == 50
        assert min(summary["recall_at_1"], summary["all_matches"]["auc"]) > 0.9
    assert Path("out/candidates.npy").exists() == (search == "approximate")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "nowhere does not exist"),
        ("nan.npy", "NaN"),
        ("pickled.npy", "not an array of numbers"),
        ("flat.npy", "one row of numbers a frame"),
        ("good.npy narrow.npy", "cannot be compared"),
        ("good.npy images", "images holds images"),
        ("good.npy good.npy --pairs pairs.csv", "line 2: expected a query from 0 to 19"),
        ("good.npy --single-frame --sequence filter", "forbids"),
        ("good.npy --save pairs.csv", "is not a saved database"),
        ("good.npy --radius=-1", "radius"),
        ("good.npy --chirp radar.cfg --board IWR6843ISK", "needs a spinning radar"),
        ("images --descriptor vlad --topic front", "leave out --topic"),
        ("good.npy --rig rig.toml", "leave out --rig"),
        ("good.npy --model folder", "leave out --model"),
        ("good.npy --similarity -j 3", "leave out --jump"),
        ("good.npy good.npy --tolerance 1 --radius 5", "leave out --radius"),
        ("good.npy --angle 30", "leave out --angle"),
        ("cut.places", "damaged"),
        ("future.places", "newer Oilbird"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, tmp_path, capsys):
    for name, array in {
        "good": route(20),
        "narrow": route(20, width=8),
        "nan": [[np.nan]],
        "flat": [1],
    }.items():
        np.save(name, array)
    np.save("pickled", np.array([{}]))
    write_images(tmp_path / "images", walk([0]))
    Path("pairs.csv").write_text("0,0\n20,3\n")
    with zipfile.ZipFile("future.places", "w") as archive:
        archive.writestr("oilbird-places.json", json.dumps({"version": place_files.DATABASE_VERSION + 1}))
    Path("cut.places").write_bytes(Path("future.places").read_bytes()[:40])

    assert main(["places", *arguments.split(), "-o", "out"]) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert Path("pairs.csv").read_text() == "0,0\n20,3\n"
