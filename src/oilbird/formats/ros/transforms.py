"""The fixed frames of a robot, from /tf_static."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from oilbird.errors import InputError
from oilbird.formats.ros.bag import Bag
from oilbird.geometry import Array

BODY_FRAMES = ("base_link", "base_footprint")


def pose_numbers(position: Any, orientation: Any) -> tuple[float, ...]:
    return position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w


def pose_matrices(numbers: Sequence[tuple[float, ...]]) -> Array:
    rows, poses = np.array(numbers), np.tile(np.eye(4), (len(numbers), 1, 1))
    lengths = np.linalg.norm(rows[:, 3:], axis=1)
    if not (np.isfinite(rows).all() and ((lengths > 0.5) & (lengths < 2)).all()):
        raise InputError("a pose has no valid position or rotation")
    poses[:, :3, :3], poses[:, :3, 3] = Rotation.from_quat(rows[:, 3:]).as_matrix(), rows[:, :3]
    return poses


class StaticFrames:
    def __init__(self, bag: Bag, notes: list[str]) -> None:
        self._parents: dict[str, tuple[str, Array]] = {}
        topics = [topic for topic in bag.topics("TFMessage") if topic.endswith("tf_static")]
        for message in bag.messages(topics):
            try:
                for each in bag.decode(message).transforms:
                    (pose,) = pose_matrices(
                        [pose_numbers(each.transform.translation, each.transform.rotation)]
                    )
                    self._parents[each.child_frame_id.strip("/")] = each.header.frame_id.strip("/"), pose
            except InputError as error:
                notes.append(f"Part of {message.topic} is left out: {error}.")

    def body(self, sensors: list[str]) -> str:
        """The robot's base if a sensor is tied to it, else the top of a sensor's tree, else none."""
        known = {*self._parents, *(parent for parent, _ in self._parents.values())}
        tied = (base for base in BODY_FRAMES if any(self.between(base, s) is not None for s in sensors))
        tops = (self._top(sensor)[0] for sensor in sensors if sensor.strip("/") in known)
        return next(tied, None) or next(tops, "")

    def between(self, target: str, source: str) -> Array | None:
        """`T_target_source`, if the two are connected."""
        (top, T_top_target), (other_top, T_top_source) = self._top(target), self._top(source)
        return np.linalg.solve(T_top_target, T_top_source) if top and top == other_top else None

    def _top(self, frame: str) -> tuple[str, Array]:
        frame, pose = frame.strip("/"), np.eye(4)
        for _ in self._parents:  # bounded, in case the tree has a cycle
            if frame in self._parents:
                frame, step = self._parents[frame]
                pose = step @ pose
        return frame, pose
