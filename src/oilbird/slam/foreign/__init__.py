"""Localization in a map that another sensor made."""

from oilbird.slam.foreign.map import ForeignMap

__all__ = ["ForeignMap"]
