"""Stage two: a transformer that reads the radar's tokens, and then predicts the camera's one by one."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_WAVES = 4  # along each axis, which tell a token's place
_GLANCE = 16  # features of each token in the short cut from radar to camera

Predictor = Callable[[Tensor], Tensor]
"""From the (B, N) camera tokens so far to the next one's (B, categories) logits."""


class Tables(NamedTuple):
    """The embeddings, which stay the same from token to token."""

    radar: Tensor
    left: Tensor
    above: Tensor
    output: Tensor
    places: Tensor


class Transformer(nn.Module):
    """Radar tokens all see each other. A camera token sees them, and the camera tokens before it."""

    def __init__(self, side: int, categories: int, traits: int, layers: int, heads: int, width: int) -> None:
        super().__init__()
        self.side, self.length, self._blank = side, side**2, categories
        self.embeddings = nn.ModuleList(_Embedding(categories, traits, width) for _ in range(4))
        self.places = nn.Parameter(0.02 * torch.randn(2, self.length, width))
        self.waves = nn.Linear(4 * _WAVES, 2 * width)
        self.glance = nn.Sequential(
            nn.Linear(width, _GLANCE),
            nn.Flatten(),
            nn.Linear(self.length * _GLANCE, 4 * self.length),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(4 * self.length, self.length * _GLANCE),
            nn.Unflatten(1, (self.length, _GLANCE)),
            nn.Linear(_GLANCE, width),
        )
        self.blocks = nn.ModuleList(_Block(width, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def tables(self, radar_traits: Tensor, camera_traits: Tensor) -> Tables:
        """From (categories, traits) numbers that describe each sensor's categories."""
        kinds = zip(self.embeddings, (radar_traits, *[camera_traits] * 3), strict=True)
        radar, left, above, output = (embedding(traits) for embedding, traits in kinds)
        line = torch.linspace(0, torch.pi, self.side, device=radar.device)
        angles = torch.cartesian_prod(line, line)[..., None] * torch.arange(1, _WAVES + 1).to(line)
        smooth = self.waves(torch.cat([angles.cos(), angles.sin()], 1).flatten(1))
        left, above = (functional.pad(table, (0, 0, 0, 1)) for table in (left, above))  # a row for a blank
        places = self.places + torch.stack(smooth.chunk(2, 1))
        return Tables(radar, left, above, output / output.shape[1] ** 0.5, places)

    def forward(
        self, tables: Tables, radar: Tensor, camera: Tensor, attention: list[Tensor] | None = None
    ) -> Tensor:
        """(B, N + 1, categories) logits of each of N camera tokens and of the next, if there is one.

        `attention` collects each layer's (B, heads, camera tokens, radar tokens) weights.
        """
        steps = min(camera.shape[1] + 1, self.length)
        if self.training:  # a random share of the camera's tokens is hidden, so that the radar must be used
            shares = torch.rand(len(camera), 1, device=camera.device)
            camera = camera.masked_fill(torch.rand(camera.shape, device=camera.device) < shares, self._blank)
        prefix, context = self._radar_inputs(tables, radar)
        x = torch.cat([prefix, self._camera_inputs(tables, context, camera, 0, steps)], 1)
        mask = x.new_full((x.shape[1], x.shape[1]), -torch.inf).triu(1)
        mask[:, : self.length] = 0
        for block in self.blocks:
            x, weights = block(x, mask, skipped=self.length if block is self.blocks[-1] else 0)
            if attention is not None:
                attention.append(weights[..., -steps:, : self.length])
        return (self.norm(x) @ tables.output.T).float()

    def predictor(self, tables: Tables, radar: Tensor, copies: int = 1, cached: bool = True) -> Predictor:
        """For `copies` sequences after each row of `radar`. Call it once for each token, in order."""
        if not cached:
            return lambda camera: self(tables, radar.repeat_interleave(copies, 0), camera)[:, -1]
        caches = [_Cache(2 * self.length, copies) for _ in self.blocks]
        x, context = self._radar_inputs(tables, radar)
        for block, cache in zip(self.blocks, caches, strict=True):
            x, _ = block(x, cache=cache, skipped=self.length if block is self.blocks[-1] else 0)
        context = context.repeat_interleave(copies, 0)

        def predict(camera: Tensor) -> Tensor:
            x = self._camera_inputs(tables, context, camera, camera.shape[1], camera.shape[1] + 1)
            for block, cache in zip(self.blocks, caches, strict=True):
                x, _ = block(x, cache=cache)
            return self.norm(x[:, 0]) @ tables.output.T

        return predict

    def _radar_inputs(self, tables: Tables, radar: Tensor) -> tuple[Tensor, Tensor]:
        """And each camera patch's glance at them all, which learns where things are long before attention."""
        seen = functional.embedding(radar, tables.radar)
        return seen + tables.places[0], self.glance(seen - seen.mean(1, keepdim=True)) + tables.places[1]

    def _camera_inputs(self, tables: Tables, context: Tensor, camera: Tensor, first: int, end: int) -> Tensor:
        """Each patch starts from the token before it and the token above it."""
        known = functional.pad(camera, (self.side, 0), value=self._blank)
        left = functional.embedding(known[:, self.side - 1 :][:, first:end], tables.left)
        return context[:, first:end] + left + functional.embedding(known[:, first:end], tables.above)


class _Embedding(nn.Module):
    """Partly a function of a category's traits, so that what is learned of it carries to those like it."""

    def __init__(self, categories: int, traits: int, width: int) -> None:
        super().__init__()
        self.own = nn.Parameter(torch.zeros(categories, width))
        self.shared = nn.Sequential(nn.Linear(traits, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, traits: Tensor) -> Tensor:
        return self.own + 2 * self.shared(traits)


class _Cache:
    """One layer's keys and values. The first to arrive are the radar's, which a frame's samples share."""

    def __init__(self, length: int, copies: int) -> None:
        self._length, self._copies, self._filled, self._store = length, copies, 0, torch.empty(0)

    def extend(self, new: Tensor) -> Tensor:
        """From (2, B, heads, tokens, D) to the same for all tokens so far."""
        start, self._filled = self._filled, self._filled + new.shape[3]
        if start:
            self._store[:, :, :, start : self._filled] = new
            return self._store[:, :, :, : self._filled]
        self._store = functional.pad(new, (0, 0, 0, self._length - self._filled))
        self._store = self._store.repeat_interleave(self._copies, 1)
        return new


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.read = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.write = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(
        self, x: Tensor, mask: Tensor | None = None, cache: _Cache | None = None, skipped: int = 0
    ) -> tuple[Tensor, Tensor]:
        """With the attention's weights. The first `skipped` tokens are attended to, but get no output."""
        parts = self.read(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        queries, keys, values = parts.unbind()
        if cache:
            keys, values = cache.extend(parts[1:])
        scores = (queries[:, :, skipped:] * keys.shape[-1] ** -0.5) @ keys.mT
        weights = (scores if mask is None else scores.add_(mask[skipped:].to(scores))).softmax(-1)
        x = x[:, skipped:] + self.write((weights @ values).transpose(1, 2).flatten(2))
        return x + self.think(x), weights
