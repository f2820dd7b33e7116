"""Find the descriptors most like a query."""

import numpy as np

from oilbird.geometry import Array
from oilbird.places.vectors import largest

SHORTLIST = 2000


class Index:
    """Search by dot product, over descriptors that can be added one at a time.

    It is exact unless `approximate`, which scores only a shortlist found from 48 bytes a descriptor.
    That suits descriptors whose mean has been removed. It needs no training, so no `add` ever waits for any.
    """

    def __init__(self, approximate: bool = False) -> None:
        self._approximate = approximate
        self._sketches = np.empty((0, 0), np.uint64)
        self._rows = np.empty((0, 0), np.float32)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    @property
    def descriptors(self) -> Array:
        return self._rows[: self._count]

    def add(self, descriptors: Array) -> None:
        descriptors = np.atleast_2d(descriptors)
        self._rows = _appended(self._rows, self._count, descriptors)
        if self._approximate:
            from oilbird.places.sketch import sketch

            self._sketches = _appended(self._sketches, self._count, sketch(descriptors))
        self._count += len(descriptors)

    def search(self, query: Array, most: int, among: Array | None = None) -> tuple[Array, Array]:
        """Row numbers and similarities, best first. `among` lists the only rows to consider."""
        if self._approximate and len(self if among is None else among) > SHORTLIST + most:
            from oilbird.places.sketch import shortlist

            sketches = self._sketches[: self._count] if among is None else self._sketches[among]
            near = shortlist(sketches, query, SHORTLIST + most)
            among = near if among is None else among[near]
        rows = self.descriptors if among is None else self.descriptors[among]
        similarities = rows @ query.astype(np.float32) if len(rows) else np.empty(0, np.float32)
        best = largest(similarities, most)
        return best if among is None else among[best], similarities[best]


def _appended(store: Array, used: int, rows: Array) -> Array:
    if used + len(rows) > len(store):
        store, old = np.empty((max(used + len(rows), 2 * len(store)), rows.shape[1]), store.dtype), store
        if used:
            store[:used] = old[:used]
    if len(rows):
        store[used : used + len(rows)] = rows
    return store
