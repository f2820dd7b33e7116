"""A TI capture as a source of points."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from oilbird.chirp import AntennaArray, Chirp
from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.fmcw import Detector
from oilbird.formats import Recording, Request
from oilbird.formats.rig_file import RadarTable, stated_rig
from oilbird.formats.ti import BOARDS, AdcCapture, UartLog, read_board, read_capture, read_profile
from oilbird.sensors import PointRadar, PointScan, Rig

_UART_SAMPLE = 200  # scans that show how far a radar sees


def open_capture(
    path: StrPath,
    chirp: StrPath | None = None,
    board: StrPath | AntennaArray | None = None,
    *,
    rig: StrPath | Rig | None = None,
    jump: int = 0,
    n_scans: int | None = None,
) -> Recording:
    """Raw samples or a UART log, as `PointScan`s for odometry. Static objects are kept."""
    return _CaptureRecording(*open_source(path, chirp, board), Request(rig, jump, n_scans))


def open_source(
    path: StrPath,
    chirp: StrPath | None,
    board: StrPath | AntennaArray | None,
    *,
    lanes: int | None = None,
    q_first: bool | None = None,
) -> tuple[AdcCapture | UartLog, AntennaArray | None]:
    """A UART log holds points already, so it needs neither a chirp nor a board."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist; give a capture's file")
    if UartLog.recognises(path):
        return UartLog(path, read_profile(chirp).chirp.frame_period_s if chirp else None), None
    if path.suffix.lower() in (".csv", ".txt", ".cfg", ".json", ".pcap", ".pcapng", ".npz", ".mat", ".zip"):
        raise InputError(f"{path} is neither raw samples (.bin, .npy) nor a log of TI's UART messages")
    if not chirp or not board:
        raise InputError(
            f"{path} is read as raw samples, which need --chirp CFG and --board NAME ({', '.join(BOARDS)})"
        )
    array, profile = read_board(board), read_profile(chirp)
    capture = read_capture(path, profile, lanes=lanes, q_first=q_first)
    if array.name in BOARDS and ("6843" in array.name) != (capture.chirp.start_hz < 70e9):
        raise InputError(
            f"{chirp} starts at {capture.chirp.start_hz / 1e9:g} GHz, which {array.name} cannot send; "
            "name the right board"
        )
    for name, known in BOARDS.items():
        fits = profile.flipped and profile.flipped == tuple(np.flatnonzero(known.rx_phase_deg))
        if fits and array.name in BOARDS and name != array.name:
            capture.notes.append(
                f"The chirp file was written for {name}; check that {array.name} is the board."
            )
    return capture, array


def calibration_notes(chirp: Chirp) -> list[str]:
    parts = [f"a range bias of {chirp.range_bias_m:.3f} m"] * bool(chirp.range_bias_m)
    parts += ["each antenna's gain and phase"] * bool(chirp.corrections)
    note = (
        f"The chirp file's compRangeBiasAndRxChanPhase corrects {' and '.join(parts)}. Delete that line if "
        "it was measured on another board."
    )
    return [note] if parts else []


class _CaptureRecording(Recording):
    def __init__(self, source: AdcCapture | UartLog, array: AntennaArray | None, request: Request) -> None:
        self.path, self.format, self.notes = source.path.absolute(), source.format, source.notes
        self._source, self._array = source, array
        self._selection = request.selection(self.path, len(source))
        self.scan_times_ns = source.times_ns[self._selection]
        if isinstance(source, UartLog):
            points = np.vstack([scan.points for scan in islice(source, _UART_SAMPLE)])
            reach = float(np.linalg.norm(points, axis=1).max(initial=10))
            radar = PointRadar(reach, elevation=bool(points[:, 2].any()))
        elif array:
            radar = PointRadar(source.chirp.max_range_m, bool(np.ptp(array.positions(source.chirp)[:, 1])))
            self.notes[:0] = [source.chirp.limits(), *calibration_notes(source.chirp)]
        if isinstance(request.rig, Rig):
            self.rig = request.rig
        else:
            folder = self.path if self.path.is_dir() else self.path.parent
            tables = stated_rig(request.rig, self.notes, folder).radar or {"main": RadarTable()}
            self.rig = Rig({name: table.override(radar) for name, table in tables.items()})
        if [type(each) for each in self.rig.radars.values()] != [PointRadar]:
            raise InputError(f"{self.path} is the capture of one point radar; describe just that in the rig")

    def stream(self, threads: int = 1) -> Iterator[PointScan]:
        source, (name,) = self._source, self.rig.radars
        if isinstance(source, UartLog):
            scans: Iterator[PointScan] = islice(source, self._selection.start, self._selection.stop)
        elif self._array:
            detector = Detector(source.chirp, self._array, keep_static=True)
            scans = map(detector.detect, map(source.frame, source.numbers[self._selection]))
        return (replace(scan, radar=name) for scan in scans)
