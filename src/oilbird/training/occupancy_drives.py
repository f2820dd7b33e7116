"""Validation by the job itself: localize on the held-out road, with and without the model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oilbird.formats.prior_maps import Plan
from oilbird.geometry import Array
from oilbird.protocols import FrontEnd
from oilbird.slam.foreign import ForeignMap
from oilbird.slam.front_ends import front_end_for
from oilbird.slam.localizer import Localizer
from oilbird.slam.settings import Settings
from oilbird.training.occupancy import BLIND
from oilbird.training.task import Comparison
from oilbird.training.tracks import Track

HINT_OFFSET = np.array([12.0, -16.0])
HINT_M = float(np.hypot(*HINT_OFFSET))
RIGHT_M = 2.0

Method = tuple[Plan, Callable[[FrontEnd], FrontEnd] | None]
"""A map, and what is done to the front end."""


def localization_errors(track: Track, methods: Sequence[Method], settings: Settings) -> Array:
    """(methods, frames) in metres, by the radar alone. A scan that is not placed counts as HINT_M."""
    rig, near = replace(track.source.rig, imu=None), track.poses[0, :2] + HINT_OFFSET
    localizers = {}
    for number, (plan, change) in enumerate(methods):
        if len(plan.points) and (prior := ForeignMap(plan)).reaches(near):
            front = front_end_for(rig, settings)
            localizers[number] = Localizer(change(front) if change else front, prior, settings, near)
    times = np.array([frame.time_ns for frame in track.frames])
    errors = np.full((len(methods), len(track)), HINT_M)
    period_ns = np.median(np.diff(times))
    for measurement in track.source:
        if not times[0] - period_ns / 2 <= measurement.time_ns <= times[-1] + period_ns / 2:
            continue
        for number, localizer in localizers.items():
            if (estimate := localizer.add(measurement)) and estimate.placed:
                frame = abs(times - estimate.time_ns).argmin()
                if abs(times[frame] - estimate.time_ns) < period_ns / 10:
                    errors[number, frame] = np.hypot(*(estimate.T_world_body[:2, 3] - track.poses[frame, :2]))
    return errors


def compared(errors: Sequence[Array], decisive: bool = True) -> list[Comparison]:
    """Each has a row for the default, the model and the model that ignores its input."""
    joined = np.hstack(errors)
    median, placed = np.median(joined, axis=1).tolist(), (100 * (joined < RIGHT_M).mean(axis=1)).tolist()
    return [
        Comparison(
            f"Median error from a start {HINT_M:g} m off, m ({HINT_M:g} if not placed)",
            median[0],
            median[1],
            decisive=decisive,
            baselines={BLIND: median[2]},
        ),
        Comparison(
            f"Scans placed within {RIGHT_M:g} m, %", placed[0], placed[1], True, False, {BLIND: placed[2]}
        ),
    ]
