"""Localization in maps from other sensors: `python benchmarks/foreign_maps.py [OXFORD_CLIP_FULL]`.

Errors are in the map's own frame, with no alignment. The baseline is odometry from the true first pose.
"""

from common import DATA  # isort: skip

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from simulator import OXFORD_MAP, oxford_drive

import oilbird
from oilbird.formats.map_exports import write_ply
from oilbird.geometry import se2, se3
from oilbird.simulate import Town, town_drive
from oilbird.workflows.localize import load_map


def extrinsics(name):
    """From the sensor to the stereo camera, as the SDK gives it."""
    values = np.loadtxt(DATA / "oxford_clip" / "extrinsics" / f"{name}.txt")
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xyz", values[3:]).as_matrix(), values[:3]
    return pose


def planar_poses(reference, times_ns):
    poses = se2.from_matrix(reference.T_world_body)
    poses[:, 2] = np.unwrap(poses[:, 2])
    start = reference.times_ns[0]
    return np.column_stack([np.interp(times_ns - start, reference.times_ns - start, c) for c in poses.T])


def lidar_cloud(folder, reference):
    """Both Velodynes, each firing placed by the reference at its own time."""
    parts = []
    for name in ("velodyne_left", "velodyne_right"):
        T_radar_lidar = np.linalg.solve(extrinsics("radar"), extrinsics(name))
        for path in sorted((folder / name).glob("*.bin")):
            # The PNG has each firing's ranges and time; the other file has the points beyond 1 m, by laser.
            raw = cv2.imread(str(path.with_suffix(".png")), cv2.IMREAD_GRAYSCALE).T
            _, firing = np.nonzero(raw[:, 32:96].copy().view("<u2").T > 500)
            poses = planar_poses(reference, 1000 * raw[:, 98:].copy().view("<i8")[:, 0])[firing]
            points = se3.transform(T_radar_lidar, np.fromfile(path, "<f4").reshape(4, -1)[:3].T) * [1, -1, -1]
            off_the_car = np.hypot(points[:, 0], points[:, 1]) > 3
            parts.append(np.column_stack([se2.transform(poses, points), points[:, 2]])[off_the_car])
    return np.vstack(parts)


def errors(poses, truth):
    step = se2.between(truth, poses)
    metres, degrees = np.hypot(step[:, 0], step[:, 1]), np.degrees(se2.wrap(step[:, 2]))
    rms_m, rms_deg = np.sqrt(np.mean(np.square([metres, degrees]), axis=1))
    return f"{rms_m:.3f} m and {rms_deg:.2f}° RMS, worst {metres.max():.2f} m"


def measure(name, drive, path, near=None, map_from_reference=(0, 0, 0)):
    start = process_time()
    prior = load_map(path)
    print(f"{name}\n  map read in {process_time() - start:.1f} s")
    localizer, seconds = oilbird.Localizer(drive.rig, prior, near=near), []
    for measurement in drive:
        start = process_time()
        if localizer.add(measurement):
            seconds.append(process_time() - start)
    estimates = localizer.estimates()
    placed = np.array([estimate.placed for estimate in estimates])
    print(f"  {1e3 * np.mean(seconds):.1f} ms a scan, slowest {1e3 * max(seconds):.0f} ms")
    print(f"  {placed.sum()} of {len(placed)} scans placed")
    if placed.any():
        truth = planar_poses(drive.reference(), np.array([estimate.time_ns for estimate in estimates]))
        truth = se2.compose(np.array(map_from_reference), truth)
        poses, odometry = se2.from_matrix(
            np.array([(e.T_world_body, e.T_odom_body) for e in estimates])
        ).swapaxes(0, 1)
        print(f"  from scan {placed.argmax()}: {errors(poses[placed], truth[placed])}")
        print(f"  range scale {1 + prior.range_error.values[0]:.4f}")
        print(f"  odometry alone: {errors(se2.compose(truth[0], odometry), truth)}")


def real_clip(folder, scratch):
    reference = oilbird.open(folder).reference()
    cloud = lidar_cloud(folder, reference)
    write_ply(cloud, np.ones(len(cloud)), scratch / "cloud.ply")
    start = planar_poses(reference, np.array([next(iter(oilbird.open(folder))).time_ns]))[0]
    for name, near in (("no hint", None), ("a hint 5 m off", start[:2] + np.array([3, 4]))):
        measure(
            f"Real: Oxford clip in its lidar cloud, {name}", oilbird.open(folder), scratch / "cloud.ply", near
        )
    raster = oxford_raster(scratch)
    alignment = lidar_alignment(scratch / "cloud.ply", raster, start)
    measure(
        "Real: Oxford clip in the whole lidar raster, no hint", oilbird.open(folder), raster, None, alignment
    )


def oxford_raster(scratch):
    stated = {"image": str(OXFORD_MAP / "oxford_laser_map.png"), "resolution": 0.25, "negate": 1}
    (scratch / "map.yaml").write_text(json.dumps(stated | {"origin": [-500.0, 799.75, -np.pi / 2]}))
    return scratch / "map.yaml"


def lidar_alignment(cloud, raster, start):
    """From the reference's frame to the raster's, by ICP of lidar to lidar, started on route 01."""
    route = np.loadtxt(OXFORD_MAP / "pose_xy_01.txt")
    pose = route[np.hypot(*(route[:, :2] - start[:2]).T).argmin()]
    points = se2.rotate(-start[2], load_map(cloud).structure.within(start[:2], 60))
    tree = KDTree(load_map(raster).structure.points)
    for gate_m in np.repeat([3, 1.5, 0.6], 50):
        distances, nearest = tree.query(se2.transform(pose, points))
        own, theirs = points[distances < gate_m], tree.data[nearest[distances < gate_m]]
        heading = np.angle(np.vdot((own - own.mean(axis=0)) @ [1, 1j], theirs @ [1, 1j]))
        pose = np.append(theirs.mean(axis=0) - se2.rotate(heading, own.mean(axis=0)), heading)
    return se2.compose(pose, se2.inverse(start))


def simulated_outlines(scratch):
    """Towns 0 and 5 set the thresholds, so others are measured."""
    for mapped, driven in ((1, 1), (2, 2), (3, 3), (1, 2), (2, 3), (3, 1)):
        outlines = [[outline.tolist()] for outline in Town(mapped).outlines((-500, -500), (500, 500))]
        (scratch / "town.geojson").write_text(json.dumps({"type": "MultiPolygon", "coordinates": outlines}))
        name = f"Simulated: town {driven} in the outlines of town {mapped}"
        measure(name, town_drive(Town(driven), seed=1), scratch / "town.geojson")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", nargs="?", type=Path, help="the folder of oxford_clip_full")
    parser.add_argument("--only", choices=["clip", "outlines", "raster"])
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with TemporaryDirectory() as scratch:
        if arguments.clip and arguments.only in (None, "clip"):
            real_clip(arguments.clip, Path(scratch))
        if arguments.only in (None, "outlines"):
            simulated_outlines(Path(scratch))
        if arguments.only in (None, "raster"):
            drive = oxford_drive(route=2, changed=0.2)
            measure("Simulated: route 02, a fifth changed", drive, oxford_raster(Path(scratch)))


if __name__ == "__main__":
    main()
