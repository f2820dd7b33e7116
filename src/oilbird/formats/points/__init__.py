"""Recordings of radars that give point clouds with Doppler."""
