from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from oilbird.cli.options import EstimatorFlags, Output, RecordingFlags, Switch, given
from oilbird.cli.printing import print_result


def command(
    recording: Path,
    /,
    *,
    map: Path,
    output: Output = None,
    near: Annotated[tuple[float, float] | None, Parameter(allow_leading_hyphen=True)] = None,
    no_imu: Switch = False,
    no_camera: Switch = False,
    model: Path | None = None,
    reading: RecordingFlags | None = None,
    running: EstimatorFlags | None = None,
) -> None:
    """Find a recording's poses in an earlier map, with no initial pose.

    Parameters
    ----------
    recording
        The folder of a drive.
    map
        A map folder from `run` or `merge`, a lidar cloud (PLY, PCD, LAS), an occupancy raster
        (map_server YAML, or an image with a world file), building outlines (GeoJSON) or, with --model,
        an overhead image with a world file.
    near
        X and Y in the map, within 50 m of where the drive starts. For outlines in degrees,
        longitude and latitude.
    no_imu
        Use the radar alone.
    no_camera
        Leave out a camera that comes with the radar.
    model
        A model from `oilbird train`; or a learned feature's weights, which are otherwise downloaded.
    """
    from oilbird.workflows.localize import localize

    result = localize(
        recording,
        map,
        output,
        progress=True,
        near=near,
        model=model,
        camera=False if no_camera else None,
        imu=False if no_imu else None,
        **given(reading, running),
    )
    print_result(result)
