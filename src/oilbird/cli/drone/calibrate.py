from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from oilbird.cli.drone import FlightFlags


def command(
    recording: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    reading: FlightFlags | None = None,
) -> None:
    """Calibrate the radar from a flight that a depth camera saw too.

    Parameters
    ----------
    recording
        A folder with the capture, its chirp file, depth/ and drone.toml.
    output
        Folder for the calibration.
    """
    from oilbird.workflows.drone import calibrate

    summary = calibrate(recording, output, progress=True, **vars(reading or FlightFlags())).summary
    before, after = (100 * summary[when]["position_m"] for when in ("before", "after"))
    print(
        *summary["notes"],
        f"Paired {summary['pairs']} frames. The camera's clock leads by {summary['camera_lead_s']:.3f} s.",
        f"On this flight, the radar is {after:.1f} cm from the camera (RMS), and was {before:.1f} cm.",
        f"Report: {output / 'report.html'}",
        sep="\n",
    )
