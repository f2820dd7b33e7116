from pathlib import Path

from oilbird.cli.options import RecordingFlags
from oilbird.cli.train import Reference, TrainingFlags, train_and_print


def command(
    recordings: list[Path],
    /,
    *,
    training: TrainingFlags,
    reference: Reference = False,
    reading: RecordingFlags | None = None,
) -> None:
    """Weights for a spinning radar's returns, for odometry and localization.

    Parameters
    ----------
    recordings
        Drives from one sensor.
    """
    train_and_print("mask", recordings, training, reading, reference=reference)
