import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Real recordings and the referee. Their licences keep them out of the repository."""
    if not (SHARED / "data").is_dir():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs the real recordings in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"
