"""From a recording's radar to synthesized camera views, their video and their report."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from time import process_time
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.formats import Recording
from oilbird.models.imagine.settings import Sampling
from oilbird.models.saved import Description, load_network, require_torch
from oilbird.report.imagine import verdict, write_imagine_report
from oilbird.report.imagine_frames import save_view, side_by_side, video
from oilbird.workflows.config import Config, resolve
from oilbird.workflows.imagine_pairs import Pair, PairSource, open_pairs
from oilbird.workflows.progress import progress_bar
from oilbird.workflows.results import ResultFolder

if TYPE_CHECKING:
    from oilbird.models.imagine.network import ImagineNet
    from oilbird.models.imagine.views import View

STRIPS = 6
Frame = tuple[Pair, "View"]


@dataclass(frozen=True, eq=False)
class ImagineResult:
    folder: Path
    summary: dict[str, Any]
    """As in summary.json."""


def imagine(
    recording: StrPath | Recording,
    model: StrPath,
    output: StrPath | None = None,
    *,
    camera_path: StrPath | None = None,
    config: StrPath | Config | None = None,
    device: str = "auto",
    progress: bool = False,
    **settings: Any,
) -> ImagineResult:
    """What `oilbird imagine` does. Keywords such as `top_k=25` are its flags."""
    sampling, model, camera = _sampling(settings), Path(model), Path(camera_path) if camera_path else None
    config, description = resolve(config, **settings), Description.read(model, ["imagine"])
    source = open_pairs(recording, config, camera)
    description.check(model, source.sensor)
    require_torch()
    import torch

    from oilbird.models.imagine.network import ImagineNet
    from oilbird.training.trainer import worker_on

    torch.set_num_threads(config.threads)
    with worker_on(device) as worker:
        network = load_network(model, description, ImagineNet).to(worker.device)
    folder = ResultFolder(output, source.path.stem, [source.path, model, *([camera] if camera else [])])
    kept, totals = _write_frames(folder.draft, source, network, sampling, progress)
    if sampling.samples == 1 or sampling.temperature == 0 or sampling.top_k == 1:
        source.notes.append("The uncertainty is zero only because no samples can differ with these settings.")
    summary = {
        "recording": source.path.name,
        "model": description.name,
        "synthesized": True,
        "sampling": sampling.model_dump(),
        "categories": network.categories,
        "device": worker.device.type,
        **totals,
        **_judged(network, kept, source.notes),
        "notes": source.notes,
    }
    summary = _write_report(folder, summary, network, kept)
    folder.publish()
    return ImagineResult(folder.path, summary)


def _sampling(settings: dict[str, Any]) -> Sampling:
    flags = {name: settings.pop(name, None) for name in Sampling.model_fields}
    try:
        return Sampling.model_validate({name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        problems = (f"--{str(e['loc'][0]).replace('_', '-')}: {e['msg']}" for e in error.errors())
        raise InputError("; ".join(problems)) from None


def _frames(
    source: PairSource, network: "ImagineNet", sampling: Sampling, spent_s: list[float]
) -> Iterator[Frame]:
    from oilbird.models.imagine.views import Imaginer

    imaginer, pairs = Imaginer(network, sampling), source.read(range(len(source)), network.size)
    while batch := list(islice(pairs, imaginer.batch)):
        start = process_time()
        views = list(imaginer.imagine(np.array([pair.radar for pair in batch])))
        spent_s.append(process_time() - start)
        yield from zip(batch, views, strict=True)


def _write_frames(
    folder: Path, source: PairSource, network: "ImagineNet", sampling: Sampling, progress: bool
) -> tuple[list[Frame], dict[str, Any]]:
    """Returns a bounded, even choice of the frames, and figures for them all."""
    from oilbird.training.imagine_clips import spread
    from oilbird.training.imagine_scores import most_scored

    among = np.array(source.paired or range(len(source)))
    wanted = set(among[spread(len(among), most_scored(network.size))].tolist())
    kept: list[Frame] = []
    spent_s, uncertainties, changes, previous = list[float](), [], [], None
    with (
        video(folder / "video.mp4", source.rate_hz) as add,
        (folder / "frames.csv").open("w", newline="", encoding="utf-8") as file,
        progress_bar("Frames", len(source), progress) as advance,
    ):
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["file", "scan", "uncertainty"])
        for pair, view in _frames(source, network, sampling, spent_s):
            name = f"{pair.number:06d}.png"
            save_view(folder, name, view.picture, view.uncertainty, network.aspect)
            add(side_by_side(pair.radar, view.picture, view.uncertainty, pair.camera, network.aspect))
            uncertainties.append(float(view.uncertainty.mean()))
            table.writerow([name, source.names[pair.number], f"{uncertainties[-1]:.3f}"])
            if previous is not None:
                changes.append(abs(view.picture - previous).mean())
            previous = view.picture.astype(np.int16)
            if pair.number in wanted or not kept:
                kept.append((pair, view))
            advance()
    if not kept:
        raise InputError(f"no scan of {source.path} can be read; `oilbird info` describes the recording")
    return kept, {
        "frames": len(uncertainties),
        "estimator_ms": 1e3 * sum(spent_s) / len(uncertainties),
        "uncertainty": float(np.mean(uncertainties)),
        "flicker": float(np.mean(changes or [0])),
    }


def _judged(network: "ImagineNet", frames: list[Frame], notes: list[str]) -> dict[str, Any]:
    import torch

    from oilbird.training.imagine_clips import Clip
    from oilbird.training.imagine_scores import coder_quality, score

    coders = {"radar": coder_quality(network.radar, np.array([pair.radar for pair, _ in frames]))}
    rows = [(pair.radar, pair.camera, view.picture) for pair, view in frames if pair.camera is not None]
    if not rows:
        return {"coders": coders, "scored_frames": 0, "scores": {}}
    radar, camera, imagined = map(np.array, zip(*rows, strict=True))
    coders["camera"] = coder_quality(network.camera, camera)
    # Training takes the start of a recording, so everything up to the last known pair may have been learned.
    known = (network.examples.nearest(torch.from_numpy(radar)).cpu().numpy() == camera).all(axis=(1, 2, 3))
    first = int(np.flatnonzero(known).max(initial=-1)) + 1
    if first:
        notes.append(
            "The model was trained on this recording, so only the frames after that part are scored."
        )
    new = Clip(radar, camera)[first:]
    scores = score(network, network.examples, [new], imagined[first:]) if len(new) > 1 else {}
    return {"coders": coders, "scored_frames": len(new) if scores else 0, "scores": scores}


def _write_report(
    folder: ResultFolder, summary: dict[str, Any], network: "ImagineNet", frames: list[Frame]
) -> dict[str, Any]:
    from oilbird.models.imagine.views import insight
    from oilbird.training.imagine_clips import spread
    from oilbird.training.imagine_scores import MEASURES

    # A busy frame shows the most, but the busiest may be a freak.
    pair, view = sorted(frames, key=lambda frame: frame[1].uncertainty.mean())[len(frames) * 4 // 5]
    summary = folder.write_summary(summary | {"explained_frame": pair.number, "verdict": verdict(summary)[1]})
    explained = insight(network, pair.radar, pair.camera, view, summary["sampling"]["seed"])
    strips = [
        side_by_side(pair.radar, view.picture, view.uncertainty, pair.camera, network.aspect)
        for pair, view in (frames[k] for k in spread(len(frames), STRIPS))
    ]
    write_imagine_report(folder.draft / "report.html", summary, MEASURES, strips, explained, network.aspect)
    return summary
