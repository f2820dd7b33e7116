"""How each kind of model gets from its inputs to a task.

A module here is named after its model. It has `Options`, and `material(sources, config, options)`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats import Recording
from oilbird.models.saved import Sensor

if TYPE_CHECKING:
    from oilbird.training.task import Task

Source = StrPath | Recording
Prepared = tuple["Task", dict[str, Any]]
"""With what the summary says of the data: `notes`, and for `trained_on` and `held_out` the count of `scans`
and, for a drive, `distance_m`."""


class CommonOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    steps: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**32)

    @classmethod
    def taken_from(cls, settings: dict[str, Any]) -> Self:
        """Removes its own keys from `settings`. A value of None was not given."""
        flags = {name: settings.pop(name, None) for name in cls.model_fields}
        try:
            return cls.model_validate({name: value for name, value in flags.items() if value is not None})
        except ValidationError as error:
            raise InputError("; ".join(f"--{e['loc'][0]}: {e['msg']}" for e in error.errors())) from None


@dataclass(frozen=True)
class Material:
    """What a model is to learn from: opened and checked, but not yet read."""

    paths: list[Path]
    sensor: Sensor
    fingerprint: bytes
    """Differs for other data, so that a checkpoint is not resumed on it."""
    prepare: Callable[[bool], Prepared]
    """Reads the data, with a progress bar if asked."""


def trainable(model: str) -> ModuleType:
    known = [found.name for found in iter_modules(__path__) if not found.name.startswith("_")]
    if model not in known:
        raise InputError(f"there is no model '{model}'; choose {', '.join(known)}")
    return import_module(f"{__name__}.{model}")
