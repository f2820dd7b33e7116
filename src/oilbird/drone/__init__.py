"""A drone's position from a fixed radar, calibrated once against a depth camera.

After Paredes, Hansard, Rajab, Álvarez and Aguilera, "Drone Positioning From Combined mmWave Radar and Depth
Camera Data", IPIN 2021. Positions are in the camera's frame, with x forward, y left and z up.

radar, tracker = DroneRadar(chirp, array), Tracker(calibration)
fix = tracker.add(radar.observe(frame))         # None while there is no target
"""

from oilbird.drone.calibration import Calibration, calibrate
from oilbird.drone.depth import DepthDetector
from oilbird.drone.mapping import Mapping
from oilbird.drone.radar import DroneRadar, Observation
from oilbird.drone.tracker import Fix, Tracker, smooth

__all__ = [
    "Calibration",
    "DepthDetector",
    "DroneRadar",
    "Fix",
    "Mapping",
    "Observation",
    "Tracker",
    "calibrate",
    "smooth",
]
