from pathlib import Path
from typing import Literal

from oilbird.cli.options import RecordingFlags
from oilbird.cli.train import Reference, TrainingFlags, train_and_print


def command(
    recordings: list[Path],
    /,
    *,
    training: TrainingFlags,
    reference: Reference = False,
    loss: Literal["contrastive", "triplet"] = "contrastive",
    lidar: Path | None = None,
    reading: RecordingFlags | None = None,
) -> None:
    """A descriptor of places, for any radar.

    Parameters
    ----------
    recordings
        Drives from one sensor.
    loss
        What draws views of one place together.
    lidar
        A lidar map in the reference's frame, to learn radar against lidar too.
    """
    train_and_print("places", recordings, training, reading, reference=reference, loss=loss, lidar=lidar)
