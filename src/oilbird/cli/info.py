from pathlib import Path

from oilbird.cli.options import RecordingFlags, given


def command(recording: Path, /, *, reading: RecordingFlags | None = None) -> None:
    """Show a recording's sensors, rates and gaps, everything assumed, and a rig file ready to edit.

    Parameters
    ----------
    recording
        The folder of a drive, a bag, or a table of detections.
    """
    from oilbird.workflows.info import describe

    print(describe(recording, **given(reading)), end="")
