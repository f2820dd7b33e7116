"""Thresholds with a constant false-alarm rate on a range-Doppler map."""

from functools import cache
from typing import Literal

import numpy as np
from numba import njit
from scipy import special

from oilbird.errors import InputError
from oilbird.geometry import Array

CfarKind = Literal["os", "ca"]

# Under a Hann window, cells two apart are all but independent, and a target spreads over two each way.
_TRAINING_STEPS = np.arange(3, 19, 2)


class Cfar:
    """Each cell is compared with a cross of training cells, which wraps round the map's edges.

    "ca" takes their mean. "os" takes their upper quartile, so that a neighbour does not mask a target.
    The map holds power summed over `channels`.
    """

    def __init__(
        self, shape: tuple[int, int], channels: int, kind: CfarKind = "os", false_alarm_rate: float = 1e-6
    ) -> None:
        if kind not in ("os", "ca") or not 1e-15 <= false_alarm_rate <= 0.1:
            raise InputError("the CFAR must be 'os' or 'ca', with a false-alarm rate from 1e-15 to 0.1")
        rows, columns = (_TRAINING_STEPS[size > 2 * _TRAINING_STEPS + 1] for size in shape)
        cross = [(step, 0) for step in rows] + [(0, step) for step in columns]
        self._offsets = np.concatenate([cross, np.negative(cross)])
        self._margin = int(self._offsets.max())
        cells = len(self._offsets)
        self._rank = 3 * cells // 4 if kind == "os" else 0
        self._factor = np.float32(_threshold_factor(channels, cells, self._rank, false_alarm_rate))

    def exceeds(self, power: Array) -> Array:
        padded = np.pad(np.asarray(power, np.float32), self._margin, mode="wrap")
        return _exceeds(padded, self._margin, self._offsets, self._factor, self._rank)

    def peaks(self, power: Array) -> tuple[Array, Array, Array]:
        """The row, column and signal-to-noise ratio of each local maximum over the threshold."""
        rows, columns = local_maxima(power, self.exceeds(power))
        down, across = self._offsets.T
        training = power[(rows[:, None] + down) % len(power), (columns[:, None] + across) % power.shape[1]]
        noise = np.sort(training, axis=1)[:, len(down) // 2]
        return rows, columns, power[rows, columns] / np.maximum(noise, 1e-20)


@cache
def _threshold_factor(channels: int, cells: int, rank: int, rate: float) -> float:
    """On the training cells' sum or, given a rank, on that order statistic. Noise is gamma distributed."""
    if not rank:
        return float(1 / special.betaincinv(cells * channels, channels, rate) - 1)
    noise = channels * np.geomspace(1e-6, 200, 4000)
    density = np.exp(channels * np.log(noise) - noise - special.gammaln(channels))  # per unit of log noise
    low, high = 0.0, 14.0
    for _ in range(20):
        middle = (low + high) / 2
        below = special.gammainc(channels, noise / np.exp(middle))
        passing = np.average(special.betainc(rank, cells - rank + 1, below), weights=density)
        low, high = (middle, high) if passing > rate else (low, middle)
    return float(np.exp(high))


@njit(cache=True, nogil=True)
def _exceeds(padded: Array, margin: int, offsets: Array, factor: np.float32, rank: int) -> Array:
    """A cell is over the order statistic's threshold if it beats `rank` cells, so nothing is sorted."""
    height, width = padded.shape[0] - 2 * margin, padded.shape[1] - 2 * margin
    over = np.empty((height, width), np.bool_)
    tally = np.empty(width, np.float32)
    for row in range(height):
        tested = padded[row + margin, margin:]
        tally[:] = 0
        for k in range(len(offsets)):
            training = padded[row + margin + offsets[k, 0], margin + offsets[k, 1] :]
            if rank:
                for n in range(width):
                    tally[n] += np.float32(tested[n] > factor * training[n])
            else:
                for n in range(width):
                    tally[n] += training[n]
        for n in range(width):
            over[row, n] = tally[n] >= rank if rank else tested[n] > factor * tally[n]
    return over


@njit(cache=True, nogil=True)
def local_maxima(power: Array, over: Array) -> tuple[Array, Array]:
    height, width = power.shape
    found, count = np.empty((2, power.size), np.int64), 0
    for row in range(height):
        for column in range(width):
            if not over[row, column]:
                continue
            highest = True
            for down in range(-1, 2):
                for across in range(-1, 2):
                    y, x = (row + down) % height, (column + across) % width
                    wins_tie = y * width + x < row * width + column
                    if power[y, x] > power[row, column] or (wins_tie and power[y, x] == power[row, column]):
                        highest = False
            if highest:
                found[0, count], found[1, count] = row, column
                count += 1
    return found[0, :count], found[1, :count]
