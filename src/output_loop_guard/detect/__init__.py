"""Text in, `Loop` out. Nothing here does I/O or reads a clock."""

from .allowance import Inputs
from .boundary import boundary_before
from .detector import Detector
from .gate import novelty
from .loop import CHANNELS, Channel, Loop
from .material import is_data

__all__ = ["CHANNELS", "Channel", "Detector", "Inputs", "Loop", "boundary_before", "is_data", "novelty"]
