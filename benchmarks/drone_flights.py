"""Simulated flights that the calibration has not seen, and the real calibration board.

python benchmarks/drone_flights.py [ROOM...]
"""

import common  # isort: skip

import sys
from collections import defaultdict
from time import process_time

import numpy as np
from scipy.optimize import least_squares

from oilbird.drone import DepthDetector, DroneRadar, Mapping, Tracker, calibrate, smooth
from oilbird.drone.spherical import to_spherical
from oilbird.geometry import se3
from oilbird.metrics.alignment import align
from oilbird.simulate.drone import SPAN_M, Flight

UNITS = np.array([100, *np.degrees([1, 1])])


def observe(flight, milliseconds):
    radar, observations = DroneRadar(flight.chirp, flight.array), []
    for frame in flight.frames():
        start = process_time()
        observations.append(radar.observe(frame))
        milliseconds.append(1e3 * (process_time() - start))
    return observations


def calibrated(flight):
    camera, images = flight.camera, list(flight.depth_images())
    lens = camera.focal_x, camera.focal_y, (camera.width - 1) / 2, (camera.height - 1) / 2
    detector = DepthDetector(lens, SPAN_M, [image / 1e3 for _, image in images[::20]])
    found = [(ns / 1e9, detector.locate(image / 1e3)) for ns, image in images]
    times, points = zip(*((time, point) for time, point in found if point is not None), strict=True)
    return calibrate(flight.chirp, flight.array, observe(flight, []), np.array(times), np.array(points))


def in_view(points, camera):
    slopes = abs(points[:, 1:] / points[:, :1]) * [camera.focal_x, camera.focal_y]
    return (slopes < [camera.width / 2, camera.height / 2]).all(axis=1)


def flights(rooms, reflector):
    errors, facts = defaultdict(list), defaultdict(list)
    for room in rooms:
        first = Flight(0, room=room, reflector=reflector, seconds=40)
        result = calibrated(first)
        facts["clock offset error, ms"].append(1e3 * abs(result.camera_lead_s - first.camera_lead_s))
        for seed, area in ((1, "camera"), (2, "room"), (3, "room")):
            flight = Flight(seed, room=room, area=area, reflector=reflector, seconds=20)
            observations, tracker = observe(flight, facts["front end, ms"]), Tracker(result.calibration)
            start = process_time()
            live = [tracker.add(each) for each in observations]
            facts["tracker, ms"].append(1e3 * (process_time() - start) / len(live))
            final, truth = smooth(live), flight.truth()
            flying = (truth[:, 0] / flight.chirp.frame_period_s).astype(int)
            for name, fixes in (("live", live), ("smoothed", final)):
                found = np.array([bool(fix) for fix in fixes])
                facts[f"{name}, reported with a drone"] += list(found[flying])
                facts[f"{name}, reported before it comes"] += list(found[: flying[0]])
                facts[f"{name}, reported after it goes"] += list(found[flying[-1] + 1 :])

            # Every method is scored on the same frames: those in which the tracker reports a drone.
            reported = np.array([bool(final[k]) for k in flying])
            frames, points = flying[reported], truth[reported, 1:]
            estimates = {
                "direct maxima": np.array([observations[k].direct for k in frames]),
                "paper's regression": result.calibration.paper.predict([observations[k] for k in frames]),
                "Oilbird, live": to_spherical(np.array([live[k].position for k in frames])),
                "Oilbird, smoothed": to_spherical(np.array([final[k].position for k in frames])),
            }
            inside = in_view(points, flight.camera)
            misses = [
                (final[k].position - point, final[k].covariance)
                for k, point in zip(frames, points, strict=True)
            ]
            covered = np.array(
                [miss @ np.linalg.solve(covariance, miss) < 7.81 for miss, covariance in misses]
            )
            for where, chosen in (("inside", inside), ("outside", ~inside), ("all", inside | True)):
                facts[f"truth in the 95 % ellipsoid, {where}"] += list(covered[chosen])
                for method, estimate in estimates.items():
                    errors[where, method] += list(((estimate - to_spherical(points)) * UNITS)[chosen])

    print(f"\n{'With' if reflector else 'Without'} a retroreflector: RMSE (median) in cm, °, °")
    for (where, method), rows in errors.items():
        pairs = zip(np.sqrt(np.mean(np.square(rows), axis=0)), np.median(np.abs(rows), axis=0), strict=True)
        print(
            f"{where:8}{method:20}{len(rows):5}", *(f"{rmse:7.2f} ({median:5.2f})" for rmse, median in pairs)
        )
    for name, values in facts.items():
        print(f"{name}: mean {np.mean(values):.3f}")


def board():
    folder = common.DATA / "calibration_board"
    radar = np.pad(np.loadtxt(folder / "radar.csv", delimiter=",").T, ((0, 0), (0, 1)))
    circles = np.loadtxt(folder / "camera.csv", delimiter=",").T.reshape(-1, 4, 3)
    centres = circles.mean(axis=1)
    normals = np.linalg.svd(circles - centres[:, None])[2][:, 2]
    camera = centres + 0.105 * normals * np.sign(normals[:, 2:])

    def rigid(others, k):
        """This radar measures range and azimuth only, so a point's whole range is laid in its plane."""
        start = align(camera[others], radar[others])

        def misses(step):
            seen = se3.transform(se3.from_vector(step) @ start, camera)
            stretch = np.linalg.norm(seen, axis=1) / np.hypot(seen[:, 0], seen[:, 1])
            return seen[:, :2] * stretch[:, None] - radar[:, :2]

        return misses(least_squares(lambda step: misses(step)[others].ravel(), np.zeros(6)).x)[k]

    def mapping(others, k):
        return Mapping.fit(radar[others], camera[others]).apply(radar)[k] - camera[k]

    for name, miss in (("rigid fit, in the radar's plane", rigid), ("Mapping.fit, in 3D", mapping)):
        misses = [miss(np.arange(len(radar)) != k, k) for k in range(len(radar))]
        print(f"calibration board, {name}: {1e3 * np.sqrt(np.square(misses).sum(axis=1).mean()):.1f} mm")


if __name__ == "__main__":
    board()
    for with_reflector in (True, False):
        flights([int(room) for room in sys.argv[1:]] or range(30, 36), with_reflector)
