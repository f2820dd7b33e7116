"""Described frames: a database, or the queries to one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oilbird.errors import InputError
from oilbird.geometry import Array
from oilbird.places import conditions
from oilbird.places.descriptors import Descriptor
from oilbird.places.vectors import spread, unit

LEARNING_FRAMES = 200


class Extract(NamedTuple):
    """What is kept of one frame."""

    features: Callable[[], Array]
    """A function, so that they can stay on disk."""
    look: Array
    """An image's light and colour. Empty for other sensors."""

    @classmethod
    def of(cls, frame: Any, descriptor: Descriptor) -> "Extract":
        features = descriptor.extract(frame)
        is_image = isinstance(frame, np.ndarray) and frame.ndim > 1
        return cls(lambda: features, conditions.look(frame) if is_image else np.empty(0, np.float32))


@dataclass(frozen=True, eq=False)
class Database:
    descriptor: Descriptor
    vectors: Array
    """(frames, width), before any stage. Only their direction counts, and a blank frame's is zero."""
    extracts: list[Extract] = field(default_factory=list)
    """Empty for vectors that were made elsewhere."""

    @classmethod
    def from_frames(cls, frames: Iterable[Any], descriptor: Descriptor, seed: int = 0) -> "Database":
        """Images are uint8, grey or blue first. The first database of a descriptor fixes its vocabulary."""
        return cls.from_extracts([Extract.of(frame, descriptor) for frame in frames], descriptor, seed)

    @classmethod
    def from_extracts(cls, extracts: Sequence[Extract], descriptor: Descriptor, seed: int = 0) -> "Database":
        if not extracts:
            raise InputError("a database needs at least one frame")
        descriptor.learn([extracts[k].features() for k in spread(len(extracts), LEARNING_FRAMES)], seed)
        vectors = np.zeros((len(extracts), len(descriptor.pool(extracts[0].features()))), np.float32)
        for vector, (features, look) in zip(vectors, extracts, strict=True):
            if not (len(look) and conditions.is_blank(look)):
                vector[:] = unit(descriptor.pool(features()))
        return cls(descriptor, vectors, list(extracts))

    def __len__(self) -> int:
        return len(self.vectors)

    def __add__(self, other: "Database") -> "Database":
        self.check_comparable(other)
        return Database(
            self.descriptor, np.vstack([self.vectors, other.vectors]), self.extracts + other.extracts
        )

    def __getitem__(self, frames: Array | slice) -> "Database":
        extracts = [self.extracts[k] for k in np.arange(len(self))[frames]] if self.extracts else []
        return Database(self.descriptor, self.vectors[frames], extracts)

    def check_comparable(self, other: "Database") -> None:
        kinds = [f"{one.descriptor.name} of {one.vectors.shape[1]} values" for one in (self, other)]
        if kinds[0] != kinds[1] or self.descriptor.vocabulary is not other.descriptor.vocabulary:
            raise InputError(
                f"descriptors {kinds[0]} and {kinds[1]} cannot be compared; make both with one descriptor"
            )
