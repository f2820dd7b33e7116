"""From images, videos, recordings or arrays to matches, scores and a report."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath, write_table, write_text
from oilbird.formats.place_files import FeatureCache, check_replaceable
from oilbird.geometry import Array
from oilbird.metrics.places import PlaceEvaluation, Ranking, evaluate_places
from oilbird.places.database import Database
from oilbird.places.descriptors import Descriptor
from oilbird.places.diagnosis import Diagnosis, choose_stages, diagnose
from oilbird.places.judge import Match
from oilbird.places.matcher import Matcher, match_matrix
from oilbird.places.properties import properties
from oilbird.places.stages import Stages
from oilbird.places.vectors import largest, spread
from oilbird.report.places import write_places_report
from oilbird.workflows.places_config import STAGES, PlacesConfig
from oilbird.workflows.places_sources import Describer, Source, open_input, refuse_unused_flags
from oilbird.workflows.places_truth import find_truth
from oilbird.workflows.progress import progress_bar
from oilbird.workflows.results import ResultFolder

MOST_PAIRS, KEPT = 100_000_000, 100  # beyond that many pairs, only each query's best few are kept
PROFILE = 2000


@dataclass(frozen=True, eq=False)
class PlacesResult:
    folder: Path
    summary: dict[str, Any]
    matches: Array
    """For each query, its best database frame; -1 where there is none yet."""
    scores: Array
    accepted: Array
    evaluation: PlaceEvaluation | None


class _Answers(NamedTuple):
    matches: Array
    scores: Array
    accepted: Array
    ranking: Ranking


def recognise_places(
    database: StrPath,
    queries: StrPath | None = None,
    output: StrPath | None = None,
    *,
    add: Sequence[StrPath] = (),
    save: StrPath | None = None,
    config: StrPath | None = None,
    progress: bool = False,
    **settings: Any,
) -> PlacesResult:
    """What `oilbird places` does. Keywords such as `tolerance=2` or `single_frame=True` are its flags."""
    chosen = PlacesConfig.resolve(config, settings)
    paths = [Path(path) for path in (database, *add, *filter(None, [queries]))]
    opened = [open_input(path, chosen) for path in paths]
    if save:
        check_replaceable(Path(save))
    describer = Describer(chosen, progress)
    refuse_unused_flags(opened, chosen, describer.notes)
    describer.choose(opened[0])
    matrix = _as_similarities(opened, chosen, describer.notes)
    if matrix is not None and save:
        raise InputError(f"{database} is a similarity matrix, which cannot be saved as a database")
    if matrix is not None:
        chosen.refuse_unused("a similarity matrix is used whole", "jump", "n_scans")
    inputs = [*paths, *chosen.poses, *filter(None, [chosen.pairs, chosen.rig])]
    folder = ResultFolder(output, f"places_{paths[0].stem}", inputs)

    if matrix is None:
        parts = list(map(describer.describe, paths, opened))
        sources = [sum(parts[1 : 1 + len(add)], parts[0]), *parts[1 + len(add) :]]
    else:
        sources = _profiles(matrix, paths[0], chosen, describer.notes)
    known, online = sources[0], len(sources) == 1
    counts = [len(source.frames) for source in sources]
    truth = find_truth(chosen, counts, [source.recording for source in sources], describer.notes)
    if save:
        describer.save(known, Path(save))

    start = process_time()
    diagnoses = [diagnose(known.frames, not chosen.single_frame)]
    diagnoses += [
        diagnose(asked.frames, not chosen.single_frame, diagnoses[0].ordered) for asked in sources[1:]
    ]
    stages, reasons = _stages(known.frames, diagnoses, chosen, is_matrix=matrix is not None)
    if matrix is not None and stages.sequence != "none":
        describer.notes.append(
            "These results are after the sequence stage. --single-frame scores the matrix as it was given."
        )
    found = _match(sources, diagnoses, stages) if matrix is None else match_matrix(matrix, stages, online)
    answers = _collect(found, counts, stages, folder.draft, progress)
    matching_ms = 1e3 * (process_time() - start) / counts[-1]

    evaluation = evaluate_places(answers.ranking, truth, answers.accepted) if truth else None
    if evaluation and not evaluation.summary["queries_with_a_match"]:
        describer.notes.append("By the truth given, no query has a match, so every recall is 0.")
    summary = {
        "database": str(database),
        "queries": str(queries) if queries else None,
        "database_frames": counts[0],
        "query_frames": counts[-1],
        "accepted": int(answers.accepted.sum()),
        "descriptor": known.frames.descriptor.name,
        "seed": chosen.seed,
        "stages": asdict(stages),
        "reasons": reasons,
        "diagnosis": dict(zip(("database", "queries"), map(Diagnosis.summary, diagnoses), strict=False)),
        "extracting_ms": 1e3 * describer.extracting_s / describer.extracted if describer.extracted else None,
        "matching_ms": matching_ms,
        **(evaluation.summary if evaluation else {}),
        "notes": describer.notes,
    }
    summary = folder.write_summary(summary | {"properties": properties(summary, known.frames)})
    chosen.save(folder.draft / "config.toml")
    _write_tables(folder.draft, answers, sources)
    write_places_report(folder.draft / "report.html", summary, *answers, evaluation, sources[0], sources[-1])
    folder.publish()
    if describer.extracted:
        FeatureCache(describer.descriptor.name).prune()
    return PlacesResult(folder.path, summary, answers.matches, answers.scores, answers.accepted, evaluation)


def _as_similarities(opened: list[Any], config: PlacesConfig, notes: list[str]) -> Array | None:
    matrix = opened[0] if len(opened) == 1 and isinstance(opened[0], np.ndarray) else None
    if config.similarity and matrix is None:
        raise InputError("--similarity takes one .npy file, with a row for each query, and no QUERIES")
    if matrix is None or config.similarity:
        return matrix
    if len(matrix) != matrix.shape[1] or config.descriptor:
        return None
    notes.append(
        "The square array is taken as similarities, a row a query. For descriptors, --descriptor given."
    )
    return matrix


def _profiles(matrix: Array, path: Path, config: PlacesConfig, notes: list[str]) -> list[Source]:
    """To the diagnosis, a frame's similarities serve as its descriptor. A symmetric matrix is of one set."""
    symmetric = len(matrix) == matrix.shape[1] and np.allclose(
        matrix[:PROFILE], matrix.T[:PROFILE], atol=1e-5
    )
    if symmetric and config.tolerance is not None and not config.pairs:
        notes.append("The matrix is symmetric, so its diagonal may only compare each frame with itself.")
        symmetric = False
    sides = [matrix] if symmetric else [matrix.T, matrix]
    profiles = (side[:, spread(side.shape[1], PROFILE)].astype(np.float32) for side in sides)
    return [Source(Database(Descriptor(), rows), [], [(str(path), len(rows))]) for rows in profiles]


def _stages(
    database: Database, diagnoses: list[Diagnosis], config: PlacesConfig, is_matrix: bool
) -> tuple[Stages, dict[str, str]]:
    asked = diagnoses[1] if len(diagnoses) > 1 else None
    stages, reasons = choose_stages(database, diagnoses[0], asked, config.single_frame)
    forced = config.model_dump(include=STAGES, exclude_none=True)
    reasons |= dict.fromkeys(forced, "It was asked for.")
    if forced.get("rerank") and not database.descriptor.candidates:
        raise InputError(
            f"{database.descriptor.name} has no local features to re-rank by; leave rerank unset"
        )
    if forced.get("standardize") == "online" and not asked:
        raise InputError("--standardize online is for a separate set of queries; use set or condition")
    if is_matrix:
        untouched = {"standardize": "none", "pca": 0, "search": "exact"}
        if any(forced.get(name, value) != value for name, value in untouched.items()):
            raise InputError("a similarity matrix has no descriptors to standardize, shorten or search")
        forced |= untouched
        reasons |= dict.fromkeys(untouched, "The similarities were given.")
    return replace(stages, **forced), reasons


def _match(sources: list[Source], diagnoses: list[Diagnosis], stages: Stages) -> Iterator[Match]:
    conditions = diagnoses[0].conditions if stages.standardize in ("condition", "online") else None
    matcher = Matcher(sources[0].frames, stages, conditions)
    return matcher.match(sources[1].frames, diagnoses[1].conditions) if sources[1:] else matcher.match_past()


def _collect(
    found: Iterable[Match], counts: list[int], stages: Stages, folder: Path, shown: bool
) -> _Answers:
    size, count = counts[0], counts[-1]
    whole = stages.search == "exact" and size * count <= MOST_PAIRS
    shape = (count, size if whole else min(KEPT, size))
    table = np.lib.format.open_memmap(folder / "similarity.npy", "w+", np.float32, shape)
    frames, rows, answers = None if whole else np.full(shape, -1), np.asarray(table), []
    with progress_bar("Matching", count, shown) as advance:
        for query, match in enumerate(found):
            kept = slice(None) if frames is None else np.sort(largest(match.scores, KEPT))
            scores = match.scores[kept]
            rows[query, : len(scores)], rows[query, len(scores) :] = scores, -np.inf
            if frames is not None:
                frames[query, : len(scores)] = match.frames[kept]
            answers.append(match[:3])
            advance()
    table.flush()
    if frames is not None:
        np.save(folder / "candidates.npy", frames)
    matches, best, accepted = map(np.array, zip(*answers, strict=True))
    return _Answers(matches, best, accepted, Ranking(rows, frames, size, online=len(counts) == 1))


def _write_tables(folder: Path, answers: _Answers, sources: list[Source]) -> None:
    rows = zip(
        answers.matches, np.where(answers.matches < 0, 0, answers.scores), answers.accepted, strict=True
    )
    lines = (f"{query},{match},{score:.9g},{int(ok)}\n" for query, (match, score, ok) in enumerate(rows))
    write_text(folder / "matches.csv", "query,match,score,accepted\n" + "".join(lines))
    if sources[0].names:
        roles = zip(("database", "queries"), sources, strict=False)
        frames = ((role, *frame) for role, source in roles for frame in enumerate(source.names))
        write_table(folder / "frames.csv", ["set", "frame", "name"], frames)
