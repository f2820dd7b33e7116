"""Choose the front end for a rig, or the registration for a saved map."""

from dataclasses import replace

from oilbird.errors import InputError
from oilbird.protocols import Drift, FrontEnd, PlaceDescriber, Registrar
from oilbird.sensors import PointRadar, Rig, SpinningRadar
from oilbird.slam.map import Map
from oilbird.slam.settings import Settings


def front_end_for(rig: Rig, settings: Settings) -> FrontEnd:
    rig = rig if settings.imu else replace(rig, imu=None)
    if not rig.camera:
        return _radar_front_end(rig, settings)

    from oilbird.models.features import open_features
    from oilbird.odometry.fused.front_end import FusedFrontEnd
    from oilbird.odometry.visual.front_end import VisualFrontEnd

    visual = VisualFrontEnd(
        rig.camera, open_features(settings.features or "orb", settings.model), settings.visual
    )
    return FusedFrontEnd(_radar_front_end(rig, settings), visual, rig) if rig.radars else visual


def settings_for(map_: Map, settings: Settings) -> Settings:
    """A camera's map says which features it was made with."""
    if map_.kind != "camera" or settings.features:
        return settings
    features = map_.descriptor.partition("-")[2]
    if features.startswith("onnx-"):
        raise InputError("the map was made with an ONNX extractor; name that file as features in --config")
    return settings.model_copy(update={"features": features})


def _radar_front_end(rig: Rig, settings: Settings) -> FrontEnd:
    point_radars = {name: radar for name, radar in rig.radars.items() if isinstance(radar, PointRadar)}
    if point_radars and len(point_radars) == len(rig.radars):
        from oilbird.odometry.doppler.front_end import DopplerFrontEnd

        return DopplerFrontEnd(point_radars, rig.imu, settings.doppler)
    if len(rig.radars) != 1:
        raise InputError(
            f"the rig must have one spinning radar, or only point radars; it has {len(rig.radars)} radars"
        )

    from oilbird.odometry.spinning.front_end import SpinningFrontEnd

    return SpinningFrontEnd(rig, settings.spinning)


def recogniser_for(map_: Map) -> tuple[PlaceDescriber, Registrar, Drift]:
    if map_.kind == "camera":
        from oilbird.models.features import open_features
        from oilbird.odometry.visual.recognition import DRIFT, LandmarkRegistrar, VladDescriber

        extractor = open_features(settings_for(map_, Settings()).features or "orb")
        return VladDescriber(extractor), LandmarkRegistrar(), DRIFT
    spatial = map_.group == "SE3"
    for radar in (SpinningRadar(1.0), PointRadar(100.0, spatial), PointRadar(10.0, spatial)):
        front = front_end_for(Rig({"any": radar}), Settings())
        if (map_.kind, map_.descriptor) == (front.kind, front.describer.name):
            return front.describer, front.registrar, front.drift
    raise InputError(f"this Oilbird does not know {map_.kind} maps with the descriptor {map_.descriptor}")
