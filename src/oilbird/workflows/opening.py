"""Open any recording, raw captures included."""

from collections.abc import Sequence
from pathlib import Path

from oilbird import formats
from oilbird.files import StrPath
from oilbird.sensors import Rig


def open_recording(
    path: StrPath,
    *,
    rig: StrPath | Rig | None = None,
    jump: int = 0,
    n_scans: int | None = None,
    imu: bool = True,
    camera: bool = True,
    topic: str | Sequence[str] | None = None,
    chirp: StrPath | None = None,
    board: StrPath | None = None,
) -> formats.Recording:
    """Open `n_scans` scans, starting `jump` scans in.

    A rig file overrides the values that it states; a `Rig` replaces the recording's own. `topic` chooses
    among several sensors. `chirp` and `board` describe a capture of raw samples.
    """
    if chirp or board or _is_capture(Path(path)):
        from oilbird.workflows.capture import open_capture

        return open_capture(path, chirp, board, rig=rig, jump=jump, n_scans=n_scans)
    return formats.open_recording(
        path, rig=rig, jump=jump, n_scans=n_scans, imu=imu, camera=camera, topic=topic
    )


def _is_capture(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("*.cfg")) and any(path.glob("adc*.bin"))
    if not path.is_file() or path.suffix.lower() in (".bag", ".mcap", ".db3"):
        return False
    from oilbird.formats.ti import UartLog

    return path.suffix.lower() in (".bin", ".npy") or UartLog.recognises(path)
