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
AGREEMENT_SIMILARITY, AGREEMENT_SURPRISE = 1.2, 8.0
DECOY_MARGIN = 2.0  # a look-alike agrees up to this many times as well as a frame that is surely wrong,
WIDEST_CHANCE = 1.2  # up to this multiple of the descriptor's chance level
SUPPORT_FROM, OWN_SUPPORT, MOST_DOUBT = 0.7, 2.0, 3.0
# How far above the best of chance a single frame's surprise must be, without local features and with them.
MARGIN, VERIFIED_MARGIN = 4.0, AGREEMENT_SURPRISE + 1
CONFIDENT = 0.92
HOPE, GUESS_SHARE, TIE_BREAK = 1.5, 0.1, 1e-3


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
        self._filter, self._hopeful, self._seqslam = SequenceFilter(), SequenceFilter(), SeqSlam()
        self._size, self._previous = 0, np.empty(0, np.float32)

    def expect(self, size: int) -> Array:
        """The frames, of a database of this size, that must be among those given to `decide`."""
        self._size = size
        if self._stages.sequence != "filter":
            return NO_MATCH.frames
        return np.union1d(self._filter.predict(size), self._hopeful.predict(size))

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
        scores, agreement = self._reranked(frames, similarities, verify) if verify else (similarities, None)
        if self._stages.sequence == "filter":
            evidence = surprise if agreement is None else surprise + self._support(frames, agreement)
            scores, accepts = self._followed(frames, evidence, self._novelty(background))
        elif agreement is None:
            accepts = surprise > np.log(self._size) + MARGIN
        else:
            accepts = surprise + AGREEMENT_SURPRISE * agreement > np.log(self._size) + VERIFIED_MARGIN
        scores = scores.astype(np.float32)
        best = scores.argmax()
        return Match(int(frames[best]), float(scores[best]), bool(accepts[best]), frames, scores)

    def _followed(self, frames: Array, evidence: Array, novelty: float) -> tuple[Array, Array]:
        """One filter decides. A second, which overrates the evidence, keeps a guess where that is weak."""
        probability, guess = (
            within_reach(frames, one.update(frames, evidence + bias, novelty), self._stages.reach)
            for one, bias in ((self._filter, 0), (self._hopeful, HOPE))
        )
        scores = (
            probability + GUESS_SHARE * (guess - probability) + TIE_BREAK * evidence / (abs(evidence) + 10)
        )
        return scores, probability > CONFIDENT

    def _reranked(
        self, frames: Array, similarities: Array, verify: Callable[[int], float]
    ) -> tuple[Array, Array]:
        """The raised similarities, and each frame's agreement as a multiple of what chance gives here."""
        count, chance = self._descriptor.candidates, self._descriptor.chance
        ranked = largest(similarities, max(len(frames) // 10, 2 * count))
        agreement = np.zeros_like(similarities)
        agreement[ranked[:count]] = [verify(frame) for frame in frames[ranked[:count]]]
        # Where every street looks alike, frames from far down the list agree well too.
        decoys = [verify(frame) for frame in frames[ranked[count:][::-1][: self._descriptor.decoys]]]
        decoy = sum(decoys) / max(len(decoys), 1)
        local_chance = min(max(DECOY_MARGIN * decoy, chance), WIDEST_CHANCE * chance)
        # In a corridor all frames share the walls and the floor, and only what a match adds to that counts.
        excess = np.maximum(agreement - max(decoy - local_chance / DECOY_MARGIN, 0), 0)
        return similarities + AGREEMENT_SIMILARITY * agreement / chance, excess / local_chance

    def _support(self, frames: Array, agreement: Array) -> Array:
        """Few frames were verified, so most of what one gains goes to its neighbours too.

        If none agrees better than chance, all lose.
        """
        weight, reach = AGREEMENT_SURPRISE / 2, 2 * self._stages.reach
        gains = weight * np.maximum(agreement - SUPPORT_FROM, 0)
        shared = np.zeros_like(gains)
        for slot in np.flatnonzero(gains > OWN_SUPPORT):
            near = shared[slice(*np.searchsorted(frames, [frames[slot] - reach, frames[slot] + reach + 1]))]
            np.maximum(near, gains[slot] - OWN_SUPPORT, out=near)
        return (
            np.minimum(gains, OWN_SUPPORT) + shared - np.clip(weight * (1 - agreement.max()), 0, MOST_DOUBT)
        )

    def _novelty(self, background: Array) -> float:
        """0 for a blank query, or one that is similar to just the same frames as the one before."""
        shared = min(len(background), len(self._previous))
        pair, self._previous = np.array([background[:shared], self._previous[:shared]]), background
        if shared < 2:
            return 1.0
        now, before = unit(pair - pair.mean(axis=1, keepdims=True))
        return float(np.sqrt(max(now @ now - now @ before, 0)).clip(0, 1))
