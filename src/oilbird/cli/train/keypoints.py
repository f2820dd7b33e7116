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
    """Keypoints of a spinning radar, which register loops between distant views.

    Parameters
    ----------
    recordings
        Drives from one sensor.
    unsupervised
        Use no poses, but expectation-maximization.
    """
    train_and_print(
        "keypoints", recordings, training, reading, reference=reference, unsupervised=unsupervised
    )
