"""Find out from the data alone what kind of problem it is, and choose the stages to suit."""

from dataclasses import dataclass

import numpy as np

from oilbird.geometry import Array
from oilbird.places import conditions
from oilbird.places.database import Database
from oilbird.places.pca import Pca
from oilbird.places.stages import Stages
from oilbird.places.standardize import means
from oilbird.places.vectors import spread, unit

PROBES, COMPARED = 1000, 3000
FAR_FRAMES = 10
ORDERED_SHARE, ORDERED_IF_EXPECTED = 0.68, 0.58  # a collection that is sorted by subject reaches 0.64
LONGEST_REACH, SAME_PLACE = 32, 0.7
STILL, UNCHANGED, STOP_FRAMES = 0.7, 0.03, 4
LOOP, ALIAS, DUPLICATE = 0.3, 0.5, 0.9  # the least similarity of such a twin
MANY_FRAMES, SHORT_WIDTH, HUGE_FRAMES = 10_000, 512, 100_000
NARROW = 0.4


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """Of one set of frames. Shares are from 0 to 1."""

    frames: int
    continuity: float
    """The share of frames that are more like the next one than like one ten further on; 0.5 by chance."""
    ordered: bool
    reach: int
    stopped: float
    looped: float
    """Frames with a twin far away in the set, whose neighbours are alike too."""
    aliased: float
    """Frames with such a twin, whose neighbours are not. Without order, all that have a twin."""
    blank: float
    variety: float
    """The mean squared distance of the descriptors from their mean."""
    conditions: Array
    """A number for each frame."""

    @property
    def condition_count(self) -> int:
        return int(self.conditions.max()) + 1

    def summary(self) -> dict[str, float]:
        return vars(self) | {"conditions": self.condition_count}


def diagnose(frames: Database, use_order: bool = True, expect_order: bool = False) -> Diagnosis:
    """Queries to a database that is a sequence are expected to be one, and need less proof of it."""
    count, vectors = len(frames), frames.vectors
    filled = np.any(vectors, axis=1)
    mean = means(vectors, np.zeros(count, np.int64))[0]

    def centred(rows: Array) -> Array:
        return unit(unit(vectors[rows.clip(0, count - 1)]) - mean)

    far = min(FAR_FRAMES, count // 2)
    probes = np.flatnonzero(filled[: count - far])
    probes = probes[spread(len(probes), PROBES)]
    own = centred(probes)
    near, distant = (np.vecdot(own, centred(probes + lag)) for lag in (1, far))
    moving = (near < STILL) | (abs(near - distant) > UNCHANGED)
    continuity = float(np.mean(near[moving] > distant[moving])) if moving.any() else 0.5
    beyond_chance = 0.5 + 1.5 / max(int(moving.sum()), 1) ** 0.5  # three standard deviations
    ordered = continuity > max(ORDERED_IF_EXPECTED if expect_order else ORDERED_SHARE, beyond_chance)

    reach, stopped, looped, aliased = 1, 0.0, 0.0, 0.0
    if ordered:
        same_place = SAME_PLACE * np.median(near[moving])
        while reach < LONGEST_REACH:
            if np.median(np.vecdot(own, centred(probes + reach + 1))[moving]) < same_place:
                break
            reach += 1
        later = np.vecdot(own, centred(probes + STOP_FRAMES))
        stopped = float(np.mean((near > STILL) & (later > near - UNCHANGED)))
    if moving.any():
        others = spread(count, COMPARED)
        similarities = own[moving] @ centred(others).T
        similarities[abs(probes[moving, None] - others) <= (FAR_FRAMES * reach if ordered else 0)] = -1
        twins, alike = others[similarities.argmax(axis=1)], similarities.max(axis=1)
        adjacent = float(np.median(near[moving]))
        in_step = _in_step(probes[moving], twins, 3 * reach + count // len(others)) & ordered
        looped = float(np.mean(in_step & (alike > max(0.5 * adjacent, LOOP))))
        aliased = float(np.mean(~in_step & (alike > (max(adjacent, ALIAS) if ordered else DUPLICATE))))

    labels = _conditions(frames, mean, filled, ordered and use_order)
    blank, variety = float(1 - filled.mean()), float(filled.mean() - mean @ mean)
    return Diagnosis(count, continuity, ordered, reach, stopped, looped, aliased, blank, variety, labels)


def choose_stages(
    database: Database, known: Diagnosis, asked: Diagnosis | None, single_frame: bool = False
) -> tuple[Stages, dict[str, str]]:
    """The stages for a database and its queries, or for one set against its past, and the reason for each."""
    ordered = known.ordered and (asked or known).ordered and not single_frame
    long = len(database) > MANY_FRAMES and database.vectors.shape[1] > SHORT_WIDTH
    choices = {
        "standardize": _standardization(database, known, asked, ordered),
        "pca": (SHORT_WIDTH, "The database is large and its descriptors are long.")
        if long
        else (0, "The descriptors are small enough to compare whole."),
        "search": ("approximate", f"The database has over {HUGE_FRAMES:,} frames.")
        if len(database) > HUGE_FRAMES
        else ("exact", "The database is small enough to compare every pair."),
        "rerank": (True, "The descriptor has local features to check a match with.")
        if database.descriptor.candidates
        else (False, "The descriptor has no local features."),
        "sequence": ("filter", "Neighbouring frames look alike, so this is a sequence.")
        if ordered
        else ("none", "Single frames were asked for." if single_frame else "The frames are not a sequence."),
    }
    values: dict = {name: value for name, (value, _) in choices.items()}
    return Stages(**values, reach=known.reach if ordered else 1), {
        name: why for name, (_, why) in choices.items()
    }


def _standardization(
    database: Database, known: Diagnosis, asked: Diagnosis | None, ordered: bool
) -> tuple[str, str]:
    if database.extracts and not len(database.extracts[0].look):
        return "none", "Light and weather do not shift a radar's descriptors."
    if asked and asked.variety < NARROW * known.variety:
        return "database", "The queries are so alike that their own mean would remove the place."
    if asked and ordered:
        return (
            "online",
            "Each query loses the mean of those before it, so that no answer depends on a later frame.",
        )
    if (asked or known).condition_count > 1:
        return "condition", f"The frames fall into {(asked or known).condition_count} conditions."
    return "set", "No change of condition was found within the frames to be matched."


def _in_step(probes: Array, twins: Array, slack: int) -> Array:
    """Whether a probe's twin lies close to those of the probes on both sides."""
    close = abs(np.diff(twins)) <= 2 * np.diff(probes) + slack
    return np.append(close, False) & np.append(False, close)


def _conditions(frames: Database, mean: Array, filled: Array, in_time: bool) -> Array:
    labels = np.zeros(len(frames), np.int64)
    if frames.extracts:
        looks = np.array([extract.look for extract in frames.extracts])
    elif filled.sum() < 2 * conditions.MIN_FRAMES or len(frames) > HUGE_FRAMES:
        return labels
    else:  # main axes also change with the scenery, and smoothly, so a cut in time would prove nothing
        centred, in_time = unit(frames.vectors) - mean, False
        looks = Pca.fit(centred, 4).project(centred)
    if looks.shape[1] > 1:
        labels[filled] = conditions.detect(looks[filled], in_time)
    return labels
