from pathlib import Path

from oilbird.cli.options import Jump, RigFile, ScanCount


def command(recording: Path, /, *, rig: RigFile = None, jump: Jump = 0, n_scans: ScanCount = None) -> None:
    """Show a recording's sensors, rates and gaps, everything assumed, and a rig file ready to edit.

    Parameters
    ----------
    recording
        The folder of a drive.
    """
    from oilbird.workflows.info import describe

    print(describe(recording, rig=rig, jump=jump, n_scans=n_scans), end="")
