"""The pipeline: standardize, shorten, search, and hand each query's similarities to the judge."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array
from oilbird.places.database import Database
from oilbird.places.descriptors import Descriptor
from oilbird.places.index import Index
from oilbird.places.judge import NO_MATCH, Judge, Match
from oilbird.places.pca import SAMPLE, Pca
from oilbird.places.stages import Stages
from oilbird.places.standardize import RunningMean, means
from oilbird.places.vectors import spread, unit

BLOCK = 256
RETRIEVED, BACKGROUND = 100, 1000  # frames that an approximate search scores: the best, and a fixed sample
RECENT_FRAMES, STILL_IN_VIEW = 10, 0.3
FEWEST_TO_STANDARDIZE = 10


class Matcher:
    """Matches queries to a database. It remembers the queries so far, so use a new one for each drive."""

    def __init__(self, database: Database, stages: Stages, conditions: Array | None = None) -> None:
        """`conditions` numbers each frame's condition. Each then loses its own mean."""
        if stages.sequence == "seqslam" and stages.search == "approximate":
            raise InputError("SeqSLAM needs every similarity; use exact search, or the sequence filter")
        self._database, self._stages, self._judge = database, stages, Judge(stages, database.descriptor)
        self._centres = stages.standardize != "none" and len(database) >= FEWEST_TO_STANDARDIZE
        alike = np.zeros(len(database), np.int64)
        conditions = alike if conditions is None else conditions
        self._mean = means(database.vectors, alike)[0] * self._centres
        self._running_mean = RunningMean(self._mean)
        own_means = means(database.vectors, conditions) * self._centres

        def centred(rows: Array | slice) -> Array:
            vectors = unit(database.vectors[rows])
            return unit(vectors - own_means[conditions[rows]] * _filled(vectors))

        self._pca = Pca.fit(centred(spread(len(database), SAMPLE)), stages.pca) if stages.pca else None
        self._index = Index(approximate=stages.search == "approximate")
        for start in range(0, len(database), BLOCK):
            self._index.add(self._shortened(centred(slice(start, start + BLOCK))))
        self._background = spread(len(database), BACKGROUND)
        self._features = lru_cache(maxsize=64)(lambda frame: database.extracts[frame].features())

    def add(self, frame: Any) -> Match:
        """Match one live frame."""
        return next(self.match(Database.from_frames([frame], self._database.descriptor)))

    def match(self, queries: Database, conditions: Array | None = None) -> Iterator[Match]:
        self._database.check_comparable(queries)
        if conditions is None or self._stages.standardize != "condition":
            conditions = np.zeros(len(queries), np.int64)
        method = self._stages.standardize if self._centres else "none"
        if method in ("set", "condition"):
            own_means = means(queries.vectors, conditions, prior=self._mean)
        for start in range(0, len(queries), BLOCK):
            block = unit(queries.vectors[start : start + BLOCK])
            filled = _filled(block)
            if method == "online":
                block = np.array([self._running_mean.standardize(vector) for vector in block])
            elif method in ("set", "condition"):
                block -= own_means[conditions[start : start + BLOCK]]
            else:
                block -= self._mean
            yield from self._match_block(
                queries, start, self._shortened(block * filled), [len(self._index)] * len(block)
            )

    def match_past(self) -> Iterator[Match]:
        """Match each frame of the database to those before it, except the ones that are still in view."""
        vectors = self._index.descriptors
        sample = vectors[spread(len(vectors), 200)]
        typical = float(np.median(sample @ sample.T))
        adjacent = float(np.median(np.vecdot(vectors[1:], vectors[:-1]))) if len(vectors) > 1 else typical
        in_view = typical + STILL_IN_VIEW * max(adjacent - typical, 0.3 * (1 - typical))
        for start in range(0, len(vectors), BLOCK):
            block = vectors[start : start + BLOCK]
            sizes = [_out_of_view(vectors, start + k, in_view) for k in range(len(block))]
            yield from self._match_block(self._database, start, block, sizes)

    def _shortened(self, centred: Array) -> Array:
        return unit(self._pca.project(centred) if self._pca else centred)

    def _match_block(self, queries: Database, start: int, block: Array, sizes: list[int]) -> Iterator[Match]:
        """Each query is matched to as many of the database's first frames as `sizes` says."""
        exact, vectors = self._stages.search == "exact", self._index.descriptors
        rows = block @ (vectors[: max(sizes)] if exact else vectors[self._background]).T
        for number, (query, row, size) in enumerate(zip(block, rows, sizes, strict=True), start):
            expected = self._judge.expect(size)
            if not size:
                yield NO_MATCH
                continue
            if exact:
                frames, similarities, background = np.arange(size), row[:size], row[:size]
            else:
                among = None if size == len(vectors) else np.arange(size)
                frames = np.union1d(self._index.search(query, RETRIEVED, among)[0], expected)
                similarities, background = vectors[frames] @ query, row[self._background < size]
            blank = not queries.vectors[number].any()
            match = self._judge.decide(
                frames, similarities, background, None if blank else self._verifier(queries, number)
            )
            yield match._replace(accepted=False) if blank else match

    def _verifier(self, queries: Database, number: int) -> Callable[[int], float] | None:
        descriptor = self._database.descriptor
        if not (self._stages.rerank and descriptor.candidates):
            return None
        features = queries.extracts[number].features()
        return lambda frame: descriptor.verify(features, self._features(frame))


def match_matrix(similarities: Array, stages: Stages, online: bool = False) -> Iterator[Match]:
    """Judge similarities made elsewhere, one row a query. If `online`, each row sees only its past."""
    judge = Judge(stages, Descriptor())
    for number, whole in enumerate(similarities):
        row = np.asarray(whole[: max(number - RECENT_FRAMES, 0)] if online else whole, np.float32)
        judge.expect(len(row))
        yield judge.decide(np.arange(len(row)), row, row) if len(row) else NO_MATCH


def _filled(vectors: Array) -> Array:
    """A blank frame stays zero through every stage, or it would resemble whatever is unlike the mean."""
    return np.any(vectors, axis=1, keepdims=True)


def _out_of_view(vectors: Array, frame: int, in_view: float) -> int:
    """How many frames came before this visit to the place, however long it has lasted."""
    for stop in range(frame - RECENT_FRAMES, 0, -32):
        start = max(stop - 32, 0)
        if len(unlike := np.flatnonzero(vectors[start:stop] @ vectors[frame] < in_view)):
            return start + int(unlike[-1]) + 1
    return 0
