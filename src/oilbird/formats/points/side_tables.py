"""The IMU, GPS and reference tables that a user may put beside their own detections."""

from dataclasses import replace
from pathlib import Path

from oilbird.errors import InputError
from oilbird.formats.folders import GNSS_TABLES, IMU_TABLES, REFERENCE_TABLES, find_table
from oilbird.formats.imu_table import read_imu_table
from oilbird.formats.logs import ImuLog
from oilbird.formats.points.recording import PointSource
from oilbird.formats.trajectories import read_gnss, read_trajectory
from oilbird.geometry import Trajectory
from oilbird.sensors import GnssTrack, Imu


class SourceWithTables(PointSource):
    def imu(self) -> ImuLog | None:
        file = self._find(IMU_TABLES)
        return replace(read_imu_table(file, self.notes), sensor=Imu(mount_known=False)) if file else None

    def gnss(self) -> GnssTrack | None:
        file = self._find(GNSS_TABLES)
        return read_gnss(file) if file else None

    def reference(self) -> Trajectory | None:
        file = self._find(REFERENCE_TABLES)
        reference = read_trajectory(file) if file else None
        if reference and not reference.timed:
            raise InputError(f"{file} has no times; save it in TUM form")
        return reference

    def _find(self, stems: tuple[str, ...]) -> Path | None:
        return find_table(self.path if self.path.is_dir() else self.path.parent, stems)
