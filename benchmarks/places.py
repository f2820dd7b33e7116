"""Recall of place recognition on Gardens Point and Nordland.

    python benchmarks/places.py LARGER [single] [gaps] [ordered] [nordland] [online] [descriptors] [time]

LARGER holds gardens_point and nordland_64x32. Stages are chosen by the diagnosis, as in the command.
"""

import common  # noqa: F401

# isort: split
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from time import process_time
from unittest.mock import patch

import cv2
import numpy as np

from oilbird.formats.frames import open_frames
from oilbird.metrics.places import Ranking, evaluate_places
from oilbird.metrics.places_truth import PairTruth
from oilbird.places import Database, GridVlad, Matcher, choose_stages, diagnose
from oilbird.workflows.places_config import PlacesConfig
from oilbird.workflows.places_sources import Describer

SEEDS = range(5)
DECISION = ("accepted_recall", "accepted_wrong", "accepted_far")
SPEEDS = (0.7, 0.85, 1.1, 1.25, 1.4)
GARDENS, NORDLAND = (Path(sys.argv[1], name) for name in ("gardens_point", "nordland_64x32"))


@cache
def described(*folders, seed=0, descriptor=None, n_scans=None):
    describer = Describer(PlacesConfig(seed=seed, descriptor=descriptor, n_scans=n_scans), progress=False)
    describer.choose(open_frames(folders[0]))
    return [describer.describe(folder, open_frames(folder)).frames for folder in folders]


def score(database, queries, truth, tolerance, single_frame=False, **forced):
    """`truth` is each query's database frame, or -1. With no queries it is the database's own past."""
    known = diagnose(database, not single_frame)
    asked = queries and diagnose(queries, not single_frame, known.ordered)
    stages = replace(choose_stages(database, known, asked, single_frame)[0], **forced)
    matcher = Matcher(database, stages, known.conditions)
    matches = list(matcher.match(queries, asked.conditions) if queries else matcher.match_past())
    scores = np.full((len(matches), len(database)), -np.inf, np.float32)
    for row, match in zip(scores, matches, strict=True):
        row[match.frames] = match.scores
    pairs = np.column_stack([np.arange(len(truth)), truth])[truth >= 0]
    accepted = np.array([match.accepted for match in matches])
    ranking = Ranking(scores, online=not queries)
    found = evaluate_places(ranking, PairTruth(pairs=pairs, tolerance=tolerance), accepted).summary
    return found | {
        "all_auc": found["all_matches"]["auc"],
        "accepted_recall": found["decision"]["recall"],
        "accepted_wrong": found["decision"]["wrong"] / max(accepted.sum(), 1),
        "matches": np.array([match.frame for match in matches]),
        "accepted": accepted,
    }


def far_share(result, places, truth):
    """Adds the share of accepted matches that are over ten frames off. `truth` is from `with_gaps`."""
    errors = abs(np.flatnonzero(truth >= 0)[result["matches"]] - places)[result["accepted"]]
    return result | {"accepted_far": (errors > 10).sum() / max(len(errors), 1)}


def show(title, results, *keys):
    cells = ((key, 100 * np.array([result[key] for result in results])) for key in ("recall_at_1", *keys))
    print(
        title, *(f"{k} {v.mean():.1f} ({v.min():.1f}-{v.max():.1f})" for k, v in cells), sep="; ", flush=True
    )


def resampled(count, speed, random):
    """Cropped at both ends and at another speed, so that counting frames finds nothing."""
    first, last = random.integers(count // 20, count // 5), count - 1 - random.integers(count // 10)
    return np.arange(first, last, speed).round().astype(int)


def erratic(count, random):
    """A new speed every 20 to 100 frames, and often a stop of 5 to 25."""
    steps = []
    while sum(steps) < count:
        steps += [random.uniform(0.7, 1.4)] * random.integers(20, 100)
        steps += [0] * random.integers(5, 25) * (random.random() < 0.4)
    frames = (random.integers(count // 20) + np.cumsum(steps)).round().astype(int)
    return frames[frames < count]


def with_gaps(database, period, random):
    """The database without 30 % of its places, and each old frame's new number or -1."""
    kept = (np.arange(len(database)) + random.integers(period)) % period < 0.7 * period
    return database[np.flatnonzero(kept)], np.where(kept, np.cumsum(kept) - 1, -1)


def single():
    for day in ("day_right", "day_left"):
        pairs = [described(GARDENS / day, GARDENS / "night_right", seed=seed) for seed in SEEDS]
        for title, forced in (
            ("plain VLAD", {"standardize": "none", "rerank": False}),
            ("standardized", {"rerank": False}),
            ("default", {}),
        ):
            show(
                f"{day}, single, {title}", [score(*pair, np.arange(200), 2, True, **forced) for pair in pairs]
            )


def gaps():
    for queries in ("night_right", "day_right"):
        results = []
        for seed in SEEDS[:3]:
            day, other = described(GARDENS / "day_left", GARDENS / queries, seed=seed)
            database, truth = with_gaps(day, 100, np.random.default_rng(seed))
            results.append(far_share(score(database, other, truth, 2, True), np.arange(200), truth))
        show(f"{queries} on day_left with gaps, single", results, *DECISION)


def ordered():
    for day in ("day_right", "day_left"):
        for sequence in ("seqslam", None):
            results = []
            for seed, speed in zip(SEEDS, SPEEDS, strict=True):
                database, night = described(GARDENS / day, GARDENS / "night_right", seed=seed)
                frames = resampled(200, speed, np.random.default_rng(seed))
                forced = {"sequence": sequence, "rerank": False} if sequence else {}
                results.append(score(database, night[frames], frames, 2, **forced))
            show(f"{day}, resampled, {sequence or 'default'}", results, "accepted_recall", "accepted_wrong")


def nordland():
    summer, winter = described(NORDLAND / "summer", NORDLAND / "winter")
    for title, forced in (
        ("single", {"single_frame": True}),
        ("seqslam", {"sequence": "seqslam"}),
        ("default", {}),
    ):
        steady, spliced = [], []
        for seed, speed in zip(SEEDS, SPEEDS, strict=True):
            random = np.random.default_rng(100 + seed)
            frames = resampled(len(winter), speed, random)
            steady.append(score(summer, winter[frames], frames, 1, **forced))
            (database, truth), frames = with_gaps(summer, 300, random), erratic(len(winter), random)
            spliced.append(
                far_share(score(database, winter[frames], truth[frames], 1, **forced), frames, truth)
            )
        show(f"Nordland, resampled, {title}", steady)
        show(f"Nordland, spliced, {title}", spliced, "recall_at_99_precision", *DECISION)


def online():
    extracts = [
        e for walk in described(GARDENS / "day_right", GARDENS / "night_right") for e in walk.extracts
    ]
    descriptor, truth = described(GARDENS / "day_right")[0].descriptor, np.r_[np.full(200, -1), :200]
    walks = []
    for seed in SEEDS[:3]:
        walks.append(
            Database.from_extracts(extracts, GridVlad(descriptor.name, None, descriptor.chance), seed)
        )
    plain = {"rerank": False, "sequence": "none"}
    for title, forced in (
        ("no condition handling", plain | {"standardize": "none"}),
        ("per condition", plain),
        ("default", {}),
    ):
        show(f"online, {title}", [score(walk, None, truth, 2, **forced) for walk in walks], "all_auc")


def descriptors():
    for name in ("thumbnail", "vlad"):
        for day in ("day_right", "day_left"):
            pair = described(GARDENS / day, GARDENS / "night_right", descriptor=name)
            for single_frame in (True, False):
                show(f"{name}, {day}, single {single_frame}", [score(*pair, np.arange(200), 2, single_frame)])
    for name in ("thumbnail", "dinov2"):
        pair = described(NORDLAND / "summer", NORDLAND / "winter", descriptor=name, n_scans=400)
        show(f"{name}, Nordland's first 400, single", [score(*pair, np.arange(400), 1, True, rerank=False)])


def time():
    import torch
    from transformers import Dinov2Model

    from oilbird.models import dinov2

    def milliseconds(function):
        function(next(iter(frames)))
        start = process_time()
        for image in frames.read(range(30)):
            function(image)
        return f"{1e3 * (process_time() - start) / 30:.0f} ms an image, with decoding"

    def plain(image):
        pixels = cv2.resize(image, (322, 182), interpolation=cv2.INTER_AREA)
        with torch.inference_mode():
            tokens = model(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255).last_hidden_state[0, 1:]
        return database.descriptor.vocabulary.describe(tokens.numpy())

    cv2.setNumThreads(1)
    frames, (database,) = open_frames(GARDENS / "day_left"), described(GARDENS / "day_right")
    model = Dinov2Model.from_pretrained(dinov2.DEFAULT_MODEL)
    print("transformers and VLAD at the same size, no matching:", milliseconds(plain))
    for bfloat16 in {False, dinov2._has_bfloat16()}:
        descriptor = GridVlad.dinov2(dinov2.Dinov2())
        descriptor.vocabulary = database.descriptor.vocabulary
        stages, _ = choose_stages(database, diagnose(database), diagnose(database))
        matcher = Matcher(replace(database, descriptor=descriptor), stages)
        with patch.object(dinov2, "_has_bfloat16", return_value=bfloat16):
            print(f"bfloat16 {bfloat16}, every stage:", milliseconds(matcher.add))


if __name__ == "__main__":
    for part in (single, gaps, ordered, nordland, online, descriptors, time):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            part()
