"""Small files that claim to be huge. Each is refused in one line, with little time and memory."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from shutil import copytree

import cv2
import numpy as np
import pytest
from formats.bags import T0, TICK, plain_bag, recording_to

CAPPED = """
import json, resource, sys
from contextlib import redirect_stderr
from io import StringIO
from oilbird.cli import main
import oilbird.workflows.localize, oilbird.workflows.places, oilbird.workflows.run, psutil
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
for command in json.loads(sys.argv[1]):
    with redirect_stderr(StringIO()) as errors:
        print(json.dumps([main(command), errors.getvalue()]))
"""


def png(side):
    content = bytearray(cv2.imencode(".png", np.zeros((32, 32), np.uint8))[1])
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return content


def jpeg(side):
    content = bytearray(cv2.imencode(".jpg", np.zeros((32, 32), np.uint8))[1])
    start = content.index(b"\xff\xc0") + 5
    content[start : start + 4] = struct.pack(">HH", side, side)
    return content


def pcd(points, count=1):
    return (
        f"VERSION 0.7\nFIELDS x y z doppler\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 {count}\n"
        f"WIDTH {points}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {points}\nDATA binary\n"
    ).encode() + bytes(16)


def npy(*shape):
    header = BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue() + bytes(64)


def folder_of(name, suffix, content):
    Path(name).mkdir()
    for tick in range(3):
        Path(name, f"{T0 + tick * TICK}{suffix}").write_bytes(content)
    return name


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_what_claims_to_be_huge_is_refused_under_a_memory_cap(tmp_path, monkeypatch):
    pytest.importorskip("psutil")
    monkeypatch.chdir(tmp_path)
    Path("camera.toml").write_text("[camera.front]\nfx = 500")
    Path("radar.toml").write_text("[radar.main]\nmetres_per_bin = 0.1")
    with recording_to(Path("wide.bag")) as bag:
        bag.write("/radar", T0, replace(bag.cloud(T0), width=4 * 10**9, point_step=0, row_step=0))
    with Path("long.csv").open("wb") as file:
        file.truncate(10**10)
    Path("cloud.pcd").write_bytes(pcd(10**12))
    Path("scores.npy").write_bytes(npy(10**6, 10**6))
    content = bytearray(plain_bag(Path("good.bag")).read_bytes())
    content[13:17] = b"\xff\xff\xff\xff"  # the length of its first record
    Path("record.bag").write_bytes(content)
    content = bytearray(next(plain_bag(Path("good")).glob("*.mcap")).read_bytes())
    content[9:17] = struct.pack("<Q", 2**40)
    Path("record.mcap").write_bytes(content)
    map_ = copytree(Path(__file__).parents[1] / "slam/released_map_1", Path("map"))
    with zipfile.ZipFile(next(map_.glob("*.npz")), "w") as archive:
        archive.writestr("points.npy", npy(10**12, 3))
    with zipfile.ZipFile("town.places", "w") as archive:
        archive.writestr(
            "oilbird-places.json",
            json.dumps({"version": 1, "about": {}, "arrays": ["a"], "features": 10**10}),
        )

    cases = [
        (["run", folder_of("scans", ".png", png(60_000)), "--rig", "radar.toml"], "limit"),
        (["run", folder_of("frames", ".png", png(12_000)), "--rig", "camera.toml"], "limit"),
        (["places", folder_of("photos", ".jpg", jpeg(30_000)), "--descriptor", "thumbnail"], "limit"),
        (["run", folder_of("many", ".pcd", pcd(10**9))], "limit"),
        (["run", folder_of("deep", ".pcd", pcd(1, 10**9))], "limit"),
        (["run", "wide.bag"], "limit"),
        (["eval", "long.csv", "long.csv"], "limit"),
        (["localize", "good.bag", "--map", "cloud.pcd"], "points"),
        (["places", "scores.npy"], "scores.npy"),
        (["places", "town.places", "photos"], "damaged"),
        (["run", "record.bag"], "cannot be read"),
        (["run", "record.mcap"], "cannot be read"),
        (["merge", "map", "map", "-o", "merged"], "damaged"),
    ]
    command = [sys.executable, "-c", CAPPED, json.dumps([arguments for arguments, _ in cases])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    for (arguments, cause), line in zip(cases, done.stdout.splitlines(), strict=True):
        status, message = json.loads(line)
        assert (status, message.count("\n"), cause in message) == (1, 1, True), (arguments, message)
