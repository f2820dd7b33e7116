"""A camera with a spinning radar on simulated drives, beside each sensor alone. No loops are closed.

python benchmarks/visual_fusion.py [fog] [tunnel]
"""

from dataclasses import replace

import common
import numpy as np

from oilbird.estimate import as_trajectory
from oilbird.odometry.fused.front_end import FusedFrontEnd
from oilbird.sensors import Image, Rig
from oilbird.simulate import Town, town_drive
from oilbird.simulate.camera_drive import CameraDrive
from oilbird.slam.front_ends import front_end_for
from oilbird.slam.settings import Settings

SEEDS = (2, 3, 4)


def compare(drive):
    """Every combination is scored from the same measurements, and the camera is tracked once."""
    rigs = {"radar": replace(drive.rig, imu=None), "radar, gyro": drive.rig}
    radars = {name: front_end_for(replace(rig, camera=None), Settings()) for name, rig in rigs.items()}
    camera = front_end_for(Rig(camera=drive.camera), Settings())
    for measurement in drive:
        for front in [camera] if isinstance(measurement, Image) else radars.values():
            front.add(measurement)
    camera.finish()
    alone = as_trajectory(camera.history())
    scores = {
        "camera, scale fitted": common.referee(alone, drive.reference(), with_scale=True, min_coverage=0)
    }
    for name, radar in radars.items():
        radar.finish()
        for label, front in ((name, radar), (f"{name}, camera", FusedFrontEnd(radar, camera, rigs[name]))):
            scores[label] = common.referee(
                as_trajectory(front.history()), drive.drive.reference(), min_coverage=0
            )
    return scores


def report(drives):
    results = [compare(drive) for drive in drives]
    for name in results[0]:
        ate, turn, scale, coverage = (
            np.array([result[name][key] for result in results])
            for key in ("ate_m", "rot_deg", "fitted_scale", "coverage")
        )
        print(
            f"{name:22} ATE {ate.round(3)} m, rotation {turn.mean():.2f} deg, "
            f"worst scale error {100 * np.abs(scale - 1).max():.2f} %, coverage {coverage.mean():.2f}"
        )


def fog():
    report(CameraDrive(town_drive(Town(seed), seed=seed, length_m=600), blackout_s=10) for seed in SEEDS)


def tunnel():
    report([CameraDrive(town_drive(Town(2, tunnel_m=240), seed=2, route="straight", length_m=600))])


if __name__ == "__main__":
    common.main(fog, tunnel)
