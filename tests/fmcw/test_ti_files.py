import json
from dataclasses import replace

import numpy as np
import pytest
from fmcw.scenes import CHIRP, ODS, SMALL, direction, frame_of, packets, uart_message
from hypothesis import given, settings
from hypothesis import strategies as st

from oilbird.errors import InputError
from oilbird.fmcw import AdcFrame, Detector
from oilbird.formats.ti import Profile, UartLog, read_board, read_capture, read_profile
from oilbird.formats.ti import packets as packet_module
from oilbird.formats.ti.uart import MAGIC, read_messages
from oilbird.simulate.adc import dca1000_bytes, write_cfg
from oilbird.workflows.capture import open_source

FRAMES = np.array([frame_of([(0.2, 0, 0, 0, 900)], SMALL, seed=k).samples for k in range(4)])
BYTES = dca1000_bytes(FRAMES)
quick = settings(max_examples=60, deadline=None, derandomize=True)


def read(folder, data, profile=SMALL, **layout):
    (folder / "adc.bin").write_bytes(data)
    return read_capture(folder / "adc.bin", profile, **layout)


def samples_of(capture):
    return np.array([frame.samples for frame in capture])


@pytest.fixture
def cfg(tmp_path):
    write_cfg(SMALL, tmp_path / "chirp.cfg")
    return tmp_path / "chirp.cfg"


def test_a_cfg_as_people_save_it(cfg):
    clean = read_profile(cfg)
    assert clean.chirp == SMALL
    text = "% Created for SDK 3\n\nsensorStop\n" + cfg.read_text().upper().replace(" ", " \t") + "%frameCfg 1"
    cfg.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_profile(cfg) == clean


def test_loops_spelt_out_as_chirps_are_loops(cfg):
    more = "chirpCfg 2 2 0 0 0 0 0 1\nchirpCfg 3 3 0 0 0 0 0 4\nframeCfg 0 3 4 0 50 1 0"
    cfg.write_text(cfg.read_text() + more)
    assert read_profile(cfg).chirp == SMALL
    cfg.write_text(cfg.read_text() + "\nchirpCfg 0 15 0 0 0 0 0 5\nframeCfg 0 15 1 0 50 1 0")
    together = read_profile(cfg)
    assert together.chirp == replace(SMALL, loops=16, transmitters=(0,)) and "together" in together.notes[0]


@pytest.mark.parametrize("flips", ["", "antPhaseRot" + " 1 -1 -1 1" * 3])
def test_a_measured_calibration_is_applied_by_physical_antenna(cfg, flips):
    chirp, random = replace(CHIRP, transmitters=(0, 2, 1)), np.random.default_rng(0)
    errors = random.uniform(1, 1.4, (3, 4)) * np.exp(1j * random.uniform(-2, 2, (3, 4)))
    samples = frame_of([(3.0 + 0.07, 25, -12, 1.0, 100)], chirp).samples * errors[[0, 2, 1], :, None]
    factors = (1 / errors * (1 if flips else [1, -1, -1, 1])).ravel()
    write_cfg(chirp, cfg)
    numbers = " ".join(f"{value:.5f}" for value in factors.view(float))
    cfg.write_text(f"{cfg.read_text()}{flips}\ncompRangeBiasAndRxChanPhase 0.07 {numbers}")
    scan = Detector(read_profile(cfg).chirp, ODS).detect(AdcFrame(0, samples))
    assert scan.points == pytest.approx(3 * direction(25, -12)[None], abs=0.02)


@pytest.mark.parametrize(("board", "warned"), [("iwr6843aop", False), ("iwr6843isk", True)])
def test_a_templates_calibration_only_gives_its_board_away(cfg, board, warned):
    cfg.write_text(cfg.read_text() + "compRangeBiasAndRxChanPhase 0.0" + " 1 0 -1 0" * 6)
    (cfg.parent / "adc.bin").write_bytes(BYTES)
    capture, _ = open_source(cfg.parent / "adc.bin", cfg, board)
    assert capture.chirp == SMALL and ["iwr6843aop" in note for note in capture.notes] == [True] * warned


def test_studio_json(cfg):
    profile = {"profileId": 0, "startFreqConst_GHz": 60, "idleTimeConst_usec": 30, "numAdcSamples": 64}
    profile |= {"adcStartTimeConst_usec": 6, "rampEndTime_usec": 60, "freqSlopeConst_MHz_usec": 60}
    same = [
        "profileId",
        "startFreqVar_MHz",
        "freqSlopeVar_KHz_usec",
        "idleTimeVar_usec",
        "adcStartTimeVar_usec",
    ]
    chirps = [{"chirpStartIdx": k, "chirpEndIdx": k, "txEnable": tx} for k, tx in enumerate(["0x1", "0x4"])]
    frame = {"chirpStartIdx": 0, "chirpEndIdx": 1, "numLoops": 8, "numFrames": 0, "framePeriodicity_msec": 50}
    rf = {
        "rlChanCfg_t": {"rxChannelEn": "0xF", "txChannelEn": "0x5"},
        "rlAdcOutCfg_t": {"fmt": {"b2AdcBits": 2, "b2AdcOutFmt": 1}},
        "rlProfiles": [{"rlProfileCfg_t": profile | {"digOutSampleRate": 2500.0}}],
        "rlChirps": [{"rlChirpCfg_t": chirp | dict.fromkeys(same, 0)} for chirp in chirps],
        "rlFrameCfg_t": frame,
    }
    raw = {"rlDevDataFmtCfg_t": {"iqSwapSel": 1, "chInterleave": 0}, "rlDevLaneEnable_t": {"laneEn": "0xF"}}
    expected = replace(read_profile(cfg), lanes=4, q_first=True, interleaved=True)
    cfg.write_text(json.dumps({"mmWaveDevices": [{"rfConfig": rf, "rawDataCaptureConfig": raw}]}))
    assert read_profile(cfg) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("frameCfg", "%", "no frameCfg"),
        ("profileCfg 0 60", "profileCfg 0 60,5", "line 5"),
        ("0 0 0 4", "0 0 0 5", "one transmitter"),
        ("frameCfg 0 1", "frameCfg 0 2", "chirp 2"),
        ("frameCfg 0 1 8", "frameCfg 0 1 80000000", "limit"),
        ("2500", "0", "sample_rate"),
        ("2500", "nan", "sample_rate"),
        ("dfeDataOutputMode 1", "advFrameCfg 2", "not supported"),
        ("dfeDataOutputMode 1", "{", "line"),
        ("dfeDataOutputMode 1", "compRangeBiasAndRxChanPhase 0.1 0.5 0.5", "each transmitter"),
        ("dfeDataOutputMode 1", "compRangeBiasAndRxChanPhase nan", "out of range"),
        ("dfeDataOutputMode 1", "compRangeBiasAndRxChanPhase 0" + " 0.5 0 0 0" * 6, "silences"),
    ],
)
def test_a_bad_cfg_is_explained(cfg, old, new, message):
    cfg.write_text(cfg.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"chirp\.cfg.*{message}"):
        read_profile(cfg)


def test_boards_by_name_and_from_a_file(tmp_path):
    spellings = {"IWR6843ISK-ODS": "iwr6843ods", "IWR6843AOPEVM": "iwr6843aop", "IWR1843": "awr1843boost"}
    assert {name: read_board(name).name for name in spellings} == spellings
    path = tmp_path / "array.toml"
    path.write_text("tx = [[0, 0], [2, 1], [4, 0]]\nrx = [[0, 0], [1, 0], [2, 0], [3, 0]]")
    assert np.array_equal(read_board(path).positions(SMALL), read_board("awr1843boost").positions(SMALL))
    path.write_text("tx = [[0, 0]]\nrx = [[0]]")
    for bad, message in ((path, "rx"), ("awr9999", "iwr6843isk")):
        with pytest.raises(InputError, match=message):
            read_board(bad)
    with pytest.raises(InputError, match="TX3"):
        read_board("awr1642boost").positions(SMALL)


@pytest.mark.parametrize("q_first", [False, True])
@pytest.mark.parametrize("lanes", [2, 4])
def test_every_lane_layout(tmp_path, lanes, q_first):
    groups = (FRAMES.swapaxes(-1, -2) if lanes == 4 else FRAMES).reshape(-1, lanes)
    data = np.hstack([groups.real, groups.imag][:: -1 if q_first else 1]).astype("<i2").tobytes()
    capture = read(tmp_path, data, lanes=lanes, q_first=q_first)
    assert np.array_equal(samples_of(capture), FRAMES) and not capture.notes
    assert "probably wrong" in read(tmp_path, data, lanes=lanes, q_first=not q_first).notes[0]


def test_split_files_join_in_numeric_order(tmp_path):
    for part, start in enumerate(range(0, len(BYTES), 5001)):
        (tmp_path / f"adc_data_Raw_{part}.bin").write_bytes(BYTES[start : start + 5001])
    for path in (tmp_path, tmp_path / "adc_data_Raw_0.bin", tmp_path / "adc_data_Raw_3.bin"):
        assert np.array_equal(samples_of(read_capture(path, SMALL)), FRAMES)
    (tmp_path / "adc_data_Raw_4.bin").unlink()
    with pytest.raises(InputError, match="missing"):
        read_capture(tmp_path, SMALL)


@pytest.mark.parametrize(
    ("first", "second"), [(BYTES, BYTES), (BYTES[:-100], BYTES), (BYTES[:5000], BYTES[5000:])], ids=range(3)
)
def test_numbered_files_join_only_to_complete_their_frames(tmp_path, first, second):
    (tmp_path / "trial_0.bin").write_bytes(first)
    (tmp_path / "trial_1.bin").write_bytes(second)
    assert np.array_equal(samples_of(read_capture(tmp_path / "trial_1.bin", SMALL)), FRAMES)


def test_a_later_part_on_its_own_is_flagged(tmp_path):
    (tmp_path / "adc_data_Raw_1.bin").write_bytes(BYTES)
    assert "later part" in read_capture(tmp_path, SMALL).notes[0]


@pytest.mark.parametrize("stream", ["-1 1 1 0", "-1 0 4 0"])
def test_a_stream_of_more_than_samples_is_refused(cfg, stream):
    cfg.write_text(f"{cfg.read_text()}lvdsStreamCfg {stream}")
    with pytest.raises(InputError, match="LVDS layout"):
        read(cfg.parent, BYTES, cfg)


def test_a_cut_file_keeps_its_whole_frames(tmp_path):
    capture = read(tmp_path, BYTES[:-7])
    assert np.array_equal(samples_of(capture), FRAMES[:3])
    assert "16,384 bytes" in capture.notes[0] and "65,529 bytes" in capture.notes[0]
    for size in (0, 100):
        with pytest.raises(InputError, match=f"holds {size} bytes.*16,384"):
            read(tmp_path, BYTES[:size])


def test_packets_that_the_recorder_zeroed_flag_their_frame(tmp_path):
    capture = read(tmp_path, BYTES[: 14 * 1456] + bytes(1456) + BYTES[15 * 1456 :])
    assert [frame.lost is not None for frame in capture] == [False, True, False, False]


@quick
@given(
    st.booleans(),
    st.dictionaries(
        st.integers(3, 42), st.sampled_from(["drop", "cut", "junk", "twice", "late"]), max_size=20
    ),
    st.integers(1, 1400),
)
def test_damaged_packets_shift_nothing(tmp_path_factory, with_length, damage, amount):
    sent, stream, late = packets(BYTES, with_length), [], []
    for number, packet in enumerate(sent):
        fates = {
            "drop": b"",
            "cut": packet[:-amount],
            "junk": b"\x55" * amount,
            "twice": packet * 2,
            "late": b"",
        }
        stream.append(fates.get(damage.get(number), packet))
        late += [packet] * (damage.get(number) == "late")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packet_module, "_CHUNK", 7000)
        data = b"".join(stream[:-1] + late + stream[-1:])
        capture = read(tmp_path_factory.mktemp("packets"), data, Profile(SMALL, q_first=False))
    gone = [number for number, fate in damage.items() if fate in ("drop", "cut", "junk")]
    counted = int(capture.notes[0].split()[4].rstrip(".")) if capture.notes else 0
    # The packet before junk cannot be told from one that lost its end.
    assert len(gone) <= counted <= len(gone) + list(damage.values()).count("junk") * 2
    lost = np.ones((4, *SMALL.shape[:2]), bool)
    for number, frame in zip(capture.numbers, capture, strict=True):
        lost[number] = False if frame.lost is None else frame.lost
        assert np.array_equal(frame.samples[~lost[number]], FRAMES[number][~lost[number]])
    assert all(lost.flat[number * 1456 // 1024] for number in gone) and lost.sum() <= 3 * counted


@quick
@given(st.integers(0, len(BYTES)), st.integers(0, len(BYTES)), st.binary(max_size=60))
def test_any_piece_of_a_packet_stream_is_read_or_refused(tmp_path_factory, start, end, junk):
    try:
        capture = read(tmp_path_factory.mktemp("piece"), junk + b"".join(packets(BYTES))[start:end] + junk)
    except InputError as error:
        assert "one frame takes" in str(error)
    else:
        for number, frame in zip(capture.numbers, capture, strict=True):
            whole = ~frame.lost if frame.lost is not None else ...
            assert np.array_equal(frame.samples[whole], FRAMES[number][whole])


@pytest.mark.parametrize("shape", [FRAMES.shape, (4, 16, 4, 64), (4, 8, 8, 64)])
def test_cubes(tmp_path, shape):
    np.save(tmp_path / "cube.npy", (FRAMES.real % 65536 + 1j * (FRAMES.imag % 65536)).reshape(shape))
    assert np.array_equal(samples_of(read_capture(tmp_path / "cube.npy", SMALL)), FRAMES)


@pytest.mark.parametrize(
    ("cube", "message"), [(FRAMES.T, "shape"), (FRAMES.real, "complex"), (np.array([{}]), "array of numbers")]
)
def test_bad_cubes(tmp_path, cube, message):
    np.save(tmp_path / "cube.npy", cube)
    with pytest.raises(InputError, match=message):
        read_capture(tmp_path / "cube.npy", SMALL)


MESSAGES = [uart_message(k, [[1, k, 3, -0.5]] * (k % 5 + 1)) for k in range(1, 30)]


@pytest.mark.parametrize("as_text", [False, True])
def test_uart_axes_clock_and_losses(tmp_path, as_text):
    messages = [*MESSAGES[:4], MESSAGES[4][:50], *MESSAGES[7:]]
    messages = [message[:20] + b"\n" + message[21:] if message[20] == 13 else message for message in messages]
    text = "Timestamp,RawData\n" + "".join(f'12:00:01.25,"{",".join(map(str, m[:-1]))}"\n' for m in messages)
    (tmp_path / "log").write_bytes(text.encode() if as_text else b"junk" + b"".join(messages))
    log = UartLog(tmp_path / "log")
    assert (len(log), log.damaged, log.lost) == (26, 1, 3)
    for scan in log:
        assert scan.points[0].tolist() == [scan.time_ns / 50e6 + 1, -1, 3]
        assert (scan.doppler[0], scan.strength_db[0]) == (-0.5, 15.5)


@quick
@given(
    st.dictionaries(
        st.integers(0, 28), st.tuples(st.integers(8, 200), st.integers(0, 50), st.binary(max_size=40))
    ),
    st.integers(1, 300),
)
def test_uart_messages_survive_damage_to_the_others(damage, chunk):
    stream = list(MESSAGES)
    for k, (at, removed, added) in damage.items():
        stream[k] = stream[k][:at] + added + stream[k][at + removed :]
    data = b"".join(stream)
    found = list(read_messages(data[at : at + chunk] for at in range(0, len(data), chunk)))
    assert len(found) == data.count(MAGIC) == len(MESSAGES)
    for k in set(range(len(MESSAGES))) - set(damage):
        assert found[k].number == k + 1 and found[k].points[-1].tolist() == [1, k + 1, 3, -0.5]


def test_an_xwr1642_counts_cycles_at_200_mhz_like_the_others(tmp_path):
    platform = (0xA1642).to_bytes(4, "little")
    (tmp_path / "log").write_bytes(b"".join(message[:16] + platform + message[20:] for message in MESSAGES))
    assert set(np.diff(UartLog(tmp_path / "log").times_ns)) == {50_000_000}


def test_a_chirps_own_start_frequency_is_in_hz(cfg):
    cfg.write_text(
        cfg.read_text()
        .replace("0 0 0 0 0 1\n", "0 2e8 0 0 0 1\n")
        .replace("0 0 0 0 0 4\n", "0 2e8 0 0 0 4\n")
    )
    assert read_profile(cfg).chirp.start_hz == SMALL.start_hz + 2e8
