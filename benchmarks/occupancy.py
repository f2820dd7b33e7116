"""Train each kind of occupancy model with `oilbird train`, and score it on data that it never saw.

python benchmarks/occupancy.py LARGER [--only radarhd|lidar|overhead|capture] [--adversarial] [--keep DIR]

LARGER holds radarhd/. With --keep, models stay in DIR, and those that are there already are not trained.
"""

from common import timed_feed  # isort: skip

import argparse
import csv
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import oilbird
from oilbird.chirp import AdcFrame, Chirp
from oilbird.fmcw import Detector
from oilbird.formats import Recording
from oilbird.formats.image_pairs import paired_images
from oilbird.formats.map_exports import write_ply
from oilbird.formats.prior_maps import Plan
from oilbird.formats.prior_maps.overhead import read_overhead
from oilbird.formats.ti import BOARDS
from oilbird.geometry import se2
from oilbird.models import occupancy_maps, occupancy_overhead
from oilbird.models.occupancy_scans import translated
from oilbird.simulate import Conditions, RadarModel, Town, adc, scatterers, town_drive
from oilbird.simulate.overhead import photograph
from oilbird.simulate.scenery import tiles_within
from oilbird.slam.foreign import ForeignMap
from oilbird.slam.front_ends import front_end_for
from oilbird.training.occupancy import chamfer
from oilbird.training.occupancy_drives import HINT_OFFSET
from oilbird.training.occupancy_overhead import ignoring
from oilbird.workflows.detect import detect
from oilbird.workflows.localize import load_map
from oilbird.workflows.models import Models
from oilbird.workflows.occupancy import learned_detector
from oilbird.workflows.progress import Stopwatch
from oilbird.workflows.train import train

SETTINGS = oilbird.Settings(imu=False)
FAIR, CLUTTER = (0.2, 1), (1.0, 10)  # weather, traffic
TRAINING = dict(enumerate([FAIR, CLUTTER, (0.5, 5), (0.9, 8), (1, 6), (0.7, 10), (0.9, 10), (0.8, 3)], 1))
UNSEEN = range(101, 107)  # towns 51 to 54 chose the settings


class Simulated(Recording):
    format = "simulated"

    def __init__(self, town, conditions, length_m):
        conditions = Conditions(*conditions, RadarModel(bins=2048), None)
        self.drive = town_drive(
            Town(town), seed=town, route="wander", length_m=length_m, conditions=conditions
        )
        self.path, self.rig, self.notes = Path(f"town{town}"), self.drive.rig, []
        self.scan_times_ns, positions = self.reference().times_ns, self.reference().positions[:, :2]
        self.corners = positions.min(axis=0) - 90, positions.max(axis=0) + 90

    def stream(self, threads=1):
        return iter(self.drive)

    def reference(self):
        return self.drive.reference()

    def lidar(self, folder):
        """What stands in a ray's way, with the parked cars of another day."""
        town, path = self.drive.world, folder / f"{self.name}.ply"
        tiles = tiles_within(*self.corners)
        rows = np.vstack(
            [part for tile in tiles for part in (town.structure(*tile), town.parked_cars(*tile, -1))]
        )
        points = rows[rows[:, scatterers.LOSS] > 0, :3] * [1, 1, 0]
        write_ply(points, np.ones(len(points)), path)
        return path

    def overhead(self, folder):
        photograph(self.drive.world, *self.corners, seed=self.drive.seed).save(
            path := folder / f"{self.name}.jpg"
        )
        return path


def trained(folder, recordings, **flags):
    if not (folder / "model.json").exists():
        summary = train("occupancy", recordings, folder, threads=1, device="cpu", **flags).summary
        print("CPU seconds:", summary["cpu_s"], *summary["validation"], sep="\n  ", flush=True)
    return folder


def score_drives(drives, methods):
    """`methods(drive)` gives a front end and a map for each name. Errors are RMS over the placed scans."""
    rows = defaultdict(list)
    for drive in drives:
        truth, named = drive.reference().positions[:, :2], methods(drive)
        localizers = [oilbird.Localizer(*each, SETTINGS, truth[0] + HINT_OFFSET) for each in named.values()]
        for name, localizer, times in zip(named, localizers, timed_feed(localizers, drive), strict=True):
            estimates = localizer.estimates()
            placed = np.array([estimate.placed for estimate in estimates])
            errors = np.hypot(
                *(se2.from_matrix(np.array([e.T_world_body for e in estimates]))[:, :2] - truth).T
            )
            rows[name].append(
                (errors[placed], len(placed), placed.argmax() if placed.any() else None, np.mean(times))
            )
    for name, runs in rows.items():
        errors, scans, firsts, times = zip(*runs, strict=True)
        joined, towns = np.hstack(errors), " ".join(f"{rms(each):.3f}" for each in errors)
        print(
            f"  {name}: {len(joined)} of {sum(scans)} placed, {rms(joined):.3f} m ({towns}), "
            f"worst {joined.max(initial=0):.2f} m, first fixes {' '.join(map(str, firsts))}, "
            f"{np.mean(times):.1f} ms",
            flush=True,
        )


def rms(errors):
    return np.sqrt(np.mean(errors**2)) if len(errors) else np.nan


def lidar(_, scratch, **flags):
    drives = [Simulated(*each, 1100) for each in TRAINING.items()]
    maps = [drive.lidar(scratch) for drive in drives]
    network, _ = Models(trained(scratch / "lidar", drives, lidar=maps, reference=True, **flags)).load(
        "occupancy"
    )

    def methods(drive):
        front, path = partial(front_end_for, drive.rig, SETTINGS), drive.lidar(scratch)
        fronts = {
            "default": front(),
            "model": translated(front(), network),
            "blind": translated(front(), network, True),
        }
        if drive.drive.conditions.weather == CLUTTER[0]:
            fixed = partial(
                front_end_for, drive.rig, oilbird.Settings(imu=False, spinning={"self_calibrate": False})
            )
            fronts |= {
                "default, not self-calibrating": fixed(),
                "model, likewise": translated(fixed(), network),
            }
        return {name: (each, load_map(path)) for name, each in fronts.items()}

    for conditions, towns in ((CLUTTER, UNSEEN), (FAIR, UNSEEN[:3])):
        print("Weather and traffic:", conditions)
        score_drives((Simulated(town, conditions, 700) for town in towns), methods)


def overhead(_, scratch, **flags):
    drives = [Simulated(*each, 1100) for each in TRAINING.items()]
    images = [drive.overhead(scratch) for drive in drives]
    model = trained(scratch / "overhead", drives, overhead=images, reference=True, **flags)
    first = read_overhead(images[0]).window(np.array([60.0, 0, 0]), 240)[0]
    block = occupancy_overhead.radar_occupancy(Models(model).load("occupancy")[0], first)

    def methods(drive):
        path, stopwatch = drive.overhead(scratch), Stopwatch()
        maps = {"model": stopwatch.call(load_map, path, model)}
        print(f"  read in {1e3 * stopwatch.last_ms / np.prod(np.diff(drive.corners, axis=0)):.1f} s a km²")
        for name, method in (("edges", occupancy_overhead.edges), ("blind", partial(ignoring, block))):
            maps[name] = ForeignMap(
                Plan(occupancy_overhead.structure(method, read_overhead(path)), guessed=True)
            )
        maps["default"] = load_map(path)
        return {name: (drive.rig, each) for name, each in maps.items()}

    for conditions, towns in ((FAIR, UNSEEN), (CLUTTER, UNSEEN[:3])):
        print("Weather and traffic:", conditions)
        score_drives((Simulated(town, conditions, 700) for town in towns), methods)
    print("In the image of another town, whose first street lies in the same place")
    score_drives(
        (Simulated(town, FAIR, 300) for town in UNSEEN),
        lambda drive: {
            "model": (
                drive.rig,
                load_map(Simulated(drive.drive.seed + 100, FAIR, 300).overhead(scratch), model),
            )
        },
    )


def radarhd(larger, scratch, **flags):
    """Every fifth frame of the test run, against the lidar's full image. The baselines are swept on it."""
    training, test, sector = (
        larger / "radarhd/train",
        larger / "radarhd/test",
        occupancy_maps.Sector(10.8, 180),
    )
    model = trained(
        scratch / "radarhd", training / "radar", lidar=training / "lidar", max_range=10.8, **flags
    )
    result, found = detect(test / "radar", scratch / "points", model=model), defaultdict(list)
    with (result.folder / "points.csv").open() as table:
        for row in csv.DictReader(table):
            found[int(row["frame"])].append((float(row["x"]), float(row["y"])))

    def grey(path):
        return cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)

    pairs = paired_images(test / "radar", test / "lidar")[::5]
    radars, truths = [grey(path) for path, _ in pairs], [sector.points(grey(path)) for _, path in pairs]
    mean = np.mean(
        [occupancy_maps.resized(grey(p), 128) > 0 for p in sorted((training / "lidar").iterdir())[::5]],
        axis=0,
    )

    def scores(clouds):
        each = [
            chamfer(c if len(c) else np.zeros((1, 2)), truth) for c, truth in zip(clouds, truths, strict=True)
        ]
        return np.round([np.mean(each), np.median(each), np.mean(list(map(len, clouds)))], 3).tolist()

    print(f"Mean and median Chamfer distance, and points a frame; {result.summary['estimator_ms']:.1f} ms")
    print("  model", scores([np.array(found[5 * k]) for k in range(len(pairs))]))
    print(
        "  threshold",
        min((scores([sector.points(r > level) for r in radars]), level) for level in range(0, 140, 10)),
    )
    levels = np.quantile(mean, [0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95])
    print("  blind", min(scores([sector.points(mean > level)] * len(pairs)) for level in levels))


CHIRP = Chirp(
    start_hz=77e9, slope_hz_per_s=60e12, idle_s=30e-6, adc_start_s=5e-6, ramp_s=60e-6, sample_rate_hz=2.5e6,
    samples=128, loops=64, frame_period_s=0.05, transmitters=(0, 2),
)  # fmt: skip
BOARD = BOARDS["awr1843boost"]


def movers(frames, seed, least_db, most_db):
    """Each frame's samples, and the ranges and speeds of six targets, which are new every second.

    Their strength in each antenna's range-Doppler cell is between two signal-to-noise ratios, and fades.
    """
    rng, renderer = np.random.default_rng(seed), adc.AdcRenderer(CHIRP, BOARD)
    noise = 50.0
    floor = noise * 1.5 * np.sqrt(2 / (CHIRP.loops * CHIRP.samples))
    for frame in range(frames):
        if frame % 20 == 0:
            starts, speeds = rng.uniform(2, 4.5, 6), rng.uniform(0.4, 1.5, 6) * rng.choice([-1, 1], 6)
            rays = np.pad(se2.rotate(rng.uniform(-0.9, 0.9, 6), np.array([1.0, 0])), ((0, 0), (0, 1)))
            decibels = rng.uniform(least_db, most_db, 6)
        ranges = starts + speeds * CHIRP.frame_period_s * (frame % 20)
        amplitudes = floor * 10 ** (rng.normal(decibels, 2) / 20)
        samples = renderer.render(ranges[:, None] * rays, speeds[:, None] * rays, amplitudes)
        yield adc.digitise(samples, noise, rng), np.column_stack([ranges, speeds])


def capture(_, scratch, **flags):
    """No noise is added here: the test is of weak targets, against the simulator's truth."""
    adc.write_cfg(CHIRP, chirp := scratch / "profile.cfg")
    (scratch / "adc.bin").write_bytes(b"".join(adc.dca1000_bytes(each) for each, _ in movers(600, 0, 0, 25)))
    model = trained(scratch / "capture", scratch / "adc.bin", chirp=chirp, board=BOARD.name, **flags)
    detectors = {"model": learned_detector(model, CHIRP, BOARD)}
    detectors |= {
        f"CFAR at {rate:g}": Detector(CHIRP, BOARD, false_alarm_rate=rate)
        for rate in (1e-6, 1e-5, 1e-4, 1e-3)
    }
    rows, stopwatch = defaultdict(list), Stopwatch()
    for samples, truth in movers(400, 1, 0, 10):
        for name, detector in detectors.items():
            scan = stopwatch.call(detector.detect, AdcFrame(0, samples))
            found = np.column_stack([np.linalg.norm(scan.points, axis=1), scan.doppler])
            cells = abs(found[:, None] - truth) / [CHIRP.range_resolution_m, CHIRP.velocity_resolution]
            hits = (cells < 1.5).all(axis=2)
            rows[name].append([100 * hits.any(axis=0).mean(), (~hits.any(axis=1)).sum(), stopwatch.last_ms])
    for name, each in rows.items():
        print("  {}: {:.1f} % found, {:.3f} false a frame, {:.1f} ms".format(name, *np.mean(each, axis=0)))


def main():
    parts = {part.__name__: part for part in (radarhd, lidar, overhead, capture)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("larger", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--adversarial", action="store_true")
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    with TemporaryDirectory() as temporary:
        (scratch := arguments.keep or Path(temporary)).mkdir(exist_ok=True)
        for name in [arguments.only] if arguments.only else parts:
            print(f"\n== {name}", flush=True)
            parts[name](arguments.larger, scratch, adversarial=arguments.adversarial)


if __name__ == "__main__":
    main()
