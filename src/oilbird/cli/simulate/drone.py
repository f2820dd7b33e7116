from pathlib import Path
from typing import Literal

from oilbird.cli.options import Switch


def command(
    folder: Path,
    /,
    *,
    seed: int = 0,
    room: int = 0,
    seconds: float = 30.0,
    area: Literal["camera", "room"] = "camera",
    no_reflector: Switch = False,
) -> None:
    """A small drone in a room, as a DCA1000 capture and depth images.

    Parameters
    ----------
    folder
        A new or empty folder.
    seed
        Chooses the route, the clock offset and the noise.
    room
        Chooses the furniture and the antennas' errors. A calibration holds for one room.
    seconds
        How long to record. The first and last 1.5 s have no drone.
    area
        Keep about to the camera's view, or fly twice as wide.
    no_reflector
        Fly without the retroreflector.
    """
    from oilbird.simulate.drone import Flight, write_flight
    from oilbird.workflows.progress import progress_bar

    flight = Flight(seed, room=room, seconds=seconds, area=area, reflector=not no_reflector)
    with progress_bar("Simulating", len(flight), True) as advance:
        write_flight(flight, folder, advance)
    print(f"Wrote {len(flight)} radar frames and their depth images to {folder}")
