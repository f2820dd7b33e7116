"""Sizes far above real use. Input past one is refused before it takes memory."""

import re
from pathlib import Path

from oilbird.errors import InputError

MAX_PIXELS = 50_000_000
MAX_SCAN_POINTS = 200_000
MAX_TEXT_BYTES = 500_000_000
MAX_POINT_VALUES = 1000
_HEADER_BYTES = 2**16


def check_pixels(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{name} has {width} x {height} pixels, and the limit is {MAX_PIXELS:,}; crop or shrink it"
        )


def check_points(name: object, count: int) -> None:
    if count > MAX_SCAN_POINTS:
        raise InputError(
            f"{name} has {count:,} points, and a radar's limit is {MAX_SCAN_POINTS:,} a scan; thin them"
        )


def stated_points(path: Path) -> int:
    """What the header of a PCD or PLY file declares."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    stated = re.search(rb"^(?:POINTS|element\s+vertex)\s+(\d{1,30})", header, re.MULTILINE)
    if not stated:
        raise InputError(f"{path} has no header that counts its points; export it again")
    repeats = re.search(rb"^COUNT([ \t\d]*)", header, re.MULTILINE)
    if repeats and sum(map(float, repeats[1].split())) > MAX_POINT_VALUES:
        raise InputError(f"{path} is past the limit of {MAX_POINT_VALUES:,} values a point; export fewer")
    return int(stated[1])


def check_text(path: Path) -> None:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over {MAX_TEXT_BYTES // 10**6} MB, the limit for text; split or crop it")
