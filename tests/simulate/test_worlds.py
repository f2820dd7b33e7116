import cv2
import numpy as np
import pytest
from scipy.spatial import KDTree

from oilbird.errors import InputError
from oilbird.simulate import Raster, Town, raster_drive
from oilbird.simulate import scatterers as shapes


def test_buildings_belong_to_the_town_and_parked_cars_to_the_drive():
    np.testing.assert_array_equal(Town(4).structure(-1, 2), Town(4).structure(-1, 2))
    assert not np.array_equal(Town(4).structure(-1, 2), Town(5).structure(-1, 2))
    assert not np.array_equal(Town(4).parked_cars(-1, 2, seed=0), Town(4).parked_cars(-1, 2, seed=1))


def test_identical_blocks_differ_only_in_position():
    town = Town(identical_blocks=True)
    moved = shapes.placed(town.structure(0, 0), np.array([360, -120, 0]))
    np.testing.assert_allclose(town.structure(3, -1), moved, atol=1e-9)


def test_a_tunnel_is_two_even_walls():
    town = Town(tunnel_m=600)
    inside = town.occupancy((300, -100), (780, 100)).points()
    np.testing.assert_allclose(abs(inside[:, 1]), 7.7, atol=0.25)
    assert np.ptp(town.structure(4, 0)[:, shapes.STRENGTH]) == 0
    assert len(town.parked_cars(4, 0, seed=0)) == 0


def test_outlines_lie_on_the_occupancy_raster():
    outlines = Town().outlines((0, 0), (240, 240))
    corners = np.vstack(outlines)
    assert len(outlines) > 10
    assert KDTree(Town().occupancy((-50, -50), (290, 290)).points()).query(corners)[0].max() < 0.5


def test_a_raster_is_placed_by_its_lower_left_corner():
    occupied = np.zeros((10, 20), bool)
    occupied[0, 3] = True
    np.testing.assert_allclose(Raster(occupied, 0.5, (100, 50, np.pi / 2)).points(), [[95.25, 51.75]])


def street(**options):
    """Walls at y = 10 and 30, and the trace of a car on the route between them."""
    occupied = np.zeros((160, 440), bool)
    occupied[[40, 120]] = True
    occupied[78:82, 200:216] = True
    poses = np.column_stack([np.arange(0, 110, 2.0), np.full(55, 20), np.zeros(55)])
    noise = np.random.default_rng(0).normal(0, [0.05, 0.05, 0.003], poses.shape)
    return raster_drive(Raster(occupied, 0.25), poses + noise, **options)


def test_traces_of_traffic_are_cleared_and_walls_are_flat():
    structure = street().world.structure(0, 0)
    assert len(structure) == 2 * 440
    np.testing.assert_allclose(abs(structure[:, shapes.NORMAL_Y]), 1)


def test_a_share_of_the_structure_can_change():
    walls = [street(changed=0.3, world_seed=seed).world.structure(0, 0) for seed in range(10)]
    moved = abs(abs(np.vstack(walls)[:, shapes.Y] - 20) - 10) > 0.3
    assert moved.mean() == pytest.approx(0.3, abs=0.08)


def test_a_recorded_route_is_smoothed_and_keeps_its_speed():
    drive = street()
    assert abs(drive.route.pose(drive.scan_times_s, 2)).max() < 0.3  # unsmoothed, it is several m/s²
    np.testing.assert_allclose(drive.route.pose(drive.scan_times_s, 1)[:, 0], 8, atol=0.2)


def test_a_malformed_route_is_refused():
    with pytest.raises(InputError, match="x, y and yaw"):
        raster_drive(Raster(np.ones((4, 4)), 1.0), np.zeros((9, 2)))


def test_echoes_on_the_oxford_route_land_on_its_lidar_map(data):
    occupied = cv2.imread(str(data / "oxford_map" / "oxford_laser_map.png"), cv2.IMREAD_GRAYSCALE)
    poses = np.loadtxt(data / "oxford_map" / "pose_xy_01.txt")
    scan = next(raster_drive(Raster(occupied, 0.25, (-500, 799.75, -np.pi / 2)), poses).scans())
    ranges = scan.power.argmax(axis=1) * 0.0596 - 0.31
    points = (ranges * np.exp(1j * scan.azimuths))[scan.power.max(axis=1) > 70]  # parked at the origin
    rows, columns = 5999 - np.floor(points.real / 0.25), np.floor(-points.imag / 0.25) + 3199
    near_structure = cv2.dilate(occupied, np.ones((5, 5)))[rows.astype(int), columns.astype(int)] > 0
    assert len(points) > 100
    assert near_structure.mean() > 0.8
