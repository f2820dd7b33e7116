"""Which streets of a town a drive takes, and where it stops."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Literal, get_args

import numpy as np

from oilbird.errors import InputError
from oilbird.simulate.randomness import stream
from oilbird.simulate.route import Route, follow_path, plan_path
from oilbird.simulate.scenery import OVERHANG_M, TILE_M
from oilbird.simulate.town import LANES_M, Town

Itinerary = Literal["loop", "reverse", "wander", "straight"]
Lane = Literal["inner", "outer"]

_CRUISE_SPEED = 14.0
_OPENINGS = {
    "loop": [(0, 0), (1, 0), (2, 0), (2, 1), (1, 1), (0, 1), (0, 0), (1, 0), (2, 0)],
    "reverse": [(2, 0), (1, 0), (0, 0), (0, 1), (1, 1), (2, 1), (2, 0), (1, 0), (1, 1)],
    "wander": [(0, 0), (1, 0)],
}


def town_route(
    town: Town,
    seed: int,
    itinerary: Itinerary,
    lane: Lane,
    length_m: float,
    start_speed: float,
    parked_s: float,
) -> Route:
    if itinerary not in get_args(Itinerary) or lane not in LANES_M:
        raise InputError(f"the routes are {get_args(Itinerary)} and the lanes are {get_args(Lane)}")
    if not (5 <= length_m < np.inf and 0 <= start_speed < np.inf and 0 <= parked_s < np.inf):
        raise InputError("a drive is at least 5 m long, and its first speed and parked time are 0 or more")
    if start_speed and parked_s:
        raise InputError("a drive starts either parked or at speed; give only one")
    if town.tunnel_m and itinerary != "straight":
        raise InputError("only the straight route leads through the tunnel; choose it")

    rng = stream("route", seed)
    enough = int(length_m / (TILE_M - 2 * OVERHANG_M)) + 3
    waypoints = np.array([town.junction(*each) for each in islice(_junctions(itinerary, rng), enough)])
    waypoints[0] += 0.25 * (waypoints[1] - waypoints[0])  # start beside a block, not on a junction
    path = plan_path(waypoints, -LANES_M[lane], length_m, stream("weave", seed))

    stops = {0.0: parked_s}
    if itinerary != "straight":
        places = np.cumsum(rng.uniform(500, 900, enough)) - 200
        stops |= {place: rng.uniform(2, 5) for place in places[places < length_m - 20]}
    poses, step_s = follow_path(path, max(_CRUISE_SPEED, start_speed), start_speed, stops)
    other_lane = sum(LANES_M.values()) - LANES_M[lane]
    return Route(poses, step_s, LANES_M[lane] + LANES_M["inner"], LANES_M[lane] - other_lane)


def _junctions(itinerary: Itinerary, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """The itinerary's opening, then a random walk without U-turns."""
    if itinerary == "straight":
        yield from ((column, 0) for column in count())
    opening = _OPENINGS[itinerary]
    yield from opening
    here = complex(*opening[-1])
    step = here - complex(*opening[-2])
    while True:
        step *= rng.choice([1, 1j, -1j], p=[0.6, 0.2, 0.2])
        here += step
        yield round(here.real), round(here.imag)
