"""Stretches of paired pictures: what moves in them, their split by time, and batches drawn from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oilbird.geometry import Array

MOVING = 20  # grey levels from the backdrop
_HELD_OUT, _GAP = 0.2, 5
_MEDIAN_OF = 101
_SUPERPOSED = 0.6  # of a batch
_SPARSE = 0.2  # the most of a picture that may move, if it is to be laid over another
_ECHO = 12  # grey levels over the radar's backdrop


@dataclass(frozen=True, eq=False)
class Clip:
    """(N, size, size, 3) uint8 each, from one recording, in order of time."""

    radar: Array
    camera: Array

    def __len__(self) -> int:
        return len(self.radar)

    def __getitem__(self, which: slice | Array) -> "Clip":
        return Clip(self.radar[which], self.camera[which])

    @cached_property
    def moving(self) -> Array:
        """(N, size, size) bool."""
        still = backdrop(self.camera)
        differing = (abs(picture - still) > MOVING for picture in self.camera)
        return np.array([each[..., 0] | each[..., 1] | each[..., 2] for each in differing])

    @cached_property
    def _quiet(self) -> Array:
        return (backdrop(self.radar) + _ECHO).clip(0, 255).astype(np.uint8)

    def superposed(self, first: int, second: int) -> tuple[Array, Array]:
        """A moment that never was, with what moves in both. Only a fixed sensor's pictures allow it."""
        if np.count_nonzero(self.moving[[first, second]], axis=(1, 2)).max() > _SPARSE * self.moving[0].size:
            return self.radar[first], self.camera[first]
        # What reaches lower in the picture stands nearer.
        far, near = sorted(
            (first, second), key=lambda k: np.flatnonzero(self.moving[k].any(1)).max(initial=0)
        )
        camera = self.camera[far].copy()
        camera[self.moving[near]] = self.camera[near][self.moving[near]]
        return np.maximum(self.radar[far], self.radar[near] * (self.radar[near] > self._quiet)), camera


def backdrop(pictures: Array) -> Array:
    """int16: the median of each pixel."""
    return np.median(pictures[spread(len(pictures), _MEDIAN_OF)], axis=0).astype(np.int16)


def spread(count: int, most: int) -> Array:
    """At most so many of `count` numbers, evenly."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def thinned(clips: Sequence[Clip], most: int) -> list[Clip]:
    """About so many pairs in all."""
    total = sum(map(len, clips))
    if total <= most:
        return list(clips)
    return [clip[spread(len(clip), max(most * len(clip) // total, 1))] for clip in clips]


def joined(clips: Sequence[Clip]) -> Clip:
    if len(clips) == 1:
        return clips[0]
    return Clip(
        np.concatenate([each.radar for each in clips]), np.concatenate([each.camera for each in clips])
    )


def split(clip: Clip) -> tuple[Clip, Clip]:
    """The last fifth is held out. A few pairs before it go unused, as neighbours in time look alike."""
    start = round((1 - _HELD_OUT) * len(clip))
    return clip[: start - min(_GAP, len(clip) // 20)], clip[start:]


def drawn(clips: Sequence[Clip], count: int, rng: np.random.Generator) -> Clip:
    lengths, pairs = np.array([len(clip) for clip in clips]), []
    for clip in (clips[k] for k in rng.choice(len(clips), count, p=lengths / lengths.sum())):
        first, second = rng.integers(len(clip), size=2)
        alone = clip.radar[first], clip.camera[first]
        pairs.append(clip.superposed(first, second) if rng.random() < _SUPERPOSED else alone)
    return Clip(*map(np.array, zip(*pairs, strict=True)))
