from pathlib import Path

from oilbird.cli.simulate.car import DriveFlags, simulate

NAME = "4d"


def command(folder: Path, /, *, flags: DriveFlags | None = None) -> None:
    """A 4D radar and an IMU in a hilly town, as a ROS 2 bag.

    Parameters
    ----------
    folder
        A new or empty folder.
    """
    simulate("4d", folder, flags or DriveFlags())
