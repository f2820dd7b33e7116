"""Odometry for a spinning radar. docs/odometry.md describes the method."""
