"""A recording with one image for each turn of a spinning radar. Every such format ends up here."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.logs import ImuLog, in_order
from oilbird.formats.polar_image import TURNS_TO_MIDDLE, PolarLayout, read_scan
from oilbird.formats.recording import Recording, Request, noting_damage
from oilbird.formats.rig_file import ImuTable, RadarTable, RigFile, read_rig_file
from oilbird.formats.trajectories import local_trajectory, read_trajectory
from oilbird.geometry import Array, Trajectory, format_time
from oilbird.sensors import GnssTrack, Measurement, PolarScan, Rig, SpinningRadar, UnreadableScan

IMU_MARGIN_NS = 4_000_000_000  # a gyro's clock can be this far from the radar's
DUPLICATE_TURNS = 0.01
SCANS_AHEAD = 8


@dataclass(frozen=True, eq=False)
class PolarSource:
    """What a format's module finds in a folder, before the rig file and the selection apply."""

    format: str
    root: Path
    images: list[Path]
    stamps_ns: Array
    radar: SpinningRadar
    layout: PolarLayout
    notes: list[str]
    read_imu: Callable[[], ImuLog] | None = None
    read_gnss: Callable[[], GnssTrack] | None = None
    reference_file: Path | None = None
    body_is_radar: bool = True
    """The IMU's mount and the reference are given for the radar, so they follow it to a new mount."""


@dataclass(frozen=True)
class StatedRig:
    """What the user says of a recording with one spinning radar."""

    name: str
    radar: RadarTable
    imu: ImuTable
    file: Path | None
    whole: Rig | None

    @classmethod
    def find(cls, request: Request, *folders: Path) -> "StatedRig":
        whole = request.rig if isinstance(request.rig, Rig) else None
        if request.rig is None or isinstance(request.rig, Rig):
            file = next(filter(Path.is_file, (folder / "rig.toml" for folder in folders)), None)
        else:
            file = Path(request.rig)
        stated = read_rig_file(file) if file else RigFile()
        if len(stated.radar) > 1 or (whole and len(whole.radars) != 1):
            raise InputError(f"{folders[0]} holds one radar's scans, so its rig must describe one radar")
        if request.topics:
            raise InputError(f"{folders[0]} holds one radar's images and no topics; leave out --topic")
        name, radar = next(iter(stated.radar.items()), ("main", RadarTable()))
        return cls(next(iter(whole.radars)) if whole else name, radar, stated.imu, file, whole)

    def sensor(self, default: SpinningRadar) -> SpinningRadar:
        radar = self.whole.radars[self.name] if self.whole else self.radar.override(default)
        if not isinstance(radar, SpinningRadar):
            raise InputError("polar images need a SpinningRadar in their rig")
        return radar


class PolarRecording(Recording):
    def __init__(self, source: PolarSource, request: Request) -> None:
        self.path, self.format, self.notes = source.root, source.format, source.notes
        self._source = source
        stated = StatedRig.find(request, source.root, source.images[0].parent)
        if stated.file:
            self.notes.append(f"The rig file is {stated.file}.")
        self._radar = stated.sensor(source.radar)
        self._layout = stated.radar.override(source.layout)
        self._T_body_native = np.eye(4)
        if source.body_is_radar:
            self._T_body_native = self._radar.T_body_sensor

        self._selection = request.selection(self.path, len(source.images))
        self._select_scans()
        self._imu = self._load_imu(stated) if request.imu and (not stated.whole or stated.whole.imu) else None
        self.rig = Rig({stated.name: self._radar}, self._imu.sensor if self._imu else None)
        if self._imu:
            self.imu_times_ns = self._imu.times_ns
        if not source.reference_file and not source.read_gnss:
            self.notes.append("No reference was found, so the trajectory cannot be scored.")

    def stream(self, threads: int = 1) -> Iterator[Measurement]:
        sent = 0
        half_turn_ns = round(self._radar.period_s * 5e8)
        for scan in self._without_duplicates(self._decoded(threads)):
            due = int(np.searchsorted(self.imu_times_ns, scan.time_ns + half_turn_ns, side="right"))
            yield from self._samples(sent, due)
            sent = due
            yield scan
        yield from self._samples(sent, len(self.imu_times_ns))

    def reference(self) -> Trajectory | None:
        return self._reference

    def gnss(self) -> GnssTrack | None:
        return self._gnss

    def rig_tables(self) -> dict[str, Any]:
        tables = super().rig_tables()
        tables[f"radar.{next(iter(self.rig.radars))}"] |= layout_table(self._layout)
        return tables

    def _select_scans(self) -> None:
        source = self._source
        to_middle_ns = round(TURNS_TO_MIDDLE[self._layout.stamped_at] * self._radar.period_s * 1e9)
        self._all_times_ns = source.stamps_ns + to_middle_ns
        self._images = source.images[self._selection]
        times = self._all_times_ns[self._selection]
        self._in_order = in_order(times)
        self.scan_times_ns = np.maximum.accumulate(np.where(self._in_order, times, times[self._in_order][0]))
        if misplaced := np.flatnonzero(~self._in_order).tolist():
            self.notes.append(
                f"Scans whose stamps step back or leap ahead are skipped: {len(misplaced)}, "
                f"starting with {self._images[misplaced[0]].name} at {format_time(times[misplaced[0]])} s."
            )

    def _load_imu(self, stated: StatedRig) -> ImuLog | None:
        if not self._source.read_imu:
            self.notes.append("No raw gyro was found, so the radar runs alone.")
            return None
        first, last = self.scan_times_ns[[0, -1]].tolist()
        margin_ns = IMU_MARGIN_NS + round(self._radar.period_s * 1e9)
        with noting_damage(self.notes, "gyro"):
            log = self._source.read_imu().between(first - margin_ns, last + margin_ns, self.notes)
            native = replace(log.sensor, T_body_sensor=self._T_body_native @ log.sensor.T_body_sensor)
            return replace(log, sensor=(stated.whole and stated.whole.imu) or stated.imu.override(native))
        return None

    def _samples(self, start: int, stop: int) -> Iterator[Measurement]:
        if self._imu:
            yield from map(self._imu.sample, range(start, stop))

    def _decode(self, index: int) -> PolarScan | UnreadableScan:
        image, time_ns = self._images[index], int(self.scan_times_ns[index])
        if not self._in_order[index]:
            return UnreadableScan(time_ns, f"{image} is stamped out of order")
        try:
            return read_scan(image, self._layout, time_ns)
        except InputError as error:
            return UnreadableScan(time_ns, str(error))

    def _decoded(self, threads: int) -> Iterator[PolarScan | UnreadableScan]:
        if threads <= 1:
            yield from map(self._decode, range(self.scan_count))
            return
        with ThreadPoolExecutor(min(threads - 1, SCANS_AHEAD), "oilbird-decode") as pool:
            ahead: deque[Future[PolarScan | UnreadableScan]] = deque()
            for index in range(self.scan_count):
                ahead.append(pool.submit(self._decode, index))
                if len(ahead) > SCANS_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()

    def _without_duplicates(
        self, scans: Iterator[PolarScan | UnreadableScan]
    ) -> Iterator[PolarScan | UnreadableScan]:
        latest_ns = next_turn_ns = -(2**63)
        for image, scan in zip(self._images, scans, strict=True):
            if isinstance(scan, PolarScan) and scan.time_ns < next_turn_ns:
                scan = UnreadableScan(scan.time_ns, f"{image} repeats the time of the scan before it")
            if scan.time_ns < latest_ns:  # a time from a name can be a little before one from a header
                scan = replace(scan, time_ns=latest_ns)
            latest_ns = scan.time_ns
            if isinstance(scan, PolarScan):
                next_turn_ns = latest_ns + round(DUPLICATE_TURNS * self._radar.period_s * 1e9)
            yield scan

    @cached_property
    def _gnss(self) -> GnssTrack | None:
        with noting_damage(self.notes, "GNSS track"):
            if self._source.read_gnss:
                return self._source.read_gnss()
        return None

    @cached_property
    def _reference(self) -> Trajectory | None:
        with noting_damage(self.notes, "reference"):
            if self._source.reference_file:
                return self._read_reference(self._source.reference_file)
        return local_trajectory(self._gnss) if self._gnss else None

    def _read_reference(self, path: Path) -> Trajectory:
        reference = read_trajectory(path)
        if not reference.timed:
            if len(reference) != len(self._all_times_ns):
                raise InputError(
                    f"{path} has {len(reference)} poses without times for {len(self._all_times_ns)} scans; "
                    "give one for each scan"
                )
            times_ns, rows = np.unique(self._all_times_ns, return_index=True)
            reference = Trajectory(times_ns, reference.T_world_body[rows], reference.oriented)
        if not reference.oriented:
            return reference
        return replace(reference, T_world_body=reference.T_world_body @ np.linalg.inv(self._T_body_native))


def layout_table(layout: PolarLayout) -> dict[str, Any]:
    """The layout's rig-file keys, without those that have no effect on it."""
    table = asdict(layout)
    if not layout.header:
        del table["header_flag"], table["encoder_counts"]
    if layout.full_scale == PolarLayout.full_scale:
        del table["full_scale"]
    return table
