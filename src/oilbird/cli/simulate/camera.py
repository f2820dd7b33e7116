from pathlib import Path
from typing import Literal

from oilbird.cli.options import Switch


def command(
    folder: Path,
    /,
    *,
    seed: int = 0,
    town: int = 0,
    route: Literal["loop", "reverse", "wander", "straight"] = "loop",
    length: float = 400.0,
    blackout: float = 0.0,
    radar: Switch = False,
) -> None:
    """A camera on a car in a town, in EuRoC format.

    Parameters
    ----------
    folder
        A new or empty folder.
    seed
        Chooses the stops, the later turns and the noise.
    town
        Chooses the streets and buildings.
    route
        A loop, the same streets the other way, a random walk, or a straight road.
    length
        Metres to drive. The loop closes within 1000.
    blackout
        Seconds for which fog blinds the camera, halfway.
    radar
        Add a spinning radar and its gyro. The format is then Boreas, with a rig file for the camera.
    """
    from oilbird.simulate import Town, town_drive
    from oilbird.simulate.camera_drive import CameraDrive, write_euroc, write_with_radar
    from oilbird.workflows.progress import progress_bar

    drive = CameraDrive(town_drive(Town(town), seed=seed, route=route, length_m=length), blackout)
    with progress_bar("Simulating", len(drive), shown=True) as advance:
        (write_with_radar if radar else write_euroc)(drive, folder, advance)
    print(f"Wrote {len(drive)} images over {drive.drive.route.length_m:.0f} m to {folder}")
