"""Learned scene flow: `python benchmarks/flow.py LARGER [real|planar|simulated]`.

LARGER is the folder that holds scene_flow_pairs.
"""

import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from common import DATA, main, referee

# isort: split
import numpy as np
import torch

import oilbird
from oilbird.formats.flow_pairs import pair_files, read_pair
from oilbird.geometry import Trajectory, se3
from oilbird.metrics import evaluate
from oilbird.models.flow import FlowNet
from oilbird.models.flow_geometry import as_rows
from oilbird.simulate import Town, point_drive, write_bag
from oilbird.training.flow_baselines import ICP_SETTINGS, rigid_flow, rigid_icp, standing
from oilbird.training.flow_clips import Pair, clips_of_pairs
from oilbird.training.flow_validation import end_point_errors, predict
from oilbird.workflows.models import Models, with_models
from oilbird.workflows.train import train

DENSE = {"traffic": 8, "crossing": 3, "trials": False}
MOVING_MPS = 0.5
SETTINGS = oilbird.Settings(loops=False, imu=False)


def trained(sources, folder, **options):
    summary = train("flow", sources, folder, threads=1, device="cpu", **options).summary
    print(f"Trained {options} in {summary['cpu_s']['training']:.0f} s; {summary['held_out']} held out")
    for row in summary["validation"]:
        print(f"  {row['measure']}: {row['learned']:.3f}; classical {row['default']:.3f}; {row['baselines']}")
    return Models(folder).load("flow")[0]


def untrained():
    torch.manual_seed(0)
    return FlowNet()


def real():
    pairs = LARGER / "scene_flow_pairs"
    with TemporaryDirectory() as folder:
        network = trained(
            [pairs, *(DATA / name for name in ("radarscenes", "nuscenes_0061", "ti_handheld"))], folder
        )
    clips = clips_of_pairs(map(read_pair, pair_files(pairs / "test")))
    test = [pair for clip in clips for pair in clip]
    rivals = {
        "untrained": [each.flow for each in predict(untrained(), clips)],
        "its rigid part": [
            rigid_flow(f.T_other_scan, p.first) for p, f in zip(test, predict(network, clips), strict=True)
        ],
        "Doppler's translation": [0 * p.flow - standing(p.first)[0] * p.dt_s for p in test],
    }
    for name, flows in rivals.items():
        print(f"  {name}: {np.hstack(list(map(end_point_errors, test, flows))).mean():.3f} m")


def planar():
    with TemporaryDirectory() as folder:
        trained(DATA / "radarscenes", folder)
        recording = oilbird.open(DATA / "nuscenes_0061")
        for name, model in (("no model", None), ("flow", folder)):
            trajectory, _, ms = odometry(recording.rig, list(recording), model)
            ate_m = referee(trajectory, DATA / "references/nuscenes_0061.tum", min_coverage=0.9)["ate_m"]
            print(f"  nuScenes, {name}: ATE {ate_m:.3f} m; {ms:.1f} ms")


def odometry(rig, scans, model):
    slam, start = oilbird.Slam(with_models(rig, SETTINGS, model), SETTINGS), process_time()
    live = [estimate for estimate in map(slam.add, scans) if estimate]
    slam.finish()
    return slam.trajectory(), live, 1e3 * (process_time() - start) / len(live)


def true_pairs(truth):
    for (first, T_first, velocities), (second, T_second, _) in pairwise(truth):
        dt_s, pose = (second.time_ns - first.time_ns) / 1e9, np.linalg.solve(T_second, T_first)
        flow = se3.transform(pose, first.points + velocities @ T_first[:3, :3] * dt_s) - first.points
        rows = (as_rows(scan.points, scan.doppler, scan.strength_db, 1.0) for scan in (first, second))
        yield Pair(*rows, dt_s, pose, flow)


def chained(reference, steps, T_body_radar):
    poses = [np.eye(4)]
    for step in steps:
        poses.append(poses[-1] @ T_body_radar @ np.linalg.solve(step, np.linalg.inv(T_body_radar)))
    return Trajectory(reference.times_ns, np.array(poses))


def simulated():
    with TemporaryDirectory() as scratch:
        bag, model = Path(scratch, "bag"), Path(scratch, "model")
        lesson = point_drive("4d", Town(10), seed=10, route="wander", length_m=1500, **DENSE)
        write_bag(lesson, bag)
        networks = {"flow": trained(bag, model), "untrained": untrained()}
        networks["unsupervised"] = trained(bag, Path(scratch, "alone"), unsupervised=True)
        poses = lesson.reference().T_world_body @ lesson.mounts["front"]
        usual = se3.from_vector(
            np.median([se3.as_vector(T)[:6] for T in np.linalg.solve(poses[1:], poses[:-1])], 0)
        )

        clips, velocities, gated = [], [], []
        for seed in (21, 22, 23):
            drive = point_drive("4d", Town(seed), seed=seed, length_m=1000, **DENSE)
            truth = list(drive.scans_with_motion())
            pairs, live = list(true_pairs(truth)), show_odometry(drive, truth, model)
            for first in range(10, len(pairs) - 4, 40):
                clips.append(pairs[first : first + 4])
                velocities += [own @ pose[:3, :3] for _, pose, own in truth[first : first + 4]]
                gated += [estimate.moving for estimate in live[first : first + 4]]
    show_flow(clips, np.vstack(velocities), np.hstack(gated), networks, usual)


def show_odometry(drive, truth, model):
    """By radar alone. Returns the estimates without the model."""
    scans, reference = [scan for scan, *_ in truth], drive.reference()
    exact = oilbird.Rig(
        {"front": replace(drive.rig.radars["front"], T_body_sensor=drive.true_mounts["front"])}
    )
    runs = {
        "no model": odometry(drive.rig, scans, None),
        "flow": odometry(drive.rig, scans, model),
        "no model, exact mount": odometry(exact, scans, None),
        "flow, exact mount": odometry(exact, scans, model),
    }
    steps = (rigid_icp(pair, 0.5, True, True) for pair in true_pairs(truth))
    runs["chained ICP"] = chained(reference, steps, drive.mounts["front"]), None, np.nan
    for name, (trajectory, _, ms) in runs.items():
        score = evaluate(trajectory, reference)
        print(
            f"  {drive.seed}, {name}: drift {score.drift_percent:.2f} %, ATE {score.ate_m:.2f} m; {ms:.1f} ms"
        )
    return runs["no model"][1]


def show_flow(clips, velocities, gated, networks, usual):
    """Clutter is neither standing nor moving, and is left out."""
    pairs, speeds = [pair for clip in clips for pair in clip], np.linalg.norm(velocities, axis=1)
    moving, still = speeds > MOVING_MPS, speeds <= MOVING_MPS
    crossing = moving & (np.abs(velocities[:, 1]) > np.abs(velocities[:, 0]))
    print(f"{len(pairs)} pairs; {moving.mean():.0%} of the points move, and {crossing.mean():.0%} cross")

    def show_errors(name, flows):
        errors = np.hstack(list(map(end_point_errors, pairs, flows)))
        parts = {"moving": moving, "crossing": crossing, "standing": still}
        print(f"  {name}: end-point error", *(f"{k} {errors[rows].mean():.3f}" for k, rows in parts.items()))

    def show_labels(name, said):
        iou = (said & moving).sum() / (moving | (said & still)).sum()
        print(f"  {name}: IoU {iou:.4f}; finds {said[crossing].mean():.4f} of the crossing points")

    for name, network in networks.items():
        found = predict(network, clips)
        show_errors(name, [each.flow for each in found])
        show_labels(name, np.hstack([each.standing < 0.5 for each in found]))
    for settings in ICP_SETTINGS:
        show_errors(f"ICP {settings}", [rigid_flow(rigid_icp(pair, *settings), pair.first) for pair in pairs])
    show_errors("ignores its input", [rigid_flow(usual, pair.first) for pair in pairs])
    show_labels("ignores its input", np.ones_like(moving))
    show_labels("the front end's gate", gated)
    for gate_mps in (0.2, 0.3, 0.4, 0.5, 0.7):
        show_labels(f"gate of {gate_mps} m/s", ~np.hstack([standing(p.first, gate_mps)[1] for p in pairs]))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    LARGER = Path(sys.argv.pop(1))
    main(real, planar, simulated)
