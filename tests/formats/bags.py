"""Small bags, written message by message."""

from contextlib import contextmanager

import numpy as np
from rosbags import rosbag1, rosbag2

from oilbird.formats.ros.bag import typestore

T0 = 1_700_000_000 * 10**9
TICK = 10**8
POINTS = np.array([[10.0, 1, 0.5, -2, 7], [20, -3, 1, -1.5, 12], [35, 8, -0.5, -1, 3]])
FIELDS = ("x", "y", "z", "doppler", "rcs")


class Recorder:
    def __init__(self, writer, ros1):
        self.writer, self.ros1, self.store, self.connections = writer, ros1, typestore(ros1), {}

    def make(self, name, *fields):
        return self.store.types[name.replace("/", "/msg/")](*fields)

    def header(self, stamp, frame="radar", number=0):
        time = self.make("builtin_interfaces/Time", *divmod(stamp, 10**9))
        return self.make("std_msgs/Header", *[number][: self.ros1], time, frame)

    def write(self, topic, received, message, keep_bytes=None):
        kind = message.__msgtype__
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        raw = (self.store.serialize_ros1 if self.ros1 else self.store.serialize_cdr)(message, kind)
        self.writer.write(self.connections[topic], received, raw[:keep_bytes])

    def cloud(self, stamp, rows=POINTS, fields=FIELDS, frame="radar", number=0, dtype="<f4"):
        rows = np.ascontiguousarray(rows, dtype)
        size = rows.itemsize
        described = [
            self.make("sensor_msgs/PointField", n, size * k, 6 + size // 4, 1) for k, n in enumerate(fields)
        ]
        layout = 1, len(rows), described, dtype[0] == ">", size * len(fields), rows.nbytes
        return self.make(
            "sensor_msgs/PointCloud2",
            self.header(stamp, frame, number),
            *layout,
            rows.ravel().view("u1"),
            False,
        )

    def imu(self, stamp, rate=(0, 0, 0.1), force=(0, 0, 9.8), frame="imu"):
        rate, force = (self.make("geometry_msgs/Vector3", *vector) for vector in (rate, force))
        attitude = self.make("geometry_msgs/Quaternion", 0, 0, 0, 1)
        first, second, third = np.zeros((3, 9))
        return self.make(
            "sensor_msgs/Imu", self.header(stamp, frame), attitude, first, rate, second, force, third
        )

    def frames(self, *links):
        """Each link is a parent, a child, a position and a yaw."""
        transforms = [
            self.make(
                "geometry_msgs/TransformStamped",
                self.header(T0, parent),
                child,
                self.make(
                    "geometry_msgs/Transform",
                    self.make("geometry_msgs/Vector3", *position),
                    self.make("geometry_msgs/Quaternion", 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)),
                ),
            )
            for parent, child, position, yaw in links
        ]
        self.write("/tf_static", T0, self.make("tf2_msgs/TFMessage", transforms))


@contextmanager
def recording_to(path, storage="mcap", compression=None):
    if path.suffix == ".bag":
        writer = rosbag1.Writer(path)
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
    with writer:
        yield Recorder(writer, path.suffix == ".bag")


def plain_bag(path, storage="mcap", ticks=range(6), compression=None):
    with recording_to(path, storage, compression) as bag:
        for tick in ticks:
            bag.write("/imu", T0 + tick * TICK + 1, bag.imu(T0 + tick * TICK - 5))
            bag.write("/radar", T0 + tick * TICK + 2, bag.cloud(T0 + tick * TICK))
    return path
