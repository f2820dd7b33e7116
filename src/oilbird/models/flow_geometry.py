"""The parts of scene flow that have no weights. Every tensor has a leading axis for the batch."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oilbird.geometry import Array

LEAST_ROWS = 16  # so that there are always enough neighbours to index
HEIGHT_SHARE = 0.3  # in distances between points, as a radar measures height poorly
TURN_BINS, TURN_VOTERS = 48, 128
_DRAWS = torch.from_numpy(np.random.default_rng(0).random((2, 62), np.float32))


class Cloud(NamedTuple):
    """Scans of different lengths. The rows that pad one come last."""

    points: Tensor
    doppler: Tensor
    strength: Tensor
    valid: Tensor
    ranges: Tensor
    axes: Tensor
    """(B, N, 3, 3) the radial, sideways and upward direction at each point."""

    @classmethod
    def of(cls, rows: Tensor) -> Self:
        """From what `stacked` gives."""
        points, ranges = rows[..., :3], rows[..., :3].norm(dim=-1).clamp(min=1e-3)
        radial = points / ranges[..., None]
        sideways = functional.normalize(
            torch.stack([-points[..., 1], points[..., 0], 0 * ranges], -1), dim=-1
        )
        axes = torch.stack([radial, sideways, torch.linalg.cross(radial, sideways)], -2)
        return cls(points, rows[..., 3], rows[..., 4], rows[..., 5], ranges, axes)

    @property
    def radial(self) -> Tensor:
        return self.axes[..., 0, :]

    def own_speed(self, velocity: Tensor) -> Tensor:
        """What is left of the Doppler without the radar's (B, 3) velocity."""
        return self.doppler + (self.radial @ velocity[..., None])[..., 0]

    def in_polar_axes(self, offsets: Tensor) -> Tensor:
        """(B, N, K, 3) offsets along each point's own axes."""
        return offsets @ self.axes.transpose(-1, -2)

    def spread(self) -> Tensor:
        """(B, N, 1, 3) about how far, along those axes, the next detection of the same thing lies."""
        least, growth = self.ranges.new_tensor([[0.2, 0.2, 0.3], [0.0, 0.01, 0.025]])
        return least + growth * self.ranges[..., None, None]


def as_rows(points: Array, doppler: Array, strengths: Array | None, scale: float) -> Array:
    """One scan at a car's scale, with its strengths standardised so that their unit does not matter."""
    level = np.zeros(len(doppler))
    if strengths is not None and len(strengths):
        level = (strengths - strengths.mean()) / (strengths.std() + 1e-3)
    return np.column_stack([points / scale, doppler / scale, level]).astype(np.float32)


def thinned(rows: Array, most: int) -> Array:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most).astype(int)]


def stacked(scans: Sequence[Array]) -> Tensor:
    """(B, N, 6). The last column is 0 in the padding, which lies far away."""
    rows = np.zeros((len(scans), max(LEAST_ROWS, *map(len, scans)), 6), np.float32)
    rows[..., 0] = 2000.0
    for padded, scan in zip(rows, scans, strict=True):
        padded[: len(scan), :5], padded[: len(scan), 5] = scan, 1.0
    return torch.from_numpy(rows)


def squashed(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()


def places(points: Tensor, *others: Tensor) -> Tensor:
    """The space in which neighbours are sought."""
    return torch.stack([points[..., 0], points[..., 1], HEIGHT_SHARE * points[..., 2], *others], -1)


@torch.no_grad()
def nearest(queries: Tensor, among: Tensor, count: int) -> Tensor:
    """(B, N, count) row numbers for `take`."""
    lengths = among.square().sum(-1)[:, None]
    rows = (
        torch.baddbmm(lengths, queries, among.transpose(1, 2), alpha=-2).topk(count, -1, False, False).indices
    )
    return rows + among.shape[1] * torch.arange(len(among), device=rows.device)[:, None, None]


def take(values: Tensor, rows: Tensor) -> Tensor:
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def turned(turn: Tensor, points: Tensor) -> Tensor:
    """(B, N, 3) points, by small (B, 3) rotation vectors."""
    first = torch.linalg.cross(turn[:, None], points)
    return points + first + torch.linalg.cross(turn[:, None], first) / 2


def solve_in_plane(system: Tensor) -> Tensor:
    """(..., 5) normal equations, as xx, xy, yy and the two right sides."""
    xx, xy, yy, x, y = system.unbind(-1)
    determinant = (xx * yy - xy * xy).maximum(1e-5 * xx * yy)
    return torch.stack([yy * x - xy * y, xx * y - xy * x], -1) / determinant[..., None]


def equations(direction: Tensor, value: Tensor) -> Tensor:
    """The share of those for one measurement of a vector along a direction."""
    x, y = direction[..., 0], direction[..., 1]
    return torch.stack([x * x, x * y, y * y, x * value, y * value], -1)


def fit_velocity(cloud: Cloud, weights: Tensor, ridge: Tensor) -> Tensor:
    """The radar's, by weighted least squares on the Doppler. `ridge` is (B, 3)."""
    weighted = (cloud.radial * (weights * cloud.valid)[..., None]).transpose(1, 2)
    matrix = weighted @ cloud.radial + torch.diag_embed(ridge + 1e-6 * weights.detach().sum(1, keepdim=True))
    return -torch.linalg.solve(matrix, weighted @ cloud.doppler[..., None])[..., 0]


@torch.no_grad()
def settle_velocity(cloud: Cloud, velocity: Tensor) -> Tensor:
    """The nearest velocity that many points agree on."""
    ridge = velocity.new_tensor([1e-3, 1e-3, 0.02]).expand_as(velocity)
    for width in (0.5, 0.25, 0.15):
        velocity = fit_velocity(cloud, (1 + (cloud.own_speed(velocity) / width) ** 2) ** -2, ridge)
    return velocity


@torch.no_grad()
def vote_velocity(cloud: Cloud, expected: Tensor, known: Tensor) -> Tensor:
    """RANSAC. Far points count for more, and so does a velocity near the expected one, if that is `known`."""
    counts = cloud.valid.sum(1)[:, None, None]
    first_rows = cloud.valid.shape[1] * torch.arange(len(counts), device=counts.device)[:, None, None]
    draws = (_DRAWS.to(counts.device) * counts).long() + first_rows
    systems = take(equations(cloud.radial, -cloud.doppler), draws).sum(1)
    guesses = functional.pad(solve_in_plane(systems + systems.new_tensor([1e-4, 0, 1e-4, 0, 0])), (0, 1))
    guesses = torch.cat([guesses, expected[:, None], 0 * expected[:, None]], 1)
    misfits = cloud.doppler[:, None] + guesses @ cloud.radial.transpose(1, 2)
    tolerance = 0.15 + 0.005 * guesses.norm(dim=-1, keepdim=True)
    scores = ((1 - (misfits / (2 * tolerance)) ** 2).relu() @ (cloud.ranges * cloud.valid)[..., None])[..., 0]
    scores *= 1 + 2 * known[:, None] / (1 + (guesses - expected[:, None]).square().sum(-1))
    return settle_velocity(cloud, guesses[torch.arange(len(scores)), scores.argmax(1)])


@torch.no_grad()
def vote_turn(points: Tensor, weights: Tensor, target: Cloud, reach_m: Tensor, bin_rad: Tensor) -> Tensor:
    """(B,) the turn about z on which most pairs of points at one range agree. A small one is preferred."""
    step = points.shape[1] // TURN_VOTERS + 1
    points, weights = points[:, ::step], weights[:, ::step]
    gaps = (points.norm(dim=-1)[..., None] - target.ranges[:, None]) / reach_m[:, None, None]
    ours, theirs = (torch.atan2(each[..., 1], each[..., 0]) for each in (points, target.points))
    bins = ((theirs[:, None] - ours[..., None]) / bin_rad[:, None, None]).round().clamp(-TURN_BINS, TURN_BINS)
    votes = (1 - gaps.square()).relu() * target.valid[:, None] * (bins.abs() < TURN_BINS)
    votes *= weights[..., None] / (votes.sum(-1, keepdim=True) + 1)
    centres = torch.arange(-TURN_BINS, TURN_BINS + 1, device=votes.device)
    counts = votes.new_full((len(votes), len(centres)), 1e-3)
    counts.scatter_add_(1, bins.flatten(1).long() + TURN_BINS, votes.flatten(1))
    counts = counts @ (3 - (centres[:, None] - centres).abs()).relu().float()
    return centres[(counts / (1 + (2 * centres / TURN_BINS) ** 2)).argmax(1)] * bin_rad
