"""The export of which points moved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from oilbird.estimate import Estimate
from oilbird.geometry import format_time
from oilbird.odometry.doppler.estimate import PointEstimate
from oilbird.sensors import Measurement, PointScan, Rig


@contextmanager
def label_writer(path: Path, rig: Rig) -> Iterator[Callable[[Measurement, Estimate], None]]:
    """A radar is given by its place in the rig, counted from 0."""
    numbers = {name: number for number, name in enumerate(rig.radars)}
    with path.open("w", encoding="utf-8") as file:

        def write(scan: Measurement, estimate: Estimate) -> None:
            if isinstance(scan, PointScan) and isinstance(estimate, PointEstimate):
                row = f"{format_time(estimate.time_ns)},{numbers.get(scan.radar, 0)},%.3f,%.3f,%.3f,%.3f,%d\n"
                values = np.column_stack([scan.points, scan.doppler, estimate.moving])
                file.write(row * len(values) % tuple(values.ravel().tolist()))

        file.write("time,radar,x,y,z,doppler,moving\n")
        yield write
