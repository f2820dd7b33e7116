"""The messages of a bag, whether it is one file, several, or a ROS 2 folder."""

import re
import struct
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from oilbird.errors import InputError

SUFFIXES = (".bag", ".mcap", ".db3")
EXTRA_TYPES = {
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "radar_msgs/msg/RadarReturn": "\n".join(
        f"float32 {name}" for name in ("range", "azimuth", "elevation", "doppler_velocity", "amplitude")
    ),
    "radar_msgs/msg/RadarScan": "std_msgs/Header header\nradar_msgs/RadarReturn[] returns",
}
_SPLIT = re.compile(r"(_\d{4}(-\d\d){5})?_\d+$")  # `rosbag record --split` dates each part, too


class Message(NamedTuple):
    topic: str
    received_ns: int
    raw: bytes


def bag_parts(path: Path) -> list[Path]:
    """In order. Empty if the path is no bag."""
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return [path] if path.suffix.lower() in SUFFIXES else []
    metadata = path / "metadata.yaml"
    if metadata.is_file() and b"rosbag2_bagfile_information" in metadata.read_bytes():
        return [path]
    files = [file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES]
    return sorted(files, key=lambda file: [int(number) for number in re.findall(r"\d+", file.stem)][::-1])


@cache
def typestore(ros1: bool) -> Any:
    """Only standard types are read, so a bag's own definitions may be absent or broken."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, definition in EXTRA_TYPES.items():
        if name not in store.types:
            store.register(get_types_from_msg(definition, name))
    return store


def _close_all(readers: list[Any]) -> None:
    while readers:
        readers.pop().close()


class Bag:
    def __init__(self, path: Path) -> None:
        self.path, self._parts = path, bag_parts(path)
        if len({(_SPLIT.sub("", part.stem), part.suffix) for part in self._parts}) > 1:
            names = ", ".join(part.name for part in self._parts[:5])
            raise InputError(f"{path} holds several recordings ({names}); give the path of one")
        self.ros1 = self._parts[0].suffix.lower() == ".bag" and self._parts[0].is_file()
        self.types: dict[str, str] = {}
        """The type of each topic that has messages, without its package."""
        self.counts: Counter[str] = Counter()
        self._full_types: dict[str, str] = {}
        self._unpacked: list[Any] = []
        """Idle readers of a bag compressed by file, which rosbags unpacks whole each time it is opened."""
        weakref.finalize(self, _close_all, self._unpacked)
        for part in self._parts:
            with self._opened(part) as reader:
                for connection in (each for each in reader.connections if each.msgcount):
                    self._full_types[connection.topic] = connection.msgtype
                    self.counts[connection.topic] += connection.msgcount
        known = typestore(self.ros1).types
        self.types = {
            topic: name.rpartition("/")[2] if name in known else name
            for topic, name in sorted(self._full_types.items())
        }

    def topics(self, *types: str) -> list[str]:
        return [topic for topic, name in self.types.items() if name in types]

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        for part in self._parts:
            with self._opened(part) as reader:
                if connections := [each for each in reader.connections if each.topic in topics]:
                    with closing(reader.messages(connections)) as messages:
                        for connection, received_ns, raw in messages:
                            yield Message(connection.topic, received_ns, raw)

    def decode(self, message: Message) -> Any:
        store = typestore(self.ros1)
        deserialize = store.deserialize_ros1 if self.ros1 else store.deserialize_cdr
        try:
            return deserialize(message.raw, self._full_types[message.topic])
        except Exception as error:  # damaged bytes surface as many kinds of error
            raise InputError(f"a message on {message.topic} in {self.path} is damaged") from error

    def header(self, message: Message) -> tuple[int, int]:
        """The sequence number, which only ROS 1 has, and the stamp, without decoding the rest."""
        if len(message.raw) < 12:
            return 0, 0
        order = "<" if self.ros1 or message.raw[1] & 1 else ">"
        number, seconds, nanoseconds = struct.unpack_from(f"{order}III", message.raw)
        return number * self.ros1, seconds * 10**9 + nanoseconds

    @contextmanager
    def _opened(self, part: Path) -> Iterator[Any]:
        from rosbags import rosbag1, rosbag2

        try:
            if self._unpacked:
                reader = self._unpacked.pop()
            else:
                reader = (rosbag1.Reader if self.ros1 else rosbag2.Reader)(part)
                reader.open()
            try:
                yield reader
            finally:
                if not self.ros1 and reader.compression_mode == "file":
                    self._unpacked.append(reader)
                else:
                    reader.close()
        except Exception as error:  # likewise, from the container and from each decompressor
            remedy = "rosbag reindex" if self.ros1 else "ros2 bag reindex` or `mcap recover"
            cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
            raise InputError(
                f"{part} cannot be read ({cause}); if it was cut short, try `{remedy}`"
            ) from error
