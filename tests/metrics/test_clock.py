import numpy as np
import pytest
from metrics.drives import as_gps, integrate, later, moved, rows, straight, town
from pytest import approx

from oilbird.formats import open_recording
from oilbird.formats.trajectories import read_trajectory
from oilbird.metrics import estimate_clock_offset, evaluate


@pytest.mark.parametrize("offset_s", [-4.9, -0.37, 1.7, 4.9])
def test_finds_the_offset_despite_parking_drift_and_gps_noise(offset_s):
    estimate = moved(town(1200, parked_s=150, stretch=1.03, gyro_bias=0.002), (0, 0, 1))
    reference = later(as_gps(town(1200, parked_s=150), sigma_m=0.5), offset_s)
    assert evaluate(estimate, reference, clock_offset="auto").clock_offset_s == approx(offset_s, abs=0.05)


def test_turns_show_the_offset_at_a_steady_speed():
    drive = integrate(np.full(600, 8.0), 0.4 * np.sin(np.arange(600) / 25) ** 5)
    assert estimate_clock_offset(drive, later(drive, 0.6)).offset_s == approx(0.6, abs=0.005)


def test_drift_buys_no_offset():
    estimate, reference = town(stretch=1.03, gyro_bias=0.003), as_gps(town(), sigma_m=0.3)
    result = evaluate(estimate, reference, clock_offset="auto")
    flattered = min(evaluate(estimate, reference, clock_offset=s).ate_m for s in (-1, -0.5, 0.5, 1))
    assert flattered < result.ate_m
    assert result.clock_offset_s == 0 and result.clock_offset_sigma_s < 0.1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("estimate", "reference"),
    [
        (straight(), later(straight(), 1)),
        (straight(speed=0), straight(speed=0)),
        (rows(town(), slice(100, 120)), later(town(), 1)),
        (town(), later(town(), 8)),
    ],
    ids=["steady", "parked", "short", "beyond the search"],
)
def test_says_when_the_motion_cannot_show_it(estimate, reference, seed):
    result = evaluate(estimate, as_gps(reference, sigma_m=0.3 * seed, seed=seed), clock_offset="auto")
    assert (result.clock_offset_s, result.clock_offset_sigma_s) == (0, None)
    assert any("shows no clock offset" in note for note in result.notes)


def test_finds_the_lead_of_radiates_gps_clock(data):
    estimate = read_trajectory(data / "references/radiate_1549_by_cfear3.tum")
    found = estimate_clock_offset(estimate, open_recording(data / "radiate_1549").reference())
    assert found.offset_s == approx(1.75, abs=0.1)
