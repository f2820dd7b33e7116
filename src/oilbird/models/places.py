"""A place descriptor that ignores heading, for radar and for lidar maps.

Each peak of the bird's-eye picture is described by its surroundings, whatever the heading and the lane.
NetVLAD pools them (Săftescu et al., Kidnapped Radar, 2020). Its clusters start as bands of range, which is
what tells a place from the next one along the street.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.geometry import Array
from oilbird.models import patches
from oilbird.models.layers import birds_eye, cloud_of, device_of, padded
from oilbird.protocols import Submap

SIZE, LANDMARKS = 128, 160
WIDTH, CLUSTERS = 128, 12
MAX_UNCERTAINTY = 0.5
HIDDEN = 192
BAND = 0.7  # the width of a cluster's band of range, as a share of their spacing


class Encoding(NamedTuple):
    descriptors: Tensor
    """(B, CLUSTERS * WIDTH) of length 1."""
    doubts: Tensor
    """(B,) logits of the chance that the view retrieves a wrong place."""
    positions: Tensor
    """(B, 2) the pose-regression baseline (RadarLoc): hundreds of metres from where training began."""
    landmarks: Tensor
    """(B, LANDMARKS, 2) metres."""
    features: Tensor
    """(B, LANDMARKS, WIDTH) of length 1, or 0 where the picture had too few peaks."""


class NetVlad(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.assign = nn.Linear(WIDTH, CLUSTERS)
        nn.init.zeros_(self.assign.weight)
        self.centres = nn.Parameter(torch.zeros(CLUSTERS, WIDTH))

    def forward(self, features: Tensor, weights: Tensor, ranges: Tensor) -> Tensor:
        """(B, N, WIDTH) in any order, with (B, N) weights and ranges from 0 to 1."""
        bands = ranges[..., None] * CLUSTERS - 0.5 - torch.arange(CLUSTERS).to(ranges)
        shares = (
            (self.assign(features) - (bands / BAND) ** 2 / 2).softmax(-1) * weights[..., None]
        ).transpose(1, 2)
        residuals = shares @ features - shares.sum(2, keepdim=True) * self.centres
        return residuals.flatten(1)


class PlaceNet(nn.Module):
    def __init__(self, reach_m: float, lidar: bool = False) -> None:
        super().__init__()
        self.config: dict[str, Any] = {"reach_m": reach_m, "lidar": lidar}
        self.magnitudes = patches.Magnitudes()
        inputs = patches.WIDTH + 2 * patches.HARMONICS * patches.RINGS + 2
        self.hidden = nn.Sequential(nn.BatchNorm1d(inputs), nn.Linear(inputs, HIDDEN), nn.ReLU())
        self.describe = nn.Sequential(nn.Linear(HIDDEN, WIDTH), nn.BatchNorm1d(WIDTH, affine=False))
        self.weigh = nn.Linear(HIDDEN, 1)
        self.vlad = NetVlad()
        self.doubt = nn.Sequential(nn.Linear(HIDDEN + 2, 32), nn.ReLU(), nn.Linear(32, 1))
        self.locate = nn.Sequential(nn.Linear(CLUSTERS * WIDTH, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, clouds: Tensor, is_lidar: Tensor) -> Encoding:
        cell_m = 2 * self.config["reach_m"] / SIZE
        mass = birds_eye(clouds[..., :2], clouds[..., 2], SIZE, cell_m)[:, None]
        blurred, axis = patches.blur(mass), torch.linspace(-1, 1, SIZE).to(mass)
        inside = torch.hypot(axis[:, None], axis) < 1
        cells, present = patches.peaks(torch.log(blurred + 1e-3), (blurred > 0.01) & inside, LANDMARKS)
        ranges = cells.norm(dim=-1) / (SIZE / 2)
        extras = torch.stack([ranges, is_lidar[:, None].to(ranges).expand_as(ranges)], -1).flatten(0, 1)
        # Patches that face away from the sensor turn with the picture, so even their phases ignore heading.
        harmonics = patches.harmonics(mass.sqrt(), cells, torch.atan2(cells[..., 1], cells[..., 0]))
        hidden = self.hidden(
            torch.cat([self.magnitudes(harmonics), harmonics.transpose(0, 1).flatten(1), extras], 1)
        )
        features = functional.normalize(self.describe(hidden)).view(-1, LANDMARKS, WIDTH) * present[..., None]
        weights = self.weigh(hidden).view(-1, LANDMARKS).sigmoid() * present
        pooled = self.vlad(features, weights, ranges)
        descriptors = functional.normalize(pooled)

        # The two heads only watch, so that they cannot bend the descriptor.
        amounts = torch.log1p(torch.stack([weights.sum(1), mass.sum((1, 2, 3))], 1)) - 4
        evidence = torch.cat([hidden.view(len(clouds), LANDMARKS, -1).mean(1), amounts], 1).detach()
        return Encoding(
            descriptors,
            self.doubt(evidence)[:, 0],
            self.locate(10 * descriptors.detach()),
            cells * cell_m,
            features,
        )


class LearnedDescriber:
    def __init__(self, network: PlaceNet, name: str) -> None:
        self._network, self.name = network, name
        self.knows_lidar: bool = network.config["lidar"]

    def describe(self, submap: Submap) -> Array:
        """All zeros for a view that is too poor to trust, which then matches nothing."""
        descriptor, uncertainty = self.assess(cloud_of(submap))
        return descriptor * (uncertainty <= MAX_UNCERTAINTY)

    def assess(self, cloud: Array, lidar: bool = False) -> tuple[Array, float]:
        """A cloud's descriptor, and the chance that it retrieves a wrong place."""
        encoding = self.encode(cloud, lidar)
        return encoding.descriptors[0].cpu().numpy(), float(encoding.doubts.sigmoid())

    @torch.no_grad()
    def encode(self, cloud: Array, lidar: bool = False) -> Encoding:
        device = device_of(self._network)
        return self._network(padded([cloud]).to(device), torch.tensor([lidar], device=device))
