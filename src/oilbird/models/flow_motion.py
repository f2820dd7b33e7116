"""The radar's own motion between two scans: Kabsch on soft matches, coarse to fine, and a recurrent state."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.models.flow_geometry import Cloud, squashed, turned
from oilbird.models.kabsch import kabsch

WIDTHS = (4.0, 3.0, 2.0, 1.5, 1.2, 1.0)  # of the matching kernel at each level, before training
MEMORY = 16


class Motion(NamedTuple):
    """What one pair of scans hands to the next."""

    velocity: Tensor
    rate: Tensor
    """(B, 3) each, in the radar's axes."""
    memory: Tensor
    known: Tensor
    """(B,) 0 before the first pair."""

    @classmethod
    def unknown(cls, like: Tensor) -> Self:
        return cls(*(like.new_zeros(len(like), *shape) for shape in ((3,), (3,), (MEMORY,), ())))


class CostVolume(NamedTuple):
    """For each point, its candidates in the other scan."""

    candidates: Tensor
    """(B, N, K, 3)."""
    affinity: Tensor
    """(B, N, K) how alike the two are, wherever they lie."""

    def match(self, cloud: Cloud, warped: Tensor, widths: Tensor) -> tuple[Tensor, Tensor]:
        """The way to each point's soft match, along its polar axes, and the chance that it has one."""
        offsets = cloud.in_polar_axes(self.candidates - warped[:, :, None])
        logits = self.affinity - (offsets / (cloud.spread() * widths)).square().sum(-1) / 2
        scores = logits.clamp(-30, 10).exp()
        total = scores.sum(-1)
        return (scores[..., None] * offsets).sum(-2) / (total[..., None] + 1e-6), total / (total + 0.3)


class Alignment(nn.Module):
    """Registers two scans, and learns how firmly to hold the translation to the Doppler's.

    That differs between sensors, as some scans are stamped loosely, or were shifted onto another clock.
    """

    def __init__(self, sensors: int) -> None:
        super().__init__()
        self.widths = nn.Parameter(torch.tensor(WIDTHS).log()[:, None].repeat(1, 3))
        self.strides = nn.Parameter(torch.full((len(WIDTHS), 3), 0.2))  # a soft match always falls short
        self.firmness = nn.Parameter(torch.full((sensors, len(WIDTHS), 2), -0.3))
        self.judge = nn.Sequential(nn.Linear(5, 16), nn.ReLU(), nn.Linear(16, 2))

    def forward(
        self, cloud: Cloud, volume: CostVolume, weights: Tensor, turn: Tensor, shift: Tensor, sensor: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the turn, what to add to the Doppler's `shift`, and how well the scans matched."""
        extra, spread, origin = torch.zeros_like(shift), cloud.spread()[:, :, 0], shift[:, None, :2]
        for level, (widths, strides) in enumerate(zip(self.widths.exp(), self.strides.exp(), strict=True)):
            warped = turned(turn, cloud.points) + (shift + extra)[:, None]
            offsets, matched = volume.match(cloud, warped, widths)
            _, across, upward = ((weights * matched)[..., None] / spread.square() + 1e-6).unbind(-1)
            quality = _quality(offsets / spread, matched, weights)
            evidence = torch.cat([quality, squashed(5 * extra.detach().abs())], 1)
            pins = (4 * self.firmness[sensor, level] + self.judge(evidence)).clamp(-7, 7).exp()
            offsets = ((strides * offsets)[..., None] * cloud.axes).sum(-2)

            # One more match, at the radar itself, speaks for the Doppler.
            sources = torch.cat([extra[:, None, :2], warped[..., :2] - origin], 1)
            targets = sources + torch.cat([-extra[:, None, :2], offsets[..., :2]], 1)
            pinned = torch.cat([pins[:, :1] * across.sum(1, keepdim=True), across], 1)
            along, heading = kabsch(sources, targets, pinned).split(2, 1)

            levers = torch.stack([torch.ones_like(upward), sources[:, 1:, 1], -sources[:, 1:, 0]], 1)
            weighted, pin = levers * upward[:, None], pins[:, 1:] * upward.sum(1, keepdim=True)
            matrix = weighted @ levers.transpose(1, 2) + torch.diag_embed(
                functional.pad(pin + 1, (0, 2), value=1e3)
            )
            pull = (weighted * offsets[:, None, :, 2]).sum(-1) - functional.pad(pin * extra[:, 2:], (0, 2))
            rise, tilt = torch.linalg.solve(matrix, pull).split([1, 2], 1)
            turn, extra = turn + torch.cat([tilt, heading], 1), extra + torch.cat([along, rise], 1)
        return turn, extra, quality


@torch.no_grad()
def _quality(offsets: Tensor, matched: Tensor, weights: Tensor) -> Tensor:
    """(B, 2) the shares of the points that have a match, and that have an exact one."""
    exact = matched / (1 + 25 * offsets.square().sum(-1))
    return (
        3 * (torch.stack([matched, exact], 1) * weights[:, None]).sum(-1) / (weights.sum(1, keepdim=True) + 1)
    )


class MotionModel(nn.Module):
    """Predicts the rate of turn, and learns how far to move from that toward the measured one."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(13, MEMORY)
        self.gains = nn.Linear(MEMORY, 3)
        self.persistence = nn.Parameter(torch.tensor([0.5, 0.5, 1.0]))
        with torch.no_grad():
            self.gains.bias.copy_(torch.tensor([0.0, 0.0, 2.0]))

    def predict(self, before: Motion) -> Tensor:
        return self.persistence * before.rate

    def forward(self, before: Motion, velocity: Tensor, measured: Tensor, quality: Tensor) -> Motion:
        predicted = self.predict(before)
        surprise = measured - predicted
        change = (velocity - before.velocity) * before.known[:, None]
        sizes = torch.cat([velocity, 10 * change[:, :1], 30 * surprise, 10 * predicted, quality], 1)
        memory = self.cell(torch.cat([squashed(sizes.abs()), before.known[:, None]], 1), before.memory)
        rate = predicted + self.gains(memory).sigmoid() * surprise
        return Motion(velocity, rate, memory, torch.ones_like(before.known))
