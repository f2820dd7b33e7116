"""Numeric text tables, as loggers, people and spreadsheets write them."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.limits import check_text
from oilbird.geometry import Array

NS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_SEPARATORS = (",", ";", "\t", " ")
_COMMENT_MARKS = "#%`"
_FILLED_LINE = re.compile(rf'[\s,;"]*([^\s,;"{_COMMENT_MARKS}]|#[A-Z/0]+[!?])')  # "#REF!" is a broken cell
_SAMPLE_ROWS = 60
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*|,\d+)?|\.\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_TIME_NAMES = ("timestamp", "time", "t", "stamp", "gps time", "unix time", "utc time", "seconds")
_TIME_UNITS = {
    "s": "s|secs?|seconds?",
    "ms": "ms|msecs?|millis|milliseconds?",
    "us": "[uµμ]s|usecs?|micros|microseconds?",
    "ns": "ns|nsecs?|nanos|nanoseconds?",
}
_UNIT = re.compile(rf"\W*({'|'.join(_TIME_UNITS.values())}|[mck]?m|metres|meters|deg|degrees|rad|.*/s.*|)\W*")
_UNIX_TIME_S = (3e8, 5e9)  # 1979 to 2128
_LOGGING_PERIOD_S = (1e-3, 10.0)


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are parsed when asked for, so those that nobody reads may hold anything."""

    path: Path
    header: tuple[str, ...]
    """In lower case; empty where the file has none."""
    width: int
    rows: list[str]
    """With commas between cells, and decimal points."""
    line_numbers: list[int]

    def __len__(self) -> int:
        return len(self.rows)

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.line_numbers[row]}: {problem}")

    def find(self, *names: str) -> int | None:
        """The column with the first of these names, ignoring case, punctuation and a bracketed unit."""
        keys = [_key(title) for title in self.header]
        return next((keys.index(key) for key in map(_key, names) if key in keys), None)

    def find_time(self) -> int | None:
        return self.find(*(name + unit for name in _TIME_NAMES for unit in ("", "sec", *NS_PER_UNIT)))

    def numbers(self, *columns: int, gaps: bool = False) -> Array:
        """(rows, columns) float64, finite unless `gaps` allows NaN; every column if none is named."""
        columns = columns or tuple(range(self.width))
        if max(columns) >= self.width:
            raise self.error(0, f"expected at least {max(columns) + 1} columns, found {self.width}")
        try:
            values = np.loadtxt(self.rows, delimiter=",", usecols=columns, ndmin=2, comments=None)
        except ValueError:
            raise self._first_bad_cell(columns) from None
        if not (gaps or np.isfinite(values).all()):
            raise self._first_bad_cell(columns)
        return values

    def times_ns(self, column: int = 0, unit: str | None = None) -> Array:
        """Exact int64 nanoseconds. Unless given, the unit comes from the header, or else from the stamps."""
        stamps = self.numbers(column)[:, 0]
        unit = unit or self._stated_unit(column) or self._evident_unit(stamps)
        factor = NS_PER_UNIT[unit]
        if abs(stamps).max() * factor >= 2**63:
            raise self.error(int(abs(stamps).argmax()), f"this stamp is too large to be in {unit}")
        cells = (row.split(",", column + 1)[column] for row in self.rows)
        return np.array([round(Decimal(cell) * factor) for cell in cells], dtype=np.int64)

    def _stated_unit(self, column: int) -> str | None:
        title = self.header[column] if self.header else ""
        stated = (unit for unit, words in _TIME_UNITS.items() if re.search(rf"(\b|_)({words})\W*$", title))
        return next(stated, None)

    def _evident_unit(self, stamps: Array) -> str:
        steps = np.diff(np.unique(stamps))
        step = float(np.median(steps)) if len(steps) else 0.0
        seconds_in = {unit: ns / 1e9 for unit, ns in NS_PER_UNIT.items()}
        for unit, seconds in seconds_in.items():
            if _UNIX_TIME_S[0] < np.median(stamps) * seconds < _UNIX_TIME_S[1] and step * seconds < 600:
                return unit
        # A clock that starts near zero shows its unit only through its rate.
        if step <= 2:
            return "s"
        shortest, longest = _LOGGING_PERIOD_S
        units = [unit for unit, seconds in seconds_in.items() if shortest <= step * seconds <= longest]
        if len(units) != 1:
            raise self.error(
                0,
                f"stamps {step:g} apart could be in {' or '.join(units or NS_PER_UNIT)}; "
                "name the unit in a header, as in 'time [s]' or 'time [ms]'",
            )
        return units[0]

    def _first_bad_cell(self, columns: tuple[int, ...]) -> InputError:
        for row, text in enumerate(self.rows):
            cells = text.split(",")
            for column in columns:
                cell = cells[column].strip()
                if not (cell.isascii() and _NUMBER.fullmatch(cell) and np.isfinite(float(cell))):
                    found = repr(cell) if cell else "nothing"
                    return self.error(row, f"column {column + 1} holds {found}; put a plain number there")
        raise AssertionError("every cell is a number")


def read_table(path: StrPath) -> Table:
    path = Path(path)
    try:
        check_text(path)
        lines = path.read_text(encoding="utf-8-sig").replace("−", "-").split("\n")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save the table as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path") from None

    filled = [index for index, line in enumerate(lines) if _FILLED_LINE.match(line)]
    sample = [lines[index] for index in filled[:_SAMPLE_ROWS]]
    separator = max(_SEPARATORS, key=lambda s: sum(max(_numeric_surplus(line, s), 0) for line in sample))
    numeric = [_numeric_surplus(line, separator) > 0 for line in sample]
    if not any(numeric):
        raise InputError(f"{path}: no rows of numbers found; expected one measurement a line")
    first = numeric.index(True)
    width = Counter(len(_filled_cells(line, separator)) for line in sample[first:]).most_common(1)[0][0]
    while first and separator != " " and _is_damaged_row(sample[first - 1], separator, width):
        first -= 1
    header = _header(path, lines[: filled[first]], sample[first], separator, width)

    indices = filled[first:]
    rows, has_decimal_commas = [], False
    for index in indices:
        row = lines[index]
        if separator != "," or '"' in row:
            row = ";".join(_cells(row, separator))
            has_decimal_commas |= "," in row
            row = row.replace(",", ".").replace(";", ",")
        rows.append(row)
    table = Table(path, header, len(header) or width, rows, [index + 1 for index in indices])
    _check_widths(table)
    if has_decimal_commas:
        _check_decimal_marks(table, [lines[index] for index in indices], separator)
    return table


def _cells(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = line.strip() if separator == " " else line
        return [
            c.replace(";", " ") for c in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
    if separator == " ":
        return line.replace("\xa0", "'").split()  # a no-break space groups thousands; it is no separator
    return line.split(separator)


def _filled_cells(line: str, separator: str) -> list[str]:
    cells = [cell.strip() for cell in _cells(line, separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _numeric_surplus(line: str, separator: str) -> int:
    """How many more cells hold a number than hold text."""
    return sum(1 if _NUMBER.fullmatch(cell) else -1 for cell in _filled_cells(line, separator) if cell)


def _is_damaged_row(line: str, separator: str, width: int) -> bool:
    """Rather than a title or a header, which would be passed over in silence."""
    cells = _filled_cells(line, separator)
    return len(cells) == width and any(map(_NUMBER.fullmatch, cells))


def _key(title: str) -> str:
    return re.sub(r"[\[(].*|[\W_]", "", title.lower())


def _header(path: Path, preamble: list[str], first_row: str, separator: str, width: int) -> tuple[str, ...]:
    """The last line above the numbers that names every column, with the units of a line below it."""
    units: list[str] = []
    for number, line in reversed(list(enumerate(preamble, start=1))):
        text = re.sub(r"(?<=\w) +(?=[\[(])", "", line.lstrip(_COMMENT_MARKS + " ").lower())
        titles = _filled_cells(text, separator)
        if all(map(_UNIT.fullmatch, titles)):
            units = units or titles
            continue
        spellings = (_filled_cells(text, mark) for mark in (*_SEPARATORS[:3], separator))
        fitting = next((cells for cells in spellings if len(cells) == width), None)
        if not fitting and separator != " " and len(titles) > 2:
            if width < len(titles) <= len(_cells(first_row, separator)):
                fitting = titles  # the last columns are empty
            elif _FILLED_LINE.match(line):
                raise InputError(
                    f"{path}, line {number}: {len(titles)} names for {width} columns; "
                    "name every column, and do not use commas both in and between numbers"
                )
        if fitting and not all(map(_NUMBER.fullmatch, fitting)):
            named = zip_longest(fitting, (unit.strip("[]()-") for unit in units[: len(fitting)]))
            return tuple(f"{title}[{unit}]" if unit else title for title, unit in named)
    return ()


def _check_widths(table: Table) -> None:
    for row, text in enumerate(table.rows):
        found = text.count(",") + 1
        if found > table.width:
            found = max(text.rstrip(", \t").count(",") + 1, table.width)
        if found != table.width:
            raise table.error(
                row, f"expected {table.width} columns, found {found}; repair or delete the line"
            )


def _check_decimal_marks(table: Table, lines: list[str], separator: str) -> None:
    """Refuse a mark that could be grouping thousands everywhere that it appears."""
    for mark, other in (",.", ".,"):
        grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d+)?")
        cells = (
            (row, cell.strip())
            for row, line in enumerate(lines)
            if mark in line
            for cell in _cells(line, separator)
        )
        marked = ((row, cell) for row, cell in cells if mark in cell and not cell.strip("+-.,0123456789"))
        first = next(marked, None)
        if first and all(grouped.fullmatch(cell) for _, cell in chain([first], marked)):
            raise table.error(
                first[0],
                f"'{mark}' in {first[1]} may group thousands; write numbers with a decimal point only",
            )
