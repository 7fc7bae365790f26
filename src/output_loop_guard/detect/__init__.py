"""Text in, `Loop` out. Nothing here does I/O or reads a clock."""

from .detector import Detector
from .loop import CHANNELS, Channel, Loop
from .novelty import novelty

__all__ = ["CHANNELS", "Channel", "Detector", "Loop", "novelty"]
