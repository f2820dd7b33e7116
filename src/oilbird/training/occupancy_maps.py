"""Teach a detector from sequences of maps: by a lidar, or by CFAR on a cleaner copy of the same frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from oilbird.errors import InputError
from oilbird.fmcw import Cfar
from oilbird.geometry import Array
from oilbird.models import occupancy_maps as maps
from oilbird.models.occupancy import OccupancyNet
from oilbird.training.occupancy import BLIND, chamfer, picture_losses
from oilbird.training.task import Comparison, Panel, Validation

HELD_OUT, MIN_FRAMES = 5, 10  # one in so many is held out
MOST_SCORED, TELLING_FRAMES = 150, 30
SWEPT_SHARES = (0.3, 0.2, 0.14, 0.1, 0.07, 0.05, 0.035, 0.02, 0.01, 0.003)
SWEPT_RATES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10)


class Run(NamedTuple):
    """Frames in a row."""

    maps: Array
    teachers: Array

    def part(self, frames: slice) -> "Run":
        return Run(self.maps[frames], self.teachers[frames])


def split(runs: Sequence[Run]) -> tuple[list[Run], list[Run]]:
    """The end of each run is held out, after a gap. Of runs too short for that, the last ones are."""
    short = [run for run in runs if len(run.maps) < MIN_FRAMES]
    kept = len(short) - len(short) // HELD_OUT
    training, held = short[:kept], short[kept:]
    for run in runs:
        if (count := len(run.maps)) >= MIN_FRAMES:
            first = count - count // HELD_OUT
            training.append(run.part(slice(first - min(count // 10, 30))))
            held.append(run.part(slice(first, None)))
    if not held:
        raise InputError(f"there are too few frames to train and to validate on; give {MIN_FRAMES} or more")
    return training, held


class _MapTask(ABC):
    frames: int
    """In a batch."""

    def __init__(self, network: OccupancyNet, training: Sequence[Run], held: Sequence[Run]) -> None:
        self.network, self._training, self._held = network, training, held
        self._frames = [(run, k) for run in training for k in range(len(run.maps))]

    def batch(self, rng: np.random.Generator) -> dict[str, Tensor]:
        chosen = [self._frames[k] for k in rng.integers(len(self._frames), size=self.frames)]
        examples = [self._example(run, frame, rng) for run, frame in chosen]
        pictures, teachers = (
            torch.from_numpy(np.array(each, np.float32)) for each in zip(*examples, strict=True)
        )
        return {"pictures": pictures, "teachers": teachers}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return picture_losses(
            self.network, batch["pictures"], self.network(batch["pictures"])[0], batch["teachers"]
        )

    @abstractmethod
    def _example(self, run: Run, frame: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """A picture and its teacher."""

    def _recent(self, run: Run, frame: int, direction: int = -1) -> Array:
        return run.maps[frame::direction][: maps.SPANS[self.network.reads][-1]]

    def _scored(self) -> Iterator[tuple[Array, Array, Array]]:
        """The map, its teacher and the network's occupancy, for an even sample of the held-out frames."""
        frames = [(run, k) for run in self._held for k in range(len(run.maps))]
        for run, k in frames[:: 1 + len(frames) // MOST_SCORED]:
            picture = maps.picture_of(self._recent(run, k), self.network.reads)
            yield run.maps[k], run.teachers[k], self.network.occupancy(picture)

    def _mean_teacher(self) -> Array:
        """All that a model can learn without its input."""
        return np.sum([run.teachers.sum(axis=0) for run in self._training], axis=0) / len(self._frames)

    def _is_telling(self) -> bool:
        return sum(len(run.maps) for run in self._held) >= TELLING_FRAMES


class AzimuthTask(_MapTask):
    steps, learning_rate, frames = 4000, 3e-3, 8

    def __init__(
        self, training: Sequence[Run], held: Sequence[Run], sector: maps.Sector, adversarial: bool = False
    ) -> None:
        super().__init__(OccupancyNet("range-azimuth", adversarial, **vars(sector)), training, held)
        self._sector = sector
        if not all(any(run.teachers.any() for run in part) for part in (training, held)):
            raise InputError("the lidar's images are black; an occupied pixel must be brighter than 0")

    def _example(self, run: Run, frame: int, rng: np.random.Generator) -> tuple[Array, Array]:
        side = rng.choice([-1, 1])
        recent = self._recent(run, frame, rng.choice([-1, 1], p=[0.7, 0.3]))[..., ::side]
        # Blurred, so that a wall that is one cell off is not simply wrong.
        teacher = cv2.GaussianBlur(run.teachers[frame, :, ::side].astype(np.float32), (0, 0), 1.0)
        return maps.picture_of(recent, "range-azimuth"), np.minimum(2 * teacher, 1)

    def validate(self) -> Validation:
        radar, lidar, learned = (np.array(each) for each in zip(*self._scored(), strict=True))
        mean = self._mean_teacher()
        swept = min(self._chamfer(radar > level, lidar) for level in _swept(radar))
        blind = min(
            self._chamfer(np.broadcast_to(mean > level, lidar.shape), lidar) for level in _swept(mean)
        )
        row = Comparison(
            "Mean Chamfer distance to the lidar, m",
            swept,
            self._chamfer(learned > maps.OCCUPIED, lidar),
            decisive=self._is_telling(),
            baselines={BLIND: blind},
        )
        titles = "Radar", "Learned occupancy", "Lidar", BLIND
        panels = [
            Panel(title, image[::-1, ::-1].astype(float), cloud=False)
            for k in (len(radar) // 4, 3 * len(radar) // 4)
            for title, image in zip(titles, (radar[k], learned[k], lidar[k], mean), strict=True)
        ]
        return Validation([row], panels, default="Best threshold")

    def _chamfer(self, found: Array, lidar: Array) -> float:
        """A frame with no detection is scored as one at the sensor."""
        pairs = (map(self._sector.points, pair) for pair in zip(found, lidar, strict=True) if pair[1].any())
        scores = [chamfer(own if len(own) else np.zeros((1, 2)), truth) for own, truth in pairs]
        return float(np.mean(scores or [0.0]))


class DopplerTask(_MapTask):
    """Its teachers are CFAR's detections, with zero Doppler first, before noise was added to the frames."""

    steps, learning_rate, frames = 2000, 4e-3, 4

    def __init__(
        self,
        training: Sequence[Run],
        held: Sequence[Run],
        channels: int,
        keep_static: bool,
        adversarial: bool = False,
    ) -> None:
        super().__init__(OccupancyNet("range-Doppler", adversarial, keep_static=keep_static), training, held)
        self._channels = channels
        if not any(run.teachers.any() for run in training):
            raise InputError("CFAR finds nothing to learn from in the capture; try --keep-static")

    def _example(self, run: Run, frame: int, rng: np.random.Generator) -> tuple[Array, Array]:
        picture = maps.picture_of(self._recent(run, frame), "range-Doppler")
        teacher, shift = _near(run.teachers[frame]), rng.integers(picture.shape[2])
        return np.roll(picture, shift, -1), np.roll(
            teacher, shift, -1
        )  # or it would learn where targets were

    def validate(self) -> Validation:
        noisy, teachers, learned = zip(*self._scored(), strict=True)
        powers = [np.fft.ifftshift(10 ** (each / np.float32(10 * maps.LEVELS_PER_DB)), 0) for each in noisy]
        cfars = [Cfar(powers[0].shape, self._channels, "os", rate) for rate in SWEPT_RATES]
        mean = cv2.blur(np.fft.fftshift(self._mean_teacher(), 0), (3, 3))
        row = Comparison(
            "F1 with noise added, against CFAR without it, %",
            max(_f1([cfar.peaks(power)[:2] for power in powers], teachers) for cfar in cfars),
            _f1(list(map(maps.peak_cells, powers, learned)), teachers),
            higher_is_better=True,
            decisive=self._is_telling(),
            baselines={
                BLIND: max(
                    _f1([maps.peak_cells(power, mean, level) for power in powers], teachers)
                    for level in _swept(mean)
                )
            },
        )
        shown = {
            "With noise added": noisy[-1],
            "Learned occupancy": learned[-1],
            "CFAR without it": _near(teachers[-1]),
        }
        panels = [Panel(title, image.astype(float), cloud=False) for title, image in shown.items()]
        return Validation([row], panels, default="CFAR at its best rate")


def _swept(values: Array) -> list[float]:
    return np.unique(np.quantile(values, 1 - np.array(SWEPT_SHARES))).tolist()


def _near(detections: Array) -> Array:
    rows, columns = np.nonzero(detections)
    return maps.around(rows, columns, detections.shape)


def _f1(found: Sequence[tuple[Array, ...]], teachers: Sequence[Array]) -> float:
    """A detection is right within one cell of the teacher's."""
    counts = np.zeros(4)
    for (rows, columns), teacher in zip(found, teachers, strict=True):
        right = np.fft.ifftshift(_near(teacher), 0)[rows, columns]
        recalled = np.fft.ifftshift(maps.around(rows, columns, teacher.shape), 0)[teacher]
        counts += right.sum(), len(right), recalled.sum(), len(recalled)
    precision, recall = counts[::2] / np.maximum(counts[1::2], 1)
    return float(200 * precision * recall / (precision + recall + 1e-12))
