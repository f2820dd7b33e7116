"""Turn a GNSS track into position fixes for the graph."""

from typing import NamedTuple

import numpy as np
import pymap3d

from oilbird import metrics
from oilbird.errors import InputError
from oilbird.geometry import Array, Trajectory
from oilbird.sensors import GnssTrack
from oilbird.slam.graph import Fix

MIN_SIGMA_M = 1.5  # a receiver's own figure ignores its slow wander, and the antenna's place on the roof
MIN_EXTENT_M = 20.0
MAX_FIX_AGE_S = 1.0


class Georeference(NamedTuple):
    origin: tuple[float, float, float]
    T_enu_world: Array
    """The rigid fit from which the graph starts."""
    fixes: list[Fix]
    clock_offset_s: float | None
    """Add this to the sensor's clock to get the receiver's. None if the motion could not show it."""


def tie_to_gnss(trajectory: Trajectory, node_times_ns: Array, track: GnssTrack) -> Georeference:
    latitude, longitude, altitude = track.latitude_longitude_altitude.T
    origin = float(latitude[0]), float(longitude[0]), float(altitude[0])
    T_enu_antenna = np.tile(np.eye(4), (len(latitude), 1, 1))
    T_enu_antenna[:, :2, 3] = np.column_stack(
        pymap3d.geodetic2enu(latitude, longitude, altitude, *origin)[:2]
    )
    receiver = Trajectory(track.times_ns, T_enu_antenna, oriented=False)
    fit = metrics.evaluate(trajectory, receiver, clock_offset="auto")
    if np.ptp(fit.reference_positions, axis=0).max() < MIN_EXTENT_M:
        raise InputError(f"GPS cannot give a heading for a drive that spans under {MIN_EXTENT_M:g} m")

    known_s = (track.times_ns - track.times_ns[0]) / 1e9
    wanted_s = (node_times_ns - track.times_ns[0]) / 1e9 + fit.clock_offset_s
    after = np.searchsorted(known_s, wanted_s).clip(1, len(known_s) - 1)
    fresh = np.maximum(abs(known_s[after] - wanted_s), abs(wanted_s - known_s[after - 1])) <= MAX_FIX_AGE_S
    fresh &= (known_s[0] <= wanted_s) & (wanted_s <= known_s[-1])
    if fresh.sum() < 2:
        raise InputError("GPS has too few fixes during this drive to georeference it")
    positions = np.column_stack([np.interp(wanted_s, known_s, column) for column in receiver.positions.T])
    sigmas = np.zeros(len(known_s)) if track.sigmas_m is None else track.sigmas_m
    fixes = [
        Fix(int(node), positions[node], float(np.hypot(sigmas[after[node]], MIN_SIGMA_M)))
        for node in np.flatnonzero(fresh)
    ]
    shown = fit.clock_offset_sigma_s is not None and (fit.clock_offset_s or fit.clock_offset_sigma_s < 0.1)
    return Georeference(origin, fit.T_reference_estimate, fixes, fit.clock_offset_s if shown else None)
