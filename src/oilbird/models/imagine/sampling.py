"""Drawing camera tokens from the transformer's predictions."""

import torch
from torch import Tensor

from oilbird.models.imagine.settings import Sampling
from oilbird.models.imagine.transformer import Predictor


def restricted(logits: Tensor, sampling: Sampling) -> Tensor:
    """At the temperature, and minus infinity outside the top k and then the nucleus."""
    tempered = (logits - logits.amax(-1, keepdim=True)) / max(sampling.temperature, 1e-6)
    ranked, order = tempered.topk(min(sampling.top_k or logits.shape[-1], logits.shape[-1]))
    if sampling.top_p < 1:
        chances = ranked.softmax(-1)
        ranked = ranked.masked_fill(chances.cumsum(-1) - chances >= sampling.top_p, -torch.inf)
    return torch.full_like(logits, -torch.inf).scatter(-1, order, ranked)


def draw(predict: Predictor, noise: Tensor, sampling: Sampling) -> Tensor:
    """(B, tokens), from (B, tokens, categories) of Gumbel noise. Like radar and noise give like tokens."""
    tokens = torch.zeros(noise.shape[:2], dtype=torch.long, device=noise.device)
    is_greedy = sampling.temperature == 0 or sampling.top_k == 1
    for step in range(tokens.shape[1]):
        logits = predict(tokens[:, :step])
        tokens[:, step] = (logits if is_greedy else restricted(logits, sampling) + noise[:, step]).argmax(-1)
    return tokens
