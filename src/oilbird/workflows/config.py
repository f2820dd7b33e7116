"""The settings of a job: defaults, then the config file, then flags."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field, ValidationError

from oilbird import __version__
from oilbird.errors import InputError
from oilbird.files import StrPath, write_text
from oilbird.slam.settings import Settings
from oilbird.workflows.viewing import require_viewer

PATHS = ("rig", "chirp", "model")
"""In a config file these are relative to that file."""


class Config(Settings):
    jump: int = Field(default=0, ge=0)
    n_scans: int | None = Field(default=None, ge=1)
    rig: Path | None = None
    topic: str | tuple[str, ...] | None = None
    chirp: Path | None = None
    board: str | None = None
    camera: bool = True
    """Whether to read a camera that comes with a radar."""
    gnss: bool = False
    labels: bool = False
    gamma: float = Field(default=1.0, ge=0.05, le=20)
    """Raise each image's brightness, from 0 to 1, to this power first: the exposure test."""
    near: tuple[float, float] | None = None
    threads: int = Field(default=2, ge=1)
    """The estimator has one, and the others decode ahead. Results do not depend on it."""
    visualize: bool = False
    rrd: bool = False
    """Whether to save the view."""

    def save(self, path: Path) -> None:
        settings = tomli_w.dumps(
            self.model_dump(mode="json", exclude_none=True, exclude={"visualize", "rrd"})
        )
        write_text(
            path, f"# Every setting that Oilbird {__version__} used. Pass this file to --config.\n{settings}"
        )


def resolve(config: StrPath | Config | None, **flags: Any) -> Config:
    """A flag of None was not given."""
    values = (
        config.model_dump() if isinstance(config, Config) else read_settings(Path(config)) if config else {}
    )
    values |= {name: value for name, value in flags.items() if value is not None}
    try:
        resolved = Config.model_validate(values)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc']))}: {_explain(e)}" for e in error.errors())
        source = f"{config}: " if config and not isinstance(config, Config) else ""
        raise InputError(
            f"{source}{'; '.join(problems)}. A result's config.toml lists every setting"
        ) from None
    if resolved.visualize or resolved.rrd:
        require_viewer()
    paths = {name: path.absolute() for name, path in resolved if isinstance(path, Path)}
    if _names_a_file(resolved.features):
        resolved = resolved.model_copy(update={"features": str(Path(str(resolved.features)).absolute())})
    return resolved.model_copy(update=paths)


def _names_a_file(features: Any) -> bool:
    return str(features).lower().endswith(".onnx")


def read_settings(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error
    beside = {name: path.parent / values[name] for name in PATHS if isinstance(values.get(name), str)}
    if _names_a_file(values.get("features")):
        values["features"] = str(path.parent / values["features"])
    return values | beside


def _explain(problem: Any) -> str:
    return (
        "unknown key"
        if problem["type"] == "extra_forbidden"
        else problem["msg"].removeprefix("Value error, ")
    )
