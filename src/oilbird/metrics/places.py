"""Score place recognition. The single best match and the list of all matches are separate tasks.

Recall always counts every match that exists, including those that a method never proposed.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oilbird.geometry import Array
from oilbird.metrics.places_truth import Truth

RANKS = (1, 5, 10, 20)
TOLERANCE_FACTORS = (0.5, 1, 2, 4)
PARTS = 5
UNSEEN, WRONG, RIGHT, IGNORED = range(4)  # what became of a query; UNSEEN has no true match


class Ranking(NamedTuple):
    scores: Array
    """(queries, K), higher for more alike, and -inf for a pair that was not proposed."""
    frames: Array | None = None
    """(queries, K): which database frames those are. None where they are all of them, in order."""
    size: int = 0
    """Of the database, where `frames` is given."""
    online: bool = False
    """Each query is a frame of the database, and only earlier ones count."""


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision and recall at each score of a true match, falling. Tied scores are passed together."""

    precision: Array
    recall: Array
    top_precision: float

    @classmethod
    def of(cls, right: Array, wrong: Array, existing: int) -> "Curve":
        right, wrong = np.sort(right), np.sort(wrong)
        thresholds = np.unique(right)[::-1]
        hits, misses = (len(scores) - np.searchsorted(scores, thresholds) for scores in (right, wrong))
        precision = hits / (hits + misses)
        leads = len(right) and (not len(wrong) or right[-1] >= wrong[-1])
        return cls(precision, hits / max(existing, 1), float(precision[0]) if leads else 0.0)

    def recall_at(self, precision: float) -> float:
        return float(self.recall[self.precision >= precision].max(initial=0))

    @property
    def auc(self) -> float:
        """By steps, which is average precision. Straight lines between the points would flatter."""
        return float(np.diff(self.recall, prepend=0) @ self.precision)

    def summary(self) -> dict[str, float]:
        return {
            "auc": self.auc,
            "max_f1": float(
                (2 * self.precision * self.recall / (self.precision + self.recall)).max(initial=0)
            ),
            "recall_at_100_precision": self.recall_at(1.0),
            "recall_at_99_precision": self.recall_at(0.99),
            "extended_precision": (self.top_precision + self.recall_at(1.0)) / 2,
        }


@dataclass(frozen=True, eq=False)
class PlaceEvaluation:
    summary: dict[str, Any]
    single_best: Curve
    all_matches: Curve
    outcomes: Array
    """For each query: UNSEEN, WRONG, RIGHT or IGNORED."""
    nearest: Array
    """For each query, its nearest true match; -1 where there is none."""


class _Query(NamedTuple):
    outcome: int
    score: float
    nearest: int
    existing: int
    rank: float
    right: Array
    wrong: Array


def evaluate_places(ranking: Ranking, truth: Truth, accepted: Array | None = None) -> PlaceEvaluation:
    """`accepted` says which best matches the method stood by. Recall is 0 where no query has a true match."""
    queries = [_judge(ranking, truth, number) for number in range(len(ranking.scores))]
    outcomes, best = np.array([q.outcome for q in queries]), _single_best(queries)
    seen = [q for q in queries if q.existing]
    everything = Curve.of(
        np.concatenate([q.right for q in queries]),
        np.concatenate([q.wrong for q in queries]),
        sum(q.existing for q in queries),
    )
    recalls = {f"recall_at_{rank}": _mean([q.rank < rank for q in seen]) for rank in RANKS}
    summary: dict[str, Any] = {
        "truth": truth.describe(),
        "queries_with_a_match": len(seen),
        **recalls,
        **best.summary(),
        # VPR-Bench's convention, in which recall counts only the best matches that are right.
        "auc_of_right_matches": best.auc / (best.recall_at(0) or 1),
        "all_matches": everything.summary()
        | {"mean_average_precision": _mean([Curve.of(q.right, q.wrong, q.existing).auc for q in seen])},
        "by_tolerance": [],
        "by_part": [
            {"first_query": int(part[0]), "last_query": int(part[-1])} | _brief([queries[k] for k in part])
            for part in np.array_split(np.arange(len(queries)), min(PARTS, len(queries)))
        ],
    }
    for other in {(scaled := truth.scaled(f)).tolerance: scaled for f in TOLERANCE_FACTORS}.values():
        judged = [_judge(ranking, other, number, pairs=False) for number in range(len(queries))]
        summary["by_tolerance"].append({"tolerance": other.tolerance} | _brief(judged))
    if accepted is not None:
        counted = accepted & (outcomes != IGNORED)
        right = int((outcomes[counted] == RIGHT).sum())
        summary["decision"] = {
            "right": right,
            "wrong": int(counted.sum()) - right,
            "precision": right / int(counted.sum()) if counted.any() else None,
            "recall": right / max(len(seen), 1),
        }
    return PlaceEvaluation(summary, best, everything, outcomes, np.array([q.nearest for q in queries]))


def _judge(ranking: Ranking, truth: Truth, number: int, pairs: bool = True) -> _Query:
    scores = ranking.scores[number]
    distances = truth.distances(number, len(scores) if ranking.frames is None else ranking.size)
    if ranking.online:
        distances[number:] = np.nan
    matching = distances <= truth.tolerance
    existing = int(np.count_nonzero(matching))
    nearest = int(np.flatnonzero(matching)[distances[matching].argmin()]) if existing else -1
    if ranking.frames is not None:
        distances, matching = distances[ranking.frames[number]], matching[ranking.frames[number]]
    proposed = scores > -np.inf
    is_right, is_wrong = matching & proposed, (distances > truth.tolerance + truth.ignore) & proposed

    # The best match is the one that the method gave. If it lies in the ignore band, no other takes its place.
    best = int(scores.argmax())
    outcome = RIGHT if is_right[best] else (WRONG if existing else UNSEEN) if is_wrong[best] else IGNORED
    if not pairs:
        return _Query(outcome, float(scores[best]), nearest, existing, np.inf, np.empty(0), np.empty(0))
    right, rank = scores[is_right], np.inf
    if len(right):  # ties go to the lower frame, as in `argmax`
        first = int(np.flatnonzero(is_right)[right.argmax()])
        rank = int((scores > scores[first]).sum() + (scores[:first] == scores[first]).sum())
    return _Query(outcome, float(scores[best]), nearest, existing, rank, right, scores[is_wrong])


def _single_best(queries: list[_Query]) -> Curve:
    right = np.array([q.score for q in queries if q.outcome == RIGHT])
    wrong = np.array([q.score for q in queries if q.outcome in (WRONG, UNSEEN)])
    return Curve.of(right, wrong, sum(q.existing > 0 for q in queries))


def _brief(queries: list[_Query]) -> dict[str, float]:
    curve = _single_best(queries)
    seen = sum(q.existing > 0 for q in queries)
    return {"queries_with_a_match": seen, "recall_at_1": curve.recall_at(0), "auc": curve.auc}


def _mean(values: list[Any]) -> float:
    return float(np.mean(values)) if values else 0.0
