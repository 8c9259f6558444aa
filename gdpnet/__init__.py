"""GDPNet: one network that classifies and generates point clouds."""

from gdpnet.data import load_data
from gdpnet.evaluation import evaluate
from gdpnet.learner import DivergenceError, Learner
from gdpnet.model import GDPNet
from gdpnet.sampler import sample
from gdpnet.settings import PRESETS, Settings, preset
from gdpnet.trained import Trained, load
from gdpnet.training import train

__all__ = [
    "PRESETS",
    "DivergenceError",
    "GDPNet",
    "Learner",
    "Settings",
    "Trained",
    "evaluate",
    "load",
    "load_data",
    "preset",
    "sample",
    "train",
]
