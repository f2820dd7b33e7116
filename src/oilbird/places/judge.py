"""From one query's similarities to an answer: re-rank, follow the sequence, decide."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oilbird.geometry import Array
from oilbird.places.descriptors import Descriptor
from oilbird.places.evidence import Tail
from oilbird.places.seqslam import SeqSlam
from oilbird.places.sequence import SequenceFilter, within_reach
from oilbird.places.stages import Stages
from oilbird.places.vectors import largest, unit

# What agreement in detail adds, in units of its chance level: to a similarity, and to a surprise.
AGREEMENT_SIMILARITY, AGREEMENT_SURPRISE = 0.4, 8.0
DECOY_MARGIN, OWN_GAIN = 1.5, 2.0
FALSE_ALARMS = 0.02  # of new places, judged by one frame without local features
CONFIDENT = 0.8
TIE_BREAK = 1e-3


class Match(NamedTuple):
    frame: int
    """The best database frame; -1 where there is none to choose from."""
    score: float
    accepted: bool
    """False means a new place, or too little evidence."""
    frames: Array
    """Every database frame that was scored, in order."""
    scores: Array


NO_MATCH = Match(-1, -np.inf, False, np.empty(0, np.int64), np.empty(0, np.float32))


class Judge:
    """For each query, call `expect` and then `decide`."""

    def __init__(self, stages: Stages, descriptor: Descriptor) -> None:
        self._stages, self._descriptor = stages, descriptor
        self._filter, self._seqslam = SequenceFilter(), SeqSlam()
        self._size, self._previous = 0, np.empty(0, np.float32)

    def expect(self, size: int) -> Array:
        """The frames, of a database of this size, that must be among those given to `decide`."""
        self._size = size
        return self._filter.predict(size) if self._stages.sequence == "filter" else NO_MATCH.frames

    def decide(
        self,
        frames: Array,
        similarities: Array,
        background: Array,
        verify: Callable[[int], float] | None = None,
    ) -> Match:
        """`background` is the query's similarity to all frames, or to a fixed sample of them."""
        if self._stages.sequence == "seqslam":
            similarities = background = self._seqslam.add(similarities)
        surprise = Tail.fit(background).surprise(similarities)
        scores, needed = similarities, np.log(self._size / FALSE_ALARMS)
        agreement = np.zeros_like(surprise)

        if verify:
            ranked = largest(similarities, max(len(frames) // 10, 2 * self._descriptor.candidates))
            best = ranked[: self._descriptor.candidates]
            agreement[best] = [verify(frame) for frame in frames[best]]
            scores = similarities + AGREEMENT_SIMILARITY * agreement / self._descriptor.chance
            # Where every place looks alike, a frame that is surely wrong agrees well too.
            decoy = verify(frames[ranked[-1]]) if len(ranked) > len(best) else 0.0
            agreement *= AGREEMENT_SURPRISE / max(self._descriptor.chance, DECOY_MARGIN * decoy)
            needed = np.log(self._size) + AGREEMENT_SURPRISE

        if self._stages.sequence == "filter":
            evidence = surprise + self._support(frames, agreement)
            probabilities = self._filter.update(frames, evidence, self._novelty(background))
            scores = within_reach(frames, probabilities, self._stages.reach)
            scores = scores + TIE_BREAK * evidence / (evidence + 10)
            chosen = scores.argmax()
            accepted = scores[chosen] > CONFIDENT
        else:
            chosen = scores.argmax()
            accepted = surprise[chosen] + agreement[chosen] > needed
        scores = scores.astype(np.float32)
        return Match(int(frames[chosen]), float(scores[chosen]), bool(accepted), frames, scores)

    def _support(self, frames: Array, agreement: Array) -> Array:
        """Only a few frames were verified, so most of what one gains goes to its neighbours too."""
        gains = 0.5 * np.maximum(agreement - 0.7 * AGREEMENT_SURPRISE, 0)
        shared = np.zeros_like(gains)
        for slot in np.flatnonzero(gains > OWN_GAIN):
            around = frames[slot] + np.array([-2, 2]) * self._stages.reach
            near = shared[slice(*np.searchsorted(frames, around + np.array([0, 1])))]
            np.maximum(near, gains[slot] - OWN_GAIN, out=near)
        return np.minimum(gains, OWN_GAIN) + shared

    def _novelty(self, background: Array) -> float:
        """0 for a blank query, or one that is similar to just the same frames as the one before."""
        shared = min(len(background), len(self._previous))
        pair, self._previous = np.array([background[:shared], self._previous[:shared]]), background
        if shared < 2:
            return 1.0
        now, before = unit(pair - pair.mean(axis=1, keepdims=True))
        return float(np.sqrt(max(now @ now - now @ before, 0)).clip(0, 1))
