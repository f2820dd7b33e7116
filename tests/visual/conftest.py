"""A small camera in a rendered hall, with exact truth."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import oilbird
from oilbird import metrics
from oilbird.geometry import Trajectory
from oilbird.sensors import LOOKING_FORWARD, Camera, Image, Rig
from oilbird.simulate.camera import Renderer, walls_of
from oilbird.simulate.scatterers import rectangle

CAMERA = Camera(320, 200, 220.0, 222.0, 161.0, 98.0, (-0.15, 0.03, 0.001, -0.001))
PILLARS = [(9, 2), (-3, 9), (-9, -3), (2, -9), (8, -7), (-8, 8)]
WALLS = np.vstack([walls_of(rectangle(26, 24), 12), *(walls_of(at + rectangle(2, 2), 8) for at in PILLARS)])
STEP_NS, LAP = 100_000_000, 90


def circle(frames, radius=4.0):
    """Looking outward and ahead, and rocking a little. A lap has 90 frames."""
    angles = 2 * np.pi * np.asarray(frames) / LAP
    poses = np.tile(np.eye(4), (len(angles), 1, 1))
    turns = np.column_stack([0.05 * np.sin(3 * angles), 0.05 * np.cos(4 * angles) - 0.1, angles + 0.5])
    poses[:, :3, :3] = Rotation.from_euler("xyz", turns).as_matrix()
    poses[:, :3, 3] = radius * np.column_stack([np.cos(angles), np.sin(angles), 0.05 * np.sin(2 * angles)])
    poses[:, 2, 3] += 2.5
    return poses @ LOOKING_FORWARD


def film(poses, camera=CAMERA):
    renderer, rng = Renderer(camera), np.random.default_rng(0)
    return [renderer.render(WALLS, pose, rng) for pose in poses]


def fed(estimator, frames):
    return [estimator.add(Image(k * STEP_NS, pixels)) for k, pixels in enumerate(frames)]


def mapped(frames, camera=CAMERA, **settings):
    slam = oilbird.Slam(Rig(camera=camera), oilbird.Settings(visual={"tracks": 300}, **settings))
    live = fed(slam, frames)
    return SimpleNamespace(slam=slam, live=live, solution=slam.finish(), counts=slam.findings()["camera"])


def scored(trajectory, poses):
    return metrics.evaluate(trajectory, Trajectory(np.arange(len(poses)) * STEP_NS, poses), scale=True)


@pytest.fixture(scope="package", autouse=True)
def _one_thread():
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(threads)


@pytest.fixture(scope="session")
def hall():
    """A lap and a third, and the helpers above."""
    poses = circle(range(120))
    tools = {tool.__name__: tool for tool in (circle, film, fed, mapped, scored)}
    return SimpleNamespace(camera=CAMERA, poses=poses, frames=film(poses), **tools)


@pytest.fixture(scope="session")
def lap(hall):
    return mapped(hall.frames)
