"""From a path to described frames: images, a video, a radar recording, descriptors or a saved database."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from time import process_time

import numpy as np

from oilbird.errors import InputError
from oilbird.estimate import Status
from oilbird.formats import Recording, Request
from oilbird.formats.frames import IMAGE_SUFFIXES, Frames, open_frames
from oilbird.formats.place_files import FeatureCache, SavedDatabase, is_database, read_matrix
from oilbird.formats.rig_file import stated_rig
from oilbird.geometry import Array
from oilbird.geometry.trajectory import format_time
from oilbird.places.conditions import is_blank
from oilbird.places.database import Database, Extract
from oilbird.places.descriptors import Descriptor, GridVlad, RadarView, Thumbnail
from oilbird.places.vlad import Vocabulary
from oilbird.protocols import FrontEnd, Submap
from oilbird.sensors import Rig, SpinningRadar
from oilbird.workflows.opening import open_recording
from oilbird.workflows.places_config import PlacesConfig
from oilbird.workflows.progress import progress_bar

TINY_PIXELS = 100
Input = Frames | Recording | SavedDatabase | np.ndarray


@dataclass(frozen=True, eq=False)
class Source:
    frames: Database
    names: list[str]
    origins: list[tuple[str, int]]
    """The paths that the frames came from, and how many from each."""
    recording: Recording | None = None

    def __add__(self, other: "Source") -> "Source":
        return Source(self.frames + other.frames, self.names + other.names, self.origins + other.origins)

    def picture(self, frame: int) -> Array | None:
        """An image, or a radar's (N, 4) points. None if there is none, or its file is gone."""
        if isinstance(self.frames.descriptor, RadarView):
            return self.frames.extracts[frame].features()
        ends = np.cumsum([count for _, count in self.origins])
        try:
            images = open_frames(self.origins[int(np.searchsorted(ends, frame, "right"))][0])
            return next(images.read([images.names.index(self.names[frame])]))
        except (InputError, OSError, ValueError):
            return None


def open_input(path: Path, config: PlacesConfig) -> Input:
    if not path.exists():
        raise InputError(f"{path} does not exist; give images, a video, a recording or a .npy file")
    if config.chirp or config.board:
        raise InputError(
            "--chirp and --board describe raw samples, and places needs a spinning radar; leave them out"
        )
    if path.suffix.lower() == ".npy":
        return read_matrix(path)
    if path.is_file() and (is_database(path) or path.suffix.lower() in (".places", ".npz")):
        return SavedDatabase.load(path)
    if config.descriptor not in (None, "radar"):
        return open_frames(path)
    try:
        reading = config.model_dump(include={"rig", "topic", "jump", "n_scans"})
        recording = open_recording(path, **reading, imu=False, camera=False)
    except InputError as radar_error:
        # Polar scans of an unknown radar cannot be told from pictures, unless the user says so.
        if config.rig or config.descriptor or _states_a_radar(path):
            raise
        try:
            return open_frames(path)
        except InputError as error:
            raise (error if "no scans were found" in str(radar_error) else radar_error) from None
    if any(isinstance(radar, SpinningRadar) for radar in recording.rig.radars.values()):
        return recording
    if recording.rig.radars or config.descriptor:
        raise InputError(f"{path} has no spinning radar; give one that has, a folder of images or a video")
    image = next((file for file in path.rglob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES), path)
    if image != path and image.parent != path:
        raise InputError(f"{path} is a camera's recording; give a folder of images, such as {image.parent}")
    return open_frames(path)


def _states_a_radar(path: Path) -> bool:
    return (path / "rig.toml").is_file() and bool(stated_rig(None, [], path).radar)


def refuse_unused_flags(opened: list[Input], config: PlacesConfig, notes: list[str]) -> None:
    if not any(isinstance(one, Recording) for one in opened):
        config.refuse_unused("no input is a radar recording", "rig", "topic")
    saved = [isinstance(one, SavedDatabase) for one in opened]
    if all(saved):
        config.refuse_unused("a saved database is used whole", "jump", "n_scans")
    elif any(saved) and (config.jump or config.n_scans):
        if config.poses or (config.jump and config.tolerance is not None and not config.pairs):
            raise InputError("-j and -n do not cut a saved database, so the truth would shift; use --pairs")
        notes.append("The saved database is used whole; -j and -n cut only the other inputs.")


@dataclass
class Describer:
    """Describes every input of one job alike. The first one decides the descriptor."""

    config: PlacesConfig
    progress: bool
    notes: list[str] = field(default_factory=list)
    extracted: int = 0
    extracting_s: float = 0.0

    def choose(self, first: Input) -> None:
        about = first.about if isinstance(first, SavedDatabase) else {}
        self.kind = self.config.descriptor or about.get("kind") or self._default_kind(first)
        if self.kind not in ("dinov2", "radar"):
            self.config.refuse_unused(f"the descriptor '{self.kind}' has no model", "model")
        self.model = self.config.model or about.get("model")
        self.descriptor = self._build()
        if isinstance(first, SavedDatabase) and "words" in first.arrays:
            self.descriptor.vocabulary = Vocabulary(first.arrays["words"])

    def describe(self, path: Path, opened: Input) -> Source:
        if isinstance(opened, SavedDatabase):
            return self._restore(path, opened)
        holds = (
            "given" if isinstance(opened, np.ndarray) else "radar" if isinstance(opened, Recording) else ""
        )
        if holds != (self.kind if self.kind in ("given", "radar") else ""):
            content = {"given": "descriptors", "radar": "radar scans", "": "images"}[holds]
            raise InputError(
                f"{path} holds {content}, which the descriptor '{self.kind}' cannot use; "
                "give inputs of one kind"
            )
        if isinstance(opened, Recording):
            names, extracts = self._views(opened)
        else:
            request = Request(jump=self.config.jump, n_scans=self.config.n_scans)
            chosen = request.selection(path, len(opened))
            if isinstance(opened, np.ndarray):
                frames = Database(self.descriptor, opened[chosen])
                return Source(frames, [], [(str(path), len(frames))])
            names, extracts = opened.names[chosen], self._images(opened, chosen)
        frames = Database.from_extracts(extracts, self.descriptor, self.config.seed)
        recording = opened if isinstance(opened, Recording) else None
        return Source(frames, names, [(str(path.absolute()), len(frames))], recording)

    def save(self, source: Source, path: Path) -> None:
        frames, vocabulary = source.frames, self.descriptor.vocabulary
        model = self.model and (str(Path(self.model).absolute()) if Path(self.model).is_dir() else self.model)
        about = {"kind": self.kind, "model": model, "descriptor": self.descriptor.name}
        arrays = {"vectors": frames.vectors, "looks": np.array([e.look for e in frames.extracts])}
        SavedDatabase(
            about | {"names": source.names, "origins": source.origins},
            arrays | ({"words": vocabulary.words} if vocabulary else {}),
            [extract.features for extract in frames.extracts],
        ).save(path)

    def _default_kind(self, first: Input) -> str:
        if not isinstance(first, Frames):
            return "radar" if isinstance(first, Recording) else "given"
        height, width = next(iter(first)).shape[:2]
        if min(height, width) >= TINY_PIXELS or self.config.model:
            return "dinov2"
        self.notes.append(
            f"Frames of {width} x {height} pixels are too small for DINOv2, "
            "so the descriptor is 'thumbnail'. --descriptor chooses another."
        )
        return "thumbnail"

    def _build(self) -> Descriptor:
        if self.kind == "radar":
            from oilbird.workflows.models import radar_descriptor

            return radar_descriptor(self.model)
        if self.kind == "dinov2":
            from oilbird.models.dinov2 import DEFAULT_MODEL, Dinov2

            return GridVlad.dinov2(Dinov2(self.model or DEFAULT_MODEL, self.config.threads))
        plain: dict[str, Callable[[], Descriptor]] = {"vlad": GridVlad.hand_made, "thumbnail": Thumbnail}
        return plain.get(self.kind, Descriptor)()

    def _restore(self, path: Path, saved: SavedDatabase) -> Source:
        if saved.about["descriptor"] != self.descriptor.name:
            raise InputError(
                f"{path} was made with the descriptor {saved.about['descriptor']}, "
                f"not {self.descriptor.name}; use the same one, or save the database again"
            )
        extracts = list(map(Extract, saved.features, saved.arrays["looks"]))
        vocabulary = self.descriptor.vocabulary
        if "words" in saved.arrays and not (vocabulary and vocabulary.words is saved.arrays["words"]):
            frames = Database.from_extracts(extracts, self.descriptor)  # in the first database's words
        else:
            frames = Database(self.descriptor, saved.arrays["vectors"], extracts)
        return Source(frames, saved.about["names"], [tuple(origin) for origin in saved.about["origins"]])

    def _images(self, images: Frames, chosen: slice) -> list[Extract]:
        cache, numbers = FeatureCache(self.descriptor.name), range(len(images))[chosen]
        keys = list(islice(images.fingerprints(), chosen.start, chosen.stop))
        found = {number: cache.get(key) for number, key in zip(numbers, keys, strict=True)}
        extracts = {number: Extract(*kept) for number, kept in found.items() if kept}
        missing = [number for number in numbers if number not in extracts]
        with progress_bar(images.path.name, len(missing), self.progress) as advance:
            for number, image in zip(missing, images.read(missing), strict=True):
                features, look = self._extract(image)
                extracts[number] = Extract(cache.put(keys[number - numbers.start], features(), look), look)
                advance()
        if blank := sum(bool(is_blank(extract.look)) for extract in extracts.values()):
            self.notes.append(f"Frames of {images.path} that are blank, and never recognised: {blank}.")
        return [extracts[number] for number in numbers]

    def _views(self, recording: Recording) -> tuple[list[str], list[Extract]]:
        """Each scan with the few before it, placed by odometry. A scan that saw nothing is blank."""
        front, names, extracts = _front_end(recording.rig, self.model), [], []
        with progress_bar(recording.name, recording.scan_count, self.progress) as advance:
            for measurement in recording:
                if estimate := front.add(measurement):
                    names.append(format_time(estimate.time_ns))
                    seen = None if estimate.status is Status.SKIPPED else front.view(wide=True)
                    extracts.append(self._extract(seen or Submap(0, np.empty((0, 3)), np.empty(0))))
                    front.take_submaps()
                    advance()
        self.notes += recording.notes
        return names, extracts

    def _extract(self, frame: Array | Submap) -> Extract:
        start = process_time()
        extract = Extract.of(frame, self.descriptor)
        self.extracted, self.extracting_s = self.extracted + 1, self.extracting_s + process_time() - start
        return extract


def _front_end(rig: Rig, model: str | None) -> FrontEnd:
    from oilbird.slam.front_ends import front_end_for
    from oilbird.slam.settings import Settings
    from oilbird.workflows.models import with_models

    front = with_models(rig, Settings(), model)
    return front_end_for(front, Settings()) if isinstance(front, Rig) else front
