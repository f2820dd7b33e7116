from pathlib import Path

from oilbird.cli.options import EstimatorFlags, Output, RecordingFlags, Switch, given
from oilbird.cli.printing import print_result


def command(
    recording: Path,
    /,
    *,
    output: Output = None,
    no_loops: Switch = False,
    no_imu: Switch = False,
    gnss: Switch = False,
    labels: Switch = False,
    reading: RecordingFlags | None = None,
    running: EstimatorFlags | None = None,
) -> None:
    """Turn a recording into a trajectory, a map and a report.

    Parameters
    ----------
    recording
        The folder of a drive, a bag, or a table of detections.
    no_loops
        Odometry only.
    gnss
        Let GPS shape the map, and georeference the results.
    no_imu
        Use the radar alone.
    labels
        Write labels.csv, which says of each detection whether it moved.
    """
    from oilbird.workflows.run import run

    result = run(
        recording,
        output,
        progress=True,
        loops=False if no_loops else None,
        imu=False if no_imu else None,
        gnss=gnss or None,
        labels=labels or None,
        **given(reading, running),
    )
    print_result(result)
