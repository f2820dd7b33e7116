"""Two folders of images, paired by their names."""

import re
from collections import Counter
from itertools import product
from pathlib import Path

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.frames import ImageFiles, open_frames

_PREFIXES = re.compile(r""), re.compile(r"\D*"), re.compile(r"([^_\- ]*[_\- ])?")
_LEADING_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)")


def paired_images(first: StrPath, second: StrPath, notes: list[str] | None = None) -> list[tuple[Path, Path]]:
    """In natural order. Images without a partner are left out, and counted in `notes`.

    Names may differ in letter case, suffix, leading zeros and each folder's own prefix, so that
    R_117_0.png pairs with l_117_000.JPG.
    """
    ours, theirs = _images(Path(first)), _images(Path(second))
    namings = product(*([_by_name(files, prefix) for prefix in _PREFIXES] for files in (ours, theirs)))
    left, right = max(namings, key=lambda naming: len(naming[0].keys() & naming[1].keys()))
    groups = [(left[name], right[name]) for name in left if name in right]
    if not groups:
        raise InputError(
            f"no image in {first} is named like one in {second}, as {ours[0].name} and {theirs[0].name} "
            "show; give the two images of a pair the same name"
        )
    for files in (side for group in groups for side in group if len(side) > 1):
        raise InputError(f"{files[0]} and {files[1].name} would have the same partner; remove one of them")
    pairs = [(one, other) for (one,), (other,) in groups]
    single = sorted({*ours, *theirs}.difference(*pairs))
    if single and notes is not None:
        notes.append(f"Images without a partner are ignored: {len(single)}, such as {single[0].name}.")
    return pairs


def _images(folder: Path) -> list[Path]:
    frames = open_frames(folder) if folder.is_dir() else None
    if not isinstance(frames, ImageFiles):
        raise InputError(f"{folder} is not a folder; give a folder of images")
    return frames.files


def _by_name(files: list[Path], prefix: re.Pattern[str]) -> dict[str, list[Path]]:
    """Without the commonest such prefix, so that a stray file does not change the other names."""
    stems = [file.stem.casefold() for file in files]
    ((usual, _),) = Counter(found[0] for stem in stems if (found := prefix.match(stem))).most_common(1)
    named: dict[str, list[Path]] = {}
    for file, stem in zip(files, stems, strict=True):
        if stem.startswith(usual) and stem != usual:
            named.setdefault(_LEADING_ZEROS.sub("", stem.removeprefix(usual)), []).append(file)
    return named
