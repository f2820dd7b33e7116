import numpy as np
import pytest
from formats.drives import body_rate, boreas, csv, echo, oxford, plain, radar, save, scans

from oilbird.errors import InputError
from oilbird.formats import open_recording
from oilbird.formats.rig_file import read_rig_file
from oilbird.sensors import Rig, SpinningRadar


def test_a_rig_file_overrides_only_what_it_states(tmp_path):
    save(boreas(tmp_path) / "rig.toml", "\ufeff[radar.roof]\r\nmetres_per_bin = 1\r\nclockwise = false\r\n")
    recording = open_recording(tmp_path)
    sensor = recording.rig.radars["roof"]
    assert (sensor.metres_per_bin, sensor.range_offset_m) == (1, -0.31)
    assert echo(scans(recording)[0])[0] == 90


def test_keywords_may_be_in_any_case(tmp_path):
    save(tmp_path / "rig.toml", '[radar.a]\nbeams = "Columns"\n[camera.b]\nmodel = "FISHEYE"')
    stated = read_rig_file(tmp_path / "rig.toml")
    assert (stated.radar["a"].beams, stated.camera["b"].model) == ("columns", "fisheye")


def test_a_rig_object_replaces_the_recordings(tmp_path):
    sensor = SpinningRadar(0.3, period_s=0.5)
    recording = open_recording(plain(tmp_path, rig=None), rig=Rig({"mine": sensor}))
    assert recording.rig.radars == {"mine": sensor}
    assert recording.scan_times_ns[1] == 500_000_000


@pytest.mark.parametrize(
    "rotation", ["roll_pitch_yaw_deg = [0, 0, 90]", "quaternion_xyzw = [0, 0, 0.7071, 0.7071]"]
)
def test_the_gyro_and_the_reference_follow_the_radar_to_a_new_mount(tmp_path, rotation):
    rows = [[f"1630000000.{k}", 0, 0, -1, -9.8, 0, 0] for k in range(3)]  # about the radar's x axis
    save(boreas(tmp_path) / "applanix/imu_raw.csv", csv(rows))
    poses = [[1_630_000_000_000_000 + k * 250_000, 10, 20, 0, np.pi, 0, 0] for k in range(3)]
    save(
        tmp_path / "applanix/radar_poses.csv",
        csv(poses, "GPSTime,easting,northing,altitude,roll,pitch,heading"),
    )
    T_world_radar = open_recording(tmp_path).reference().T_world_body[0]

    save(tmp_path / "rig.toml", f"[radar.roof]\nposition = [2, 0, 0]\n{rotation}\n")
    recording = open_recording(tmp_path)
    T_body_radar = radar(recording).T_body_sensor
    np.testing.assert_allclose(T_body_radar @ [1, 0, 0, 1], [2, 1, 0, 1], atol=1e-9)
    np.testing.assert_allclose(body_rate(recording), [0, 1, 0], atol=1e-9)
    np.testing.assert_allclose(recording.reference().T_world_body[0] @ T_body_radar, T_world_radar, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[radar.a]\nmeters_per_bin = 1", r"rig.toml: unknown key radar.a.meters_per_bin"),
        ("[lidar]", "unknown key lidar"),
        ("[radar]\nmetres_per_bin = 1", r"such as \[radar.front\]"),
        ("[radar.a]\nmetres_per_bin = 0", "greater than 0"),
        ("[radar.a]\nrange_offset_m = nan", "finite"),
        ("[radar.a]\nmetres_per_bin = 0,04", r"not TOML.*line 2"),
        ("[imu]\nposition = [1, 2]", "imu.position"),
        ("[imu]\nquaternion_xyzw = [0, 0, 0, 0]", "length 1"),
        ("[imu]\nquaternion_xyzw = [0, 0, 0, 1]\nroll_pitch_yaw_deg = [0, 0, 0]", "not both"),
        ("[radar.a]\n[radar.b]", "one radar"),
    ],
)
def test_mistakes_are_named_in_one_line(tmp_path, text, message):
    save(oxford(tmp_path, 1) / "rig.toml", text)
    with pytest.raises(InputError, match=message) as caught:
        open_recording(tmp_path)
    assert "\n" not in str(caught.value)


def test_a_missing_rig_file_is_an_error(tmp_path):
    with pytest.raises(InputError, match=r"absent\.toml"):
        open_recording(oxford(tmp_path, 1), rig=tmp_path / "absent.toml")
