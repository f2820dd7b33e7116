"""Map a simulated town in fog, then find a second drive in that map."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from oilbird.files import StrPath
from oilbird.formats import Recording
from oilbird.geometry import Trajectory
from oilbird.sensors import Measurement
from oilbird.simulate import Conditions, Drive, RadarModel, town_drive
from oilbird.workflows.drive import Result
from oilbird.workflows.localize import localize
from oilbird.workflows.results import ResultFolder
from oilbird.workflows.run import run

RADAR = RadarModel(bins=2100)  # no further than the odometry looks
SECOND_DRIVE = "second_drive"


class SimulatedRecording(Recording):
    """A drive that streams from the simulator, with no files."""

    def __init__(self, drive: Drive, name: str) -> None:
        self.path, self.format, self.rig = Path(name), "simulated", drive.rig
        self.notes = ["This drive is simulated, and so are its figures."]
        self.scan_times_ns = np.asarray(drive.reference().times_ns)
        self._drive = drive

    def stream(self, threads: int = 1) -> Iterator[Measurement]:
        return iter(self._drive)

    def reference(self) -> Trajectory:
        return self._drive.reference()


def demo(output: StrPath | None = None, progress: bool = False) -> tuple[Result, Result]:
    folder = ResultFolder(output, "demo")
    first = town_drive(conditions=Conditions(weather=0.4, radar=RADAR))
    second = town_drive(
        seed=1, route="reverse", length_m=300, start_speed=8, conditions=Conditions(0.8, 2.0, RADAR)
    )
    mapped = run(SimulatedRecording(first, "foggy town"), folder.draft, progress=progress)
    found = localize(
        SimulatedRecording(second, "second drive"),
        folder.draft / "map",
        folder.draft / SECOND_DRIVE,
        progress=progress,
    )
    folder.publish()
    return replace(mapped, folder=folder.path), replace(found, folder=folder.path / SECOND_DRIVE)
