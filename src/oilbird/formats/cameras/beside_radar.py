"""A radar's recording, with the frames of the camera on the same rig among its measurements."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.formats.cameras.calibration import StatedCamera
from oilbird.formats.cameras.recording import CameraRecording, FrameSource
from oilbird.formats.recording import Recording, Request, noting_damage
from oilbird.geometry import Trajectory
from oilbird.sensors import GnssTrack, Image, ImuSample, Measurement, Rig


def with_camera(radar: Recording, request: Request) -> Recording:
    """The same recording, unless a camera was asked for or comes calibrated with it."""
    if radar.rig.camera or not request.camera or (isinstance(request.rig, Rig) and not request.rig.camera):
        return radar
    stated = StatedCamera.find(request, radar.path if radar.path.is_dir() else radar.path.parent, [])
    if stated.table or stated.camera:
        return RadarAndCamera(radar, _frames(radar, request, stated), request)
    if radar.format == "RADIATE":
        from oilbird.formats.radiate import camera_frames

        with noting_damage(radar.notes, "camera"):
            if (frames := camera_frames(radar.path, [])) and not frames.camera:
                raise InputError("copy the SDK's default-calib.yaml into the folder to use it")
            return RadarAndCamera(radar, frames, request) if frames else radar
    return radar


def _frames(radar: Recording, request: Request, stated: StatedCamera) -> FrameSource:
    from oilbird.formats.cameras.bag import BagFrames
    from oilbird.formats.cameras.plain import frame_source
    from oilbird.formats.radiate import camera_frames
    from oilbird.formats.ros.bag import Bag, bag_parts

    if stated.table and stated.table.images:
        folder = radar.path if radar.path.is_dir() else radar.path.parent
        return frame_source(folder, folder / stated.table.images, stated.table, beside_radar=True)
    if bag_parts(radar.path):
        return BagFrames(Bag(radar.path), replace(request, topics=()))
    if radar.format == "RADIATE" and (frames := camera_frames(radar.path, [])):
        return frames
    raise InputError(f"the rig of {radar.path} has a camera; name its folder with images = in the rig file")


class RadarAndCamera(Recording):
    """Scans are the radar's. Each follows the first frame that is not older, to allow interpolation."""

    def __init__(self, radar: Recording, frames: FrameSource, request: Request) -> None:
        self.radar, self.path, self.format, self.notes = radar, radar.path, radar.format, radar.notes
        self.scan_times_ns, self.imu_times_ns = radar.scan_times_ns, radar.imu_times_ns
        start, stop = np.searchsorted(np.maximum.accumulate(frames.times_ns), self.scan_times_ns[[0, -1]])
        if (
            start == stop
            and start in (0, len(frames.times_ns))
            and frames.times_ns[0] != self.scan_times_ns[-1]
        ):
            raise InputError(
                f"no frame of the camera falls within the scans of {self.path}; check the clocks"
            )
        first = max(int(start) - 1, 0)
        self.camera = CameraRecording(frames, Request(request.rig, first, int(stop) + 1 - first))
        table = StatedCamera.find(request, frames.folder, []).table
        self._source = table.model_dump(include={"topic", "images"}, exclude_none=True) if table else {}
        self.rig = replace(radar.rig, camera=self.camera.rig.camera)
        self.notes += [
            note for note in self.camera.notes if note not in self.notes and "reference" not in note
        ]

    def stream(self, threads: int = 1) -> Iterator[Measurement]:
        frames, latest_ns = self.camera.stream(threads), -(2**63)
        for measurement in self.radar.stream(threads):
            while not isinstance(measurement, ImuSample) and latest_ns < measurement.time_ns:
                if (frame := next(frames, None)) is None:
                    break
                if isinstance(frame, Image):
                    latest_ns = frame.time_ns
                    yield frame
                elif (note := "Some of the camera's frames cannot be read.") not in self.notes:
                    self.notes.append(note)
            yield measurement

    def reference(self) -> Trajectory | None:
        return self.radar.reference()

    def gnss(self) -> GnssTrack | None:
        return self.radar.gnss()

    def rig_tables(self) -> dict[str, Any]:
        return self.radar.rig_tables() | {"camera.main": super().rig_tables()["camera.main"] | self._source}
