"""A map: submaps, their poses and the graph that ties them, with its versioned folder."""

import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from oilbird import __version__
from oilbird.errors import InputError, OutputError
from oilbird.files import StrPath, replacing, write_text
from oilbird.geometry import Array, se3
from oilbird.odometry.clouds import condense
from oilbird.protocols import Group, Submap
from oilbird.slam.graph import Edge, Fix

FORMAT_VERSION = 1
MANIFEST = "map.json"
_ARRAYS = r"^arrays-[0-9a-f]+\.npz$"


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: str = "oilbird-map"
    format_version: int = FORMAT_VERSION
    written_by: str = __version__
    kind: str
    group: Group
    descriptor: str
    origin: tuple[float, float, float] | None
    arrays: str = Field(pattern=_ARRAYS)


@dataclass(frozen=True, eq=False)
class Map:
    kind: str
    """The front end that made it."""
    group: Group
    descriptor: str
    submaps: list[Submap]
    T_world_submap: Array
    """(submaps, 4, 4)."""
    descriptors: Array
    odometry: list[Edge]
    loops: list[Edge]
    fixes: list[Fix] = field(default_factory=list)
    origin: tuple[float, float, float] | None = None
    """Latitude, longitude and altitude, where the world frame is east, north and up from there."""

    def cloud(self, voxel_m: float = 0.25) -> tuple[Array, Array]:
        """Points in the world and their weights, about one per voxel."""
        parts = [(np.empty((0, 3)), np.empty(0))]
        for first in range(0, len(self.submaps), 64):  # in batches, so that memory follows the result
            batch = list(zip(self.T_world_submap[first : first + 64], self.submaps[first:], strict=False))
            points = np.vstack([se3.transform(pose, submap.points) for pose, submap in batch])
            parts.append(
                condense(points, np.hstack([submap.weights for _, submap in batch]), voxel_m, len(points))
            )
        return np.vstack([points for points, _ in parts]), np.hstack([weights for _, weights in parts])

    def save(self, folder: StrPath) -> None:
        """Replacing the manifest is the one step that switches from an earlier map to this one."""
        folder = Path(folder)
        earlier = own_files(folder)
        manifest = _Manifest(
            kind=self.kind,
            group=self.group,
            descriptor=self.descriptor,
            origin=self.origin,
            arrays=f"arrays-{uuid4().hex[:12]}.npz",
        )
        with replacing(folder / manifest.arrays) as draft:
            np.savez(draft, allow_pickle=False, **self._arrays())
        write_text(folder / MANIFEST, manifest.model_dump_json(indent=2) + "\n")
        for path in earlier:
            if path.name != MANIFEST:
                path.unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: StrPath) -> Self:
        """`folder` is a map, or a result folder that holds one."""
        folder = Path(folder).parent if Path(folder).name == MANIFEST else Path(folder)
        if not (folder / MANIFEST).is_file() and (folder / "map" / MANIFEST).is_file():
            folder = folder / "map"
        if not (folder / MANIFEST).is_file():
            raise InputError(f"{folder} is not a map, as it has no {MANIFEST}; `oilbird run` makes one")
        try:
            stated = json.loads((folder / MANIFEST).read_text(encoding="utf-8-sig"))
            if stated["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{folder} has map format {stated['format_version']}, and this Oilbird reads up to "
                    f"{FORMAT_VERSION}; upgrade Oilbird"
                )
            manifest = _Manifest.model_validate(stated)
            with np.load(folder / manifest.arrays, allow_pickle=False) as arrays:
                return cls._from_arrays(manifest, dict(arrays))
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            EOFError,
            MemoryError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            cause = "its manifest is invalid" if isinstance(error, ValidationError) else error
            raise InputError(f"the map {folder} is damaged ({cause}); restore it or make it again") from error

    def _arrays(self) -> dict[str, Any]:
        def joined(parts: list[Array], *shape: int) -> Array:
            return np.concatenate(parts) if parts else np.empty((0, *shape), np.float32)

        arrays = {
            "poses": self.T_world_submap,
            "descriptors": self.descriptors,
            "scans": np.array([submap.scan for submap in self.submaps], np.int64),
            "counts": np.array([len(submap.points) for submap in self.submaps], np.int64),
            "points": joined([submap.points for submap in self.submaps], 3),
            "weights": joined([submap.weights for submap in self.submaps]),
            "fixes": np.array([[node, *position, sigma] for node, position, sigma in self.fixes]).reshape(
                -1, 5
            ),
        }
        for name in self.submaps[0].extras if self.submaps else ():
            arrays[f"extra_{name}"] = joined([submap.extras[name] for submap in self.submaps])
        for name, edges in (("odometry", self.odometry), ("loops", self.loops)):
            arrays[f"{name}_nodes"] = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2)
            arrays[f"{name}_poses"] = np.array([edge.T_first_second for edge in edges]).reshape(-1, 4, 4)
            arrays[f"{name}_covariances"] = np.array([edge.covariance for edge in edges])
        return arrays

    @classmethod
    def _from_arrays(cls, manifest: _Manifest, arrays: dict[str, Array]) -> Self:
        count, ends = len(arrays["counts"]), np.cumsum(arrays["counts"])
        if not (
            all(np.isfinite(array).all() for array in arrays.values())
            and arrays["poses"].shape == (count, 4, 4)
            and len(arrays["descriptors"]) == count
            and arrays["points"].shape == (*arrays["weights"].shape, 3) == (arrays["counts"].sum(), 3)
            and all(np.isin(arrays[f"{name}_nodes"], range(count)).all() for name in ("odometry", "loops"))
        ):
            raise ValueError("its arrays do not fit together")
        extras = {
            key.removeprefix("extra_"): value for key, value in arrays.items() if key.startswith("extra_")
        }
        submaps = [
            Submap(
                int(scan),
                arrays["points"][rows],
                arrays["weights"][rows],
                {k: v[rows] for k, v in extras.items()},
            )
            for scan, rows in zip(arrays["scans"], map(slice, ends - arrays["counts"], ends), strict=True)
        ]

        def edges(name: str) -> list[Edge]:
            columns = arrays[f"{name}_nodes"].tolist(), arrays[f"{name}_poses"], arrays[f"{name}_covariances"]
            return [Edge(i, j, pose, covariance) for (i, j), pose, covariance in zip(*columns, strict=True)]

        return cls(
            manifest.kind,
            manifest.group,
            manifest.descriptor,
            submaps,
            arrays["poses"],
            arrays["descriptors"],
            edges("odometry"),
            edges("loops"),
            [Fix(int(row[0]), row[1:4], float(row[4])) for row in arrays["fixes"]],
            manifest.origin,
        )


def own_files(folder: Path) -> list[Path]:
    """What an earlier save left in a folder. Anything else in it is someone's data, and is refused."""
    paths = list(folder.iterdir()) if folder.is_dir() else []
    for path in paths:
        if not (path.name == MANIFEST or path.match("arrays-*.npz") or path.match(".draft-*")):
            raise OutputError(f"{folder} holds {path.name}, which is not part of a map; name another folder")
    return paths
