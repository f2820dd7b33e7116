"""Poses and trajectories. `T_a_b` maps points of frame b into frame a."""

from oilbird.geometry.trajectory import Array, Trajectory, format_time

__all__ = ["Array", "Trajectory", "format_time"]
