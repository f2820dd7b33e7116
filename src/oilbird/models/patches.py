"""Peaks of a bird's-eye picture, and descriptions of their surroundings that ignore heading.

Positions are in cells from the picture's middle. A turn only changes the phase of each harmonic of a polar
patch, alike in every ring, so the magnitudes of any mixture of rings survive it.
"""

from math import pi

import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.models.layers import sample

RADII = (
    (1.0, 2.0, 3.25, 4.75),
    (6.5, 8.5, 10.75, 13.25),
    (16.25, 20.0, 24.5, 29.5),
)  # each at half the detail
SECTORS, HARMONICS, MIXTURES = 32, 9, 24
RINGS, WIDTH = sum(map(len, RADII)), HARMONICS * MIXTURES


def blur(images: Tensor) -> Tensor:
    images = functional.pad(images, (1, 1, 1, 1))
    images = images[..., :-2] + 2 * images[..., 1:-1] + images[..., 2:]
    return (images[..., :-2, :] + 2 * images[..., 1:-1, :] + images[..., 2:, :]) / 16


def peaks(scores: Tensor, occupied: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The highest local maxima, each moved by a softmax over its neighbours; and which of them are real."""
    size = scores.shape[-1]
    with torch.no_grad():
        wide = functional.pad(scores, (1, 1, 1, 1), value=torch.inf)
        wide = wide[..., :-2].maximum(wide[..., 1:-1]).maximum(wide[..., 2:])
        is_peak = (
            scores >= wide[..., :-2, :].maximum(wide[..., 1:-1, :]).maximum(wide[..., 2:, :])
        ) & occupied
        heights, cells = scores.masked_fill(~is_peak, -torch.inf).flatten(1).topk(count)
    offsets = torch.cartesian_prod(*[torch.arange(-1, 2, device=scores.device)] * 2)
    around = (cells[..., None] + offsets[:, 0] * size + offsets[:, 1]).clamp(0, size**2 - 1)
    shares = (2 * scores.flatten(1).gather(1, around.flatten(1))).view(around.shape).softmax(-1)
    centres = torch.stack([cells // size, cells % size], -1) + shares @ offsets.to(shares)
    return centres - (size - 1) / 2, heights.isfinite()


def harmonics(picture: Tensor, points: Tensor, facing: Tensor) -> Tensor:
    """(HARMONICS, B * N, 2 * RINGS), real parts first, at (B, N, 2) `points` and (B, N) angles."""
    angles, half_width = torch.arange(SECTORS).to(points) * (2 * pi / SECTORS), picture.shape[-1] / 2
    circle, rings = torch.stack([angles.cos(), angles.sin()], -1), []
    cos, sin = facing.cos(), facing.sin()
    frames = torch.stack(
        [torch.stack([cos, -sin, points[..., 0]], -1), torch.stack([sin, cos, points[..., 1]], -1)], -1
    )
    for radii in RADII:
        picture = blur(picture)
        offsets = functional.pad(
            (points.new_tensor(radii)[:, None, None] * circle).flatten(0, 1), (0, 1), value=1
        )
        around = frames.flatten(2) @ torch.kron(offsets.T.contiguous(), torch.eye(2).to(points))
        rings.append(
            sample(picture, around.view(len(points), -1, 2), half_width).view(-1, len(radii), SECTORS)
        )
        picture = functional.avg_pool2d(picture, 2)
    phases = torch.arange(HARMONICS).to(points) * angles[:, None]  # few enough for a product to beat an FFT
    products = torch.cat(rings, 1) @ torch.cat([phases.cos(), -phases.sin()], 1)
    return products.view(-1, RINGS, 2, HARMONICS).permute(3, 0, 2, 1).flatten(2)


class Magnitudes(nn.Module):
    """From `harmonics` to (B * N, WIDTH) values that do not depend on which way the patches face."""

    def __init__(self) -> None:
        super().__init__()
        self.mixtures = nn.Parameter(torch.randn(HARMONICS, RINGS, MIXTURES, 2) / RINGS**0.5)

    def forward(self, harmonics: Tensor) -> Tensor:
        real, imaginary = self.mixtures.unbind(-1)
        first, second = (
            harmonics @ torch.cat([real, -imaginary], 1),
            harmonics @ torch.cat([imaginary, real], 1),
        )
        return (first * first + second * second + 1e-3).sqrt().transpose(0, 1).flatten(1)
