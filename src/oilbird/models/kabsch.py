"""Rigid fits to matched points in the plane. Points are (B, N, 2), and poses carry sources onto targets."""

import torch
from torch import Tensor

from oilbird.models.layers import rotate, transform

SEEDS = 48


def kabsch(sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """(B, 3) by weighted least squares. In the plane the SVD is one arctangent, whose gradient is tame."""
    shares = (weights / (weights.sum(1, keepdim=True) + 1e-9))[..., None]
    source_mean, target_mean = (
        (shares * sources).sum(1, keepdim=True),
        (shares * targets).sum(1, keepdim=True),
    )
    moments = (shares * (sources - source_mean)).transpose(1, 2) @ (targets - target_mean)
    turn = torch.atan2(moments[:, 0, 1] - moments[:, 1, 0], moments[:, 0, 0] + moments[:, 1, 1] + 1e-9)
    return torch.cat([(target_mean - rotate(turn, source_mean))[:, 0], turn[:, None]], 1)


def agreement(poses: Tensor, sources: Tensor, targets: Tensor, scale_m: float) -> Tensor:
    """(B, N) from 1 for a perfect match toward 0: the weights of a Geman-McClure loss."""
    return (1 + (transform(poses, sources) - targets).square().sum(-1) / scale_m**2) ** -2


@torch.no_grad()
def consensus(sources: Tensor, targets: Tensor, weights: Tensor, scale_m: float) -> tuple[Tensor, Tensor]:
    """The pose that most of one set of (N, 2) matches agree on, and how many do. Most may be wrong.

    Right matches keep their distances from each other, so each seed gathers those that keep theirs from it.
    """
    fits = ((torch.cdist(sources, sources) - torch.cdist(targets, targets)).abs() < scale_m).float()
    fits = fits * (weights > 0) * (weights > 0)[:, None]
    support = fits * (fits @ fits)
    support = support[support.sum(1).topk(min(SEEDS, len(fits))).indices]
    shares = (support / (support.amax(1, keepdim=True) + 1e-9)) ** 8
    sources, targets = sources.expand(len(shares), -1, -1), targets.expand(len(shares), -1, -1)
    for scale in (4 * scale_m, 2 * scale_m, scale_m, scale_m, scale_m):
        poses = kabsch(sources, targets, shares * weights)
        shares = agreement(poses, sources, targets, scale)
    counts = (shares * (weights > 0)).sum(1)
    return poses[counts.argmax()], counts.max()
