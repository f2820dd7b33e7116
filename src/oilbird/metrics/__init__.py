"""Scores of an estimated trajectory against a reference."""

from oilbird.metrics.clock import ClockOffset, estimate_clock_offset
from oilbird.metrics.evaluation import Evaluation, evaluate
from oilbird.metrics.relative import Drift

__all__ = ["ClockOffset", "Drift", "Evaluation", "estimate_clock_offset", "evaluate"]
