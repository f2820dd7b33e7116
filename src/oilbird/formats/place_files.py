"""The files of place recognition: users' arrays and pair lists, cached features, and saved databases."""

import json
import os
import time
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from oilbird.errors import InputError, OutputError
from oilbird.files import replacing
from oilbird.formats.table import read_table
from oilbird.geometry import Array

DATABASE_VERSION = 1
CACHE_DAYS = 30
_MANIFEST = "oilbird-places.json"
_DAMAGE = (OSError, ValueError, EOFError, KeyError, MemoryError, zipfile.BadZipFile)


def read_matrix(path: Path) -> Array:
    """Two dimensions of finite numbers, left on disk."""
    try:
        matrix = np.lib.format.open_memmap(path, "r")
    except _DAMAGE as error:
        raise InputError(f"{path} is not an array of numbers ({error}); write it with numpy.save") from None
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind not in "fiub":
        raise InputError(
            f"{path} holds {matrix.dtype} of shape {matrix.shape}; save one row of numbers a frame"
        )
    if not np.isfinite([matrix.min(), matrix.max()]).all():
        raise InputError(f"{path} holds NaN or infinity; replace those with finite numbers")
    return np.asarray(matrix)


def read_pairs(path: Path, queries: int, size: int) -> Array:
    """(N, 2) sorted frame numbers: query, then database."""
    table = read_table(path)
    query, match = table.find("query", "queries"), table.find("match", "database", "db", "reference")
    pairs = table.numbers(*((0, 1) if query is None or match is None else (query, match)))
    if (bad := ((pairs < 0) | (pairs >= [queries, size]) | (pairs % 1 != 0)).any(axis=1)).any():
        raise table.error(
            int(bad.argmax()),
            f"expected a query from 0 to {queries - 1}, then a database frame from 0 to {size - 1}",
        )
    return np.unique(pairs.astype(np.int64), axis=0)


class FeatureCache:
    """Arrays in the user's cache folder, under the name of a descriptor and a frame's fingerprint."""

    def __init__(self, descriptor: str) -> None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._folder = home / "oilbird" / "places" / descriptor

    def get(self, key: str) -> tuple[Callable[[], Array], Array] | None:
        """A function that reads the features, and the look. None if they are absent or damaged."""
        with suppress(OSError):
            os.utime(self._folder / key)
        try:
            return partial(self._features, key), self._read(key)[1]
        except _DAMAGE:
            return None

    def put(self, key: str, features: Array, look: Array) -> Callable[[], Array]:
        """Where the cache cannot be written, the features stay in memory."""
        try:
            with replacing(self._folder / key) as draft, draft.open("wb") as file:
                np.save(file, features)
                np.save(file, look)
        except OSError:
            return lambda: features
        return partial(self._features, key)

    def prune(self) -> None:
        """By age and not by size, as a job reads its features from here for as long as it runs."""
        oldest = time.time() - CACHE_DAYS * 86_400
        for file in self._folder.parent.glob("*/*"):
            with suppress(OSError):
                if file.stat().st_mtime < oldest:
                    file.unlink()

    def _features(self, key: str) -> Array:
        return self._read(key, arrays=1)[0]

    def _read(self, key: str, arrays: int = 2) -> list[Array]:
        with (self._folder / key).open("rb") as file:
            return [np.lib.format.read_array(file) for _ in range(arrays)]


@dataclass(frozen=True, eq=False)
class SavedDatabase:
    """A zip of .npy files and a manifest. Each frame's features are read when they are needed."""

    about: dict[str, Any]
    arrays: dict[str, Array]
    features: list[Callable[[], Array]]

    def save(self, path: Path) -> None:
        check_replaceable(path)
        manifest = {"version": DATABASE_VERSION, "arrays": list(self.arrays), "features": len(self.features)}
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(_MANIFEST, json.dumps(manifest | {"about": self.about}))
            _write(archive, self.arrays.items())
            _write(archive, ((f"features/{k}", read()) for k, read in enumerate(self.features)))

    @classmethod
    def load(cls, path: Path) -> "SavedDatabase":
        def read(name: str) -> Array:
            try:
                with archive.open(f"{name}.npy") as member:
                    return np.lib.format.read_array(member)
            except _DAMAGE as error:
                raise InputError(f"{path} is damaged ({error}); save the database again") from None

        try:
            archive = zipfile.ZipFile(path)
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] != DATABASE_VERSION:
                raise InputError(f"{path} is from a newer Oilbird; upgrade, or save the database again")
            if manifest["features"] > len(archive.namelist()):
                raise KeyError("features")
            features = [partial(read, f"features/{k}") for k in range(manifest["features"])]
            return cls(manifest["about"], {name: read(name) for name in manifest["arrays"]}, [*features])
        except _DAMAGE:
            raise InputError(
                f"{path} is damaged or not a saved database; give images, a video, a recording or a .npy file"
            ) from None


def is_database(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _MANIFEST in archive.namelist()
    except _DAMAGE:
        return False


def check_replaceable(path: Path) -> None:
    if path.exists() and not is_database(path):
        raise OutputError(f"{path} exists and is not a saved database; name another file")


def _write(archive: zipfile.ZipFile, arrays: Iterable[tuple[str, Array]]) -> None:
    for name, array in arrays:
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
