"""Place recognition: descriptors, their index, and the stages from there to an answer."""

from importlib import import_module
from typing import Any

# Imported on first use, as the SLAM back end needs only the index.
_HOMES = {
    "Database": "database",
    "Index": "index",
    "Match": "judge",
    "Pca": "pca",
    "SequenceFilter": "sequence",
    "Stages": "stages",
    "Vocabulary": "vlad",
    **dict.fromkeys(["Descriptor", "GridVlad", "RadarView", "Thumbnail"], "descriptors"),
    **dict.fromkeys(["Diagnosis", "choose_stages", "diagnose"], "diagnosis"),
    **dict.fromkeys(["Matcher", "match_matrix"], "matcher"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oilbird.places' has no attribute {name!r}")
    return getattr(import_module(f"oilbird.places.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
