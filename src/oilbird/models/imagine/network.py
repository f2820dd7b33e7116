"""Both stages as one network, with the training pairs that its baselines need."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.models.imagine.coder import CODE_SIZE, Coder
from oilbird.models.imagine.transformer import Tables, Transformer

_THUMBNAIL = 32


class ImagineNet(nn.Module):
    def __init__(
        self,
        *,
        size: int,
        patch: int,
        coder_width: int,
        coder_blocks: int,
        layers: int,
        heads: int,
        width: int,
        categories: int = 256,
        examples: int = 0,
        aspect: float = 1.0,
    ) -> None:
        """`aspect` is the camera's width over its height, before its pictures were made square."""
        self.config = {name: value for name, value in locals().items() if isinstance(value, int | float)}
        super().__init__()
        self.size, self.categories, self.aspect = size, categories, aspect
        self.radar = Coder(size, patch, categories, coder_width, coder_blocks)
        self.camera = Coder(size, patch, categories, coder_width, coder_blocks)
        self.transformer = Transformer(size // patch, categories, CODE_SIZE + patch**2, layers, heads, width)
        self.examples = Examples(examples, size)

    def tables(self) -> Tables:
        return self.transformer.tables(self.radar.traits(), self.camera.traits())


class Examples(nn.Module):
    """Pairs from the training. The network never looks at them."""

    thumbnails: Tensor
    camera: Tensor

    def __init__(self, count: int, size: int) -> None:
        super().__init__()
        self.register_buffer("thumbnails", torch.zeros(count, _THUMBNAIL**2, dtype=torch.uint8))
        self.register_buffer("camera", torch.zeros(count, size, size, 3, dtype=torch.uint8))

    def holding(self, radar: Tensor, camera: Tensor) -> Self:
        self.thumbnails, self.camera = _thumbnails(radar), camera
        return self

    def mean(self) -> Tensor:
        return sum((part.sum(0) for part in self.camera.split(64)), torch.tensor(0)) / len(self.camera)

    def nearest(self, radar: Tensor) -> Tensor:
        """The camera's picture for the most similar radar picture."""
        distances = torch.cdist(_thumbnails(radar).to(self.thumbnails).float(), self.thumbnails.float())
        return self.camera[distances.argmin(1).to(self.camera.device)]


def _thumbnails(radar: Tensor) -> Tensor:
    greys = (functional.adaptive_avg_pool2d(part.float().mean(-1), _THUMBNAIL) for part in radar.split(64))
    return torch.cat([grey.flatten(1).round().byte() for grey in greys])
