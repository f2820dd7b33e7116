"""A bag of point radars, with its IMU, its fixed frames and, for scoring only, its odometry."""

from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.cameras.bag import BagFrames, image_topics
from oilbird.formats.cameras.calibration import YAML_SUFFIXES
from oilbird.formats.cameras.recording import CameraRecording
from oilbird.formats.logs import ImuLog, first_of_each_stamp, in_order, track_from_fixes
from oilbird.formats.points.columns import Columns, has_doppler, has_radial_doppler
from oilbird.formats.points.recording import Channel, PointRecording, PointSource, sample_rows
from oilbird.formats.recording import Recording, Request
from oilbird.formats.rig_file import stated_rig
from oilbird.formats.ros.bag import Bag, Message, bag_parts
from oilbird.formats.ros.clouds import CLOUD_TYPES, cloud_columns
from oilbird.formats.ros.stamps import Clock, Stamps
from oilbird.formats.ros.transforms import StaticFrames, pose_matrices, pose_numbers
from oilbird.geometry import Trajectory
from oilbird.sensors import GnssTrack, Imu, Rig

LOOK_AT = 50  # messages of a topic, for one that shows its fields


def recognises(path: Path) -> bool:
    return bool(bag_parts(path))


def read(path: Path, request: Request) -> Recording:
    bag = Bag(path.parent if path.name == "metadata.yaml" else path)
    cameras = {topic.strip("/") for topic in image_topics(bag)}
    asked = {topic.strip("/") for topic in request.topics}
    if asked & cameras and asked - cameras:
        raise InputError(
            "to use a camera with a radar, give its topic and mount in the rig file, not with -t"
        )
    if cameras and (asked & cameras or not (asked or _has_radar(bag, request))):
        return CameraRecording(BagFrames(bag, request), request)
    return PointRecording(BagSource(bag, request))


def _has_radar(bag: Bag, request: Request) -> bool:
    if isinstance(request.rig, Rig):
        return bool(request.rig.radars)
    if Path(request.rig or "").suffix.lower() in YAML_SUFFIXES:
        return False
    stated = stated_rig(request.rig, [], bag.path if bag.path.is_dir() else bag.path.parent)
    return bool(stated.radar) or any(
        has_doppler(_first_look(bag, topic)[1]) for topic in bag.topics(*CLOUD_TYPES)
    )


def _first_look(bag: Bag, topic: str) -> tuple[str, list[str], str]:
    """The frame, the fields, and why there are none."""
    frame, fields, problem = "", list[str](), "it is empty"
    for message in islice(bag.messages([topic]), LOOK_AT):
        try:
            cloud = bag.decode(message)
            frame, columns = cloud.header.frame_id, cloud_columns(cloud)
        except InputError as error:
            problem = str(error)
            continue
        fields = list(columns) or fields
        if any(map(len, columns.values())):
            break
    return frame, fields, problem


def _has_gyro(bag: Bag, topic: str) -> bool:
    """An accelerometer alone is published as an IMU too, with -1 for the covariance of its rates."""
    for message in islice(bag.messages([topic]), LOOK_AT):
        with suppress(InputError):
            imu = bag.decode(message)
            rate = imu.angular_velocity
            if imu.angular_velocity_covariance[0] != -1 and any((rate.x, rate.y, rate.z)):
                return True
    return False


class BagSource(PointSource):
    """One pass finds every stamp, so that the second can hand the scans on in time order."""

    def __init__(self, bag: Bag, request: Request) -> None:
        super().__init__(bag.path, request)
        self._bag = bag
        self.format = f"ROS {1 if bag.ros1 else 2} bag"
        frames = self._radar_frames()
        self._imu_topic = self._choose_imu()  # even when it is not wanted, as it may hold the only clock
        triggers = bag.topics("Header") if bag.ros1 else []
        sensors = [*frames, *filter(None, [self._imu_topic])]
        self._stamps = {topic: Stamps(topic) for topic in (*sensors, *triggers)}
        self._held: dict[tuple[str, int], Message] = {}
        self._imu_values, self._imu_frame = array("d"), ""
        self._index(list(frames))

        self._clock = Clock(
            [self._stamps[t] for t in sensors], [self._stamps[t] for t in triggers], self.notes
        )
        self._tree = StaticFrames(bag, self.notes)
        self._body = self._tree.body(list(frames.values()))
        self.channels = [
            Channel(topic, self._clock.times_ns(self._stamps[topic]), self._tree.between(self._body, frame))
            for topic, frame in frames.items()
        ]

    def load(self, channel: Channel, row: int) -> Columns:
        if (channel.topic, row) not in self._held:
            raise InputError("the bag holds fewer messages than its index says")
        return cloud_columns(self._bag.decode(self._held[channel.topic, row]))

    def in_turn(self, order: list[tuple[Channel, int]]) -> Iterator[tuple[Channel, int]]:
        first_rows = {channel.topic: row for channel, row in reversed(order)}
        last_rows = {channel.topic: row for channel, row in order}
        messages, seen = self._bag.messages(first_rows), Counter[str]()
        early: dict[tuple[str, int], Message] = {}
        for channel, row in order:
            while seen[channel.topic] <= row:
                message = next(messages)
                if first_rows[message.topic] <= seen[message.topic] <= last_rows[message.topic]:
                    early[message.topic, seen[message.topic]] = message
                seen[message.topic] += 1
            self._held = {(channel.topic, row): early.pop((channel.topic, row))}
            yield channel, row

    def imu(self) -> ImuLog | None:
        if not self._imu_topic:
            return None
        values, times_ns = (
            np.array(self._imu_values).reshape(-1, 6),
            self._clock.times_ns(self._stamps[self._imu_topic]),
        )
        sound = np.isfinite(values).all(axis=1)
        if not values[sound, :3].any():
            raise InputError(f"{self._imu_topic} holds no angular velocities")
        mount = self._tree.between(self._body, self._imu_frame)
        sensor = Imu(mount_known=False) if mount is None else Imu(T_body_sensor=mount)
        rates, forces = values[sound, :3], values[sound, 3:]
        return ImuLog(
            self.path, times_ns[sound], rates, forces if forces.any() else None, sensor, self._imu_topic
        )

    def reference(self) -> Trajectory | None:
        topics = self._bag.topics("Odometry")
        if not topics:
            return None
        topic = min(topics, key=lambda name: not any(word in name for word in ("truth", "gt", "reference")))
        stamps, poses, frame = Stamps(topic), [], ""
        for message in self._bag.messages([topic]):
            odometry = self._bag.decode(message)
            stamps.add(*self._bag.header(message), message.received_ns)
            poses.append(pose_numbers(odometry.pose.pose.position, odometry.pose.pose.orientation))
            frame = odometry.child_frame_id
        times_ns, T_frame_body = self._clock.times_ns(stamps), self._tree.between(frame, self._body)
        rows = first_of_each_stamp(times_ns, in_order(times_ns))
        self.notes.append(f"{topic} is the reference. It is used for scoring only.")
        return Trajectory(
            times_ns[rows], pose_matrices(poses)[rows] @ (np.eye(4) if T_frame_body is None else T_frame_body)
        )

    def gnss(self) -> GnssTrack | None:
        topics = self._bag.topics("NavSatFix")
        if not topics:
            return None
        stamps, rows = Stamps(topics[0]), []
        for message in self._bag.messages(topics[:1]):
            fix = self._bag.decode(message)
            stamps.add(*self._bag.header(message), message.received_ns)
            place = (fix.latitude, fix.longitude, fix.altitude) if fix.status.status >= 0 else (0, 0, 0)
            rows.append([*place, *fix.position_covariance[[0, 4]]])
        values = np.nan_to_num(rows)
        return track_from_fixes(self.path, self._clock.times_ns(stamps), values[:, :3], values[:, 3:])

    def _radar_frames(self) -> dict[str, str]:
        """The frame of each cloud that has Doppler, or that the user asks for. The rest are lidars."""
        tables = self.stated.radar.values()
        asked = {topic.strip("/") for topic in (*self.request.topics, *(t.topic or "" for t in tables))}
        own_fields = {table.doppler_field for table in tables}
        looks = {topic: _first_look(self._bag, topic) for topic in self._bag.topics(*CLOUD_TYPES)}
        measuring = {frame for frame, fields, _ in looks.values() if has_radial_doppler(fields)}
        frames, others = {}, []
        for topic, (frame, fields, problem) in looks.items():
            if has_radial_doppler(fields) or topic.strip("/") in asked or own_fields.intersection(fields):
                frames[topic] = frame
            elif has_doppler(fields) and frame in measuring:  # the ARS548's move relative to the ground
                self.notes.append(f"{topic} is left out, as it seems to hold a radar's tracked objects.")
            elif has_doppler(fields):
                frames[topic] = frame
            else:
                others.append(
                    f"{topic} has the fields {', '.join(fields)}"
                    if fields
                    else f"{topic} is unusable, as {problem}"
                )
        if others and not frames:
            raise InputError(
                f"{self.path} has no cloud with Doppler: {'; '.join(others)}. "
                "Name one as doppler_field in a rig file"
            )
        if not frames:
            found = ", ".join(f"{topic} ({name})" for topic, name in self._bag.types.items()) or "nothing"
            raise InputError(
                f"no scans were found in {self.path}, which holds {found}; record {' or '.join(CLOUD_TYPES)}"
            )
        return frames

    def _choose_imu(self) -> str | None:
        topics, wanted = self._bag.topics("Imu"), self.stated.imu.topic
        if wanted:
            for topic in topics:
                if topic.strip("/") == wanted.strip("/"):
                    return topic
            raise InputError(f"{self.path} has no IMU on {wanted}; it has {', '.join(topics) or 'none'}")
        if len(topics) < 2:
            return next(iter(topics), None)
        chosen = max(topics, key=lambda topic: (_has_gyro(self._bag, topic), self._bag.counts[topic]))
        self.notes.append(f"Of the IMUs {', '.join(topics)}, the fastest gyro is used: {chosen}.")
        return chosen

    def _index(self, radars: list[str]) -> None:
        samples = {topic: sample_rows(self._bag.counts[topic]) for topic in radars}
        for message in self._bag.messages(self._stamps):
            stamps = self._stamps[message.topic]
            if message.topic == self._imu_topic:
                try:
                    imu = self._bag.decode(message)
                except InputError:
                    continue
                rate, force, self._imu_frame = (
                    imu.angular_velocity,
                    imu.linear_acceleration,
                    imu.header.frame_id,
                )
                self._imu_values.extend((rate.x, rate.y, rate.z, force.x, force.y, force.z))
            elif len(stamps) in samples.get(message.topic, ()):
                self._held[message.topic, len(stamps)] = message
            stamps.add(*self._bag.header(message), message.received_ns)
