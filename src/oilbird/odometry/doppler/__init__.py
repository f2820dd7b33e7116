"""Odometry for radars that give point clouds with Doppler: automotive, 4D and single-chip."""
