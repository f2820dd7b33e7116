"""A trained model's folder: safetensors weights, and a description of the network and of its sensor."""

import json
from collections.abc import Sequence
from hashlib import sha256
from math import isclose
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from oilbird import __version__
from oilbird.errors import InputError
from oilbird.extras import require
from oilbird.files import replacing, write_text
from oilbird.sensors import Rig, SpinningRadar

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
Sensor = dict[str, str | float]
_TOLERANCES = {"metres_per_bin": 0.02, "period_s": 0.2}  # Oxford's bins are stated as 0.0432 or 0.0438 m


def require_torch() -> None:
    require("learn", "learned models need", "torch", "safetensors")


def sensor_of(rig: Rig) -> Sensor:
    """What a network comes to rely on."""
    radars = list(rig.radars.values())
    if not radars:
        raise InputError("the rig has no radar, and this model is for radar")
    if isinstance(radars[0], SpinningRadar):
        return {
            "kind": "spinning",
            "metres_per_bin": radars[0].metres_per_bin,
            "period_s": radars[0].period_s,
        }
    spatial = any(getattr(radar, "elevation", False) for radar in radars)
    return {"kind": "4D point" if spatial else "planar point", "radars": len(radars)}


def mismatch(expected: Sensor, found: Sensor) -> str | None:
    """The first difference that matters, in words."""
    for key, value in expected.items():
        other = found.get(key)
        if isinstance(value, str) or not isinstance(other, int | float):
            if value != other:
                return f"{key} {other} instead of {value}"
        elif not isclose(value, other, rel_tol=_TOLERANCES.get(key, 0)):
            return f"{key} {other:g} instead of {value:g}"
    return None


class Description(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: str = "oilbird-model"
    format_version: int = FORMAT_VERSION
    written_by: str = __version__
    kind: str
    sensor: Sensor
    network: dict[str, Any]
    """The keywords that build it."""
    sha256: str
    """Of the weights."""

    @property
    def name(self) -> str:
        """Differs between any two models that could answer differently."""
        digest = sha256(f"{self.sha256}{sorted(self.network.items())}".encode()).hexdigest()
        return f"{self.kind}-{self.format_version}-{digest[:12]}"

    @classmethod
    def read(cls, folder: Path, kinds: Sequence[str]) -> Self:
        if not (folder / DESCRIPTION).is_file():
            raise InputError(
                f"{folder} is not a model, as it has no {DESCRIPTION}; `oilbird train` makes one"
            )
        try:
            stated = json.loads((folder / DESCRIPTION).read_text(encoding="utf-8-sig"))
            if stated["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder} has model format {stated['format_version']}, and this Oilbird reads up to "
                    f"{FORMAT_VERSION}; upgrade Oilbird"
                )
            description = cls.model_validate(stated)
        except (ValueError, LookupError, TypeError) as error:
            raise _damaged(
                folder, "invalid description" if isinstance(error, ValidationError) else error
            ) from error
        if description.kind not in kinds:
            raise InputError(f"{folder} is a {description.kind} model; this job takes {' or '.join(kinds)}")
        return description

    def check(self, folder: Path, sensor: Sensor) -> None:
        if difference := mismatch(self.sensor, sensor):
            raise InputError(
                f"{folder} was trained for another sensor: this one has {difference}; "
                f"run `oilbird train {self.kind}` on recordings from this one"
            )


def save_model(folder: Path, kind: str, sensor: Sensor, network: Any) -> Description:
    """`network` is a torch module whose `config` holds the keywords that build it."""
    from safetensors.torch import save

    weights = save({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()})
    with replacing(folder / WEIGHTS) as draft:
        draft.write_bytes(weights)
    description = Description(
        kind=kind, sensor=sensor, network=network.config, sha256=sha256(weights).hexdigest()
    )
    write_text(folder / DESCRIPTION, description.model_dump_json(indent=2) + "\n")
    return description


def load_network(folder: Path, description: Description, network_class: Any) -> Any:
    from safetensors.torch import load

    try:
        weights = (folder / WEIGHTS).read_bytes()
        if sha256(weights).hexdigest() != description.sha256:
            raise _damaged(folder, f"{WEIGHTS} is not the file that was saved")
        network = network_class(**description.network)
        network.load_state_dict(load(weights))
    except OSError as error:
        raise _damaged(folder, error.strerror) from error
    except (TypeError, ValueError, RuntimeError) as error:
        raise _damaged(folder, "its weights do not fit its description") from error
    return network.eval().requires_grad_(False)


def _damaged(folder: Path, cause: object) -> InputError:
    return InputError(f"the model {folder} is damaged ({cause}); restore it or train it again")
