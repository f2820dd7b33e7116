"""A text table with a header and one detection a row."""

from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.folders import find_table
from oilbird.formats.points.columns import Columns
from oilbird.formats.points.recording import Channel, PointRecording
from oilbird.formats.points.side_tables import SourceWithTables
from oilbird.formats.recording import Recording, Request
from oilbird.formats.table import Table, read_table
from oilbird.geometry import Array

_NAMES = ("detections", "points", "radar")


def recognises(path: Path) -> bool:
    return (
        bool(find_table(path, _NAMES)) if path.is_dir() else path.suffix.lower() in (".csv", ".tsv", ".txt")
    )


def read(path: Path, request: Request) -> Recording:
    return PointRecording(_Detections((path.is_dir() and find_table(path, _NAMES)) or path, request))


class _Parsed(dict[str, Array]):
    """Parses a column when it is first asked for, so that the others may hold anything."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __missing__(self, name: str) -> Array:
        self[name] = self._table.numbers(self._table.header.index(name), gaps=True)[:, 0]
        return self[name]


class _Rows(dict[str, Array]):
    def __init__(self, names: tuple[str, ...], parsed: _Parsed, rows: Array) -> None:
        super().__init__(dict.fromkeys(names, rows))
        self._parsed = parsed

    def __getitem__(self, name: str) -> Array:
        return self._parsed[name][super().__getitem__(name)]


class _Detections(SourceWithTables):
    format = "Table of detections"

    def __init__(self, path: Path, request: Request) -> None:
        super().__init__(path, request)
        table = read_table(path)
        time = table.find_time()
        if time is None:
            found = f"its columns are {', '.join(table.header)}" if table.header else "it has no header"
            raise InputError(f"{path} has no time column, as {found}; start it with 'time,x,y,z,doppler'")
        times_ns = table.times_ns(time)
        sensor, frame = table.find("radar", "sensor", "sensor_id", "radar_id"), table.find("frame", "scan")
        names = np.array(["main" if sensor is None else row.split(",")[sensor].strip() for row in table.rows])
        scans = times_ns if frame is None else table.numbers(frame)[:, 0]

        self._names, self._parsed = table.header, _Parsed(table)
        self.channels, self._rows = [], {}
        for name in np.unique(names).tolist():
            rows = np.flatnonzero(names == name)
            rows = rows[np.argsort(times_ns[rows], kind="stable")]
            self._rows[name] = np.split(rows, np.flatnonzero(np.diff(scans[rows])) + 1)
            self.channels.append(Channel(name, times_ns[[scan[len(scan) // 2] for scan in self._rows[name]]]))
        if sum(map(len, self._rows.values())) == len(table) > 20:
            raise InputError(
                f"no two rows of {path} share a time; add a 'frame' column that numbers the scans"
            )

    def load(self, channel: Channel, row: int) -> Columns:
        return _Rows(self._names, self._parsed, self._rows[channel.topic][row])
