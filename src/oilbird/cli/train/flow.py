from pathlib import Path

from oilbird.cli.options import RecordingFlags, Switch
from oilbird.cli.train import Reference, TrainingFlags, train_and_print


def command(
    recordings: list[Path],
    /,
    *,
    training: TrainingFlags,
    reference: Reference = False,
    unsupervised: Switch = False,
    reading: RecordingFlags | None = None,
) -> None:
    """Scene flow and moving points, for radars that give points with Doppler.

    Parameters
    ----------
    recordings
        Drives, or folders of scan pairs in JSON. The model is for the first one's radar; others only help.
    unsupervised
        Learn from the scans alone, with no odometry.
    """
    train_and_print("flow", recordings, training, reading, reference=reference, unsupervised=unsupervised)
