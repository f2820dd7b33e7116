"""Load trained models into the pipelines that they improve. Torch is imported only when one is given."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.geometry import Array
from oilbird.models.saved import DESCRIPTION, Description, load_network, require_torch, sensor_of
from oilbird.odometry.doppler.model import class_of
from oilbird.odometry.planar.registrar import PlanarRegistrar
from oilbird.odometry.spinning.front_end import SpinningFrontEnd
from oilbird.places.descriptors import RadarView
from oilbird.places.spectrum import SpectrumDescriber
from oilbird.protocols import FrontEnd, PlaceDescriber, Registrar
from oilbird.sensors import PointRadar, Rig, SpinningRadar
from oilbird.slam.front_ends import front_end_for
from oilbird.slam.settings import Settings
from oilbird.weighing import PointWeigher
from oilbird.workflows.models_labels import CLASSES, LabelWeigher

if TYPE_CHECKING:
    from oilbird.models.places import LearnedDescriber
    from oilbird.odometry.doppler.front_end import DopplerFrontEnd

NETWORKS = {
    "mask": "MaskNet",
    "keypoints": "KeypointNet",
    "places": "PlaceNet",
    "flow": "FlowNet",
    "occupancy": "OccupancyNet",
}
"""Each is in the module of `oilbird.models` that is named after its kind."""
FRONT_END_MODELS = ("mask", "keypoints", "places", "flow")
OTHER_JOBS_MODELS = ("imagine",)


def with_models(rig: Rig, settings: Settings, folder: StrPath | None) -> Rig | FrontEnd:
    """What `Slam` and `Localizer` take. `folder` is a model or a folder of labels, or holds several."""
    if folder is None or (rig.camera and not holds_models(folder)):  # a camera's are its features' weights
        return rig
    models = Models(folder, rig)
    if rig.camera:
        raise InputError(
            f"{folder} is for a radar alone, so leave out the camera: camera = false in --config"
        )
    rig = rig if settings.imu else replace(rig, imu=None)
    weigher = models.weigher(rig)
    front = SpinningFrontEnd(rig, settings.spinning, weigher) if weigher else front_end_for(rig, settings)
    front.describer, front.registrar = models.describer(front.describer), models.registrar(front.registrar)
    if "flow" in models:  # so the radars give points, or it would have been refused
        models.advise(cast("DopplerFrontEnd", front), rig)
    return front


def require_front_end_model(folder: StrPath | None) -> None:
    """For a job that has no other use for a model."""
    if folder is not None and holds_models(folder):
        models = Models(folder)
        if not any(kind in models for kind in FRONT_END_MODELS):
            raise InputError(
                f"{folder} holds no model that this job uses; give a {', '.join(FRONT_END_MODELS[:-1])} or "
                f"{FRONT_END_MODELS[-1]} model, or drop --model"
            )


def radar_descriptor(folder: StrPath | None) -> RadarView:
    """What `places` describes and verifies a spinning radar's views with."""
    if folder is None:
        return RadarView(SpectrumDescriber(), PlanarRegistrar())
    models = Models(folder)
    if "places" not in models and "keypoints" not in models:
        raise InputError(f"{folder} holds neither a places nor a keypoints model; give one, or drop --model")
    return RadarView(models.describer(SpectrumDescriber()), models.registrar(PlanarRegistrar()))


def lidar_descriptors(folder: StrPath, map: StrPath, positions: Array) -> Array:
    """One row for each x and y in a lidar map, to compare with the same model's descriptors of radar."""
    models = Models(folder)
    describer = models.learned_describer()
    if describer is None or not describer.knows_lidar:
        raise InputError(f"{folder} has not learned lidar; make one with `oilbird train places --lidar MAP`")
    from oilbird.formats.prior_maps import read_plan
    from oilbird.slam.foreign.structure import Structure
    from oilbird.training.places import lidar_view

    structure = Structure(read_plan(map).points)
    views = (lidar_view(structure, np.array([x, y, 0.0])) for x, y in positions)
    return np.array([describer.assess(view, lidar=True)[0] for view in views])


def holds_models(folder: StrPath) -> bool:
    return bool(_model_folders(Path(folder)))


class Models:
    """At most one of each kind. With a rig, those of another sensor are refused."""

    def __init__(self, folder: StrPath, rig: Rig | None = None) -> None:
        self._found: dict[str, tuple[Path, Description | None]] = {}
        for path in _model_folders(Path(folder)) or [Path(folder)]:
            kinds = [*NETWORKS] if path == Path(folder) else [*NETWORKS, *OTHER_JOBS_MODELS]
            description = None if (path / CLASSES).is_file() else Description.read(path, kinds)
            if description and description.kind in OTHER_JOBS_MODELS:
                continue
            if description and rig:
                description.check(path, sensor_of(rig))
            kind = description.kind if description else "mask"
            if kind in self._found:
                raise InputError(f"{self._found[kind][0]} and {path} are both {kind} models; give only one")
            self._found[kind] = path, description

    def __contains__(self, kind: str) -> bool:
        return kind in self._found

    def weigher(self, rig: Rig) -> PointWeigher | None:
        if "mask" not in self:
            return None
        (path, description), radars = self._found["mask"], list(rig.radars.values())
        if len(radars) != 1 or not isinstance(radars[0], SpinningRadar):
            raise InputError(f"{path} weights a spinning radar's returns, and there is none; drop --model")
        if description is None:
            return LabelWeigher(path, radars[0].period_s)
        network, _ = self.load("mask")
        from oilbird.models.mask import MaskWeigher

        return MaskWeigher(network, radars[0].metres_per_bin)

    def advise(self, front: "DopplerFrontEnd", rig: Rig) -> None:
        network, _ = self.load("flow")
        if network.scale != class_of(*(r for r in rig.radars.values() if isinstance(r, PointRadar))).scale:
            raise InputError(
                f"{self._found['flow'][0]} was trained for a radar of another range; "
                "run `oilbird train flow` on recordings from this one"
            )
        from oilbird.models.flow_inference import FlowEstimator

        front.take_advice(lambda: FlowEstimator(network))

    def describer(self, default: PlaceDescriber) -> PlaceDescriber:
        return self.learned_describer() or default

    def learned_describer(self) -> "LearnedDescriber | None":
        if "places" not in self:
            return None
        network, name = self.load("places")
        from oilbird.models.places import LearnedDescriber

        return LearnedDescriber(network, name)

    def registrar(self, default: Registrar) -> Registrar:
        if "keypoints" not in self:
            return default
        network, _ = self.load("keypoints")
        from oilbird.models.keypoints import KeypointRegistrar

        return KeypointRegistrar(network, default)

    def load(self, kind: str) -> tuple[Any, str]:
        """The network, and the name that tells it from any other."""
        require_torch()
        import torch

        torch.set_num_threads(1)  # networks this small gain nothing from more
        path, description = self._found[kind]
        assert description
        network_class = getattr(import_module(f"oilbird.models.{kind}"), NETWORKS[kind])
        return load_network(path, description, network_class), description.name


def _model_folders(folder: Path) -> list[Path]:
    def is_model(path: Path) -> bool:
        return (path / DESCRIPTION).is_file() or (path / CLASSES).is_file()

    return [folder] if is_model(folder) else sorted(filter(is_model, folder.glob("[!.]*/")))
