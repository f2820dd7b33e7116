"""A palm-sized quadcopter flying in a room, before an IWR6843ISK-ODS and a depth camera."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

import cv2
import numpy as np
import tomli_w
from scipy.spatial.transform import Rotation

from oilbird.chirp import AdcFrame, Chirp
from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.ti import BOARDS
from oilbird.geometry import Array
from oilbird.simulate.adc import AdcRenderer, Flaws, dca1000_bytes, digitise, write_cfg
from oilbird.simulate.folders import filling
from oilbird.simulate.randomness import stream
from oilbird.simulate.room import DepthCamera, Room

CHIRP = Chirp(
    start_hz=60e9,
    slope_hz_per_s=60e12,
    idle_s=130e-6,
    adc_start_s=6e-6,
    ramp_s=60e-6,
    sample_rate_hz=2.5e6,
    samples=128,
    loops=32,
    frame_period_s=0.05,
    transmitters=(0, 1, 2),
)
FLAWS = Flaws(gain_db=1.5, phase_deg=20.0, ripple_deg=6.0, range_bias_m=0.12)
SPAN_M = 0.13
EMPTY_S = 1.5
"""The room is empty for so long at each end of a flight."""

_NOISE = 10.0
_CAMERA_PERIOD_S = 1 / 15
_HUBS = 0.04 * np.array([[1, 1, 0.3], [1, -1, 0.3], [-1, 1, 0.3], [-1, -1, 0.3]])
_BODY = np.vstack([_HUBS * [0.9, 0.9, 0], [0.01, 0, 0]])
_REFLECTOR = np.array([0, 0, 0.025])
_BLADE_M = 0.03
_BODY_RCS, _BLADE_RCS, _REFLECTOR_RCS = 1.3e-3, 1.6e-4, 0.03


class Flight:
    """`room` chooses the furniture and the board's flaws, and `seed` the route, the clocks and the noise.
    The "camera" area is about what the camera sees; the "room" area is twice as wide."""

    chirp, array, camera = CHIRP, BOARDS["iwr6843ods"], DepthCamera()

    def __init__(
        self,
        seed: int = 0,
        *,
        room: int = 0,
        seconds: float = 30.0,
        area: Literal["camera", "room"] = "camera",
        reflector: bool = True,
    ) -> None:
        if not 0.1 <= seconds <= 3600:
            raise InputError(f"a flight lasts from 0.1 to 3600 seconds, not {seconds}")
        self._keys, self._room, self._seconds, self._reflector = (seed, room), Room(room), seconds, reflector
        self._renderer = AdcRenderer(CHIRP, self.array, FLAWS, board=room)
        random = stream("flight", *self._keys)
        self._reach = np.array([1.15, *np.radians([30, 20] if area == "camera" else [58, 36])])
        self._route_hz = random.uniform([[0.04], [0.09], [0.5]], [[0.08], [0.16], [1.3]], (3, 4))
        self._route_phases = random.uniform(0, 2 * np.pi, (3, 4))
        self.camera_lead_s = 1.7e9 + random.uniform(-1, 1)
        """The camera's clock less the radar's."""

    def __len__(self) -> int:
        return round(self._seconds / CHIRP.frame_period_s)

    def is_flying(self, time_s: float) -> bool:
        return EMPTY_S <= time_s < self._seconds - EMPTY_S

    def truth(self) -> Array:
        """Rows of time, x, y, z in the middle of each frame with a drone, in the camera's frame."""
        starts = np.array([k * CHIRP.frame_period_s for k in range(len(self))])
        times = starts[list(map(self.is_flying, starts))] + CHIRP.loops * CHIRP.loop_s / 2
        return np.column_stack([times, (self._route(times)[0] - self.camera.position) @ self.camera.rotation])

    def frames(self) -> Iterator[AdcFrame]:
        for number in range(len(self)):
            random, start_s = stream("drone frame", *self._keys, number), number * CHIRP.frame_period_s
            times = start_s + self._renderer.chirp_times_s
            moving = [self._room.swaying(times)]
            if self.is_flying(start_s):
                moving.append(self._scatterers(times, random))
            paths = self._room.paths(*map(np.concatenate, zip(*moving, strict=True)))
            # The chip's phase drifts and jitters, so the background never cancels exactly.
            drift = np.exp(1j * (0.1 * np.sin(start_s / 9) + random.normal(0, 0.01)))
            samples = np.complex64(drift) * (self._static + self._renderer.render_paths(*paths))
            yield AdcFrame(round(start_s * 1e9), digitise(samples, _NOISE, random))

    def depth_images(self) -> Iterator[tuple[int, Array]]:
        """Nanoseconds on the camera's clock, and uint16 millimetres."""
        camera, rays = self.camera, self.camera.rays()
        empty, units = camera.room_depth(self._room), rays / np.linalg.norm(rays, axis=-1, keepdims=True)
        for number, time_s in enumerate(np.arange(0.3, self._seconds, _CAMERA_PERIOD_S)):
            random, depth = stream("depth image", *self._keys, number), empty.copy()
            if self.is_flying(time_s):
                (centre,), attitude = self._route(np.array([time_s]))
                sight = centre - camera.position
                near = units @ sight > np.sqrt(sight @ sight - SPAN_M**2)
                parts = centre + np.vstack([_HUBS, np.zeros(3)]) @ attitude.as_matrix()[0].T
                drone = camera.sphere_depth(rays[near], parts, np.array([0.02] * 4 + [0.03]))
                depth[near] = np.minimum(depth[near], drone)
            stamp_s = time_s + self.camera_lead_s + random.normal(0, 0.002)
            yield round(stamp_s * 1e6) * 1000, camera.measure(depth, random)

    @cached_property
    def _static(self) -> Array:
        tracks = self._room.furniture[:, None].repeat(len(self._renderer.chirp_times_s), axis=1)
        return self._renderer.render_paths(*self._room.paths(tracks, self._room.furniture_rcs))

    def _route(self, times_s: Array) -> tuple[Array, Rotation]:
        """Slow sweeps in range, azimuth, elevation and heading, with the tremor of a small drone."""
        waves = np.sin(2 * np.pi * self._route_hz * times_s[:, None, None] + self._route_phases)
        sweeps = np.array([0.72, 0.28, 0.006]) @ waves
        distance, azimuth, elevation = (sweeps[:, :3] * self._reach + [2.2, 0.08, 0.1]).T
        level, height = distance * np.cos(elevation), distance * np.sin(elevation)
        height = np.where(height < 0, 0.85 * np.tanh(height / 0.85), 1.45 * np.tanh(height / 1.45))
        attitude = np.column_stack([0.08 * waves[:, 2, 1], 0.08 * waves[:, 2, 0], azimuth + sweeps[:, 3]])
        positions = np.column_stack([level * np.cos(azimuth), level * np.sin(azimuth), height])
        return positions, Rotation.from_euler("xyz", attitude)

    def _scatterers(self, times_s: Array, random: np.random.Generator) -> tuple[Array, Array]:
        centre, attitude = self._route(times_s)
        turns = random.uniform(290, 370, (4, 1)) * (times_s - times_s[0]) + random.random((4, 1))
        angles = 2 * np.pi * turns * [[1], [-1], [-1], [1]]
        tips = _BLADE_M * np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1)
        fixed = np.vstack([_REFLECTOR, _BODY])[:, None].repeat(len(times_s), axis=1)
        parts = np.concatenate([fixed, _HUBS[:, None] + tips, _HUBS[:, None] - tips])
        rotations = attitude.as_matrix()
        # The trihedral looks backward, and its beam is about 40° wide.
        facing = max(rotations[0, :, 0] @ centre[0] / np.linalg.norm(centre[0]), 0)
        rcs = [self._reflector * _REFLECTOR_RCS * facing**11] + [_BODY_RCS] * 5 + [_BLADE_RCS] * 8
        return centre + np.einsum("tij,ntj->nti", rotations, parts), np.array(rcs)


def write_flight(flight: Flight, folder: StrPath, on_frame: Callable[[], object] = lambda: None) -> None:
    """Fill a new or empty folder. A failure or an interruption leaves nothing in it."""
    camera = flight.camera
    with filling(folder) as draft:
        write_cfg(flight.chirp, draft / "profile.cfg")
        with (draft / "adc_data.bin").open("wb") as file:
            for frame in flight.frames():
                file.write(dca1000_bytes(frame.samples))
                on_frame()
        (draft / "depth").mkdir()
        for time_ns, image in flight.depth_images():
            cv2.imencode(".png", image)[1].tofile(draft / "depth" / f"{time_ns}.png")
        np.savetxt(draft / "truth.csv", flight.truth(), "%.5f", ",", header="time [s],x,y,z", comments="")
        lens = {"fx": camera.focal_x, "fy": camera.focal_y}
        lens |= {"cx": (camera.width - 1) / 2, "cy": (camera.height - 1) / 2}
        setup = {"board": flight.array.name, "drone_span_m": SPAN_M, "camera": lens}
        (draft / "drone.toml").write_text(tomli_w.dumps(setup), encoding="utf-8")
