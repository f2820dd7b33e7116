"""Find the descriptors most like a query."""

import numpy as np

from oilbird.geometry import Array


class Index:
    """Exact search by dot product, over descriptors that can be added one at a time."""

    def __init__(self) -> None:
        self._rows = np.empty((0, 0), np.float32)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def descriptors(self) -> Array:
        return self._rows[: self._count]

    def add(self, descriptors: Array) -> None:
        descriptors = np.atleast_2d(descriptors)
        count = self._count + len(descriptors)
        if count > len(self._rows):
            grown = np.empty((max(count, 2 * len(self._rows)), descriptors.shape[1]), np.float32)
            if self._count:
                grown[: self._count] = self.descriptors
            self._rows = grown
        self._rows[self._count : count], self._count = descriptors, count

    def search(self, query: Array, most: int, among: Array | None = None) -> tuple[Array, Array]:
        """Row numbers and similarities, best first. `among` lists the only rows to consider."""
        rows = self.descriptors if among is None else self.descriptors[among]
        similarities = rows @ query.astype(np.float32) if len(rows) else np.empty(0, np.float32)
        best = np.argpartition(similarities, -most)[-most:] if len(rows) > most else np.arange(len(rows))
        best = best[np.argsort(-similarities[best], kind="stable")]
        return best if among is None else among[best], similarities[best]
