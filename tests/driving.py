"""Drives and scores that several test folders share."""

import importlib.util
from functools import cache

import numpy as np

import oilbird
from oilbird.geometry import se2
from oilbird.simulate import Conditions, RadarModel, town_drive

RADAR = RadarModel(bins=1700)
ODOMETRY = oilbird.Settings(loops=False)


def short_drive(town=None, *, radar=RADAR, weather=0.2, traffic=1.0, **options):
    return town_drive(town, conditions=Conditions(weather, traffic, radar), **options)


@cache
def town_loop():
    """A kilometre with a revisit, rendered once."""
    drive = short_drive()
    return drive, list(drive)


def scans(measurements):
    return [each for each in measurements if isinstance(each, oilbird.PolarScan)]


def feed(estimator, measurements):
    return [estimate for each in measurements if (estimate := estimator.add(each))]


def slam_of(rig, measurements, settings=ODOMETRY):
    slam = oilbird.Slam(rig, settings)
    live = feed(slam, measurements)
    slam.finish()
    return slam, live


def planar(estimates):
    return se2.from_matrix(np.array([estimate.T_world_body for estimate in estimates]))


def truth_from_start(drive):
    poses = se2.from_matrix(drive.reference().T_world_body)
    return se2.between(poses[0], poses)


def position_errors(poses, truth):
    return np.linalg.norm(poses[:, :2] - truth[:, :2], axis=1)


def referee(shared, trajectory, reference, folder, **options):
    spec = importlib.util.spec_from_file_location("referee", shared / "referee.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    trajectory.save(folder / "estimate.tum")
    return module.score(folder / "estimate.tum", shared / "data/references" / reference, **options)
