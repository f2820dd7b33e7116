from itertools import islice

import numpy as np
import pytest
from scipy.spatial import KDTree

from oilbird.errors import InputError
from oilbird.geometry import se2
from oilbird.sensors import ImuSample, PolarScan
from oilbird.simulate import Conditions, ImuModel, RadarModel, Town, town_drive
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.traffic import Traffic


def test_a_drive_repeats_exactly_and_another_seed_does_not():
    drive = town_drive(length_m=20)
    first, again, other = (
        next(each.scans(3)).power for each in (drive, drive, town_drive(length_m=20, seed=1))
    )
    np.testing.assert_array_equal(first, again)
    assert (first != other).mean() > 0.5


def test_measurements_come_in_time_order():
    drive = town_drive(length_m=6)
    measurements = list(drive)
    assert (np.diff([each.time_ns for each in measurements]) >= 0).all()
    scans = [each for each in measurements if isinstance(each, PolarScan)]
    assert len(scans) == len(drive) == len(drive.reference())
    assert len(measurements) - len(scans) == pytest.approx(25 * len(scans), abs=26)
    assert scans[0].power.shape == (400, 3360)
    assert (np.diff(scans[0].azimuths) < 0).all()


def test_a_drive_can_do_without_an_imu():
    drive = town_drive(length_m=6, conditions=Conditions(imu=None))
    assert drive.rig.imu is None
    assert not any(isinstance(each, ImuSample) for each in islice(drive, 2))


@pytest.mark.parametrize(("route", "lane"), [("loop", "inner"), ("reverse", "outer"), ("wander", "outer")])
def test_a_route_is_one_that_a_car_could_drive(route, lane):
    drive = town_drive(Town(3), seed=3, route=route, lane=lane, length_m=5000)
    velocity, acceleration = (drive.route.pose(drive.scan_times_s, order) for order in (1, 2))
    speed = np.hypot(*velocity[:, :2].T)
    assert drive.reference().length_m == pytest.approx(5000, rel=0.01)
    assert speed[40:].min() < 1e-3 < 12 < speed.max()
    assert np.hypot(*acceleration[:, :2].T).max() < 5
    assert 0.4 < abs(velocity[:, 2]).max() < 0.9


@pytest.mark.parametrize(("route", "lane"), [("loop", "inner"), ("reverse", "outer")])
def test_the_route_revisits_a_street_and_hits_nothing(route, lane):
    town = Town(1)
    positions = town_drive(town, route=route, lane=lane).reference().positions[:, :2]
    gaps, _ = KDTree(positions[:100]).query(positions[250:])
    assert (gaps < 2).sum() > 15
    obstacles = town.occupancy(positions.min(axis=0) - 5, positions.max(axis=0) + 5).points()
    assert 2 < KDTree(obstacles).query(positions)[0].min() < 9


def test_a_drive_can_start_at_speed_or_parked():
    fast = town_drive(route="straight", start_speed=25, length_m=200).reference()
    np.testing.assert_allclose(np.diff(fast.positions[:, 0]) * 4, 25, atol=0.05)
    parked = town_drive(parked_s=60, length_m=50).reference()
    assert np.ptp(parked.T_world_body[:230], axis=0).max() < 1e-9
    assert parked.length_m > 45


def test_the_end_of_a_hundred_kilometres_needs_none_of_the_rest():
    drive = town_drive(length_m=100_000)
    assert drive.route.length_m == pytest.approx(100_000, rel=0.01)
    assert (next(drive.scans(len(drive) - 1)).power[:, 100:] > 60).sum() > 1000


def test_a_perfect_gyro_integrates_to_the_heading():
    drive = town_drive(length_m=400, conditions=Conditions(imu=ImuModel(0, 0, 0, clock_offset_s=0.5)))
    samples, reference = list(drive.imu_samples()), drive.reference()
    integral = np.cumsum([each.angular_velocity[2] for each in samples]) * 0.01
    times = np.array([each.time_ns - drive.start_ns for each in samples]) / 1e9 - 0.5
    headings = np.unwrap(se2.from_matrix(reference.T_world_body)[:, 2])
    assert np.ptp(headings) > 1
    turned = np.interp((reference.times_ns - drive.start_ns) / 1e9, times, integral)
    np.testing.assert_allclose(turned, headings - headings[0], atol=0.005)


def test_a_parked_gyro_shows_its_bias_and_noise():
    samples = list(islice(town_drive(parked_s=60, length_m=10).imu_samples(), 5000))
    rates = np.array([each.angular_velocity for each in samples])
    np.testing.assert_allclose(abs(rates.mean(axis=0)), 1e-3, atol=3.5e-4)
    np.testing.assert_allclose(rates.std(axis=0), 1e-4 * np.sqrt(100), rtol=0.05)


def test_traffic_comes_the_other_way_overtakes_and_keeps_pace():
    route = town_drive(route="straight", start_speed=20, length_m=3000).route
    traffic = Traffic(route, 2, 0)
    speeds = np.concatenate([traffic.at(time)[:, shapes.VELOCITY_X] for time in range(30, 120, 5)])
    assert (speeds < -8).any()
    assert ((speeds > 23) & (speeds < 26)).any()
    assert (abs(speeds - 20) < 0.1).any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: town_drive(length_m=0),
        lambda: town_drive(length_m=float("nan")),
        lambda: town_drive(route="scenic"),
        lambda: town_drive(start_speed=60),
        lambda: town_drive(start_speed=5, parked_s=5),
        lambda: town_drive(Town(tunnel_m=500)),
        lambda: Conditions(weather=2),
        lambda: RadarModel(metres_per_bin=0),
    ],
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
