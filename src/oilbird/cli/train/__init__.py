"""Learn a model from your own recordings, with no labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from oilbird.cli.options import Count, RecordingFlags, Switch, given

Reference = Annotated[Switch, Parameter(help="Take poses from each recording's reference, not from SLAM.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class TrainingFlags:
    output: Annotated[Path, Parameter(alias="-o")]
    """Folder for the model. After a stop, the same command resumes."""
    steps: Count = None
    """How many steps to train for. The default takes some minutes on one core."""
    seed: int = 0
    """Chooses the first weights and the batches."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where to train. auto takes a GPU if there is one."""
    config: Path | None = None
    """TOML file of settings for reading the recordings, and for SLAM where that gives poses."""
    threads: Count = None
    """How many threads to train with."""


def train_and_print(
    model: str, recordings: list[Path], training: TrainingFlags, reading: RecordingFlags | None, **flags: Any
) -> None:
    from oilbird.workflows.train import train

    if not (result := train(model, recordings, progress=True, **vars(training), **given(reading), **flags)):
        return
    summary = result.summary
    for note in summary["notes"]:
        print(note)
    for row in summary["validation"]:
        others = {summary["default"]: row["default"], **(row["baselines"] or {})}
        against = ", ".join(f"{name}: {value:.3g}" for name, value in others.items())
        print(f"{row['measure']}: {row['learned']:.3g} ({against})")
    print(summary["verdict"], f"Report: {result.folder / 'report.html'}", sep="\n")
