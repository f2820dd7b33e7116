"""Made-up routes, as descriptors and as pictures."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from oilbird.places import Database, Descriptor
from oilbird.places.vectors import unit


def route(count, seed=0, width=128):
    """Descriptors that change smoothly from place to place."""
    return unit(gaussian_filter1d(np.random.default_rng(seed).standard_normal((count, width)), 0.8, axis=0))


def seen_again(vectors, noise, seed=1):
    return unit(vectors + noise * unit(np.random.default_rng(seed).standard_normal(vectors.shape)))


def given(vectors):
    return Database(Descriptor(), vectors.astype(np.float32))


def walk(frames, night=False, size=(112, 160)):
    """Views of a long wall of coloured shapes, 60 pixels apart."""
    random, wall = np.random.default_rng(0), np.full((size[0], 7000, 3), 120, np.uint8)
    for _ in range(1500):
        corners = random.integers([7000, size[0]]) + random.integers(-30, 30, (3, 2))
        cv2.fillPoly(wall, [corners], random.integers(256, size=3).tolist())
    views = [wall[:, 60 * frame + 3 * night :][:, : size[1]] for frame in frames]
    return [
        (0.4 * view + random.uniform(0, 12, view.shape)).astype(np.uint8) if night else view for view in views
    ]


def write_images(folder, images, name="frame{}.png"):
    folder.mkdir()
    for number, image in enumerate(images):
        cv2.imwrite(str(folder / name.format(number)), image)
    return folder
