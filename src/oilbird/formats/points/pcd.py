"""A folder of PCD files, one a scan; or one such folder for each radar."""

from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.folders import TIME_TABLES, find_table, times_in_names
from oilbird.formats.limits import check_points, stated_points
from oilbird.formats.pcd_file import load_pcd
from oilbird.formats.png import last_number
from oilbird.formats.points.columns import Columns, column_names, has_doppler
from oilbird.formats.points.recording import Channel, PointRecording
from oilbird.formats.points.side_tables import SourceWithTables
from oilbird.formats.recording import Recording, Request
from oilbird.formats.table import read_table
from oilbird.geometry import Array

_PATTERN = "[!.]*.[pP][cC][dD]"


def recognises(path: Path) -> bool:
    return any(path.glob(_PATTERN)) or any(path.glob(f"*/{_PATTERN}"))


def read(path: Path, request: Request) -> Recording:
    return PointRecording(_Folders(path, request))


def read_pcd(path: Path) -> Columns:
    check_points(path, stated_points(path))
    try:
        cloud = load_pcd(path)
        rows = np.atleast_1d(cloud.pc_data)
    except Exception as error:  # damaged bytes surface as many kinds of error
        raise InputError(f"{path} is not a whole PCD file") from error
    if len(rows) != cloud.metadata.points:
        raise InputError(f"{path} holds {len(rows)} of its {cloud.metadata.points} points")
    return column_names(rows)


class _Folders(SourceWithTables):
    format = "PCD files"

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        folders = (
            [path] if any(path.glob(_PATTERN)) else sorted({f.parent for f in path.glob(f"*/{_PATTERN}")})
        )
        self._files = {
            folder.name: sorted(folder.glob(_PATTERN), key=lambda file: (float(last_number(file) or 0), file))
            for folder in folders
        }
        radars = [folder for folder in folders if self._is_radar(folder)] or folders
        self.channels = [Channel(folder.name, self._times_ns(folder)) for folder in radars]

    def load(self, channel: Channel, row: int) -> Columns:
        return read_pcd(self._files[channel.topic][row])

    def _is_radar(self, folder: Path) -> bool:
        try:
            return has_doppler(read_pcd(self._files[folder.name][0]))
        except InputError:
            return True

    def _times_ns(self, folder: Path) -> Array:
        files = self._files[folder.name]
        if listing := find_table(folder, TIME_TABLES) or find_table(self.path, TIME_TABLES):
            table = read_table(listing)
            if len(table) != len(files):
                raise InputError(
                    f"{listing} has {len(table)} times for {len(files)} scans; give one for each"
                )
            column = table.find_time()
            return table.times_ns(table.width - 1 if column is None else column)
        if (times_ns := times_in_names(files)) is not None:
            return times_ns
        period_s = next((table.period_s for table in self.stated.radar.values() if table.period_s), None)
        if period_s is None:
            raise InputError(
                f"the files in {folder} are not named after their times; add timestamps.txt, with one time "
                "a line, or give period_s in a rig file"
            )
        numbers = np.array([float(last_number(file) or row) for row, file in enumerate(files)])
        return np.rint(numbers * period_s * 1e9).astype(np.int64)
