"""Localization that works when cameras go blind."""

__version__ = "0.1.0"
