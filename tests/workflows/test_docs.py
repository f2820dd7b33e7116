import re
from pathlib import Path

import pytest
from driving import short_drive

from oilbird.simulate import RadarModel, write_boreas

ROOT = Path(__file__).resolve().parents[2]


def test_the_python_examples_for_running_and_localizing_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_boreas(short_drive(radar=RadarModel(bins=1000), start_speed=10, length_m=60), "drive")
    names = {}
    for page in ("odometry.md", "maps.md"):
        for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
            exec(example, names)
    assert (names["x"], names["y"]) == pytest.approx(names["result"].trajectory.positions[-1, :2], abs=0.2)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
