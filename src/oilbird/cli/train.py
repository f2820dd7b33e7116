from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from oilbird.cli.options import Count, RecordingFlags, Switch, given


def command(
    model: Literal["mask", "keypoints", "places"],
    recordings: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    steps: Count = None,
    seed: int = 0,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    reference: Switch = False,
    unsupervised: Switch = False,
    loss: Literal["contrastive", "triplet"] | None = None,
    lidar: Path | None = None,
    config: Path | None = None,
    threads: Count = None,
    reading: RecordingFlags | None = None,
) -> None:
    """Learn a model from your own recordings, with no labels.

    Parameters
    ----------
    model
        mask weights returns, keypoints registers loops, and places describes places.
    recordings
        Drives from one sensor.
    output
        Folder for the model. After a stop, the same command resumes.
    steps
        How many steps to train for. The default takes a few minutes on one core.
    seed
        Chooses the first weights and the batches.
    device
        Where to train. auto takes a GPU if there is one.
    reference
        Take poses from each recording's reference instead of from SLAM.
    unsupervised
        For keypoints: use no poses, but expectation-maximization.
    loss
        For places. The default is contrastive.
    lidar
        For places: a lidar map in the reference's frame, to learn radar against lidar too.
    config
        TOML file of settings for the SLAM that gives the poses.
    threads
        How many threads to train with.
    """
    from oilbird.workflows.train import train

    flags = {
        "steps": steps,
        "seed": seed,
        "reference": reference,
        "unsupervised": unsupervised,
        "loss": loss,
        "lidar": lidar,
    }
    result = train(
        model,
        recordings,
        output,
        config=config,
        device=device,
        progress=True,
        threads=threads,
        **flags,
        **given(reading),
    )
    if result:
        rows = result.summary["validation"]
        print(
            *result.summary["notes"],
            *(
                f"{row['measure']}: {row['learned']:.3g}, against {row['default']:.3g} by default"
                for row in rows
            ),
            result.summary["verdict"],
            f"Report: {result.folder / 'report.html'}",
            sep="\n",
        )
