"""Find the beams that a driver lost, in images that carry no encoder angles.

Some drivers pack beams as they arrive, so that one lost packet turns the rest of the sweep by a whole
beam. The first metres of every beam hold the radar's own leakage, which varies with bearing but not with
the scene. Aligning that fingerprint to its running mean shows where beams are missing.
"""

import numpy as np
from numba import njit

from oilbird.geometry import Array

LEAKAGE_RANGE_M = 2.5
MAX_LOST = 8
LOSS_COST = 6.0  # in mean squared residuals of a beam
MIN_CONTRAST = 1.3
MEMORY_SCANS = 10


class LostBeamFinder:
    def __init__(self, metres_per_bin: float) -> None:
        self._bins = max(1, int(LEAKAGE_RANGE_M / metres_per_bin))
        self._fingerprint = np.empty((0, 0), np.float32)
        self._scans = 0

    def true_indices(self, power: Array) -> Array:
        """Each beam's place in a complete sweep. A place past the end marks the driver's padding."""
        leakage = power[:, : self._bins].astype(np.float32)
        beams = len(leakage)
        restart = self._fingerprint.shape != leakage.shape
        steps = np.zeros(beams, np.int64) if restart else _align(leakage, self._fingerprint)
        indices = np.arange(beams) + np.cumsum(np.maximum(steps, 0))
        if restart or steps.min() < 0:  # a step back means that the fingerprint itself lacks a beam
            self._fingerprint, self._scans = leakage.copy(), 0
        self._scans = min(self._scans + 1, MEMORY_SCANS)
        places = indices[indices < beams]
        self._fingerprint[places] += (leakage[: len(places)] - self._fingerprint[places]) / self._scans
        return indices


@njit(cache=True, nogil=True, fastmath=True)
def _align(leakage: Array, fingerprint: Array) -> Array:
    """Viterbi search for the change of shift at each beam."""
    beams, bins = leakage.shape
    shifts = 2 * MAX_LOST + 1
    cost = np.zeros((beams, shifts), np.float32)
    for beam in range(beams):
        for shift in range(shifts):
            place = (beam + shift - MAX_LOST) % beams
            for k in range(bins):
                cost[beam, shift] += (leakage[beam, k] - fingerprint[place, k]) ** 2
    noise = 1.0
    for beam in range(beams):
        noise += min(cost[beam, MAX_LOST], cost[beam, MAX_LOST + 1]) / beams

    total = np.zeros((beams + 1, shifts))
    came_from = np.zeros((beams, shifts), np.int64)
    for shift in range(shifts):
        total[0, shift] = 0.0 if shift == MAX_LOST else 1e9
    for beam in range(beams):
        for shift in range(shifts):
            best, source = total[beam, shift], shift
            for before in range(max(shift - 3, 0), min(shift + 2, shifts)):
                candidate = total[beam, before] + LOSS_COST * (1 if before < shift else 2)
                if candidate < best:
                    best, source = candidate, before
            # The cap keeps a passing object, or interference on one beam, from outvoting the rest.
            total[beam + 1, shift] = best + min(cost[beam, shift] / noise, 3.0)
            came_from[beam, shift] = source

    steps = np.zeros(beams, np.int64)
    last = MAX_LOST
    for shift in range(shifts):
        if total[beams, shift] < total[beams, last]:
            last = shift
    aligned = beside = 0.0
    for beam in range(beams - 1, -1, -1):
        aligned += cost[beam, last]
        beside += (cost[beam, last - 1] + cost[beam, (last + 1) % shifts]) / 2
        steps[beam] = last - came_from[beam, last]
        last = came_from[beam, last]
    if beside < MIN_CONTRAST * aligned:  # this radar has no fingerprint to go by
        steps[:] = 0
    return steps
