"""Train the place descriptor on views of the same and of other places, from other lanes and headings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from oilbird.errors import InputError
from oilbird.geometry import Array, se2
from oilbird.models.layers import padded, submap_of
from oilbird.models.places import MAX_UNCERTAINTY, Encoding, LearnedDescriber, PlaceNet
from oilbird.protocols import PlaceDescriber
from oilbird.slam.foreign.structure import Structure, visibility
from oilbird.training.task import Comparison, Panel, Validation
from oilbird.training.tracks import Track, pick, seen_from, weathered

Loss = Literal["contrastive", "triplet"]
STRETCHES, PLACES_EACH = 4, 2  # the places of one stretch are each other's hardest negatives
MAX_REACH_M = 80.0
# As shares of the reach, which makes them 10, 4, 4.5 and 20 m for a radar that sees far.
SAME_PLACE, NEIGHBOUR, LANES, STRETCH = 1 / 8, 1 / 20, 1 / 18, 1 / 4
TEMPERATURE, MARGIN = 0.05, 0.2
SAME_LANDMARK = 1 / 40  # of the reach
SURELY_ELSEWHERE = 1.3  # times SAME_PLACE; a view in between is neither
WARP = 0.12
SPOILED = 0.05  # of the views, from which the uncertainty learns
TRAIL = 6  # scans
MOST_QUERIES = 300


def lidar_view(structure: Structure, pose: Array) -> Array:
    """The cloud that a map shows from a pose in it."""
    points = structure.within(pose[:2], MAX_REACH_M)
    cloud = np.column_stack([se2.rotate(-pose[2], points), 0.5 * visibility(points)]).astype(np.float32)
    return cloud[cloud[:, 2] > 0.05]


def with_lidar(track: Track, structure: Structure) -> Track:
    """The track's poses must be in the map's frame."""
    views = [lidar_view(structure, pose) for pose in track.poses]
    if len(views) and np.median([len(view) for view in views]) == 0:
        raise InputError("the lidar map shows nothing along the drive; give one in the reference's frame")
    return replace(
        track, frames=[f._replace(lidar=view) for f, view in zip(track.frames, views, strict=True)]
    )


class PlacesTask:
    steps, learning_rate = 4000, 4e-3

    def __init__(
        self,
        training: Sequence[Track],
        held: Sequence[Track],
        default: PlaceDescriber,
        loss: Loss = "contrastive",
    ) -> None:
        self._training, self._held, self._default, self._loss = training, held, default, loss
        ranges = np.hstack([np.hypot(*f.wide[:, :2].T) for track in training for f in track.frames[::10]])
        self._reach_m = min(float(np.ceil(np.quantile(ranges, 0.95))), MAX_REACH_M)
        self._lidar = training[0].frames[0].lidar is not None
        self.network = PlaceNet(self._reach_m, self._lidar)

    def batch(self, rng: np.random.Generator) -> dict[str, Tensor]:
        clouds, unwarps, rows = [], [], []
        for stretch in range(STRETCHES):
            number, centre = pick(self._training, rng)
            track = self._training[number]
            # A mirrored and stretched street is a new street, and a few drives hold too few.
            plain = rng.random() < 0.2
            warp = np.eye(2) if plain else np.diag([1, rng.choice([-1, 1])]) + rng.normal(0, WARP, (2, 2))
            for place in rng.choice(track.near(centre, STRETCH * self._reach_m), PLACES_EACH):
                for is_lidar in (False, False, True)[: 2 + self._lidar]:
                    frame = rng.choice(track.near(place, NEIGHBOUR * self._reach_m))
                    cloud, position, unwarp = self._view(track, frame, is_lidar, warp, rng)
                    unwarps.append(unwarp.T)
                    clouds.append(cloud)
                    rows.append([*(position - track.poses[0, :2]), number, stretch, is_lidar, plain])
        table = torch.tensor(rows, dtype=torch.float32)
        names = "track", "stretch", "is_lidar", "plain"
        return {"clouds": padded(clouds), "unwarps": padded(unwarps), "positions": table[:, :2]} | dict(
            zip(names, table[:, 2:].T, strict=True)
        )

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        encoding = self.network(batch["clouds"], batch["is_lidar"] > 0)
        similarities = encoding.descriptors @ encoding.descriptors.T
        positions, track, stretch = batch["positions"], batch["track"], batch["stretch"]
        apart = (positions[:, None] - positions).norm(dim=-1) / (SAME_PLACE * self._reach_m)
        apart = apart.masked_fill(track[:, None] != track, torch.inf)
        others = ~torch.eye(len(track), dtype=torch.bool, device=track.device)
        same, different = (apart < 1) & (stretch[:, None] == stretch) & others, apart > SURELY_ELSEWHERE
        rivals = similarities.masked_fill(~different, -1)
        if self._loss == "triplet":
            each = functional.relu(rivals.topk(4).values[:, None] - similarities[..., None] + MARGIN).mean(-1)
        else:
            each = functional.softplus((rivals / TEMPERATURE).logsumexp(1, True) - similarities / TEMPERATURE)
        missed = (similarities.masked_fill(~same, -1).amax(1) < rivals.amax(1)).float()
        mapped = batch["plain"] * (track == 0)
        strayed = (encoding.positions - positions / 100).norm(dim=1)
        return {
            self._loss: (each * same).sum() / same.sum().clamp(min=1),
            "landmarks": self._landmark_loss(encoding, batch),
            "uncertainty": functional.binary_cross_entropy_with_logits(
                encoding.doubts, missed, same.any(1).float()
            ),
            "pose head": 0.05 * (strayed * mapped).sum() / mapped.sum().clamp(min=1),
        }

    def _landmark_loss(self, encoding: Encoding, batch: Mapping[str, Tensor]) -> Tensor:
        """Each landmark should find itself in another view of its stretch. This is most of the signal."""
        views = torch.arange(len(batch["track"]), device=batch["track"].device)
        partners = views.view(STRETCHES, -1).roll(2, 1).flatten()
        features, present = encoding.features, encoding.features.detach().any(2)
        placed = encoding.landmarks @ batch["unwarps"]
        moved = placed[partners] + (batch["positions"][partners] - batch["positions"])[:, None]
        same = (
            (torch.cdist(placed, moved) < SAME_LANDMARK * self._reach_m)
            & present[..., None]
            & present[partners, None]
        )
        likelihoods = (features @ features[partners].transpose(1, 2) / (2 * TEMPERATURE)).softmax(2)
        found = same.any(2)
        return -(torch.log((likelihoods * same).sum(2) + 1e-9) * found).sum() / found.sum().clamp(min=1)

    def validate(self) -> Validation:
        """Every other scan is the database, and the held-out ones between, turned and moved over, ask."""
        learned, tracks = LearnedDescriber(self.network, ""), [*self._held, *self._training]
        known = [(number, k) for number, track in enumerate(tracks) for k in range(0, len(track), 2)]
        places = np.array([[1e9 * number, *tracks[number].poses[k, :2]] for number, k in known])
        radar = [tracks[number].frames[k].single for number, k in known]
        describers: list[Callable[[Array], Array]] = [
            lambda cloud: self._default.describe(submap_of(cloud)),
            lambda cloud: learned.describe(submap_of(cloud)),
        ]
        databases = [np.array([describe(cloud) for cloud in radar]) for describe in describers]
        queries, truth = self._queries(tracks, range(len(self._held)))
        asked = [np.array([describe(cloud) for cloud in queries]) for describe in describers]
        radius_m = SAME_PLACE * self._reach_m

        def recall(what: str, databases: list[Array], decisive: bool) -> Comparison:
            found = [places[(a @ database.T).argmax(1)] for a, database in zip(asked, databases, strict=True)]
            default, ours = (
                100 * float((np.linalg.norm(each - truth, axis=1) <= radius_m).mean()) for each in found
            )
            return Comparison(f"{what}: recall@1 within {radius_m:.3g} m, %", default, ours, True, decisive)

        comparisons = [recall("Radar", databases, True)]
        if self._lidar:
            views = [np.asarray(tracks[number].frames[k].lidar) for number, k in known]
            maps = [
                np.array([describers[0](view) for view in views]),
                np.array([learned.assess(view, True)[0] for view in views]),
            ]
            comparisons.append(recall("Radar against lidar", maps, False))
        clouds, truth = self._queries(tracks, [len(self._held)])
        encodings = [learned.encode(cloud) for cloud in clouds]
        regressed = (
            100 * torch.cat([e.positions for e in encodings]).cpu().numpy() + self._training[0].poses[0, :2]
        )
        retrieved = places[
            (torch.cat([e.descriptors for e in encodings]).cpu().numpy() @ databases[1].T).argmax(1)
        ]
        notes = (
            f"{100 * (~asked[1].any(axis=1)).mean():.0f} % of the held-out views had an uncertainty above "
            f"{MAX_UNCERTAINTY}, and count as misses.",
            "On the first recording's trained road, the pose-regression head has a median error of "
            f"{np.median(np.hypot(*(regressed - truth[:, 1:]).T)):.1f} m, and retrieval one of "
            f"{np.median(np.linalg.norm(retrieved - truth, axis=1)):.1f} m.",
        )
        panels = [
            Panel(
                f"{name}: held-out queries by held-out places",
                (a @ database[: sum((len(t) + 1) // 2 for t in self._held)].T),
                False,
            )
            for name, a, database in zip(("Default", "Learned"), asked, databases, strict=True)
        ]
        return Validation(comparisons, panels, notes)

    def _queries(self, tracks: Sequence[Track], numbers: Sequence[int]) -> tuple[list[Array], Array]:
        rng, clouds, places = np.random.default_rng(0), [], []
        asking = [(number, k) for number in numbers for k in range(1, len(tracks[number]), 2)]
        for number, k in asking[:: len(asking) // MOST_QUERIES + 1]:
            moved = np.array([0, rng.choice([-1, 1]) * LANES * self._reach_m, rng.uniform(-np.pi, np.pi)])
            clouds.append(seen_from(moved, tracks[number].frames[k].single))
            places.append([1e9 * number, *se2.compose(tracks[number].poses[k], moved)[:2]])
        return clouds, np.array(places)

    def _view(
        self, track: Track, frame: int, is_lidar: bool, warp: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """A cloud as if from another lane, heading and day; from where; and its map to the world's axes."""
        seen, pose = track.frames[frame], track.poses[frame]
        cloud = np.asarray(seen.lidar) if is_lidar else seen.single if rng.random() < 0.2 else seen.wide
        # A wide view trails behind the vehicle. Coming the other way, it would hold the scans ahead.
        ahead = frame + TRAIL
        if cloud is seen.wide and rng.random() < 0.5 and ahead in track.near(frame, self._reach_m / 2):
            cloud = seen_from(se2.between(track.poses[ahead], pose), track.frames[ahead].wide)
        shift = se2.rotate(pose[2], np.array([0, rng.uniform(-1, 1) * LANES * self._reach_m]))
        matrix = _rotation(rng.uniform(-np.pi, np.pi)) @ warp
        points = cloud[:, :2] @ (matrix @ _rotation(pose[2])).T - matrix @ shift
        cloud = np.column_stack([points, cloud[:, 2] * np.exp(rng.normal(0, 0.25))])
        if not is_lidar:
            cloud = weathered(cloud[rng.random(len(cloud)) < 0.03] if rng.random() < SPOILED else cloud, rng)
        return cloud, pose[:2] + shift, np.linalg.inv(matrix)


def _rotation(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
