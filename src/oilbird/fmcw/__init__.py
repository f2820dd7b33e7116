"""From the raw samples of a time-multiplexed FMCW radar to spectra and points.

detector = Detector(chirp, array)
scan = detector.detect(frame)          # a PointScan
maps = detector.maps(frame)            # range-Doppler, range-azimuth, range-elevation
labels = cluster(scan)
"""

from oilbird.chirp import AdcFrame, AntennaArray, Chirp
from oilbird.fmcw.cfar import Cfar
from oilbird.fmcw.clusters import cluster
from oilbird.fmcw.detector import Detector, Maps
from oilbird.fmcw.spectra import RangeDoppler

__all__ = ["AdcFrame", "AntennaArray", "Cfar", "Chirp", "Detector", "Maps", "RangeDoppler", "cluster"]
