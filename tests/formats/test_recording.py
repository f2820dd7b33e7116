import shutil
import struct
import threading
import time
import zlib

import numpy as np
import pytest
from formats.drives import (
    PERIOD_US,
    START_US,
    csv,
    noted,
    oxford,
    plain,
    samples,
    save,
    scans,
    unreadable,
)

from oilbird.errors import InputError
from oilbird.formats import open_recording, polar_recording
from oilbird.sensors import ImuSample, PolarScan, UnreadableScan


def with_gyro(root, start_s=-10, end_s=15):
    rows = [[f"{tick / 20:.2f}", 0.1] for tick in range(start_s * 20, end_s * 20)]
    save(plain(root, range(12)) / "imu.csv", csv(rows, "time,wz"))
    return root


def enlarged(png):
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda png: png[: len(png) // 2], "cut short"),
        (lambda png: png[:-5], "cut short"),
        (lambda png: b"", "not a PNG"),
        (lambda png: png[:100] + bytes(20) + png[120:], "damaged"),
        (enlarged, "the limit is 50,000,000"),
    ],
)
def test_a_bad_image_is_skipped_quietly(tmp_path, capfd, damage, reason):
    image = oxford(tmp_path) / "radar" / f"{START_US}.png"
    image.write_bytes(damage(image.read_bytes()))
    recording = open_recording(tmp_path)
    first, *rest = recording
    assert reason in first.reason and image.name in first.reason
    assert first.time_ns == recording.scan_times_ns[0]
    assert [type(scan) for scan in rest] == [PolarScan] * 3
    assert capfd.readouterr() == ("", "")


def test_the_second_of_two_scans_a_microsecond_apart_is_skipped(tmp_path):
    folder = oxford(tmp_path) / "radar"
    shutil.copy(folder / f"{START_US + PERIOD_US}.png", folder / f"{START_US + PERIOD_US + 1}.png")
    read = list(open_recording(tmp_path))
    assert [isinstance(scan, UnreadableScan) for scan in read] == [False, False, True, False, False]
    assert 0 <= read[2].time_ns - read[1].time_ns <= 1000


def test_selection_and_the_gyro_around_it(tmp_path):
    recording = open_recording(with_gyro(tmp_path), jump=4, n_scans=3)
    assert [scan.time_ns / 1e9 for scan in scans(recording)] == [1, 1.25, 1.5]
    times = [sample.time_ns / 1e9 for sample in samples(recording)]
    assert -3.5 < times[0] <= -3.125 and 5.625 <= times[-1] < 6
    np.testing.assert_allclose(np.diff(times), 0.05)
    with pytest.raises(InputError, match="has 12 scans"):
        open_recording(tmp_path, jump=12)


def test_a_scan_comes_right_after_the_last_sample_of_its_sweep(tmp_path):
    read = list(open_recording(with_gyro(tmp_path)))
    for before, scan, after in zip(read, read[1:], read[2:], strict=False):
        if isinstance(scan, PolarScan):
            assert isinstance(before, ImuSample)
            assert before.time_ns <= scan.time_ns + 125_000_000 < after.time_ns


def test_the_gyro_can_be_declined(tmp_path):
    recording = open_recording(with_gyro(tmp_path), imu=False)
    assert recording.rig.imu is None and not samples(recording)


def test_a_gyro_on_another_clock_is_left_out_with_both_spans(tmp_path):
    recording = open_recording(with_gyro(tmp_path, 100, 101))
    assert recording.rig.imu is None
    assert noted(recording, "spans 100.000000000 to 100.950000000 s, and the scans need -4.25")


def test_damaged_logs_never_stop_the_radar(tmp_path):
    for name in ("imu.csv", "gps.csv", "reference.txt"):
        save(plain(tmp_path) / name, "time,wz\n0,1\n0.1,oops\n")
    recording = open_recording(tmp_path)
    assert (recording.rig.imu, recording.gnss(), recording.reference()) == (None, None, None)
    assert len(scans(recording)) == 3
    assert all(noted(recording, name) for name in ("imu.csv, line 3", "gps.csv", "reference.txt"))


def test_threads_change_nothing(tmp_path):
    save(with_gyro(tmp_path) / "5.png", "broken")
    recording = open_recording(tmp_path)
    alone, threaded = ([(type(m), m.time_ns) for m in recording.stream(threads)] for threads in (1, 3))
    assert alone == threaded and len(unreadable(recording)) == 1


def test_decoding_ahead_is_bounded_and_ends_with_the_stream(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(
        polar_recording,
        "read_scan",
        lambda path, _, time_ns: decoded.append(path) or UnreadableScan(time_ns, ""),
    )
    stream = open_recording(plain(tmp_path, range(40))).stream(threads=2)
    next(stream)
    time.sleep(0.05)
    stream.close()
    assert 1 < len(decoded) < 12
    assert not [thread for thread in threading.enumerate() if "oilbird" in thread.name]


def test_missing_scans_are_reported_plainly(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        open_recording(tmp_path / "absent")
    with pytest.raises(InputError, match="no scans were found"):
        open_recording(tmp_path)
    (tmp_path / "Navtech_Polar").mkdir()
    with pytest.raises(InputError, match="no scans were found"):
        open_recording(tmp_path)


def test_another_package_can_add_a_reader(tmp_path, monkeypatch):
    site = tmp_path / "site"
    save(site / "acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    save(
        site / "acme-1.dist-info/entry_points.txt",
        "[oilbird.readers]\nabsent = acme_gone\nacme = acme_reader\n",
    )
    save(
        site / "acme_reader.py",
        "from types import SimpleNamespace\n"
        "def recognises(path): return path.suffix == '.acme'\n"
        "def read(path, request): return SimpleNamespace(format='Acme', jump=request.jump, notes=[])\n",
    )
    monkeypatch.syspath_prepend(site)
    recording = open_recording(plain(tmp_path / "drive.acme"), jump=2)
    assert (recording.format, recording.jump) == ("Acme", 2)
    other = open_recording(plain(tmp_path / "other"))
    assert other.format == "Polar images" and noted(other, "'absent' cannot be loaded")
