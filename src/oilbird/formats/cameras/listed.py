"""Images that an index file lists, one to a line with its time."""

import re
from pathlib import Path

from oilbird.errors import InputError
from oilbird.formats.cameras.recording import ImageSource
from oilbird.formats.folders import note_absent
from oilbird.formats.frames import IMAGE_SUFFIXES
from oilbird.formats.table import Table

_GAP = r'[\s,;"]'
_NAME = rf'(?P<name>[^\s,;"].*?(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))\b'
_STAMP = r"(?P<stamp>[0-9]+(?:\.[0-9]*)?)"
_LINES = [
    re.compile(rf"{_GAP}*{line}", re.IGNORECASE)
    for line in (f"{_STAMP}{_GAP}+{_NAME}", f"{_NAME}{_GAP}+{_STAMP}{_GAP}*$")
]


def listed_images(format: str, root: Path, index: Path, folder: Path, unit: str) -> ImageSource:
    rows = _rows(index)
    present = [(number, stamp, folder / name) for number, stamp, name in rows if (folder / name).is_file()]
    if not present:
        raise InputError(f"no images were found in {folder} that {index.name} lists with their times")
    notes: list[str] = []
    note_absent(notes, index, len(rows) - len(present))
    numbers, stamps, files = map(list, zip(*present, strict=True))
    return ImageSource(format, root, files, Table(index, (), 1, stamps, numbers).times_ns(unit=unit), notes)


def _rows(index: Path) -> list[tuple[int, str, str]]:
    try:
        lines = index.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"{index} holds the times and cannot be read ({error}); restore it") from error
    rows = []
    for number, line in enumerate(lines, 1):
        if re.match(r"\s*#(?![A-Z/0]+[!?])", line) or not any(end in line.lower() for end in IMAGE_SUFFIXES):
            continue
        if not (found := _LINES[0].match(line) or _LINES[1].match(line)):
            raise InputError(f"{index}, line {number}: this image has no time in plain digits; restore it")
        rows.append((number, found["stamp"], found["name"]))
    return rows
