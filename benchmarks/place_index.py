"""Search a million descriptors, exactly and approximately.

    python benchmarks/place_index.py LARGER

The descriptors are shifted and mirrored windows of Nordland's summer thumbnails, cut to 256 values by PCA.
Each query is the middle of a winter thumbnail, and is right if it finds its own frame, give or take one.
"""

import common  # noqa: F401

# isort: split
import resource
import sys
from pathlib import Path
from time import process_time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oilbird.formats.frames import open_frames
from oilbird.places import Index, Pca, gradients
from oilbird.places.vectors import spread, unit

COUNT, QUERIES, WINDOWS = 1_000_000, 500, 280


def windows(image):
    edges = gradients.edges(image, (64, 32), directions=4, patch=3.0, blur=1.0)
    return sliding_window_view(edges, (24, 48), (0, 1))[..., ::2, ::2].reshape(9 * 17, -1)


summer, winter = (
    list(open_frames(Path(sys.argv[1], "nordland_64x32", name))) for name in ("summer", "winter")
)
asked = spread(len(winter), QUERIES)
middles, queries = (
    unit(np.array([windows(image)[9 * 17 // 2].copy() for image in images]))
    for images in (summer, [winter[k] for k in asked])
)
pca, mean = Pca.fit(middles, 256), middles.mean(axis=0)
queries = unit(pca.project(queries - queries.mean(axis=0)))

index, adding_s = Index(approximate=True), 0.0
for image in summer:
    both = np.vstack([windows(image), windows(image[:, ::-1])])[: min(WINDOWS, COUNT - len(index))]
    descriptors = unit(pca.project(unit(both) - mean))
    adding_s -= process_time()
    index.add(descriptors)
    adding_s += process_time()
print(f"{len(index):,} descriptors added in {adding_s:.1f} s")

index.search(queries[0], 1)
start = process_time()
approximate = np.array([index.search(query, 10)[0][0] for query in queries])
approximate_ms = 1e3 * (process_time() - start) / QUERIES
peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
start = process_time()
exact = np.array([(index.descriptors @ query).argmax() for query in queries])
exact_ms = 1e3 * (process_time() - start) / QUERIES

for name, found, ms in (("exact", exact, exact_ms), ("approximate", approximate, approximate_ms)):
    print(f"{name}: {ms:.1f} ms, recall@1 {np.mean(abs(found // WINDOWS - asked) <= 1):.1%}")
print(f"the same best row for {np.mean(exact == approximate):.1%} of queries; peak memory {peak_gb:.2f} GB")
