"""The report of `places`."""

from base64 import b64encode
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from oilbird.geometry import Array
from oilbird.metrics.places import RIGHT, UNSEEN, WRONG, PlaceEvaluation, Ranking
from oilbird.report.page import BLUE, GREEN, GREY, ORANGE, RED, chart, embedded, write_page

EXAMPLES, PICTURE_WIDTH, RADAR_RANGE_M, MATRIX_PIXELS = 4, 300, 90, 600


class Pictures(Protocol):
    @property
    def names(self) -> list[str]: ...

    def picture(self, frame: int) -> Array | None: ...


def verdict(summary: dict[str, Any]) -> tuple[str, str]:
    """A tone, and a sentence."""
    text = f"{summary['accepted']:,} of {summary['query_frames']:,} queries were recognised."
    if "decision" not in summary:
        return "mixed", f"{text} With no truth given, nothing was scored."
    truth, decision, recall = summary["truth"], summary["decision"], summary["recall_at_1"]
    ignored = summary["accepted"] - decision["right"] - decision["wrong"]
    neither = f"; {ignored:,} count neither way" if ignored else ""
    tone = (
        "good"
        if recall >= 0.9 and (decision["precision"] or 0) >= 0.95
        else "mixed"
        if recall >= 0.5
        else "bad"
    )
    return tone, (
        f"{text} Of those, {decision['right']:,} are right and {decision['wrong']:,} wrong{neither}. "
        f"Recall@1 is {recall:.1%} within {truth['tolerance']:g} {truth['unit']}, "
        f"and AUC {summary['auc']:.3f}."
    )


def write_places_report(
    path: Path,
    summary: dict[str, Any],
    matches: Array,
    scores: Array,
    accepted: Array,
    ranking: Ranking,
    evaluation: PlaceEvaluation | None,
    database: Pictures,
    queries: Pictures,
) -> None:
    def example(query: int) -> dict[str, Any]:
        shown = [("Query", queries, query), ("Match", database, matches[query])]
        if evaluation and evaluation.outcomes[query] == WRONG:
            shown.append(("Truth", database, evaluation.nearest[query]))
        frames = [
            {
                "role": role,
                "number": k,
                "name": side.names[k] if side.names else "",
                "src": _jpeg(side.picture(k)),
            }
            for role, side, k in shown
        ]
        return {"frames": frames, "score": scores[query], "accepted": accepted[query]}

    order = np.argsort(-scores, kind="stable")[: (matches >= 0).sum()]
    if evaluation:
        outcomes = evaluation.outcomes[order]
        mistaken = (outcomes == WRONG) | ((outcomes == UNSEEN) & accepted[order])
        groups = {
            "Best matches": order[outcomes == RIGHT],
            "Worst matches: wrong, yet scored highest": order[mistaken],
        }
    else:
        groups = {"Best matches": order, "Worst matches: scored lowest": order[::-1]}
    write_page(
        path,
        "places.html",
        summary=summary,
        verdict=verdict(summary),
        matrix=_matrix(ranking) if ranking.frames is None else None,
        answers=_answers(matches, accepted, evaluation),
        curves=evaluation and _curves(evaluation),
        galleries={
            title: [example(q) for q in _apart(group, len(matches))] for title, group in groups.items()
        },
    )


def _apart(queries: Array, count: int) -> list[int]:
    """The first few that are not neighbours, which would all show the same place."""
    chosen: list[int] = []
    while len(queries) and len(chosen) < EXAMPLES:
        chosen.append(int(queries[0]))
        queries = queries[abs(queries - queries[0]) > count // 40]
    return chosen


def _matrix(ranking: Ranking) -> str:
    """Shrunk by taking maxima, so that a thin line of matches stays visible."""
    count, size = ranking.scores.shape
    small = np.maximum.reduceat(ranking.scores, np.arange(0, size, size // MATRIX_PIXELS + 1), axis=1)
    small = np.maximum.reduceat(small, np.arange(0, count, count // MATRIX_PIXELS + 1))
    axes = chart(5, "Query", "Database frame")
    extent = (-0.5, count - 0.5, -0.5, size - 0.5)
    image = axes.imshow(np.ma.masked_invalid(small.T), origin="lower", aspect="auto", extent=extent)
    axes.figure.colorbar(image, fraction=0.06, pad=0.01)
    return embedded(axes)


def _answers(matches: Array, accepted: Array, evaluation: PlaceEvaluation | None) -> str:
    axes = chart(3.6, "Query", "Best database frame")
    wrong = np.isin(evaluation.outcomes, (WRONG, UNSEEN)) if evaluation else np.zeros(len(matches), bool)
    kinds = [
        ("New place, or unsure", ~accepted & (matches >= 0), GREY),
        ("Recognised", accepted & ~wrong, GREEN),
        ("Recognised wrongly", accepted & wrong, RED),
    ]
    for label, chosen, colour in kinds:
        axes.plot(np.flatnonzero(chosen), matches[chosen], ".", markersize=4, color=colour, label=label)
    axes.legend(loc="upper left")
    return embedded(axes)


def _curves(evaluation: PlaceEvaluation) -> str:
    axes = chart(3.4, "Recall", "Precision")
    tasks = ("Single best", evaluation.single_best, BLUE), ("All matches", evaluation.all_matches, ORANGE)
    for label, curve, colour in tasks:
        precision = np.r_[curve.precision[:1] if len(curve.recall) else 0, curve.precision]
        axes.step(np.r_[0, curve.recall], precision, color=colour, label=f"{label}, AUC {curve.auc:.3f}")
    axes.set(xlim=(0, 1.01), ylim=(0, 1.03))
    axes.legend(loc="lower left")
    return embedded(axes)


def _jpeg(picture: Array | None) -> str | None:
    if picture is None:
        return None
    if picture.ndim == 2:  # a radar's points from above, with forward up
        span = [[-RADAR_RANGE_M, RADAR_RANGE_M]] * 2
        mass = np.histogram2d(-picture[:, 0], -picture[:, 1], PICTURE_WIDTH, span, weights=picture[:, 3])[0]
        picture = (255 - 255 * np.sqrt(mass.clip(0, 0.5) * 2)).astype(np.uint8)
    size = PICTURE_WIDTH, max(PICTURE_WIDTH * picture.shape[0] // picture.shape[1], 1)
    encoded = cv2.imencode(".jpg", cv2.resize(picture, size, interpolation=cv2.INTER_AREA))[1]
    return "data:image/jpeg;base64," + b64encode(encoded.tobytes()).decode()
