from pathlib import Path
from typing import Literal

from oilbird.cli.options import Count, Output, RecordingFlags, Switch, given


def command(
    recording: Path,
    /,
    *,
    model: Path,
    output: Output = None,
    temperature: float = 1.0,
    top_k: Count = None,
    top_p: float = 0.95,
    samples: int = 16,
    temporal: Switch = False,
    seed: int = 0,
    camera: Path | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    config: Path | None = None,
    threads: Count = None,
    reading: RecordingFlags | None = None,
) -> None:
    """Synthesize camera views from radar alone.

    Parameters
    ----------
    recording
        Raw samples, polar scans or radar images. A camera, if there is one, is only shown and scored.
    model
        A folder from `oilbird train imagine`.
    temperature
        Higher is bolder. 0 takes the likeliest token.
    top_k
        Draw from only so many of the likeliest tokens.
    top_p
        Draw from only the likeliest tokens that hold this much probability.
    samples
        How many views to draw of each frame. The most typical is shown, and their spread is the uncertainty.
    temporal
        Keep each frame close to the last, which cuts flicker.
    seed
        Chooses the samples.
    camera
        The camera's folder of images, or its video, if the recording does not hold it.
    device
        Where to run. auto takes a GPU if there is one.
    config
        TOML file of settings for reading the recording.
    threads
        How many threads to use.
    """
    from oilbird.workflows.imagine import imagine

    result = imagine(
        recording,
        model,
        output,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        samples=samples,
        temporal=temporal,
        seed=seed,
        camera_path=camera,
        device=device,
        config=config,
        threads=threads,
        progress=True,
        **given(reading),
    )
    summary = result.summary
    print(
        *summary["notes"], f"Frames: {summary['frames']}, at {summary['estimator_ms']:.0f} ms each.", sep="\n"
    )
    print(summary["verdict"], f"Report: {result.folder / 'report.html'}", sep="\n")
