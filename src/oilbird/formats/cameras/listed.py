"""Images that an index file lists, one to a line after its time."""

import re
from pathlib import Path

from oilbird.errors import InputError
from oilbird.formats.cameras.recording import ImageSource
from oilbird.formats.folders import note_absent
from oilbird.formats.table import Table

_LINE = re.compile(r'^[ \t"]*(\d+(?:\.\d*)?)[ \t,;"]+(\S.*?\.[a-zA-Z]\w*)', re.MULTILINE)


def listed_images(format: str, root: Path, index: Path, folder: Path, unit: str) -> ImageSource:
    try:
        rows = _LINE.findall(index.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{index} holds the times and cannot be read ({error}); restore it") from error
    present = [(stamp, folder / name) for stamp, name in rows if (folder / name).is_file()]
    if not present:
        raise InputError(f"no images were found in {folder} that {index.name} lists after their times")
    notes: list[str] = []
    note_absent(notes, index, len(rows) - len(present))
    times_ns = Table(index, (), 1, [stamp for stamp, _ in present], list(range(len(present)))).times_ns(
        unit=unit
    )
    return ImageSource(format, root, [file for _, file in present], times_ns, notes)
