"""One run of a batch, as a worker does it."""

import json
from hashlib import sha256
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from oilbird import __version__
from oilbird.errors import OilbirdError
from oilbird.files import write_text
from oilbird.workflows import drive
from oilbird.workflows.config import Config
from oilbird.workflows.results import SUMMARY


class Job(NamedTuple):
    recording: Path
    config: Config
    batch: Path
    name: str
    settings: str

    @property
    def folder(self) -> Path:
        return self.batch / "runs" / self.name / self.settings

    @property
    def receipt(self) -> Path:
        """Written last, so that it exists only for a run that finished."""
        return self.batch / "receipts" / self.name / f"{self.settings}.json"


class Outcome(NamedTuple):
    status: str
    """done, unchanged or failed."""
    summary: dict[str, Any] | None = None
    seconds: float | None = None
    error: str = ""


def attempt(job: Job) -> Outcome:
    try:
        return _run_if_changed(job)
    except (OilbirdError, OSError) as error:
        return Outcome("failed", error=" ".join(str(error).splitlines()))


def _run_if_changed(job: Job) -> Outcome:
    start, inputs = perf_counter(), _fingerprint(job)
    if earlier := _earlier_outcome(job, inputs):
        return earlier

    from oilbird.workflows.run import run

    job.receipt.unlink(missing_ok=True)
    summary = run(job.recording, job.folder, config=job.config).summary
    seconds = perf_counter() - start
    write_text(job.receipt, json.dumps({"inputs": inputs, "results": _results(job), "seconds": seconds}))
    return Outcome("done", summary, seconds)


def _earlier_outcome(job: Job, inputs: str) -> Outcome | None:
    try:
        receipt = json.loads(job.receipt.read_bytes())
        if (receipt["inputs"], receipt["results"]) != (inputs, _results(job)):
            return None
        return Outcome("unchanged", json.loads((job.folder / SUMMARY).read_bytes()), receipt["seconds"])
    except (OSError, ValueError, LookupError):
        return None


def _fingerprint(job: Job) -> str:
    """Files count by name, size and time of change. The rig and the reference may lie elsewhere."""
    config, recording = job.config, drive.opened(job.recording, job.config)
    digest = sha256(f"{__version__}{config.model_dump_json(exclude={'threads'})}{recording.rig}".encode())
    for root in filter(
        None, (job.recording, config.rig, config.chirp, config.model, config.board, config.features)
    ):
        for path in _files(Path(str(root))):
            if not path.is_relative_to(job.batch):
                digest.update(bytes(path) + f"{(stat := path.stat()).st_size} {stat.st_mtime_ns}".encode())
    digest.update(recording.scan_times_ns.tobytes() + recording.imu_times_ns.tobytes())
    if reference := recording.reference():
        digest.update(reference.times_ns.tobytes() + reference.T_world_body.tobytes())
    return digest.hexdigest()


def _results(job: Job) -> str:
    """Changes if a result is deleted, or replaced by another run's."""
    names = "".join(path.name for path in _files(job.folder))
    return sha256(names.encode() + (job.folder / SUMMARY).read_bytes()).hexdigest()


def _files(root: Path) -> list[Path]:
    """`*/**` also enters a linked folder, such as scans that are kept on another disk."""
    found = {root, *root.glob("[!.]*"), *root.glob("[!.]*/**/[!.]*")}
    return sorted(path for path in found if path.is_file())
