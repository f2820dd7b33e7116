"""What a recording holds and what reading it assumes, ending with its rig file."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oilbird.files import StrPath
from oilbird.formats import Recording
from oilbird.formats.cameras.beside_radar import RadarAndCamera
from oilbird.formats.cameras.recording import CameraRecording
from oilbird.formats.points.recording import PointRecording
from oilbird.formats.recording import IncompleteRigError
from oilbird.formats.rig_file import format_rig_file
from oilbird.geometry import Array, format_time
from oilbird.sensors import PointRadar, PolarScan, SpinningRadar
from oilbird.workflows.opening import open_recording

LONG_INTERVAL_TURNS = 1.5
RECOVERY_SCANS = 8
MOST_INTERVALS_LISTED = 20


def describe(path: StrPath, *, jump: int = 0, **reading: Any) -> str:
    """Takes the keywords of `oilbird.open`."""
    try:
        recording = open_recording(path, jump=jump, **reading)
    except IncompleteRigError as error:
        summary = [f"{path} does not say enough about its {_unknown(error.tables)} below."]
        intervals, notes, tables = [], error.notes, error.tables
    else:
        summary = [f"{label:<10} {text}" for label, text in _summary(recording)]
        intervals = _intervals(recording, jump)
        notes, tables = recording.notes, recording.rig_tables()
    if (unlisted := len(intervals) - MOST_INTERVALS_LISTED) > 0:
        intervals[-unlisted:] = [f"and {unlisted} more"]
    sections = [
        summary,
        _section("Long intervals, judged from the stamps alone", intervals),
        _section("Notes", notes),
        ["# To change any of this, save these lines as rig.toml in the folder, or pass them with --rig."],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n" + format_rig_file(tables)


def _unknown(tables: dict[str, Any]) -> str:
    first = next(iter(tables.values()))
    if "fx" in first:
        return "camera. Fill in its calibration"
    keys = "metres_per_bin" if "metres_per_bin" in first else "each position and roll_pitch_yaw_deg"
    return f"radars. Fill in {keys}"


def _intervals(recording: Recording, jump: int) -> list[str]:
    if isinstance(recording, RadarAndCamera):
        return _intervals(recording.radar, jump)
    if isinstance(recording, CameraRecording) and recording.scan_count > 2:
        period_s = np.median(np.diff(recording.scan_times_ns)) / 1e9
        return long_intervals(recording.scan_times_ns, period_s, first_scan=jump) if period_s else []
    if isinstance(recording, PointRecording):
        return [
            f"{name}: {line}"
            for name, times_ns in recording.radar_times_ns().items()
            if len(times_ns) > 2 and (period_s := np.median(np.diff(times_ns)) / 1e9)
            for line in long_intervals(times_ns, period_s)
        ]
    radar = next(iter(recording.rig.radars.values()), None)
    if isinstance(radar, SpinningRadar):
        return long_intervals(recording.scan_times_ns, radar.period_s, first_scan=jump)
    return []


def long_intervals(times_ns: Array, period_s: float, first_scan: int = 0) -> list[str]:
    """Late stamps catch up afterwards, through intervals shorter than a turn. After a gap they do not."""
    turns = np.diff(times_ns) / 1e9 / period_s
    lines = []
    for index in np.flatnonzero(turns > LONG_INTERVAL_TURNS):
        following = turns[index + 1 :][:RECOVERY_SCANS]
        if (1 - following[following <= LONG_INTERVAL_TURNS]).sum() > 0.25:
            verdict = "looks like late stamps"
        elif len(following) < RECOVERY_SCANS / 2:
            verdict = "too near the end to tell late stamps from a gap"
        else:
            missing = round(turns[index]) - 1
            verdict = f"looks like a gap of {missing} scan{'s' * (missing != 1)}"
        lines.append(f"{turns[index] * period_s:.2f} s before scan {first_scan + index + 1}: {verdict}")
    return lines


def _section(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)] if lines else []


def _summary(recording: Recording) -> Iterator[tuple[str, str]]:
    yield "Recording", f"{recording.path} ({recording.format})"
    yield "Scans", _span(recording.scan_times_ns)
    if camera := recording.rig.camera:
        frames = recording.camera if isinstance(recording, RadarAndCamera) else recording
        yield "Camera", f"{camera.width} x {camera.height}, {camera.model}; {_span(frames.scan_times_ns)}"
    recording = recording.radar if isinstance(recording, RadarAndCamera) else recording
    for name, radar in recording.rig.radars.items():
        if isinstance(radar, SpinningRadar):
            yield "Radar", _spinning_radar(recording, radar)
        else:
            yield "Radar", _point_radar(recording, name, radar)
    yield "Gyro", _span(recording.imu_times_ns)
    gnss, reference = recording.gnss(), recording.reference()
    yield "GNSS", _span(gnss.times_ns) if gnss else "none"
    if reference is None:
        yield "Reference", "none"
    else:
        kind = "with headings" if reference.oriented else "positions only"
        yield "Reference", f"{_span(reference.times_ns)}; {reference.length_m:.0f} m, {kind}"


def _span(times_ns: Array) -> str:
    if not len(times_ns):
        return "none"
    duration_s = (times_ns[-1] - times_ns[0]) / 1e9
    rate = f" ({(len(times_ns) - 1) / duration_s:.1f} Hz)" if duration_s else ""
    return f"{len(times_ns)} in {duration_s:.1f} s{rate}, from {format_time(times_ns[0])[:-6]}"


def _point_radar(recording: Recording, name: str, radar: PointRadar) -> str:
    times_ns = (
        recording.radar_times_ns()[name] if isinstance(recording, PointRecording) else recording.scan_times_ns
    )
    kind = "with" if radar.elevation else "without"
    return f"{name}: points to {radar.max_range_m:.0f} m, {kind} elevation; {_span(times_ns)}"


def _spinning_radar(recording: Recording, radar: SpinningRadar) -> str:
    scan = next((scan for scan in recording if isinstance(scan, PolarScan)), None)
    if scan is None:
        return "no scan can be read"
    beams, bins = scan.power.shape
    spin = "clockwise" if scan.azimuths[-1] < scan.azimuths[0] else "counter-clockwise"
    chirps = ", alternating chirps" if scan.chirp_signs is not None and np.ptp(scan.chirp_signs) else ""
    return f"{beams} beams of {bins} bins, to {bins * radar.metres_per_bin:.0f} m, {spin}{chirps}"
