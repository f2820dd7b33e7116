from dataclasses import replace
from pathlib import Path
from typing import Literal


def command(
    folder: Path,
    /,
    *,
    seed: int = 0,
    town: int = 0,
    route: Literal["loop", "reverse", "wander", "straight"] = "loop",
    lane: Literal["inner", "outer"] = "inner",
    length: float = 1000.0,
    start_speed: float = 0.0,
    parked: float = 0.0,
    weather: float = 0.2,
    traffic: float = 1.0,
    beta: float = 0.049,
    triangular_chirp: bool = False,
) -> None:
    """A spinning radar and its gyro in a town, in Boreas format.

    Parameters
    ----------
    folder
        A new or empty folder.
    seed
        Chooses the stops, the later turns, the vehicles and the noise.
    town
        Chooses the streets and buildings.
    route
        A loop, the same streets the other way, a random walk, or a straight road.
    lane
        The lane to drive in.
    length
        Metres to drive.
    start_speed
        Metres a second at the first scan.
    parked
        Seconds to stand still first.
    weather
        From 0, dry, to 1, heavy snow.
    traffic
        1 is a vehicle every five seconds, 0 an empty road.
    beta
        The Doppler range shift, in metres per metre a second.
    triangular_chirp
        Alternate the shift's sign from beam to beam.
    """
    from rich.console import Console
    from rich.progress import Progress

    from oilbird.simulate import TRIANGULAR_RADAR, Conditions, RadarModel, Town, town_drive, write_boreas

    radar = replace(TRIANGULAR_RADAR if triangular_chirp else RadarModel(), doppler_beta_s=beta)
    drive = town_drive(
        Town(town),
        seed=seed,
        route=route,
        lane=lane,
        length_m=length,
        start_speed=start_speed,
        parked_s=parked,
        conditions=Conditions(weather, traffic, radar),
    )
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Simulating", total=len(drive))
        write_boreas(drive, folder, lambda: progress.advance(task))
    print(f"Wrote {len(drive)} scans over {drive.route.length_m:.0f} m to {folder}")
