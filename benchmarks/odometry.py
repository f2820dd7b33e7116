"""Spinning-radar odometry: `python benchmarks/odometry.py [radiate|oxford|simulated|difficulty|command]`."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

from common import DATA, main, referee, timed_feed  # isort: skip

import cv2
import numpy as np
from kiss_peer import Kiss, our_points, plain_points
from simulator import oxford_drive

import oilbird
from oilbird.geometry import Trajectory
from oilbird.simulate import Town, town_drive

RADIATE, STARTS, MOVING_FROM = DATA / "radiate_1549", (0, 100, 200, 230, 250), 255
RADAR_ONLY, WITH_GYRO = oilbird.Settings(loops=False, imu=False), oilbird.Settings(loops=False)


def decode_ms(folder):
    images = sorted(folder.glob("*.png"))[-100:]
    start = process_time()
    for image in images:
        cv2.imread(str(image), cv2.IMREAD_GRAYSCALE)
    return 1e3 * (process_time() - start) / len(images)


def scans_of(measurements):
    return (each for each in measurements if isinstance(each, oilbird.PolarScan))


def run_kiss(rig, scans, points):
    kiss = Kiss(*rig.radars.values(), points)
    for scan in scans:
        kiss.add(scan)
    return kiss


def score_radiate(trajectory):
    return referee(trajectory, DATA / "references/radiate_1549.tum", max_shift=0.3, min_coverage=0.9)


def unexplained_m(trajectory):
    """What is left of the ATE if the bin size and the GPS antenna's place on the vehicle are both free."""
    reference, poses = np.loadtxt(DATA / "references/radiate_1549.tum"), trajectory.T_world_body
    place, heading = (
        np.interp(reference[:, 0], trajectory.times_ns / 1e9, poses[:, :2, k] @ [1, 1j]) for k in (3, 0)
    )
    model, truth = np.column_stack([place, heading, np.ones(len(place))]), reference[:, 1:3] @ [1, 1j]
    return np.std(model @ np.linalg.lstsq(model, truth)[0] - truth)


def radiate():
    rows = {}
    for start in STARTS:
        recording = oilbird.open(RADIATE, jump=start)
        slams = {"radar only": RADAR_ONLY, "with gyro": WITH_GYRO}
        slams = {name: oilbird.Slam(recording.rig, settings) for name, settings in slams.items()}
        for (name, slam), times in zip(slams.items(), timed_feed(slams.values(), recording), strict=True):
            slam.finish()
            rows.setdefault(name, []).append((score_radiate(slam.trajectory()), times[MOVING_FROM - start :]))
        for points in (our_points, plain_points):
            kiss = run_kiss(recording.rig, scans_of(recording), points)
            scores = score_radiate(kiss.trajectory(slam.trajectory().times_ns - 125_000_000))
            rows.setdefault(f"KISS-ICP, {points.__name__}", []).append(
                (scores, kiss.milliseconds[MOVING_FROM - start :])
            )
    decode = decode_ms(RADIATE / "Navtech_Polar")
    print(f"one decode: {decode:.2f} ms")
    for name, runs in rows.items():
        errors, scales = ([scores[key] for scores, _ in runs] for key in ("ate_m", "fitted_scale"))
        ms = np.mean([np.mean(times) for _, times in runs])
        print(
            f"{name:24} ATE {np.median(errors):.2f} m {np.round(errors, 2)}, scale {np.median(scales):.4f}, "
            f"{ms:.2f} ms = {ms / decode:.2f} decodes"
        )

    print(f"with gyro, after fitting scale and antenna: {unexplained_m(slam.trajectory()):.2f} m")

    def speeds(start, count):
        recording = oilbird.open(RADIATE, jump=start, n_scans=count, imu=False)
        slam = oilbird.Slam(recording.rig, RADAR_ONLY)
        return np.array([np.linalg.norm(slam.add(scan).velocity[:3]) for scan in recording])

    full = speeds(0, 600)
    for start in (260, 300, 450, 550):
        error = np.abs(speeds(start, 30) - full[start : start + 30])[2:].max()
        print(
            f"start at scan {start}, {full[start]:.1f} m/s: speed within {error:.2f} m/s from the third scan"
        )


def oxford():
    recording, runs = oilbird.open(DATA / "oxford_clip"), []
    for _ in range(5):
        slam = oilbird.Slam(recording.rig, RADAR_ONLY)
        runs.append(np.mean(timed_feed([slam], recording)))
    reference = DATA / "references/oxford_clip.tum"
    scores = referee(slam.trajectory(), reference)
    print(f"step {scores['step_m']:.3f} m, scale {scores['fitted_scale']:.4f}, {np.median(runs):.2f} ms")
    kiss = run_kiss(recording.rig, recording, our_points)
    scores = referee(kiss.trajectory(slam.trajectory().times_ns), reference)
    print(f"KISS-ICP: step {scores['step_m']:.3f} m, {np.mean(kiss.milliseconds):.2f} ms")
    print(f"one decode: {decode_ms(recording.path / 'radar'):.2f} ms")


def simulated():
    drive = oxford_drive()
    ((name, radar),) = drive.rig.radars.items()
    fixed = RADAR_ONLY.model_copy(
        update={"spinning": RADAR_ONLY.spinning.model_copy(update={"self_calibrate": False})}
    )
    slams = {
        "radar only": oilbird.Slam(drive.rig, RADAR_ONLY),
        "with gyro": oilbird.Slam(drive.rig, WITH_GYRO),
        "true calibration, fixed": oilbird.Slam(drive.rig, fixed),
        "no Doppler correction": oilbird.Slam(oilbird.Rig({name: replace(radar, doppler_beta_s=0.0)}), fixed),
    }
    kiss = Kiss(radar)

    def shared_with_kiss():
        for measurement in drive:
            if isinstance(measurement, oilbird.PolarScan):
                kiss.add(measurement)
            yield measurement

    times = [*timed_feed(slams.values(), shared_with_kiss()), kiss.milliseconds]
    reference = drive.reference()
    trajectories = [*(slam.trajectory() for slam in slams.values()), kiss.trajectory(reference.times_ns)]
    for name, trajectory, ms in zip([*slams, "KISS-ICP"], trajectories, times, strict=True):
        scores = referee(trajectory, reference)
        print(
            f"{name:24} drift {scores['drift_percent']:.3f} %, ATE {scores['ate_m']:.1f} m, "
            f"scale {scores['fitted_scale']:.4f}, {np.mean(ms):.2f} ms"
        )


def difficulty():
    """KISS-ICP's ATE over about 900 m, to set beside its `plain_points` row on the real drive."""

    def ate(drive, from_m=0.0):
        reference = drive.reference()
        driven = np.cumsum(np.linalg.norm(np.diff(reference.positions, axis=0), axis=1))
        first, stop = np.searchsorted(driven, [from_m, from_m + 900])
        kiss = run_kiss(drive.rig, islice(drive.scans(first), stop - first), plain_points)
        stretch = Trajectory(reference.times_ns[first:stop], reference.T_world_body[first:stop])
        return round(referee(kiss.trajectory(stretch.times_ns), stretch)["ate_m"], 1)

    print("Oxford raster:", [ate(oxford_drive(), from_m) for from_m in range(0, 9000, 1800)])
    routes = "loop", "wander", "wander", "wander", "straight"
    print("towns:", [ate(town_drive(Town(seed), route=route)) for seed, route in enumerate(routes)])


def command():
    """Wall time and peak memory. The demo gets an empty kernel cache, as on a fresh install."""
    program = Path(sys.executable).with_name("oilbird")
    unlimited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    with TemporaryDirectory() as folder:
        cold = unlimited | {"NUMBA_CACHE_DIR": f"{folder}/kernels"}
        for arguments, environment in (
            (["demo"], cold),
            (["run", RADIATE], unlimited),
            (["run", RADIATE], unlimited),
        ):
            start = perf_counter()
            job = subprocess.Popen(
                [program, *arguments, "-o", f"{folder}/out"], env=environment, stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(job.pid, 0)
            seconds, megabytes = perf_counter() - start, usage.ru_maxrss / 1024
            print(f"{arguments[0]}: {seconds:.1f} s, {megabytes:.0f} MB, status {status}")


if __name__ == "__main__":
    main(radiate, oxford, simulated, difficulty, command)
