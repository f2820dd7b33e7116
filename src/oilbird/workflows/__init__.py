"""Whole jobs, from paths to result folders."""
