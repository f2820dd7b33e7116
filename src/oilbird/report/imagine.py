"""The report of `imagine`."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from matplotlib import colormaps

from oilbird.geometry import Array
from oilbird.report.imagine_frames import FULL_SCALE, HEIGHT, enlarged, marked
from oilbird.report.page import write_page

if TYPE_CHECKING:
    from oilbird.models.imagine.views import Insight

TELLING_FRAMES = 20


def verdict(summary: Mapping[str, Any]) -> tuple[str, str]:
    """A grade for the page's style, and a sentence. The model comes first among the methods."""
    scores, count = summary["scores"], summary["scored_frames"]
    if "moving_rmse" not in scores:
        return (
            "mixed",
            "Nothing here shows how true these views are: that takes new camera frames with motion.",
        )
    if count < TELLING_FRAMES:
        return "mixed", f"{count} new camera frames are too few to judge these views by."
    (_, error), *baselines = scores["moving_rmse"].items()
    if unbeaten := [name.lower() for name, other in baselines if other <= error]:
        return "bad", f"Where things move, these views are no better than: {', '.join(unbeaten)}."
    return "good", "Where things move, these views are closer to the camera than all three baselines."


def write_imagine_report(
    path: Path,
    summary: dict[str, Any],
    measures: Mapping[str, tuple[str, bool]],
    strips: Sequence[Array],
    insight: "Insight",
    aspect: float,
) -> None:
    """`measures` gives each score's title, and whether higher is better. `strips` are frames of the video."""
    categories, coded = summary["categories"], {}
    for name, (picture, tokens, decoded) in insight.coded.items():
        decoded = marked(decoded, aspect) if name == "Camera" else enlarged(decoded)
        true = enlarged(picture, aspect if name == "Camera" else 1)
        coded[name] = _source(true), _token_map(tokens, categories), _source(decoded)
    heats, top_ks = (list(dict.fromkeys(values)) for values in zip(*insight.sweep, strict=True))
    write_page(
        path,
        "imagine.html",
        summary=summary,
        verdict=verdict(summary),
        measures=measures,
        full_scale=FULL_SCALE,
        strips=map(_source, strips),
        coded=coded,
        imagined=(
            _token_map(insight.tokens, categories),
            _source(marked([*insight.steps.values()][-1], aspect)),
        ),
        attention=[
            [(_matrix(head), head.sum(axis=1).mean()) for head in layer] for layer in insight.attention
        ],
        steps={count: _source(marked(picture, aspect)) for count, picture in insight.steps.items()},
        heats=heats,
        top_ks=top_ks,
        sweep={setting: _source(marked(picture, aspect)) for setting, picture in insight.sweep.items()},
    )


def _token_map(tokens: Array, categories: int) -> str:
    colours = np.random.default_rng(0).integers(90, 256, (categories, 3), np.uint8)
    cell = 2 * HEIGHT // len(tokens)
    picture = colours[tokens].repeat(cell, 0).repeat(cell, 1)
    for (row, column), token in np.ndenumerate(tokens):
        corner = round((column + 0.1) * cell), round((row + 0.62) * cell)
        cv2.putText(
            picture, str(token), corner, cv2.FONT_HERSHEY_SIMPLEX, cell / 90, (0, 0, 0), 1, cv2.LINE_AA
        )
    return _source(picture)


def _matrix(weights: Array) -> str:
    return _source(
        colormaps["magma"](np.sqrt(weights / (weights.max() + 1e-12)), bytes=True)[..., :3], ".png"
    )


def _source(picture: Array, suffix: str = ".jpeg") -> str:
    encoded = cv2.imencode(suffix, picture[..., ::-1])[1]
    return f"data:image/{suffix[1:]};base64,{b64encode(encoded.tobytes()).decode()}"
