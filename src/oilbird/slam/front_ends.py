"""Choose the front end for a rig, or the registration for a saved map."""

from dataclasses import replace

from oilbird.errors import InputError
from oilbird.protocols import Drift, FrontEnd, PlaceDescriber, Registrar
from oilbird.sensors import Rig, SpinningRadar
from oilbird.slam.map import Map
from oilbird.slam.settings import Settings


def front_end_for(rig: Rig, settings: Settings) -> FrontEnd:
    from oilbird.odometry.spinning.front_end import SpinningFrontEnd

    if len(rig.radars) != 1:
        raise InputError(f"the rig must have one spinning radar, not {len(rig.radars)}")
    return SpinningFrontEnd(rig if settings.imu else replace(rig, imu=None), settings.spinning)


def recogniser_for(map_: Map) -> tuple[PlaceDescriber, Registrar, Drift]:
    front = front_end_for(Rig({"any": SpinningRadar(metres_per_bin=1.0)}), Settings())
    if (map_.kind, map_.descriptor) != (front.kind, front.describer.name):
        raise InputError(f"this Oilbird does not know {map_.kind} maps with the descriptor {map_.descriptor}")
    return front.describer, front.registrar, front.drift
