"""What the occupancy tasks share: the losses on a picture, and the distance between two sets of points."""

import numpy as np
from scipy.spatial import KDTree
from torch import Tensor
from torch.func import functional_call
from torch.nn import functional

from oilbird.geometry import Array
from oilbird.models.occupancy import OccupancyNet

BLIND = "Ignoring its input"
ADVERSARIAL_WEIGHT = 0.05


def picture_losses(
    network: OccupancyNet, pictures: Tensor, logits: Tensor, teacher: Tensor, known: Tensor | float = 1.0
) -> dict[str, Tensor]:
    """`teacher` is from 0 to 1, and counts only where it is `known`."""
    entropy = functional.binary_cross_entropy_with_logits(logits, teacher, reduction="none") * known
    predicted, teacher = logits.sigmoid() * known, teacher * known
    losses = {
        "entropy": 0.25
        * entropy.sum()
        / (teacher.sum() + 10),  # for each occupied cell, however rare they are
        "dice": 1
        - (2 * (predicted * teacher).sum() + 1) / (predicted.square().sum() + teacher.square().sum() + 1),
    }
    if (critic := network.critic) is None:
        return losses
    # One optimiser trains both players, so each loss is cut off from the other's weights.
    real, fake = network.paired(pictures, teacher), network.paired(pictures, predicted)
    frozen = {name: weights.detach() for name, weights in critic.named_parameters()}
    return losses | {
        "adversarial": ADVERSARIAL_WEIGHT * (functional_call(critic, frozen, fake) - 1).square().mean(),
        "critic": ((critic(real) - 1).square().mean() + critic(fake.detach()).square().mean()) / 2,
    }


def chamfer(points: Array, truth: Array) -> float:
    """The mean distance to the other set's nearest point, averaged over the two directions."""
    return float(np.mean([KDTree(a).query(b)[0].mean() for a, b in ((points, truth), (truth, points))]))
