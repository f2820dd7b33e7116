"""Point-radar accuracy and speed beside KISS-ICP: `python benchmarks/doppler.py [real|simulated]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from common import DATA, referee

# isort: split
import numpy as np
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP

import oilbird
from oilbird.geometry import Trajectory, se3
from oilbird.sensors import PointScan
from oilbird.simulate import Town, point_drive

HANDHELD_RIG = """
[radar.ti]
position = [0.03, 0.03, -0.06]
quaternion_xyzw = [0.91868123, -0.38694684, -0.07175711, -0.03388005]
"""
NO_MAP = {"loops": False, "doppler": {"use_map": False}}


def ours(rig, measurements, **settings):
    """The trajectory, and CPU milliseconds a scan for everything from the first scan to the result."""
    start = process_time()
    slam = oilbird.Slam(rig, oilbird.Settings(**settings))
    scans = sum(slam.add(measurement) is not None for measurement in measurements)
    slam.finish()
    return slam.trajectory(), 1e3 * (process_time() - start) / scans


def kiss(rig, measurements, voxel_m=1.0):
    """Each radar's scan in turn, in the body frame."""
    config = load_config(None)
    config.data.min_range, config.data.max_range, config.data.deskew = 0.0, 100.0 * voxel_m, False
    config.mapping.voxel_size, config.registration.max_num_threads = voxel_m, 1
    scans = {each.time_ns: each for each in measurements if isinstance(each, PointScan) and len(each.points)}
    clouds = [se3.transform(rig.radars[scan.radar].T_body_sensor, scan.points) for scan in scans.values()]
    icp, poses, start = KissICP(config), [], process_time()
    for cloud in clouds:
        icp.register_frame(cloud, np.zeros(0))
        poses.append(icp.last_pose)
    return Trajectory(np.array(list(scans)), np.array(poses)), 1e3 * (process_time() - start) / len(poses)


def show(name, result, reference):
    trajectory, milliseconds = result
    if reference is None:
        x, y, z = trajectory.positions[-1] - trajectory.positions[0]
        text = (
            f"gap {np.hypot(x, y):.2f} m across, {abs(z):.2f} m in height, over {trajectory.length_m:.1f} m"
        )
    else:
        scores = referee(trajectory, reference, min_coverage=0.9)
        drift = "" if scores["drift_percent"] is None else f", drift {scores['drift_percent']:.2f} %"
        text = f"ATE {scores['ate_m']:.3f} m{drift}"
    print(f"  {name:<22} {text}; {milliseconds:.2f} ms a scan", flush=True)


def compare(title, source, reference, variants, voxel_m=1.0):
    print(title)
    measurements = list(source)
    ours(source.rig, measurements[:5000])  # loads the kernels
    for name, settings in variants.items():
        show(name, ours(source.rig, measurements, **settings), reference)
    if voxel_m:
        show("KISS-ICP", kiss(source.rig, measurements, voxel_m), reference)


def real():
    references, default = DATA / "references", {"default": {}, "no map": NO_MAP}
    compare(
        "RadarScenes 105", oilbird.open(DATA / "radarscenes"), references / "radarscenes_105.tum", default
    )
    variants = default | {"no IMU": {"imu": False}}
    compare("nuScenes 0061", oilbird.open(DATA / "nuscenes_0061"), references / "nuscenes_0061.tum", variants)
    with TemporaryDirectory() as folder:
        Path(folder, "rig.toml").write_text(HANDHELD_RIG)
        recording = oilbird.open(DATA / "ti_handheld", rig=Path(folder, "rig.toml"))
    variants = {"no loops": {"loops": False}, "no map": NO_MAP, "no IMU": {"imu": False, "loops": False}}
    compare("Handheld, with a rig file", recording, None, variants, voxel_m=0.25)
    compare("Handheld, without", oilbird.open(DATA / "ti_handheld"), None, {"default": {}}, voxel_m=None)


def simulated():
    variants = {"default": {}, "no loops": {"loops": False}, "no map": NO_MAP}
    for seed in (0, 2, 3):
        drive = point_drive("4d", Town(seed), seed=seed, length_m=4600)
        compare(f"Simulated 4D, seed {seed}", drive, drive.reference(), variants, voxel_m=None)
    drive = point_drive("4d", length_m=1000, trials=False)
    compare("Simulated 4D, no trials", drive, drive.reference(), {"default": {}, "no IMU": {"imu": False}})
    drive = point_drive("car", length_m=1000)
    compare("Simulated car", drive, drive.reference(), variants, voxel_m=None)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["real", "simulated"]:
        {"real": real, "simulated": simulated}[part]()
