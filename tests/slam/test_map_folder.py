import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from driving import feed, scans, short_drive, truth_from_start
from landmark_world import LandmarkFrontEnd

import oilbird
from oilbird.errors import InputError, OutputError
from oilbird.slam.graph import Fix


@pytest.fixture(scope="module")
def map_():
    slam = oilbird.Slam(LandmarkFrontEnd("Sim3"))
    feed(slam, range(200))
    return replace(
        slam.finish().map, fixes=[Fix(3, np.array([1.0, 2.0, 0.0]), 1.5)], origin=(51.0, -1.0, 60.0)
    )


@pytest.fixture
def saved(map_, tmp_path):
    map_.save(tmp_path / "map")
    return tmp_path / "map"


def test_a_map_comes_back_whole(map_, saved):
    loaded = oilbird.Map.load(saved)
    for name in (
        "kind",
        "group",
        "descriptor",
        "origin",
        "T_world_submap",
        "descriptors",
        "odometry",
        "loops",
        "fixes",
    ):
        np.testing.assert_equal(getattr(loaded, name), getattr(map_, name))
    np.testing.assert_equal(
        [vars(submap) for submap in loaded.submaps], [vars(submap) for submap in map_.submaps]
    )


def test_a_map_of_format_1_still_localizes():
    """The folder is the first 16 scans of this simulated drive, as released. Never write it again."""
    drive = short_drive(start_speed=10, length_m=100)
    localizer = oilbird.Localizer(drive.rig, oilbird.Map.load(Path(__file__).with_name("released_map_1")))
    last = feed(localizer, scans(drive)[5:12])[-1]
    assert last.T_world_body[:2, 3] == pytest.approx(truth_from_start(drive)[11, :2], abs=0.15)


def test_a_newer_map_asks_for_an_upgrade(saved):
    (saved / "map.json").write_text(json.dumps({"format_version": 99, "anything": "else"}))
    with pytest.raises(InputError, match="upgrade"):
        oilbird.Map.load(saved)


@pytest.mark.parametrize("damage", ["cut", "flipped", "missing", "pickled", "manifest", "escape"])
def test_a_damaged_map_is_refused(saved, damage):
    (arrays,) = saved.glob("*.npz")
    content, manifest = arrays.read_bytes(), saved / "map.json"
    if damage == "cut":
        arrays.write_bytes(content[: len(content) // 2])
    elif damage == "flipped":
        arrays.write_bytes(content[:1000] + bytes([content[1000] ^ 1]) + content[1001:])
    elif damage == "missing":
        arrays.unlink()
    elif damage == "pickled":
        np.savez(arrays, poses=np.array([{}]))
    elif damage == "manifest":
        manifest.write_text("[1,")
    else:
        manifest.write_text(manifest.read_text().replace(arrays.name, f"../map/{arrays.name}"))
    with pytest.raises(InputError, match="damaged"):
        oilbird.Map.load(saved)


def test_saving_over_other_files_is_refused(map_, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(OutputError, match=r"thesis\.tex"):
        map_.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


KILLED_SAVE = """
import dataclasses, os, pathlib, signal, sys
import oilbird
left, rename = [int(sys.argv[2])], pathlib.Path.replace
def rename_or_die(self, target):
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)
    left[0] -= 1
    return rename(self, target)
pathlib.Path.replace = rename_or_die
dataclasses.replace(oilbird.Map.load(sys.argv[1]), loops=[], origin=None).save(sys.argv[1])
"""


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_during_saving_leaves_the_earlier_map(map_, saved, renames):
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE, saved, str(renames)]).returncode == -9
    survivor = oilbird.Map.load(saved)
    assert (len(survivor.loops), survivor.origin) == (len(map_.loops), map_.origin)
    map_.save(saved)
    assert len(list(saved.iterdir())) == 2
