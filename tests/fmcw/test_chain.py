from dataclasses import replace

import numpy as np
import pytest
from fmcw.scenes import CHIRP, ODS, direction, frame_of
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from oilbird.errors import InputError
from oilbird.fmcw import AdcFrame, Cfar, Detector, RangeDoppler, cluster
from oilbird.fmcw.spectra import total_power
from oilbird.formats.ti import BOARDS
from oilbird.sensors import PointScan

MOVER = (3.21, 25, -12, 1.37, 30)
WALL = (2.0, -10, 5, 0, 2000)


@pytest.mark.parametrize("angles", ["fft", "capon", "music"])
@pytest.mark.parametrize("board", BOARDS)
def test_a_target_is_found_where_it_is(board, angles):
    array = BOARDS[board]
    chirp = replace(CHIRP, start_hz=60e9 if "6843" in board else 77e9, transmitters=(0, 2, 1))
    flat = len(array.tx) == 2
    chirp = replace(chirp, transmitters=(0, 1)) if flat else chirp
    elevation, speed = 0 if flat else -12, -0.85 * chirp.max_velocity  # fast enough to need compensation
    scan = Detector(chirp, array, angles=angles).detect(
        frame_of([(3.21, 25, elevation, speed, 30)], chirp, array)
    )
    (point,) = scan.points
    assert np.linalg.norm(point) == pytest.approx(3.21, abs=0.002)
    assert scan.doppler[0] == pytest.approx(speed, abs=0.005)
    assert point / 3.21 == pytest.approx(direction(25, elevation), abs=0.005)


@pytest.mark.parametrize(
    ("board", "across", "up", "signs"),
    [  # antGeometry0, antGeometry1 and antPhaseRot of TI's profiles
        ("isk", [0, -1, -2, -3, -2, -3, -4, -5, -4, -5, -6, -7], [-1] * 4 + [0] * 4 + [-1] * 4, [1] * 4),
        (
            "ods",
            [0, 0, -1, -1, -2, -2, -3, -3, -2, -2, -3, -3],
            [0, -1, -1, 0, 0, -1, -1, 0, -2, -3, -3, -2],
            [1, -1, -1, 1],
        ),
        (
            "aop",
            [-1, -1, 0, 0, -3, -3, -2, -2, -1, -1, 0, 0],
            [-1, 0, -1, 0, -3, -2, -3, -2, -3, -2, -3, -2],
            [1, -1, 1, -1],
        ),
    ],
)
def test_layouts_agree_with_tis_tables(board, across, up, signs):
    array = replace(BOARDS[f"iwr6843{board}"], spacing_m=None)
    assert not np.ptp(array.positions(CHIRP) - np.column_stack([np.negative(across), up]), axis=0).any()
    assert array.gains(CHIRP) == pytest.approx(signs * 3)


def test_clutter_is_removed_unless_kept():
    frame = frame_of([MOVER, WALL])
    assert Detector(CHIRP, ODS).detect(frame).doppler == pytest.approx([1.37], abs=0.01)
    kept = Detector(CHIRP, ODS, keep_static=True).detect(frame)
    assert kept.points[kept.strength_db.argmax()] == pytest.approx(2 * direction(-10, 5), abs=0.02)


@pytest.mark.parametrize("loops", [16, 64])
def test_the_objects_of_a_crowded_room_do_not_mask_each_other(loops):
    chirp, ranges = replace(CHIRP, loops=loops), np.arange(0.8, 5.5, 0.16)
    frame = frame_of([(distance, 10, 0, 0, 30 + 30 * (k % 2)) for k, distance in enumerate(ranges)], chirp)
    scan = Detector(chirp, ODS, keep_static=True).detect(frame)
    assert np.linalg.norm(scan.points, axis=1) == pytest.approx(ranges, abs=0.01)
    loud = Detector(chirp, ODS, keep_static=True).detect(frame_of([(2.02, 0, 0, 0, 20000)], chirp))
    assert len(loud.points) <= 2


def test_a_very_slow_target_has_no_mirror_image():
    (doppler,) = Detector(CHIRP, ODS).detect(frame_of([(3.0, 0, 0, 0.05, 100)])).doppler
    assert 0 < doppler < 2 * CHIRP.velocity_resolution


@pytest.mark.parametrize("kind", ["os", "ca"])
@pytest.mark.parametrize("receivers", [(0,), (0, 1, 2, 3)])
def test_noise_passes_the_threshold_at_the_stated_rate(kind, receivers):
    chirp = replace(CHIRP, transmitters=(0,), receivers=receivers, loops=128)
    spectra = RangeDoppler(chirp, ODS)
    maps = [total_power(spectra.transform(frame_of([], chirp, seed=k).samples)) for k in range(120)]
    for rate in (1e-2, 1e-3, 1e-4):
        cfar = Cfar(maps[0].shape, chirp.channels, kind, rate)
        assert np.mean([cfar.exceeds(power) for power in maps]) == pytest.approx(rate, rel=0.25)


def test_the_ordered_statistic_sees_past_a_strong_neighbour():
    frame = frame_of([(3.0, 0, 0, 1.0, 1000), (3.0 + 7 * CHIRP.range_resolution_m, 0, 0, 1.0, 30)])
    assert [len(Detector(CHIRP, ODS, cfar=kind).detect(frame).points) for kind in ("ca", "os")] == [1, 2]


@pytest.mark.parametrize("angles", ["capon", "music"])
def test_two_targets_in_one_cell_are_split(angles):
    chirp, array = replace(CHIRP, transmitters=(0, 2)), BOARDS["iwr6843isk"]
    frame = frame_of([(3.0, -6, 0, 1.0, 100), (3.011, 6, 0, 1.05, 100)], chirp, array)
    points = Detector(chirp, array, angles=angles).detect(frame).points
    assert sorted(np.degrees(np.arctan2(points[:, 1], points[:, 0]))) == pytest.approx([-6, 6], abs=1)


@pytest.mark.parametrize("every", [1, 9])
def test_interference_is_blanked(every):
    frame, random = frame_of([(*MOVER[:4], 3), WALL]), np.random.default_rng(1)
    detector = Detector(CHIRP, ODS)
    clean = detector.detect(frame)
    assert detector.blanked == 0
    for chirp in frame.samples.reshape(-1, 4, 128)[::every]:
        start = random.integers(120)
        chirp[:, start : start + 6] += 3000 * np.exp(2j * np.pi * random.random((4, 6)))
    jammed = detector.detect(frame)
    assert detector.blanked and jammed.points == pytest.approx(clean.points, abs=0.05)
    assert jammed.strength_db == pytest.approx(clean.strength_db, abs=2)


def test_lost_chirps_do_not_smear_the_clutter():
    frame, lost = frame_of([(*MOVER[:4], 3), WALL]), np.zeros(CHIRP.shape[:2], bool)
    lost[30:32], frame.samples[30:32] = True, 0
    scan = Detector(CHIRP, ODS).detect(replace(frame, lost=lost))
    assert scan.doppler == pytest.approx([1.37], abs=0.02)


def test_real_sampling_reaches_half_as_far():
    chirp = replace(CHIRP, sampling="real")
    frame = frame_of([(2.5, 25, -12, 1.37, 30)], chirp)
    scan = Detector(chirp, ODS).detect(AdcFrame(0, frame.samples.real))
    assert chirp.max_range_m == CHIRP.max_range_m / 2
    assert scan.points == pytest.approx(2.5 * direction(25, -12)[None], abs=0.03)


@pytest.mark.parametrize("angles", ["fft", "capon", "music"])
def test_every_map_peaks_at_the_target(angles):
    maps = Detector(CHIRP, ODS, angles=angles).maps(frame_of([MOVER]))
    for power, axis, expected, tolerance in (
        (maps.range_doppler, maps.velocities, 1.37, 0.08),
        (maps.range_azimuth, np.degrees(maps.azimuths), 25, 1.5),
        (maps.range_elevation, np.degrees(maps.elevations), -12, 1.5),
    ):
        row, column = np.unravel_index(power.argmax(), power.shape)
        assert abs(maps.ranges[row] - 3.21) < 0.03 and abs(axis[column] - expected) < tolerance


@pytest.mark.parametrize("loops", [1, 3, 5, 16])
@pytest.mark.parametrize("angles", ["fft", "music"])
def test_short_and_silent_frames(loops, angles):
    chirp = replace(CHIRP, loops=loops)
    detector = Detector(chirp, ODS, keep_static=True, angles=angles)
    assert not len(detector.detect(frame_of([], chirp, noise=0)).points)
    scan = detector.detect(frame_of([WALL], chirp))
    assert scan.points[scan.strength_db.argmax()] == pytest.approx(2 * direction(-10, 5), abs=0.03)
    with pytest.raises(InputError, match="shape"):
        detector.detect(frame_of([]))


def test_clusters_follow_the_definition_of_dbscan():
    points = np.random.default_rng(0).uniform(0, 5, (300, 3))
    labels = cluster(PointScan(0, points, np.zeros(300)))
    near = cdist(points, points) <= 0.5
    core = near.sum(axis=1) >= 3
    count, groups = connected_components(near[core][:, core])
    assert count == labels.max() + 1 == len(set(zip(groups, labels[core], strict=True))) > 5
    assert np.array_equal(labels >= 0, near[:, core].any(axis=1))
