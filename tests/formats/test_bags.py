import gc
import sqlite3
import tempfile
import tracemalloc
from contextlib import closing

import numpy as np
import pytest
from formats.bags import FIELDS, POINTS, T0, TICK, plain_bag, recording_to

from oilbird.errors import InputError
from oilbird.formats import open_recording
from oilbird.geometry import se2
from oilbird.sensors import ImuSample, PointScan, UnreadableScan
from oilbird.workflows.info import describe


def scans(recording):
    return [scan for scan in recording if isinstance(scan, PointScan)]


def assert_plain(path):
    recording = open_recording(path)
    assert [type(each) for each in recording] == [ImuSample, PointScan] * 6
    assert [scan.time_ns for scan in scans(recording)] == [T0 + tick * TICK for tick in range(6)]
    for scan in scans(recording):
        np.testing.assert_array_equal(np.column_stack([scan.points, scan.doppler, scan.strength_db]), POINTS)


@pytest.mark.parametrize(("name", "storage"), [("a.bag", ""), ("a", "mcap"), ("a", "sqlite3")])
def test_every_container_gives_the_same_scans(tmp_path, name, storage):
    path = plain_bag(tmp_path / name, storage)
    for each in (path, *path.glob("*")) if storage else (path, tmp_path):
        assert_plain(each)


def test_a_bag_without_type_definitions_or_metadata(tmp_path):
    path = plain_bag(tmp_path / "old", "sqlite3")
    with closing(sqlite3.connect(path / "old.db3")) as database, database:
        database.execute("DELETE FROM message_definitions")
    assert_plain(path)
    (path / "metadata.yaml").unlink()
    assert_plain(path)


def test_split_files_are_one_recording_in_numeric_order(tmp_path):
    for part, ticks in ((9, range(2)), (10, range(2, 6))):
        plain_bag(tmp_path / f"run_2024-05-01-10-00-{part:02}_{part}.bag", ticks=ticks)
        piece = plain_bag(tmp_path / f"ros2/run_{part}", ticks=ticks) / f"run_{part}.mcap"
        piece.rename(tmp_path / "ros2" / piece.name)
    assert_plain(tmp_path)
    assert_plain(tmp_path / "ros2")
    plain_bag(tmp_path / "other.bag")
    with pytest.raises(InputError, match="several recordings"):
        open_recording(tmp_path)


@pytest.mark.parametrize("name", ["a.bag", "a"])
def test_each_message_type_gives_the_same_points(tmp_path, name):
    x, y, z, doppler, rcs = POINTS.T.astype(np.float32)
    ranges = np.linalg.norm(POINTS[:, :3], axis=1)
    with recording_to(tmp_path / name) as bag:
        polar = zip(ranges, np.arctan2(y, x), np.arcsin(z / ranges), doppler, rcs, strict=True)
        returns = [bag.make("radar_msgs/RadarReturn", *row) for row in polar]
        points = [bag.make("geometry_msgs/Point32", *row) for row in POINTS[:, :3]]
        channels = [
            bag.make("sensor_msgs/ChannelFloat32", *each)
            for each in (("", doppler.copy()), ("Power", rcs.copy()))
        ]
        bag.write("/scan", T0, bag.make("radar_msgs/RadarScan", bag.header(T0), returns))
        bag.write("/old", T0, bag.make("sensor_msgs/PointCloud", bag.header(T0), points, channels))
        bag.write("/big", T0, bag.cloud(T0, fields=("X", "Y", "Z", "v_doppler_mps", "snr_db"), dtype=">f8"))
    for topic in ("/scan", "old", "big"):
        (scan,) = open_recording(tmp_path / name, topic=topic)
        np.testing.assert_allclose(
            np.column_stack([scan.points, scan.doppler, scan.strength_db]), POINTS, atol=1e-5
        )


def test_mounts_come_through_a_chain_of_frames_and_lidars_are_ignored(tmp_path):
    with recording_to(tmp_path / "a") as bag:
        bag.frames(
            ("base_link", "roof", (1, 0, 2), np.pi / 2),
            ("roof", "left", (1, 0, 0), 0.1),
            ("/base_link", "imu", (0, 0, 1), 0),
        )
        for tick in range(3):
            bag.write("/imu", T0 + tick, bag.imu(T0 + tick))
            bag.write("/lidar", T0 + tick, bag.cloud(T0 + tick, fields=("x", "y", "z", "intensity", "ring")))
            bag.write("/radar/left", T0 + tick, bag.cloud(T0 + tick, frame="/left"))
            bag.write("/radar/loose", T0 + tick, bag.cloud(T0 + tick, frame="loose"))
    recording = open_recording(tmp_path / "a")
    assert list(recording.rig.radars) == ["left"]
    np.testing.assert_allclose(
        se2.from_matrix(recording.rig.radars["left"].T_body_sensor), [1, 1, np.pi / 2 + 0.1]
    )
    assert recording.rig.imu.mount_known and recording.rig.imu.T_body_sensor[2, 3] == 1
    assert any("/radar/loose" in note for note in recording.notes)


def test_radars_without_mounts_are_listed_and_a_rig_file_joins_them_in_time_order(tmp_path):
    path = tmp_path / "a.bag"
    with recording_to(path) as bag:
        for tick in range(4):  # the second radar's messages arrive after the first's next
            bag.write("/a", T0 + tick * TICK, bag.cloud(T0 + tick * TICK))
            bag.write("/b", T0 + (tick + 2) * TICK + 1, bag.cloud(T0 + tick * TICK + 9, POINTS + tick))
    with pytest.raises(InputError, match="-t /a or -t /b"):
        open_recording(path)
    rig = describe(path).replace("# position = ?", "position = [1, 2, 0]")
    (tmp_path / "rig.toml").write_text(rig[rig.index("[radar") :])
    assert [scan.radar for scan in open_recording(path)] == ["a", "b"] * 4
    assert [scan.points[0, 0] for scan in open_recording(path, jump=3, n_scans=3)] == [11, 10, 12]


def test_unknown_fields_are_listed_and_can_be_named(tmp_path):
    with recording_to(tmp_path / "a.bag") as bag:
        bag.write("/radar", T0, bag.cloud(T0, fields=("x", "y", "z", "closing", "v_r_compensated")))
    with pytest.raises(InputError, match="x, y, z, closing, v_r_compensated"):
        open_recording(tmp_path)
    (tmp_path / "rig.toml").write_text('[radar.front]\ndoppler_field = "closing"\nreversed_doppler = true')
    (scan,) = open_recording(tmp_path)
    assert scan.doppler.tolist() == [2, 1.5, 1] and scan.radar == "front"


def test_zero_stamps_are_repaired_onto_the_clock_of_the_others(tmp_path):
    offset = 500 * 10**9
    with recording_to(tmp_path / "a") as bag:
        for tick in range(6):
            now = T0 + tick * TICK
            bag.write("/imu", now + offset, bag.imu(now - 77 * 10**9))
            bag.write("/radar", now + offset, bag.cloud(0 if tick in (2, 3) else now))
    recording = open_recording(tmp_path / "a")
    assert (
        recording.scan_times_ns.tolist()
        == recording.imu_times_ns.tolist()
        == [T0 + k * TICK for k in range(6)]
    )
    assert "2 of 6 header stamps" in recording.notes[0]


def test_the_handheld_bag_takes_its_times_from_its_triggers(data):
    recording = open_recording(data / "ti_handheld")
    assert recording.scan_times_ns[0] == 1631895353_920825000
    assert np.ptp(np.diff(recording.scan_times_ns)) < 5e6
    assert not recording.rig.imu.mount_known


def test_bad_points_and_messages_cost_only_themselves(tmp_path):
    holed = POINTS.copy()
    holed[1, 3] = np.nan
    with recording_to(tmp_path / "a") as bag:
        bag.write("/radar", T0, bag.cloud(T0, np.zeros((0, len(FIELDS)))))
        bag.write("/radar", T0 + 1, bag.cloud(T0 + 1, holed))
        bag.write("/radar", T0 + 2, bag.cloud(T0 + 2), keep_bytes=40)
        bag.write("/radar", T0 + 3, bag.cloud(T0 + 3))
    empty, partial, damaged, whole = open_recording(tmp_path / "a")
    assert empty.points.shape == (0, 3) and len(whole.points) == 3
    assert partial.strength_db.tolist() == [7, 3] and isinstance(damaged, UnreadableScan)


@pytest.mark.parametrize(("name", "storage"), [("a.bag", ""), ("a", "mcap"), ("a", "sqlite3")])
def test_a_bag_cut_short_gets_one_line(tmp_path, name, storage):
    path = plain_bag(tmp_path / name, storage)
    file = next(path.glob("a.*"), path)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cannot be read .* reindex"):
        list(open_recording(path))


def test_memory_does_not_follow_the_size_of_the_bag(tmp_path):
    peaks, rows = [], np.tile(POINTS, (700, 1))
    for count in (200, 1000):
        with recording_to(tmp_path / str(count)) as bag:
            for tick in range(count):
                bag.write("/radar", T0 + tick * TICK, bag.cloud(T0 + tick * TICK, rows))
        tracemalloc.start()
        assert sum(1 for _ in open_recording(tmp_path / str(count))) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


@pytest.mark.parametrize("name", ["a.bag", "a"])
def test_gnss_fixes_are_read_and_those_without_a_fix_are_not(tmp_path, name):
    places = np.array([[48.1 + 1e-5 * tick, 11.5, 520.0] for tick in range(6)])
    places[4] = np.nan
    with recording_to(tmp_path / name) as bag:
        for tick, place in enumerate(places):
            time, status = T0 + tick * TICK, bag.make("sensor_msgs/NavSatStatus", -1 if tick == 1 else 0, 1)
            covariance = np.diag([3.0, 5, 100]).ravel()
            bag.write("/radar", time, bag.cloud(time))
            bag.write(
                "/fix",
                time + 7,
                bag.make("sensor_msgs/NavSatFix", bag.header(time), status, *place, covariance, 2),
            )
    times_ns, found, sigmas_m = vars(open_recording(tmp_path / name).gnss()).values()
    np.testing.assert_array_equal(times_ns, T0 + TICK * np.array([0, 2, 3, 5]))
    np.testing.assert_array_equal(found, places[[0, 2, 3, 5]])
    np.testing.assert_allclose(sigmas_m, 2)


def test_altos_keeps_doppler_in_h_and_not_in_v(tmp_path):
    with recording_to(tmp_path / "a.bag") as bag:
        bag.write("/altosRadar", T0, bag.cloud(T0, np.c_[POINTS, [1, 0, -1]], "xyzhsv"))
    (scan,) = open_recording(tmp_path)
    np.testing.assert_array_equal(np.column_stack([scan.points, scan.doppler, scan.strength_db]), POINTS)


def test_a_radars_tracked_objects_are_not_a_second_radar(tmp_path):
    with recording_to(tmp_path / "a") as bag:
        bag.frames(("base_link", "radar", (1, 0, 0), 0), ("base_link", "rear", (0, 0, 0), np.pi))
        bag.write("/detections", T0, bag.cloud(T0, fields=("x", "y", "z", "v", "RCS")))
        for topic, frame in (("/objects", "radar"), ("/clusters", "rear")):
            bag.write(topic, T0, bag.cloud(T0, fields=("x", "y", "z", "vx", "vy"), frame=frame))
    recording = open_recording(tmp_path / "a")
    assert list(recording.rig.radars) == ["clusters", "detections"]
    assert "/objects is left out" in recording.notes[0]
    assert list(open_recording(tmp_path / "a", topic="objects").rig.radars) == ["objects"]


def test_an_accelerometer_is_not_chosen_over_a_slower_gyro(tmp_path):
    with recording_to(tmp_path / "a") as bag:
        for tick in range(6):
            time = T0 + tick * TICK
            accelerometer = bag.imu(time, rate=(9, 9, 9))
            accelerometer.angular_velocity_covariance[0] = -1
            bag.write("/accel", time, accelerometer)
            bag.write("/radar", time, bag.cloud(time))
            if tick % 2:
                bag.write("/gyro", time, bag.imu(time))
    samples = [each for each in open_recording(tmp_path / "a") if isinstance(each, ImuSample)]
    assert [sample.angular_velocity.tolist() for sample in samples] == [[0, 0, 0.1]] * 3


def test_a_compressed_bag_is_unpacked_once_and_tidied_away(tmp_path, monkeypatch):
    path = plain_bag(tmp_path / "a", "sqlite3", compression="file")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    recording = open_recording(path)
    (unpacked,) = scratch.iterdir()
    assert len(scans(recording)) == 6 and list(scratch.iterdir()) == [unpacked]
    del recording
    gc.collect()
    assert not any(scratch.iterdir())


def test_a_bag_of_compressed_messages(tmp_path):
    assert_plain(plain_bag(tmp_path / "a", "sqlite3", compression="message"))
