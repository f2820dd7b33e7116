"""A timed sequence of poses, and its plain-text forms."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from oilbird.files import StrPath, write_text

Array = NDArray[Any]


def format_time(time_ns: int) -> str:
    """Seconds with all nine decimals, which a float cannot hold."""
    seconds, nanoseconds = divmod(abs(int(time_ns)), 10**9)
    return f"{'-' * (int(time_ns) < 0)}{seconds}.{nanoseconds:09d}"


@dataclass(frozen=True, eq=False)
class Trajectory:
    times_ns: Array
    """(N,) int64, increasing."""
    T_world_body: Array
    """(N, 4, 4)."""
    oriented: bool = True
    """False for a track of positions only, such as GPS; its rotations are then the identity."""
    timed: bool = True
    """False where the source has no clock, such as a KITTI file; `times_ns` then counts rows."""

    def __len__(self) -> int:
        return len(self.times_ns)

    @property
    def positions(self) -> Array:
        return self.T_world_body[:, :3, 3]

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(np.diff(self.positions, axis=0), axis=1).sum())

    def tum_rows(self) -> list[str]:
        """`time x y z qx qy qz qw`, at full precision."""
        from scipy.spatial.transform import Rotation

        if not len(self):
            return []
        quaternions_xyzw = Rotation.from_matrix(self.T_world_body[:, :3, :3]).as_quat()
        values = np.hstack([self.positions, quaternions_xyzw])
        return [f"{format_time(t)} {_join(row)}" for t, row in zip(self.times_ns, values, strict=True)]

    def kitti_rows(self) -> list[str]:
        """The top three rows of each pose matrix, at full precision."""
        return [_join(pose[:3].ravel()) for pose in self.T_world_body]

    def save(self, path: StrPath, layout: Literal["tum", "kitti"] = "tum") -> None:
        rows = {"tum": self.tum_rows, "kitti": self.kitti_rows}[layout]()
        write_text(path, "".join(f"{row}\n" for row in rows))


def _join(values: Array) -> str:
    return " ".join(map(repr, (values + 0.0).tolist()))  # adding zero clears the sign of -0.0
