import shutil

import numpy as np
import pytest
from formats.drives import (
    BEAMS,
    BINS,
    ECHO_BIN,
    PERIOD_US,
    START_US,
    body_rate,
    boreas,
    csv,
    echo,
    noted,
    oxford,
    plain,
    power,
    radar,
    radiate,
    radiate_index,
    samples,
    save,
    scans,
    unreadable,
    with_header,
)

from oilbird.errors import InputError
from oilbird.formats import open_recording

MULRAN_END_NS = 1_567_410_201_812_840_960
# 40 beams reach 39/40 of the way round, so the middle is at 39/80 of a turn.
MIDDLE_NS = (START_US + PERIOD_US * 39 // 80) * 1000


def mulran(root, folder="polar"):
    return save(root / folder / f"{MULRAN_END_NS}.png", power().T), save(root / "data_stamp.csv", "")


def radiate_samples(root, times, yaw_rates):
    save(root / "GPS_IMU_Twist.txt", radiate_index(times))
    for frame, rate in enumerate(yaw_rates, start=1):
        fix = [55.9 + frame * 1e-5, -3.2, 100]
        rows = [fix, [4, 0, 0], [0, 4, 0], [0, 0, 9], [0, 0, 0, 1], [0.01, 0.02, rate], *[[0, 0, 0]] * 10]
        save(root / "GPS_IMU_Twist" / f"{frame:06d}.txt", csv(rows))


@pytest.mark.parametrize(
    ("write", "name", "subfolder"),
    [
        (oxford, "Oxford Radar RobotCar", "radar"),
        (boreas, "Boreas", "radar"),
        (radiate, "RADIATE", "Navtech_Polar"),
        (mulran, "MulRan", "polar"),
        (lambda root: mulran(root, "sensor_data/radar/polar"), "MulRan", "sensor_data/radar/polar"),
        (lambda root: mulran(root, "sensor_data/radar/polar"), "MulRan", "sensor_data"),
    ],
)
def test_a_drive_is_recognised_from_its_folder_or_its_radar_folder(tmp_path, write, name, subfolder):
    write(tmp_path)
    for path in (tmp_path, tmp_path / subfolder):
        recording = open_recording(path)
        scan = scans(recording)[0]
        assert (recording.format, recording.path) == (name, tmp_path)
        assert echo(scan) == (-90, ECHO_BIN)  # a quarter of a clockwise turn points right
        assert scan.power.shape == (BEAMS, BINS) and scan.power.flags.c_contiguous


def test_a_folder_called_polar_is_not_given_mulrans_bin_size(tmp_path):
    plain(tmp_path / "polar", names=[MULRAN_END_NS], rig=None)
    with pytest.raises(InputError, match="metres_per_bin"):
        open_recording(tmp_path)


def test_sweep_time_comes_from_a_line_through_bursts_of_stamps(tmp_path):
    exact = START_US + np.arange(400) * 630
    save(
        oxford(tmp_path, 1) / "radar" / f"{START_US}.png",
        with_header(0, stamps=exact + 4000 - exact % 8000, beams=400),
    )
    (scan,) = scans(open_recording(tmp_path))
    assert scan.time_ns == pytest.approx(exact.mean() * 1000, abs=200_000)
    assert scan.period_s == pytest.approx(0.252, abs=5e-4)


@pytest.mark.parametrize("stamps", [np.zeros(BEAMS, int), np.random.default_rng(0).integers(0, 2**62, BEAMS)])
def test_useless_header_stamps_give_way_to_the_name(tmp_path, stamps):
    (scan,) = scans(open_recording(oxford(tmp_path, 1, stamps=stamps)))
    assert (scan.time_ns, scan.period_s) == ((START_US + PERIOD_US // 2) * 1000, None)


def test_a_few_zero_header_stamps_are_ignored(tmp_path):
    stamps = (START_US + np.arange(BEAMS) * (PERIOD_US // BEAMS)) * (np.arange(BEAMS) % 7 > 0)
    (scan,) = scans(open_recording(oxford(tmp_path, 1, stamps=stamps)))
    assert scan.time_ns == MIDDLE_NS


def test_each_beam_keeps_its_own_angle_across_the_encoders_wrap(tmp_path):
    counts = 700 + np.arange(BEAMS) * 140 + np.random.default_rng(1).integers(-50, 50, BEAMS)
    (scan,) = scans(open_recording(oxford(tmp_path, 1, counts=counts % 5600)))
    np.testing.assert_allclose(scan.azimuths, -counts / 5600 * 2 * np.pi)


def test_oxfords_interpolated_beams_are_blank(tmp_path):
    (scan,) = scans(open_recording(oxford(tmp_path, 1, flags=np.where(np.arange(BEAMS) == 3, 0, 255))))
    assert np.flatnonzero(~scan.power.any(axis=1)).tolist() == [3]


@pytest.mark.parametrize(("write", "folder"), [(oxford, "radar"), (radiate, "Navtech_Polar")])
def test_an_index_may_list_absent_frames(tmp_path, write, folder):
    before = open_recording(write(tmp_path)).scan_times_ns
    sorted((tmp_path / folder).iterdir())[1].unlink()
    recording = open_recording(tmp_path)
    assert recording.scan_times_ns.tolist() == np.delete(before, 1).tolist()
    assert noted(recording, "missing: 1")


@pytest.mark.parametrize(
    ("start_s", "metres_per_bin", "signs"),
    [(1_630_000_000, 0.0596, None), (1_640_000_000, 0.04381, None), (1_740_000_000, 0.04381, [1, -1] * 20)],
)
def test_boreas_bins_and_chirps_follow_the_date(tmp_path, start_s, metres_per_bin, signs):
    recording = open_recording(boreas(tmp_path, start_s, flags=[255, 0] * 20))
    scan = scans(recording)[0]
    assert radar(recording).metres_per_bin == metres_per_bin
    assert (None if scan.chirp_signs is None else scan.chirp_signs.tolist()) == signs
    assert scan.time_ns == start_s * 10**9 and scan.power.all()


def test_boreas_calibration_overrides_the_constants(tmp_path):
    save(boreas(tmp_path) / "calib/misc_calibrations.yaml", "radar_offset: -0.2\nradar_doppler_beta: 0.05\n")
    sensor = radar(open_recording(tmp_path))
    assert (sensor.range_offset_m, sensor.doppler_beta_s) == (-0.2, 0.05)


@pytest.mark.parametrize("z_sign", [1, -1])
def test_gravity_tells_which_way_the_applanix_gyro_points(tmp_path, z_sign):
    rows = [[f"1630000000.{k}", 0.3 * z_sign, 0.2, -0.1, 9.8 * z_sign, 0, 0] for k in range(5)]
    save(boreas(tmp_path) / "applanix/imu_raw.csv", csv(rows, "GPSTime,wz,wy,wx,az,ay,ax"))
    np.testing.assert_allclose(body_rate(open_recording(tmp_path)), [0.1, 0.2, 0.3])


def test_boreas_prefers_its_own_imu_and_mounts_it_by_the_calibration(tmp_path):
    rows = [[1_630_000_000 * 10**9 + k * 10**8, 0.1, 0.2, 0.3, 0, 0, -9.8] for k in range(5)]
    save(boreas(tmp_path) / "imu/dmu_imu.csv", csv(rows, "time,wx,wy,wz,ax,ay,az"))
    save(tmp_path / "applanix/imu_raw.csv", "never read")
    assert noted(open_recording(tmp_path), "assumed to point down")
    # The Applanix frame has x right and y forward; this IMU has x left, y forward and z down.
    for frames, matrix in {
        "radar_lidar": np.diag([1, -1, -1, 1]),
        "applanix_lidar": [[0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]],
        "applanix_dmu": np.diag([-1, 1, -1, 1]),
    }.items():
        save(tmp_path / f"calib/T_{frames}.txt", csv(matrix).replace(",", " "))
    np.testing.assert_allclose(body_rate(open_recording(tmp_path)), [0.2, 0.1, -0.3])


def test_the_imu_derived_from_boreas_reference_is_never_an_input(tmp_path):
    rows = [[f"1630000000.{k}", 0.3, 0, 0, 9.8, 0, 0] for k in range(5)]
    save(boreas(tmp_path) / "applanix/imu.csv", csv(rows, "GPSTime,wz,wy,wx,az,ay,ax"))
    assert open_recording(tmp_path).rig.imu is None


def test_boreas_fixes_are_converted_from_radians(tmp_path):
    rows = [[1_630_000_000 + k, *np.radians([43.8, -79.5]), 150] for k in range(3)]
    save(boreas(tmp_path) / "applanix/gps_post_process.csv", csv(rows, "GPSTime,latitude,longitude,altitude"))
    np.testing.assert_allclose(
        open_recording(tmp_path).gnss().latitude_longitude_altitude[0], [43.8, -79.5, 150]
    )


def test_oxfords_gps_stands_in_for_a_missing_reference(tmp_path):
    header = "timestamp,num_satellites,latitude,longitude,altitude,latitude_sigma,longitude_sigma,utm_zone"
    rows = [[START_US + k * 10**6, 9, 51.76 + k * 1e-4, -1.26, 110, 2, 2, "30U"] for k in range(3)]
    save(oxford(tmp_path) / "gps/gps.csv", csv(rows, header))
    reference = open_recording(tmp_path).reference()
    assert not reference.oriented
    np.testing.assert_allclose(reference.positions[-1], [0, 22.25, 0], atol=0.01)


def test_mulran_logs(tmp_path):
    mulran(tmp_path, "sensor_data/radar/polar")
    stamps = [MULRAN_END_NS + k * 10**7 for k in range(3)]
    imu = tmp_path / "sensor_data/xsens_imu.csv"
    save(imu, csv([stamp, *range(1, 17)] for stamp in stamps))
    save(
        tmp_path / "sensor_data/gps.csv",
        csv([t, 36.4, 127.4, 50, 9, 0, 0, 0, 9, 0, 0, 0, 25] for t in stamps),
    )
    save(tmp_path / "global_pose.csv", csv([t, 1, 0, 0, 7, 0, 1, 0, 8, 0, 0, 1, 9] for t in stamps))
    recording = open_recording(tmp_path)
    assert recording.scan_times_ns.tolist() == [MULRAN_END_NS - 125_000_000]
    assert body_rate(recording).tolist() == [8, 9, 10]
    assert recording.gnss().sigmas_m.tolist() == [3, 3, 3]
    assert recording.reference().positions[0].tolist() == [7, 8, 9]
    assert radar(recording).T_body_sensor[:3, 3].tolist() == [1.5, -0.04, 1.97]

    save(imu, csv([stamp, *range(1, 8)] for stamp in stamps))
    assert noted(open_recording(tmp_path), "has 8 columns")


def test_mulran_prefers_the_images_that_its_own_converter_writes(tmp_path):
    mulran(tmp_path, "sensor_data/radar/polar")
    image = with_header(MULRAN_END_NS - 250_000_000, period=250_000_000, beams=400)
    save(tmp_path / f"sensor_data/radar/oxford_form/{MULRAN_END_NS}.png", image)
    assert scans(open_recording(tmp_path))[0].period_s == pytest.approx(0.25)


def test_radiate_nanoseconds_have_no_leading_zeros(tmp_path):
    assert scans(open_recording(radiate(tmp_path)))[0].time_ns == 100_000_005_000


def test_radiate_gyro_is_z_up_without_repeats_or_steps_back(tmp_path):
    times = [f"100.{ms}000000" for ms in (100, 100, 150, 200, 250, 110, 160, 300, 350)]
    radiate_samples(radiate(tmp_path), times, range(1, 10))
    save(tmp_path / "GPS_IMU_Twist/000009.txt", "55.9,-3.2")
    recording = open_recording(tmp_path)
    assert [sample.angular_velocity[2] for sample in samples(recording)] == [-1, -3, -4, -5, -8]
    assert noted(recording, "2 samples that step back in time are left out, the first at 100.11")
    assert noted(recording, "missing or damaged: 1")
    assert recording.gnss().sigmas_m.tolist() == [2] * 5


@pytest.mark.parametrize("stray", ["99.0", "900.0"])
def test_a_scan_stamped_out_of_order_is_skipped_and_named(tmp_path, stray):
    recording = open_recording(radiate(tmp_path, ["100.0", "101.0", stray, "103.0", "104.0"]))
    assert [scan.time_ns // 10**9 for scan in scans(recording)] == [100, 101, 103, 104]
    assert len(unreadable(recording)) == 1 and noted(recording, "000003.png")


def test_real_radiate_drive(data):
    recording = open_recording(data / "radiate_1549", jump=300, n_scans=2)
    assert [scan.power.shape for scan in scans(recording)] == [(400, 576)] * 2
    assert 850 < recording.reference().length_m < 950
    # Over the whole drive, the gyro turns the same way as the GPS course.
    whole = open_recording(data / "radiate_1549")
    moving = whole.reference().positions[1200:, :2]
    steps = moving[20:] - moving[:-20]
    course = np.unwrap(np.arctan2(*steps[np.linalg.norm(steps, axis=1) > 2].T[::-1]))
    rates = [sample.angular_velocity[2] for sample in samples(whole)][1200:]
    heading = np.cumsum(rates)[10:-10][np.linalg.norm(steps, axis=1) > 2] * 0.05
    assert np.corrcoef(course, heading)[0, 1] > 0.9


def test_real_oxford_scans_are_stamped_like_their_reference(data):
    recording = open_recording(data / "oxford_clip", n_scans=3)
    reference_ns = recording.reference().times_ns
    for scan in scans(recording):
        assert scan.power.shape == (400, 3768)
        assert np.abs(reference_ns - scan.time_ns).min() < 5_000_000


def test_real_mulran_scan_reads_the_same_in_both_layouts(data, tmp_path):
    read = []
    for drive, folder, file in [("a", "polar", "native.png"), ("b", "polar_oxford_form", "oxford_form.png")]:
        (tmp_path / drive / folder).mkdir(parents=True)
        shutil.copy(data / "mulran_scan" / file, tmp_path / drive / folder / f"{MULRAN_END_NS}.png")
        read += scans(open_recording(tmp_path / drive))
    native, converted = read
    np.testing.assert_array_equal(native.power, converted.power)
    np.testing.assert_allclose(native.azimuths, converted.azimuths, atol=0.01)
    assert abs(native.time_ns - converted.time_ns) < 5_000_000
