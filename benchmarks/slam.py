"""Loops, maps and localization: `python benchmarks/slam.py [radiate|simulated|endurance|index]`."""

import resource
from dataclasses import replace
from time import process_time

from common import DATA, main, referee, timed_feed  # isort: skip

import numpy as np
from simulator import oxford_drive

import oilbird
from oilbird.geometry import se2, se3
from oilbird.odometry.spinning.front_end import SpinningFrontEnd
from oilbird.places.index import Index
from oilbird.places.spectrum import SpectrumDescriber
from oilbird.simulate import Conditions, RadarModel, town_drive

RADIATE = DATA / "radiate_1549"


def mapped(recording, settings=None):
    slam = oilbird.Slam(recording.rig, settings)
    (times,) = timed_feed([slam], recording)
    start = process_time()
    solution = slam.finish()
    return slam, solution, sum(times) + 1e3 * (process_time() - start)


def radiate():
    recording = oilbird.open(RADIATE)
    results = {loops: mapped(recording, oilbird.Settings(loops=loops)) for loops in (False, True)}
    for slam, solution, ms in results.values():
        scores = referee(slam.trajectory(), DATA / "references/radiate_1549.tum", max_shift=0.3)
        print(
            f"{len(solution.loops):2} loops: ATE {scores['ate_m']:.2f} m, "
            f"{ms / recording.scan_count:.2f} ms a scan"
        )
    full = results[True][0].trajectory().positions

    def localized(map_scans, start, count):
        map_ = mapped(oilbird.open(RADIATE, n_scans=map_scans))[1].map
        drive = oilbird.open(RADIATE, jump=start, n_scans=count)
        localizer = oilbird.Localizer(drive.rig, map_)
        (times,) = timed_feed([localizer], drive)
        return localizer.estimates(), np.mean(times)

    for start in (500, 550, 590):
        estimates, ms = localized(470, start, 611 - start)
        placed = [k for k, estimate in enumerate(estimates) if estimate.placed]
        errors = np.array(
            [np.linalg.norm(estimates[k].T_world_body[:3, 3] - full[start + k]) for k in placed]
        )
        print(
            f"from scan {start}: fix on scan {placed[0] + 1}, "
            f"then {len(placed) / (len(estimates) - placed[0]):.0%} "
            f"placed, {np.sqrt(np.mean(errors**2)):.2f} m RMS, worst {errors.max():.2f} m, {ms:.1f} ms a scan"
        )
    print("poses 300 m off the map:", sum(estimate.placed for estimate in localized(300, 440, 80)[0]))


def false_loops(solution, truth):
    anchors = truth[[submap.scan for submap in solution.map.submaps]]
    errors = [
        se3.size(
            np.linalg.solve(np.linalg.solve(anchors[edge.first], anchors[edge.second]), edge.T_first_second)
        )
        for edge in solution.map.loops
    ]
    return sum(metres > 1 or radians > 0.03 for metres, radians in errors)


def simulated():
    first, second = oxford_drive(1), oxford_drive(2, seed=1, conditions=Conditions(weather=0.8, traffic=2))
    slams = {
        "odometry": oilbird.Slam(first.rig, oilbird.Settings(loops=False)),
        "loops": oilbird.Slam(first.rig),
        "loops, no gyro": oilbird.Slam(first.rig, oilbird.Settings(imu=False)),
    }
    truth = first.reference().T_world_body
    for (name, slam), times in zip(slams.items(), timed_feed(slams.values(), first), strict=True):
        start = process_time()
        solution = slam.finish()
        print(
            f"{name:15} ATE {referee(slam.trajectory(), first.reference())['ate_m']:.2f} m, "
            f"{len(solution.loops)} loops, {false_loops(solution, truth)} false, "
            f"{np.mean(times):.2f} ms a scan, "
            f"slowest {max(times):.0f} ms, finishing {process_time() - start:.1f} s"
        )

    map_, front = slams["loops"].map(), SpinningFrontEnd(second.rig, oilbird.Settings().spinning)
    anchors = truth[[submap.scan for submap in map_.submaps]]
    localizer = oilbird.Localizer(second.rig, map_)
    times, _ = timed_feed([localizer, front], second)
    truth = second.reference().T_world_body
    hits = [
        np.linalg.norm(
            anchors[(map_.descriptors @ front.describer.describe(submap)).argmax(), :3, 3]
            - truth[submap.scan, :3, 3]
        )
        < 25
        for submap in front.take_submaps()
    ]
    print(f"route 02: recall@1 within 25 m {np.mean(hits):.1%} of {len(hits)} local maps")

    # A map has drift of its own, so the error is taken against the nearest submap, as teach and repeat does.
    local, whole = [], []
    for estimate, pose in zip(localizer.estimates(), truth, strict=True):
        if estimate.placed:
            node = np.linalg.norm(anchors[:, :3, 3] - pose[:3, 3], axis=1).argmin()
            expected = map_.T_world_submap[node] @ np.linalg.solve(anchors[node], pose)
            local.append(se2.from_matrix(np.linalg.solve(expected, estimate.T_world_body)))
            whole.append(np.hypot(*local[-1][:2]))
    x, y, heading = np.sqrt(np.mean(np.square(local), axis=0))
    print(
        f"route 02: {len(local) / len(truth):.2%} placed, "
        f"{np.hypot(x, y):.3f} m and {np.degrees(heading):.3f}° RMS, "
        f"worst {max(whole):.2f} m, "
        f"ATE {referee(localizer.trajectory(), second.reference())['ate_m']:.2f} m, "
        f"{np.mean(times):.1f} ms a scan"
    )


def endurance():
    drive = town_drive(route="wander", length_m=100_000, conditions=Conditions(radar=RadarModel(bins=2100)))
    slam = oilbird.Slam(drive.rig)
    (times,) = timed_feed([slam], drive)
    solution, tenth = slam.finish(), len(times) // 10
    print(
        f"{len(times)} scans, {len(solution.loops)} loops, "
        f"{false_loops(solution, drive.reference().T_world_body)} false, "
        f"ATE {referee(slam.trajectory(), drive.reference())['ate_m']:.1f} m, "
        f"first tenth {np.mean(times[:tenth]):.2f} ms, last {np.mean(times[-tenth:]):.2f} ms, "
        f"slowest {max(times):.0f} ms, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"
    )


def index():
    """One town's local maps, stretched at random into 100,000 different places."""
    drive, rng = town_drive(route="wander", length_m=3000), np.random.default_rng(0)
    submaps, describer = mapped(drive, oilbird.Settings(loops=False))[1].map.submaps, SpectrumDescriber()

    def describe(place, revisit=False):
        submap, shape = submaps[place % len(submaps)], np.random.default_rng(place)
        points = submap.points[::3, :2] @ (np.eye(2) + shape.uniform(-0.3, 0.3, (2, 2)))
        if revisit:
            points = se2.transform(rng.uniform([-7, -3, -np.pi], [7, 3, np.pi]), points)
        return describer.describe(replace(submap, points=points, weights=submap.weights[::3]))

    descriptors = np.array([describe(place) for place in range(100_000)])
    wanted = rng.choice(len(descriptors), 200)
    queries = [describe(place, revisit=True) for place in wanted]
    for approximate in (False, True):
        places = Index(approximate)
        places.add(descriptors)
        places.search(queries[0], 6)
        start = process_time()
        hits = [place in places.search(query, 6)[0] for place, query in zip(wanted, queries, strict=True)]
        ms = 1e3 * (process_time() - start) / len(queries)
        print(f"{approximate=}: {ms:.2f} ms a query, recall@6 {np.mean(hits):.1%}")


if __name__ == "__main__":
    main(radiate, simulated, endurance, index)
