"""Learning from one flight what the radar needs in order to do without the camera."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from oilbird.chirp import AntennaArray, Chirp
from oilbird.drone.clock import camera_lead, channel_errors, interpolate
from oilbird.drone.mapping import Mapping
from oilbird.drone.paper import PaperRegression
from oilbird.drone.process import Process
from oilbird.drone.radar import Observation
from oilbird.drone.tracker import Tracker, locate_echoes
from oilbird.errors import InputError
from oilbird.fmcw.angles import DirectionFinder
from oilbird.geometry import Array, se3


@dataclass(frozen=True, eq=False)
class Calibration:
    positions: Array
    """The virtual antennas that it is for."""
    max_velocity: float
    gains: Array
    """Each channel's complex error."""
    usual_misfit: float
    mapping: Mapping
    paper: PaperRegression

    @classmethod
    def nominal(cls, chirp: Chirp, array: AntennaArray) -> "Calibration":
        """A flawless radar, with positions in its own frame."""
        gains = np.ones(chirp.channels, np.complex64)
        return cls(
            array.positions(chirp), chirp.max_velocity, gains, 0.2, Mapping.identity(), PaperRegression(())
        )

    def for_radar(self, chirp: Chirp, array: AntennaArray) -> "Calibration":
        """For another recording, whose timing may differ."""
        positions = array.positions(chirp)
        if positions.shape != self.positions.shape or not np.allclose(positions, self.positions, rtol=0.005):
            raise InputError("it was made with another board, band or order of transmitters; calibrate again")
        return replace(self, max_velocity=chirp.max_velocity)

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"gains": np.array([self.gains.real, self.gains.imag])}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Calibration":
        def arrays(table: dict[str, Any]) -> dict[str, Any]:
            return {
                name: np.array(value) if isinstance(value, list) else value for name, value in table.items()
            }

        residuals, regressions = (
            tuple(Process(**arrays(table)) for table in tables)
            for tables in (values["mapping"]["residuals"], values["paper"]["processes"])
        )
        parts = {
            "gains": (np.array([1, 1j]) @ values["gains"]).astype(np.complex64),
            "mapping": Mapping(**arrays(values["mapping"] | {"residuals": residuals})),
            "paper": PaperRegression(regressions),
        }
        return cls(**arrays(values) | parts)


class Calibrated(NamedTuple):
    calibration: Calibration
    camera_lead_s: float
    """The camera's clock less the radar's."""
    times_s: Array
    """Of the pairs, on the radar's clock."""
    camera_points: Array
    raw_points: Array
    """The radar's, before calibration."""
    fitted_points: Array


def calibrate(
    chirp: Chirp,
    array: AntennaArray,
    observations: Sequence[Observation],
    camera_s: Array,
    camera_points: Array,
) -> Calibrated:
    """From the radar's frames, and the times and places at which the camera saw the drone."""
    nominal = Calibration.nominal(chirp, array)
    tracker, positions = Tracker(nominal), nominal.positions
    echoes = [
        (each, fix.echo) for each in observations if (fix := tracker.add(each)) and fix.echo is not None
    ]
    radar_s = np.array([each.time_ns / 1e9 for each, _ in echoes])
    ranges = np.reshape([each.ranges[echo] for each, echo in echoes], (-1, 1))
    snapshots = np.reshape([each.snapshots[echo] for each, echo in echoes], (-1, chirp.channels))

    lead_s = camera_lead(radar_s, ranges[:, 0], snapshots, positions, camera_s, camera_points)
    seen, paired = interpolate(radar_s + lead_s, camera_s, camera_points)
    seen, ranges, snapshots = seen[paired], ranges[paired], snapshots[paired]
    finder = DirectionFinder(positions)
    raw = ranges * locate_echoes(snapshots, finder, positions)[0]

    # Gains and geometry in turn, starting from sensors that face the same way.
    mapping = nominal.mapping
    for _ in range(2):
        gains = _channel_gains(
            snapshots, se3.transform(np.linalg.inv(mapping.T_camera_radar), seen), positions
        )
        directions, misfits = locate_echoes(snapshots / gains, finder, positions)
        mapping = Mapping.fit(ranges * directions, seen)

    all_s = np.array([each.time_ns / 1e9 for each in observations])
    targets, in_view = interpolate(all_s + lead_s, camera_s, camera_points)
    paper = PaperRegression.fit(list(compress(observations, in_view)), targets[in_view])
    calibration = replace(
        nominal, gains=gains, usual_misfit=float(misfits.mean()), mapping=mapping, paper=paper
    )
    return Calibrated(calibration, lead_s, radar_s[paired], seen, raw, mapping.apply(ranges * directions))


def _channel_gains(snapshots: Array, targets: Array, positions: Array) -> Array:
    """What the echoes share once their known directions are taken out. It holds in every direction."""
    shared = np.linalg.svd(channel_errors(snapshots, targets, positions), full_matrices=False)[2][0]
    # A phase ramp looks like a rotation, which is the mapping's to find.
    plane = np.column_stack([np.ones(len(positions)), positions - positions.mean(axis=0)])
    shared *= np.exp(-1j * np.angle(shared.sum()))
    for _ in range(2):
        shared *= np.exp(-1j * plane @ np.linalg.lstsq(plane, np.angle(shared))[0])
    return (shared * np.sqrt(len(shared))).astype(np.complex64)
