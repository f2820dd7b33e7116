"""Finding a recording's parts, and the times in the names of its images."""

from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.png import last_number, numbered_images
from oilbird.formats.table import Table
from oilbird.geometry import Array

TIME_TABLES = ("timestamps", "times")
IMU_TABLES = ("imu", "gyro")
GNSS_TABLES = ("gps", "gnss")
REFERENCE_TABLES = ("reference", "groundtruth", "ground_truth", "gt")


def drive_root(path: Path, image_folder: str) -> Path | None:
    """The folder that holds `image_folder`, given that folder or any on the way down to the images."""
    for root in (path, *path.parents[: len(Path(image_folder).parts)]):
        if (root / image_folder).is_dir() and (root / image_folder).is_relative_to(path):
            return root
    return None


def first_existing(root: Path, *names: str) -> Path | None:
    return next((root / name for name in names if (root / name).exists()), None)


def find_table(folder: Path, stems: tuple[str, ...]) -> Path | None:
    files = {file.name.lower(): file for file in folder.iterdir()}
    names = (stem + suffix for stem in stems for suffix in (".csv", ".txt", ".tum"))
    return next((files[name] for name in names if name in files), None)


def scan_images(folder: Path, notes: list[str]) -> list[Path]:
    images = numbered_images(folder)
    if not images:
        raise InputError(f"no scans were found in {folder}; it should hold PNG images")
    if strays := sorted(set(folder.glob("[!.]*.[pP][nN][gG]")) - set(images)):
        notes.append(f"Images named unlike the scans are ignored: {len(strays)}, such as {strays[0].name}.")
    return images


def times_in_names(images: list[Path]) -> Array | None:
    """Nanoseconds, or None where the names only count."""
    numbers = [last_number(image) for image in images]
    if not all(numbers):
        return None
    values = np.array(numbers, float)
    steps = np.diff(values)
    counts = values[0] < 1e8 and "." not in "".join(numbers) and (steps <= 1000).sum() >= len(steps) / 2
    if counts or (steps < 0).any():
        return None
    try:
        return Table(images[0].parent, (), 1, numbers, list(range(len(numbers)))).times_ns()
    except InputError:
        return None


def timed_images(folder: Path, notes: list[str]) -> tuple[list[Path], Array]:
    images = scan_images(folder, notes)
    stamps_ns = times_in_names(images)
    if stamps_ns is None:
        raise InputError(
            f"{images[0]} is not named after its time, as this data set's scans are; rename them"
        )
    return images, stamps_ns


def note_absent(notes: list[str], index: Path, absent: int) -> None:
    if absent:
        notes.append(f"Scans that {index.name} lists are missing: {absent}. Those present are used.")
