"""Writes a drive with point radars as a ROS 2 bag."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.files import StrPath
from oilbird.geometry import Array
from oilbird.sensors import ImuSample, PointScan
from oilbird.simulate.car import START_NS, PointDrive
from oilbird.simulate.folders import filling

_FIELDS = ("x", "y", "z", "doppler", "rcs")
_FLOAT32 = 7


def write_bag(drive: PointDrive, folder: StrPath, on_scan: Callable[[], object] = lambda: None) -> None:
    """Fill a new or empty folder. A failure or an interruption leaves no part of the recording."""
    from rosbags.rosbag2 import StoragePlugin, Writer

    with filling(folder) as draft:
        with Writer(draft / "drive", version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            messages, poses = _Messages(writer), iter(drive.reference().T_world_body)
            messages.mounts(drive.mounts)
            for measurement in drive:
                if isinstance(measurement, ImuSample):
                    messages.imu(measurement)
                else:
                    messages.scan(measurement)
                    messages.truth(measurement.time_ns, next(poses))
                    on_scan()
        for part in list((draft / "drive").iterdir()):
            part.rename(draft / part.name)
        (draft / "drive").rmdir()


class _Messages:
    def __init__(self, writer: Any) -> None:
        from rosbags.typesys import Stores, get_typestore

        self._writer, self._store = writer, get_typestore(Stores.ROS2_HUMBLE)
        self._connections: dict[str, Any] = {}

    def mounts(self, mounts: dict[str, Array]) -> None:
        transforms = [
            self._make(
                "geometry_msgs/TransformStamped",
                self._header(START_NS, "base_link"),
                f"radar_{name}",
                self._make("geometry_msgs/Transform", self._vector(mount[:3, 3]), self._quaternion(mount)),
            )
            for name, mount in mounts.items()
        ]
        self._write("/tf_static", START_NS, self._make("tf2_msgs/TFMessage", transforms))

    def scan(self, scan: PointScan) -> None:
        assert scan.strength_db is not None
        rows = np.column_stack([scan.points, scan.doppler, scan.strength_db]).astype("<f4")
        fields = [
            self._make("sensor_msgs/PointField", name, 4 * k, _FLOAT32, 1) for k, name in enumerate(_FIELDS)
        ]
        layout = 1, len(rows), fields, False, 4 * len(_FIELDS), rows.nbytes
        header = self._header(scan.time_ns, f"radar_{scan.radar}")
        cloud = self._make("sensor_msgs/PointCloud2", header, *layout, rows.ravel().view(np.uint8), True)
        self._write(f"/radar/{scan.radar}/points", scan.time_ns, cloud)

    def imu(self, sample: ImuSample) -> None:
        assert sample.acceleration is not None
        unknown, absent = np.zeros(9), np.array([-1.0, *[0] * 8])
        message = self._make(
            "sensor_msgs/Imu",
            self._header(sample.time_ns, "base_link"),
            *(self._make("geometry_msgs/Quaternion", 0, 0, 0, 1), absent),
            *(self._vector(sample.angular_velocity), unknown),
            *(self._vector(sample.acceleration), unknown),
        )
        self._write("/imu", sample.time_ns, message)

    def truth(self, time_ns: int, T_world_body: Array) -> None:
        position, unknown = self._make("geometry_msgs/Point", *T_world_body[:3, 3]), np.zeros(36)
        pose = self._make("geometry_msgs/Pose", position, self._quaternion(T_world_body))
        twist = self._make("geometry_msgs/Twist", self._vector(unknown[:3]), self._vector(unknown[:3]))
        message = self._make(
            "nav_msgs/Odometry",
            self._header(time_ns, "world"),
            "base_link",
            self._make("geometry_msgs/PoseWithCovariance", pose, unknown),
            self._make("geometry_msgs/TwistWithCovariance", twist, unknown),
        )
        self._write("/ground_truth", time_ns, message)

    def _make(self, name: str, *fields: Any) -> Any:
        return self._store.types[name.replace("/", "/msg/")](*fields)

    def _header(self, time_ns: int, frame: str) -> Any:
        return self._make(
            "std_msgs/Header", self._make("builtin_interfaces/Time", *divmod(time_ns, 10**9)), frame
        )

    def _vector(self, values: Array) -> Any:
        return self._make("geometry_msgs/Vector3", *values.tolist())

    def _quaternion(self, pose: Array) -> Any:
        return self._make("geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3]).as_quat())

    def _write(self, topic: str, time_ns: int, message: Any) -> None:
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(topic, kind, typestore=self._store)
        self._writer.write(self._connections[topic], time_ns, self._store.serialize_cdr(message, kind))
