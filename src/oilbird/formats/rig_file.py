"""The rig file: TOML that says what a recording does not. docs/formats.md lists its keys."""

import tomllib
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats.polar_image import (
    LONGEST_PERIOD_S,
    SHORTEST_PERIOD_S,
    BeamAxis,
    HeaderFlag,
    SweepInstant,
)
from oilbird.geometry import Array
from oilbird.sensors import LOOKING_FORWARD, Camera, Imu, PointRadar, Rig, SpinningRadar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Values = TypeVar("Values", bound="DataclassInstance")
Triple = Annotated[list[float], Field(min_length=3, max_length=3)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


_Word = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class SensorTable(_Table):
    topic: str | None = Field(default=None, description="its name in the recording")
    position: Triple | None = Field(
        default=None, description="metres, in the body frame: x forward, y left, z up"
    )
    roll_pitch_yaw_deg: Triple | None = Field(default=None, description="or quaternion_xyzw")
    quaternion_xyzw: list[float] | None = Field(default=None, min_length=4, max_length=4)

    @model_validator(mode="after")
    def _has_one_rotation(self) -> Self:
        if self.quaternion_xyzw and self.roll_pitch_yaw_deg:
            raise ValueError("give roll_pitch_yaw_deg or quaternion_xyzw, not both")
        if self.quaternion_xyzw and abs(np.linalg.norm(self.quaternion_xyzw) - 1) > 0.01:
            raise ValueError("quaternion_xyzw must have length 1")
        return self

    @property
    def states_mount(self) -> bool:
        return bool(self.position or self.roll_pitch_yaw_deg or self.quaternion_xyzw)

    def override(self, values: Values) -> Values:
        """A copy of a sensor or layout, changed where this table states something."""
        names = {field.name for field in fields(values)}
        changes = self.model_dump(include=names, exclude_none=True)
        if isinstance(values, SpinningRadar | PointRadar | Imu):
            changes["T_body_sensor"] = self._mount(values.T_body_sensor)
        if isinstance(values, Camera):
            changes["T_body_sensor"] = self._mount(values.T_body_sensor @ LOOKING_FORWARD.T) @ LOOKING_FORWARD
        return replace(values, **changes)

    def _mount(self, default: Array) -> Array:
        T_body_sensor = default.copy()
        if self.position:
            T_body_sensor[:3, 3] = self.position
        if self.roll_pitch_yaw_deg or self.quaternion_xyzw:
            from scipy.spatial.transform import Rotation

            T_body_sensor[:3, :3] = (
                Rotation.from_quat(self.quaternion_xyzw)
                if self.quaternion_xyzw
                else Rotation.from_euler("xyz", self.roll_pitch_yaw_deg, degrees=True)
            ).as_matrix()
        return T_body_sensor


class RadarTable(SensorTable):
    metres_per_bin: float | None = Field(default=None, gt=0, description="from the sensor's data sheet")
    range_offset_m: float | None = Field(default=None, description="added to every range")
    doppler_beta_s: float | None = Field(
        default=None, description="range shift per m/s; estimated if left out"
    )
    encoder_error_rad: list[float] | None = Field(
        default=None, min_length=4, max_length=4, description="weights of cos a, sin a, cos 2a, sin 2a"
    )
    period_s: float | None = Field(
        default=None, gt=SHORTEST_PERIOD_S, lt=LONGEST_PERIOD_S, description="one turn of the antenna"
    )
    beams: Annotated[BeamAxis, _Word] | None = Field(
        default=None, description='the image\'s "rows" or "columns"'
    )
    clockwise: bool | None = Field(default=None, description="the spin, seen from above")
    first_beam_deg: float | None = Field(
        default=None, description="of beam 0 or count 0, to the left of forward"
    )
    header: bool | None = Field(
        default=None, description="each beam starts with a time, an encoder count and a flag"
    )
    header_flag: Annotated[HeaderFlag, _Word] | None = Field(
        default=None, description='"unused", "valid" or "chirp"'
    )
    encoder_counts: int | None = Field(default=None, gt=0, description="in one turn")
    stamped_at: Annotated[SweepInstant, _Word] | None = Field(
        default=None, description='the sweep\'s "start", "middle" or "end"'
    )
    full_scale: int | None = Field(default=None, gt=0, description="the strongest value in a 16-bit image")

    max_range_m: float | None = Field(default=None, gt=0, description="about how far it sees")
    elevation: bool | None = Field(default=None, description="whether it measures height")
    range_sigma_m: float | None = Field(default=None, gt=0, description="of one detection")
    azimuth_sigma_deg: float | None = Field(default=None, gt=0, description="of one detection")
    elevation_sigma_deg: float | None = Field(default=None, gt=0, description="of one detection")
    doppler_sigma_mps: float | None = Field(default=None, gt=0, description="of one detection")
    doppler_field: str | None = Field(default=None, description="the field with the radial speed, in m/s")
    strength_field: str | None = Field(default=None, description="the field with RCS or SNR, in dB")
    reversed_doppler: bool | None = Field(default=None, description="true if approaching is positive")


class ImuTable(SensorTable):
    gyro_noise_density: float | None = Field(default=None, gt=0, description="rad/s/sqrt(Hz)")
    gyro_bias_walk: float | None = Field(default=None, gt=0, description="rad/s/sqrt(s)")


class CameraTable(SensorTable):
    """Its rotation is that of a frame with x along the lens and z up the image, so zeros look forward."""

    images: str | None = Field(default=None, description="a folder or a video, from the recording's folder")
    calibration: str | None = Field(default=None, description="a camera_info YAML file, from the same folder")
    width: int | None = Field(default=None, gt=0, description="of the images that were calibrated")
    height: int | None = Field(default=None, gt=0, description="likewise")
    fx: float | None = Field(default=None, gt=0, description="focal length, in pixels")
    fy: float | None = Field(default=None, gt=0, description="the same as fx if left out")
    cx: float | None = Field(default=None, description="principal point; the middle if left out")
    cy: float | None = Field(default=None, description="likewise")
    model: Annotated[Literal["pinhole", "fisheye"], _Word] | None = Field(
        default=None, description='"pinhole" or "fisheye"'
    )
    distortion: list[float] | None = Field(
        default=None, max_length=8, description="k1, k2, p1, p2, k3, ...; k1 to k4 for a fisheye"
    )
    rate_hz: float | None = Field(default=None, gt=0, description="for frames that have no times")
    standby: bool | None = Field(default=None, description="act only where the radar cannot track")


class RigFile(_Table):
    radar: dict[str, RadarTable] = {}
    camera: dict[str, CameraTable] = Field(default={}, max_length=1)
    imu: ImuTable = ImuTable()


def stated_rig(rig: StrPath | Rig | None, notes: list[str], folder: Path) -> RigFile:
    """The file asked for, or else the folder's own rig.toml, if there is one."""
    if rig is None or isinstance(rig, Rig):
        rig = folder / "rig.toml"
        if not rig.is_file():
            return RigFile()
    notes.append(f"The rig file is {rig}.")
    return read_rig_file(Path(rig))


def read_rig_file(path: Path) -> RigFile:
    try:
        return RigFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"the rig file {path} cannot be read: {error.strerror}") from error
    except ValidationError as error:
        problems = "; ".join(dict.fromkeys(map(_problem, error.errors())))
        raise InputError(f"{path}: {problems}. `oilbird info` prints a rig file to start from") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error


def _problem(detail: Any) -> str:
    key = ".".join(map(str, detail["loc"]))
    if detail["type"] == "extra_forbidden":
        return f"unknown key {key}"
    if detail["type"] == "model_type" and key.startswith("radar."):
        return "a radar's keys belong under a name, such as [radar.front]"
    if detail["type"] == "model_type" and key.startswith("camera."):
        return "a camera's keys belong under a name, such as [camera.front]"
    return f"{key}: {detail['msg'].removeprefix('Value error, ')}"


def rig_tables(rig: Rig) -> dict[str, Any]:
    """The keys and values of each table, by its heading."""
    tables = {f"radar.{name}": _sensor_table(radar) for name, radar in rig.radars.items()}
    if rig.camera:
        level = replace(rig.camera, T_body_sensor=rig.camera.T_body_sensor @ LOOKING_FORWARD.T)
        mounting = () if rig.radars else ("position", "roll_pitch_yaw_deg", "standby")
        tables["camera.main"] = {key: v for key, v in _sensor_table(level).items() if key not in mounting}
    return tables | ({"imu": _sensor_table(rig.imu)} if rig.imu else {})


def _sensor_table(sensor: SpinningRadar | PointRadar | Imu | Camera) -> dict[str, Any]:
    from scipy.spatial.transform import Rotation

    table = dict(vars(sensor))
    T_body_sensor = table.pop("T_body_sensor")
    angles_deg = Rotation.from_matrix(T_body_sensor[:3, :3]).as_euler("xyz", degrees=True)
    mount = {"position": T_body_sensor[:3, 3], "roll_pitch_yaw_deg": angles_deg}
    if not table.pop("mount_known", True):
        return table | dict.fromkeys(mount)
    return table | {key: (values.round(9) + 0.0).tolist() for key, values in mount.items()}


def format_rig_file(tables: dict[str, Any]) -> str:
    """TOML with a comment on each key. A value of None becomes a line to fill in."""
    import json  # its numbers, strings, booleans and lists are spelled as TOML's are

    keys = RadarTable.model_fields | ImuTable.model_fields | CameraTable.model_fields
    lines = []
    for heading, table in tables.items():
        kind, _, name = heading.partition(".")
        plain = name.isascii() and name.isidentifier()
        lines += ["", f"[{heading}]" if plain or not name else f"[{kind}.{json.dumps(name)}]"]
        for key, value in table.items():
            setting = f"# {key} = ?" if value is None else f"{key} = {json.dumps(value)}"
            lines.append(f"{setting:<37} # {keys[key].description}")
    return "\n".join(lines[1:]) + "\n"
