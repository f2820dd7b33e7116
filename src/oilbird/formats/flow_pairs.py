"""Pairs of 4D radar scans, one pair to a JSON file, as RaFlow lays them out."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array
from oilbird.sensors import PointScan

MOST_BYTES = 50_000_000
_COLUMNS = ("car_loc_x", "car_loc_y", "car_loc_z", "car_vel_r")


class ScanPair(NamedTuple):
    first: PointScan
    second: PointScan
    T_first_second: Array | None
    flow: Array | None
    """(N, 3) labels for the first scan's points, for scoring only."""


def pair_files(folder: Path) -> list[Path]:
    """Those in the folder or one level down, by their numbers. Empty if it holds no pairs."""
    files = [*folder.glob("[!.]*.json"), *folder.glob("[!.]*/[!.]*.json")] if folder.is_dir() else []
    files = [file for file in files if file.is_file()]
    paired = [file for file in files if "samples" in file.name or _mentions_a_cloud(file)]
    if not any(map(_mentions_a_cloud, paired)):
        return []
    return sorted(paired, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))


def read_pair(path: Path) -> ScanPair:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES // 10**6} MB, too much for two scans; remove it")
    try:
        stated = json.loads(path.read_text(encoding="utf-8-sig"))
        if not 0 < (interval_s := float(stated["interval"])) < 1e6:
            raise ValueError("its interval is not a positive number of seconds")
        first, second = _scan(stated["pc1"], 0), _scan(stated["pc2"], round(interval_s * 1e9))
        pose, flow = stated.get("trans"), stated.get("gt")
        return ScanPair(
            first,
            second,
            _numbers(pose).reshape(4, 4) if pose else None,
            _numbers(flow).reshape(first.points.shape) if flow else None,
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is not a pair of scans ({cause}); repair or remove it") from error


def _mentions_a_cloud(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"car_loc_x"' in file.read(1 << 18)


def _scan(cloud: dict[str, Any], time_ns: int) -> PointScan:
    rows = _numbers(
        [*(cloud[name] for name in _COLUMNS), cloud.get("rcs") or [0] * len(cloud["car_vel_r"])]
    ).T
    return PointScan(time_ns, rows[:, :3], rows[:, 3], rows[:, 4])


def _numbers(values: Any) -> Array:
    numbers = np.array(values, float)
    if not (np.abs(numbers) < 1e6).all():
        raise ValueError("a value is missing or absurd")
    return numbers
