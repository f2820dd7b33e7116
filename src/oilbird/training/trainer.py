"""The training loop: seeded, resumable, and spread over the processes that torchrun starts."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from math import cos, nan, pi
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import distributed

from oilbird.errors import InputError
from oilbird.files import replacing
from oilbird.training.task import Stage, Task

CHECKPOINT_VERSION = 1
CHECKPOINT_EVERY_S = 10.0
WARM_UP = 0.03  # of a stage's steps


@dataclass(frozen=True)
class Worker:
    """This process's place in the job."""

    device: torch.device
    rank: int = 0
    count: int = 1

    def wait_for_all(self) -> None:
        if self.count > 1:
            distributed.barrier()


@contextmanager
def worker_on(device: str) -> Iterator[Worker]:
    """`device` is auto, cpu, cuda or mps. Under torchrun, each process takes the GPU of its local rank."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    usable = [name for name, present in available.items() if present]
    if device not in ("auto", *usable):
        raise InputError(f"torch has no device '{device}' here; use --device {' or '.join(usable)}")
    chosen, count = (
        torch.device(usable[0] if device == "auto" else device),
        int(os.environ.get("WORLD_SIZE", 1)),
    )
    if count == 1:
        yield Worker(chosen)
        return
    own_gpu = False
    if chosen.type == "cuda":
        chosen = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(chosen)
        own_gpu = int(os.environ["LOCAL_WORLD_SIZE"]) <= torch.cuda.device_count()
    distributed.init_process_group("nccl" if own_gpu else "gloo")  # NCCL refuses to share a GPU
    try:
        yield Worker(chosen, distributed.get_rank(), count)
    finally:
        distributed.destroy_process_group()


def read_checkpoint(path: Path, job: str) -> dict[str, Any]:
    remedy = "delete it to start again, or name another folder"
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        same = (state["version"], state["job"]) == (CHECKPOINT_VERSION, job)
    except Exception as error:  # torch fails on a damaged file with any exception at all
        raise InputError(f"the checkpoint {path} is damaged; {remedy}") from error
    if not same:
        raise InputError(
            f"{path} is from a run with other recordings or settings; repeat that command, {remedy}"
        )
    return dict(state)


class Trainer:
    """Each step's randomness comes from the seed, the step and the rank alone."""

    def __init__(self, task: Task, worker: Worker, steps: int, seed: int) -> None:
        self._task, self._worker, self._seed = task, worker, seed
        self.steps = steps
        self.history: list[dict[str, float]] = []
        """The losses of each step so far. Those of another stage are NaN."""
        self._network = task.network.to(worker.device)
        self._optimiser = torch.optim.AdamW(self._network.parameters(), task.learning_rate, weight_decay=0.02)
        self._stages: Sequence[Stage] = getattr(task, "stages", [Stage(1.0, self._network)])
        shares = accumulate(stage.share for stage in self._stages[:-1])
        self._bounds = [0, *(round(share * steps) for share in shares), steps]

    def fit(self, checkpoint: Path | None, job: str, should_stop: Callable[[], bool]) -> Iterator[None]:
        """Yields after each step, and saves as it goes. `job` identifies the data and the settings."""
        self._network.train()
        saved, ending = monotonic(), len(self.history) >= self.steps
        while not ending:
            self.step()
            ending = len(self.history) == self.steps or should_stop()
            if checkpoint and (ending or monotonic() - saved > CHECKPOINT_EVERY_S):
                self.save(checkpoint, job)
                saved = monotonic()
            yield
        self._network.eval()

    def step(self) -> None:
        step, worker = len(self.history), self._worker
        rng = np.random.default_rng([self._seed, step, worker.rank])
        torch.manual_seed(int(rng.integers(2**62)))
        number = min(bisect_right(self._bounds, step), len(self._stages)) - 1
        stage, (first, end) = self._stages[number], self._bounds[number : number + 2]
        done = (step - first + 1) / (end - first + 1)
        batch = dict(self._task.batch(rng))
        if hasattr(self._task, "stages"):
            batch |= {"stage": torch.tensor(number), "progress": torch.tensor(done)}
        losses = self._task.losses({name: each.to(worker.device) for name, each in batch.items()})
        self._optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        if worker.count > 1:
            self._average_gradients(stage.trains)
        peak = self._task.learning_rate * stage.pace
        for group in self._optimiser.param_groups:
            group["lr"] = peak * min(done / WARM_UP, 1) * (1 + cos(pi * done)) / 2
        if torch.nn.utils.clip_grad_norm_(stage.trains.parameters(), 1.0).isfinite():
            self._optimiser.step()
        self._record({name: loss.item() for name, loss in losses.items()})

    def save(self, path: Path, job: str) -> None:
        names = list(self.history[0])
        state = {
            "version": CHECKPOINT_VERSION,
            "job": job,
            "network": self._network.state_dict(),
            "optimiser": self._optimiser.state_dict(),
            "names": names,
            "history": torch.tensor([[losses[name] for name in names] for losses in self.history]),
        }
        with replacing(path) as draft:
            torch.save(state, draft)

    def resume(self, path: Path, job: str) -> None:
        state = read_checkpoint(path, job)
        self._network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])
        self.history = [dict(zip(state["names"], row, strict=True)) for row in state["history"].tolist()]

    def _record(self, losses: dict[str, float]) -> None:
        known = dict.fromkeys(self.history[0] if self.history else losses, nan)
        for name in (name for name in losses if name not in known):
            for earlier in self.history:
                earlier[name] = nan
        self.history.append(known | losses)

    def _average_gradients(self, trained: torch.nn.Module) -> None:
        parameters = [each for each in trained.parameters() if each.requires_grad]
        flat = torch.cat([(torch.zeros_like(p) if p.grad is None else p.grad).flatten() for p in parameters])
        distributed.all_reduce(flat)
        shares = (flat / self._worker.count).split([each.numel() for each in parameters])
        for parameter, share in zip(parameters, shares, strict=True):
            parameter.grad = share.view(parameter.shape)
