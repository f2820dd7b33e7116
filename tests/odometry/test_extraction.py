import numpy as np
import pytest

from oilbird import PolarScan, SpinningRadar
from oilbird.geometry import se2
from oilbird.odometry.spinning.extraction import Extractor
from oilbird.odometry.spinning.lost_beams import LostBeamFinder
from oilbird.odometry.spinning.settings import SpinningSettings

STEP = 2 * np.pi / 400


def pole(azimuths, bin_m, range_m, azimuth):
    ranges = np.arange(int(60 / bin_m)) * bin_m
    spread = ((ranges - range_m) / 0.3) ** 2 + (se2.wrap(azimuths - azimuth)[:, None] / 0.02) ** 2
    noise = np.random.default_rng(0).normal(20, 1, spread.shape)
    return (noise + 100 * np.exp(-spread / 2)).astype(np.uint8)


@pytest.mark.parametrize("bin_m", [0.0438, 0.1736])
@pytest.mark.parametrize("spin", [1, -1])
@pytest.mark.parametrize("wobble", [0, 0.1])
def test_a_pole_is_found_between_bins_and_beams_at_its_own_time(bin_m, spin, wobble):
    even = spin * STEP * np.arange(400)
    azimuths = se2.wrap(even + wobble * np.sin(even))  # an unevenly spaced encoder
    scan = PolarScan(0, pole(azimuths, bin_m, 31.27, 1.0), azimuths, period_s=0.25)
    returns = Extractor(SpinningRadar(bin_m), SpinningSettings())(scan)
    strong = returns.weights == 1
    assert returns.ranges[strong].mean() == pytest.approx(31.27, abs=0.02)
    assert se2.wrap(returns.azimuths[strong]).mean() == pytest.approx(1.0, abs=0.002)
    assert returns.times[strong].mean() == pytest.approx(spin * (1 / (2 * np.pi) - 0.5) * 0.25, abs=0.001)


def test_lost_beams_are_found_even_when_the_first_scan_has_some():
    rng, finder = np.random.default_rng(0), LostBeamFinder(0.17)
    leakage = rng.normal(60, 12, (400, 30))

    def indices(lost):
        places = np.append(np.delete(np.arange(400), lost), [399] * len(lost)).astype(int)
        return finder.true_indices((leakage[places] + rng.normal(0, 5, (400, 30))).astype(np.uint8))

    indices([120])
    assert (indices([]) == np.arange(400)).all()
    assert (indices([50, 51, 300])[:397] == np.delete(np.arange(400), [50, 51, 300])).all()


def test_plain_noise_loses_no_beams():
    rng, finder = np.random.default_rng(0), LostBeamFinder(0.17)
    for _ in range(30):
        assert finder.true_indices(rng.integers(0, 60, (400, 30), dtype=np.uint8))[-1] == 399
