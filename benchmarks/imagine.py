"""The figures of docs/imagine.md.

    python benchmarks/imagine.py simulated [--seconds 3600 --steps 15000] [--work DIR]
    python benchmarks/imagine.py clips LARGER [--work DIR]
    python benchmarks/imagine.py speed
    python benchmarks/imagine.py gpu [--device cuda] [--steps 1500]

Recordings and models in the work folder are reused. `speed` and `gpu` need only numpy, torch, pydantic
and OpenCV.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import common  # noqa: F401
import cv2
import numpy as np
import torch

from oilbird.models.imagine.network import ImagineNet
from oilbird.models.imagine.sampling import draw
from oilbird.models.imagine.settings import PRESETS, Sampling
from oilbird.models.imagine.views import Imaginer

CROPS = {  # radar and camera, by the size of the GIF
    (400, 589): ((210, 0, 400, 190), (18, 0, 208, 190)),
    (246, 1500): ((38, 0, 240, 212), (38, 215, 240, 425)),
}


def simulated(arguments):
    """Train on seed 0, and imagine seed 2. Seed 1 was looked at while the method was developed."""
    from oilbird.models.saved import Description, load_network
    from oilbird.simulate.paired import PairedScenes, write_scenes
    from oilbird.training import imagine_scores as scores
    from oilbird.training.imagine_clips import Clip
    from oilbird.workflows.config import Config
    from oilbird.workflows.imagine_pairs import open_pairs

    work, unseen = arguments.work, PairedScenes(2, seconds=900)
    seen = work / f"seen_{arguments.seconds}"
    for folder, scenes in ((seen, PairedScenes(0, seconds=arguments.seconds)), (work / "unseen", unseen)):
        if not folder.exists():
            write_scenes(scenes, folder)
    model = work / f"model_{arguments.seconds}"
    trained([seen], model, steps=arguments.steps)
    network = load_network(model, Description.read(model, ["imagine"]), ImagineNet)

    source, numbers = open_pairs(work / "unseen", Config()), range(0, len(unseen), 7)
    _, radar, camera = map(np.array, zip(*source.read(numbers, network.size), strict=True))
    start = process_time()
    views = list(Imaginer(network, Sampling()).imagine(radar))
    print(f"{len(views)} unseen frames, at {len(views) / (process_time() - start):.0f} a second")
    imagined = np.array([view.picture for view in views])

    # The model keeps only some of its training pairs, and the baselines deserve them all.
    known = open_pairs(seen, Config())
    _, *pictures = zip(*known.read(range(len(known) * 4 // 5), network.size), strict=True)
    examples = network.examples.holding(*(torch.from_numpy(np.array(each)) for each in pictures))
    for measure, values in scores.score(network, examples, [Clip(radar, camera)], imagined).items():
        print(measure, {name: round(value, 3) for name, value in values.items()})
    decoded = network.camera.decode(scores.tokens_of(network.camera, camera)).numpy()
    methods = scores.candidates(examples, radar, imagined) | {
        "True camera": camera,
        "From its tokens": decoded,
    }
    detector, truths = Detector(unseen.yard.picture(), network.size), [unseen.truth(k) for k in numbers]
    for name, pictures in methods.items():
        print(f"{name}: {detector.verdict(pictures, truths)}")

    error = abs(imagined - camera.astype(np.float32)).mean(-1).ravel()
    doubt = np.array([view.uncertainty for view in views]).ravel()
    wrong, doubted = error > 40, doubt > 10
    print(f"{doubted.mean():.1%} of pixels are doubted, and {doubted[wrong].mean():.1%} of the wrong ones")

    numbers = range(300)
    _, radar, camera = map(np.array, zip(*source.read(numbers, network.size), strict=True))
    runs = {
        f"temporal={steady}": [v.picture for v in Imaginer(network, Sampling(temporal=steady)).imagine(radar)]
        for steady in (False, True)
    }
    for name, pictures in (runs | {"True camera": camera}).items():
        # Flicker is the RMS change from frame to frame that the camera does not show.
        changes = np.diff(np.float32(pictures) - camera, axis=0)[np.arange(1, len(numbers)) % 15 > 0]
        found = detector.verdict(pictures, [unseen.truth(k) for k in numbers])
        print(f"{name}: flicker within scenes {np.sqrt((changes**2).mean()):.2f}; {found}")


class Detector:
    """Blobs that differ from the empty yard, ranged by where they touch the ground. It learns nothing."""

    def __init__(self, empty, size):
        self._size = len(empty)
        self._empty = self._enlarged(cv2.resize(empty, (size, size), interpolation=cv2.INTER_AREA))

    def detect(self, picture):
        """Each blob's range, and the column of its nearest point."""
        from oilbird.simulate.paired_camera import on_ground

        differs = (abs(self._enlarged(picture) - self._empty).max(axis=2) > 40).astype(np.uint8)
        count, labels = cv2.connectedComponents(cv2.morphologyEx(differs, cv2.MORPH_CLOSE, np.ones((3, 3))))
        for label in range(1, count):
            rows, columns = np.nonzero(labels == label)
            below = rows > 45  # the horizon
            if len(rows) >= 12 and below.any():
                feet = np.column_stack([columns[below], rows[below] + 0.5])
                ranges = np.linalg.norm(on_ground(feet), axis=1)
                yield ranges.min(), feet[ranges.argmin(), 0]

    def verdict(self, pictures, truths):
        hits, invented = [], []
        for picture, truth in zip(pictures, truths, strict=True):
            users, blobs = sorted((v[2], v[3] - 2, v[5] + 2) for _, v in truth), list(self.detect(picture))
            invented.append(any(all(not left <= at <= right for _, left, right in users) for _, at in blobs))
            for true_m, left, right in users[:1]:
                hits.append(any(abs(m / true_m - 1) <= 0.1 and left <= at <= right for m, at in blobs))
        return (
            f"nearest road user found in {np.mean(hits):.1%} of {len(hits)} frames, "
            f"a blob where there is none in {np.mean(invented):.1%} of {len(invented)}"
        )

    def _enlarged(self, picture):
        return cv2.resize(np.float32(picture), (self._size, self._size))


def clips(arguments):
    """The authors' GIFs, unpacked into folders of images, and RADIATE's few seconds of fog."""
    from PIL import Image, ImageSequence

    from oilbird.workflows.imagine import imagine

    folders = []
    for path in sorted((arguments.larger / "genradar_clips").glob("*.gif")):
        folders.append(arguments.work / path.stem)
        with Image.open(path) as gif:
            for number, frame in enumerate(ImageSequence.Iterator(gif)):
                for sensor, box in zip(("radar", "camera"), CROPS[gif.size], strict=True):
                    (folders[-1] / sensor).mkdir(parents=True, exist_ok=True)
                    frame.crop(box).convert("RGB").save(folders[-1] / sensor / f"{number}.png")
    for seed in range(arguments.seeds):
        trained(folders, arguments.work / f"model_clips_{seed}", seed=seed)
    for folder in folders:  # shuffled within one clip, the radar still tells the site
        model, held = arguments.work / "model_clips_0", round(0.8 * len([*folder.glob("radar/*")]))
        scores = imagine(
            folder, model, arguments.work / f"views_{folder.name}", jump=held, threads=1
        ).summary["scores"]
        print(
            folder.name,
            {key: [round(v[k], 2) for k in ("Imagined", "Shuffled radar")] for key, v in scores.items()},
        )
    trained([arguments.larger / "radiate_fog_full"], arguments.work / "model_fog")


def trained(recordings, model, **flags):
    import json

    from oilbird.workflows.train import train

    if not (model / "summary.json").exists():
        train("imagine", recordings, model, threads=1, device="cpu", **flags)
    summary = json.loads((model / "summary.json").read_text())
    print(model.name, *(f"{key} {summary[key]}" for key in ("trained_on", "held_out", "steps", "cpu_s")))
    for row in summary["validation"]:
        values = {"Imagined": row["learned"], summary["default"]: row["default"], **(row["baselines"] or {})}
        print(" ", row["measure"], {name: round(value, 3) for name, value in values.items()})
    print(" ", *summary["notes"], flush=True)


def speed(_):
    """Random weights take as long as trained ones."""
    torch.manual_seed(0)
    compare_caches(
        ImagineNet(**PRESETS["paper"].network()).eval(), torch.randint(256, (1, 256)), process_time
    )


@torch.no_grad()
def compare_caches(network, radar, clock):
    tables, tokens, seconds = network.tables(), [], []
    for cached in (True, False):
        start = clock()
        predict = network.transformer.predictor(tables, radar, cached=cached)
        tokens.append(draw(predict, radar.new_zeros(*radar.shape, 1), Sampling(temperature=0)).cpu())
        seconds.append(clock() - start)
    print(
        f"Batch of {len(radar)}: cached {seconds[0]:.2f} s, uncached {seconds[1]:.2f} s, "
        f"{seconds[1] / seconds[0]:.1f} times. {(tokens[0] == tokens[1]).sum()} of {tokens[0].numel()} "
        f"greedy tokens are the same, and they take {len(tokens[0].unique())} values.",
        flush=True,
    )


def gpu(arguments):
    """The authors' size on a toy: a spot in the radar is a box in the camera, larger when nearer."""
    from oilbird.training.imagine import ImagineTask
    from oilbird.training.imagine_clips import Clip, split
    from oilbird.training.imagine_scores import tokens_of
    from oilbird.training.trainer import Trainer, worker_on

    preset, random = PRESETS[arguments.preset], np.random.default_rng(0)
    radar, camera = np.zeros((2, arguments.pairs, preset.size, preset.size, 3), np.uint8)
    camera[:] = np.linspace((140, 180, 230), (170, 168, 160), preset.size)[:, None]
    for k, (x, y) in enumerate(random.integers(preset.size // 4, preset.size * 3 // 4, (len(radar), 2))):
        cv2.circle(radar[k], (x, y), preset.size // 32, (255, 255, 255), -1)
        camera[k, y - y // 4 : y, x - y // 8 : x + y // 8] = random.integers(0, 120, 3)
    training, held = split(Clip(radar, camera))
    torch.manual_seed(0)
    task = ImagineTask([training], [held], preset)
    with worker_on(arguments.device) as worker:
        trainer, start = Trainer(task, worker, arguments.steps or 1500, 0), perf_counter()
        for _ in trainer.fit(None, "", bool):
            if (step := len(trainer.history)) % max(trainer.steps // 15, 1) == 0:
                losses = {name: round(v, 3) for name, v in trainer.history[-1].items() if np.isfinite(v)}
                print(f"step {step}, {perf_counter() - start:.0f} s: {losses}", flush=True)
    if worker.device.type == "cuda":
        print(f"{torch.cuda.get_device_name()}: at most {torch.cuda.max_memory_allocated() / 2**30:.1f} GiB")
    start, validation = perf_counter(), task.validate()
    print(*validation.comparisons, *validation.notes, f"Validation: {perf_counter() - start:.0f} s", sep="\n")
    for batch in (1, 1, 64):  # the first warms up
        compare_caches(task.network, tokens_of(task.network.radar, held.radar[:batch]), perf_counter)
    start = perf_counter()
    frames = len(list(Imaginer(task.network, Sampling()).imagine(held.radar[:64])))
    print(f"{frames / (perf_counter() - start):.1f} frames a second, of {Sampling().samples} samples each")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (simulated, clips, speed, gpu)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("larger", type=Path, nargs="?", default=Path("larger"))
    parser.add_argument("--work", type=Path)
    parser.add_argument("--seconds", type=int, default=900)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--steps", type=int)
    given = parser.parse_args()
    cv2.setNumThreads(1)
    with TemporaryDirectory() as scratch:
        given.work = given.work or Path(scratch)
        parts[given.part](given)
