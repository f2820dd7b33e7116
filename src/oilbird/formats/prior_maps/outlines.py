"""Building outlines and other lines in GeoJSON."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.limits import check_text
from oilbird.formats.prior_maps.plan import SPACING_M, Plan, check_size, decoding, east_north
from oilbird.geometry import Array

MAX_EDGE_DEG = 0.01  # a kilometre; read as metres, a centimetre
_DEPTHS = {"LineString": 0, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 2}
# OpenStreetMap's tags for what lies flat or is not there at all
_FLAT = {"highway", "railway", "waterway", "landuse", "boundary", "route", "leisure", "natural", "amenity"}


def read(path: Path) -> Plan:
    check_text(path)
    with decoding(path, "GeoJSON"):
        content = json.loads(path.read_bytes())
        lines = [line for line in _lines(content) if len(line) > 1]
    if not lines:
        raise InputError(f"{path} has no polygons or lines of buildings; export their outlines as GeoJSON")
    if re.search(r"\b(3857|900913)\b", str(content.get("crs"))):
        raise InputError(f"{path} is in Web Mercator, which stretches distances; export it as EPSG:4326")
    starts, ends = np.vstack([line[:-1] for line in lines]), np.vstack([line[1:] for line in lines])
    origin, frame = None, "in metres"
    if (abs(starts) <= (180, 90)).all() and np.median(np.hypot(*(ends - starts).T)) < MAX_EDGE_DEG:
        longitude, latitude = np.median(starts, axis=0).round(4).tolist()
        origin = (latitude, longitude, 0.0)
        starts, ends = east_north(starts, origin), east_north(ends, origin)
        frame = f"in degrees. Poses are east and north of latitude {latitude}, longitude {longitude}"
    note = f"{path.name} has {len(lines):,} outlines {frame}."
    return Plan(_along(path, starts, ends), (note,), origin)


def _lines(item: dict[str, Any] | None) -> Iterator[Array]:
    if item is None:
        return
    match item["type"]:
        case "FeatureCollection" | "GeometryCollection":
            for member in item.get("features", item.get("geometries", [])):
                yield from _lines(member)
        case "Feature":
            tags = {key for key, value in (item.get("properties") or {}).items() if value}
            if tags & {"building", "barrier"} or not tags & _FLAT:
                yield from _lines(item["geometry"])
        case kind if kind in _DEPTHS:
            lines = [item["coordinates"]]
            for _ in range(_DEPTHS[kind]):
                lines = [inner for outer in lines for inner in outer]
            for line in lines:
                corners = line + line[:1] if "Polygon" in kind and line[:1] != line[-1:] else line
                yield np.array([(x, y) for x, y, *_ in corners], float)


def _along(path: Path, starts: Array, ends: Array) -> Array:
    counts = np.ceil(np.hypot(*(ends - starts).T) / SPACING_M)
    if not np.isfinite(counts).all():
        raise InputError(f"{path} has coordinates that are not numbers; export it again")
    check_size(path, counts.sum())
    edge = np.repeat(np.arange(len(counts)), counts.astype(int))
    shares = (np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge] + 0.5) / counts[edge]
    return starts[edge] + shares[:, None] * (ends - starts)[edge]
