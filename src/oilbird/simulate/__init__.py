"""Simulated drives with exact truth. Nothing here is shared with the estimators' measurement models.

from oilbird.simulate import Conditions, Raster, Town, raster_drive, town_drive

drive = town_drive(Town(seed=0), seed=0)        # 1 km, with a loop
for measurement in drive:                       # ImuSample and PolarScan, in time order
    ...
drive.rig, drive.reference(), len(drive)

town_drive(Town(seed=0), seed=1, route="reverse", lane="outer", conditions=Conditions(weather=0.8))
town_drive(route="straight", start_speed=25.0)
raster_drive(Raster(occupied, 0.25, origin=(x, y, yaw)), rows_of_x_y_yaw)
point_drive("4d", length_m=4600)                # or "car"; ImuSample and PointScan
"""

from oilbird.simulate.bag import write_bag
from oilbird.simulate.boreas import TRIANGULAR_RADAR, write_boreas
from oilbird.simulate.car import PointDrive, point_drive
from oilbird.simulate.drive import Conditions, Drive, raster_drive, town_drive
from oilbird.simulate.imu import ImuModel
from oilbird.simulate.point_radar import PointRadarModel
from oilbird.simulate.raster import Raster
from oilbird.simulate.spinning import RadarModel
from oilbird.simulate.town import Town

__all__ = [
    "TRIANGULAR_RADAR",
    "Conditions",
    "Drive",
    "ImuModel",
    "PointDrive",
    "PointRadarModel",
    "RadarModel",
    "Raster",
    "Town",
    "point_drive",
    "raster_drive",
    "town_drive",
    "write_bag",
    "write_boreas",
]
