import numpy as np
import pytest
from formats.drives import RIG, START_US, boreas, csv, oxford, plain, radar, radiate, save, with_header

from oilbird.cli import main
from oilbird.formats import open_recording
from oilbird.workflows.info import describe, long_intervals


def rig_of(report):
    return report[report.index("[radar.") :]


def mounted(root):
    rig = RIG + "roll_pitch_yaw_deg = [180, 2, 30]\n[imu]\nposition = [1, 2, 3]\n"
    save(plain(root, rig=rig) / "imu.csv", csv([[0, 1], [0.1, 1]]))


@pytest.mark.parametrize(
    "write", [oxford, boreas, radiate, mounted, lambda root: plain(root, ["0"], image=with_header(START_US))]
)
def test_the_printed_rig_reads_back_the_same(tmp_path, write):
    drive = tmp_path / "drive"
    write(drive)
    printed = rig_of(describe(drive))
    file = save(tmp_path / "printed.toml", printed)
    assert rig_of(describe(drive, rig=file)) == printed
    before, after = open_recording(drive), open_recording(drive, rig=file)
    assert after.scan_times_ns.tolist() == before.scan_times_ns.tolist()
    np.testing.assert_allclose(radar(after).T_body_sensor, radar(before).T_body_sensor, atol=1e-9)


def test_an_unknown_radar_gets_a_template_that_needs_only_the_bin_size(tmp_path, capsys):
    assert main(["info", str(plain(tmp_path, rig=None))]) == 0
    template = rig_of(capsys.readouterr().out)
    save(tmp_path / "rig.toml", template.replace("# metres_per_bin = ?", "metres_per_bin = 0.5"))
    assert main(["info", str(tmp_path)]) == 0
    assert "40 beams of 64 bins, to 32 m, clockwise" in capsys.readouterr().out


def test_an_empty_folder_fails_in_one_line(tmp_path, capsys):
    assert main(["info", str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "no scans were found" in line


def test_late_stamps_are_told_from_gaps():
    times = np.arange(80) * 0.25
    times[10:35] += np.linspace(0.5, 0.02, 25)
    times = np.delete(times, [50, 51, 52, 78])
    assert long_intervals((times * 1e9).astype(int), 0.25) == [
        "0.75 s before scan 10: looks like late stamps",
        "1.00 s before scan 50: looks like a gap of 3 scans",
        "0.50 s before scan 75: too near the end to tell late stamps from a gap",
    ]


def test_real_late_stamps_are_not_called_gaps(data):
    report = describe(data / "radiate_1549")
    assert report.count("looks like late stamps") == 8 and "a gap" not in report
