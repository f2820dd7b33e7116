"""What a radar sees: small reflecting patches, one to a row, and the shapes that are made of them."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array, se2

X, Y = 0, 1
NORMAL_X, NORMAL_Y = 2, 3  # unit for a flat patch, zero for a round one
ONE_SIDED = 4  # 1 where the patch cannot be seen from behind
WIDTH = 5  # metres
STRENGTH = 6  # echo power over the receiver's noise, at the range where the radar is most sensitive
LOSS = 7  # dB lost by a ray that crosses the patch and comes back
PHASE = 8  # where in its cycle over aspect the echo is; 0 for a patch that does not twinkle
VELOCITY_X, VELOCITY_Y = 9, 10
COLUMNS = 11

SPACING_M = 0.3
NOTHING = np.zeros((0, COLUMNS))


@dataclass(frozen=True)
class Material:
    strength_db: float
    spread_db: float
    """How much the strength differs from patch to patch: the speckle that stays with the world."""
    loss_db: float


MASONRY = Material(35, 7, 24)
FENCE = Material(29, 5, 4)
KERB = Material(15, 4, 0)
FOLIAGE = Material(28, 5, 1.8)
GROUND = Material(15, 6, 0)
POLE = Material(48, 5, 4)
BODYWORK = Material(37, 7, 7)  # the radar is on the roof, so part of the beam passes over a car
LORRY = Material(41, 7, 25)
LINING = Material(35, 0, 60)


def patches(positions: Array, material: Material, rng: np.random.Generator) -> Array:
    """Round scatterers at (N, 2) positions."""
    rows = np.zeros((len(positions), COLUMNS))
    rows[:, X : Y + 1] = positions
    rows[:, WIDTH] = SPACING_M
    rows[:, STRENGTH] = 10 ** (rng.normal(material.strength_db, material.spread_db, len(rows)) / 10)
    rows[:, LOSS] = material.loss_db
    if material.spread_db:
        rows[:, PHASE] = rng.uniform(1, 1 + 2 * np.pi, len(rows))
    return rows


def wall(start: Array, end: Array, material: Material, rng: np.random.Generator) -> Array:
    """A flat surface whose normal points to the right of the way from `start` to `end`."""
    length = float(np.linalg.norm(end - start))
    count = max(round(length / SPACING_M), 1)
    rows = patches(start + np.outer((np.arange(count) + 0.5) / count, end - start), material, rng)
    rows[:, NORMAL_X : NORMAL_Y + 1] = se2.rotate(-np.pi / 2, (end - start) / length)
    rows[:, WIDTH] = length / count
    return rows


def solid(outline: Array, material: Material, rng: np.random.Generator) -> Array:
    """The outside of a counter-clockwise polygon."""
    ends = np.roll(outline, -1, axis=0)
    rows = np.vstack([wall(start, end, material, rng) for start, end in zip(outline, ends, strict=True)])
    rows[:, ONE_SIDED] = 1
    return rows


def tree(centre: Array, radius_m: float, rng: np.random.Generator) -> Array:
    count = round(9 * radius_m**2) + 1
    leaves = rng.normal(0, radius_m / 2, (count, 2))
    return patches(centre + leaves, FOLIAGE, rng)


def rectangle(length_m: float, width_m: float) -> Array:
    """Counter-clockwise corners around the origin."""
    return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [length_m / 2, width_m / 2]


def car(rng: np.random.Generator) -> Array:
    return solid(rectangle(rng.uniform(3.8, 5.0), 1.8), BODYWORK, rng)


def lorry(rng: np.random.Generator) -> Array:
    return solid(rectangle(rng.uniform(7.0, 12.0), 2.5), LORRY, rng)


def placed(rows: Array, pose: Array) -> Array:
    """Scatterers given in the frame of `pose`, in the frame that `pose` is given in."""
    moved = rows.copy()
    moved[:, X : Y + 1] = se2.transform(pose, rows[:, X : Y + 1])
    moved[:, NORMAL_X : NORMAL_Y + 1] = se2.rotate(pose[2], rows[:, NORMAL_X : NORMAL_Y + 1])
    return moved
