"""A camera on the car that drives through the town, and its recording on disk."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import tomli_w
import yaml
from scipy.spatial.transform import Rotation

from oilbird.errors import InputError
from oilbird.files import StrPath
from oilbird.geometry import Array, Trajectory, se2
from oilbird.sensors import LOOKING_FORWARD, Camera, Image, Measurement, Rig
from oilbird.simulate import scatterers as shapes
from oilbird.simulate.boreas import write_boreas
from oilbird.simulate.camera import REACH_M, Renderer, walls_of
from oilbird.simulate.drive import Drive
from oilbird.simulate.folders import filling
from oilbird.simulate.randomness import stream
from oilbird.simulate.scenery import TILE_M, tiles_within
from oilbird.simulate.town import Town

POSITION = (0.8, 0.2, 0.0)  # from the radar
CAMERA = Camera(
    640,
    256,
    400.0,
    400.0,
    319.5,
    127.5,
    (-0.1, 0.02, 0.0, 0.0),
    T_body_sensor=LOOKING_FORWARD + np.outer([*POSITION, 0], [0, 0, 0, 1]),
)
RATE_HZ, FIRST_FRAME_S, HEIGHT_M = 10.0, 0.03, 1.7
CLEAR_M, BLIND_M, FOG_EDGE_S = 2000.0, 1.0, 3.0
LEAVES_A_TRUNK = 60


@dataclass(frozen=True, eq=False)
class CameraDrive:
    """Iterating yields the radar's drive with the images among it. Parked and moving cars are not drawn."""

    drive: Drive
    blackout_s: float = 0.0
    """Halfway, fog closes in for three seconds, blinds the camera for this long, and lifts again."""
    camera: Camera = CAMERA

    def __post_init__(self) -> None:
        if not 0 <= self.blackout_s < np.inf:
            raise InputError(f"a blackout cannot last {self.blackout_s} s; give 0 or more")

    @property
    def rig(self) -> Rig:
        return replace(self.drive.rig, camera=self.camera)

    def __len__(self) -> int:
        return len(self._times_s)

    def __iter__(self) -> Iterator[Measurement]:
        """An image comes up to one interval early, so that each scan lies between two."""
        return heapq.merge(
            self.drive, self.images(), key=lambda m: m.time_ns - isinstance(m, Image) * 1e9 / RATE_HZ
        )

    def reference(self) -> Trajectory:
        """The camera's exact pose at each image, with the ground at z = 0."""
        T_world_body = se2.as_matrix(self.drive.route.pose(self._times_s))
        T_world_body[:, 2, 3] = HEIGHT_M
        times_ns = self.drive.start_ns + np.rint(self._times_s * 1e9).astype(np.int64)
        return Trajectory(times_ns, T_world_body @ self.camera.T_body_sensor)

    def images(self) -> Iterator[Image]:
        renderer, tile, truth = Renderer(self.camera), lru_cache(64)(self._walls), self.reference()
        outside_s = np.abs(self._times_s - self.drive.route.duration_s / 2) - self.blackout_s / 2
        clearness = (outside_s / FOG_EDGE_S).clip(0, 1) if self.blackout_s else np.ones(len(self))
        for index, (time_ns, pose) in enumerate(
            zip(truth.times_ns.tolist(), truth.T_world_body, strict=True)
        ):
            walls = np.vstack(
                [tile(*at) for at in tiles_within(pose[:2, 3] - REACH_M, pose[:2, 3] + REACH_M)]
            )
            visibility_m = BLIND_M * (CLEAR_M / BLIND_M) ** clearness[index]
            yield Image(
                time_ns, renderer.render(walls, pose, stream("image", self.drive.seed, index), visibility_m)
            )

    @property
    def _times_s(self) -> Array:
        return np.arange(FIRST_FRAME_S, self.drive.route.duration_s, 1 / RATE_HZ)

    def _walls(self, column: int, row: int) -> Array:
        """Buildings, posts for trees and poles, and the tunnel's lining."""
        town, rng = self.drive.world, stream("heights", column, row)
        assert isinstance(town, Town)
        structure, middle = town.structure(column, row), TILE_M * (np.array([column, row]) + 0.5)
        nearby = town.outlines(tuple(middle - TILE_M / 2), tuple(middle + TILE_M / 2))
        buildings = [outline for outline in nearby if (np.abs(outline[0] - middle) < TILE_M / 2).all()]
        walls = [np.empty((0, 5)), *(walls_of(outline, rng.uniform(5, 16)) for outline in buildings)]
        losses, places = structure[:, shapes.LOSS], structure[:, shapes.X : shapes.Y + 1]
        for trunk in places[losses == shapes.FOLIAGE.loss_db][::LEAVES_A_TRUNK]:
            walls.append(walls_of(trunk + shapes.rectangle(1.5, 1.5), rng.uniform(3, 8)))
        for side in np.unique(places[losses == shapes.LINING.loss_db, 1]):
            walls.append(np.array([[column * TILE_M, side, (column + 1) * TILE_M, side, 6.0]]))
        return np.vstack(walls)


def write_euroc(drive: CameraDrive, folder: StrPath, on_image: Callable[[], object] = lambda: None) -> None:
    """The camera alone, in a new or empty folder."""
    camera, truth = drive.camera, drive.reference()
    sensor = {
        "T_BS": {"cols": 4, "rows": 4, "data": np.eye(4).ravel().tolist()},
        "resolution": [camera.width, camera.height],
        "camera_model": "pinhole",
        "intrinsics": [camera.fx, camera.fy, camera.cx, camera.cy],
        "distortion_model": "equidistant" if camera.model == "fisheye" else "radial-tangential",
        "distortion_coefficients": list(camera.distortion),
    }
    quaternions = Rotation.from_matrix(truth.T_world_body[:, :3, :3]).as_quat(scalar_first=True)
    poses = zip(truth.times_ns, *truth.positions.T, *quaternions.T, strict=True)
    with filling(folder) as draft:
        _write_images(drive, draft / "mav0/cam0/data", on_image)
        (draft / "mav0/cam0/sensor.yaml").write_text(yaml.safe_dump(sensor, default_flow_style=None))
        _write_rows(
            draft / "mav0/cam0/data.csv",
            "#timestamp [ns],filename",
            ((t, f"{t}.png") for t in truth.times_ns),
        )
        columns = "#timestamp,p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []"
        _write_rows(draft / "mav0/state_groundtruth_estimate0/data.csv", columns, poses)


def write_with_radar(
    drive: CameraDrive, folder: StrPath, on_image: Callable[[], object] = lambda: None
) -> None:
    """A Boreas drive with a folder of images and a rig file."""
    keys = "fx", "fy", "cx", "cy", "distortion", "model"
    table = {"images": "camera", "position": POSITION} | {key: getattr(drive.camera, key) for key in keys}
    with filling(folder) as draft:
        write_boreas(drive.drive, draft)
        _write_images(drive, draft / "camera", on_image)
        (draft / "rig.toml").write_text(tomli_w.dumps({"camera": {"front": table}}))


def _write_images(drive: CameraDrive, folder: Path, on_image: Callable[[], object]) -> None:
    folder.mkdir(parents=True)
    for image in drive.images():
        (folder / f"{image.time_ns}.png").write_bytes(cv2.imencode(".png", image.pixels)[1].tobytes())
        on_image()


def _write_rows(path: Path, header: str, rows: Iterator[tuple[object, ...]]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows), ""]))
