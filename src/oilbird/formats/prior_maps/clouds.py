"""Lidar clouds, in metres with z up."""

import re
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.limits import stated_points
from oilbird.formats.pcd_file import load_pcd
from oilbird.formats.prior_maps import ground
from oilbird.formats.prior_maps.plan import Plan, check_size, decoding
from oilbird.geometry import Array

MAX_HEIGHT_M = 5000.0
_LINEAR_UNITS_KEY, _FEET = 3076, (9002, 9003)  # GeoTIFF's codes


def read(path: Path) -> Plan:
    suffix = path.suffix.lower()
    with decoding(path, suffix[1:].upper()):
        stored = np.reshape(DECODERS[suffix](path), (-1, 3))
    points = stored[np.isfinite(stored).all(axis=1)].astype(float, copy=False)
    if not len(points) or np.ptp(points[:, 2]) < ground.LOWEST_M:
        kept, notes = points[:, :2], [f"{path.name} is a flat cloud, so all of it was taken for structure."]
    else:
        if np.ptp(points[:, 2]) > MAX_HEIGHT_M:
            raise InputError(f"{path} is over {MAX_HEIGHT_M:g} high; save it in metres, without stray points")
        kept = ground.radar_band(points)
        notes = [
            f"{path.name} was read in metres with z up. Of its {len(points):,} points, the {len(kept):,} "
            f"between {ground.LOWEST_M:g} and {ground.HIGHEST_M:g} m above the ground were used."
        ]
    if stored.dtype == np.float32 and (step := np.spacing(np.float32(abs(kept).max(initial=0)))) > 0.1:
        notes.append(f"Its coordinates are rounded to {step:g} m; for better poses, save them as doubles.")
    return Plan(kept, tuple(notes))


def _ply(path: Path) -> Array:
    from trimesh.exchange.ply import load_ply

    count = _stated_count(path)
    with path.open("rb") as file:
        return _whole(path, load_ply(file, fix_texture=False, skip_materials=True).get("vertices", ()), count)


def _pcd(path: Path) -> Array:
    count = _stated_count(path)
    return _whole(path, load_pcd(path).numpy(("x", "y", "z")), count)


def _las(path: Path) -> Array:
    import laspy

    with laspy.open(path) as file:
        check_size(path, file.header.point_count)
        for record in [*file.header.vlrs, *(file.header.evlrs or ())]:
            keys = {key.id: key.value_offset for key in getattr(record, "geo_keys", ())}
            in_feet = re.search(r'UNIT\["[^"]*(foot|feet)', getattr(record, "string", ""), re.IGNORECASE)
            if in_feet or keys.get(_LINEAR_UNITS_KEY) in _FEET:
                raise InputError(f"{path} is in feet; project it to metres, for example with PDAL")
        parts = [np.column_stack([part.x, part.y, part.z]) for part in file.chunk_iterator(1_000_000)]
        return _whole(path, np.vstack([np.empty((0, 3)), *parts]), file.header.point_count)


def _stated_count(path: Path) -> int:
    check_size(path, count := stated_points(path))
    return count


def _whole(path: Path, points: Array, stated: int) -> Array:
    if len(points) < stated:
        raise InputError(f"{path} is cut short, at {len(points):,} of {stated:,} points; copy it again")
    return points


DECODERS = {".ply": _ply, ".pcd": _pcd, ".las": _las}
