import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from oilbird.cli import main
from oilbird.errors import InputError
from oilbird.simulate import Conditions, Drive, RadarModel, Town, town_drive, write_boreas
from oilbird.simulate.route import Route

SHORT = ["--length", "10", "--start-speed", "10"]


def left_turn():
    headings = 1 + 0.5 * np.linspace(0, 1, 11)
    return Drive(
        Town(), Route(np.column_stack([20 * np.sin(headings), -20 * np.cos(headings), headings]), 0.1)
    )


def read_scan(path):
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    times_us, encoders = image[:, :8].copy().view("<i8")[:, 0], image[:, 8:10].copy().view("<u2")[:, 0]
    return times_us, encoders, image[:, 10], image[:, 11:]


def test_the_files_hold_the_stream(tmp_path):
    drive = left_turn()
    write_boreas(drive, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["applanix", "radar"]
    for path, scan in zip(sorted((tmp_path / "radar").iterdir()), drive.scans(), strict=True):
        times_us, encoders, _, power = read_scan(path)
        assert int(path.stem) == times_us[199] == scan.time_ns // 1000 < 1632182400e6
        assert set(np.diff(times_us)) == {625}
        np.testing.assert_array_equal(encoders, 14 * np.arange(400))
        np.testing.assert_array_equal(power, scan.power)


def test_poses_have_z_down_and_the_gyro_z_up(tmp_path):
    drive = left_turn()
    write_boreas(drive, tmp_path)
    poses, imu = (
        np.loadtxt(tmp_path / "applanix" / name, delimiter=",", skiprows=1)
        for name in ("radar_poses.csv", "imu_raw.csv")
    )
    truth = drive.reference().T_world_body
    np.testing.assert_allclose(poses[:, 1:4], truth[:, :3, 3])
    # Boreas's three elementary rotations are the transposes of the usual ones.
    R_world_radar = Rotation.from_euler("XYZ", -poses[:, 7:10]).as_matrix()
    np.testing.assert_allclose(R_world_radar, truth[:, :3, :3] * [1, -1, -1], atol=1e-9)
    np.testing.assert_allclose(poses[:, 10], -0.5)
    assert imu[0, 0] <= poses[0, 0] / 1e6 < poses[-1, 0] / 1e6 <= imu[-1, 0]
    np.testing.assert_allclose(imu[:, 1:].mean(axis=0), [0.5, 0, 0, 9.81, 5, 0], atol=0.02)


def test_a_triangular_chirp_is_flagged_and_dated_as_in_boreas(tmp_path):
    assert main(["simulate", "spinning", str(tmp_path / "drive"), "--triangular-chirp", *SHORT]) == 0
    times_us, _, flags, _ = read_scan(next((tmp_path / "drive" / "radar").iterdir()))
    assert times_us[0] > 1733248400e6
    np.testing.assert_array_equal(flags, [255, 0] * 200)


def test_bins_that_a_reader_would_misjudge_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"0\.0596"):
        write_boreas(town_drive(conditions=Conditions(radar=RadarModel(metres_per_bin=0.1))), tmp_path)


def test_a_folder_in_use_is_refused(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["simulate", "spinning", str(tmp_path), *SHORT]) == 1
    assert "not an empty folder" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("name", [".", "new"])
def test_an_interruption_leaves_nothing(tmp_path, name):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_boreas(left_turn(), tmp_path / name, interrupt)
    assert list(tmp_path.iterdir()) == []
