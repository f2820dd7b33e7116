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
    no_camera: Switch = False,
    features: str | None = None,
    model: Path | None = None,
    gamma: float | None = None,
    reading: RecordingFlags | None = None,
    running: EstimatorFlags | None = None,
) -> None:
    """Turn a recording into a trajectory, a map and a report.

    Parameters
    ----------
    recording
        The folder of a drive, a bag, a video, or a table of detections.
    no_loops
        Odometry only.
    gnss
        Let GPS shape the map, and georeference the results.
    no_imu
        Use the radar alone.
    labels
        Write labels.csv, which says of each detection whether it moved.
    no_camera
        Leave out a camera that comes with the radar.
    features
        A camera's features: orb (the default), alike-t, alike-n, aliked-t16, or an ONNX file.
    model
        A model from `oilbird train`; or a learned feature's weights, which are otherwise downloaded.
        A flow model also writes flow.csv.
    gamma
        Raise the brightness to this power first. Under 1 overexposes, and over 1 underexposes.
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
        camera=False if no_camera else None,
        features=features,
        model=model,
        gamma=gamma,
        **given(reading, running),
    )
    print_result(result)
