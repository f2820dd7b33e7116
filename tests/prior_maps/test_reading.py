import json

import laspy
import numpy as np
import pymap3d
import pytest
from PIL import Image
from pypcd4 import Encoding, PointCloud
from scipy.spatial import KDTree

from oilbird.errors import InputError
from oilbird.formats.map_exports import occupancy_grid, write_grid, write_ply
from oilbird.formats.prior_maps import read_plan

UTM = np.array([620_480.123, 5_735_990.456])  # the scene lies across the corner of four tiles
WALL = np.column_stack([np.arange(5, 35, 0.1), np.full(300, 12.05)])
SQUARE = np.array([[0, 0], [20, 0], [20, 10], [0, 10], [0, 0]], float)


def apart(a, b):
    """The furthest that a point of either set is from the other."""
    return max(KDTree(a).query(b)[0].max(), KDTree(b).query(a)[0].max())


def street(slope=0.0):
    """Ground with mirror images beneath it, a wall 6 m high, and a crown overhead."""
    rng = np.random.default_rng(0)
    ground = np.column_stack([rng.uniform(0, 40, (20_000, 2)), rng.normal(0, 0.03, 20_000)])
    mirrored = np.column_stack([rng.uniform(0, 40, (15, 2)), np.full(15, -2.0)])
    wall = np.vstack([np.column_stack([WALL, np.full(len(WALL), z)]) for z in np.arange(0, 6, 0.5)])
    points = np.vstack([ground, mirrored, wall, rng.uniform([20, 25, 5], [26, 31, 8], (500, 3))])
    points[:, 2] += 80 + points[:, :2] @ [slope, slope / 2]
    return points + np.append(UTM, 0)


def save_cloud(points, path, style="binary"):
    if path.suffix.lower() == ".ply":
        fields = "".join(f"property double {name}\n" for name in "xyz")
        layout = {"binary": "binary_little_endian", "big": "binary_big_endian"}.get(style, "ascii")
        header = f"ply\nformat {layout} 1.0\nelement vertex {len(points)}\n{fields}end_header\n"
        if layout == "ascii":
            text = header + "".join(f"{x} {y} {z}\n" for x, y, z in points.tolist())
            path.write_text(text, newline="\r\n" if style == "windows" else "\n")
        else:
            path.write_bytes(header.encode() + points.astype(">f8" if style == "big" else "<f8").tobytes())
    elif path.suffix == ".pcd":
        holes = np.vstack([points, np.full((3, 3), np.nan)])
        PointCloud.from_points(holes, tuple("xyz"), [np.float64] * 3).save(path, Encoding(style))
    else:
        cloud = laspy.create(point_format=6)
        cloud.header.offsets, cloud.header.scales = points.min(axis=0), [0.001] * 3
        cloud.x, cloud.y, cloud.z = points.T
        if style == "feet":
            cloud.vlrs.append(
                laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["x",UNIT["US survey foot",0.3]]')
            )
        cloud.write(path)
    return path


@pytest.mark.parametrize(
    ("name", "style"),
    [("a.ply", style) for style in ("binary", "big", "ascii", "windows")]
    + [("a.pcd", style) for style in ("binary", "ascii", "binary_compressed")]
    + [("a.las", "binary"), ("A.PLY", "binary")],
)
def test_a_cloud_in_utm_gives_its_wall_to_the_millimetre(tmp_path, name, style):
    assert apart(read_plan(save_cloud(street(), tmp_path / name, style)).points, WALL + UTM) < 0.002


@pytest.mark.parametrize("slope", [0.1, -0.3])
def test_sloping_ground_is_removed(tmp_path, slope):
    assert apart(read_plan(save_cloud(street(slope), tmp_path / "a.ply")).points, WALL + UTM) < 0.002


@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.las"])
@pytest.mark.parametrize("kept", [0, 30, 48_000])
def test_a_cloud_cut_short_is_refused(tmp_path, name, kept):
    path = save_cloud(street(), tmp_path / name)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=name):
        read_plan(path)


def test_a_cloud_in_millimetres_is_refused(tmp_path):
    with pytest.raises(InputError, match="in metres"):
        read_plan(save_cloud(1000 * street(), tmp_path / "a.ply"))


def test_single_precision_in_utm_is_pointed_out(tmp_path):
    write_ply(street(), np.ones(len(street())), tmp_path / "a.ply")
    assert "rounded to 0.5 m" in read_plan(tmp_path / "a.ply").notes[-1]


def test_a_cloud_in_feet_is_refused(tmp_path):
    with pytest.raises(InputError, match="in feet"):
        read_plan(save_cloud(street(), tmp_path / "a.las", "feet"))


@pytest.mark.parametrize("name", ["map.png", "map.yaml", "map.ply"])
def test_our_own_exports_come_back_in_place(tmp_path, name):
    points, weights = np.column_stack([WALL, np.full(len(WALL), 1.8)]), np.ones(len(WALL))
    write_ply(points, weights, tmp_path / "map.ply")
    write_grid(occupancy_grid(points, weights, np.zeros((1, 3))), tmp_path / "map.png")
    assert apart(read_plan(tmp_path / name).points, WALL) < 0.15


def two_dots(background, dot, dtype=np.uint8):
    pixels = np.full((40, 60), background, dtype)
    pixels[0, 0] = pixels[39, 50] = dot
    return Image.fromarray(pixels)


@pytest.mark.parametrize(
    ("keys", "background", "dot"), [("negate: 0", 205, 0), ("negate: 1", 0, 255), ("mode: raw", 255, 100)]
)
def test_map_server_places_pixels_from_a_turned_lower_left_corner(tmp_path, keys, background, dot):
    two_dots(background, dot).save(tmp_path / "a.pgm")
    (tmp_path / "a.yaml").write_text(f"image: a.pgm\nresolution: 0.2\norigin: [100, 50, {np.pi / 2}]\n{keys}")
    for name in ("a.yaml", "a.pgm"):
        assert apart(read_plan(tmp_path / name).points, [[92.1, 50.1], [99.9, 60.1]]) < 1e-9


@pytest.mark.parametrize(
    ("image", "world", "shades"),
    [("a.png", "a.pgw", (255, 0)), ("a.PNG", "a.WLD", (0, 1)), ("a.tif", "a.tfw", (300, 9000, np.uint16))],
)
def test_a_world_file_places_pixel_centres(tmp_path, image, world, shades):
    two_dots(*shades).save(tmp_path / image)
    (tmp_path / world).write_text("0.2\n0.1\n0.1\n-0.2\n600000\n5000000\n\n", "utf-8-sig", newline="\r\n")
    assert apart(read_plan(tmp_path / image).points, [[600_000, 5e6], [600_013.9, 5e6 - 2.8]]) < 1e-6


def test_a_filled_building_in_coarse_pixels_becomes_a_dense_rim(tmp_path):
    pixels = np.full((60, 60), 255, np.uint8)
    pixels[10:30, 10:30] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("1 0 0 -1 -19.5 19.5")
    depths = 10 - abs(read_plan(tmp_path / "a.png").points).max(axis=1)
    assert (depths.min(), depths.max(), len(depths)) == (0.125, 0.875, 76 * 16)


def feature(kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": np.asarray(coordinates).tolist()}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


@pytest.mark.parametrize("corner", [UTM, np.zeros(2)])
def test_outlines_in_metres_keep_their_frame_and_leave_out_roads(tmp_path, corner):
    features = [
        feature("MultiPolygon", [[SQUARE[:4] + corner]], building="school", amenity="school"),
        feature("LineString", SQUARE + corner + 30, highway="primary"),
        feature("Point", corner),
        {"type": "Feature", "properties": None, "geometry": None},
    ]
    path = tmp_path / "a.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8-sig")
    plan = read_plan(path)
    assert (plan.origin, len(plan.points)) == (None, 240)
    assert (abs(plan.points - corner - [10, 5]) - [10, 5]).max(axis=1) == pytest.approx(0, abs=1e-6)


def test_outlines_in_degrees_are_east_and_north_of_a_stated_origin(tmp_path):
    latitudes, longitudes, _ = pymap3d.enu2geodetic(*SQUARE.T, 0, 51.75, -1.26, 0)
    path = tmp_path / "a.json"
    path.write_text(json.dumps(feature("Polygon", [np.column_stack([longitudes, latitudes, SQUARE[:, 0]])])))
    plan = read_plan(path)
    assert plan.origin == pytest.approx((51.75, -1.26, 0), abs=2e-4)
    assert np.ptp(plan.points, axis=0) == pytest.approx([20, 10], abs=1e-3)
    corner = pymap3d.geodetic2enu(latitudes[2], longitudes[2], 0, *plan.origin)[:2]
    assert plan.points.max(axis=0) == pytest.approx(corner, abs=1e-3)
    assert plan.position(longitudes[2], latitudes[2]) == pytest.approx(corner)
    assert plan.position(20, 10).tolist() == [20, 10]
    with pytest.raises(InputError, match="longitude first"):
        plan.position(51.75, -1.26)


YAML = "image: a.png\nresolution: 0.2\norigin: [0, 0, 0]\n"
LINE = '{"type": "LineString", "coordinates": [[0, 0], [%s, 0]]%s}'


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.laz", "", "convert it"),
        ("a.ply", "ply\nformat ascii 1.0\nelement vertex 900000000\n", "the limit is"),
        ("a.yaml", "", "no keys"),
        ("a.yaml", "image: [", "cannot be read as YAML"),
        ("a.yaml", YAML.replace("0.2", "-1"), "resolution"),
        ("a.yaml", YAML.replace("a.png", "b.png"), "b.png, which is not there"),
        ("a.yaml", YAML.replace("a.png", "a.yaml"), "cannot be read as an image"),
        ("a.yaml", YAML + "negate: 1", "negate"),
        ("a.yaml", YAML + "occupied_thresh: 1", "shows nothing"),
        ("a.txt", None, "world file a.pgw"),
        ("a.pgw", "0,2 0 0 -0,2 0 0", "six numbers"),
        ("a.pgw", "2e-6 0 0 -2e-6 -1.26 51.75", "degrees"),
        ("a.pgw", "0.2 0 0 -0.2 nan 0", "not on Earth"),
        ("a.json", "[1, 2]", "cannot be read as GeoJSON"),
        ("a.json", '{"type": "Point", "coordinates": [0, 0]}', "no polygons"),
        ("a.json", LINE % (1, ""), "not in metres"),
        ("a.json", LINE % ("NaN", ""), "not numbers"),
        ("a.json", LINE % (5e7, ""), "the limit is"),
        ("a.json", LINE % (500, ', "crs": {"properties": {"name": "EPSG:3857"}}'), "Mercator"),
    ],
)
def test_an_unusable_map_gets_one_line_with_the_cause(tmp_path, name, text, cause):
    two_dots(254, 0).save(tmp_path / "a.png")
    (tmp_path / name).write_text(text or "")
    with pytest.raises(InputError, match=cause) as refusal:
        read_plan(tmp_path / ("a.png" if name.endswith((".pgw", ".txt")) else name))
    assert "\n" not in str(refusal.value)
