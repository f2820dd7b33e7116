"""Write a simulated recording whole, or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from oilbird.errors import OutputError
from oilbird.files import StrPath


@contextmanager
def filling(folder: StrPath) -> Iterator[Path]:
    """Yields a draft whose content moves into a new or empty folder on success."""
    folder = Path(folder)
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise OutputError(f"{folder} exists and is not an empty folder; name a new one")
    folder.mkdir(parents=True, exist_ok=True)
    # The draft is inside the folder, which may be the working directory or a mount point.
    draft = Path(mkdtemp(prefix=".draft-", dir=folder))
    try:
        yield draft
        for part in list(draft.iterdir()):
            part.rename(folder / part.name)
        draft.rmdir()
    except BaseException:
        shutil.rmtree(draft if existed else folder, ignore_errors=True)
        raise
