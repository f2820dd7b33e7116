from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from oilbird.errors import InputError
from oilbird.formats.paired_recording import is_camera
from oilbird.models.imagine.settings import PRESETS
from oilbird.models.saved import mismatch
from oilbird.workflows.config import Config
from oilbird.workflows.imagine_pairs import PairSource, open_pairs
from oilbird.workflows.progress import progress_bar
from oilbird.workflows.trainable import CommonOptions, Material, Prepared, Source

if TYPE_CHECKING:
    from oilbird.training.imagine_clips import Clip

FEWEST_PAIRS = 10
MOST_BYTES = 4 * 2**30


class Options(CommonOptions):
    steps: int | None = Field(default=None, ge=10)
    preset: Literal["cpu", "paper"] = "cpu"
    categories: int = Field(default=256, ge=2, le=4096)
    camera_path: Path | None = None


def material(sources: Sequence[Source], config: Config, options: Options) -> Material:
    camera = options.camera_path
    if (
        not camera
        and len(sources) == 2
        and isinstance(last := sources[1], str | Path)
        and is_camera(Path(last))
    ):
        sources, camera = sources[:1], Path(last)
    if camera and len(sources) > 1:
        raise InputError("--camera goes with one recording; for several, put a camera/ folder in each")
    preset, opened = PRESETS[options.preset], list[PairSource]()
    for source in sources:
        opened.append(_checked(open_pairs(source, config, camera), opened))
    count, most = sum(len(each.paired) for each in opened), MOST_BYTES // (6 * preset.size**2)
    if count > most:
        raise InputError(
            f"the recordings have {count:,} pairs, and this preset holds {most:,}; take fewer with -n"
        )

    def prepare(progress: bool) -> Prepared:
        from oilbird.training.imagine import ImagineTask
        from oilbird.training.imagine_clips import split

        with progress_bar("Pairs", count, progress) as advance:
            training, held = zip(*(split(_clip(each, preset.size, advance)) for each in opened), strict=True)
        data: dict[str, Any] = {
            "trained_on": {"scans": sum(map(len, training))},
            "held_out": {"scans": sum(map(len, held))},
            "notes": list(dict.fromkeys(note for each in opened for note in each.notes)),
        }
        return ImagineTask(training, held, preset, options.categories, opened[0].aspect()), data

    paths = [each.path for each in opened] + ([camera] if camera else [])
    return Material(paths, opened[0].sensor, b"".join(map(_fingerprint, opened)), prepare)


def _checked(source: PairSource, earlier: Sequence[PairSource]) -> PairSource:
    if not source.paired:
        raise InputError(
            f"{source.path} has no camera to learn from; put its images in a camera/ folder beside the "
            "radar's, or name their folder with --camera"
        )
    _require_enough(source, len(source.paired))
    if earlier and (difference := mismatch(earlier[0].sensor, source.sensor)):
        raise InputError(
            f"{source.path} is from another sensor than {earlier[0].path}, with {difference}; "
            "train one model for each sensor"
        )
    return source


def _require_enough(source: PairSource, count: int) -> None:
    if count < FEWEST_PAIRS:
        raise InputError(f"{source.path} has {count} pairs of radar and camera; give {FEWEST_PAIRS} or more")


def _clip(source: PairSource, size: int, advance: Callable[[], None]) -> "Clip":
    from oilbird.training.imagine_clips import Clip

    (radar, camera), count = np.empty((2, len(source.paired), size, size, 3), np.uint8), 0
    for count, pair in enumerate(source.read(source.paired, size), 1):
        assert pair.camera is not None
        radar[count - 1], camera[count - 1] = pair.radar, pair.camera
        advance()
    _require_enough(source, count)
    return Clip(radar[:count], camera[:count])


def _fingerprint(source: PairSource) -> bytes:
    """Captures all count from 0, so their first pair must tell them apart."""
    first = (np.array(pair[1:]).tobytes() for pair in source.read(source.paired[:1], 32))
    return "".join(source.names).encode() + source.partners.tobytes() + b"".join(first)
