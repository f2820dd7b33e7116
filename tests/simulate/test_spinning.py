"""Targets at known places, against answers worked out from the physics."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from oilbird.simulate import Conditions, Drive, RadarModel
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.route import Route
from oilbird.simulate.spinning import Renderer

RADAR = RadarModel(bins=1500)
STEADY = shapes.Material(50, 0, 0)
RNG = np.random.default_rng(0)


def pole(x, y, material=STEADY):
    return shapes.patches(np.array([[x, y]], float), material, RNG)


def wall(x, material, half_length=10):
    return shapes.wall(np.array([x, -half_length]), np.array([x, half_length]), material, RNG)


def steady_route(speed=0.0, turn_rate=0.0, heading=0.0):
    """Passes the origin at 1 s."""
    return Route(np.outer(np.linspace(-1, 1, 21), [speed, 0, turn_rate]) + np.array([0, 0, heading]), 0.1)


def image(*groups, radar=RADAR, weather=0.0, **motion):
    """The mean of several scans, which evens out the fading."""
    renderer, rng = Renderer(radar, weather, 0), np.random.default_rng(1)
    route = steady_route(**motion)
    return np.mean([renderer.render(list(groups), route, 1.0, rng) for _ in range(24)], axis=0)


def without_leakage(power):
    return power * (np.arange(power.shape[1]) > 70)


def peak(power):
    """The clockwise bearing in degrees and the range of the brightest blob."""
    power = without_leakage(power)
    weights = (power - power.max() + 20).clip(0)
    beam, bin_ = ((weights * index).sum() / weights.sum() for index in np.indices(power.shape))
    return beam * 0.9, bin_ * RADAR.metres_per_bin + RADAR.range_offset_m


def at_range(power, range_m):
    return power[:, round((range_m - RADAR.range_offset_m) / RADAR.metres_per_bin)]


@pytest.mark.parametrize(("x", "y", "bearing"), [(30, -40, 53.13), (-30, 40, 233.13), (0, 50, 270)])
def test_a_pole_appears_at_its_range_and_clockwise_bearing(x, y, bearing):
    seen_bearing, seen_range = peak(image(pole(x, y)))
    assert seen_bearing == pytest.approx(bearing, abs=0.2)
    assert seen_range == pytest.approx(50, abs=0.02)


def test_the_beam_is_as_wide_as_a_navtechs():
    across = at_range(image(pole(-30, 0)), 30)
    curvature_db = np.polyfit(np.arange(-2, 3) * 0.9, across[198:203] / 2, 2)[0]
    assert 2 * np.sqrt(-3 / curvature_db) == pytest.approx(1.8, abs=0.15)


@pytest.mark.parametrize("beta", [0.049, 0.0, -0.05])
def test_a_receding_pole_is_displaced_by_beta_times_its_range_rate(beta):
    _, seen = peak(image(pole(-40, 0), radar=replace(RADAR, doppler_beta_s=beta), speed=20))
    assert seen == pytest.approx(40 + beta * 20, abs=0.04)


def test_a_triangular_chirp_alternates_the_shift():
    power = image(pole(-40, 0), radar=replace(RADAR, triangular_chirp=True), speed=20)
    assert peak(power[0::2])[1] == pytest.approx(40.98, abs=0.05)
    assert peak(power[1::2])[1] == pytest.approx(39.02, abs=0.05)


@pytest.mark.parametrize(("own_speed", "expected"), [(20, 40.0), (0, 39.02)])
def test_a_vehicle_has_its_own_doppler_shift(own_speed, expected):
    follower = pole(-40, 0)
    follower[:, shapes.VELOCITY_X] = 20
    assert peak(image(follower, speed=own_speed))[1] == pytest.approx(expected, abs=0.04)


def test_each_beam_is_measured_from_where_the_radar_then_is():
    # The beam points right 99 beams before the scan's time, when the radar is 1.24 m further back.
    bearing, seen_range = peak(image(pole(-20 * 99 / 1600, -10), speed=20))
    assert bearing == pytest.approx(90, abs=0.2)
    assert seen_range == pytest.approx(10, abs=0.03)


def test_turning_during_the_sweep_moves_the_bearing():
    heading_then = -0.8 * 99 / 1600
    target = pole(30 * np.sin(heading_then), -30 * np.cos(heading_then))
    assert peak(image(target, turn_rate=0.8))[0] == pytest.approx(90, abs=0.2)


def test_a_pole_ahead_is_seen_at_both_ends_of_the_sweep():
    power = image(pole(40, 0), radar=replace(RADAR, doppler_beta_s=0), speed=20)
    assert peak(power[:10])[1] == pytest.approx(42.49, abs=0.05)
    assert peak(power[-10:])[1] == pytest.approx(37.5, abs=0.05)


def test_a_wall_hides_a_pole_and_a_fence_only_dims_it():
    target = pole(-45, 0)
    clear, fenced, walled = (
        at_range(image(target, wall(-15, shapes.Material(20, 0, loss_db))), 45)[200] for loss_db in (0, 6, 60)
    )
    assert clear - fenced == pytest.approx(12, abs=3)
    assert walled < 20 < 80 < clear


def test_a_wall_is_brightest_head_on_and_leaves_a_ghost_at_twice_its_range():
    power = image(wall(-15, shapes.LINING, half_length=20))
    assert power[200].max() > power[240].max() + 15
    assert at_range(power, 30)[200] > at_range(power, 25)[200] + 25


def test_parallel_walls_mirror_each_other():
    power = image(wall(-10, shapes.LINING), wall(7, shapes.LINING))
    assert at_range(power, 27)[200] > at_range(power, 24)[200] + 25


def test_a_very_strong_echo_draws_a_streak():
    far = image(pole(-15, 0, shapes.Material(70, 0, 0)))[:, 1000:].mean(axis=1)
    assert far[200] > far[100] + 25


def test_weather_adds_clutter_and_dims_targets():
    dry, snow = (image(pole(-50, 0), weather=weather) for weather in (0.0, 1.0))
    assert snow[:, 100:300].mean() > dry[:, 100:300].mean() + 8
    assert snow[200, 800:].max() < dry[200, 800:].max() - 5


def test_leakage_turns_with_the_sensor():
    north, east = (image(heading=heading)[:, :25] for heading in (np.pi / 2, 0))
    assert north.mean() > 35
    assert north.mean(axis=1).std() > 2
    np.testing.assert_array_equal(north, east)


@dataclass
class OnePole:
    def structure(self, column, row):
        return pole(20, 20) if (column, row) == (0, 0) else shapes.NOTHING

    def parked_cars(self, column, row, seed):
        return shapes.NOTHING


def test_a_scan_read_as_its_rig_says_agrees_with_the_reference():
    drive = Drive(OnePole(), steady_route(speed=15, turn_rate=0.3), Conditions(weather=0, traffic=0))
    radar = drive.rig.radars["radar"]
    for scan, time_ns in zip(drive.scans(), drive.reference().times_ns, strict=True):
        assert scan.time_ns == time_ns
        beam, bin_ = np.unravel_index(without_leakage(scan.power).argmax(), scan.power.shape)
        x, y, heading = drive.route.pose(
            (time_ns - drive.start_ns) / 1e9 + (beam / 400 - 0.5) * scan.period_s
        )
        look = np.exp(1j * (heading + scan.azimuths[beam]))
        range_m = bin_ * radar.metres_per_bin + radar.range_offset_m + radar.doppler_beta_s * 15 * look.real
        error = (x + 1j * y + range_m * look - (20 + 20j)) / look
        assert abs(error.real) < 0.2
        assert abs(error.imag) < 0.6
