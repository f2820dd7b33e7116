"""PCD files, through pypcd4."""

import re
from io import BufferedReader, BytesIO
from pathlib import Path
from typing import Any


def load_pcd(path: Path) -> Any:
    """pypcd4 takes only single spaces between numbers, where the format allows any blanks."""
    from pypcd4 import PointCloud

    content = path.read_bytes()
    if re.search(rb"^DATA\s+ascii", content[: 2**16], re.MULTILINE):
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    return PointCloud.from_fileobj(BufferedReader(BytesIO(content)))
