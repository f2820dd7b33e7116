"""One map from several."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pymap3d

from oilbird.errors import InputError
from oilbird.geometry import Array
from oilbird.slam.front_ends import recogniser_for
from oilbird.slam.graph import Edge, Fix, optimise
from oilbird.slam.loops import WITNESS_WITHIN, edges_agree
from oilbird.slam.map import Map
from oilbird.slam.recognition import Places

TRIES = 3
MIN_LINKS = 3


class Merged(NamedTuple):
    map: Map
    joined: list[int]
    """Positions in the input, in the order of their submaps. The first one's frame is the result's."""
    left_out: list[int]
    """Those that overlap none of the others."""


def merge(maps: Sequence[Map]) -> Merged:
    if len({(each.kind, each.group, each.descriptor) for each in maps}) > 1:
        raise InputError("these maps were made by different sensors or descriptors, so they cannot be merged")
    best = Merged(maps[0], [0], [])
    unplaced = sorted(range(len(maps)), key=lambda k: maps[k].origin is None)  # keep a georeference
    while len(unplaced) > len(best.joined):  # an odd one out must not stop the others, even if it is first
        joined = [unplaced.pop(0)]
        grown, growing = maps[joined[0]], True
        while growing:
            growing = False
            for k in list(unplaced):
                if larger := _join(grown, maps[k]):
                    grown, growing = larger, True
                    joined.append(unplaced.pop(unplaced.index(k)))
        best = max(best, Merged(grown, joined, []), key=lambda merged: len(merged.joined))
    return best._replace(left_out=[k for k in range(len(maps)) if k not in best.joined])


def _join(base: Map, other: Map) -> Map | None:
    if not (base.submaps and other.submaps):
        return None
    describer, registrar, drift = recogniser_for(base)
    drift = drift.at(other.submaps[len(other.submaps) // 2])
    places, shift = Places(describer, registrar, len(base.submaps)), len(base.submaps)
    places.extend(base.submaps, base.descriptors)
    poses = np.concatenate([base.T_world_submap, other.T_world_submap])
    sightings = (places.recognise(submap, base.T_world_submap, TRIES) for submap in other.submaps)
    seen = [Edge(s.node, shift + k, *s.registration[:2]) for k, s in enumerate(sightings) if s]
    witnessed = {
        edge.second: edge
        for a, b in pairwise(seen)
        if b.second - a.second <= WITNESS_WITHIN and edges_agree(a, b, poses, drift.submap_length)
        for edge in (a, b)
    }
    links = list(witnessed.values())
    if len(links) < MIN_LINKS:
        return None

    poses[shift:] = _likeliest_offset(links, poses, drift.submap_length) @ poses[shift:]
    odometry = base.odometry + [_shifted(edge, shift) for edge in other.odometry]
    loops = base.loops + [_shifted(edge, shift) for edge in other.loops] + links
    fixes = base.fixes + [_moved(fix, shift, other, base) for fix in other.fixes if base.origin]
    poses, kept = optimise(base.group, poses, odometry, loops, fixes)
    if sum(kept[-len(links) :]) < max(MIN_LINKS, len(links) / 2):
        return None
    return replace(
        base,
        submaps=base.submaps + other.submaps,
        T_world_submap=poses,
        descriptors=np.vstack([base.descriptors, other.descriptors]),
        odometry=odometry,
        loops=[loop for loop, keep in zip(loops, kept, strict=True) if keep],
        fixes=fixes,
    )


def _likeliest_offset(links: list[Edge], poses: Array, tolerance: float) -> Array:
    """`T_base_other`, by the link that the most other links bear out."""
    in_base = np.array([poses[link.first] @ link.T_first_second for link in links])
    in_other = poses[[link.second for link in links]]
    offsets = in_base @ np.linalg.inv(in_other)
    misses = (np.linalg.norm((offset @ in_other - in_base)[:, :3, 3], axis=1) for offset in offsets)
    return offsets[np.argmin([np.minimum(miss, tolerance).sum() for miss in misses])]


def _shifted(edge: Edge, shift: int) -> Edge:
    return edge._replace(first=edge.first + shift, second=edge.second + shift)


def _moved(fix: Fix, shift: int, source: Map, target: Map) -> Fix:
    assert source.origin and target.origin
    east, north, _ = pymap3d.geodetic2enu(
        *pymap3d.enu2geodetic(*fix.position, *source.origin), *target.origin
    )
    return Fix(fix.node + shift, np.array([east, north, 0.0]), fix.sigma_m)
