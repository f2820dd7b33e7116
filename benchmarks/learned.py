"""Train each learned model on simulated towns, and score it in towns that it never saw.

python benchmarks/learned.py [mask] [places] [keypoints] [unsupervised] [radiate]
"""

from dataclasses import replace
from functools import cache
from time import process_time

import common
import numpy as np
import torch

import oilbird
from oilbird import metrics
from oilbird.geometry import Trajectory, se2
from oilbird.models import keypoints as keypoint_model
from oilbird.models.layers import submap_of
from oilbird.models.mask import MaskWeigher
from oilbird.models.places import LearnedDescriber
from oilbird.odometry.planar.registrar import PlanarRegistrar
from oilbird.odometry.spinning.front_end import SpinningFrontEnd
from oilbird.places.spectrum import SpectrumDescriber
from oilbird.simulate import Conditions, RadarModel, Town, town_drive
from oilbird.slam.foreign.structure import Structure
from oilbird.training.keypoints import KeypointsTask, is_right, located
from oilbird.training.mask import MaskTask, matchable, matched_steps
from oilbird.training.places import PlacesTask, with_lidar
from oilbird.training.tracks import Sweep, follow, seen_from, split
from oilbird.training.trainer import Trainer, Worker

SETTINGS = oilbird.Settings(imu=False)
ODOMETRY = oilbird.Settings(imu=False, loops=False)
RADAR = RadarModel(bins=2048)  # the odometry looks no further
TRAINING = {
    1: (0.1, 1),
    2: (1.0, 10),
    3: (0.5, 5),
    4: (0.9, 8),
    5: (0.3, 2),
    6: (0.7, 10),
}  # weather, traffic
UNSEEN = (101, 102, 103)


def drive(town, weather, traffic, **route):
    return town_drive(Town(town), conditions=Conditions(weather, traffic, RADAR, None), **route)


def lidar(track):
    """The town's true structure, without vehicles, stands in for a lidar map."""
    lower, upper = track.poses[:, :2].min(axis=0) - 90, track.poses[:, :2].max(axis=0) + 90
    return with_lidar(track, Structure(track.source.world.occupancy(tuple(lower), tuple(upper)).points()))


def training_track(town):
    """Poses are SLAM's own."""
    source = drive(town, *TRAINING[town], seed=town, route="wander", length_m=1200)
    return follow(source, SETTINGS, sweeps=True)


def on_truth(track):
    truth = se2.from_matrix(track.source.reference().T_world_body)
    return replace(track, poses=truth[[frame.scan for frame in track.frames]])


@cache
def training_tracks():
    start = process_time()
    tracks = [training_track(town) for town in TRAINING]
    print(f"Rendering and SLAM: {sum(map(len, tracks))} scans, {process_time() - start:.0f} s of CPU")
    return tracks


def unseen_track(town, weather, traffic):
    return on_truth(follow(drive(town, weather, traffic, seed=town, route="wander"), ODOMETRY, sweeps=True))


@cache
def two_passes(town):
    """A loop in fair weather, and the same streets the other way, in the outer lane, in snow."""
    first = drive(town, 0.1, 1, seed=town, route="loop", length_m=750)
    second = drive(town, 0.9, 3, seed=town + 50, route="reverse", lane="outer", length_m=750)
    return lidar(on_truth(follow(first, ODOMETRY))), on_truth(follow(second, ODOMETRY))


def trained(make_task, steps=None, device="cpu"):
    start = process_time()
    torch.manual_seed(0)
    task = make_task()
    trainer = Trainer(task, Worker(torch.device(device)), steps or task.steps, seed=0)
    while len(trainer.history) < trainer.steps:
        trainer.step()
    print(f"{trainer.steps} steps in {process_time() - start:.0f} s of CPU", flush=True)
    task.network.cpu().eval()
    return task


def milliseconds(function, inputs):
    start = process_time()
    for each in inputs:
        function(each)
    return 1e3 * (process_time() - start) / len(inputs)


def matcher_drift(track, network):
    """A step beyond the matcher's reach, across scans that were not tracked, is taken from the truth."""
    steps, poses = se2.between(track.poses[:-1], track.poses[1:]), [np.zeros(3)]
    steps[matchable(track)] = matched_steps(track, network)
    for step in steps:
        poses.append(se2.compose(poses[-1], step))
    times = np.array([frame.time_ns for frame in track.frames])
    return metrics.evaluate(
        *(Trajectory(times, se2.as_matrix(np.array(p))) for p in (poses, track.poses))
    ).drift_percent


def far_only(track, nearest_m=30):
    """The obvious mask to make by hand, as clutter and traffic are mostly near."""
    sweeps = [frame.sweep for frame in track.frames]
    sweeps = [
        Sweep(*(column[np.hypot(*sweep.undistorted.T) > nearest_m] for column in sweep)) for sweep in sweeps
    ]
    return replace(
        track, frames=[f._replace(sweep=sweep) for f, sweep in zip(track.frames, sweeps, strict=True)]
    )


def odometry(source, weighers):
    """Each weigher's trajectory and CPU time per scan."""
    rig = replace(source.rig, imu=None)
    runs = [oilbird.Slam(SpinningFrontEnd(rig, ODOMETRY.spinning, weigher), ODOMETRY) for weigher in weighers]
    times = common.timed_feed(runs, source)
    for run in runs:
        run.finish()
    return [run.trajectory() for run in runs], [float(np.mean(each)) for each in times]


def score_mask(network, tracks):
    rows = []
    for track in tracks:
        trajectories, times = odometry(track.source, [None, MaskWeigher(network, RADAR.metres_per_bin)])
        drifts = [metrics.evaluate(each, track.source.reference()).drift_percent for each in trajectories]
        rows.append(
            [
                matcher_drift(track, None),
                matcher_drift(far_only(track), None),
                matcher_drift(track, network),
                *drifts,
                *times,
            ]
        )
    for row in [*rows, np.median(rows, axis=0)]:
        matcher = "matcher {:.2f} (far returns only {:.2f}) -> {:.2f} %".format(*row)
        print(matcher, "  odometry {:.3f} -> {:.3f} %, {:.1f} -> {:.1f} ms".format(*row[3:]))


def score_places(network, passes, radius_m=10):
    """Each town is its own database. Only queries that have a place within the radius count."""
    default, learned = SpectrumDescriber(), LearnedDescriber(network, "")
    known = [
        (town, frame, pose)
        for town, (first, _) in enumerate(passes)
        for frame, pose in zip(first.frames, first.poses, strict=True)
    ]
    asked = [
        (town, frame, pose)
        for town, (first, second) in enumerate(passes)
        for frame, pose, gap in zip(
            second.frames, second.poses, first.distances_to(second.poses), strict=True
        )
        if gap <= radius_m
    ]
    places, truth = (np.array([[1e6 * town, *pose[:2]] for town, _, pose in each]) for each in (known, asked))
    print(f"{len(asked)} queries, {len(known)} places")
    cases = [("single", "single"), ("wide", "wide")] + [("wide", "lidar")] * network.config["lidar"]
    for query, view in cases:
        recalls = []
        for describer in (default, learned):
            queries = np.array(
                [describer.describe(submap_of(getattr(frame, query))) for _, frame, _ in asked]
            )
            clouds = [getattr(frame, view) for _, frame, _ in known]
            if view == "lidar" and describer is learned:
                database = np.array([learned.assess(cloud, lidar=True)[0] for cloud in clouds])
            else:
                database = np.array([describer.describe(submap_of(cloud)) for cloud in clouds])
            errors = np.linalg.norm(
                places[(queries @ database.T - 2 * (truth[:, :1] != places[:, 0])).argmax(axis=1)] - truth,
                axis=1,
            )
            recalls.append(100 * np.mean(errors <= radius_m))
        refused = 100 * np.mean(~queries.any(axis=1))
        print(f"{query} to {view}: recall@1 {recalls[0]:.1f} -> {recalls[1]:.1f} %, {refused:.1f} % refused")
    views = [submap_of(frame.wide) for _, frame, _ in asked[:100]]
    thinned = [learned.describe(submap_of(frame.single[::40])).any() for _, frame, _ in asked[::5]]
    print(f"scans thinned to a fortieth: {100 - 100 * np.mean(thinned):.0f} % refused")
    print("{:.1f} -> {:.1f} ms".format(*(milliseconds(each.describe, views) for each in (default, learned))))


def score_keypoints(network, passes, every=4):
    """Each pair has one view from each pass, and the second is turned at random."""
    registrars = PlanarRegistrar(), keypoint_model.KeypointRegistrar(network, PlanarRegistrar())
    for view in ("single", "wide"):
        for least_m, most_m in ((0, 10), (18, 22)):
            rng, rows, spent = np.random.default_rng(0), [], np.zeros(2)
            for first, second in passes:
                for frame, pose in zip(second.frames[::every], second.poses[::every], strict=True):
                    gaps = np.hypot(*(first.poses - pose)[:, :2].T)
                    if not len(near := np.flatnonzero((gaps >= least_m) & (gaps <= most_m))):
                        continue
                    k, turn = rng.choice(near), np.array([0, 0, rng.uniform(-np.pi, np.pi)])
                    target, source = getattr(first.frames[k], view), seen_from(turn, getattr(frame, view))
                    found = []
                    for number, registrar in enumerate(registrars):
                        start = process_time()
                        found.append(located(registrar, target, source))
                        spent[number] += process_time() - start
                    found.append(
                        keypoint_model.register(
                            *(keypoint_model.detect(network, c) for c in (source, target))
                        )
                    )
                    rows.append([is_right(each, se2.between(first.poses[k], pose + turn)) for each in found])
            print(
                f"{view}, {least_m} to {most_m} m, {len(rows)} pairs: "
                + "{:.1f} -> {:.1f} % (Kabsch alone {:.1f} %), ".format(*100 * np.mean(rows, axis=0))
                + "{:.1f} -> {:.1f} ms".format(*1e3 * spent / len(rows))
            )


def mask():
    task = trained(lambda: MaskTask(*split(training_tracks()), SETTINGS))
    for weather, traffic, towns in ((1.0, 10, (*UNSEEN, 104)), (0.2, 1, UNSEEN)):
        print(f"Drift in weather {weather} and traffic {traffic}, town by town and then the median")
        score_mask(task.network, (unseen_track(town, weather, traffic) for town in towns))


def places():
    """A lidar map is of use only with poses in its frame, so this one trains on the reference."""
    tracks = split([lidar(on_truth(track)) for track in training_tracks()])
    task = trained(lambda: PlacesTask(*tracks, SpectrumDescriber()))
    score_places(task.network, [two_passes(town) for town in UNSEEN])
    print(task.validate().notes[-1])


def keypoints(unsupervised=False, steps=None):
    task = trained(lambda: KeypointsTask(*split(training_tracks()), unsupervised), steps)
    score_keypoints(task.network, [two_passes(town) for town in UNSEEN])


def unsupervised():
    keypoints(unsupervised=True, steps=800)


def radiate(steps=600):
    """Real scans. SLAM over the whole drive is the truth for all but the odometry, which has GPS."""
    path = common.DATA / "radiate_1549"
    tracks = split([follow(oilbird.open(path, n_scans=430), SETTINGS, sweeps=True)])
    whole = follow(oilbird.open(path), SETTINGS, sweeps=True)
    scans = np.array([frame.scan for frame in whole.frames])
    passes, rest = [(whole.where(scans < 470), whole.where(scans >= 500))], whole.where(scans >= 430)
    print(f"Training on {len(tracks[0][0])} scans over {tracks[0][0].driven_m[-1]:.0f} m")

    network = trained(lambda: MaskTask(*tracks, SETTINGS), steps).network
    print(f"matcher {matcher_drift(rest, None):.2f} -> {matcher_drift(rest, network):.2f} %")
    (radar,) = whole.source.rig.radars.values()
    trajectories, times = odometry(
        oilbird.open(path, jump=430), [None, MaskWeigher(network, radar.metres_per_bin)]
    )
    for trajectory, ms in zip(trajectories, times, strict=True):
        print(
            common.referee(
                trajectory, common.DATA / "references/radiate_1549.tum", max_shift=0.3, min_coverage=0
            ),
            f"{ms:.1f} ms",
        )
    score_places(trained(lambda: PlacesTask(*tracks, SpectrumDescriber()), steps).network, passes)
    score_keypoints(trained(lambda: KeypointsTask(*tracks), steps).network, passes, every=1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    common.main(mask, places, keypoints, radiate, unsupervised)
