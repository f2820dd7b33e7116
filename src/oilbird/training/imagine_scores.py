"""Imagined views against the true ones, always beside three baselines."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor

from oilbird.geometry import Array
from oilbird.models.imagine.coder import Coder
from oilbird.models.imagine.network import Examples, ImagineNet
from oilbird.models.imagine.views import as_bytes
from oilbird.models.layers import device_of
from oilbird.training.imagine_clips import Clip, joined

MODEL, MEAN, NEAREST, SHUFFLED = "Imagined", "Mean image", "Nearest neighbour", "Shuffled radar"
MEASURES = {
    "moving_rmse": ("RMS error on moving regions, grey levels", False),
    "psnr_db": ("PSNR, dB", True),
    "ssim": ("SSIM", True),
    "bits_per_token": ("Token likelihood, bits a token", False),
}
"""Each one's title, and whether higher is better."""
_AT_ONCE = 32

Scores = dict[str, dict[str, float]]
"""By measure, then by method."""


def most_scored(size: int) -> int:
    """How many frames to score, so that time and memory stay bounded."""
    return 32_768 // size


@torch.no_grad()
def score(network: ImagineNet, examples: Examples, clips: Sequence[Clip], imagined: Array) -> Scores:
    """`imagined` holds a view for each pair of the clips."""
    pairs, moving = joined(clips), np.concatenate([clip.moving for clip in clips])
    shuffle, methods = derangement(len(pairs)), candidates(examples, pairs.radar, imagined)
    scores: Scores = {}
    if moving.any():
        scores["moving_rmse"] = {
            name: rmse(each[moving], pairs.camera[moving]) for name, each in methods.items()
        }
    scores["psnr_db"] = {name: psnr(each, pairs.camera) for name, each in methods.items()}
    scores["ssim"] = {
        name: float(np.mean([*map(ssim, each, pairs.camera)])) for name, each in methods.items()
    }

    radar, true = tokens_of(network.radar, pairs.radar), tokens_of(network.camera, pairs.camera)
    usual = _usual_chances(tokens_of(network.camera, examples.camera), true, network.categories)
    copied = (tokens_of(network.camera, methods[NEAREST]) == true).float()
    scores["bits_per_token"] = {
        MODEL: _model_bits(network, radar, true),
        MEAN: _bits(usual),
        NEAREST: min(_bits(usual.lerp(copied, trust)) for trust in np.linspace(0, 0.95, 20)),
        SHUFFLED: _model_bits(network, radar[shuffle], true),
    }
    return scores


def candidates(examples: Examples, radar: Array, imagined: Array) -> dict[str, Array]:
    """Each method's pictures. The view for another frame's radar is simply that frame's view."""
    return {
        MODEL: imagined,
        MEAN: np.broadcast_to(as_bytes(examples.mean()), imagined.shape),
        NEAREST: examples.nearest(torch.from_numpy(radar)).cpu().numpy(),
        SHUFFLED: imagined[derangement(len(radar))],
    }


def derangement(count: int) -> Array:
    """A shuffle that leaves nothing in its place."""
    order = np.random.default_rng(0).permutation(count)
    return np.roll(order, 1)[np.argsort(order)]


@torch.no_grad()
def coder_quality(coder: Coder, pictures: Array) -> dict[str, float]:
    """The perplexity is the number of categories which, used evenly, would say as much."""
    tokens = tokens_of(coder, pictures)
    decoded = np.concatenate([as_bytes(coder.decode(part)) for part in tokens.split(_AT_ONCE)])
    shares = tokens.unique(return_counts=True)[1] / tokens.numel()
    return {
        "psnr_db": psnr(decoded, pictures),
        "categories_used": len(shares),
        "perplexity": float((-shares @ shares.log()).exp()),
    }


@torch.no_grad()
def tokens_of(coder: Coder, pictures: Array | Tensor) -> Tensor:
    return torch.cat(
        [coder.encode(each.to(device_of(coder))) for each in torch.as_tensor(pictures).split(_AT_ONCE)]
    )


def rmse(pictures: Array, true: Array) -> float:
    return float(np.sqrt(np.mean(np.square(pictures.astype(np.float32) - true), dtype=np.float64)))


def psnr(pictures: Array, true: Array) -> float:
    """Of all the pixels together, as empty scenes would swamp a mean over frames."""
    return float(20 * np.log10(255 / max(rmse(pictures, true), 1e-2)))


def ssim(picture: Array, true: Array) -> float:
    """Wang and others' structural similarity, with their Gaussian window, averaged over the colours."""
    x, y = picture.astype(float), true.astype(float)
    mean_x, mean_y, squares, products = (
        cv2.GaussianBlur(each, (11, 11), 1.5)[5:-5, 5:-5] for each in (x, y, x * x + y * y, x * y)
    )
    both, each, dark, flat = mean_x * mean_y, mean_x**2 + mean_y**2, 2.55**2, 7.65**2
    return float(
        np.mean((2 * both + dark) / (each + dark) * (2 * (products - both) + flat) / (squares - each + flat))
    )


def _usual_chances(known: Tensor, true: Tensor, categories: int) -> Tensor:
    """The mean image's counterpart: how often each true token was seen in its place."""
    counts = known.new_zeros(categories, known.shape[1]).scatter_add(0, known, torch.ones_like(known))
    anywhere = (counts.sum(1, keepdim=True) + 1) / (known.numel() + categories)
    smoothings = (
        ((counts + prior * anywhere) / (len(known) + prior)).gather(0, true) for prior in (1, 10, 100)
    )
    return min(smoothings, key=_bits)


def _model_bits(network: ImagineNet, radar: Tensor, true: Tensor) -> float:
    tables = network.tables()
    chances = [
        network.transformer(tables, seen, tokens).softmax(-1).gather(-1, tokens[..., None])
        for seen, tokens in zip(radar.split(_AT_ONCE), true.split(_AT_ONCE), strict=True)
    ]
    return _bits(torch.cat(chances))


def _bits(chances: Tensor) -> float:
    return float(-chances.clamp(min=1e-30).log2().mean())
