import json

import numpy as np
import pytest
from fmcw.scenes import uart_message
from viewing import logged

import oilbird
from oilbird.cli import main


@pytest.fixture
def detect(data, tmp_path):
    def run(capture, *flags):
        chirp = ["--chirp", str(data / "walkers/profile.cfg"), "--board", "awr1843boost"]
        assert main(["detect", str(data / capture), *chirp, "-o", str(tmp_path / "out"), *flags]) == 0
        table = np.genfromtxt(tmp_path / "out/points.csv", delimiter=",", names=True, ndmin=1)
        return table, np.sqrt(table["x"] ** 2 + table["y"] ** 2 + table["z"] ** 2)

    return run


def test_flags_beat_the_config_file_and_the_view_shows_the_points(detect, tmp_path):
    pytest.importorskip("rerun")
    (config := tmp_path / "detect.toml").write_text('cfar = "ca"\nfalse_alarm_rate = 1e-3')
    table, _ = detect("walkers", "--config", str(config), "--cfar", "os", "--threads", "1", "--rrd")
    settings = json.loads((tmp_path / "out/summary.json").read_text())["settings"]
    assert (settings["cfar"], settings["false_alarm_rate"]) == ("os", 1e-3)
    shown = logged(tmp_path / "out/view.rrd")
    assert sum(len(row["Points3D:positions"]) for row in shown["/world/detections"]) == len(table)
    assert len(shown["/radar"]) == 2


def test_the_strongest_walker_recedes(detect, tmp_path, capsys):
    table, ranges = detect("walkers")
    assert table.dtype.names == ("frame", "time", "x", "y", "z", "doppler", "snr")
    strongest = [np.where(table["frame"] == frame, table["snr"], 0).argmax() for frame in range(10)]
    assert ranges[strongest][[0, -1]] == pytest.approx([0.83, 1.22], abs=0.03)
    assert (np.diff(ranges[strongest]) > 0).all() and abs(table["doppler"][strongest] - 0.74).max() < 0.085
    out = capsys.readouterr().out
    assert out.startswith("Range: resolution 0.0488 m") and "81.14 GHz" in out and "sample order" in out
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["frames"], summary["frames_with_interference"], summary["incomplete_frames"]) == (
        10,
        0,
        [],
    )
    assert (tmp_path / "out/report.html").read_text().count("<img") == 4
    assert np.load(tmp_path / "out/maps.npz")["range_doppler"].shape == (128, 128)


@pytest.mark.parametrize(
    ("name", "targets"), [("simple_frame_1", [(41, -8)]), ("doppler_example_1", [(60, -10), (60, 7)])]
)
def test_known_targets(detect, name, targets):
    table, ranges = detect(f"known_targets/{name}.npy")
    bins = np.column_stack([ranges / 0.04878, table["doppler"] / 0.0802])[np.argsort(-table["snr"])[:3]]
    for target in targets:
        assert abs(bins - target).max(axis=1).min() <= 1


def test_a_capture_streams_as_a_recording(data, tmp_path):
    (tmp_path / "rig.toml").write_text("[radar.front]\nposition = [1.0, 0.0, 0.5]")
    walkers = data / "walkers"
    recording = oilbird.open(
        walkers,
        chirp=walkers / "profile.cfg",
        board="awr1843boost",
        rig=tmp_path / "rig.toml",
        jump=2,
        n_scans=3,
    )
    scans, radar = list(recording), recording.rig.radars["front"]
    assert [scan.time_ns for scan in scans] == list(recording.scan_times_ns) == [1e8, 1.5e8, 2e8]
    assert radar.T_body_sensor[0, 3] == 1 and not radar.elevation and scans[0].radar == "front"
    assert (abs(scans[0].doppler) < 0.02).sum() > 18  # the radar stands in a room


def test_other_verbs_read_a_capture(data, tmp_path, capsys):
    walkers, out = data / "walkers", tmp_path / "out"
    (tmp_path / "own.cfg").write_text(
        (walkers / "profile.cfg").read_text() + "compRangeBiasAndRxChanPhase 0.06" + " 0.9 0.1" * 12
    )
    capture = [str(walkers / "adc_data.bin"), "--chirp", str(tmp_path / "own.cfg"), "--board", "awr1843boost"]
    for verb, *flags in (
        ["info"],
        ["run", "-o", str(out)],
        ["localize", "--map", str(out / "map"), "-o", str(tmp_path / "again")],
    ):
        assert main([verb, *capture, *flags]) == 0
        printed = capsys.readouterr().out
        assert "resolution 0.0488 m" in printed and "range bias of 0.060 m" in printed
    assert np.loadtxt(out / "poses_tum.txt")[:, 0] == pytest.approx(0.05 * np.arange(10))
    for bare in (walkers, walkers / "adc_data.bin", data / "known_targets/simple_frame_1.npy"):
        assert main(["info", str(bare)]) == 1
        assert "--chirp CFG and --board NAME" in capsys.readouterr().err


def test_a_uart_log_needs_no_flags(tmp_path):
    log = tmp_path / "<b>log.dat"
    log.write_bytes(b"".join(uart_message(k, [[0, 9 - k / 10, 1, -2]] * (k > 0)) for k in range(5)))
    assert main(["detect", str(log), "-o", str(tmp_path / "out"), "-j", "3"]) == 0
    assert (tmp_path / "out/points.csv").read_text().split()[
        1
    ] == "3,0.150000,8.7000,0.0000,1.0000,-2.0000,15.5"
    assert "<b>log" not in (tmp_path / "out/report.html").read_text()
    assert [len(scan.points) for scan in oilbird.open(log)] == [0, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--board NAME"),
        (["--board", "iwr6843isk"], "cannot send"),
        (["--board", "awr1843boost", "-j", "10"], "below 10"),
        (["--board", "awr1843boost", "--false-alarm-rate", "2"], "false-alarm"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(data, tmp_path, capsys, flags, message):
    capture = [str(data / "walkers/adc_data.bin"), "--chirp", str(data / "walkers/profile.cfg")]
    assert main(["detect", *capture, "-o", str(tmp_path / "out"), *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()
