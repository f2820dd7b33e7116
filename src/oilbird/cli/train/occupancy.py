from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from oilbird.cli.options import RecordingFlags, Switch
from oilbird.cli.train import TrainingFlags, train_and_print

Teachers = Annotated[list[Path] | None, Parameter(negative="")]


def command(
    recordings: list[Path],
    /,
    *,
    training: TrainingFlags,
    lidar: Teachers = None,
    overhead: Teachers = None,
    reference: Switch = False,
    max_range: float | None = None,
    fov: float | None = None,
    keep_static: Switch = False,
    adversarial: Switch = False,
    reading: RecordingFlags | None = None,
) -> None:
    """Lidar-like occupancy from radar or from an overhead image, for localize and detect.

    Parameters
    ----------
    recordings
        A spinning radar's drives, folders of range-azimuth images, or raw captures.
    lidar
        For drives, a lidar map. For images or captures, a folder of the lidar's range-azimuth images.
        Repeat it to give each recording its own.
    overhead
        An aerial image of the drives, with its world file. Repeat it to give each drive its own.
    reference
        Take poses from each drive's reference, which must be in the frame of the map or image.
    max_range
        Metres from the top of a range-azimuth image to its bottom.
    fov
        Degrees across a range-azimuth image. The default is 180.
    keep_static
        For a capture without a lidar: also learn what does not move.
    adversarial
        Add a critic's loss, as in a conditional GAN.
    """
    train_and_print(
        "occupancy",
        recordings,
        training,
        reading,
        lidar=lidar,
        overhead=overhead,
        reference=reference,
        max_range=max_range,
        fov=fov,
        keep_static=keep_static,
        adversarial=adversarial,
    )
