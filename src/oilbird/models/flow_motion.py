"""The radar's own motion between two scans: Kabsch on soft matches, coarse to fine, and a recurrent state."""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.models.flow_geometry import Cloud, equations, solve_in_plane, squashed, turned
from oilbird.models.kabsch import kabsch

WIDTHS = (2.5, 1.6, 1.2, 1.0)  # of the matching kernel at each level, before training
MEMORY = 16
PIN = 20.0  # the weight of the Doppler's translation, over that of all the matches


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
    """Finds the turn, and the pace: the true interval over the stated one, as some radars stamp loosely."""

    def __init__(self) -> None:
        super().__init__()
        self.widths = nn.Parameter(torch.tensor(WIDTHS).log()[:, None].repeat(1, 3))
        self.strides = nn.Parameter(torch.full((len(WIDTHS), 3), 0.3))  # a soft match always falls short

    def forward(
        self, cloud: Cloud, volume: CostVolume, weights: Tensor, turn: Tensor, shift: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the turn, the pace and the weight of the matches. `shift` is the Doppler's translation."""
        pace, spread = torch.ones_like(shift[:, :1]), cloud.spread()[:, :, 0]
        along = (cloud.radial @ shift[..., None])[..., 0]
        for widths, strides in zip(self.widths.exp(), self.strides.exp(), strict=True):
            warped = turned(turn, cloud.points) + (pace * shift)[:, None]
            offsets, matched = volume.match(cloud, warped, widths)
            radial, sideways, upward = ((weights * matched)[..., None] / spread.square()).unbind(-1)

            # One more match, at the radar itself, holds the translation.
            sources = functional.pad(warped[..., :2], (0, 0, 1, 0))
            targets = sources + functional.pad(offsets[..., 1:2] * cloud.axes[..., 1, :2], (0, 0, 1, 0))
            pinned = torch.cat([PIN * sideways.sum(1, keepdim=True), sideways], 1)
            heading = kabsch(sources, targets, pinned + 1e-6 * functional.pad(cloud.valid, (1, 0)))[:, 2:]

            levers = torch.stack([warped[..., 1], -warped[..., 0]], -1)
            system = (upward[..., None] * equations(levers, offsets[..., 2])).sum(1)
            tilt = solve_in_plane(system + system.new_tensor([1e3, 0, 1e3, 0, 0]))
            turn = turn + torch.cat([strides[0] * tilt, strides[1] * heading], 1)
            lag = (radial * along * offsets[..., 0]).sum(1) / ((radial * along**2).sum(1) + 50)
            pace = (pace + strides[2] * lag[:, None]).clamp(0.5, 2.0)
        return turn, pace, (weights * matched).sum(1, keepdim=True)


class MotionModel(nn.Module):
    """Predicts the rate of turn, and learns how far to move from that toward the measured one."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.GRUCell(12, MEMORY)
        self.gains = nn.Linear(MEMORY, 3)
        self.persistence = nn.Parameter(torch.tensor([0.5, 0.5, 1.0]))
        with torch.no_grad():
            self.gains.bias.copy_(torch.tensor([-1.0, -1.0, 2.0]))

    def predict(self, before: Motion) -> Tensor:
        return self.persistence * before.rate

    def forward(self, before: Motion, velocity: Tensor, measured: Tensor, support: Tensor) -> Motion:
        predicted = self.predict(before)
        surprise = measured - predicted
        change = (velocity - before.velocity) * before.known[:, None]
        sizes = torch.cat([velocity, 10 * change[:, :1], 30 * surprise, 10 * predicted, support / 10], 1)
        memory = self.cell(torch.cat([squashed(sizes.abs()), before.known[:, None]], 1), before.memory)
        rate = predicted + self.gains(memory).sigmoid() * surprise
        return Motion(velocity, rate, memory, torch.ones_like(before.known))
