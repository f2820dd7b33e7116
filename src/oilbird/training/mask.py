"""Train the mask through the correlation matcher, so that the only teacher is the motion."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oilbird import metrics
from oilbird.errors import InputError
from oilbird.geometry import Array, se2
from oilbird.models import correlation
from oilbird.models.layers import device_of, padded, rotate
from oilbird.models.mask import MaskNet, MaskWeigher
from oilbird.odometry.spinning.front_end import SpinningFrontEnd
from oilbird.sensors import SpinningRadar
from oilbird.slam.settings import Settings
from oilbird.slam.system import Slam
from oilbird.training.task import Comparison, Panel, Validation
from oilbird.training.tracks import Sweep, Track

PAIRS = 4
SHARPNESS = 30.0  # turns correlations into logits
LEVER_M = 30.0  # makes an error in heading count as one in position
MAX_STEP_M, MAX_TURN = 10.0, 0.34


class MaskTask:
    steps, learning_rate = 2000, 4e-3

    def __init__(self, training: Sequence[Track], held: Sequence[Track], settings: Settings) -> None:
        self.network = MaskNet()
        self._training, self._held, self._settings = training, held, settings
        self._pairs = [(number, k) for number, track in enumerate(training) for k in matchable(track)]
        if not self._pairs:
            raise InputError(
                f"no two scans in a row are within {MAX_STEP_M:g} m; give a recording with every scan"
            )

    def batch(self, rng: np.random.Generator) -> dict[str, Tensor]:
        chosen = [self._pairs[k] for k in rng.integers(len(self._pairs), size=PAIRS)]
        frames = [(number, k + later) for later in (0, 1) for number, k in chosen]
        batch = _stacked([_sweep(self._training[number], k) for number, k in frames])
        steps = padded([_step(self._training[number], k) for number, k in chosen])
        turns = torch.from_numpy(rng.uniform(-np.pi, np.pi, PAIRS)).float()
        batch["measured"][..., :2] = rotate(turns.repeat(2), batch["measured"][..., :2])
        batch["undistorted"] = rotate(turns.repeat(2), batch["undistorted"])
        steps[:, :2] = rotate(turns, steps[:, None, :2])[:, 0]
        return batch | {"steps": steps}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        masks, steps = self.network(batch["measured"], batch["patches"]), batch["steps"]
        targets, sources = _clouds(batch, masks).chunk(2)
        found = correlation.correlate(targets, sources, steps[:, 2])
        errors = (found.poses - steps) * steps.new_tensor([1, 1, LEVER_M])
        turn = (steps[:, 2] / correlation.TURN_STEP).round().long() + correlation.MOST_TURNS
        x, y = ((steps[:, :2] / correlation.CELL_M).round().long() + correlation.MOST_CELLS).T
        peaks = functional.cross_entropy(SHARPNESS * found.turn_scores, turn) + functional.cross_entropy(
            SHARPNESS * found.shift_scores.flatten(1), x * found.shift_scores.shape[2] + y
        )
        return {
            "pose": torch.log1p(errors.abs() / 0.3).mean(0).sum(),
            "peak": 0.1 * peaks,
        }

    def validate(self) -> Validation:
        truth = np.array([_step(track, k) for track in self._held for k in matchable(track)])
        comparisons = []
        if len(truth):
            errors = np.array(
                [
                    np.vstack([matched_steps(track, network) for track in self._held]) - truth
                    for network in (None, self.network)
                ]
            )
            metres, degrees = np.linalg.norm(errors[..., :2], axis=2), np.degrees(abs(errors[..., 2]))
            comparisons += [
                Comparison("Correlation matcher: mean error of a step, m", *metres.mean(axis=1).tolist()),
                Comparison(
                    "Correlation matcher: mean error of a turn, degrees", *degrees.mean(axis=1).tolist()
                ),
            ]
        scores = [score for track in self._held if (score := self._odometry_errors(track))]
        notes = ("No reference covers the held-out road, so the odometry could not be scored there.",)
        if scores:
            default, learned = np.mean(scores, axis=0).tolist()
            comparisons.append(
                Comparison("Odometry: ATE against the reference, m", default, learned, decisive=True)
            )
        sweep = _sweep(self._held[0], len(self._held[0]) // 2)
        weighed = _weighed([sweep], self.network)[0].cpu().numpy()
        weighed[:, 2] = (weighed[:, 2] / np.quantile(weighed[:, 2], 0.98)).clip(0, 1)
        panels = [
            Panel("A held-out scan, weighted by strength", sweep.measured),
            Panel("The same, masked", weighed),
        ]
        return Validation(comparisons, panels, () if scores else notes)

    def _odometry_errors(self, track: Track) -> list[float] | None:
        """Without and with the mask, by the radar alone."""
        (radar,), reference = track.source.rig.radars.values(), track.source.reference()
        if reference is None or not isinstance(radar, SpinningRadar):
            return None
        rig, settings = (
            replace(track.source.rig, imu=None),
            self._settings.model_copy(update={"loops": False}),
        )
        weighers = None, MaskWeigher(self.network, radar.metres_per_bin)
        runs = [Slam(SpinningFrontEnd(rig, settings.spinning, weigher), settings) for weigher in weighers]
        for measurement in track.source:
            if track.frames[0].time_ns <= measurement.time_ns <= track.frames[-1].time_ns:
                for run in runs:
                    run.add(measurement)
        for run in runs:
            run.finish()
        with suppress(InputError):
            return [metrics.evaluate(run.trajectory(), reference, clock_offset="auto").ate_m for run in runs]
        return None


def matched_steps(track: Track, network: MaskNet | None) -> Array:
    """(pairs, 3) the correlation matcher's motion over each step that is within its reach."""
    steps = [
        correlation.correlate(*_weighed([_sweep(track, k), _sweep(track, k + 1)], network).chunk(2))
        .poses[0]
        .tolist()
        for k in matchable(track)
    ]
    return np.array(steps).reshape(-1, 3)


@torch.no_grad()
def _weighed(sweeps: Sequence[Sweep], network: MaskNet | None) -> Tensor:
    batch = _stacked(sweeps)
    if network is None:
        return _clouds(batch, 1.0)
    batch = {name: each.to(device_of(network)) for name, each in batch.items()}
    return _clouds(batch, network(batch["measured"], batch["patches"]))


def _clouds(batch: Mapping[str, Tensor], masks: Tensor | float) -> Tensor:
    return torch.cat([batch["undistorted"], (batch["measured"][..., 2] * masks)[..., None]], -1)


def _stacked(sweeps: Sequence[Sweep]) -> dict[str, Tensor]:
    return {
        name: padded(column) for name, column in zip(Sweep._fields, zip(*sweeps, strict=True), strict=True)
    }


def _sweep(track: Track, frame: int) -> Sweep:
    sweep = track.frames[frame].sweep
    assert sweep, "the track was followed without its sweeps"
    return sweep


def _step(track: Track, frame: int) -> Array:
    x, y, turn = se2.between(track.poses[frame], track.poses[frame + 1])
    return np.array([x, y, se2.wrap(turn)])


def matchable(track: Track) -> list[int]:
    return [
        k for k in range(len(track) - 1) if (abs(_step(track, k)) < (MAX_STEP_M, MAX_STEP_M, MAX_TURN)).all()
    ]
