"""Finding the short bursts that another radar's ramp leaves where it crosses ours."""

import numpy as np
from numba import njit

from oilbird.geometry import Array

_BURST_RATIO = 14.0  # echoes and noise pass it in under one sample in a million


def find_bursts(samples: Array, static: Array) -> Array | None:
    """(loops, transmitters, samples) bool, or None in a clean frame."""
    power = _changing_power(samples, static)
    levels = power.mean(axis=2).ravel()
    usual = np.partition(levels, len(levels) // 2)[len(levels) // 2]
    if power.max() <= _BURST_RATIO * usual:
        # Bursts in most chirps raise their means, so look at the quiet samples too.
        usual = min(usual, 4 * np.median(power[::7, 0]))
        if power.max() <= _BURST_RATIO * usual:
            return None
    # A chirp that is loud throughout holds an echo, such as the flash of a rotor blade.
    own = np.sort(power, axis=2)[..., power.shape[2] // 2, None]
    loud = power > _BURST_RATIO * np.maximum(min(usual, 4 * np.median(own)), own)
    bursts = loud.copy()
    bursts[..., 1:] |= loud[..., :-1]
    bursts[..., :-1] |= loud[..., 1:]
    return bursts if bursts.any() else None


@njit(cache=True, nogil=True, fastmath=True)
def _changing_power(samples: Array, static: Array) -> Array:
    loops, transmitters, receivers, count = samples.shape
    power = np.zeros((loops, transmitters, count), np.float32)
    for loop in range(loops):
        for tx in range(transmitters):
            for rx in range(receivers):
                for n in range(count):
                    change = samples[loop, tx, rx, n] - static[tx, rx, n]
                    power[loop, tx, n] += change.real * change.real + change.imag * change.imag
    return power
