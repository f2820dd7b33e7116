"""The settings of `places`. A stage that is left unset is chosen by the diagnosis."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from oilbird.errors import InputError
from oilbird.files import StrPath, write_text
from oilbird.places.stages import Search, Sequencing, Standardization

STAGES = {"standardize", "pca", "search", "rerank", "sequence"}
File = Annotated[Path, AfterValidator(Path.absolute)]


class PlacesConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    descriptor: Literal["dinov2", "vlad", "thumbnail", "radar", "given"] | None = None
    model: str | None = None
    seed: int = Field(default=0, ge=0)
    similarity: bool = False
    single_frame: bool = False
    standardize: Standardization | None = None
    pca: int | None = Field(default=None, ge=0)
    search: Search | None = None
    rerank: bool | None = None
    sequence: Sequencing | None = None

    tolerance: int | None = Field(default=None, ge=0)
    pairs: File | None = None
    poses: list[File] = []
    radius: float = Field(default=25.0, gt=0)
    angle: float | None = Field(default=None, gt=0, le=180)
    ignore: float = Field(default=0.0, ge=0)

    rig: File | None = None
    topic: list[str] | None = None
    chirp: File | None = None
    board: str | None = None
    jump: int = Field(default=0, ge=0)
    n_scans: int | None = Field(default=None, ge=1)
    threads: int | None = Field(default=None, ge=1)

    @classmethod
    def resolve(cls, file: StrPath | None, flags: dict[str, Any]) -> "PlacesConfig":
        """Flags beat the file. A flag of None was not given."""
        try:
            values = tomllib.loads(Path(file).read_text(encoding="utf-8-sig")) if file else {}
            config = cls.model_validate(values | {k: v for k, v in flags.items() if v is not None})
        except ValidationError as error:
            problems = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())
            raise InputError(f"{problems}. `oilbird places --help` lists the settings") from None
        except ValueError as error:
            raise InputError(f"{file} is not TOML in UTF-8: {error}") from None
        if config.single_frame and (config.sequence not in (None, "none") or config.standardize == "online"):
            raise InputError(
                "--single-frame forbids the use of order; drop it, or the stage that needs order"
            )
        if config.poses and (config.pairs or config.tolerance is not None):
            raise InputError("give the truth by --poses or by frame numbers, not both")
        if config.model and config.descriptor not in (None, "dinov2", "radar"):
            raise InputError(f"--model is for dinov2 and radar, not {config.descriptor}; drop one of them")
        return config

    def refuse_unused(self, reason: str, *names: str) -> None:
        """A setting that would have no effect is a mistake, which the user should hear of."""
        if unused := self.model_dump(include=set(names), exclude_defaults=True):
            flags = " and ".join(f"--{name.replace('_', '-')}" for name in unused)
            raise InputError(f"{reason}; leave out {flags}")

    def save(self, path: Path) -> None:
        write_text(path, tomli_w.dumps(self.model_dump(mode="json", exclude_none=True)))
