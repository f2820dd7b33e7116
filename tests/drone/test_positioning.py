from dataclasses import replace

import numpy as np
import pytest

from oilbird.drone import Calibration, DepthDetector, DroneRadar, Mapping, Tracker, calibrate
from oilbird.drone.clock import camera_lead
from oilbird.drone.process import Process
from oilbird.drone.radar import micro_doppler
from oilbird.drone.spherical import covariances, to_points, to_spherical
from oilbird.drone.tracker import ROTOR_THRESHOLD
from oilbird.errors import InputError
from oilbird.fmcw import RangeDoppler
from oilbird.fmcw.angles import steering
from oilbird.fmcw.spectra import total_power
from oilbird.formats.ti import BOARDS, read_capture
from oilbird.geometry import se3
from oilbird.simulate.adc import AdcRenderer, digitise
from oilbird.simulate.drone import Flight

LENS = 200.0, 200.0, 111.5, 85.0


def test_covariances_follow_finite_differences():
    spherical, sigmas = np.array([2.0, 0.7, -0.4]), np.array([0.02, 0.01, 0.03])
    jacobian = (to_points(spherical + 1e-7 * np.eye(3)) - to_points(spherical)).T / 1e-7
    expected = jacobian @ np.diag(sigmas**2) @ jacobian.T
    assert covariances(spherical[None], sigmas)[0] == pytest.approx(expected, abs=1e-8)
    assert to_spherical(to_points(spherical)) == pytest.approx(spherical)


def test_a_process_learns_a_curve_and_ignores_noise():
    random = np.random.default_rng(0)
    x, noise = random.uniform(0, 6, (150, 1)), random.normal(0, 0.1, 150)
    process = Process.fit(x, np.sin(x[:, 0]) + noise, np.array([0.2]))
    assert abs(process.predict(x) - np.sin(x[:, 0])).mean() < 0.03
    assert process.noise == pytest.approx(0.1, rel=0.15)
    assert not Process.fit(x, noise, np.array([0.2])).weights.any()


def test_a_mapping_holds_outside_its_pairs_despite_wrong_ones():
    random = np.random.default_rng(0)
    T_camera_radar = se3.from_vector(np.array([0.1, -0.2, 0.05, 0.05, -0.1, 0.2]))
    true = random.uniform([1, -0.45, -0.3], [3.5, 0.45, 0.3], (400, 3))
    measured = true + random.normal([0.1, 0, 0], [0.01, 0.005, 0.005], true.shape)
    measured[::12] += random.normal(0, 0.5, measured[::12].shape)
    mapping = Mapping.fit(to_points(measured), se3.transform(T_camera_radar, to_points(true)))
    outside = np.array([[3.0, 0.95, 0.5], [4.5, -0.9, 0.0]])
    expected = se3.transform(T_camera_radar, to_points(outside))
    misses = mapping.apply(to_points(outside + np.array([0.1, 0, 0]))) - expected
    for miss, covariance in zip(misses, mapping.noise(expected)[1], strict=True):
        assert np.linalg.norm(miss) < 0.08 and miss @ np.linalg.solve(covariance, miss) < 7.81
    assert mapping.sigmas == pytest.approx([0.01, 0.005, 0.005], rel=0.2)
    with pytest.raises(InputError, match="one line"):
        Mapping.fit(*[np.outer(np.arange(1, 20), [0.1, 0.05, 0])] * 2)


def test_the_real_calibration_board_leaving_one_out(data):
    radar = np.loadtxt(data / "calibration_board/radar.csv", delimiter=",").T
    circles = np.loadtxt(data / "calibration_board/camera.csv", delimiter=",").T.reshape(-1, 4, 3)
    normals = np.linalg.svd(circles - circles.mean(axis=1, keepdims=True))[2][:, 2]
    camera = circles.mean(axis=1) + 0.105 * normals * np.sign(normals[:, 2:])
    found = [Mapping.fit(np.delete(radar, k, 0), np.delete(camera, k, 0)).apply(radar)[k] for k in range(29)]
    assert np.sqrt(((found - camera) ** 2).sum(axis=1).mean()) < 0.0105
    for wrong, message in (
        ((radar[:, ::-1] * [-1, 1], camera), "x forward"),  # TI's own axes
        ((radar.T, camera.T), "one row"),
        ((radar[1:], camera), "as many"),
    ):
        with pytest.raises(InputError, match=message):
            Mapping.fit(*wrong)


def test_a_chirp_files_own_calibration_changes_nothing():
    flight = Flight(seconds=4)
    stated = replace(flight.chirp, range_bias_m=0.1, corrections=(1j,) * 12)
    frame = list(flight.frames())[40]
    plain, other = (DroneRadar(chirp, flight.array).observe(frame) for chirp in (flight.chirp, stated))
    assert len(plain.ranges) and np.array_equal(plain.ranges, other.ranges)
    assert np.array_equal(plain.snapshots, other.snapshots)


def test_real_walkers_have_no_rotors(data):
    capture = read_capture(data / "walkers", data / "walkers/profile.cfg")
    spectra = RangeDoppler(capture.chirp, BOARDS["awr1843boost"])
    for frame in capture:
        assert (
            micro_doppler(total_power(spectra.transform(*spectra.clean(frame)[:2]))).max() < ROTOR_THRESHOLD
        )


def test_a_strong_mover_neither_starts_a_track_nor_steals_one():
    flight = Flight(1, seconds=7)
    radar, tracker = (
        DroneRadar(flight.chirp, flight.array),
        Tracker(Calibration.nominal(flight.chirp, flight.array)),
    )
    renderer, random = AdcRenderer(flight.chirp, flight.array), np.random.default_rng(0)
    fixes, velocity = [], np.array([[-0.5, 0.0, 0.0]])
    for frame in flight.frames():
        person = renderer.render(
            [[4.6, -1.2, 0]] + velocity * frame.time_ns / 1e9, velocity, np.array([60.0])
        )
        fixes.append(
            tracker.add(radar.observe(replace(frame, samples=digitise(frame.samples + person, 0, random))))
        )
    truth = flight.truth()[:, 1:] @ flight.camera.rotation.T + flight.camera.position
    misses = [
        np.linalg.norm(fix.position - point) for fix, point in zip(fixes[30:], truth, strict=False) if fix
    ]
    assert not any(fixes[:30]) and len(misses) > 70 and max(misses) < 0.6


def test_a_board_whose_phase_errors_split_its_beam_is_calibrated():
    flight = Flight(room=20, seconds=20, reflector=False)
    radar, truth = DroneRadar(flight.chirp, flight.array), flight.truth()
    observations = [radar.observe(frame) for frame in flight.frames()]
    result = calibrate(flight.chirp, flight.array, observations, truth[:, 0] + 5, truth[:, 1:])
    before, after = (
        np.median(np.linalg.norm(points - result.camera_points, axis=1))
        for points in (result.raw_points, result.fitted_points)
    )
    assert result.camera_lead_s == pytest.approx(5, abs=0.04) and before > 0.5 and after < 0.08


def test_a_flat_array_is_refused():
    with pytest.raises(InputError, match="elevation"):
        DroneRadar(replace(Flight.chirp, transmitters=(0, 2)), BOARDS["iwr6843isk"])


def test_the_clock_offset_needs_irregular_motion():
    radar_s, camera_s = np.arange(0, 30, 0.05), np.arange(7, 45, 0.066)

    def lead(distance, across=np.zeros_like):
        radar, camera = (np.column_stack([distance(t), across(t), 0 * t]) for t in (radar_s, camera_s))
        ranges, positions = np.linalg.norm(radar, axis=1), Flight.array.positions(Flight.chirp)
        snapshots = steering(positions, radar[:, 1:] / ranges[:, None]) * np.exp(1j * np.arange(12) ** 2)
        return camera_lead(radar_s, ranges + 0.1, snapshots, positions, camera_s + 1e9 + 0.417, camera) - 1e9

    assert lead(lambda t: 2 + np.sin(t / 2) + 0.3 * np.sin(0.83 * t)) == pytest.approx(0.417, abs=0.005)
    assert lead(lambda t: 2 + np.sin(t), lambda t: np.sin(t**2 / 60)) == pytest.approx(0.417, abs=0.005)
    for steady in (lambda t: 2 + 0 * t, lambda t: 2 + t / 20, lambda t: 2 + np.sin(t)):
        with pytest.raises(InputError, match="clock offset"):
            lead(steady)


@pytest.mark.parametrize("distance", [0.6, 1.5, 3.2])
def test_the_depth_filter_picks_the_blob_of_the_right_size(distance):
    wall = np.full((171, 224), 3.9, np.float32)
    detector, image = DepthDetector(LENS, 0.13, [wall]), wall.copy()
    image[20:, 10:60] = 2.0  # a person
    image[5:160:9, 200] = 1.0  # flying pixels
    assert detector.locate(image) is None
    half = round(200 * 0.06 / distance)
    image[60 - half // 3 : 61 + half // 3, 150 - half : 151 + half] = distance
    assert detector.locate(image) == pytest.approx(distance * np.array([1, -38.5 / 200, 25 / 200]), abs=0.04)
