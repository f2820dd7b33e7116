"""Point-radar accuracy and speed beside KISS-ICP: `python benchmarks/doppler.py [real|simulated]`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

from common import DATA, main, referee

# isort: split
import numpy as np
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP

import oilbird
from oilbird.geometry import Trajectory, se3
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
    """At its best: a whole cycle of the radars at a time, with our standing points and our first velocity.

    Fed single scans, it diverges. Only its own time counts.
    """
    slam, size = oilbird.Slam(rig, oilbird.Settings(loops=False)), len(rig.radars)
    scans = [(scan, estimate) for scan in measurements if (estimate := slam.add(scan))]
    config = load_config(None)
    config.data.min_range, config.data.max_range, config.data.deskew = 0.0, 100.0 * voxel_m, size > 1
    config.mapping.voxel_size, config.registration.max_num_threads = voxel_m, 1
    icp, poses, spent_s = KissICP(config), {}, 0.0
    cycle_s = (scans[20 * size][0].time_ns - scans[0][0].time_ns) / 20e9
    icp.last_delta = se3.from_vector(scans[8][1].velocity * cycle_s)
    for cycle in zip(*[iter(scans)] * size, strict=False):
        clouds = [se3.transform(rig.radars[s.radar].T_body_sensor, s.points[~e.moving]) for s, e in cycle]
        times_s = np.repeat(
            [(s.time_ns - cycle[0][0].time_ns) / 1e9 for s, _ in cycle], list(map(len, clouds))
        )
        points, start = np.vstack(clouds), process_time()
        icp.register_frame(points, times_s)
        spent_s += process_time() - start
        poses[cycle[-1][1].time_ns] = icp.last_pose
    return Trajectory(np.array(list(poses)), np.array(list(poses.values()))), 1e3 * spent_s / len(scans)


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
    for seed in range(8):
        drive = point_drive("4d", Town(seed), seed=seed, length_m=4600)
        compare(f"Simulated 4D, seed {seed}", drive, drive.reference(), variants, voxel_m=None)
    drive = point_drive("4d", length_m=1000, trials=False)
    compare("Simulated 4D, no trials", drive, drive.reference(), {"default": {}, "no IMU": {"imu": False}})
    drive = point_drive("car", length_m=1000)
    compare("Simulated car", drive, drive.reference(), variants, voxel_m=None)


if __name__ == "__main__":
    main(real, simulated)
