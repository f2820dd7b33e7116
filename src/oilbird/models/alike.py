"""ALIKE (Zhao et al., 2022) and ALIKED (Zhao et al., 2023), from their authors' BSD-licensed weights.

Both join four scales into one map at full size. Here that map is only ever sampled at the keypoints, and the
first layer of the score is applied before upsampling, with which it commutes.
"""

from hashlib import sha256
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.geometry import Array
from oilbird.models.features import for_network, peaks, spread, to_image
from oilbird.protocols import Features

SOURCE = "https://github.com/Shiaoming/{family}/raw/main/models/{name}.pth"
DIGESTS = {"alike-t": "c0840329a6b88518", "alike-n": "8bd4789272eec779", "aliked-t16": "56782336919db220"}
MOST_DESCRIBED = 1200


class Alike:
    def __init__(self, name: str, folder: StrPath | None = None) -> None:
        self.name, self._deformable = name, name.startswith("aliked")
        self._gate = functional.selu if self._deformable else functional.relu
        self._weights = _load(name, Path(folder) if folder else _download(name))

    @torch.inference_mode()
    def extract(self, grey: Array) -> Features:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the same result on any number of cores
        try:
            image = for_network(grey)
            scales = self._encode(torch.from_numpy(image).expand(1, 3, -1, -1))
            pixels, scores = peaks(self._score(scales)[0, 0].sigmoid().numpy())
            pixels = pixels[spread(to_image(pixels, image, grey), scores)[:MOST_DESCRIBED]]
            descriptors = functional.normalize(self._describe(scales, torch.from_numpy(pixels).float()))
        finally:
            torch.set_num_threads(threads)
        return Features(to_image(pixels, image, grey), descriptors.numpy().astype(np.float16))

    def _encode(self, x: Tensor) -> list[Tensor]:
        pool = functional.avg_pool2d if self._deformable else functional.max_pool2d
        x, scales = x.contiguous(memory_format=torch.channels_last), []
        for level, stride in enumerate((1, 2, 4, 4), 1):
            block, x = f"block{level}", pool(x, stride) if level > 1 else x
            y = self._normalised(self._gate(self._normalised(x, block, 1)), block, 2)
            x = self._gate(y + self._convolve(x, f"{block}.downsample") if level > 1 else y)
            scales.append(self._gate(self._convolve(x, f"conv{level}")))
        return scales

    def _score(self, scales: list[Tensor]) -> Tensor:
        first = (
            self._weights["score_head.0.weight"]
            if self._deformable
            else self._weights["convhead2.weight"][-1:]
        )
        x, *coarse = map(functional.conv2d, scales, first.chunk(4, dim=1))
        for part in coarse:
            x += functional.interpolate(part, x.shape[2:], mode="bilinear", align_corners=True)
        for layer in (2, 4, 6) if self._deformable else ():
            x = self._convolve(self._gate(x), f"score_head.{layer}")
        return x

    def _describe(self, scales: list[Tensor], pixels: Tensor) -> Tensor:
        weights, size = self._weights, torch.tensor(scales[0].shape[:1:-1])

        def joined(offsets: Tensor) -> Tensor:
            """(keypoints, offsets, channels)."""
            return torch.cat(
                [_sample(scale, (pixels[:, None] + offsets) / (size - 1)) for scale in scales], dim=2
            )

        if not self._deformable:
            return joined(torch.zeros(1, 2))[:, 0] @ weights["convhead2.weight"][:-1, :, 0, 0].T

        def layer(x: Tensor, name: str) -> Tensor:
            return functional.linear(
                x, weights[f"desc_head.{name}.weight"].flatten(1), weights.get(f"desc_head.{name}.bias")
            )

        patches = functional.normalize(joined(_TAPS), dim=2).mT.flatten(1)
        offsets = layer(self._gate(layer(patches, "offset_conv.0")), "offset_conv.2").unflatten(1, (2, -1)).mT
        samples = functional.normalize(joined(offsets.clamp(-size.max() / 4, size.max() / 4)), dim=2)
        return self._gate(layer(samples, "sf_conv")).flatten(1) @ weights["desc_head.agg_weights"].flatten(
            0, 1
        )

    def _normalised(self, x: Tensor, block: str, number: int) -> Tensor:
        name, norm = f"{block}.conv{number}", f"{block}.bn{number}"
        x = self._convolve(x, name) if f"{name}.weight" in self._weights else self._deform(x, name)
        mean, variance, gain, bias = (
            self._weights[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
        )
        return functional.batch_norm(x, mean, variance, gain, bias)

    def _convolve(self, x: Tensor, name: str) -> Tensor:
        kernel = self._weights[f"{name}.weight"]
        return functional.conv2d(x, kernel, self._weights.get(f"{name}.bias"), padding=kernel.shape[-1] // 2)

    def _deform(self, x: Tensor, name: str) -> Tensor:
        """A 3 x 3 convolution whose taps move (Dai et al., 2017). Each offset is stored as y, then x."""
        rows, columns = x.shape[2:]
        limit = max(rows, columns) / 4
        offsets = self._convolve(x, f"{name}.offset_conv")[0].clamp(-limit, limit)
        centres = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)
        taps = centres[:, None] + _TAPS + offsets.flatten(1).T.unflatten(1, (9, 2)).flip(2)
        samples = _sample(x, taps / torch.tensor([max(columns - 1, 1), max(rows - 1, 1)]))
        result = samples.mT.flatten(1) @ self._weights[f"{name}.regular_conv.weight"].flatten(1).T
        return result.T.reshape(1, -1, rows, columns)


_TAPS = torch.tensor([(x, y) for y in (-1.0, 0.0, 1.0) for x in (-1.0, 0.0, 1.0)])


def _sample(x: Tensor, places: Tensor) -> Tensor:
    """(A, B, channels) at (A, B, 2) places, which run from 0 to 1 across the map."""
    return functional.grid_sample(x, 2 * places[None] - 1, align_corners=True)[0].permute(1, 2, 0)


def _load(name: str, folder: Path) -> dict[str, Tensor]:
    file = folder if folder.is_file() else folder / f"{name}.pth"
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(
            f"{file} cannot be read ({error.strerror}); --model is the folder that holds it"
        ) from None
    if not sha256(content).hexdigest().startswith(DIGESTS[name]):
        raise InputError(
            f"{file} is damaged, or not the published {name}; get it again from {_address(name)}"
        )
    return torch.load(BytesIO(content), map_location="cpu", weights_only=True)


def _download(name: str) -> Path:
    """Into PyTorch's hub folder, unless it is there."""
    file = Path(torch.hub.get_dir(), "checkpoints", f"{name}.pth")
    if not file.is_file():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(_address(name), str(file), DIGESTS[name], progress=False)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"{_address(name)} cannot be downloaded ({error}); give its folder with --model, "
                "or use --features orb"
            ) from None
    return file


def _address(name: str) -> str:
    return SOURCE.format(family=name.partition("-")[0].upper(), name=name)
