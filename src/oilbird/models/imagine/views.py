"""From radar pictures to camera views, and the views of how one of them came about."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from oilbird.geometry import Array
from oilbird.models.imagine.coder import gumbel
from oilbird.models.imagine.network import ImagineNet
from oilbird.models.imagine.sampling import draw
from oilbird.models.imagine.settings import Sampling
from oilbird.models.layers import device_of

SWEEP_TEMPERATURES, SWEEP_TOP_KS = (0.5, 1.0, 1.5, 2.5), (1, 5, 25, None)
_CACHE_VALUES = 2**23  # the keys and values of one batch
_PLAIN = 60.0  # grey levels from the backdrop, past which a pixel plainly shows something else
_OUTLINE_WEIGHT, _STEADY_WEIGHT = 3.0, 3.0
_LINGER = 0.7  # the last frame's share in a temporal view


class View(NamedTuple):
    picture: Array
    """(size, size, 3) uint8, red first: the most typical of the samples."""
    uncertainty: Array
    """(size, size): the standard deviation of the samples, in grey levels."""
    tokens: Array


class Imaginer:
    """Feed it radar pictures in order of time."""

    def __init__(self, network: ImagineNet, sampling: Sampling) -> None:
        self._network, self._sampling, self._device = network, sampling, device_of(network)
        with torch.no_grad():
            self._tables = network.tables()
        self._random = torch.Generator().manual_seed(sampling.seed)
        self._steady_noise = self._noise() if sampling.temporal else None
        self._previous: Tensor | None = None
        cache = 4 * network.transformer.length * network.config["layers"] * network.config["width"]
        room = _CACHE_VALUES * (1 if self._device.type == "cpu" else 64)
        self.batch = max(int(room / cache / sampling.samples), 1)
        """How many frames it does best to take at once."""

    @torch.no_grad()
    def imagine(self, radar: Array) -> Iterator[View]:
        """(frames, size, size, 3) uint8."""
        network, count = self._network, self._sampling.samples
        for pictures in torch.from_numpy(radar).split(self.batch):
            seen = network.radar.encode(pictures.to(self._device))
            # With the same noise in every frame, a token changes only when its chances do.
            noise = torch.cat(
                [self._noise() if self._steady_noise is None else self._steady_noise for _ in seen]
            )
            drawn = draw(network.transformer.predictor(self._tables, seen, count), noise, self._sampling)
            for tokens in drawn.split(count):
                yield self._view(tokens)

    def _view(self, tokens: Tensor) -> View:
        samples = self._network.camera.decode(tokens)
        mean = samples.mean(0)
        variance = (samples - mean).square().mean(0)
        # Outlines count apart from colours, or it would pay to leave out a thing of unknown colour.
        outlines = (samples - self._network.camera.backdrop).abs().amax(-1).clamp(max=_PLAIN)
        costs = _distances(samples, mean) + _OUTLINE_WEIGHT * _distances(outlines, outlines.mean(0))
        if self._previous is None:
            picture = samples[best := costs.argmin()]
        else:
            # The last frame lingers only as far as the samples allow it, so what has gone leaves no trail.
            allowed = self._previous.clamp(mean - variance.sqrt(), mean + variance.sqrt())
            best = (costs + _STEADY_WEIGHT * _distances(samples, allowed)).argmin()
            picture = samples[best].lerp(allowed, _LINGER)
        self._previous = picture if self._sampling.temporal else None
        return View(as_bytes(picture), variance.mean(-1).sqrt().cpu().numpy(), tokens[best].cpu().numpy())

    def _noise(self) -> Tensor:
        shape = self._sampling.samples, self._network.transformer.length, self._network.categories
        return gumbel(torch.rand(shape, generator=self._random).to(self._device))


class Insight(NamedTuple):
    """The paper's views of one frame."""

    coded: dict[str, tuple[Array, Array, Array]]
    """For each sensor: its picture, its (side, side) tokens, and what they decode to."""
    tokens: Array
    """(side, side), as imagined."""
    attention: Array
    """(layers, heads, camera tokens, radar tokens)."""
    steps: dict[int, Array]
    """The picture after so many tokens."""
    sweep: dict[tuple[float, int | None], Array]
    """A sample for each temperature and top k."""


@torch.no_grad()
def insight(network: ImagineNet, radar: Array, camera: Array | None, view: View, seed: int) -> Insight:
    device, side, patch, tables = (
        device_of(network),
        network.camera.side,
        network.camera.patch,
        network.tables(),
    )
    coded = {}
    for name, coder, picture in (("Radar", network.radar, radar), ("Camera", network.camera, camera)):
        if picture is not None:
            tokens = coder.encode(torch.from_numpy(picture)[None].to(device))
            coded[name] = picture, tokens.view(side, side).cpu().numpy(), as_bytes(coder.decode(tokens)[0])

    seen, imagined = (
        torch.from_numpy(each).view(1, -1).to(device) for each in (coded["Radar"][1], view.tokens)
    )
    attention: list[Tensor] = []
    network.transformer(tables, seen, imagined, attention)

    order = np.arange(side**2).reshape(side, side).repeat(patch, 0).repeat(patch, 1)[..., None]
    counts = np.linspace(0, side**2, 11)[1:].round().astype(int).tolist()
    whole = as_bytes(network.camera.decode(imagined)[0])
    steps = {count: np.where(order < count, whole, np.uint8(60)) for count in counts}

    sweep = {}
    for heat in SWEEP_TEMPERATURES:
        for top_k in SWEEP_TOP_KS:
            sampling = Sampling(temperature=heat, top_k=top_k, top_p=1, samples=1, seed=seed)
            sweep[heat, top_k] = next(Imaginer(network, sampling).imagine(radar[None])).picture
    return Insight(coded, view.tokens.reshape(side, side), torch.cat(attention).cpu().numpy(), steps, sweep)


def _distances(samples: Tensor, other: Tensor) -> Tensor:
    return (samples - other).square().flatten(1).mean(1)


def as_bytes(pictures: Tensor) -> Array:
    return pictures.round().byte().cpu().numpy()
