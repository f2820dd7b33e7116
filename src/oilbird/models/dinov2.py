"""Patch features from DINOv2 (Oquab et al., 2023).

The forward pass is written out, so that it can stop early and needs no import of `transformers`.
"""

import json
from functools import cached_property
from hashlib import file_digest
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.geometry import Array

DEFAULT_MODEL = "facebook/dinov2-small"
PATCHES = 300
_MEAN, _DEVIATION = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)


class Dinov2:
    """Image to (rows, columns, width) features: the attention values of the third block from the end."""

    def __init__(self, model: StrPath = DEFAULT_MODEL, threads: int | None = None) -> None:
        for package in ("torch", "safetensors", "huggingface_hub"):
            if find_spec(package) is None:
                raise InputError(
                    f"DINOv2 needs {package}: pip install 'oilbird[learn]', "
                    "or use --descriptor vlad, which needs no download"
                )
        self._model, self._threads = model, threads
        folder = Path(model) if Path(model).is_dir() else _download(str(model))
        self._file = folder / "model.safetensors"
        try:
            self._config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
            with self._file.open("rb") as weights:
                self.name = f"dinov2-1-{file_digest(weights, 'sha256').hexdigest()[:12]}"
        except (OSError, ValueError) as error:
            raise InputError(f"{model} must hold a config.json and a model.safetensors: {error}") from None
        if self._config.get("model_type") != "dinov2" or self._config.get("use_swiglu_ffn"):
            raise InputError(f"{model} is not a DINOv2 small, base or large model; try {DEFAULT_MODEL}")
        self._positions: dict[tuple[int, int], Any] = {}

    def __call__(self, image: Array) -> Array:
        import torch
        from torch.nn.functional import gelu, scaled_dot_product_attention

        shrink = np.sqrt(PATCHES / (image.shape[0] * image.shape[1]))
        rows, columns = (max(round(side * shrink), 1) for side in image.shape[:2])
        last = self._config["num_hidden_layers"] - 3
        with torch.inference_mode():
            tokens = self._embed(image, rows, columns)
            for block in (f"encoder.layer.{number}." for number in range(last)):
                normal = self._normalise(block + "norm1", tokens)
                heads = (
                    self._linear(f"{block}attention.attention.{part}", normal)
                    .unflatten(-1, (self._config["num_attention_heads"], -1))
                    .transpose(1, 2)
                    for part in ("query", "key", "value")
                )
                attended = scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
                change = self._linear(block + "attention.output.dense", attended)
                tokens += change * self._weights[block + "layer_scale1.lambda1"]
                hidden = gelu(self._linear(block + "mlp.fc1", self._normalise(block + "norm2", tokens)))
                change = self._linear(block + "mlp.fc2", hidden)
                tokens += change * self._weights[block + "layer_scale2.lambda1"]
            normal = self._normalise(f"encoder.layer.{last}.norm1", tokens[0, 1:])
            values = self._linear(f"encoder.layer.{last}.attention.attention.value", normal)
        return values.float().numpy().reshape(rows, columns, -1)

    def _embed(self, image: Array, rows: int, columns: int) -> Any:
        import torch

        side = self._config["patch_size"]
        method = cv2.INTER_AREA if image.shape[0] > rows * side else cv2.INTER_CUBIC
        pixels = cv2.resize(image, (columns * side, rows * side), interpolation=method)
        pixels = (cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB) - _MEAN) / _DEVIATION
        patches = torch.from_numpy(pixels).view(rows, side, columns, side, 3).permute(0, 2, 4, 1, 3)
        tokens = self._linear(
            "embeddings.patch_embeddings.projection", patches.reshape(1, rows * columns, -1)
        )
        if (rows, columns) not in self._positions:
            trained = self._weights["embeddings.position_embeddings"]
            grid = trained[:, 1:].mT.unflatten(2, (round((trained.shape[1] - 1) ** 0.5), -1))
            grid = torch.nn.functional.interpolate(grid, (rows, columns), mode="bicubic")
            self._positions[rows, columns] = torch.cat([trained[:, :1], grid.flatten(2).mT], 1)
        return torch.cat([self._weights["embeddings.cls_token"], tokens], 1) + self._positions[rows, columns]

    def _linear(self, name: str, inputs: Any) -> Any:
        from torch.nn.functional import linear

        weight = self._weights[name + ".weight"].flatten(1)
        return linear(inputs.to(weight.dtype), weight, self._weights[name + ".bias"])

    def _normalise(self, name: str, tokens: Any) -> Any:
        from torch.nn.functional import layer_norm

        weight, bias = self._weights[name + ".weight"], self._weights[name + ".bias"]
        return layer_norm(tokens, weight.shape, weight, bias, self._config["layer_norm_eps"])

    @cached_property
    def _weights(self) -> dict[str, Any]:
        """Products run in bfloat16 only where the processor has it; elsewhere it is slower than float32."""
        import torch
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        torch.set_num_threads(self._threads or torch.get_num_threads())
        try:
            weights = {name.removeprefix("dinov2."): w for name, w in load_file(self._file).items()}
        except SafetensorError as error:
            raise InputError(f"{self._file} is damaged ({error}); download {self._model} again") from None
        fast = torch.bfloat16 if _has_bfloat16() else torch.float32
        return {
            name: w.to(fast if name.endswith(("weight", "bias")) and "norm" not in name else torch.float32)
            for name, w in weights.items()
        }


def _has_bfloat16() -> bool:
    import torch

    return torch.cpu._is_avx512_bf16_supported()


def _download(name: str) -> Path:
    """A copy on this computer is used without asking the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        files = [
            found
            if isinstance(found := try_to_load_from_cache(name, file), str)
            else hf_hub_download(name, file)
            for file in ("config.json", "model.safetensors")
        ]
    except Exception as error:  # the hub's errors share no base class
        raise InputError(
            f"{name} is not a folder and cannot be downloaded ({type(error).__name__}); give its folder "
            "with --model, or use --descriptor vlad, which needs no download"
        ) from None
    return Path(files[1]).parent
