from ..settings import BYTES, MIB, Settings

WireSettings = Settings
__all__ = ["BYTES", "MIB", "WireSettings"]
