"""Poses in an earlier map, with no initial pose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oilbird.errors import InputError
from oilbird.estimate import Estimate, Status, as_trajectory, in_order
from oilbird.geometry import Array, Trajectory, se3
from oilbird.protocols import FrontEnd, Submap
from oilbird.sensors import Measurement, Rig
from oilbird.slam.front_ends import front_end_for, settings_for
from oilbird.slam.map import Map
from oilbird.slam.prior_maps import PriorMap, SavedMap
from oilbird.slam.recognition import are_close
from oilbird.slam.settings import Settings

MAX_COAST = 2.0  # submap lengths that odometry may carry the pose without the map
GATE_SHARE, GATE_RAD = 0.1, 0.05  # of a submap length; how far a match may be from the prediction
CONSULT_EVERY_NS = 80_000_000  # the views of faster scans share most of their points
EAGER_SEARCHES, SEARCH_EVERY = 10, 4  # consultations


class Localizer:
    """Odometry follows the live scans, and each match to the map corrects it.

    `T_world_body` is in the map's frame, and means nothing while the status is lost. The covariance is
    that of the pose in the map.
    """

    def __init__(
        self,
        rig: Rig | FrontEnd,
        map: Map | PriorMap,
        settings: Settings | None = None,
        near: Sequence[float] | None = None,
    ) -> None:
        settings = (
            settings_for(map, settings or Settings()) if isinstance(map, Map) else settings or Settings()
        )
        self._front = front_end_for(rig, settings) if isinstance(rig, Rig) else rig
        self._drift = self._front.drift
        if self._drift.scene_depth and not isinstance(map, Map):
            raise InputError("a camera can only be found in a map that `oilbird run` made with a camera")
        self.map = map
        self._map = SavedMap(map, self._front) if isinstance(map, Map) else map
        self._near = None if near is None else np.array(near, float)
        if self._near is not None and (self._near.shape != (2,) or not np.isfinite(self._near).all()):
            raise InputError(f"near must be two numbers, x and y, not {near}")
        self._T_world_odom: Array | None = None
        self._covariance: Array | None = None  # None until the map has confirmed the pose
        self._search_chances, self._coasted = 0, np.inf
        self._consulted_ns = -np.inf
        self._estimates: list[Estimate] = []
        self._skipped: list[tuple[int, Estimate]] = []

    def add(self, measurement: Measurement) -> Estimate | None:
        """The pose at a scan, or None for a measurement that is not one."""
        odometry = self._front.add(measurement)
        self._front.take_submaps()
        if odometry is None:
            return None
        if odometry.status is Status.SKIPPED:
            self._skipped.append((len(self._estimates), self._in_map(odometry, Status.SKIPPED)))
            return self._skipped[-1][1]

        self._predict(odometry)
        if odometry.time_ns - self._consulted_ns >= CONSULT_EVERY_NS:
            self._consulted_ns, estimate = odometry.time_ns, self._consult_map(odometry)
        else:
            status = Status.LOST if odometry.status is Status.LOST else self._estimates[-1].status
            estimate = self._in_map(odometry, status)
        self._estimates.append(estimate)
        return estimate

    def estimates(self) -> list[Estimate]:
        """One per scan given, each as it was known at the time, but with late stamps repaired."""
        pairs = zip(self._estimates, self._front.history(), strict=True)
        return in_order(
            [replace(estimate, time_ns=later.time_ns) for estimate, later in pairs], self._skipped
        )

    def trajectory(self) -> Trajectory:
        return as_trajectory(self.estimates())

    def view(self) -> Submap | None:
        """What the last scan saw, in the body frame."""
        return self._front.view(wide=False)

    def findings(self) -> dict[str, Any]:
        self._front.history()
        return self._front.findings()

    def _consult_map(self, odometry: Estimate) -> Estimate:
        if self._correct(odometry):
            self._search_chances, self._coasted, self._near = 0, 0.0, None
            return self._in_map(odometry, Status.TRACKED)
        estimate = self._in_map(odometry, Status.COASTING if self._coasted <= MAX_COAST else Status.LOST)
        if estimate.status is Status.LOST:
            self._search(odometry)
        return estimate

    def _predict(self, odometry: Estimate) -> None:
        last, drift = self._estimates[-1] if self._estimates else odometry, self._drift
        metres = float(np.linalg.norm(odometry.T_odom_body[:3, 3] - last.T_odom_body[:3, 3]))
        # A kidnapping looks like a poor match, so only unbroken tracking may stand in for the map.
        self._coasted += metres / drift.submap_length if odometry.status is Status.TRACKED else np.inf
        if self._covariance is not None:
            self._covariance = self._covariance + np.diag(drift.sigmas**2) * metres
            self._covariance[:6, :6] += odometry.covariance

    def _correct(self, odometry: Estimate) -> bool:
        if self._T_world_odom is None:
            return False
        predicted = self._T_world_odom @ odometry.T_odom_body
        surroundings = self._map.around(predicted)
        if surroundings is None or (view := self._front.view(wide=False)) is None:
            return False
        (target, T_world_target), self._drift = surroundings, self._front.drift.at(view)
        match = target.refine(view, np.linalg.solve(T_world_target, predicted))
        if match is None:
            return False
        measured = T_world_target @ match.T_target_source
        if not are_close(predicted, measured, GATE_SHARE * self._drift.submap_length, GATE_RAD):
            return False

        if self._covariance is None:
            pose, self._covariance = measured, match.covariance
        else:
            gain = self._covariance @ np.linalg.pinv(self._covariance + match.covariance, hermitian=True)
            pose = predicted @ se3.from_vector(
                gain @ se3.as_vector(np.linalg.solve(predicted, measured))[: len(gain)]
            )
            self._covariance = self._covariance - gain @ self._covariance
        self._T_world_odom = pose @ np.linalg.inv(odometry.T_odom_body)
        return True

    def _search(self, odometry: Estimate) -> None:
        """A find is only a guess until the next scan matches it."""
        self._search_chances += odometry.status in (Status.TRACKED, Status.DEGENERATE)
        if self._search_chances > EAGER_SEARCHES and self._search_chances % SEARCH_EVERY:
            return
        view = self._front.view(wide=True)
        if view and (found := self._map.find(view, self._near)) is not None:
            self._T_world_odom, self._covariance = found @ np.linalg.inv(odometry.T_odom_body), None

    def _in_map(self, odometry: Estimate, status: Status) -> Estimate:
        T_world_odom = np.eye(4) if self._T_world_odom is None else self._T_world_odom
        covariance = np.diag([np.inf] * 6)
        if self._covariance is not None and status is not Status.LOST:
            covariance = self._covariance[:6, :6]
        return replace(
            odometry.moved_to(T_world_odom @ odometry.T_odom_body), status=status, covariance=covariance
        )
