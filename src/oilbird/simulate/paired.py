"""Short scenes in a yard, seen by a camera and by an AWR1642 on the same pole."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from oilbird.chirp import AdcFrame, Chirp
from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.ti import BOARDS
from oilbird.geometry import Array
from oilbird.simulate.adc import AdcRenderer, Flaws, dca1000_bytes, digitise, write_cfg
from oilbird.simulate.folders import filling
from oilbird.simulate.paired_camera import HEDGE_M, POSITION, Yard, exposed, project
from oilbird.simulate.paired_traffic import SCENE_S, RoadUser, scene
from oilbird.simulate.randomness import stream

CHIRP = Chirp(
    start_hz=77e9,
    slope_hz_per_s=13e12,
    idle_s=30e-6,
    adc_start_s=6e-6,
    ramp_s=40e-6,
    sample_rate_hz=2e6,
    samples=64,
    loops=32,
    frame_period_s=0.2,
    transmitters=(0, 1),
)
_FLAWS = Flaws(gain_db=0.5, phase_deg=4.0, ripple_deg=2.0, range_bias_m=0.05)
_COUNTS, _NOISE = 2000.0, 10.0  # the first is the amplitude of 1 m² at 1 m
_FRAMES_IN_SCENE = round(SCENE_S / CHIRP.frame_period_s)
_INSTANT_S = 1e-3


class PairedScenes:
    """`site` chooses the yard and the board's flaws, and `seed` the traffic and the noise."""

    chirp, array = CHIRP, BOARDS["awr1642boost"]

    def __init__(self, seed: int = 0, *, site: int = 0, seconds: float = 900.0) -> None:
        if not 1 <= seconds <= 7200:
            raise InputError(f"the scenes last from 1 to 7200 seconds, not {seconds:g}")
        self._keys, self._seconds, self.yard = (seed, site), seconds, Yard(site)
        self._renderer = AdcRenderer(CHIRP, self.array, _FLAWS, board=site)
        random = stream("yard clutter", site)
        ground = random.uniform([4, -10, 0], [HEDGE_M, 10, 0], (60, 3))
        hedge = random.uniform([HEDGE_M, -8, 0], [HEDGE_M + 0.5, 8, 2], (20, 3))
        rcs = np.concatenate([random.exponential(0.003, len(ground)), random.exponential(0.2, len(hedge))])
        clutter = np.vstack([ground, hedge])
        self._clutter = self._echoes(clutter, 0 * clutter, rcs)

    def __len__(self) -> int:
        return round(self._seconds / CHIRP.frame_period_s)

    def radar(self, number: int) -> AdcFrame:
        (users, time_s), samples = self._moment(number), self._clutter
        for user in users:
            positions, rcs = user.scatterers(time_s)
            velocities = (user.scatterers(time_s + _INSTANT_S)[0] - positions) / _INSTANT_S
            samples = samples + self._echoes(positions[rcs > 0], velocities[rcs > 0], rcs[rcs > 0])
        noisy = digitise(samples, _NOISE, stream("yard radar", *self._keys, number))
        return AdcFrame(round(number * CHIRP.frame_period_s * 1e9), noisy)

    def camera(self, number: int) -> Array:
        """Red first."""
        return exposed(self.yard.picture(*self._moment(number)), stream("yard camera", *self._keys, number))

    def truth(self, number: int) -> list[tuple[str, Array]]:
        """Each road user's kind, with x, y, range and its box in the image: left, top, right and bottom."""
        (users, time_s), rows = self._moment(number), []
        for user in users:
            pixels = project(user.boxes(time_s)[0]).reshape(-1, 2)
            values = np.hstack([user.position(time_s), user.range_m(time_s), pixels.min(0), pixels.max(0)])
            rows.append((str(user.kind), values))
        return rows

    def _moment(self, number: int) -> tuple[list[RoadUser], float]:
        which, frame = divmod(number, _FRAMES_IN_SCENE)
        return _scene(*self._keys, which), frame * CHIRP.frame_period_s

    def _echoes(self, positions: Array, velocities: Array, rcs: Array) -> Array:
        seen = positions - POSITION
        return self._renderer.render(seen, velocities, _COUNTS * np.sqrt(rcs) / (seen**2).sum(axis=1))


@lru_cache(maxsize=1)
def _scene(*keys: int) -> list[RoadUser]:
    return scene(stream("yard scene", *keys))


def write_scenes(
    scenes: PairedScenes, folder: StrPath, on_frame: Callable[[], object] = lambda: None
) -> None:
    """Fill a new or empty folder. A failure or an interruption leaves nothing in it."""
    with (
        filling(folder) as draft,
        (draft / "adc_data.bin").open("wb") as capture,
        (draft / "truth.csv").open("w", encoding="utf-8") as truth,
    ):
        write_cfg(scenes.chirp, draft / "profile.cfg")
        (draft / "paired.toml").write_text(f'board = "{scenes.array.name}"\n', encoding="utf-8")
        (draft / "camera").mkdir()
        truth.write("frame,time,kind,x,y,range,left,top,right,bottom\n")
        for number in range(len(scenes)):
            time_s = number * CHIRP.frame_period_s
            capture.write(dca1000_bytes(scenes.radar(number).samples))
            encoded = cv2.imencode(".jpg", scenes.camera(number)[..., ::-1])[1]
            encoded.tofile(draft / "camera" / f"{time_s:08.3f}.jpg")
            for kind, values in scenes.truth(number):
                truth.write(f"{number},{time_s:.3f},{kind},{','.join(f'{v:.3f}' for v in values)}\n")
            on_frame()
