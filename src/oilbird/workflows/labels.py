"""The exports with a row for each detection: which points moved, and their flow."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from oilbird.estimate import Estimate
from oilbird.geometry import Array, format_time
from oilbird.odometry.doppler.estimate import PointEstimate
from oilbird.sensors import Measurement, PointScan, Rig


@contextmanager
def point_writer(
    folder: Path, rig: Rig, labels: bool, front: Any
) -> Iterator[Callable[[Measurement, Estimate], None]]:
    """Writes labels.csv if asked, and flow.csv if the front end has a flow model.

    A radar is given by its place in the rig, counted from 0.
    """
    numbers = {name: number for number, name in enumerate(rig.radars)}
    flowing = getattr(front, "flow", None) is not None
    with ExitStack() as stack:

        def table(name: str, columns: str) -> TextIO:
            file = stack.enter_context((folder / name).open("w", encoding="utf-8"))
            file.write(f"time,radar,x,y,z,doppler,{columns}\n")
            return file

        label_file = table("labels.csv", "moving") if labels else None
        flow_file = table("flow.csv", "flow_x,flow_y,flow_z,standing") if flowing else None

        def write(scan: Measurement, estimate: Estimate) -> None:
            if not (isinstance(scan, PointScan) and isinstance(estimate, PointEstimate)):
                return

            def rows(columns: Array, layout: str) -> str:
                start = f"{format_time(estimate.time_ns)},{numbers.get(scan.radar, 0)}"
                values = np.column_stack([scan.points, scan.doppler, columns])
                return f"{start}{',%.3f' * 4}{layout}\n" * len(values) % tuple(values.ravel().tolist())

            if label_file:
                label_file.write(rows(estimate.moving, ",%d"))
            if flow_file:
                flow_file.write(rows(front.flow, ",%.3f" * 4))

        yield write
