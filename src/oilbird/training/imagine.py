"""Train a categorical VAE for each sensor, and then the transformer between their tokens."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from oilbird.geometry import Array
from oilbird.models.imagine.coder import gumbel
from oilbird.models.imagine.network import Examples, ImagineNet
from oilbird.models.imagine.settings import Preset, Sampling
from oilbird.models.imagine.views import Imaginer, as_bytes
from oilbird.training import imagine_scores as scores
from oilbird.training.imagine_clips import Clip, backdrop, drawn, joined, thinned
from oilbird.training.task import Comparison, Panel, Stage, Validation

BATCH = 32
LAST_TEMPERATURE = 1 / 8  # of the Gumbel-softmax, which starts at 1
STEPS_A_PAIR, FEWEST_STEPS = (10, 2), (300, 100)  # for each stage; with more, few pairs are learned by heart
EXAMPLE_BYTES = 2**26
GAIN_JITTER, TOKEN_JITTER = 0.1, 0.5
SHAPE_WEIGHT = 20.0
DOUBT_PAIRS, DOUBT_SPREAD = 30, 4.0  # with so few pairs, half of each target goes to similar categories


class ImagineTask:
    def __init__(
        self,
        training: Sequence[Clip],
        held: Sequence[Clip],
        preset: Preset,
        categories: int = 256,
        aspect: float = 1,
    ) -> None:
        self._training, self._held = training, held
        kept = joined(thinned(training, EXAMPLE_BYTES // training[0].camera[0].nbytes))
        self.network = network = ImagineNet(
            **preset.network(), categories=categories, examples=len(kept), aspect=aspect
        )
        network.examples.holding(torch.from_numpy(kept.radar), torch.from_numpy(kept.camera))
        network.radar.backdrop.copy_(torch.from_numpy(backdrop(kept.radar)))
        network.camera.backdrop.copy_(torch.from_numpy(backdrop(kept.camera)))

        count = sum(map(len, training))
        self._doubt = DOUBT_PAIRS / (DOUBT_PAIRS + count)
        steps = np.clip(np.multiply(STEPS_A_PAIR, count), FEWEST_STEPS, preset.steps)
        self.steps, self.learning_rate = int(steps.sum()), preset.learning_rate
        self.stages = (
            Stage(steps[0] / self.steps, nn.ModuleList([network.radar, network.camera]), pace=1.5),
            Stage(steps[1] / self.steps, network.transformer),
        )

    def batch(self, rng: np.random.Generator) -> dict[str, Tensor]:
        pairs = drawn(self._training, BATCH, rng)
        return {"radar": torch.from_numpy(pairs.radar), "camera": torch.from_numpy(pairs.camera)}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        network, camera = self.network, batch["camera"]
        gains = 1 + GAIN_JITTER * torch.randn(len(camera), 1, 1, 1, device=camera.device)
        radar = network.radar.backdrop.lerp(batch["radar"].float(), gains)
        with _half_precision(camera.device):
            if batch["stage"] == 0:
                temperature = LAST_TEMPERATURE ** float(batch["progress"])
                return {
                    "radar VAE": network.radar.loss(radar, temperature),
                    "camera VAE": network.camera.loss(camera, temperature),
                }
            return self._transformer_losses(radar, camera)

    def _transformer_losses(self, radar: Tensor, camera: Tensor) -> dict[str, Tensor]:
        network, shapes = self.network, self.network.camera.shapes.detach()
        with torch.no_grad():
            logits = network.radar.logits(radar)
            seen = (logits + TOKEN_JITTER * gumbel(torch.rand_like(logits))).max(-1).indices
            logits = network.camera.logits(camera)
            true, similar = logits.max(-1).indices, (logits / DOUBT_SPREAD).softmax(-1)
        predicted = network.transformer(network.tables(), seen, true).log_softmax(-1)
        exact = functional.nll_loss(predicted.flatten(0, 1), true.flatten())
        expected = predicted.clamp(min=-30).exp() @ shapes
        return {
            "tokens": exact.lerp(-(similar * predicted).sum(-1).mean(), self._doubt),
            # Cross-entropy finds a wrong colour as bad as a wrong place, but radar knows only the place.
            "shapes": SHAPE_WEIGHT * functional.mse_loss(expected, shapes[true]),
        }

    @torch.no_grad()
    def validate(self) -> Validation:
        network, held = self.network, thinned(self._held, scores.most_scored(self.network.size))
        pairs, known = joined(held), joined(self._training)
        examples = Examples(0, network.size).holding(*map(torch.from_numpy, (known.radar, known.camera)))
        imagined = np.array([view.picture for view in Imaginer(network, Sampling()).imagine(pairs.radar)])
        comparisons = []
        for measure, values in scores.score(network, examples, held, imagined).items():
            (title, higher), others = scores.MEASURES[measure], dict(values)
            mean, learned = others.pop(scores.MEAN), others.pop(scores.MODEL)
            comparisons.append(Comparison(title, mean, learned, higher, measure == "moving_rmse", others))

        notes = []
        for name, coder in (("radar", network.radar), ("camera", network.camera)):
            pictures = getattr(pairs, name)
            quality, mean = scores.coder_quality(coder, pictures), getattr(known, name).mean(0, np.float32)
            title, plain = f"Reconstruction of the {name}: PSNR, dB", scores.psnr(mean, pictures)
            comparisons.append(Comparison(title, plain, quality["psnr_db"], True))
            notes.append(
                f"Held-out {name} pictures use {quality['categories_used']} of {network.categories} "
                f"categories, with a perplexity of {quality['perplexity']:.1f}."
            )
        return Validation(comparisons, self._panels(pairs, imagined), tuple(notes), scores.MEAN)

    def _panels(self, pairs: Clip, imagined: Array) -> list[Panel]:
        panels, coder = [], self.network.camera
        for k in sorted({len(pairs) * sixths // 6 for sixths in (1, 3, 5)}):
            decoded = as_bytes(coder.decode(scores.tokens_of(coder, pairs.camera[k : k + 1]))[0])
            titles = "Held-out radar", "True camera", "The same, from its tokens", "Synthesized from radar"
            pictures = pairs.radar[k], pairs.camera[k], decoded, imagined[k]
            panels += [Panel(title, each, cloud=False) for title, each in zip(titles, pictures, strict=True)]
        return panels


def _half_precision(device: torch.device) -> torch.autocast:
    """Only on hardware with bfloat16 of its own, where it halves the time."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, torch.cuda.is_bf16_supported(including_emulation=False))
    native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.autocast("cpu", torch.bfloat16, native)
