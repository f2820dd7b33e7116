"""What the trainer asks of a kind of model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from oilbird.geometry import Array

if TYPE_CHECKING:
    from torch import Tensor, nn


class Comparison(NamedTuple):
    measure: str
    default: float
    learned: float
    higher_is_better: bool = False
    """If so, and it is decisive, it is a percentage."""
    decisive: bool = False
    """Whether it measures the very job that `--model` changes."""
    baselines: dict[str, float] | None = None
    """Other methods that it must beat, by name."""


class Panel(NamedTuple):
    title: str
    values: Array
    """An image, or (N, 3) x, y and a shade from 0 to 1 if it is a `cloud`."""
    cloud: bool = True
    reach_m: float = 80.0
    """How much of a cloud is drawn."""


class Validation(NamedTuple):
    comparisons: list[Comparison]
    panels: list[Panel]
    notes: tuple[str, ...] = ()
    default: str = "Default"
    """The name of what the comparisons hold it against."""


class Stage(NamedTuple):
    """A stretch of the training, with its own warm-up and decay."""

    share: float
    """Of the steps. The shares of a task add up to 1."""
    trains: "nn.Module"
    """The part of the network that its losses reach. The rest stands still."""
    pace: float = 1.0
    """Multiplies the task's learning rate."""


class Task(Protocol):
    """It keeps no state outside its network, which is what makes a resumed run exact.

    It may have `stages`, a sequence of `Stage`. Each batch then reaches `losses` with two more scalars:
    `stage`, counted from 0, and `progress`, which rises from 0 to 1 within each stage.
    """

    steps: int
    """The default."""
    learning_rate: float

    @property
    def network(self) -> "nn.Module":
        """Its `config` holds the keywords that build it."""

    def batch(self, rng: np.random.Generator) -> "Mapping[str, Tensor]": ...

    def losses(self, batch: "Mapping[str, Tensor]") -> "dict[str, Tensor]":
        """Scalars, whose sum is minimised. The batch is on the network's device."""

    def validate(self) -> Validation:
        """On data that no batch drew from, beside the classical default."""
