"""CPU time per simulated scan, on one thread: `OMP_NUM_THREADS=1 python benchmarks/simulator.py`."""

from itertools import islice
from pathlib import Path
from time import process_time

import cv2
import numpy as np

from oilbird.sensors import PolarScan
from oilbird.simulate import TRIANGULAR_RADAR, Conditions, Raster, Town, raster_drive, town_drive

OXFORD_MAP = Path(__file__).resolve().parents[2] / "shared" / "data" / "oxford_map"
SCANS = 400


def oxford_drive(route=1, **options):
    occupied = cv2.imread(str(OXFORD_MAP / "oxford_laser_map.png"), cv2.IMREAD_GRAYSCALE)
    raster = Raster(occupied, 0.25, origin=(-500.0, 799.75, -np.pi / 2))
    return raster_drive(raster, np.loadtxt(OXFORD_MAP / f"pose_xy_{route:02d}.txt"), **options)


def milliseconds_per_scan(drive):
    """With the gyro's samples and the making of the world, and without compiling."""
    next(drive.scans())
    start = process_time()
    scans = sum(1 for _ in islice((each for each in drive if isinstance(each, PolarScan)), SCANS))
    return 1e3 * (process_time() - start) / scans


def main():
    cv2.setNumThreads(1)
    drives = {
        "town": town_drive(),
        "town, heavy snow, triangular chirp": town_drive(conditions=Conditions(1.0, radar=TRIANGULAR_RADAR)),
        "tunnel at 25 m/s": town_drive(Town(tunnel_m=2000), route="straight", start_speed=25, length_m=2500),
    }
    if OXFORD_MAP.is_dir():
        drives["Oxford raster"] = oxford_drive()
    for name, drive in drives.items():
        print(f"{name:36}{milliseconds_per_scan(drive):5.1f} ms a scan")


if __name__ == "__main__":
    main()
