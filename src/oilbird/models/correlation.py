"""A differentiable correlation matcher that searches rotation and translation separately.

Fourier magnitudes ignore a shift, so they give the turn; one cross-correlation then gives the shift
(Weston et al., Fast-MbyM, 2022). It has no parameters, so all that is learned is in the points' weights.
"""

from math import pi
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from oilbird.models.layers import birds_eye, rotate, sample

SIZE, CELL_M = 192, 0.8
RINGS, ANGLES = 48, 360  # the angles cover half a turn
TURN_STEP = pi / ANGLES
MOST_TURNS, MOST_CELLS = 40, 15  # 20 degrees and 12 m either way


class Correlation(NamedTuple):
    poses: Tensor
    """(B, 3) the source in the target's frame."""
    turn_scores: Tensor
    """(B, 2 * MOST_TURNS + 1) from -1 to 1."""
    shift_scores: Tensor
    """(B, 2 * MOST_CELLS + 1, 2 * MOST_CELLS + 1) likewise."""


def correlate(targets: Tensor, sources: Tensor, turns: Tensor | None = None) -> Correlation:
    """Match batches of clouds. Training gives the true `turns`, so that each search learns by itself."""
    target = _spectrum(targets[..., :2], targets[..., 2])
    rings = (
        torch.fft.rfft(_rings(target))
        * torch.fft.rfft(_rings(_spectrum(sources[..., :2], sources[..., 2]))).conj()
    )
    turn_scores = torch.fft.irfft(rings.sum(1)).roll(MOST_TURNS, 1)[:, : 2 * MOST_TURNS + 1]
    found = (_peak(turn_scores) - MOST_TURNS) * TURN_STEP

    source = _spectrum(rotate(found if turns is None else turns, sources[..., :2]), sources[..., 2])
    near = torch.arange(-MOST_CELLS, MOST_CELLS + 1, device=targets.device) % SIZE
    scores = torch.fft.irfft2(target * source.conj(), norm="forward")[:, near][:, :, near]
    best, each = scores.flatten(1).argmax(1), torch.arange(len(scores), device=targets.device)
    cells = torch.stack([_peak(scores[each, :, best % len(near)]), _peak(scores[each, best // len(near)])], 1)
    return Correlation(torch.cat([(cells - MOST_CELLS) * CELL_M, found[:, None]], 1), turn_scores, scores)


def _spectrum(points: Tensor, weights: Tensor) -> Tensor:
    """Of the band-passed picture, scaled to unit energy."""
    fading = (4 * (1 - points.norm(dim=-1) / (SIZE * CELL_M / 2))).clamp(
        0, 1
    )  # a round edge has no direction
    frequencies = torch.fft.fftfreq(SIZE, device=points.device)
    squared = frequencies[:, None] ** 2 + frequencies[: SIZE // 2 + 1] ** 2
    band = torch.exp(-8 * squared) - torch.exp(-200 * squared)
    spectrum = torch.fft.rfft2(birds_eye(points, weights * fading, SIZE, CELL_M)) * band
    energy = 2 * torch.view_as_real(spectrum).square().sum((1, 2, 3))
    return spectrum * (energy + 1e-9).rsqrt()[:, None, None]


def _rings(spectrum: Tensor) -> Tensor:
    """(B, RINGS, ANGLES) magnitudes, less each ring's mean, at unit energy."""
    magnitudes = torch.fft.fftshift((spectrum.real**2 + spectrum.imag**2 + 1e-12).sqrt(), 1)
    radii = torch.linspace(8, 0.42 * SIZE, RINGS).to(magnitudes)[:, None]
    angles = torch.arange(ANGLES).to(magnitudes) * TURN_STEP
    across = (2 * radii * angles.cos() + 1) / SIZE
    along = (2 * radii * angles.sin() + 1) / (SIZE // 2 + 1) - 1
    grid = torch.stack([across, along], -1).view(1, -1, 2).expand(len(spectrum), -1, -1)
    rings = sample(magnitudes[:, None], grid, 1.0).view(-1, RINGS, ANGLES) * radii
    return functional.normalize(rings - rings.mean(2, keepdim=True), dim=(1, 2))  # type: ignore[arg-type]


def _peak(scores: Tensor) -> Tensor:
    """The index of each row's maximum, refined by a parabola, through which the gradient flows."""
    best = scores[:, 1:-1].argmax(1, keepdim=True) + 1
    before, top, after = (scores.gather(1, best + offset)[:, 0] for offset in (-1, 0, 1))
    return best[:, 0] + (0.5 * (before - after) / (before - 2 * top + after).clamp(max=-1e-6)).clamp(-1, 1)
