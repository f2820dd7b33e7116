"""Monocular odometry and mapping."""
