"""Stage one: a categorical VAE, which turns each square patch of a picture into one token."""

from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

CODE_SIZE = 6
_CONTRAST = 64.0  # grey levels to one unit
_SHARE = 0.25  # of a batch's patches are trained on
_SHARPNESS = 4.0  # turns squared distances into logits
_KL_WEIGHT, _USE_WEIGHT = 1e-3, 0.1


class Coder(nn.Module):
    """A token's logits are its patch's distances from a few-dimensional codebook. Near categories then look
    alike, so that a Gumbel-softmax mixture of them decodes to something between, and gradients are useful.

    It codes the difference from `backdrop`, so that a fixed sensor spends no categories on what never moves.
    """

    backdrop: Tensor

    def __init__(self, size: int, patch: int, categories: int, width: int, blocks: int) -> None:
        super().__init__()
        self.patch, self.side = patch, size // patch
        self.register_buffer("backdrop", torch.zeros(size, size, 3))
        self.codebook = nn.Parameter(2 * torch.rand(categories, CODE_SIZE) - 1)
        self.shapes = nn.Parameter(torch.zeros(categories, patch**2))
        """How far each pixel of a category's patches is from the backdrop, on average."""
        self.encoder = nn.Sequential(
            nn.Linear(3 * patch**2, width),
            *(_Residual(width) for _ in range(blocks // 2)),
            nn.LayerNorm(width),
            nn.Linear(width, CODE_SIZE),
        )
        self.neighbours = nn.Conv2d(CODE_SIZE, width, 3, padding=1)
        self.places = nn.Parameter(torch.zeros(self.side**2, width))
        self.decoder = nn.Sequential(
            *(_Residual(width) for _ in range(blocks)), nn.Linear(width, 3 * patch**2)
        )
        for parameter in self.decoder[-1].parameters():  # it starts by drawing the backdrop
            nn.init.zeros_(parameter)

    def traits(self) -> Tensor:
        """(categories, CODE_SIZE + patch²): what the transformer is told of each category."""
        return torch.cat([2 * self.codebook, self.shapes], 1).detach()

    def logits(self, pictures: Tensor) -> Tensor:
        """(B, patches, categories), in rows from the top left."""
        return self._logits(self._patches(pictures))

    def encode(self, pictures: Tensor) -> Tensor:
        return self.logits(pictures).max(-1).indices

    def decode(self, tokens: Tensor) -> Tensor:
        patches = self.decoder(self._surroundings(self.codebook[tokens])).float()
        grid = patches.view(-1, self.side, self.side, self.patch, self.patch, 3)
        return (self.backdrop + _CONTRAST * grid.transpose(2, 3).reshape(-1, *self.backdrop.shape)).clamp(
            0, 255
        )

    def loss(self, pictures: Tensor, temperature: float) -> Tensor:
        """The negative evidence bound, for a Gaussian of the best-fitting variance and a uniform prior.

        It is taken on a share of the patches, mostly those unlike the backdrop, as the rest teach little.
        """
        patches = self._patches(pictures).flatten(0, 1)
        contrast = torch.linalg.vector_norm(patches, dim=1).square() + 1e-9
        chosen = torch.multinomial(contrast + contrast.mean() / 10, ceil(_SHARE * len(patches)))
        logits = self._logits(patches[chosen])
        relaxed = _softmax((logits + gumbel(torch.rand_like(logits))) / temperature)
        with torch.no_grad():
            codes = self.codebook[self._logits(patches).max(-1).indices]
        codes = codes.index_put((chosen,), (relaxed @ self.codebook).float())
        decoded = self.decoder(self._surroundings(codes).flatten(0, 1)[chosen]).float()
        misfit = torch.log1p(_CONTRAST**2 * functional.mse_loss(decoded, patches[chosen])) / 2

        posterior = _softmax(logits)
        # Categories should go where the detail is, so patches count by their contrast towards an even use.
        use = (contrast[chosen, None] * posterior).sum(0) / contrast[chosen].sum()
        outlines = patches[chosen].unflatten(1, (-1, 3)).square().mean(-1).sqrt()
        misfit = misfit + functional.mse_loss(functional.embedding(logits.argmax(-1), self.shapes), outlines)
        return misfit + _KL_WEIGHT * _from_uniform(posterior).mean() + _USE_WEIGHT * _from_uniform(use)

    def _patches(self, pictures: Tensor) -> Tensor:
        grid = ((pictures - self.backdrop) / _CONTRAST).reshape(-1, *(self.side, self.patch) * 2, 3)
        return grid.transpose(2, 3).reshape(len(pictures), self.side**2, -1)

    def _logits(self, patches: Tensor) -> Tensor:
        codes = self.encoder(patches).float().tanh()
        with torch.autocast(codes.device.type, enabled=False):
            return _SHARPNESS * (2 * codes @ self.codebook.T - self.codebook.square().sum(1))

    def _surroundings(self, codes: Tensor) -> Tensor:
        grid = codes.view(-1, self.side, self.side, CODE_SIZE).permute(0, 3, 1, 2)
        features = self.neighbours(grid).permute(0, 2, 3, 1).flatten(1, 2)
        return features + self.places.to(features.dtype)


def _softmax(logits: Tensor) -> Tensor:
    """Without subnormal numbers, which a CPU is slow at."""
    return logits.clamp(min=logits.detach().amax(-1, keepdim=True) - 30).softmax(-1)


def _from_uniform(chances: Tensor) -> Tensor:
    """The Kullback-Leibler divergence."""
    return (chances * (chances * chances.shape[-1] + 1e-9).log()).sum(-1)


def gumbel(uniform: Tensor) -> Tensor:
    """The largest of logits plus this noise is a sample from their softmax."""
    return -(-uniform.clamp(min=1e-20).log()).log()


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features)
