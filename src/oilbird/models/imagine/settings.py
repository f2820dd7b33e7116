"""The sizes of the network, and the choices of sampling. None of this needs torch."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field


class Preset(NamedTuple):
    size: int
    patch: int
    coder_width: int
    coder_blocks: int
    layers: int
    heads: int
    width: int
    steps: tuple[int, int]
    """The most for each stage."""
    learning_rate: float

    def network(self) -> dict[str, Any]:
        return {
            name: value for name, value in self._asdict().items() if name not in ("steps", "learning_rate")
        }


PRESETS = {
    "cpu": Preset(64, 8, 128, 2, layers=3, heads=2, width=64, steps=(3000, 7000), learning_rate=4e-3),
    "paper": Preset(
        256, 16, 384, 4, layers=8, heads=8, width=512, steps=(10_000, 30_000), learning_rate=6e-4
    ),
}


class Sampling(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    temperature: float = Field(default=1.0, ge=0, le=100)
    """0 takes the likeliest token."""
    top_k: int | None = Field(default=None, ge=1)
    top_p: float = Field(default=0.95, gt=0, le=1)
    """The nucleus: the fewest tokens that hold this much probability."""
    samples: int = Field(default=16, ge=1, le=64)
    temporal: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
