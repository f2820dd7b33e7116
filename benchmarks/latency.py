"""How long one call of `Slam.add` can take, against the sensor's period.

python benchmarks/latency.py [spinning] [points] [cameras]

The cameras need LARGER in the environment: the folder that holds kitti_00 and euroc_mh05.
"""

import os
from pathlib import Path

import common
import numpy as np

import oilbird
from oilbird.simulate import Town, point_drive, town_drive
from oilbird.simulate.camera_drive import CameraDrive
from oilbird.workflows.progress import Stopwatch


def report(name, source):
    """CPU time, without compiling. The period is that of the sensor whose scan was given."""
    slam, stopwatch, calls, times = oilbird.Slam(source.rig), Stopwatch(), [], {}
    for measurement in source:
        loops = len(slam.outline().loops)
        stopwatch.call(slam.add, measurement)
        if not isinstance(measurement, oilbird.ImuSample):
            sensor = type(measurement), getattr(measurement, "radar", None)
            times.setdefault(sensor, []).append(measurement.time_ns)
            calls.append((stopwatch.last_ms, len(slam.outline().loops) > loops, sensor))
    periods = {sensor: np.median(np.diff(stamps)) / 1e6 for sensor, stamps in times.items()}
    ms, looped, period = np.array([(ms, looped, periods[sensor]) for ms, looped, sensor in calls]).T
    print(
        f"{name}: period {period.min():.0f} ms, median {np.median(ms):.1f}, worst {ms.max():.0f} (call "
        f"{ms.argmax()}), worst with a loop {ms[looped > 0].max(initial=0):.0f}; {len(slam.outline().loops)} "
        f"loops, {(ms > period).sum()} of {len(ms)} calls over the period",
        flush=True,
    )


def spinning():
    report("RADIATE", oilbird.open(common.DATA / "radiate_1549"))
    report("Simulated town", town_drive(Town(7), seed=7, length_m=2000))


def points():
    for name in ("radarscenes", "nuscenes_0061", "ti_handheld"):
        report(name, oilbird.open(common.DATA / name))
    for kind in ("car", "4d"):
        report(f"Simulated {kind}", point_drive(kind, Town(7), seed=7, length_m=2000))


def cameras():
    for name in ("kitti_00", "euroc_mh05"):
        report(name, oilbird.open(Path(os.environ["LARGER"], name)))
    report("Simulated camera with radar", CameraDrive(town_drive(Town(7), seed=7, length_m=1100)))


if __name__ == "__main__":
    common.main(spinning, points, cameras)
