from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from oilbird.errors import InputError
from oilbird.formats import Recording
from oilbird.workflows.config import Config
from oilbird.workflows.trainable import CommonOptions, Material, Source
from oilbird.workflows.trainable import _occupancy_drives as drives
from oilbird.workflows.trainable import _occupancy_maps as maps

Paths = Annotated[tuple[Path, ...], BeforeValidator(lambda v: [v] if isinstance(v, str | Path) else v)]


class Options(CommonOptions):
    lidar: Paths = ()
    overhead: Paths = ()
    reference: bool = Field(default=False, exclude=True)  # the summary states it only of a drive
    max_range: float | None = Field(default=None, gt=0, lt=1e4)
    fov: float | None = Field(default=None, gt=0, le=360)
    keep_static: bool = False
    adversarial: bool = False


def material(sources: Sequence[Source], config: Config, options: Options) -> Material:
    """The teacher says what the sources are."""
    teachers, is_raw = options.lidar or options.overhead, bool(config.chirp or config.board)
    if options.lidar and options.overhead:
        raise InputError("one model learns from either --lidar or --overhead; train two")
    for teacher in teachers:
        if not teacher.exists():
            raise InputError(f"{teacher} does not exist; check the path")
    paths = [source.path if isinstance(source, Recording) else Path(source) for source in sources]

    if any(path.is_dir() for path in options.lidar):
        _refuse(options, "range-azimuth maps", "reference", "keep_static")
        if not options.max_range:
            raise InputError(
                f"{teachers[0]} is read as a lidar's range-azimuth images, which need --max-range METRES; "
                "a lidar map is one file, such as map.ply"
            )
        if len(teachers) != len(paths):
            raise InputError(f"give one --lidar folder for each of the {len(paths)} recordings")
        learn = maps.from_captures_and_lidar if is_raw else maps.from_images
        return learn(paths, teachers, config, (options.max_range, options.fov or 180.0), options.adversarial)
    if is_raw and not teachers:
        _refuse(options, "a capture without a lidar", "reference", "max_range", "fov")
        return maps.from_captures(paths, config, options.keep_static, options.adversarial)
    if not teachers:
        raise InputError(
            f"nothing says what to learn from {paths[0]}; give --lidar MAP, --lidar IMAGES or "
            "--overhead IMAGE, or --chirp and --board for raw samples"
        )

    _refuse(options, "a drive", "max_range", "fov", "keep_static")
    if len(teachers) not in (1, len(paths)):
        raise InputError(f"give one map or image for all the {len(paths)} recordings, or one for each")
    if options.overhead and not options.reference:
        raise InputError("--overhead needs poses in the image's frame; add --reference")
    teachers *= len(paths) // len(teachers)
    if options.overhead:
        return drives.from_overhead(sources, teachers, config, options.adversarial)
    return drives.from_lidar(sources, teachers, config, options.reference, options.adversarial)


def _refuse(options: Options, subject: str, *names: str) -> None:
    for name in names:
        if getattr(options, name):
            raise InputError(f"--{name.replace('_', '-')} does not apply to {subject}; drop it")
