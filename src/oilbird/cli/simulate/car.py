from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from oilbird.cli.options import Switch


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class DriveFlags:
    seed: int = 0
    """Chooses the stops, the later turns, the vehicles and the noise."""
    town: int = 0
    """Chooses the streets and buildings."""
    route: Literal["loop", "reverse", "wander", "straight"] = "loop"
    """A loop, the same streets the other way, a random walk, or a straight road."""
    lane: Literal["inner", "outer"] = "inner"
    """The lane to drive in."""
    length: float = 1000.0
    """Metres to drive."""
    start_speed: float = 0.0
    """Metres a second at the first scan."""
    parked: float = 0.0
    """Seconds to stand still first."""
    traffic: float = 1.0
    """1 is a vehicle every five seconds, 0 an empty road."""
    crossing: float = 0.0
    """Vehicles that cross the road ahead, from 0 to 10."""
    no_trials: Switch = False
    """Leave out each minute's truck and its stretch of eight points a scan."""


def command(folder: Path, /, *, flags: DriveFlags | None = None) -> None:
    """A car with four corner radars in a town, as a ROS 2 bag.

    Parameters
    ----------
    folder
        A new or empty folder.
    """
    simulate("car", folder, flags or DriveFlags())


def simulate(kind: Literal["car", "4d"], folder: Path, flags: DriveFlags) -> None:
    from oilbird.simulate import Town, point_drive, write_bag
    from oilbird.workflows.progress import progress_bar

    drive = point_drive(
        kind,
        Town(flags.town),
        seed=flags.seed,
        route=flags.route,
        lane=flags.lane,
        length_m=flags.length,
        start_speed=flags.start_speed,
        parked_s=flags.parked,
        traffic=flags.traffic,
        crossing=flags.crossing,
        trials=not flags.no_trials,
    )
    with progress_bar("Simulating", len(drive), True) as advance:
        write_bag(drive, folder, advance)
    print(f"Wrote {len(drive)} scans over {drive.route.length_m:.0f} m to {folder}")
