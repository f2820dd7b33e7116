import json

import numpy as np
import pytest
from formats.bags import POINTS

from oilbird.errors import InputError
from oilbird.formats import open_recording
from oilbird.geometry import se2
from oilbird.sensors import ImuSample, PointScan, UnreadableScan
from oilbird.workflows.info import describe


def table(scan):
    return np.column_stack([scan.points, scan.doppler, scan.strength_db])


def write_pcd(path, rows, fields="x y z velocity rcs", binary=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    width, count = len(fields.split()), len(rows)
    header = (
        f"# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS {fields}\nSIZE{' 4' * width}\n"
        f"TYPE{' F' * width}\nCOUNT{' 1' * width}\nWIDTH {count}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\n"
        f"POINTS {count}\nDATA {'binary' if binary else 'ascii'}\n"
    )
    text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    path.write_bytes(header.encode() + (np.array(rows, "<f4").tobytes() + b"\n" if binary else text.encode()))


def test_a_folder_of_pcd_files_with_an_imu(tmp_path):
    for k in range(3):
        write_pcd(tmp_path / f"1700000000.{k}.pcd", POINTS[: k + 1], binary=k == 1)
    write_pcd(tmp_path / "1700000000.3.pcd", POINTS)
    write_pcd(tmp_path / "1700000000.4.pcd", POINTS[:0])
    (tmp_path / "1700000000.3.pcd").write_bytes((tmp_path / "1700000000.3.pcd").read_bytes()[:-21])
    (tmp_path / "imu.csv").write_text("time,wx,wy,wz\n1700000000.05,0,0,1\n1700000000.15,0,0,1\n")
    measurements = list(open_recording(tmp_path))
    assert [type(m) for m in measurements] == [
        *[PointScan, ImuSample] * 2,
        PointScan,
        UnreadableScan,
        PointScan,
    ]
    for k in range(3):
        np.testing.assert_array_equal(table(measurements[2 * k]), POINTS[: k + 1])
        assert measurements[2 * k].time_ns == 17 * 10**17 + k * 10**8


def test_a_text_pcd_may_have_any_blanks(tmp_path):
    write_pcd(path := tmp_path / "1700000000.1.pcd", POINTS, binary=False)
    path.write_bytes(path.read_bytes().replace(b" ", b" \t").replace(b"\n", b" \r\n") + b"  \n")
    np.testing.assert_array_equal(table(next(iter(open_recording(tmp_path)))), POINTS)


def test_the_rate_of_numbered_files_is_never_guessed(tmp_path):
    for k in (1, 2, 10):
        write_pcd(tmp_path / f"scan_{k}.pcd", POINTS)
    with pytest.raises(InputError, match=r"timestamps\.txt"):
        open_recording(tmp_path)
    (tmp_path / "rig.toml").write_text("[radar.a]\nperiod_s = 0.05")
    assert (open_recording(tmp_path).scan_times_ns / 1e9).tolist() == [0.05, 0.1, 0.5]
    (tmp_path / "timestamps.txt").write_text("1.0\n1.5\n2.25\n")
    assert (open_recording(tmp_path).scan_times_ns / 1e9).tolist() == [1, 1.5, 2.25]


@pytest.mark.parametrize(
    ("separator", "title", "end"),
    [(",", "", "\n"), (";", "Radar log\r\n\r\n", "\r\n"), ("\t", "\ufeff", "\n")],
)
def test_a_table_of_detections_as_people_save_it(tmp_path, separator, title, end):
    rows = [["Time [s]", "X", "Y", "Z", "Doppler (m/s)", "RCS", "class"]]
    rows += [[time, *row, "car"] for time in (0.1, 0.2) for row in [*POINTS, [np.nan] * 5]]
    text = title + "".join(separator.join(map(str, row)) + end for row in rows)
    (tmp_path / "detections.csv").write_bytes(text.encode())
    for path in (tmp_path, tmp_path / "detections.csv"):
        first, second = open_recording(path)
        np.testing.assert_array_equal(table(second), POINTS)
        assert first.time_ns == 10**8


def test_a_table_in_polar_form_with_named_radars(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("t,sensor,range,azimuth [deg],vr\n1,left,2,90,3\n1,right,4,0,5\n1,left,6,-90,7\n")
    (scan,) = open_recording(path, topic="left")
    np.testing.assert_allclose(scan.points, [[0, 2, 0], [0, -6, 0]], atol=1e-12)
    assert not open_recording(path, topic="left").rig.radars["left"].elevation


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3,4,5\n", "no header"),
        ("time,x,y,z\n1,2,3,4\n", "no Doppler among"),
        ("time,x,y,v\n1,2,3,4\n1,2,3,oops\n", "line 3"),
    ],
)
def test_a_bad_table_names_its_fault(tmp_path, text, cause):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        open_recording(tmp_path / "log.csv")


def test_nuscenes_tables_give_one_scene(tmp_path):
    turned = {"translation": [3, 0, 0.5], "rotation": [0.5**0.5, 0, 0, 0.5**0.5]}
    sweeps = [
        {
            "sample_token": sample,
            "calibrated_sensor_token": mount,
            "ego_pose_token": f"p{k}",
            "timestamp": 10**15 + k,
            "filename": f"sweeps/{k}.pcd",
        }
        for k, (sample, mount) in enumerate(["ar", "ar", "br", "al", "ar"])
    ]
    tables = {
        "scene": [{"token": "A", "name": "scene-0001"}, {"token": "B", "name": "scene-0002"}],
        "sample": [{"token": "a", "scene_token": "A"}, {"token": "b", "scene_token": "B"}],
        "sensor": [
            {"token": "R", "channel": "RADAR_FRONT", "modality": "radar"},
            {"token": "L", "modality": "lidar"},
        ],
        "calibrated_sensor": [
            {"token": "r", "sensor_token": "R"} | turned,
            {"token": "l", "sensor_token": "L"},
        ],
        "sample_data": sweeps,
        "ego_pose": [{"token": f"p{k}", "timestamp": 10**15 + k} | turned for k in range(5)],
        "../can_bus/scene-0001_ms_imu": [
            {"utime": 10**15 + k, "rotation_rate": [0, 0, 1], "linear_accel": [0, 0, 9]} for k in range(2)
        ],
    }
    for folder in ("v1.0-mini", "can_bus"):
        (tmp_path / folder).mkdir()
    for name, records in tables.items():
        (tmp_path / "v1.0-mini" / f"{name}.json").write_text(json.dumps(records))
    fields = "x y z rcs vx vy vx_comp vy_comp invalid_state ambig_state"
    unusable = [[9, 9, 0, 1, 0, 0, 0, 0, *states] for states in ((2, 3), (0, 0), (0, 1))]
    write_pcd(tmp_path / "sweeps/0.pcd", [[3, 4, 0, 1, -5, 0, 99, 99, 0, 3], *unusable], fields)
    write_pcd(tmp_path / "sweeps/1.pcd", [[np.nan] * 8 + [0, 3]], fields)

    with pytest.raises(InputError, match="-t scene-0001 or -t scene-0002"):
        open_recording(tmp_path)
    recording = open_recording(tmp_path, topic="scene-0001")
    first, empty = (each for each in recording if isinstance(each, PointScan))
    assert table(first).tolist() == [[3, 4, 0, -3, 1]] and not len(empty.points)
    np.testing.assert_allclose(
        se2.from_matrix(recording.rig.radars["RADAR_FRONT"].T_body_sensor), [3, 0, np.pi / 2]
    )
    assert len(recording.reference()) == 3 and len(recording.imu_times_ns) == 2
    assert "missing: 1" in recording.notes[0]


def test_view_of_delft_keeps_only_the_present_scan(tmp_path):
    root = tmp_path / "radar_3frames/training"
    for folder in ("velodyne", "pose", "calib"):
        (root / folder).mkdir(parents=True)
    for k in (7, 8):
        np.array([[1, 2, 3, 4, 5, 99, 0], [9, 9, 9, 9, 9, 9, -1]], "<f4").tofile(
            root / f"velodyne/{k:05}.bin"
        )
        pose = se2.as_matrix(np.array([k, 0, 0.0])).ravel().tolist()
        (root / f"pose/{k:05}.json").write_text(json.dumps({"odomToCamera": pose}) + "\n{}\n")
        (root / f"calib/{k:05}.txt").write_text("P:\n" * 5 + "Tr_velo_to_cam: 1 0 0 0 0 1 0 2 0 0 1 0\n")
    recording = open_recording(root.parent)
    assert [table(scan).tolist() for scan in recording] == [[[1, 2, 3, 5, 4]]] * 2
    assert recording.reference().positions.tolist() == [[7, 2, 0], [8, 2, 0]]


def test_radarscenes_has_four_mounted_radars_whose_doppler_recedes_positive(data):
    recording = open_recording(data / "radarscenes", n_scans=8)
    assert len(recording.rig.radars) == 4 and not any(r.elevation for r in recording.rig.radars.values())
    for scan in recording:
        forward = recording.rig.radars[scan.radar].T_body_sensor[0, :3]
        expected = -20.645 * scan.points @ forward / np.linalg.norm(scan.points, axis=1)
        assert np.median(np.abs(scan.doppler - expected)) < 0.3


@pytest.mark.parametrize("name", ["nuscenes_0061", "ti_handheld"])
def test_the_rig_file_that_info_prints_changes_nothing(data, tmp_path, name):
    text = describe(data / name)
    (tmp_path / "rig.toml").write_text(text[text.index("[radar") :])
    assert describe(data / name, rig=tmp_path / "rig.toml").endswith(text[text.index("[radar") :])


def test_radarscenes_without_sensors_json_has_the_sdks_mounts(data, tmp_path):
    original = open_recording(data / "radarscenes", n_scans=1)
    for name in ("radar_data.h5", "scenes.json"):
        (tmp_path / name).symlink_to(original.path / name)
    radars = open_recording(tmp_path, n_scans=1).rig.radars
    assert radars.keys() == original.rig.radars.keys()
    for name, radar in original.rig.radars.items():
        np.testing.assert_allclose(radars[name].T_body_sensor, radar.T_body_sensor, atol=1e-6)


@pytest.mark.parametrize(
    ("fields", "sizes", "kinds", "counts"),
    [
        ("x y z _ velocity rcs _", "4 4 4 1 4 4 1", "F F F U F F U", "1 1 1 4 1 1 8"),  # PCL's padding
        ("x y z dyn_prop id velocity rcs pdh0", "4 4 4 1 2 4 4 1", "F F F I I F F I", "1 1 1 1 1 1 1 1"),
    ],
)
def test_pcd_points_may_be_padded_or_unaligned(tmp_path, fields, sizes, kinds, counts):
    described = zip(kinds.lower().split(), sizes.split(), counts.split(), strict=True)
    rows = np.ones(3, ",".join(f"({count},)<{kind}{size}" for kind, size, count in described))
    for name, values in zip(("x", "y", "z", "velocity", "rcs"), POINTS.T, strict=True):
        rows[f"f{fields.split().index(name)}"] = values[:, None]
    header = f"VERSION .7\nFIELDS {fields}\nSIZE {sizes}\nTYPE {kinds}\nCOUNT {counts}\nWIDTH 3\nHEIGHT 1\n"
    (tmp_path / "1700000000.1.pcd").write_bytes(f"{header}POINTS 3\nDATA binary\n".encode() + rows.tobytes())
    np.testing.assert_array_equal(table(next(iter(open_recording(tmp_path)))), POINTS)
