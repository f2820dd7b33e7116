from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from oilbird.cli.options import Output, RecordingFlags, RunningFlags, Switch, given
from oilbird.places.stages import Search, Sequencing, Standardization


def command(
    database: Path,
    queries: Path | None = None,
    /,
    *,
    output: Output = None,
    descriptor: Literal["dinov2", "vlad", "thumbnail", "radar", "given"] | None = None,
    model: str | None = None,
    single_frame: Switch = False,
    similarity: Switch = False,
    add: list[Path] | None = None,
    save: Path | None = None,
    tolerance: Annotated[int | None, Parameter(group="Truth")] = None,
    pairs: Annotated[Path | None, Parameter(group="Truth")] = None,
    poses: Annotated[list[Path] | None, Parameter(group="Truth")] = None,
    radius: Annotated[float | None, Parameter(group="Truth")] = None,
    angle: Annotated[float | None, Parameter(group="Truth")] = None,
    ignore: Annotated[float | None, Parameter(group="Truth")] = None,
    standardize: Annotated[Standardization | None, Parameter(group="Stages")] = None,
    pca: Annotated[int | None, Parameter(group="Stages")] = None,
    search: Annotated[Search | None, Parameter(group="Stages")] = None,
    no_rerank: Annotated[Switch, Parameter(group="Stages")] = False,
    sequence: Annotated[Sequencing | None, Parameter(group="Stages")] = None,
    seed: Annotated[int | None, Parameter(group="Stages")] = None,
    reading: RecordingFlags | None = None,
    running: RunningFlags | None = None,
) -> None:
    """Recognise places in images, videos or radar recordings, and score the matches.

    Parameters
    ----------
    database
        A folder of images, a video, a radar recording, a .npy file or a saved database.
    queries
        Likewise. Without it, each frame is matched to its past.
    descriptor
        For cameras dinov2 is the default; vlad and thumbnail need no download.
    model
        A DINOv2 model's name or folder; for a radar, a model from `oilbird train`.
    single_frame
        Forbid any use of the frames' order.
    similarity
        DATABASE is a similarity matrix with a row for each query.
    add
        Extend the database with these frames. Repeat it for several.
    save
        Save the database to this file, such as town.places.
    tolerance
        Query n shows database frame n, give or take this many frames.
    pairs
        A table of query and database frame numbers that show the same place.
    poses
        The database's poses. Repeat it for those of the queries.
    radius
        Poses within this many metres show the same place; 25 by default.
    angle
        They must also be turned by no more than this many degrees.
    ignore
        Pairs this far beyond the tolerance or radius count neither way.
    standardize
        Whose mean a query loses. Stages that are not given are chosen from the data.
    pca
        Keep this many principal components; 0 for none.
    search
        How the database is searched.
    no_rerank
        Do not check the best matches by their local features.
    sequence
        How the frames' order is used.
    seed
        For the k-means of VLAD's vocabulary.
    """
    settings = {name: value for name, value in locals().items() if value is not False}
    for name in ("reading", "running", "no_rerank", "add"):
        settings.pop(name, None)

    from oilbird.report.places import verdict
    from oilbird.workflows.places import recognise_places

    rerank = False if no_rerank else None
    result = recognise_places(
        **settings, **given(reading, running), add=add or (), rerank=rerank, progress=True
    )
    stages = ", ".join(f"{name} {result.summary['stages'][name]}" for name in result.summary["reasons"])
    print(*result.summary["notes"], f"Descriptor {result.summary['descriptor']}; {stages.lower()}.", sep="\n")
    print(verdict(result.summary)[1], f"Report: {result.folder / 'report.html'}", sep="\n")
