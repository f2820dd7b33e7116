"""A recording of one or more point radars. Every such format ends up here."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.logs import ImuLog, in_order
from oilbird.formats.points.columns import Columns, PointLayout, point_scan
from oilbird.formats.recording import IncompleteRigError, Recording, Request, noting_damage
from oilbird.formats.rig_file import RadarTable, RigFile, stated_rig
from oilbird.geometry import Array, Trajectory, format_time
from oilbird.sensors import GnssTrack, Measurement, PointRadar, Rig, UnreadableScan

SAMPLES = 40  # scans of each radar, spread over the recording, that show its range and its fields
IMU_MARGIN_NS = 500_000_000


@dataclass(frozen=True, eq=False)
class Channel:
    """One radar's scans."""

    topic: str
    times_ns: Array
    T_body_sensor: Array | None = None


class PointSource(ABC):
    """What a format's module finds, before the rig file and the selection apply."""

    format: str
    channels: list[Channel]

    def __init__(self, path: Path, request: Request) -> None:
        self.path, self.request = path, request
        self.notes: list[str] = []
        self.stated: RigFile = stated_rig(request.rig, self.notes, path if path.is_dir() else path.parent)

    @abstractmethod
    def load(self, channel: Channel, row: int) -> Columns:
        """Raises InputError if the scan is damaged."""

    def in_turn(self, order: list[tuple[Channel, int]]) -> Iterator[tuple[Channel, int]]:
        """Yields each scan once it can be loaded. A format without random access reads up to it here."""
        return iter(order)

    def imu(self) -> ImuLog | None:
        return None

    def reference(self) -> Trajectory | None:
        return None

    def gnss(self) -> GnssTrack | None:
        return None


def sample_rows(count: int) -> range:
    return range(0, count, count // SAMPLES + 1)


@dataclass(frozen=True, eq=False)
class _Radar:
    name: str
    channel: Channel
    layout: PointLayout
    sensor: PointRadar
    mounted: bool


class PointRecording(Recording):
    def __init__(self, source: PointSource) -> None:
        self.path, self.format, self.notes = source.path, source.format, source.notes
        self._source, request = source, source.request
        self._radars = self._choose_radars()
        self._select_scans(request)
        whole = request.rig if isinstance(request.rig, Rig) else None
        self._imu = self._load_imu(whole) if request.imu and (not whole or whole.imu) else None
        self.rig = Rig({r.name: r.sensor for r in self._radars}, self._imu.sensor if self._imu else None)
        if self._imu:
            self.imu_times_ns = self._imu.times_ns

    @property
    def name(self) -> str:
        return self.path.stem if self.path.is_file() else self.path.name

    def stream(self, threads: int = 1) -> Iterator[Measurement]:
        radars = {radar.channel: radar for radar in self._radars}
        dues = np.searchsorted(self.imu_times_ns, self.scan_times_ns).tolist()
        sent = 0
        for (channel, row), time_ns, due, sound in zip(
            self._source.in_turn(self._order), self.scan_times_ns.tolist(), dues, self._sound, strict=True
        ):
            yield from self._samples(sent, due)
            sent, radar = due, radars[channel]
            try:
                if not sound:
                    raise InputError("it is stamped out of order")
                yield point_scan(time_ns, radar.name, self._source.load(channel, row), radar.layout)
            except InputError as error:
                yield UnreadableScan(time_ns, f"scan {row} of {channel.topic}: {error}")
        yield from self._samples(sent, len(self.imu_times_ns))

    def reference(self) -> Trajectory | None:
        return self._reference

    def gnss(self) -> GnssTrack | None:
        with noting_damage(self.notes, "GNSS track"):
            return self._source.gnss()
        return None

    def radar_times_ns(self) -> dict[str, Array]:
        """The stamps of each radar's selected scans."""
        return {
            radar.name: self.scan_times_ns[[channel is radar.channel for channel, _ in self._order]]
            for radar in self._radars
        }

    def rig_tables(self) -> dict[str, Any]:
        tables = super().rig_tables()
        for radar in self._radars:
            table = {"topic": radar.channel.topic} | tables[f"radar.{radar.name}"]
            table |= {key: value for key, value in asdict(radar.layout).items() if value is not None}
            tables[f"radar.{radar.name}"] = table | ({} if radar.mounted else _NO_MOUNT)
        if self._imu and self._imu.topic:
            tables["imu"] = {"topic": self._imu.topic} | tables["imu"]
        return tables

    def _samples(self, start: int, stop: int) -> Iterator[Measurement]:
        if self._imu:
            yield from map(self._imu.sample, range(start, stop))

    def _choose_radars(self) -> list[_Radar]:
        """Those asked for; else those that the rig names; else all that have mounts; else the only one."""
        source, request = self._source, self._source.request
        channels = {channel.topic: channel for channel in source.channels if len(channel.times_ns)}
        if not channels:
            raise InputError(f"no scans were found in {self.path}")
        whole = request.rig.radars if isinstance(request.rig, Rig) else {}
        tables = source.stated.radar or dict.fromkeys(whole, RadarTable())
        named = {
            self._topic(table.topic or name, channels, not table.topic): name
            for name, table in tables.items()
        }
        if len(named) < len(tables):
            raise InputError(f"the rig for {self.path} has two radars on one topic; give each its own")
        asked = [self._topic(topic, channels) for topic in request.topics]
        mounted = [topic for topic, channel in channels.items() if channel.T_body_sensor is not None]
        topics = list(dict.fromkeys(asked or named or mounted or channels))

        radars = []
        for topic in topics:
            name = named.get(topic, _name(topic, channels))
            radar = self._describe(name, channels[topic], tables.get(name, RadarTable()))
            if isinstance(given := whole.get(name), PointRadar):
                radar = replace(radar, sensor=given, mounted=True)
            radars.append(radar)
        if len(radars) > 1 and not all(radar.mounted for radar in radars):
            choices = " or ".join(f"-t {topic}" for topic in topics)
            raise IncompleteRigError(
                f"{self.path} holds {len(radars)} radars, but not where each is mounted; choose one with "
                f"{choices}, or give the mounts with --rig. `oilbird info` prints such a file",
                {f"radar.{radar.name}": {"topic": radar.channel.topic} | _NO_MOUNT for radar in radars},
                self.notes,
            )
        if unused := [topic for topic in channels if topic not in topics and not asked]:
            reason = "the rig does not name them" if named else "they have no mount"
            self.notes.append(f"These radars are left out, as {reason}: {', '.join(unused)}.")
        if not radars[0].mounted:
            self.notes.append(f"{topics[0]} has no stated mount, so the body frame is assumed to be its own.")
        return radars

    def _topic(self, wanted: str, channels: dict[str, Channel], or_only: bool = False) -> str:
        for topic in channels:
            if wanted.strip("/") in (topic.strip("/"), _name(topic, channels)):
                return topic
        if or_only and len(channels) == 1:
            return next(iter(channels))
        raise InputError(f"{self.path} has no radar called {wanted}; its topics are {', '.join(channels)}")

    def _describe(self, name: str, channel: Channel, table: RadarTable) -> _Radar:
        layout, clouds = table.override(PointLayout()), [np.zeros((0, 3))]
        samples, errors = [], []
        for row in sample_rows(len(channel.times_ns)):
            try:
                samples.append(self._source.load(channel, row))
            except InputError as error:
                errors.append(error)
        if not samples and len(self._source.channels) == 1:
            raise InputError(f"no scan of {self.path} could be read: {errors[0]}")
        try:
            clouds += [point_scan(0, name, columns, layout).points for columns in samples if columns]
        except InputError as error:
            raise InputError(f"{self.path}, {channel.topic}: {error}") from None
        points, sensor = np.vstack(clouds), PointRadar()
        if len(points):
            reach_m = float(np.ceil(np.percentile(np.linalg.norm(points, axis=1), 99.5)))
            sensor = PointRadar(max_range_m=reach_m, elevation=bool(np.ptp(points[:, 2]) > 1e-3))
        if channel.T_body_sensor is not None:
            sensor = replace(sensor, T_body_sensor=channel.T_body_sensor)
        mounted = channel.T_body_sensor is not None or table.states_mount
        return _Radar(name, channel, layout, table.override(sensor), mounted)

    def _select_scans(self, request: Request) -> None:
        channels = [radar.channel for radar in self._radars]
        masks = [in_order(channel.times_ns) for channel in channels]
        held = [
            np.maximum.accumulate(np.where(mask, channel.times_ns, channel.times_ns[mask][0]))
            for channel, mask in zip(channels, masks, strict=True)
        ]
        times, sound = np.concatenate(held), np.concatenate(masks)
        chosen = np.argsort(times, kind="stable")[request.selection(self.path, len(times))]
        scans = [(channel, row) for channel in channels for row in range(len(channel.times_ns))]
        self._order = [scans[index] for index in chosen]
        self.scan_times_ns, self._sound = times[chosen], sound[chosen]
        if not self._sound.all():
            self.notes.append(
                f"Scans whose stamps step back or leap ahead are skipped: {(~self._sound).sum()}, "
                f"starting after {format_time(self.scan_times_ns[~self._sound][0])} s."
            )

    def _load_imu(self, whole: Rig | None) -> ImuLog | None:
        table, (first, last) = self._source.stated.imu, self.scan_times_ns[[0, -1]].tolist()
        with noting_damage(self.notes, "IMU"):
            if (log := self._source.imu()) is None:
                self.notes.append("No IMU was found, so the radar runs alone.")
                return None
            log = log.between(first - IMU_MARGIN_NS, last + IMU_MARGIN_NS, self.notes)
            known = log.sensor.mount_known or table.states_mount
            if not (known or whole):
                known = self._radars[0].mounted
                self.notes.append(
                    "The IMU has no stated mount, so it is assumed to lie at the body's origin, "
                    + ("along its axes." if known else "and its rotation is sought in the motion.")
                )
            sensor = (whole and whole.imu) or replace(table.override(log.sensor), mount_known=known)
            return replace(log, sensor=sensor)
        return None

    @cached_property
    def _reference(self) -> Trajectory | None:
        with noting_damage(self.notes, "reference"):
            return self._source.reference()
        return None


_NO_MOUNT = {"position": None, "roll_pitch_yaw_deg": None}


def _name(topic: str, channels: dict[str, Channel]) -> str:
    """The parts of a topic that set it apart: `front` for /radar/front/points beside /radar/rear/points."""
    paths = [other.strip("/").split("/") for other in channels]
    own = topic.strip("/").split("/")
    return "_".join([part for part in own if not all(part in path for path in paths)] or own)
