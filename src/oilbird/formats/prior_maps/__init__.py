"""Maps that other sensors and programs made, each reduced to what a level radar can see."""

from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.prior_maps import clouds, outlines, rasters
from oilbird.formats.prior_maps.plan import Plan

__all__ = ["Plan", "read_plan"]

MIN_SPAN_M, MAX_COORDINATE_M = 5.0, 1e8
_READERS = {
    **dict.fromkeys(clouds.DECODERS, clouds.read),
    **dict.fromkeys(rasters.IMAGES, rasters.read_image),
    **dict.fromkeys([".yaml", ".yml"], rasters.read_yaml),
    **dict.fromkeys([".geojson", ".json"], outlines.read),
}


def read_plan(path: StrPath) -> Plan:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"there is no map at {path}")
    if (reader := _READERS.get(path.suffix.lower())) is None:
        raise InputError(f"{path} is not a kind of map that can be read; convert it to {', '.join(_READERS)}")
    plan = reader(path)
    if not len(plan.points):
        raise InputError(f"{path} shows nothing that a radar could see; check that it is the right file")
    if not np.abs(plan.points).max() < MAX_COORDINATE_M:
        raise InputError(f"{path} has coordinates that are not on Earth; save it again in metres")
    if (span := np.ptp(plan.points, axis=0).max()) < MIN_SPAN_M:
        raise InputError(f"{path} is only {span:.2g} across, so it is not in metres; project or scale it")
    return plan
