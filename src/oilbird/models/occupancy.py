"""A U-Net that translates a picture into lidar-like occupancy, and the critic that may help to train it."""

from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.geometry import Array
from oilbird.models.layers import UNet, device_of

Reads = Literal["scan", "range-azimuth", "range-Doppler", "overhead"]
RETURN_FEATURES, CONTEXT = 59, 8
USUAL_LOGIT = -4.0  # most cells are empty


class Shape(NamedTuple):
    """The U-Net works on blocks of cells, which is several times cheaper than on cells, and as sharp."""

    channels: int
    block_in: tuple[int, int]
    block_out: tuple[int, int]
    widths: tuple[int, ...]
    context: int = 0
    """Features of each block, besides its occupancy."""


SHAPES: dict[Reads, Shape] = {
    "scan": Shape(2, (4, 4), (4, 4), (16, 32, 32), CONTEXT),
    "range-azimuth": Shape(7, (2, 2), (2, 4), (32, 48, 64, 96, 128)),
    "range-Doppler": Shape(3, (2, 2), (2, 2), (16, 24, 32)),
    "overhead": Shape(3, (2, 2), (2, 2), (24, 32, 48, 64)),
}


class OccupancyNet(nn.Module):
    """`details` say how the input was made, so that it is made in the same way when the model is used."""

    def __init__(self, reads: Reads, adversarial: bool = False, **details: float) -> None:
        super().__init__()
        if reads not in SHAPES:
            raise ValueError(f"no network reads {reads}")
        self.config: dict[str, Any] = {"reads": reads, "adversarial": adversarial, **details}
        self.reads, self.shape = reads, SHAPES[reads]
        channels, block_in, block_out, widths, context = self.shape
        inputs, self._cells = channels * block_in[0] * block_in[1], block_out[0] * block_out[1]
        self.unet = UNet(inputs, widths, self._cells + context)
        if reads != "scan":  # learns several times sooner
            for layer in list(self.unet.modules()):
                if isinstance(layer, nn.Sequential) and isinstance(layer[0], nn.Conv2d):
                    layer.insert(1, nn.BatchNorm2d(layer[0].out_channels))
        self.unet.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        with torch.no_grad():
            self.unet.last.weight *= 0.1
        if reads == "scan":
            self.judge = nn.Sequential(
                nn.Linear(RETURN_FEATURES + context, 32),
                nn.ReLU(),
                nn.Linear(32, 32),
                nn.ReLU(),
                nn.Linear(32, 4),
            )
        # A task keeps no state of its own, so the critic lives here, where a checkpoint finds it.
        self.critic = _critic(inputs + self._cells) if adversarial else None

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """(B, rows, columns) logits and each block's context, from (B, channels, rows, columns)."""
        blocks = _folded(pictures, self.shape.block_in)
        (rows, columns), stride = blocks.shape[2:], 2 ** (len(self.shape.widths) - 1)
        padded = functional.pad(blocks, (0, -columns % stride, 0, -rows % stride))
        cells, context = self.unet(padded)[..., :rows, :columns].split([self._cells, self.shape.context], 1)
        logits = cells.unflatten(1, self.shape.block_out).permute(0, 3, 1, 4, 2).flatten(3).flatten(1, 2)
        sizes = zip(pictures.shape[2:], self.shape.block_in, self.shape.block_out, strict=True)
        height, width = (size * out // into for size, into, out in sizes)
        return logits[:, :height, :width] + USUAL_LOGIT, context

    def paired(self, pictures: Tensor, occupancy: Tensor) -> Tensor:
        """What the critic reads."""
        parts = _folded(pictures, self.shape.block_in), _folded(occupancy[:, None], self.shape.block_out)
        return torch.cat(parts, 1)

    @torch.inference_mode()
    def occupancy(self, picture: Array) -> Array:
        """(rows, columns) from 0 to 1, from one (channels, rows, columns) picture."""
        pictures = torch.from_numpy(np.ascontiguousarray(picture, np.float32))[None].to(device_of(self))
        return self(pictures)[0][0].sigmoid().cpu().numpy()


def _folded(pictures: Tensor, block: tuple[int, int]) -> Tensor:
    """With the cells of each block as channels."""
    down, across = block
    whole = functional.pad(pictures, (0, -pictures.shape[3] % across, 0, -pictures.shape[2] % down))
    cells = whole.unflatten(3, (-1, across)).unflatten(2, (-1, down))
    return cells.permute(0, 2, 4, 1, 3, 5).flatten(3).permute(0, 3, 1, 2)


def _critic(inputs: int) -> nn.Module:
    """Scores each patch of an input and its occupancy: 1 if it looks measured, 0 if predicted."""
    return nn.Sequential(
        nn.Conv2d(inputs, 16, 3, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(16, 32, 3, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(32, 1, 3, 1, 1),
    )
