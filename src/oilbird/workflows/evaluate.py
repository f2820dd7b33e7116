"""Score a trajectory file against another, or against a recording's own reference."""

from pathlib import Path
from typing import Literal

from oilbird import metrics
from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats import open_recording
from oilbird.formats.trajectories import read_trajectory
from oilbird.geometry import Trajectory


def evaluate(
    estimate: StrPath, reference: StrPath, *, scale: bool = False, clock_offset: float | Literal["auto"] = 0.0
) -> metrics.Evaluation:
    if Path(estimate).is_dir():
        raise InputError(f"{estimate}: this is a folder; name the trajectory in it, such as poses_tum.txt")
    trajectories = read_trajectory(estimate), _read_reference(reference)
    try:
        return metrics.evaluate(*trajectories, scale=scale, clock_offset=clock_offset)
    except InputError as error:
        raise InputError(f"{estimate} against {reference}: {error}") from None


def _read_reference(path: StrPath) -> Trajectory:
    if not Path(path).is_dir():
        return read_trajectory(path)
    reference = open_recording(path).reference()
    if reference is None:
        raise InputError(f"{path}: this recording has no reference; name a trajectory file instead")
    return reference
