"""The descriptors, behind one interface. Each extracts a frame's features and pools them into a vector."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oilbird.geometry import Array
from oilbird.places import gradients, rerank
from oilbird.places.vectors import unit
from oilbird.places.vlad import Vocabulary
from oilbird.protocols import PlaceDescriber, Registrar, Submap

SAME_PLACE_M = 15.0


class Descriptor:
    """As it stands, it takes vectors that were made elsewhere."""

    name = "given"
    """Descriptors of different names cannot be compared."""
    vocabulary: Vocabulary | None = None
    candidates = 0
    """How many of the best matches `verify` should check; 0 where it cannot."""
    decoys = 0
    """How many poor matches it should check too, to learn what chance gives among these frames."""
    chance = 1.0
    """What `verify` seldom exceeds for a different place."""

    def extract(self, frame: Any) -> Array:
        """The costly step, whose result can be cached."""
        return np.asarray(frame, np.float32)

    def learn(self, features: Sequence[Array], seed: int) -> None:
        """Adapt to a sample of the first database."""

    def pool(self, features: Array) -> Array:
        return features

    def verify(self, query: Array, candidate: Array) -> float:
        """How well two frames' features agree in detail; 0 for not at all."""
        raise NotImplementedError


class Thumbnail(Descriptor):
    name = "thumbnail-1"

    def extract(self, frame: Array) -> Array:
        return gradients.thumbnail(frame).astype(np.float16)


class GridVlad(Descriptor):
    """VLAD over any function from an image to (rows, columns, width) features."""

    candidates, decoys = 10, 3

    def __init__(self, name: str, grid: Callable[[Array], Array], chance: float) -> None:
        self.name, self._grid, self.chance = name, grid, chance

    @classmethod
    def hand_made(cls) -> "GridVlad":
        return cls("vlad-1", gradients.gradient_grid, chance=0.05)

    @classmethod
    def dinov2(cls, network: Any) -> "GridVlad":
        """`network` is an `oilbird.models.dinov2.Dinov2`."""
        return cls(network.name, network, chance=0.1)

    def extract(self, frame: Array) -> Array:
        grid = self._grid(frame)
        return np.rint(127 * grid / (abs(grid).max(axis=-1, keepdims=True) + 1e-9)).astype(np.int8)

    def learn(self, features: Sequence[Array], seed: int) -> None:
        if self.vocabulary is None:
            self.vocabulary = Vocabulary.learn(np.vstack([_listed(grid) for grid in features]), seed=seed)

    def pool(self, features: Array) -> Array:
        assert self.vocabulary, "learn comes first"
        return self.vocabulary.describe(_listed(features))

    def verify(self, query: Array, candidate: Array) -> float:
        return rerank.agreement(unit(query), unit(candidate))


class RadarView(Descriptor):
    """A front end's own describer and registrar, applied to the submaps from its `view`."""

    candidates, chance = 3, 0.05

    def __init__(self, describer: PlaceDescriber, registrar: Registrar) -> None:
        self.name, self._describer, self._registrar = describer.name, describer, registrar

    def extract(self, frame: Submap) -> Array:
        return np.column_stack([frame.points, frame.weights]).astype(np.float32)

    def pool(self, features: Array) -> Array:
        return self._describer.describe(_submap(features))

    def verify(self, query: Array, candidate: Array) -> float:
        if not (len(query) and len(candidate)):
            return 0.0
        found = self._registrar.prepare(_submap(candidate)).locate(_submap(query))
        if found is None:
            return 0.0
        # A radar sees far enough to register from the next street, which is not the same place.
        return float(found.quality * np.exp(-np.linalg.norm(found.T_target_source[:3, 3]) / SAME_PLACE_M))


def _listed(grid: Array) -> Array:
    return unit(grid).reshape(-1, grid.shape[-1])


def _submap(features: Array) -> Submap:
    return Submap(0, features[:, :3], features[:, 3])
