"""Monocular SLAM in the layout of tables I to III of Bruno and Colombini (2020), for every feature.

    python benchmarks/visual.py LARGER [--features orb alike-t ...] [--seeds 5] [--runs FILE]

LARGER holds kitti_*, euroc_* and so on. Each finished run is appended to FILE, and is not run again.
"""

import argparse
import json
import time
from itertools import product
from pathlib import Path

import common
import cv2
import numpy as np

import oilbird
from oilbird import metrics
from oilbird.sensors import Image
from oilbird.workflows.drive import exposed

FEATURES = ["orb", "alike-t", "aliked-t16", "alike-n"]
DISTORTIONS = ["none", "gamma 0.25", "gamma 0.5", "gamma 2", "gamma 4", "noise and blur"]
EXPOSURE_SEQUENCE = "kitti_03"
LEAST_COVERAGE = 0.5  # the paper marks a run that tracks less with an X


def distorted(image, distortion, rng):
    if distortion.startswith("gamma"):
        return exposed(image, float(distortion.split()[1]))
    if distortion == "none":
        return image
    # A quarter of the light, seven pixels of motion blur, and four grey levels of read noise.
    dim = cv2.blur(image.pixels.astype(np.float32), (7, 1)) / 4
    noisy = dim + 4 * rng.standard_normal(dim.shape, np.float32)
    return Image(image.time_ns, noisy.round().clip(0, 255).astype(np.uint8))


def measure(recording, images, reference, features, distortion, seed):
    settings = oilbird.Settings(
        features=features, model=common.DATA / "feature_weights", visual={"seed": seed}
    )
    slam, rng = oilbird.Slam(recording.rig, settings), np.random.default_rng(seed)
    (milliseconds,) = common.timed_feed([slam], (distorted(image, distortion, rng) for image in images))
    start = time.process_time()
    solution = slam.finish()
    ms = (sum(milliseconds) + 1e3 * (time.process_time() - start)) / len(images)
    try:
        scores = common.referee(slam.trajectory(), reference, with_scale=True, min_coverage=LEAST_COVERAGE)
    except ValueError:
        return {"failed": True}
    turning = metrics.evaluate(slam.trajectory(), recording.reference(), scale=True).drift_deg_per_100m
    return scores | {"deg_per_100m": turning, "ms": ms, "loops": len(solution.loops)}


def cell(runs, key, **chosen):
    """The mean, with the worst seed's ATE."""
    runs = [run for run in runs if chosen.items() <= run.items()]
    if not runs or any("failed" in run for run in runs):
        return "X" if runs else "-"
    values = [run[key] or 0.0 for run in runs]
    worst = f" ({max(values):#.2g})" if key == "ate_m" and len(values) > 1 else ""
    return f"{np.mean(values):.0f}" if key in ("ms", "loops") else f"{np.mean(values):#.2g}{worst}"


def print_tables(runs, sequences, features):
    keys = ["ate_m", "drift_percent", "deg_per_100m", "rot_deg", "coverage", "loops", "ms"]
    tables = {
        "I. KITTI": [(name, "none") for name in sequences if name.startswith("kitti")],
        "II. EuRoC": [(name, "none") for name in sequences if name.startswith("euroc")],
        "III. Exposure": [(EXPOSURE_SEQUENCE, distortion) for distortion in DISTORTIONS],
    }
    for title, rows in tables.items():
        print(f"\n{title}\n| sequence | distortion | features | seeds | {' | '.join(keys)} |")
        for (sequence, distortion), name in product(rows, features):
            chosen = {"sequence": sequence, "distortion": distortion, "features": name}
            seeds = sum(chosen.items() <= run.items() for run in runs)
            print("", *chosen.values(), seeds, *(cell(runs, key, **chosen) for key in keys), "", sep=" | ")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("larger", type=Path)
    parser.add_argument("--features", nargs="+", default=FEATURES)
    parser.add_argument("--sequences", nargs="+", help="run only these")
    parser.add_argument("--distortions", nargs="+", default=DISTORTIONS, choices=DISTORTIONS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--runs", type=Path, default=Path("results/visual_runs.jsonl"))
    args = parser.parse_args()
    cv2.setNumThreads(1)
    args.runs.parent.mkdir(parents=True, exist_ok=True)
    args.runs.touch()
    runs = [json.loads(line) for line in args.runs.read_text().splitlines()]
    references = sorted((common.DATA / "references").glob("[ke]*_*.tum"))
    references = {file.stem: file for file in references if (args.larger / file.stem).is_dir()}

    for sequence in args.sequences or references:
        recording, reference, images = oilbird.open(args.larger / sequence), references[sequence], None
        distortions = args.distortions if sequence == EXPOSURE_SEQUENCE else ["none"]
        for seed, features, distortion in product(range(args.seeds), args.features, distortions):
            run = {"sequence": sequence, "distortion": distortion, "features": features, "seed": seed}
            if not any(run.items() <= done.items() for done in runs):
                images = images or list(recording)
                runs.append(run | measure(recording, images, reference, features, distortion, seed))
                with args.runs.open("a") as file:
                    print(json.dumps(runs[-1]), file=file)
    print_tables(runs, references, args.features)


if __name__ == "__main__":
    main()
