"""A result folder that never costs the user anything else, and survives a crash half way."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from oilbird import __version__
from oilbird.errors import OutputError
from oilbird.files import StrPath, write_text

LISTING = ".oilbird-result"
DRAFT = "unfinished"
SUMMARY = "summary.json"
DESKTOP_LITTER = {".DS_Store", "Thumbs.db"}


class ResultFolder:
    """Write into `draft`, then `publish`. Until then an earlier result in the same folder stays whole."""

    def __init__(self, output: StrPath | None, name: str, inputs: Iterable[StrPath] = ()) -> None:
        self.path = Path(output) if output else _new_folder(name)
        self.draft = self.path / DRAFT
        for source in inputs:
            if Path(source).resolve().is_relative_to(self.path.resolve()):
                raise OutputError(
                    f"writing to {self.path} would replace the input {source}; name another folder"
                )
        self._earlier = self._own_files()
        self.holds_earlier_result = SUMMARY in self._earlier
        self._list(self._earlier)
        shutil.rmtree(self.draft, ignore_errors=True)
        self.draft.mkdir()

    def journal(self, name: str) -> Path:
        """Where to keep a file that grows during the job: in its final place, if that harms nothing."""
        if self.holds_earlier_result:
            return self.draft / name
        self._earlier.add(name)
        self._list(self._earlier)
        return self.path / name

    def write_summary(self, values: dict[str, Any]) -> dict[str, Any]:
        summary = {"version": __version__} | values
        write_text(self.draft / SUMMARY, json.dumps(summary, indent=2, allow_nan=False) + "\n")
        return summary

    def publish(self) -> None:
        files = (path for path in self.draft.rglob("*") if path.is_file() and path.name != LISTING)
        names = {path.relative_to(self.draft).as_posix() for path in files}
        self._list(self._earlier | names)
        # A manifest or summary goes after the files that it describes.
        for name in sorted(names, key=lambda name: (name.endswith(".json"), name)):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.draft / name).replace(self.path / name)
        for stale in self._earlier - names:
            (self.path / stale).unlink(missing_ok=True)
            with suppress(OSError):
                (self.path / stale).parent.rmdir()
        shutil.rmtree(self.draft)
        self._list(names)

    def _own_files(self) -> set[str]:
        if not self.path.exists():
            return set()
        if not self.path.is_dir():
            raise OutputError(f"{self.path} is a file; name a folder for the results")
        listing, found = self.path / LISTING, set()
        listed = set(listing.read_text(encoding="utf-8").splitlines()) if listing.is_file() else set()
        for path in self.path.rglob("*"):
            name = path.relative_to(self.path)
            is_draft = (LISTING in listed and name.parts[0] == DRAFT) or path.name.startswith(".draft-")
            if (
                is_draft
                or path.name in {LISTING, *DESKTOP_LITTER}
                or (path.is_dir() and not path.is_symlink())
            ):
                continue
            if name.as_posix() not in listed:
                raise OutputError(
                    f"{self.path} holds {name}, which is not an earlier result; name another folder"
                )
            found.add(name.as_posix())
        return found

    def _list(self, names: set[str]) -> None:
        write_text(self.path / LISTING, "".join(f"{name}\n" for name in sorted(names | {LISTING})))


def _new_folder(name: str) -> Path:
    stem = f"{name}_{datetime.now():%Y-%m-%d_%H-%M-%S}"
    path, attempt = Path("results", stem), 1
    while True:
        with suppress(FileExistsError):
            path.mkdir(parents=True)
            return path
        attempt += 1
        path = path.with_name(f"{stem}_{attempt}")
