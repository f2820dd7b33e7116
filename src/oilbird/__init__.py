"""Localization that works when cameras go blind."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oilbird.kernel_cache import provide_kernel_cache

__version__ = "0.1.0"

provide_kernel_cache()

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "run": "workflows.run",
    "localize": "workflows.localize",
    "load_map": "workflows.localize",
    "merge": "workflows.merge",
    "batch": "workflows.batch",
    "imagine": "workflows.imagine",
    "train": "workflows.train",
    "evaluate": "workflows.evaluate",
    "detect": "workflows.detect",
    "recognise_places": "workflows.places",
    "Config": "workflows.config",
    "Slam": "slam.system",
    "Localizer": "slam.localizer",
    "Map": "slam.map",
    "Settings": "slam.settings",
    "open": "workflows.opening",
    "Estimate": "estimate",
    "Status": "estimate",
    "Trajectory": "geometry",
    "OilbirdError": "errors",
    **dict.fromkeys(
        ["Imu", "ImuSample", "PointRadar", "PointScan", "PolarScan", "Rig", "SpinningRadar"], "sensors"
    ),
}
_PACKAGES = ("drone", "fmcw", "metrics", "places", "simulate")

if TYPE_CHECKING:
    from oilbird.errors import OilbirdError as OilbirdError
    from oilbird.estimate import Estimate as Estimate
    from oilbird.estimate import Status as Status
    from oilbird.geometry import Trajectory as Trajectory
    from oilbird.sensors import Imu as Imu
    from oilbird.sensors import ImuSample as ImuSample
    from oilbird.sensors import PointRadar as PointRadar
    from oilbird.sensors import PointScan as PointScan
    from oilbird.sensors import PolarScan as PolarScan
    from oilbird.sensors import Rig as Rig
    from oilbird.sensors import SpinningRadar as SpinningRadar
    from oilbird.slam.localizer import Localizer as Localizer
    from oilbird.slam.map import Map as Map
    from oilbird.slam.settings import Settings as Settings
    from oilbird.slam.system import Slam as Slam
    from oilbird.workflows.batch import batch as batch
    from oilbird.workflows.config import Config as Config
    from oilbird.workflows.detect import detect as detect
    from oilbird.workflows.evaluate import evaluate as evaluate
    from oilbird.workflows.imagine import imagine as imagine
    from oilbird.workflows.localize import load_map as load_map
    from oilbird.workflows.localize import localize as localize
    from oilbird.workflows.merge import merge as merge
    from oilbird.workflows.opening import open_recording as open  # noqa: F401
    from oilbird.workflows.places import recognise_places as recognise_places
    from oilbird.workflows.run import run as run
    from oilbird.workflows.train import train as train


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"oilbird.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'oilbird' has no attribute {name!r}")
    return getattr(import_module(f"oilbird.{_HOMES[name]}"), "open_recording" if name == "open" else name)


def __dir__() -> list[str]:
    return ["__version__", *_HOMES, *_PACKAGES]
