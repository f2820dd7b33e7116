import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Keep descriptors out of the user's own cache. The model stays where it was downloaded."""
    models = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "huggingface")
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(models)))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "oilbird" / "places"
