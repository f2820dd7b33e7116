"""From recordings to a trained model and its report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from time import process_time
from typing import TYPE_CHECKING, Any

from oilbird.errors import InputError
from oilbird.files import StrPath, replacing
from oilbird.formats import Recording
from oilbird.models.saved import require_torch, save_model
from oilbird.report.training import verdict, write_training_report
from oilbird.workflows.config import Config, resolve
from oilbird.workflows.progress import deferred_interrupt, progress_bar
from oilbird.workflows.results import DRAFT, ResultFolder
from oilbird.workflows.trainable import CommonOptions, Material, Source, trainable

if TYPE_CHECKING:
    from oilbird.training.trainer import Trainer

CHECKPOINT = "checkpoint.pt"


@dataclass(frozen=True, eq=False)
class TrainingResult:
    folder: Path
    summary: dict[str, Any]


def train(
    model: str,
    recordings: Source | Sequence[Source],
    output: StrPath,
    *,
    config: StrPath | Config | None = None,
    device: str = "auto",
    progress: bool = False,
    **settings: Any,
) -> TrainingResult | None:
    """What `oilbird train` does. Keywords such as `steps=500` are its flags.

    Under torchrun, only the first process writes, and the others return None.
    """
    kind = trainable(model)
    options = kind.Options.taken_from(settings)
    config = resolve(config, **settings).model_copy(update={"model": None})
    require_torch()
    os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    import torch

    from oilbird.training.trainer import Trainer, worker_on

    sources = [recordings] if isinstance(recordings, str | os.PathLike | Recording) else recordings
    if not sources:
        raise InputError("give at least one recording to train on")
    material: Material = kind.material(sources, config, options)
    start = process_time()
    torch.set_num_threads(config.threads)
    with worker_on(device) as worker:
        leads, job = worker.rank == 0, _job(model, material, config, options)
        if leads:
            folder, checkpoint = _open_folder(Path(output), model, material.paths, job)
        worker.wait_for_all()
        earlier = _checkpoint_in(Path(output))

        torch.manual_seed(options.seed)
        task, data = material.prepare(progress and leads)
        trainer = Trainer(task, worker, options.steps or task.steps, options.seed)
        if earlier:
            trainer.resume(earlier, job)
        worker.wait_for_all()
        resumed_at, prepared = len(trainer.history), process_time()
        _fit(trainer, checkpoint if leads else None, job, progress and leads)
    if not leads:
        return None

    trained = process_time()
    description = save_model(folder.draft, model, material.sensor, task.network)
    validation = task.validate()
    config.save(folder.draft / "config.toml")
    summary = folder.write_summary(
        {
            "model": model,
            "name": description.name,
            "recordings": [path.name for path in material.paths],
            "sensor": material.sensor,
            **options.model_dump(mode="json"),
            **data,
            "steps": trainer.steps,
            "resumed_at": resumed_at,
            "device": worker.device.type,
            "processes": worker.count,
            "parameters": sum(each.numel() for each in task.network.parameters()),
            "cpu_s": {
                "data": prepared - start,
                "training": trained - prepared,
                "validation": process_time() - trained,
            },
            "default": validation.default,
            "validation": [comparison._asdict() for comparison in validation.comparisons],
            "notes": [*validation.notes, *data["notes"]],
        }
    )
    write_training_report(folder.draft / "report.html", summary, trainer.history, validation.panels)
    (folder.draft / CHECKPOINT).unlink(missing_ok=True)
    folder.publish()
    return TrainingResult(folder.path, summary | {"verdict": verdict(summary)[1]})


def _fit(trainer: "Trainer", checkpoint: Path | None, job: str, progress: bool) -> None:
    with (
        deferred_interrupt() as interrupted,
        progress_bar("Training", trainer.steps - len(trainer.history), progress) as advance,
    ):
        for _ in trainer.fit(checkpoint, job, interrupted.is_set):
            advance()
    if interrupted.is_set():
        raise KeyboardInterrupt(f"the same command will resume from step {len(trainer.history)}")


def _job(model: str, material: Material, config: Config, options: CommonOptions) -> str:
    """What a checkpoint must share with this run. The device and the number of threads may change."""
    settings = f"{model}{options.model_dump_json()}{config.model_dump_json(exclude={'threads'})}"
    return sha256(settings.encode() + material.fingerprint).hexdigest()


def _checkpoint_in(output: Path) -> Path | None:
    return next(filter(Path.is_file, (output / CHECKPOINT, output / DRAFT / CHECKPOINT)), None)


def _open_folder(output: Path, model: str, inputs: Sequence[Path], job: str) -> tuple[ResultFolder, Path]:
    """And where the checkpoint goes. One beside an earlier model is in the draft, which opening clears."""
    from oilbird.training.trainer import read_checkpoint

    earlier = _checkpoint_in(output)
    if earlier:
        read_checkpoint(earlier, job)
    content = earlier and earlier.read_bytes()
    folder = ResultFolder(output, model, inputs)
    checkpoint = folder.journal(CHECKPOINT)
    if content:
        with replacing(checkpoint) as draft:
            draft.write_bytes(content)
    return folder, checkpoint
