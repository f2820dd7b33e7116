"""Writing that leaves either the old file or the whole new one."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that takes the place of `path` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")  # a file's name need not be UTF-8


def write_table(path: StrPath, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """As CSV. An apostrophe keeps a spreadsheet from running text, such as a file's name, as a formula."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
        table = csv.writer(file)
        table.writerow(header)
        table.writerows([f"'{cell}" if _is_formula(cell) else cell for cell in row] for row in rows)


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r"))
