"""Tell the conditions in a set of frames apart: day from night, or summer from winter."""

import cv2
import numpy as np

from oilbird.geometry import Array

MIN_FRAMES, MIN_SHARE, MAX_SPLITS = 40, 0.1, 3
# In standard deviations. Sorting alone parts any one group by up to 3.5.
SEPARATION_IN_TIME, SEPARATION_SORTED = 4.0, 5.5
BLANK_LEVELS = 3


def look(image: Array) -> Array:
    """Light and colour, in grey levels: three percentiles, sky less ground, two colours."""
    small = cv2.resize(image, (64, 32), interpolation=cv2.INTER_AREA).astype(np.float32)
    blue, green, red = np.broadcast_to(np.atleast_3d(small), (32, 64, 3)).transpose(2, 0, 1)
    grey = (blue + green + red) / 3
    levels = np.sort(grey, axis=None)[[20, 1024, -21]]
    colours = (abs(blue - green) + abs(red - green)).mean(), (blue - red).mean()
    return np.array([*levels, grey[:16].mean() - grey[16:].mean(), *colours], np.float32)


def is_blank(looks: Array) -> Array:
    return looks[..., 2] - looks[..., 0] <= BLANK_LEVELS


def detect(looks: Array, in_time: bool, splits: int = MAX_SPLITS) -> Array:
    """A number for each frame. A set is cut, in time or by one value, into large groups far apart."""
    labels, fewest = np.zeros(len(looks), np.int64), max(MIN_FRAMES, int(MIN_SHARE * len(looks)))
    if not splits or len(looks) < 2 * fewest:
        return labels
    orders, widest = [(np.argsort(values), SEPARATION_SORTED) for values in looks.T], 0.0
    for order, needed in [(np.arange(len(looks)), SEPARATION_IN_TIME)] * in_time + orders:
        cut, separation = _best_cut(looks[order].astype(float))
        if separation > max(needed, widest) and fewest <= cut <= len(looks) - fewest:
            widest, first, second = separation, np.sort(order[:cut]), np.sort(order[cut:])
    if widest:
        labels[first] = detect(looks[first], in_time, splits - 1)
        labels[second] = labels.max() + 1 + detect(looks[second], in_time, splits - 1)
    return labels


def _best_cut(values: Array) -> tuple[int, float]:
    """The cut that explains the most variance, and the Mahalanobis distance between the two sides."""
    count, covariance = len(values), np.cov(values.T, bias=True)
    floor = (1e-3 * np.trace(covariance) + 1e-12) * np.eye(len(covariance))
    sums, sizes = np.cumsum(values - values.mean(axis=0), axis=0)[:-1], np.arange(1, count)
    explained = np.vecdot(sums @ np.linalg.inv(covariance + floor), sums) / (sizes * (count - sizes))
    cut = int(explained.argmax()) + 1
    share, balance = explained[cut - 1], cut * (count - cut) / count**2
    return cut, float(np.sqrt(share / (1 - share) / balance))
