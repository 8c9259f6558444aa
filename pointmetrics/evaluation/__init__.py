"""Generative evaluation: MMD, COV, 1-NNA and JSD between two sets of clouds."""

from pointmetrics.evaluation._evaluate import DEFAULT_METRICS, METRICS, evaluate
from pointmetrics.evaluation.occupancy import jsd
from pointmetrics.evaluation.protocols import PROTOCOLS

__all__ = ["DEFAULT_METRICS", "METRICS", "PROTOCOLS", "evaluate", "jsd"]
