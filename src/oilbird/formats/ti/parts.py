"""A capture that the recorder split over several files, read as one run of bytes."""

import re
from itertools import accumulate
from pathlib import Path

from oilbird.errors import InputError

_PART = re.compile(r"(.*_)(\d+)\.bin", re.IGNORECASE)
_SPLIT_BYTES = 10**9  # the recorder starts a new file at about 1 GB


class Parts:
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self._starts = [0, *accumulate(path.stat().st_size for path in paths)]
        self.size = self._starts[-1]

    def read(self, start: int, count: int) -> bytes:
        """Fewer than `count` bytes at the end."""
        pieces = []
        for path, first, end in zip(self.paths, self._starts, self._starts[1:], strict=False):
            if first < start + count and start < end:
                with path.open("rb") as file:
                    file.seek(max(start - first, 0))
                    pieces.append(file.read(min(start + count, end) - max(start, first)))
        return b"".join(pieces)


def find_parts(path: Path, frame_bytes: int) -> Parts:
    """A folder's one capture, or a file with the other parts that evidently belong to it."""
    folder = path if path.is_dir() else path.parent
    series: dict[str, dict[int, Path]] = {}
    for file in sorted(folder.iterdir()):
        if file.suffix.lower() == ".bin" and not file.name.startswith("."):
            match = _PART.fullmatch(file.name)
            series.setdefault(match[1] if match else file.name, {})[int(match[2]) if match else 0] = file
    if path.is_dir():
        if len(series) != 1:
            found = ", ".join(parts[min(parts)].name for parts in series.values()) or "no .bin file"
            raise InputError(f"{path} holds {found}; name the capture's file")
        (parts,) = series.values()
    else:
        match = _PART.fullmatch(path.name)
        parts = series.get(match[1], {}) if match else {}
        sizes = [parts[number].stat().st_size for number in sorted(parts)]
        # Separate captures are often numbered too, and some are cut off. Parts complete each other's frames.
        is_split = 0 in parts and (
            "_raw_" in path.name.lower()
            or _SPLIT_BYTES < sizes[0] <= 2**30
            or (sizes[0] % frame_bytes and not sum(sizes) % frame_bytes)
        )
        if not is_split:
            return Parts([path])
    numbers = sorted(parts)
    for expected, number in enumerate(numbers, numbers[0]):
        if number != expected:
            raise InputError(
                f"the part before {parts[number]} is missing; restore it, or move the later parts"
            )
    return Parts([parts[number] for number in numbers])
