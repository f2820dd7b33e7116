from pathlib import Path
from typing import Literal

from oilbird.cli.drone import FlightFlags
from oilbird.cli.options import Output, ViewFlags, given


def command(
    recording: Path,
    /,
    *,
    calibration: Path,
    output: Output = None,
    method: Literal["tracker", "paper"] = "tracker",
    reading: FlightFlags | None = None,
    viewing: ViewFlags | None = None,
) -> None:
    """Follow a drone with the radar alone.

    Parameters
    ----------
    recording
        A flight's folder, or its capture.
    calibration
        The folder that `drone calibrate` wrote.
    method
        "paper" gives the published regression, frame by frame, for comparison.
    """
    from oilbird.workflows.drone import track

    flags = vars(reading or FlightFlags()) | given(viewing)
    result = track(recording, calibration, output, method=method, progress=True, **flags)
    summary, error = result.summary, result.summary["rmse"]
    lines = [
        *summary["notes"],
        f"Tracked a drone in {summary['tracked']} of {summary['frames']} frames, at "
        f"{summary['estimator_ms']:.1f} ms each."
        if summary["tracked"]
        else f"No target in any of the {summary['frames']} frames.",
        error and f"Against truth.csv, the RMS error is {100 * error['position_m']:.1f} cm.",
        f"Report: {result.folder / 'report.html'}",
    ]
    print(*filter(None, lines), sep="\n")
