from pathlib import Path
from typing import Literal

from oilbird.cli.options import RecordingFlags
from oilbird.cli.train import TrainingFlags, train_and_print


def command(
    recordings: list[Path],
    /,
    *,
    training: TrainingFlags,
    preset: Literal["cpu", "paper"] = "cpu",
    categories: int = 256,
    camera: Path | None = None,
    reading: RecordingFlags | None = None,
) -> None:
    """Camera views from radar, for `oilbird imagine`.

    Parameters
    ----------
    recordings
        Raw samples or polar scans with a camera, or folders that hold radar/ and camera/ images.
    preset
        cpu makes 64 x 64 pictures. paper makes 256 x 256, and needs a GPU.
    categories
        How many values a token can take.
    camera
        The camera's folder of images, or its video, if the recording does not hold it.
    """
    train_and_print(
        "imagine", recordings, training, reading, preset=preset, categories=categories, camera_path=camera
    )
