"""GDPNet: one network that classifies and generates point clouds."""

from gdpnet.learner import DivergenceError, Learner
from gdpnet.model import GDPNet
from gdpnet.sampler import sample
from gdpnet.settings import PRESETS, Settings, preset

__all__ = ["PRESETS", "DivergenceError", "GDPNet", "Learner", "Settings", "preset", "sample"]
