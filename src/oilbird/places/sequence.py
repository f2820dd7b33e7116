"""A causal Bayes filter over position along the database, speed, and being somewhere new.

Only positions that are still plausible are kept, so a step costs the same in any size of database.
"""

import numpy as np
from numba import njit

from oilbird.geometry import Array
from oilbird.places.vectors import largest

STEPS = 4  # positions per database frame
SPEEDS = np.r_[-3:0:0.25, 0:2:0.05, 2:5.1:0.25]  # database frames per query frame
# Chances per query: of the next speed up or down; of any speed; and of any speed while the view stands still.
NUDGE, CHANGE, CHANGE_AT_STOP = 0.02, 0.005, 0.07
LEAVE, ENTER = 0.015, 0.04  # of leaving the mapped route, and of joining it anywhere
ENTRIES, NEGLIGIBLE = 10, 1e-8
NEUTRAL, CEILING = 3.5, 15.0  # the surprise that is no evidence either way, and the most that counts
NEARBY, SLACK, SHARPNESS = 2, 0.5, 0.7  # the penalty for being beside a peak of surprise
MEMORY, STOP_NOVELTY, CRAWL = 100, 0.3, 0.15

_SPEED_PRIOR = np.gradient(SPEEDS) * np.exp(-abs(SPEEDS - 1)) * np.where(SPEEDS < 0, 0.5, 1)
_SPEED_PRIOR[SPEEDS == 0] = 0.2
_SPEED_PRIOR /= _SPEED_PRIOR.sum()


class SequenceFilter:
    """For each query frame, call `predict` and then `update`."""

    def __init__(self) -> None:
        self._positions = np.empty(0, np.int64)
        self._belief = np.empty((0, len(SPEEDS)))
        self._frames, self._queries, self._usual_novelty, self._change = 0, 0, 1.0, CHANGE

    def predict(self, frames: int) -> Array:
        """Move on by one query, in a database of this many frames. Returns those that `update` must score."""
        positions, belief = _move(self._positions, self._belief, SPEEDS * STEPS, _SPEED_PRIOR, self._change)
        inside = slice(*np.searchsorted(positions, [0, frames * STEPS]))
        self._positions, self._belief, self._frames = positions[inside], belief[inside], frames
        return np.unique(self._positions // STEPS)

    def update(self, frames: Array, surprise: Array, novelty: float) -> Array:
        """The probability of each of these frames, which must increase. The rest is that of a new place.

        `novelty`, from 0 to 1, discounts a query that repeats the one before, as at a stop.
        """
        entering = ENTER if self._queries else 0.5  # a drive is likely to start on the route
        stopped = self._queries > 1 and novelty < STOP_NOVELTY * self._usual_novelty
        memory = 5 * MEMORY if stopped else min(max(self._queries, 1), MEMORY)
        self._usual_novelty += (novelty - self._usual_novelty) / memory
        self._queries, self._change = self._queries + 1, CHANGE_AT_STOP if stopped else CHANGE

        # Leave the route, or join it at one of the best frames.
        staying = self._belief * (1 if stopped else 1 - LEAVE * novelty)
        elsewhere = max(1 - staying.sum(), 1e-12)
        joining = elsewhere * entering / (self._frames * STEPS)
        entries = (frames[largest(surprise, ENTRIES), None] * STEPS + np.arange(STEPS)).ravel()
        positions = np.union1d(self._positions, entries)
        belief = np.zeros((len(positions), len(SPEEDS)))
        belief[np.searchsorted(positions, self._positions)] = staying
        belief[np.searchsorted(positions, entries)] += joining * _SPEED_PRIOR

        slots = np.searchsorted(frames, positions // STEPS)
        on_route = belief.sum()
        belief *= self._likelihood_ratios(surprise, slots, novelty)
        if stopped:  # that says where on the route we are, but no longer whether
            belief *= on_route / belief.sum()
        belief /= belief.sum() + elsewhere - joining * len(entries)
        masses = belief.sum(axis=1)
        self._positions, self._belief = positions[masses > NEGLIGIBLE], belief[masses > NEGLIGIBLE]
        return np.bincount(slots, masses, len(frames))

    def _likelihood_ratios(self, surprise: Array, slots: Array, novelty: float) -> Array:
        """(positions, speeds), against a new place.

        A repeated view says nothing new about which place it is, but still rules out moving off it.
        """
        around = surprise[np.clip(slots + np.arange(-NEARBY, NEARBY + 1)[:, None], 0, len(surprise) - 1)]
        here, peak = around[NEARBY].astype(float), around.max(axis=0)
        # In dense video the best of all look-alikes lasts for many frames, so a true place must beat that.
        persistence = 1.5 * (1 - self._usual_novelty) ** 4
        neutral = NEUTRAL + persistence * max(np.log(self._frames) - NEUTRAL, 0)
        level = novelty * (np.minimum(peak, CEILING) - neutral)
        beside = SHARPNESS * np.clip(peak - here - SLACK, 0, CEILING)
        # Staying on one frame shows the same likeness again, which is no further evidence.
        moving, standing = np.exp([level - beside, np.minimum(level, 0) - beside])[..., None]
        return np.where(abs(SPEEDS) < CRAWL, standing, moving)


def within_reach(frames: Array, probabilities: Array, reach: int) -> Array:
    """For each frame, nearly the probability of being within `reach` frames of it. It peaks at the middle."""
    offsets = abs(np.arange(-3 * reach - 1, 3 * reach + 2)) / reach
    window = np.where(offsets <= 1, 1 - 0.1 * offsets**2, 0.6 / offsets.clip(1) ** 2)
    likely = np.flatnonzero(probabilities > 1e-6)
    around = frames[likely, None] + np.arange(len(window)) - len(window) // 2
    slots = np.searchsorted(frames, around).clip(max=len(frames) - 1)
    shares = probabilities[likely, None] * window * (frames[slots] == around)
    return np.bincount(slots.ravel(), shares.ravel(), len(frames))


@njit(cache=True, nogil=True)
def _move(
    positions: Array, belief: Array, strides: Array, prior: Array, change: float
) -> tuple[Array, Array]:
    back, ahead, speeds = int(np.floor(strides[0])), int(strides[-1]) + 1, len(strides)
    reached, homes, count = np.empty(len(positions) * (ahead - back + 1), np.int64), positions.copy(), 0
    for row, position in enumerate(positions):
        first = max(position + back, reached[count - 1] + 1) if count else position + back
        for target in range(first, position + ahead + 1):
            reached[count] = target
            count += 1
        homes[row] = count - 1 - ahead

    moved = np.zeros((count, speeds))
    for row in range(len(positions)):
        old = belief[row]
        changed = change * old.sum()
        for speed in range(speeds):
            beside = old[max(speed - 1, 0)] + old[min(speed + 1, speeds - 1)]
            mass = (1 - change - 2 * NUDGE) * old[speed] + NUDGE * beside + changed * prior[speed]
            whole = int(np.floor(strides[speed]))
            share = strides[speed] - whole
            moved[homes[row] + whole, speed] += (1 - share) * mass
            moved[homes[row] + whole + 1, speed] += share * mass
    return reached[:count], moved
