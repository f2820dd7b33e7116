import numpy as np
import pytest
from formats.drives import (
    BEAMS,
    BINS,
    ECHO_BIN,
    PERIOD_US,
    RIG,
    START_US,
    body_rate,
    csv,
    echo,
    noted,
    plain,
    power,
    radar,
    save,
    scans,
    unreadable,
    with_header,
)

from oilbird.errors import InputError
from oilbird.formats import open_recording


def seconds(recording):
    return (recording.scan_times_ns / 1e9).tolist()


def test_the_bin_size_is_asked_for_and_the_assumptions_are_noted(tmp_path):
    with pytest.raises(InputError, match=r"unknown radar.*metres_per_bin.*--rig"):
        open_recording(plain(tmp_path / "drive", rig=None))
    recording = open_recording(tmp_path / "drive", rig=save(tmp_path / "mine.toml", RIG))
    assert recording.rig.radars["front"].metres_per_bin == 0.1
    for assumption in ("40 rows", "clockwise", "0.25 s", "no times", "No raw gyro", "No reference"):
        assert noted(recording, assumption)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize(("clockwise", "bearing"), [("true", -90), ("false", 90)])
def test_either_spin_and_either_orientation(tmp_path, transposed, header, clockwise, bearing):
    image = with_header(START_US) if header else power()
    plain(tmp_path, ["0"], f"{RIG}clockwise = {clockwise}", image.T if transposed else image)
    (scan,) = scans(open_recording(tmp_path))
    assert echo(scan) == (bearing, ECHO_BIN)
    assert scan.power.shape == (BEAMS, BINS) and scan.power.flags.c_contiguous


def test_stated_beams_and_first_bearing_beat_the_assumptions(tmp_path):
    plain(tmp_path, rig=RIG + 'beams = "rows"\nfirst_beam_deg = 135', image=power(25, beams=100))
    assert echo(scans(open_recording(tmp_path))[0]) == (45, ECHO_BIN)


def test_square_images_need_their_orientation_stated(tmp_path):
    with pytest.raises(InputError, match=r"square.*beams"):
        open_recording(plain(tmp_path, image=power(beams=BINS)))


@pytest.mark.parametrize(
    "name", ["1547131046{}000", "1547131046{}000000", "1547131046{}", "scan_1547131046.{}"]
)
def test_times_come_from_names_in_any_unit(tmp_path, name):
    recording = open_recording(plain(tmp_path, [name.format(ms) for ms in (100, 200, 300)]))
    assert recording.scan_times_ns.tolist() == [1547131046 * 10**9 + k * 10**8 for k in (1, 2, 3)]
    assert radar(recording).period_s == 0.1


def test_counted_names_sort_naturally_and_keep_their_gaps(tmp_path):
    for number in (8, 9, 10, 13):
        save(tmp_path / "scans" / f"Scan{number}.PNG", power(beam=number))
    for stray in ("preview.png", "._Scan8.PNG", "Scan8 copy.png", "Thumbs.db"):
        save(tmp_path / "scans" / stray, "not a scan")
    save(tmp_path / "rig.toml", RIG + "period_s = 0.5")
    for path in (tmp_path, tmp_path / "scans"):
        recording = open_recording(path)
        assert [echo(scan)[0] for scan in scans(recording)] == [-72, -81, -90, -117]
        assert seconds(recording) == [0, 0.5, 1, 2.5]
        assert noted(recording, "ignored: 2")


@pytest.mark.parametrize(
    "text",
    [
        "10.0\n10.25\n10.75\n",
        "\ufeffTimestamp\r\n10.0 \r\n\r\n10.25\r\n10.75\r\n",
        "frame;time [ms]\n0;10000\n1;10250\n2;10750\n",
        "1 10.0\n2 10.25\n3 10.75\n",
        "2,10.75\n0,10.0\n1,10.25\n",
    ],
)
def test_times_come_from_a_list(tmp_path, text):
    save(plain(tmp_path) / "Timestamps.txt", text)
    assert seconds(open_recording(tmp_path)) == [10, 10.25, 10.75]


def test_a_list_of_times_may_name_absent_frames_but_must_cover_the_rest(tmp_path):
    save(plain(tmp_path, ["1", "2", "4"]) / "timestamps.txt", "10.0\n10.25\n10.5\n10.75\n")
    recording = open_recording(tmp_path)
    assert seconds(recording) == [10, 10.25, 10.75] and noted(recording, "missing: 1")
    save(tmp_path / "timestamps.txt", "10.0\n10.25\n")
    with pytest.raises(InputError, match="2 times for 3 images"):
        open_recording(tmp_path)


def test_frame_numbers_never_stand_in_for_times(tmp_path):
    save(plain(tmp_path) / "timestamps.txt", "frame\n0\n1\n2\n")
    with pytest.raises(InputError, match="no times"):
        open_recording(tmp_path)


@pytest.mark.parametrize("names_are_times", [False, True])
def test_times_come_from_headers(tmp_path, names_are_times):
    starts = [START_US, START_US + PERIOD_US, START_US + 5 * PERIOD_US]
    for number, start in enumerate(starts):
        save(tmp_path / f"{start if names_are_times else number}.png", with_header(start))
    recording = open_recording(plain(tmp_path, []))
    middles = [(start + PERIOD_US * 39 // 80) * 1000 for start in starts]
    assert [scan.time_ns for scan in scans(recording)] == middles
    assert np.abs(recording.scan_times_ns - middles).max() < 4_000_000


@pytest.mark.parametrize(
    "convert",
    [
        lambda grey: grey.astype(np.uint16) * 257,
        lambda grey: grey.astype(np.uint16),
        lambda grey: (grey * (4095 / 255)).round().astype(np.uint16),
        lambda grey: np.dstack([grey] * 3),
        lambda grey: np.dstack([grey] * 3 + [np.full_like(grey, 255)]),
    ],
    ids=["16 bits", "8 of 16 bits", "12 of 16 bits", "rgb", "rgba"],
)
def test_deep_and_colour_images_give_the_same_power(tmp_path, convert):
    scan = scans(open_recording(plain(tmp_path, image=convert(power()))))[0]
    np.testing.assert_array_equal(scan.power, power(), strict=True)


def test_false_colour_is_refused(tmp_path):
    with pytest.raises(InputError, match="false colour"):
        open_recording(plain(tmp_path, image=np.dstack([power(), power(), 255 - power()])))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time,wx,wy,wz\n0.0,1,2,3\n0.1,1,2,3\n", [1, 2, 3]),
        ("0.0 1 2 3 0 0 9.8\n0.1 1 2 3 0 0 9.8\n", [1, 2, 3]),
        ("AX,AY,AZ,Gyro_X,Gyro_Y,Gyro_Z,Time\r\n0,0,9.8,1,2,3,0.0\r\n0,0,9.8,1,2,3,0.1\r\n", [1, 2, 3]),
        ("time [ms];yaw rate [deg/s]\n0;180\n100;180\n", [0, 0, np.pi]),
    ],
)
def test_gyro_tables(tmp_path, text, expected):
    save(plain(tmp_path) / "imu.csv", text)
    recording = open_recording(tmp_path)
    np.testing.assert_allclose(body_rate(recording), expected)
    assert recording.imu_times_ns.tolist() == [0, 10**8]


def test_a_reference_without_times_takes_those_of_the_scans(tmp_path):
    save(plain(tmp_path) / "groundtruth.txt", csv([1, 0, 0, x, 0, 1, 0, 0, 0, 0, 1, 0] for x in range(3)))
    reference = open_recording(tmp_path, jump=1).reference()
    assert reference.timed and reference.times_ns.tolist() == [0, 250_000_000, 500_000_000]


def test_a_tiny_image_among_the_scans_is_skipped(tmp_path):
    save(plain(tmp_path) / "1.png", np.zeros((2, 2), np.uint8))
    (skipped,) = unreadable(open_recording(tmp_path))
    assert "too small" in skipped.reason
