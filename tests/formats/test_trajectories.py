import numpy as np
import pytest

from oilbird.errors import InputError
from oilbird.formats.trajectories import read_gnss, read_trajectory
from oilbird.geometry import Trajectory, se2

TIMES_NS = 1_600_000_000_123_456_000 + 250_000_000 * np.arange(5)
LEFT_TURN = np.array([[20 * np.sin(a), 20 - 20 * np.cos(a), a] for a in 0.1 * np.arange(5)])
POSES = se2.as_matrix(LEFT_TURN)
X, Y, YAW = LEFT_TURN.T
ZERO, QZ, QW = 0 * X, np.sin(YAW / 2), np.cos(YAW / 2)
STEPS = se2.between(LEFT_TURN[:-1], LEFT_TURN[1:])


def csv(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))])


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "poses.txt").write_bytes(text.encode())
        return tmp_path / "poses.txt"

    return write


TUM = "\n".join(Trajectory(TIMES_NS, POSES).tum_rows())
LAYOUTS = {
    "tum": TUM,
    "commas": TUM.replace(" ", ", "),
    "header": "Timestamp TX TY TZ QX QY QZ QW\n" + TUM,
    "trailing spaces and CRLF": TUM.replace("\n", "  \r\n"),
    "repeated row": TUM + "\n" + TUM.splitlines()[-1],
    "ns": csv("", TIMES_NS, X, Y, ZERO, ZERO, ZERO, QZ, QW),
    "us": csv("", TIMES_NS // 1000, X, Y, ZERO, ZERO, ZERO, QZ, QW),
    "reordered": csv("qw,qx,qy,qz,x,y,z,time", QW, ZERO, ZERO, QZ, X, Y, ZERO, TIMES_NS),
    "euroc": csv(
        "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []",
        *(TIMES_NS, X, Y, ZERO, QW, ZERO, ZERO, QZ),
    ),
    "bare euroc": csv("", TIMES_NS, X, Y, ZERO, QW, ZERO, ZERO, QZ, *[ZERO] * 9),
    "mulran": csv("", TIMES_NS, *POSES[:, :3].reshape(5, 12).T),
    "boreas": csv(
        "GPSTime,easting,northing,altitude,roll,pitch,heading", TIMES_NS, X, Y, ZERO, ZERO + np.pi, ZERO, YAW
    ),
    "oxford": csv(
        "source_timestamp,destination_timestamp,x,y,z,roll,pitch,yaw,source_radar_timestamp",
        *(TIMES_NS[1:] // 1000, TIMES_NS[:-1] // 1000, STEPS[:, 0], -STEPS[:, 1]),
        *(ZERO[1:], ZERO[1:], ZERO[1:], -STEPS[:, 2], ZERO[1:]),
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_left_turn_reads_the_same_in_every_layout(write, layout):
    read = read_trajectory(write(LAYOUTS[layout]))
    assert read.times_ns.tolist() == TIMES_NS.tolist()
    np.testing.assert_allclose(read.T_world_body, POSES, atol=1e-12)
    assert read.oriented and read.timed


def test_boreas_angles_compose_as_in_its_sdk(write):
    header = "GPSTime,easting,northing,altitude,roll,pitch,heading"
    read = read_trajectory(write(f"{header}\n1,0,0,0,{np.pi},0.1,{np.pi / 2}"))
    # The SDK pitches about the world's y axis, so that heading north the car leans and does not climb.
    forward, _, up = read.T_world_body[0, :3, :3].T
    np.testing.assert_allclose([forward, up], [[0, 1, 0], [np.sin(0.1), 0, np.cos(0.1)]], atol=1e-12)


def test_kitti_has_no_clock(write):
    read = read_trajectory(write("\n".join(Trajectory(TIMES_NS, POSES).kitti_rows())))
    np.testing.assert_array_equal(read.T_world_body, POSES)
    assert not read.timed


@pytest.mark.parametrize(
    "text",
    [
        csv("", TIMES_NS, X, Y),
        csv("", TIMES_NS, X, Y, ZERO),
        csv("y,time,x", Y, TIMES_NS, X),
        csv("", TIMES_NS, X, Y, ZERO, ZERO, ZERO, ZERO, ZERO + 1),
    ],
)
def test_tracks_without_headings_are_position_only(write, text):
    read = read_trajectory(write(text))
    np.testing.assert_array_equal(read.positions, POSES[:, :3, 3])
    assert not read.oriented


def test_fixes_become_metres_east_and_north(write):
    path = write("Lon,Lat,Alt,time,utm_zone\n0,0,0,0,\n10,60,5,1,32V\n10.001,60,9,2,32V\n10,60.001,5,3,32V\n")
    assert read_gnss(path).latitude_longitude_altitude[1].tolist() == [60, 10.001, 9]
    read = read_trajectory(path)
    # At 60° north a degree spans 55.80 km of longitude and 111.41 km of latitude.
    np.testing.assert_allclose(read.positions, [[0, 0, 0], [55.80, 0, 0], [0, 111.41, 0]], atol=0.01)
    assert not read.oriented


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# t x y\n1 0 0\n2 1 0\n1.5 2 0\n", r"line 4: time steps back from 2\.0+ to 1\.50+ s"),
        ("1.6e9 5 5\n" * 20, "line 2: most stamps repeat"),
        ("1 0 0 0 0 0 0 1\n2 0 0 0 0 0 3 1\n", "line 2: the quaternion's length"),
        ("1 2 3 4 5 6 7 8 9 10 11 12\n", "line 1: not a pose"),
        ("1 2 3 4 5\n", "5 columns fit no known trajectory"),
        ("1 55.9301 -3.2201\n2 55.9302 -3.2203\n", "degrees or metres"),
        ("time,lat,lon\n1,5556.34,313.6\n", "line 2: .*decimal degrees"),
        ("frame,x,y\n1,2,3\n", "name that column 'time'"),
        ("time,x [mm],y [mm]\n1,2,3\n", "not in metres"),
        ("t,x,y,z,qx,qy,qz\n1,0,0,0,0,0,0\n", "qx, qy, qz and qw"),
        ("\n".join(np.delete(LAYOUTS["oxford"].splitlines(), 2)), "line 3: this step does not start"),
    ],
)
def test_unusable_files_name_the_cause(write, text, message):
    with pytest.raises(InputError, match=rf"poses\.txt.*{message}"):
        read_trajectory(write(text))


def test_real_oxford_odometry_matches_its_reference(data):
    read = read_trajectory(data / "oxford_clip/gt/radar_odometry.csv")
    expected = read_trajectory(data / "references/oxford_clip.tum")
    poses = read.T_world_body[np.isin(read.times_ns, expected.times_ns)]
    moved = expected.T_world_body[0] @ np.linalg.inv(poses[0]) @ poses
    np.testing.assert_allclose(moved, expected.T_world_body, atol=2e-4)


@pytest.mark.parametrize("drive", ["boreas-2021-08-05-13-34", "boreas-2021-09-02-11-42"])
def test_real_boreas_poses_face_the_way_they_travel(data, drive):
    read = read_trajectory(data / "boreas_poses" / drive / "applanix/radar_poses.csv")
    assert np.median(np.diff(read.times_ns)) == pytest.approx(0.25e9, rel=0.01)
    steps = (np.linalg.inv(read.T_world_body[:-1]) @ read.T_world_body[1:])[:, :3, 3]
    fast = steps[np.linalg.norm(steps, axis=1) > 1]
    assert np.median(abs(fast[:, 1] / fast[:, 0])) < 0.01 and (fast[:, 0] > 0).all()
    assert (read.T_world_body[:, 2, 2] > 0.99).all()


def test_boreas_applanix_poses_come_out_with_x_forward(write):
    header = "GPSTime,easting,northing,altitude,vel_east,roll,pitch,heading,accelx,latitude,longitude"
    # With all angles zero, the Applanix frame's y, which is forward, points north.
    read = read_trajectory(write(f"{header}\n1606417077.5213022,0,0,0,0,0,0,0,0,0.76,-1.38"))
    np.testing.assert_allclose(read.T_world_body[0, :3, :3], [[0, -1, 0], [1, 0, 0], [0, 0, 1]], atol=1e-12)


@pytest.mark.parametrize("tilt", [-0.02, 0.02])
def test_boreas_camera_looks_forward_whether_it_tilts_up_or_down(write, tilt):
    header = "GPSTime,easting,northing,altitude,roll,pitch,heading"
    read = read_trajectory(write(f"{header}\n1,0,0,0,{np.pi / 2 + tilt},0,0"))
    np.testing.assert_allclose(read.T_world_body[0, :3, 2], [0, 1, 0], atol=0.03)
