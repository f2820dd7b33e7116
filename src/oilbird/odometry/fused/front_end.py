"""A radar's front end whose steps a camera corrects. The map, the loops and the scale stay the radar's."""

from typing import Any

import numpy as np

from oilbird.estimate import Estimate, Status, skipped
from oilbird.odometry.fused.blend import Blend, CameraStep
from oilbird.odometry.visual.front_end import VisualFrontEnd
from oilbird.protocols import FrontEnd, Submap
from oilbird.sensors import Image, Measurement, Rig


class FusedFrontEnd:
    """Gives an estimate for each of the radar's scans, and none for an image."""

    def __init__(self, radar: FrontEnd, camera: VisualFrontEnd, rig: Rig) -> None:
        self.kind, self.group, self.drift = radar.kind, radar.group, radar.drift
        self.describer, self.registrar = radar.describer, radar.registrar
        self._radar, self._camera, self._rig = radar, camera, rig
        self._live = self._hindsight = Blend(rig, radar.drift)
        self._latest: Estimate | None = None

    def add(self, measurement: Measurement) -> Estimate | None:
        if isinstance(measurement, Image):
            self._camera.add(measurement)
            self._camera.take_submaps()
            return None
        estimate = self._radar.add(measurement)
        if estimate is None:
            return None
        if estimate.status is Status.SKIPPED:
            return skipped(estimate.time_ns, self._latest)
        self._latest = self._live.add(estimate, self._camera_step(self._latest or estimate, estimate))
        return self._latest

    def take_submaps(self) -> list[Submap]:
        return self._radar.take_submaps()

    def view(self, wide: bool) -> Submap | None:
        return self._radar.view(wide)

    def finish(self) -> None:
        self._radar.finish()
        self._camera.finish()

    def history(self) -> list[Estimate]:
        scans, self._hindsight = self._radar.history(), Blend(self._rig, self.drift)
        pairs = zip(scans[:1] + scans, scans, strict=False)
        return [self._hindsight.add(scan, self._camera_step(before, scan)) for before, scan in pairs]

    def findings(self) -> dict[str, Any]:
        fusion = {
            "healthy_scans": self._hindsight.healthy_scans,
            "rescued_scans": self._hindsight.rescued_scans,
        }
        return self._radar.findings() | {"camera": self._camera.findings()["camera"], "fusion": fusion}

    def _camera_step(self, before: Estimate, after: Estimate) -> CameraStep | None:
        start, end = self._camera.at(before.time_ns), self._camera.at(after.time_ns)
        if start is None or end is None or start.segment != end.segment:
            return None
        return CameraStep(np.linalg.solve(start.pose, end.pose), min(start.points, end.points), end.segment)
