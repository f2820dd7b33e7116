"""Scene flow on held-out scans, beside rigid ICP and a model that ignores its input."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from oilbird.errors import InputError
from oilbird.geometry import Array
from oilbird.metrics import evaluate
from oilbird.models.flow import FlowNet
from oilbird.models.flow_inference import FlowEstimator, SceneFlow
from oilbird.odometry.doppler.front_end import DopplerFrontEnd
from oilbird.slam.front_ends import front_end_for
from oilbird.slam.settings import Settings
from oilbird.slam.system import Slam
from oilbird.training.flow_baselines import ICP_SETTINGS, rigid_flow, rigid_icp, standing, usual_step
from oilbird.training.flow_clips import Clip, Pair
from oilbird.training.task import Comparison, Panel, Validation
from oilbird.training.tracks import Source

MOST_PAIRS, RUN = 60, 6  # that are scored, and how many of them follow each other
FAR_M = 2.0  # a point with no neighbour this near is not seen again
BLIND = "Ignores its input"
Measure = Callable[[Pair, Array], Array]
"""Errors of a flow, one for each point."""


def end_point_errors(pair: Pair, flow: Array) -> Array:
    return np.zeros(0) if pair.flow is None else np.linalg.norm(flow - pair.flow, axis=1)


def _chamfer(pair: Pair, flow: Array) -> Array:
    return KDTree(pair.second[:, :2]).query((pair.first[:, :3] + flow)[:, :2])[0].clip(max=FAR_M)


def _doppler_misfit(pair: Pair, flow: Array) -> Array:
    before, after = (np.linalg.norm(pair.first[:, :3] + each, axis=1) for each in (0, flow))
    return np.abs(after - before - pair.first[:, 3] * pair.dt_s)


def _off_odometry(pair: Pair, flow: Array) -> Array:
    if pair.T_second_first is None:
        return np.zeros(0)
    return np.linalg.norm(flow - rigid_flow(pair.T_second_first, pair.first), axis=1)[standing(pair.first)[1]]


MEASURES: dict[str, Measure] = {
    "End-point error against the labels, m": end_point_errors,
    "Standing points: distance from the odometry's flow, m": _off_odometry,
    "Distance to the next scan's nearest point in plan, m": _chamfer,
    "Change of range against the Doppler's, m": _doppler_misfit,
}


def predict(network: FlowNet, clips: Sequence[Clip]) -> list[SceneFlow]:
    found = []
    for clip in clips:
        estimator = FlowEstimator(network)
        found += [estimator.between(pair.first, pair.second, pair.dt_s) for pair in clip]
    return found


def validate(
    network: FlowNet,
    training: Sequence[Clip],
    held: Sequence[Clip],
    drives: Sequence[tuple[Source, int]],
    settings: Settings,
) -> Validation:
    """Each of the `drives` comes with the time from which it was held out."""
    runs = [clip[k : k + RUN] for clip in held for k in range(0, len(clip), RUN)]
    if not any(pair.flow is not None for run in runs for pair in run):
        runs = runs[:: sum(map(len, runs)) // MOST_PAIRS + 1]
    pairs, found = [pair for run in runs for pair in run], predict(network, runs)
    by_icp = [[rigid_flow(rigid_icp(pair, *each), pair.first) for pair in pairs] for each in ICP_SETTINGS]
    usual = usual_step(training)
    blind = [rigid_flow(usual, pair.first) for pair in pairs]

    def errors(measure: Measure, flows: Sequence[Array]) -> Array:
        return network.scale * np.hstack(list(map(measure, pairs, flows)))

    comparisons = [
        Comparison(
            name,
            min(float(errors(measure, flows).mean()) for flows in by_icp),
            float(learned.mean()),
            decisive=measure is end_point_errors,
            baselines={BLIND: float(errors(measure, blind).mean())},
        )
        for name, measure in MEASURES.items()
        if len(learned := errors(measure, [each.flow for each in found]))
    ]
    notes = [f"The classical flow is rigid ICP's, with the best of {len(ICP_SETTINGS)} settings in each row."]
    scores = [score for drive in drives if (score := _odometry_errors(network, *drive, settings))]
    if scores:
        plain, advised = np.mean(scores, axis=0).tolist()
        comparisons.append(Comparison("Odometry by radar alone: ATE, m", plain, advised, decisive=True))
        notes.append("The classical odometry is Oilbird's own, with no model.")
    elif drives:
        notes.append("No reference covers the held-out road, so the odometry could not be scored there.")
    return Validation(comparisons, _panels(pairs, found, network.scale), tuple(notes), "Classical")


def _odometry_errors(network: FlowNet, source: Source, start_ns: int, settings: Settings) -> list[float]:
    """Without and with the model. Empty if there is no reference to tell."""
    if (reference := source.reference()) is None:
        return []
    settings = settings.model_copy(update={"loops": False})
    plain, advised = (front_end_for(replace(source.rig, imu=None), settings) for _ in range(2))
    assert isinstance(advised, DopplerFrontEnd)
    advised.take_advice(lambda: FlowEstimator(network))
    runs = Slam(plain, settings), Slam(advised, settings)
    for measurement in source:
        for slam in runs if measurement.time_ns >= start_ns else ():
            slam.add(measurement)
    for slam in runs:
        slam.finish()
    try:
        return [evaluate(slam.trajectory(), reference).ate_m for slam in runs]
    except InputError:
        return []


def _panels(pairs: Sequence[Pair], found: Sequence[SceneFlow], scale: float) -> list[Panel]:
    """Of the pair in which most moves."""
    travels = [
        each.flow - rigid_flow(each.T_other_scan, p.first) for p, each in zip(pairs, found, strict=True)
    ]
    busiest = int(np.argmax([np.count_nonzero(np.abs(each).sum(axis=1) > 0.05) for each in travels]))
    pair, velocities = pairs[busiest], travels[busiest] / pairs[busiest].dt_s
    plan = scale * pair.first[:, :2]
    reach_m = float(np.quantile(np.abs(plan), 0.95))
    trails = np.vstack([plan + scale * seconds * velocities[:, :2] for seconds in np.linspace(0, 1, 12)])
    shades = np.repeat(np.r_[1.0, np.full(11, 0.25)], len(plan))
    return [
        Panel(
            "Dark: does not stand",
            np.column_stack([plan, 1 - 0.7 * found[busiest].standing]),
            reach_m=reach_m,
        ),
        Panel("Light: where each point goes in a second", np.column_stack([trails, shades]), reach_m=reach_m),
    ]
