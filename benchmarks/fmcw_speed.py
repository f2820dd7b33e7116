"""CPU time from the walkers' int16 samples to points, beside OpenRadar and xwr where they are importable."""

import common  # isort: skip

from contextlib import suppress
from time import process_time

import numpy as np

from oilbird.fmcw import Detector, cluster
from oilbird.formats.ti import BOARDS, read_capture

WALKERS = common.DATA / "walkers"
RAW = np.fromfile(WALKERS / "adc_data.bin", "<i2").reshape(10, 128, 2, 4, 256)


def oilbird(**settings):
    """Unlike the peers' figures, this one includes reading the file."""
    capture = read_capture(WALKERS, WALKERS / "profile.cfg")
    detector = Detector(capture.chirp, BOARDS["awr1843boost"], **settings)
    return lambda k: cluster(detector.detect(capture.frame(k)))


def xwr_spectrum():
    """Its NumPy back end ends at the spectrum, and has no detector."""
    from xwr.rsp.numpy import AWR1642Boost

    transform = AWR1642Boost(window=True, sample_swap=True)
    return lambda k: transform(RAW[k : k + 1])


def xwr_points():
    import jax
    from xwr.rsp.jax import CFARCASO, AWR1642Boost, PointCloud

    transform = AWR1642Boost(window=True, size={"azimuth": 64}, sample_swap=True)
    cfar, cloud = CFARCASO(), PointCloud(0.0488, 0.0802, angle_size=(1, 64), angle_fov=(100.0, 80.0))

    @jax.jit
    def chain(raw):
        cube = transform.doppler_range(iq_from_iiqq(raw, sample_swap=True))
        return cloud(abs(transform.elevation_azimuth(cube))[0], cfar(abs(cube)[0])[0])

    from xwr.rsp import iq_from_iiqq

    return lambda k: jax.block_until_ready(chain(RAW[k : k + 1]))


def open_radar():
    """With a NumPy FFT for the angles, as its own angle code fails on current NumPy."""
    from mmwave import dsp
    from mmwave.dataloader import DCA1000
    from mmwave.dsp.utils import Window

    def chain(k):
        cube = dsp.range_processing(DCA1000.organize(RAW[k].ravel(), 256, 4, 128), Window.HANNING)
        power, channels = dsp.doppler_processing(cube, 2, True, window_type_2d=Window.HANNING)
        thresholds = [np.apply_along_axis(dsp.ca_, axis, power, l_bound=8) for axis in (0, 1)]
        rows, columns = np.nonzero((power > thresholds[0][0]) & (power > thresholds[1][:, 0]))
        return abs(np.fft.fft(channels[rows, :, columns], 64)).argmax(axis=1)

    return chain


def main():
    chains = {f"Oilbird, {angles}": oilbird(angles=angles) for angles in ("fft", "capon", "music")}
    for peer in (xwr_spectrum, xwr_points, open_radar):
        with suppress(ImportError):
            chains[peer.__name__] = peer()
    times = {name: [] for name in chains}
    for _ in range(15):
        for name, chain in chains.items():
            start = process_time()
            for k in range(len(RAW)):
                chain(k)
            times[name].append(1e3 * (process_time() - start) / len(RAW))
    for name, values in times.items():
        print(f"{name:16} {np.median(values):6.2f} ms a frame")


if __name__ == "__main__":
    main()
